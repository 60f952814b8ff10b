//! One statement for all the callers who are waiting, which under load saves most round trips and commits.
//!
//! Nobody waits for company, and a statement serves only those who asked before it began, so nobody sees a stale answer.

use tokio::sync::{mpsc, oneshot};

use super::{Result, StoreError};

const MOST_AT_ONCE: usize = 64;

#[derive(Debug)]
pub struct Gather<Ask, Answer>(mpsc::UnboundedSender<(Ask, oneshot::Sender<Result<Answer>>)>);

impl<Ask, Answer> Clone for Gather<Ask, Answer> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Ask: Send + 'static, Answer: Send + 'static> Gather<Ask, Answer> {
    /// `serve` gives one answer for each request, in their order.
    pub fn start<F>(serve: impl Fn(Vec<Ask>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Answer>>> + Send,
    {
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Ask, oneshot::Sender<_>)>();
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while receiver.recv_many(&mut waiting, MOST_AT_ONCE).await > 0 {
                let (asks, callers): (_, Vec<_>) = waiting.drain(..).unzip();
                match serve(asks).await {
                    Ok(answers) => {
                        callers.into_iter().zip(answers).for_each(|(caller, answer)| drop(caller.send(Ok(answer))))
                    }
                    Err(error) => {
                        // Those who came meanwhile would each wait out the same outage in turn.
                        let is_outage = matches!(error, StoreError::Unavailable(_));
                        let late = std::iter::from_fn(|| is_outage.then(|| receiver.try_recv().ok()).flatten());
                        callers
                            .into_iter()
                            .chain(late.map(|(_, caller)| caller))
                            .for_each(|caller| drop(caller.send(Err(error.clone()))));
                    }
                }
            }
        });
        Self(sender)
    }

    pub async fn ask(&self, ask: Ask) -> Result<Answer> {
        let (caller, answer) = oneshot::channel();
        let _ = self.0.send((ask, caller));
        answer.await.unwrap_or_else(|_| Err(sqlx::Error::PoolClosed.into()))
    }
}

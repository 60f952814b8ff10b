//! One statement for all the callers who are waiting, which under load saves most round trips and commits.
//!
//! Nobody waits for company, and a statement serves only those who asked before it began, so nobody sees a stale answer.

use std::time::Duration;

use futures::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, PgPool, Postgres};
use tokio::sync::{mpsc, oneshot};

use super::{Result, StoreError};

const MAX_BATCH_SIZE: usize = 64;
/// How long a connection is held for the next statement. The pool spends a round trip on each one that it takes back.
const LINGER: Duration = Duration::from_millis(20);

/// Gives one answer for each request, in their order.
type Serve<Ask, Answer> = fn(&mut PgConnection, Vec<Ask>) -> BoxFuture<'_, Result<Vec<Answer>>>;

#[derive(Debug)]
pub struct QueryBatcher<Ask, Answer>(mpsc::UnboundedSender<(Ask, oneshot::Sender<Result<Answer>>)>);

impl<Ask, Answer> Clone for QueryBatcher<Ask, Answer> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Ask: Send + 'static, Answer: Send + 'static> QueryBatcher<Ask, Answer> {
    pub fn start(pool: &PgPool, serve: Serve<Ask, Answer>) -> Self {
        let mut line = Line { pool: pool.clone(), held: None };
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Ask, oneshot::Sender<_>)>();
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            loop {
                tokio::select! {
                    biased;
                    count = receiver.recv_many(&mut waiting, MAX_BATCH_SIZE) => if count == 0 { break },
                    () = tokio::time::sleep(LINGER), if line.held.is_some() => {
                        line.held = None;
                        continue;
                    }
                }
                let (asks, callers): (_, Vec<_>) = waiting.drain(..).unzip();
                match line.run(serve, asks).await {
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

struct Line {
    pool: PgPool,
    held: Option<PoolConnection<Postgres>>,
}

impl Line {
    async fn run<Ask, Answer>(&mut self, serve: Serve<Ask, Answer>, asks: Vec<Ask>) -> Result<Vec<Answer>> {
        let mut connection = match self.held.take() {
            Some(held) => held,
            None => self.pool.acquire().await?,
        };
        let answers = serve(&mut connection, asks).await?;
        let is_spare = self.pool.num_idle() > 0 || self.pool.size() < self.pool.options().get_max_connections();
        self.held = (is_spare && !self.pool.is_closed()).then_some(connection);
        Ok(answers)
    }
}

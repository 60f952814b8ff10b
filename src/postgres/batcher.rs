//! Serves concurrent requests with one query, which under load saves most round trips and commits.
//!
//! A query never waits for more requests to join it. It serves only the requests that arrived before it began, so no
//! response is stale.

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

use super::{Connection, Database, Result, StoreError};

const MAX_BATCH_SIZE: usize = 64;

/// A query that returns one response for each request, in the same order.
type BatchQuery<Request, Response> = fn(&mut Connection, Vec<Request>) -> BoxFuture<'_, Result<Vec<Response>>>;

#[derive(Debug)]
pub struct QueryBatcher<Request, Response>(mpsc::UnboundedSender<(Request, oneshot::Sender<Result<Response>>)>);

impl<Request, Response> Clone for QueryBatcher<Request, Response> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Request: Send + 'static, Response: Send + 'static> QueryBatcher<Request, Response> {
    pub fn start(database: &Database, query: BatchQuery<Request, Response>) -> Self {
        let database = database.clone();
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Request, oneshot::Sender<_>)>();
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            while receiver.recv_many(&mut waiting, MAX_BATCH_SIZE).await > 0 {
                let (requests, callers): (_, Vec<_>) = waiting.drain(..).unzip();
                let responses = async { query(&mut database.acquire().await?, requests).await };
                match responses.await {
                    Ok(responses) => callers
                        .into_iter()
                        .zip(responses)
                        .for_each(|(caller, response)| drop(caller.send(Ok(response)))),
                    Err(error) => {
                        // In an outage, the queued requests fail too, or each batch would wait for its own timeout in
                        // turn.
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

    /// Adds a request to the next batch, and waits for its response.
    pub async fn ask(&self, request: Request) -> Result<Response> {
        let (caller, response) = oneshot::channel();
        let _ = self.0.send((request, caller));
        response.await.unwrap_or_else(|_| Err(sqlx::Error::PoolClosed.into()))
    }
}

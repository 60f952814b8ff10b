//! Serves concurrent requests with one query, which under load saves most round trips and commits.
//!
//! A query never waits for more requests to join it. It serves only the requests that arrived before it began, so no
//! response is stale.

use std::time::Duration;

use futures::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, PgPool, Postgres};
use tokio::sync::{mpsc, oneshot};

use super::{Result, StoreError};

const MAX_BATCH_SIZE: usize = 64;
/// How long a connection is held for the next query, since returning it to the pool costs a round trip.
const LINGER: Duration = Duration::from_millis(20);

/// A query that returns one response for each request, in the same order.
type BatchQuery<Request, Response> = fn(&mut PgConnection, Vec<Request>) -> BoxFuture<'_, Result<Vec<Response>>>;

#[derive(Debug)]
pub struct QueryBatcher<Request, Response>(mpsc::UnboundedSender<(Request, oneshot::Sender<Result<Response>>)>);

impl<Request, Response> Clone for QueryBatcher<Request, Response> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Request: Send + 'static, Response: Send + 'static> QueryBatcher<Request, Response> {
    pub fn start(pool: &PgPool, query: BatchQuery<Request, Response>) -> Self {
        let mut sticky = StickyConnection { pool: pool.clone(), held: None };
        let (sender, mut receiver) = mpsc::unbounded_channel::<(Request, oneshot::Sender<_>)>();
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            loop {
                tokio::select! {
                    biased;
                    count = receiver.recv_many(&mut waiting, MAX_BATCH_SIZE) => if count == 0 { break },
                    () = tokio::time::sleep(LINGER), if sticky.held.is_some() => {
                        sticky.held = None;
                        continue;
                    }
                }
                let (requests, callers): (_, Vec<_>) = waiting.drain(..).unzip();
                match sticky.run(query, requests).await {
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

/// Holds on to a connection between queries, as long as the pool can spare it.
struct StickyConnection {
    pool: PgPool,
    held: Option<PoolConnection<Postgres>>,
}

impl StickyConnection {
    async fn run<Request, Response>(
        &mut self,
        query: BatchQuery<Request, Response>,
        requests: Vec<Request>,
    ) -> Result<Vec<Response>> {
        let mut connection = match self.held.take() {
            Some(held) => held,
            None => self.pool.acquire().await?,
        };
        let responses = query(&mut connection, requests).await?;
        let is_spare = self.pool.num_idle() > 0 || self.pool.size() < self.pool.options().get_max_connections();
        self.held = (is_spare && !self.pool.is_closed()).then_some(connection);
        Ok(responses)
    }
}

//! Like [`super::batcher`], but with a queue for each key, so that a batch that waits for one key's lock delays no other.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

type Queues<Key, Request, Response> = HashMap<Key, Vec<(Request, oneshot::Sender<Response>)>>;

/// A key has a queue for as long as a task is serving it.
pub struct KeyedBatcher<Key, Request, Response>(Arc<Mutex<Queues<Key, Request, Response>>>);

impl<Key, Request, Response> Default for KeyedBatcher<Key, Request, Response> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Key, Request, Response> KeyedBatcher<Key, Request, Response>
where
    Key: Clone + Eq + Hash + Send + 'static,
    Request: Send + 'static,
    Response: Send + 'static,
{
    /// Adds a request to the key's next batch, and waits for its response. `serve` returns one response for each request,
    /// in the same order. Returns `None` if it panics.
    pub async fn ask<Serving>(
        &self,
        key: Key,
        request: Request,
        serve: impl Fn(Vec<Request>) -> Serving + Send + 'static,
    ) -> Option<Response>
    where
        Serving: Future<Output = Vec<Response>> + Send + 'static,
    {
        let (caller, response) = oneshot::channel();
        if self.enqueue(key.clone(), request, caller) {
            let batcher = Self(self.0.clone());
            tokio::spawn(async move {
                while let Some((requests, callers)) = batcher.next_batch(&key) {
                    // In a task of its own, a panic cannot leave the queue unserved.
                    let responses = tokio::spawn(serve(requests)).await.unwrap_or_default();
                    callers.into_iter().zip(responses).for_each(|(caller, response)| drop(caller.send(response)));
                }
            });
        }
        response.await.ok()
    }

    /// Returns whether the queue is new.
    fn enqueue(&self, key: Key, request: Request, caller: oneshot::Sender<Response>) -> bool {
        let mut queues = self.queues();
        let is_new = !queues.contains_key(&key);
        queues.entry(key).or_default().push((request, caller));
        is_new
    }

    /// Takes all that waits in the queue, or removes the queue if it is empty.
    fn next_batch(&self, key: &Key) -> Option<(Vec<Request>, Vec<oneshot::Sender<Response>>)> {
        let mut queues = self.queues();
        let waiting = std::mem::take(queues.get_mut(key)?);
        if waiting.is_empty() {
            queues.remove(key);
            return None;
        }
        Some(waiting.into_iter().unzip())
    }

    fn queues(&self) -> MutexGuard<'_, Queues<Key, Request, Response>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

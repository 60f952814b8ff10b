//! Resumes a download that breaks off. `object_store` does that only in a download's first seconds.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use object_store::path::Path as ObjectPath;
use object_store::{Error, GetOptions, GetRange, GetResult, ObjectMeta, ObjectStore, Result};

/// How many times in a row a download may fail without getting a byte further.
const MAX_FAILURES: u32 = 5;

struct Progress {
    store: Arc<dyn ObjectStore>,
    path: ObjectPath,
    /// The version that was asked for, if any.
    version: Option<String>,
    object: ObjectMeta,
    /// The rest of the response, or None after it has broken off.
    body: Option<BoxStream<'static, Result<Bytes>>>,
    received: u64,
}

/// Streams the object whose `first` response has arrived. It fails with [`Error::Precondition`] if the object changes.
pub fn resumable(
    store: Arc<dyn ObjectStore>,
    path: ObjectPath,
    version: Option<String>,
    first: GetResult,
) -> impl Stream<Item = Result<Bytes>> {
    let progress =
        Progress { store, path, version, object: first.meta.clone(), body: Some(first.into_stream()), received: 0 };
    futures::stream::try_unfold(progress, |mut progress| async move {
        Ok(progress.next_with_retries().await?.map(|bytes| (bytes, progress)))
    })
}

impl Progress {
    async fn next_with_retries(&mut self) -> Result<Option<Bytes>> {
        let mut failures = 0;
        loop {
            match self.next().await {
                // Without an ETag, nothing would show that the rest belongs to the same object.
                Err(Error::Generic { .. }) if failures < MAX_FAILURES && self.object.e_tag.is_some() => {
                    tokio::time::sleep(Duration::from_millis(100 << failures)).await;
                    failures += 1;
                }
                other => return other,
            }
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut body = match self.body.take() {
            Some(body) => body,
            None if self.received == self.object.size => return Ok(None),
            None => self.request_rest().await?,
        };
        let bytes = body.next().await.transpose()?;
        self.received += bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        if self.received > self.object.size || bytes.is_none() && self.received < self.object.size {
            return Err(self.changed());
        }
        self.body = Some(body);
        Ok(bytes)
    }

    async fn request_rest(&mut self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let options = GetOptions {
            range: Some(GetRange::Bounded(self.received..self.object.size)),
            if_match: self.object.e_tag.clone(),
            version: self.version.clone(),
            ..GetOptions::default()
        };
        let rest = self.store.get_opts(&self.path, options).await?;
        // Some servers ignore `If-Match`.
        if rest.meta.e_tag == self.object.e_tag { Ok(rest.into_stream()) } else { Err(self.changed()) }
    }

    fn changed(&self) -> Error {
        Error::Precondition { path: self.path.to_string(), source: "the object changed during its download".into() }
    }
}

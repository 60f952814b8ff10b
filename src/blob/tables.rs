//! Fetches one version of a Delta or Iceberg table. Every path in its metadata must be allowed as the table's URL was.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use sluice_engine::input::folder::{max_listed, too_many_listed};
use sluice_engine::{Control, EngineError};
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use super::batches::Contents;
use super::download::{Download, FetchError, Fetched};
use super::sources::{AllowedUrl, Sources};
use crate::tables::storage::{Answer, Question, name_of};
use crate::tables::{self, ResolvedTable, SNAPSHOT_NAME, TableLocation, TableRequest, missing_file};

/// How many files are requested at a time.
const CONCURRENCY: usize = 8;

pub struct TableDownload<'a> {
    pub download: &'a Download<'a>,
    pub sources: &'a Sources,
    /// The URL that the caller named.
    pub table: &'a Url,
}

/// The metadata files that were fetched, so that none is fetched twice.
struct MetadataCopies {
    folder: TempDir,
    by_url: HashMap<Url, Option<Url>>,
    bytes: AtomicU64,
}

/// Stops the child process if its request is dropped.
struct CancelOnDrop(Arc<Control>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl TableDownload<'_> {
    /// Returns `None` if the location turns out not to be a table.
    pub async fn fetch(&self, location: TableLocation) -> Result<Option<Fetched>, FetchError> {
        let Some(ResolvedTable { info, snapshot, files }) = self.resolve(location).await? else { return Ok(None) };
        let allowed =
            files.iter().map(|(name, url)| Ok((name, self.allow(url)?))).collect::<Result<Vec<_>, FetchError>>()?;

        let sizes = Mutex::new(vec![(SNAPSHOT_NAME.to_owned(), snapshot.len() as u64)]);
        let opening: Vec<_> = (allowed.iter())
            .map(|(name, file)| async move {
                let (size, bytes) = file.open().await?.ok_or_else(|| FetchError::Unreadable(missing_file(name)))?;
                Ok::<_, FetchError>(((*name).clone(), size, bytes))
            })
            .collect();
        let of_files = stream::iter(opening).buffered(CONCURRENCY).map_ok(|(name, size, bytes)| {
            sizes.lock().unwrap_or_else(PoisonError::into_inner).push((name, size));
            bytes
        });
        let all = stream::iter([Ok(snapshot.into())]).chain(of_files.try_flatten()).boxed();
        let spooled = self.download.receive(all).await?;
        let sizes = sizes.into_inner().unwrap_or_else(PoisonError::into_inner);
        if spooled.bytes != sizes.iter().map(|(_, size)| size).sum::<u64>() {
            return Err(super::download::object_changed());
        }
        Ok(Some(Fetched { bytes: spooled.bytes, spooled, contents: Contents::Table(sizes), table: Some(info) }))
    }

    fn allow(&self, url: &Url) -> Result<AllowedUrl<'_>, FetchError> {
        let refused = |cause: &dyn std::fmt::Display| {
            FetchError::Unreadable(format!("the table names {:?}, but {cause}", name_of(url, url)))
        };
        let allowed = self.sources.allow_in_table(url, self.table).map_err(|refusal| refused(&refusal))?;
        match allowed.is_under_any(self.download.request.key_sources) {
            true => Ok(allowed),
            false => Err(refused(&"the URL is not under one of the key's `sources`")),
        }
    }

    /// Runs the child process on another thread, and answers its questions here.
    async fn resolve(&self, location: TableLocation) -> Result<Option<ResolvedTable>, FetchError> {
        let Download { spool, limits, request } = *self.download;
        let request =
            TableRequest { location, selection: request.selection.clone(), as_of: request.as_of, limits: *limits };
        let (control, (asking, mut questions)) = (CancelOnDrop(Arc::default()), mpsc::channel(1));
        let child_control = control.0.clone();
        let child = tokio::task::spawn_blocking(move || {
            tables::resolve(&request, &child_control, |question| {
                let (reply, answer) = oneshot::channel();
                asking.blocking_send((question, reply)).ok()?;
                answer.blocking_recv().ok()
            })
        });
        let mut copies =
            MetadataCopies { folder: TempDir::new_in(spool.folder())?, by_url: HashMap::new(), bytes: 0.into() };
        while let Some((question, reply)) = questions.recv().await {
            let _ = reply.send(self.answer(question, &mut copies).await?);
        }
        match child.await.map_err(std::io::Error::other)? {
            Ok(resolved) => resolved.map_err(FetchError::Unreadable),
            Err(EngineError::Io(error)) => Err(error.into()),
            Err(cancelled) => Err(std::io::Error::other(cancelled).into()),
        }
    }

    async fn answer(&self, question: Question, copies: &mut MetadataCopies) -> Result<Answer, FetchError> {
        let max_files = self.download.limits.objects;
        let too_many = || FetchError::Unreadable(too_many_listed(max_files));
        let urls = match question {
            Question::Fetch(urls) => urls,
            Question::List { folder, after } => {
                let listed = self.allow(&folder)?.list(&after, max_listed(max_files)).await?;
                return listed.map(Answer::Listed).ok_or_else(too_many);
            }
        };
        let new: indexmap::IndexSet<_> = urls.iter().filter(|url| !copies.by_url.contains_key(*url)).cloned().collect();
        if copies.by_url.len() + new.len() > max_listed(max_files) {
            return Err(too_many());
        }
        let fetching: Vec<_> = new.iter().map(|url| self.copy(url, copies)).collect();
        let fetched: Vec<_> = stream::iter(fetching).buffered(CONCURRENCY).try_collect().await?;
        copies.by_url.extend(new.into_iter().zip(fetched));
        Ok(Answer::Fetched(urls.iter().map(|url| copies.by_url[url].clone()).collect()))
    }

    async fn copy(&self, url: &Url, copies: &MetadataCopies) -> Result<Option<Url>, FetchError> {
        let Some((size, bytes)) = self.allow(url)?.open().await? else { return Ok(None) };
        if copies.bytes.fetch_add(size, Ordering::Relaxed).saturating_add(size) > self.download.limits.upload_bytes {
            return Err(self.download.too_large());
        }
        let spooled = self.download.receive(bytes).await?;
        // The Delta kernel takes a commit's version from its name, if that is in a `_delta_log`.
        let folder = copies.folder.path().join(uuid::Uuid::now_v7().to_string()).join("_delta_log");
        let name = url.path_segments().and_then(|mut segments| segments.next_back()).unwrap_or_default();
        let is_plain = (1..100).contains(&name.len()) && name.starts_with(|first: char| first.is_ascii_digit());
        let path = std::path::absolute(folder.join(if is_plain { name } else { "file" }))?;
        tokio::fs::create_dir_all(folder).await?;
        spooled.file.persist(&path).map_err(|failure| failure.error)?;
        Ok(Url::from_file_path(path).ok())
    }
}

//! Fetches a batch from an object store: one object, or all those under a prefix.

use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::path::Path as ObjectPath;
use object_store::{Attribute, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::batches::Contents;
use super::spool::{Spool, SpoolError, Spooled};
use crate::input::{Label, is_data_file};
use crate::limits::Limits;

pub const NOT_FOUND: &str = "there is no object at the URL";
const REDIRECT: &str = "the source answered with a redirect, which is never followed";

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// Trying again would not help.
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Disk(#[from] std::io::Error),
}

pub struct Download<'a> {
    pub store: &'a dyn ObjectStore,
    pub spool: &'a Spool,
    pub limits: &'a Limits,
}

impl Download<'_> {
    fn too_large(&self) -> FetchError {
        let limit = self.limits.upload_bytes;
        FetchError::Unreadable(format!("the batch is over the limit of {limit} bytes (SLUICE_MAX_UPLOAD_BYTES)"))
    }

    async fn receive(
        &self,
        bytes: impl stream::Stream<Item = Result<bytes::Bytes, FetchError>>,
    ) -> Result<Spooled, FetchError> {
        self.spool.receive(bytes, self.limits.upload_bytes).await.map_err(|error| match error {
            SpoolError::TooLarge => self.too_large(),
            SpoolError::Source(error) => error,
            SpoolError::Disk(error) => error.into(),
        })
    }

    /// None if there is no such object.
    pub async fn object(&self, path: &ObjectPath, name: &str) -> Result<Option<(Spooled, Contents)>, FetchError> {
        let object = match self.store.get(path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found.map_err(|error| explain(&error))?,
        };
        if object.meta.size > self.limits.upload_bytes {
            return Err(self.too_large());
        }
        let by_type = object.attributes.get(&Attribute::ContentType).map(|media_type| Label::of_media_type(media_type));
        let label = Label::of_file_name(name).or(by_type.unwrap_or_default());
        Ok(Some((self.receive(object.into_stream().map_err(broke_off)).await?, Contents::One(label))))
    }

    /// The data files under `prefix`, by name. A listed object that `is_allowed` refuses makes the batch unreadable.
    pub async fn prefix(
        &self,
        prefix: &ObjectPath,
        is_allowed: impl Fn(&ObjectPath) -> bool,
    ) -> Result<(Spooled, Contents), FetchError> {
        let objects = self.list(prefix).await?;
        if let Some((name, _)) = objects.iter().find(|(_, object)| !is_allowed(&object.location)) {
            return Err(FetchError::Unreadable(format!("{name:?} is no file under a prefix in SLUICE_SOURCES")));
        }
        if objects.iter().map(|(_, object)| object.size).sum::<u64>() > self.limits.upload_bytes {
            return Err(self.too_large());
        }
        // An object that changed after it was listed would shift the ones behind it.
        let changed = || FetchError::Unavailable("an object changed while the batch was being fetched".to_owned());
        let open = async |listed: ObjectMeta| {
            let options = GetOptions { if_match: listed.e_tag, ..GetOptions::default() };
            match self.store.get_opts(&listed.location, options).await {
                Ok(object) if object.meta.size == listed.size => Ok(object.into_stream().map_err(broke_off)),
                Ok(_) | Err(object_store::Error::Precondition { .. }) => Err(changed()),
                Err(error) => Err(explain(&error)),
            }
        };
        let (sizes, listed): (Vec<_>, Vec<_>) =
            objects.into_iter().map(|(name, object)| ((name, object.size), object)).unzip();
        let opening: Vec<_> = listed.into_iter().map(|listed| Box::pin(open(listed))).collect();
        Ok((self.receive(stream::iter(opening).buffered(1).try_flatten()).await?, Contents::Many(sizes)))
    }

    async fn list(&self, prefix: &ObjectPath) -> Result<Vec<(String, ObjectMeta)>, FetchError> {
        let named = |object: ObjectMeta| {
            let name = object
                .location
                .as_ref()
                .strip_prefix(prefix.as_ref())
                .unwrap_or_default()
                .trim_start_matches('/')
                .to_owned();
            future::ok((!name.is_empty() && is_data_file(&name)).then_some((name, object)))
        };
        let listing = self.store.list(Some(prefix)).try_filter_map(named).take(self.limits.objects.saturating_add(1));
        let mut objects: Vec<_> = listing.try_collect().await.map_err(|error| explain(&error))?;
        if objects.len() > self.limits.objects {
            return Err(FetchError::Unreadable(format!(
                "the batch has more than {} objects (SLUICE_MAX_OBJECTS)",
                self.limits.objects
            )));
        }
        objects.sort_by(|(one, _), (other, _)| one.cmp(other));
        // Consoles mark a folder with an empty object of its name.
        let folders: std::collections::HashSet<_> =
            objects.iter().flat_map(|(name, _)| name.match_indices('/').map(|(at, _)| name[..at].to_owned())).collect();
        objects.retain(|(name, object)| object.size > 0 || !folders.contains(name));
        if objects.is_empty() { Err(FetchError::Unreadable(NOT_FOUND.to_owned())) } else { Ok(objects) }
    }
}

fn broke_off(_: object_store::Error) -> FetchError {
    FetchError::Unavailable("the download broke off".to_owned())
}

/// In our own words, since the library's quote the URL and whatever the server answered.
pub fn explain(error: &object_store::Error) -> FetchError {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    let text = error.to_string();
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    let unreadable = |cause: &str| FetchError::Unreadable(cause.to_owned());
    match (error, status) {
        (NotFound { .. }, _) => unreadable(NOT_FOUND),
        (PermissionDenied { .. } | Unauthenticated { .. }, _) => unreadable("the source denied access to the URL"),
        (_, Some(300..400)) => unreadable(REDIRECT),
        (_, Some(status @ (408 | 429 | 500..))) => {
            FetchError::Unavailable(format!("the source answered with status {status}"))
        }
        (_, Some(status)) => FetchError::Unreadable(format!("the source answered with status {status}")),
        _ if text.contains("redirect without LOCATION") => unreadable(REDIRECT),
        _ if text.contains("Content-Length Header missing") => {
            unreadable("the source did not state the object's Content-Length")
        }
        _ => FetchError::Unavailable("the source could not be reached".to_owned()),
    }
}

//! Distinguishes a repeated request from a different request that reuses its `Idempotency-Key`.

use sluice_contract::model::digest_of;
use sluice_contract::report::Summary;
use uuid::Uuid;

use super::{BatchRef, Submission};
use crate::auth::rights::Caller;
use crate::blob::download::{Download, FetchError, FetchRequest};
use crate::blob::files::storage_error;
use crate::error::{Result, ServiceError};
use crate::tables::Selection;
use crate::validations::store::validations::Idempotency;
use crate::validations::{Validations, store};

impl Idempotency {
    /// Fingerprints a request that has a key. The fingerprint covers the version as it was requested, so that a retry
    /// finds its validation even after `latest` has moved.
    pub fn of(submission: &Submission, batch: &BatchRef, steps: Option<&str>) -> Option<Self> {
        let key = submission.idempotency_key.clone()?;
        let batch = match batch {
            BatchRef::Upload(upload) => serde_json::json!([upload.info().digest, upload.label]),
            BatchRef::Url(url) => serde_json::json!(url),
        };
        let Submission { contract, version, all_lines, shadow, options, .. } = submission;
        let request = serde_json::json!([contract, version, all_lines, shadow, options, batch, steps]);
        Some(Self { key, fingerprint: digest_of(request.to_string().as_bytes()) })
    }
}

impl Validations {
    /// Returns the validation id and fingerprint of the caller's earlier request with the same key.
    pub async fn find_earlier_request(&self, submission: &Submission) -> Result<Option<(Uuid, String)>> {
        let Some(key) = &submission.idempotency_key else { return Ok(None) };
        Ok(store::validations::find_by_idempotency_key(&self.database, &submission.caller.name, key).await?)
    }

    /// Returns the validation that the same request started earlier. Fails if a different request used the key.
    pub async fn find_repeated_request(
        &self,
        submission: &Submission,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<Uuid>> {
        match self.find_earlier_request(submission).await?.zip(idempotency) {
            Some(((id, fingerprint), this)) if fingerprint == this.fingerprint => Ok(Some(id)),
            Some(_) => Err(ServiceError::IdempotencyKeyReused),
            None => Ok(None),
        }
    }

    /// Fetches the URL again and compares digests, since a request is a repeat only while its URL has the same bytes.
    pub async fn require_unchanged(
        &self,
        (url, selection): (&str, &Selection),
        first: &Summary,
        caller: &Caller,
    ) -> Result<()> {
        let Some(digest) = &first.batch.digest else { return Ok(()) };
        self.admit_url(url, caller)?;
        let version = self.registry.version_of(first).await?;
        let dataset = version.stored.contract.dataset(Some(&first.contract.dataset)).ok().map(AsRef::as_ref);
        let request = FetchRequest { selection, dataset, as_of: first.as_of, key_sources: caller.sources.as_deref() };
        let download = Download { spool: &self.blobs.spool, limits: &self.runner.limits, request };
        let fetching = self.blobs.sources.fetch(url, &download);
        match tokio::time::timeout(self.runner.time_limit, fetching).await {
            Ok(Ok(fetched)) if fetched.spooled.digest == *digest => Ok(()),
            Ok(Ok(_) | Err(FetchError::Unreadable(_))) => Err(ServiceError::SourceChanged),
            Ok(Err(FetchError::Disk(cause))) => Err(storage_error(&cause.into())),
            Ok(Err(FetchError::Unavailable(_))) | Err(_) => Err(ServiceError::Unavailable(
                "the source does not answer, so Sluice cannot check whether the batch has changed",
            )),
        }
    }
}

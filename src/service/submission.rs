//! Taking a batch in: from a request to a durable job.

use std::sync::Arc;

use bytes::Bytes;
use futures::Stream;
use uuid::Uuid;

use super::registry::StoredVersion;
use super::run::RunOptions;
use super::{Result, Service, ServiceError};
use crate::contract::{digest_of, version};
use crate::input::{Label, Part};
use crate::outbound::spool::{SpoolError, Spooled};
use crate::report::{BatchInfo, Summary};
use crate::store::StoreError;
use crate::store::jobs::{BatchPlace, Instructions};
use crate::store::validations::Idempotency;

#[derive(Debug, Clone)]
pub struct Submission {
    pub contract: String,
    pub version: Option<String>,
    pub options: RunOptions,
    pub caller: String,
    pub idempotency_key: Option<String>,
}

/// A submission that has passed every check that needs no body.
pub struct Admission {
    submission: Submission,
    version: Arc<StoredVersion>,
}

pub struct Upload {
    pub spooled: Spooled,
    pub label: Label,
    pub file_name: Option<String>,
}

pub enum BatchRef {
    Upload(Upload),
    Url(String),
}

#[derive(Debug, Clone, Copy)]
pub struct Submitted {
    pub id: Uuid,
    /// An earlier request with the same idempotency key started it.
    pub is_replay: bool,
}

impl Upload {
    pub(super) fn parts(&self) -> [Part; 1] {
        [Part::file(self.spooled.file.path(), self.label)]
    }
    pub(super) fn info(&self) -> BatchInfo {
        let source = self.file_name.as_deref().unwrap_or("upload").chars().take(255).collect();
        BatchInfo {
            bytes: Some(self.spooled.bytes),
            digest: Some(self.spooled.digest.clone()),
            source,
            ..BatchInfo::default()
        }
    }
}

impl Service {
    /// Refuses what it can before the caller has sent gigabytes.
    pub async fn admit(&self, submission: Submission) -> Result<Admission> {
        let version =
            self.find_version(&submission.contract, submission.version.as_deref().unwrap_or(version::LATEST)).await?;
        submission.options.check(&version.contract, &self.config.limits)?;
        // A repeated request adds nothing to the queue.
        if self.database.job_count().await? >= self.config.queue_length
            && self.started_before(&submission).await?.is_none()
        {
            return Err(ServiceError::QueueFull(self.config.queue_length));
        }
        Ok(Admission { submission, version })
    }

    pub fn upload_too_large(&self) -> ServiceError {
        ServiceError::TooLarge {
            what: "the batch",
            limit: self.config.limits.upload_bytes,
            setting: "SLUICE_MAX_UPLOAD_BYTES",
        }
    }

    pub async fn receive(&self, body: impl Stream<Item = Result<Bytes>>) -> Result<Spooled> {
        self.spool.receive(body, self.config.limits.upload_bytes).await.map_err(|error| match error {
            SpoolError::TooLarge => self.upload_too_large(),
            SpoolError::Source(error) => error,
            SpoolError::Disk(error) => cannot_keep(&error.into()),
        })
    }

    /// Once this returns, the validation will get its report whatever becomes of this process.
    pub async fn submit(
        self: &Arc<Self>,
        admission: Admission,
        batch: BatchRef,
        steps: Option<String>,
    ) -> Result<Submitted> {
        // In a task of its own: a caller who hangs up between keeping and queueing would orphan the batch.
        let service = self.clone();
        let task = tokio::spawn(async move { service.submit_or_replay(admission, batch, steps).await });
        task.await.map_err(|panic| ServiceError::Internal(panic.into()))?
    }

    async fn submit_or_replay(
        &self,
        admission: Admission,
        batch: BatchRef,
        steps: Option<String>,
    ) -> Result<Submitted> {
        let Admission { submission, version } = admission;
        let idempotency = submission
            .idempotency_key
            .clone()
            .map(|key| Idempotency { key, fingerprint: fingerprint(&submission, &batch, steps.as_deref()) });
        if let Some(replay) = self.replay(&submission, idempotency.as_ref()).await? {
            return Ok(replay);
        }
        let options = &submission.options;
        self.prepare(version.contract.clone(), steps.clone(), options.tag_filter.clone()).await?;

        let (summary, place) =
            self.place(batch, |batch| options.summary(&version.contract, batch, &submission.caller)).await?;
        let instructions = Instructions { batch: place, samples: options.samples(&self.config.limits), steps };
        let enqueued = self.database.enqueue(&summary, version.id, &instructions, idempotency.as_ref()).await;
        // With the connection lost, the job may have been stored all the same, and then needs its batch.
        if matches!(enqueued, Ok(false) | Err(StoreError::Query(_)))
            && matches!(instructions.batch, BatchPlace::Kept(_))
        {
            self.batches.remove(summary.id).await?;
        }
        if enqueued? {
            self.work_arrived.notify_one();
            return Ok(Submitted { id: summary.id, is_replay: false });
        }
        self.replay(&submission, idempotency.as_ref()).await?.ok_or(ServiceError::KeyReused)
    }

    async fn place(&self, batch: BatchRef, summary: impl Fn(BatchInfo) -> Summary) -> Result<(Summary, BatchPlace)> {
        match batch {
            BatchRef::Url(url) => {
                let source = self.sources.allow(&url)?.public();
                Ok((summary(BatchInfo { source, ..BatchInfo::default() }), BatchPlace::Url(url)))
            }
            BatchRef::Upload(upload) => {
                let summary = summary(upload.info());
                self.batches.keep(summary.id, upload.spooled).await.map_err(|error| cannot_keep(&error))?;
                Ok((summary, BatchPlace::Kept(upload.label)))
            }
        }
    }

    async fn started_before(&self, submission: &Submission) -> Result<Option<(Uuid, String)>> {
        let Some(key) = &submission.idempotency_key else { return Ok(None) };
        Ok(self.database.started_under(&submission.caller, key).await?)
    }

    async fn replay(&self, submission: &Submission, idempotency: Option<&Idempotency>) -> Result<Option<Submitted>> {
        match self.started_before(submission).await?.zip(idempotency) {
            Some(((id, fingerprint), this)) if fingerprint == this.fingerprint => {
                Ok(Some(Submitted { id, is_replay: true }))
            }
            Some(_) => Err(ServiceError::KeyReused),
            None => Ok(None),
        }
    }
}

fn cannot_keep(cause: &anyhow::Error) -> ServiceError {
    tracing::error!(cause = format!("{cause:#}"), "cannot store a batch");
    ServiceError::Unavailable("the batch could not be stored")
}

/// Covers the version as it was asked for, so that a retry finds its run even after `latest` has moved.
fn fingerprint(submission: &Submission, batch: &BatchRef, steps: Option<&str>) -> String {
    let batch = match batch {
        BatchRef::Upload(upload) => serde_json::json!([upload.spooled.digest, upload.label]),
        BatchRef::Url(url) => serde_json::json!(url),
    };
    let request = serde_json::json!([submission.contract, submission.version, submission.options, batch, steps]);
    digest_of(request.to_string().as_bytes())
}

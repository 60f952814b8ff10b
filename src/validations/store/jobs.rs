//! A validation's job: the instructions for its worker, and the validation's state while the job is in the queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluice_contract::report::Summary;
use sluice_engine::input::Label;
use sqlx::PgExecutor;

use crate::blob::batches::Contents;
use crate::blob::store::kept_batches::StoredBatch;
use crate::postgres::{Database, Result, from_bytes};
use crate::queue;
use crate::queue::job::{Attempt, Lease};
use crate::tables::Selection;

/// What a worker needs in addition to the validation's summary.
#[derive(Clone, Serialize, Deserialize)]
pub struct Instructions {
    pub batch: BatchLocation,
    pub samples: usize,
    /// The text of the request's own steps.
    pub steps: Option<String>,
    #[serde(default)]
    pub selection: Selection,
    /// The prefixes that the caller's key is limited to, if any.
    #[serde(default)]
    pub key_sources: Option<Vec<String>>,
}

impl Instructions {
    /// Returns the record of the stored batch, if the batch was uploaded for this validation.
    pub fn stored_upload(&self) -> Option<StoredBatch> {
        let BatchLocation::Kept(label) = self.batch else { return None };
        Some(StoredBatch::new(Contents::One(label), self.steps.clone()))
    }
}

/// Where a worker finds the batch. The type is not `Debug`, so that a URL's secrets cannot slip into a log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchLocation {
    /// The batch is in the batch store, under the validation's id.
    Kept(Label),
    Url(String),
    /// This is a secondary validation, which reads the batch that its primary validation stored.
    WithPrimary,
}

/// Marks a validation as running, and returns its version's id and its summary. Returns None if the lease is lost.
pub async fn start_validation(database: &Database, lease: Lease) -> Result<Option<(i64, Summary)>> {
    let row = sqlx::query!(
        "WITH job AS (
         SELECT id, started_at FROM jobs WHERE id = $1 AND claims = $2 FOR UPDATE
     )
     UPDATE validations SET state = 'running'
     FROM job
     WHERE validations.id = job.id
       -- Like the claim, this need not survive a crash.
       AND set_config('synchronous_commit', 'off', true) IS NOT NULL
     RETURNING version_id, summary, job.started_at",
        lease.id,
        lease.claim
    )
    .fetch_optional(database)
    .await?;
    row.map(|row| Ok((row.version_id, Summary { started_at: row.started_at, ..from_bytes(&row.summary)? }))).transpose()
}

/// Puts a validation back in the queue, unless the lease is lost.
pub async fn requeue(database: &Database, lease: Lease, delay: Duration, attempt: Attempt) -> Result<()> {
    let mut tx = database.begin().await?;
    if queue::store::release(&mut *tx, lease, delay, attempt).await? {
        sqlx::query!("UPDATE validations SET state = 'queued' WHERE id = $1", lease.id).execute(&mut *tx).await?;
    }
    Ok(tx.commit().await?)
}

/// Counts the validations that are queued or running.
pub async fn queue_load(executor: impl PgExecutor<'_>, contract: &str) -> Result<QueueLoad> {
    let query = sqlx::query_as!(
        QueueLoad,
        r#"SELECT count(*)                                        AS "all!",
              count(*) FILTER (WHERE group_key = $1)          AS "own!",
              EXISTS (SELECT FROM contracts WHERE name <> $1) AS "has_other_contracts!"
       FROM jobs WHERE kind = 'validation'"#,
        contract
    );
    Ok(query.fetch_one(executor).await?)
}

pub struct QueueLoad {
    pub all: i64,
    /// How many of the validations belong to the given contract.
    pub own: i64,
    pub has_other_contracts: bool,
}

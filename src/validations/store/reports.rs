//! The one way to store the final report of a validation, whether it was queued or not.

use std::collections::HashSet;

use sluice_contract::report::{DeadLetters, Report, Summary};

use super::report_documents::ReportDocuments;
use super::validations::Idempotency;
use crate::blob::store::kept_batches::StoredBatch;
use crate::postgres::{Connection, Result, column, to_bytes};
use crate::queue::job::Lease;

/// How a validation ended.
pub enum ReportOrigin {
    /// A worker ended it. The report is stored only if the lease is still held.
    Worker(Lease),
    /// A caller cancelled it, whichever worker holds it.
    Cancellation,
    /// The validation skipped the queue, so nothing about it is stored yet.
    Inline(InlineBatch),
}

/// What is stored with the report of a validation that skipped the queue.
pub struct InlineBatch {
    pub version_id: i64,
    pub idempotency: Option<Idempotency>,
    pub reading: StoredBatch,
    /// The batch itself, compressed with zstd.
    pub content: Vec<u8>,
}

/// A report in the form in which it is stored.
pub struct FinalReport {
    summary: Summary,
    completeness: Option<f64>,
    documents: ReportDocuments,
    origin: ReportOrigin,
}

impl FinalReport {
    pub fn new(report: &Report, origin: ReportOrigin) -> Result<Self> {
        let completeness = report.findings.scores.as_ref().map(|scores| scores.completeness);
        Ok(Self { summary: report.summary.clone(), completeness, documents: ReportDocuments::of(report)?, origin })
    }

    fn claim(&self) -> Option<i32> {
        if let ReportOrigin::Worker(lease) = self.origin { Some(lease.claim) } else { None }
    }

    fn inline(&self) -> Option<&InlineBatch> {
        if let ReportOrigin::Inline(batch) = &self.origin { Some(batch) } else { None }
    }

    fn idempotency(&self) -> Option<&Idempotency> {
        self.inline()?.idempotency.as_ref()
    }
}

/// Stores reports of different validations in one statement, and removes their jobs.
///
/// Returns whether each was stored. A report is not stored if its validation has already ended, its lease is lost, or
/// its idempotency key is taken.
pub async fn store_reports(connection: &mut Connection, all: &[&FinalReport]) -> Result<Vec<bool>> {
    let readings = all.iter().map(|report| report.inline().map(|batch| to_bytes(&batch.reading)).transpose());
    let (indexed_ids, index_keys): (Vec<_>, Vec<i64>) =
        all.iter().flat_map(|report| report.documents.index_keys.iter().map(|key| (report.summary.id, key))).unzip();
    let stored = sqlx::query_file_scalar!(
        "src/validations/store/store_reports.sql",
        column(all, |report| report.summary.id) as _,
        column(all, |report| report.claim()) as _,
        column(all, |report| report.inline().map(|batch| batch.version_id)) as _,
        column(all, |report| report.summary.contract.name.as_str()) as _,
        column(all, |report| report.summary.contract.version.as_deref()) as _,
        column(all, |report| report.summary.contract.dataset.as_str()) as _,
        column(all, |report| report.summary.batch.partition.as_deref()) as _,
        column(all, |report| report.summary.state.to_string()) as _,
        column(all, |report| report.summary.verdict.map(|verdict| verdict.to_string())) as _,
        column(all, |report| report.summary.submitted_by.as_str()) as _,
        column(all, |report| report.summary.submitted_at) as _,
        column(all, |report| report.summary.is_in_full()) as _,
        column(all, |report| report.idempotency().map(|idempotency| idempotency.key.as_str())) as _,
        column(all, |report| report.idempotency().map(|idempotency| idempotency.fingerprint.as_str())) as _,
        column(all, |report| report.documents.summary.as_slice()) as _,
        column(all, |report| report.documents.findings.as_slice()) as _,
        column(all, |report| report.summary.rows.total.cast_signed()) as _,
        column(all, |report| report.summary.rows.invalid.cast_signed()) as _,
        column(all, |report| report.completeness) as _,
        column(all, |report| report.documents.values.as_deref()) as _,
        column(all, |report| report.documents.event.as_slice()) as _,
        readings.collect::<Result<Vec<_>>>()? as _,
        column(all, |report| report.inline().map(|batch| batch.content.as_slice())) as _,
        column(all, |report| report.summary.dead_letters.as_ref().is_some_and(DeadLetters::are_in_own_store)) as _,
        &indexed_ids,
        &index_keys,
    )
    .fetch_all(connection)
    .await?;
    let stored: HashSet<_> = stored.into_iter().collect();
    Ok(column(all, |report| stored.contains(&report.summary.id)))
}

//! Stores validations that have ended without being queued, each with its samples and its batch.

use std::collections::HashSet;

use sluice_contract::report::{Report, Summary};
use sqlx::PgConnection;
use uuid::Uuid;

use super::report_documents::ReportDocuments;
use super::validations::Idempotency;
use crate::blob::store::kept_batches::KeptBatch;
use crate::postgres::{Database, Result, Tx, to_bytes};

#[derive(Debug)]
pub struct Ended {
    summary: Summary,
    version_id: i64,
    idempotency: Option<Idempotency>,
    documents: ReportDocuments,
    reading: Vec<u8>,
    content: Vec<u8>,
    figures: (i64, i64, Option<f64>),
}

impl Ended {
    pub fn new(
        report: &Report,
        version_id: i64,
        (kept, content): (&KeptBatch, Vec<u8>),
        idempotency: Option<&Idempotency>,
    ) -> Result<Self> {
        let (summary, idempotency) = (report.summary.clone(), idempotency.cloned());
        let (documents, reading, figures) =
            (ReportDocuments::of(report)?, to_bytes(kept)?, super::trend::figures(report));
        Ok(Self { summary, version_id, idempotency, documents, reading, content, figures })
    }
}

impl Database {
    /// Returns once it is committed. False if its idempotency key is taken.
    pub async fn insert_ended(&self, ended: Ended) -> Result<bool> {
        self.ended.ask(ended).await
    }
}

impl Tx {
    pub async fn insert_ended(&mut self, ended: Ended) -> Result<bool> {
        Ok(insert_all(&mut self.0, vec![ended]).await?[0])
    }
}

pub async fn insert_all(connection: &mut PgConnection, rows: Vec<Ended>) -> Result<Vec<bool>> {
    let rows = &rows[..];
    fn each<'r, T>(rows: &'r [Ended], field: impl Fn(&'r Ended) -> T) -> Vec<T> {
        rows.iter().map(field).collect()
    }
    // In the order of their keys, so that two replicas with the same two keys cannot wait for each other.
    let inserted: Vec<Uuid> = sqlx::query_scalar(
        "WITH validation AS (
             INSERT INTO validations (id, version_id, contract, version, partition, verdict, submitted_by, submitted_at,
                                      idempotency_key, fingerprint, summary, findings, dataset, in_full,
                                      rows_total, rows_invalid, completeness, state)
             SELECT *, 'finished'
             FROM unnest($1::uuid[], $2::bigint[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[],
                         $8::timestamptz[], $9::text[], $10::text[], $11::bytea[], $12::bytea[], $16::text[],
                         $17::boolean[], $18::bigint[], $19::bigint[], $20::float8[])
             ORDER BY 9
             ON CONFLICT (submitted_by, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
             RETURNING id
         ), cells AS (
             INSERT INTO samples (validation_id, samples)
             SELECT * FROM unnest($1, $13::bytea[]) AS given (id, samples)
             WHERE samples IS NOT NULL AND id IN (SELECT id FROM validation)
         ), logged AS (
             INSERT INTO audit_events (kind, subject, event)
             SELECT 'report', id, event FROM unnest($1, $21::bytea[]) AS given (id, event)
             WHERE id IN (SELECT id FROM validation)
         )
         INSERT INTO kept_batches (validation_id, reading, content)
         SELECT * FROM unnest($1, $14::bytea[], $15::bytea[]) AS given (id, reading, content)
         WHERE id IN (SELECT id FROM validation)
         RETURNING validation_id",
    )
    .bind(each(rows, |row| row.summary.id))
    .bind(each(rows, |row| row.version_id))
    .bind(each(rows, |row| row.summary.contract.name.as_str()))
    .bind(each(rows, |row| row.summary.contract.version.as_deref()))
    .bind(each(rows, |row| row.summary.batch.partition.as_deref()))
    .bind(each(rows, |row| row.summary.verdict.map(|verdict| verdict.to_string())))
    .bind(each(rows, |row| row.summary.submitted_by.as_str()))
    .bind(each(rows, |row| row.summary.submitted_at))
    .bind(each(rows, |row| row.idempotency.as_ref().map(|idempotency| idempotency.key.as_str())))
    .bind(each(rows, |row| row.idempotency.as_ref().map(|idempotency| idempotency.fingerprint.as_str())))
    .bind(each(rows, |row| row.documents.summary.as_slice()))
    .bind(each(rows, |row| row.documents.findings.as_slice()))
    .bind(each(rows, |row| row.documents.values.as_deref()))
    .bind(each(rows, |row| row.reading.as_slice()))
    .bind(each(rows, |row| row.content.as_slice()))
    .bind(each(rows, |row| row.summary.contract.dataset.as_str()))
    .bind(each(rows, |row| row.summary.is_in_full()))
    .bind(each(rows, |row| row.figures.0))
    .bind(each(rows, |row| row.figures.1))
    .bind(each(rows, |row| row.figures.2))
    .bind(each(rows, |row| row.documents.event.as_slice()))
    .fetch_all(connection)
    .await?;
    let inserted: HashSet<_> = inserted.into_iter().collect();
    Ok(each(rows, |row| inserted.contains(&row.summary.id)))
}

//! The index that finds reports by the status and column of their results.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};
use sluice_contract::report::{Findings, Status};
use uuid::Uuid;

use crate::postgres::{Database, Result};

/// Returns the key of a contract's results with this status, on `column` or else on any. The key is stored, and a
/// migration derives it too, so it must not change. Keys may collide, so the caller checks the reports that it finds.
pub fn index_key(contract: &str, status: Status, column: Option<&str>) -> i64 {
    let column = column.map(|name| format!("\n{}", name.replace('\0', "\u{fffd}"))).unwrap_or_default();
    let digest = Sha256::digest(format!("{contract}\n{status}{column}"));
    i64::from_be_bytes(*digest.first_chunk().expect("a digest is longer"))
}

/// `findings` must be without their cell values, since the index is never erased.
pub fn index_keys(contract: &str, findings: &Findings) -> Vec<i64> {
    let of_checks = findings.checks.iter().map(|check| (check.status, check.column.as_deref()));
    let of_errors = findings.read_errors.iter().map(|errors| (Status::Failed, errors.column.as_deref()));
    let topics: BTreeSet<_> =
        of_checks.chain(of_errors).flat_map(|(status, column)| [(status, None), (status, column)]).collect();
    let keys: BTreeSet<_> = topics.into_iter().map(|(status, column)| index_key(contract, status, column)).collect();
    keys.into_iter().collect()
}

/// Returns the newest reports that have one of the `keys`. They were submitted at or after `since`, and come no later
/// than `last` in the order of time and id.
pub async fn indexed_reports(
    database: &Database,
    keys: &[i64],
    since: Option<DateTime<Utc>>,
    last: Option<(DateTime<Utc>, Uuid)>,
    limit: usize,
) -> Result<Vec<Uuid>> {
    let (last_time, last_id) = last.unzip();
    let query = sqlx::query_file_scalar!(
        "src/validations/store/indexed_reports.sql",
        keys,
        since,
        last_time,
        last_id.unwrap_or_default(),
        limit as i64
    );
    Ok(query.fetch_all(database).await?)
}

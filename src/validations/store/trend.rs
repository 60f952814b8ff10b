//! A contract's scores over time.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::postgres::{Database, Result};

/// In UTC; a week starts on Monday.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BucketSize {
    Minute,
    Hour,
    #[default]
    Day,
    Week,
    Month,
}

#[derive(Debug, Clone)]
pub struct TrendFilter {
    pub dataset: Option<String>,
    pub version: Option<String>,
    pub deliveries_only: bool,
    pub since: DateTime<Utc>,
    pub until: DateTime<Utc>,
}

/// The batches submitted in one stretch of time. Its scores are of all their rows together.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Bucket {
    pub start: DateTime<Utc>,
    pub batches: i64,
    pub passed: i64,
    pub degraded: i64,
    pub failed: i64,
    pub unreadable: i64,
    pub rows: i64,
    pub invalid_rows: i64,
    /// Valid rows as a percentage, in the batches that have a score.
    pub score: Option<f64>,
    pub completeness: Option<f64>,
    /// That of the worst batch.
    pub lowest_score: Option<f64>,
}

/// Returns the buckets that are not empty, newest first.
pub async fn trend(
    database: &Database,
    contract: &str,
    size: BucketSize,
    filter: &TrendFilter,
    limit: usize,
) -> Result<Vec<Bucket>> {
    let size = serde_json::json!(size);
    Ok(sqlx::query_as!(
        Bucket,
        r#"SELECT date_trunc($2, submitted_at, 'UTC') AS "start!", count(*) AS "batches!",
                  count(*) FILTER (WHERE outcome = 'passed') AS "passed!",
                  count(*) FILTER (WHERE outcome = 'degraded') AS "degraded!",
                  count(*) FILTER (WHERE outcome = 'failed') AS "failed!",
                  count(*) FILTER (WHERE outcome = 'unreadable') AS "unreadable!",
                  sum(rows_total)::bigint AS "rows!", sum(rows_invalid)::bigint AS "invalid_rows!",
                  (floor(1e6 * sum(scored - rows_invalid) / sum(scored)) / 1e4)::float8 AS score,
                  round((sum(completeness * scored) / sum(scored))::numeric, 4)::float8 AS completeness,
                  min(floor(1e6 * (scored - rows_invalid) / scored) / 1e4)::float8 AS lowest_score
           FROM validations,
                -- A batch without scores has no completeness.
                LATERAL (SELECT CASE WHEN completeness IS NOT NULL THEN rows_total END AS scored) AS counted
           WHERE contract = $1 AND outcome IN ('passed', 'degraded', 'failed', 'unreadable') AND in_full
             AND submitted_at >= $3 AND submitted_at < $4
             AND dataset = coalesce($5, dataset)
             AND coalesce(starts_with(version || '.', $6 || '.'), primary_id IS NULL)
             AND (partition IS NOT NULL OR NOT $7)
           GROUP BY 1
           ORDER BY 1 DESC
           LIMIT $8"#,
        contract,
        size.as_str(),
        filter.since,
        filter.until,
        filter.dataset,
        filter.version,
        filter.deliveries_only,
        limit as i64
    )
    .fetch_all(database)
    .await?)
}

//! All contracts at a glance.

use chrono::{DateTime, Utc};

use crate::postgres::{Database, Result, from_bytes, like};
use crate::registry::store::contracts::VersionSummary;

pub struct FeedStatus {
    /// The one that was registered last.
    pub version: VersionSummary,
    pub open_holds: u64,
    /// Windows that were missed or fell short.
    pub late: u64,
}

impl Database {
    /// By name. Windows count from `since`.
    pub async fn glances(&self, patterns: &[&str], since: DateTime<Utc>) -> Result<Vec<FeedStatus>> {
        let query = sqlx::query_as::<_, (Vec<u8>, i64, i64)>(
            "WITH holds AS (
                 SELECT contract, count(*) FROM open_holds JOIN deliveries USING (validation_id) GROUP BY contract
             )
             SELECT last.summary, coalesce(holds.count, 0),
                    (SELECT count(*) FROM sla_windows WHERE contract = name AND status <> 'met' AND due >= $2)
             FROM contracts
             CROSS JOIN LATERAL (
                 SELECT summary FROM contract_versions WHERE contract_id = contracts.id ORDER BY id DESC LIMIT 1
             ) AS last
             LEFT JOIN holds ON holds.contract = name
             WHERE name LIKE ANY($1)
             ORDER BY name",
        );
        let rows = query.bind(like(patterns)).bind(since).fetch_all(&self.pool).await?;
        let glance = |(summary, holds, late): (Vec<u8>, i64, i64)| {
            Ok(FeedStatus { version: from_bytes(&summary)?, open_holds: holds as u64, late: late as u64 })
        };
        rows.into_iter().map(glance).collect()
    }
}

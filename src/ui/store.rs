//! The database query behind the list of feeds.

use chrono::{DateTime, Utc};
use sluice_contract::report::partition::PartitionKey;

use crate::gate::store::holds::awaiting_new_delivery;
use crate::postgres::{Database, Result, from_bytes, like};
use crate::registry::store::contracts::VersionSummary;

pub struct FeedStatus {
    /// The version that was registered last.
    pub version: VersionSummary,
    pub open_holds: u64,
    /// The partitions that are held because their batch was rejected or recalled.
    pub awaiting_delivery: Vec<PartitionKey>,
    /// The number of delivery windows that were missed or fell short.
    pub late: u64,
}

impl FeedStatus {
    pub fn held(&self) -> u64 {
        self.open_holds + self.awaiting_delivery.len() as u64
    }
}

/// Returns the feeds whose names match `patterns`, sorted by name. Late windows are counted from `since`.
pub async fn feed_statuses(database: &Database, patterns: &[&str], since: DateTime<Utc>) -> Result<Vec<FeedStatus>> {
    let query = sqlx::query!(
        r#"WITH holds AS (
               SELECT contract, count(*) FROM open_holds JOIN deliveries USING (validation_id) GROUP BY contract
           )
           SELECT last.summary, coalesce(holds.count, 0) AS "open_holds!",
                  (SELECT count(*) FROM sla_windows WHERE contract = name AND status <> 'met' AND due >= $2) AS "late!"
           FROM contracts
           CROSS JOIN LATERAL (
               SELECT summary FROM contract_versions WHERE contract_id = contracts.id ORDER BY id DESC LIMIT 1
           ) AS last
           LEFT JOIN holds ON holds.contract = name
           WHERE name LIKE ANY($1)
           ORDER BY name"#,
        like(patterns) as _,
        since
    )
    .map(|row| (row.summary, row.open_holds, row.late));
    let (rows, awaiting) = (query.fetch_all(database).await?, awaiting_new_delivery(database, patterns).await?);
    let status = |(summary, holds, late): (Vec<u8>, i64, i64)| {
        let version: VersionSummary = from_bytes(&summary)?;
        let awaiting_delivery = awaiting.iter().filter(|key| key.contract == version.name).cloned().collect();
        Ok(FeedStatus { version, open_holds: holds as u64, awaiting_delivery, late: late as u64 })
    };
    rows.into_iter().map(status).collect()
}

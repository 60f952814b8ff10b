//! Finds the partitions that are held.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sluice_contract::report::partition::{Delivery, Partition, PartitionKey, PartitionStatus};
use utoipa::ToSchema;
use uuid::Uuid;

use super::partitions::parse_delivery;
use crate::postgres::{Database, Result, like};

/// A delivery that blocks its partition and waits for a decision.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    #[serde(flatten)]
    pub key: PartitionKey,
    #[serde(flatten)]
    pub delivery: Delivery,
    /// When the first of the partition's deliveries ended that came after its last accepted one.
    pub held_since: DateTime<Utc>,
}

/// Lists the open holds of the `contracts`, or of all contracts if that is None, newest first.
pub async fn open_holds(
    database: &Database,
    contracts: Option<&[String]>,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Hold>> {
    let query = sqlx::query!(
        r#"SELECT contract, dataset, line, partition, delivery,
                  ARRAY(SELECT decision FROM decisions WHERE validation_id = d.validation_id ORDER BY id) AS "decisions!",
                  coalesce((
                      SELECT min(ended_at) FROM deliveries other
                      WHERE (contract, dataset, line, partition) = (d.contract, d.dataset, d.line, d.partition)
                        AND submitted_at > ALL (
                            SELECT submitted_at FROM acceptances
                            WHERE (contract, dataset, line, partition) = (d.contract, d.dataset, d.line, d.partition)
                        )
                  ), ended_at) AS "held_since!"
           FROM open_holds
           JOIN deliveries d USING (validation_id)
           WHERE ($1::text[] IS NULL OR contract = ANY($1)) AND validation_id < $2
           ORDER BY validation_id DESC
           LIMIT $3"#,
        contracts as _,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );
    let holds = query.fetch_all(database).await?.into_iter().map(|row| {
        Ok(Hold {
            key: PartitionKey {
                contract: row.contract,
                dataset: row.dataset,
                line: row.line,
                partition: row.partition,
            },
            delivery: parse_delivery((row.delivery, row.decisions))?,
            held_since: row.held_since,
        })
    });
    holds.collect()
}

/// Returns the partitions that stay held because their batch was rejected or recalled, and so have no open hold. Their
/// contracts match one of the `patterns`.
pub async fn awaiting_new_delivery(database: &Database, patterns: &[&str]) -> Result<Vec<PartitionKey>> {
    let query = sqlx::query!(
        r#"WITH decided AS (
               SELECT DISTINCT contract, dataset, line, partition
               FROM decisions JOIN deliveries USING (validation_id)
               WHERE NOT releases AND contract LIKE ANY($1)
           )
           SELECT contract, dataset, line, partition, delivery,
                  ARRAY(SELECT decision FROM decisions WHERE validation_id = d.validation_id ORDER BY id) AS "decisions!"
           FROM deliveries d JOIN decided USING (contract, dataset, line, partition)
           ORDER BY submitted_at DESC, validation_id DESC"#,
        like(patterns) as _
    );
    let mut partitions = IndexMap::<_, Vec<_>>::new();
    for row in query.fetch_all(database).await? {
        let key =
            PartitionKey { contract: row.contract, dataset: row.dataset, line: row.line, partition: row.partition };
        partitions.entry(key).or_default().push(parse_delivery((row.delivery, row.decisions))?);
    }
    let partitions = partitions.into_iter().map(|(key, deliveries)| Partition::of(key, deliveries));
    let held = partitions.filter(|it| it.status == PartitionStatus::Held && it.open_hold().is_none());
    Ok(held.map(|partition| partition.key).collect())
}

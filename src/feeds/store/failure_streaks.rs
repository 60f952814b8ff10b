//! Finds since when a check had been failing, as of one delivery.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::report::Summary;
use utoipa::ToSchema;
use uuid::Uuid;

use super::marks::{Subject, topic_id};
use crate::postgres::{Database, Result};

/// A delivery in which a check failed.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FailedDelivery {
    pub validation: Uuid,
    #[schema(example = "2026-03-31")]
    pub partition: String,
    pub submitted_at: DateTime<Utc>,
}

#[derive(Debug, Clone)]
pub struct FailureStreak {
    /// The check failed in every delivery that ran it from this one on.
    pub start: FailedDelivery,
    /// The first delivery in which the check ever failed.
    pub first_failure: FailedDelivery,
}

/// Returns the streak of each of the `checks` that failed in the `delivery`, by the check's id. A validation that is no
/// delivery, or was weakened, is not in the field history and has none.
pub async fn failure_streaks(
    database: &Database,
    delivery: &Summary,
    checks: &[&str],
) -> Result<HashMap<String, FailureStreak>> {
    if checks.is_empty() || delivery.batch.partition.is_none() {
        return Ok(HashMap::new());
    }
    let topic = |check: &&str| topic_id(&delivery.contract.name, &delivery.contract.dataset, Subject::Check(check));
    let query = sqlx::query!(
        r#"SELECT wanted.position AS "position!",
                  start.validation_id AS start_id, start.partition AS start_partition, start.submitted_at AS start_time,
                  first.validation_id AS first_id, first.partition AS first_partition, first.submitted_at AS first_time
           FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted (topic, position)
           JOIN marks own ON (own.topic, own.failed, own.submitted_at, own.validation_id) = (wanted.topic, true, $2, $3)
           LEFT JOIN LATERAL (
               SELECT submitted_at, validation_id FROM marks
               WHERE topic = wanted.topic AND NOT failed AND (submitted_at, validation_id) < ($2, $3)
               ORDER BY submitted_at DESC, validation_id DESC
               LIMIT 1
           ) AS last_pass ON true
           JOIN deliveries start ON start.validation_id = (
               SELECT validation_id FROM marks
               WHERE topic = wanted.topic AND failed
                 AND (submitted_at, validation_id)
                   > (coalesce(last_pass.submitted_at, '-infinity'), coalesce(last_pass.validation_id, $3))
               ORDER BY submitted_at, validation_id
               LIMIT 1
           )
           JOIN deliveries first ON first.validation_id = (
               SELECT validation_id FROM marks
               WHERE topic = wanted.topic AND failed
               ORDER BY submitted_at, validation_id
               LIMIT 1
           )"#,
        &checks.iter().map(topic).collect::<Vec<_>>(),
        delivery.submitted_at,
        delivery.id
    );
    let streaks = query.fetch_all(database).await?.into_iter().map(|row| {
        let start =
            FailedDelivery { validation: row.start_id, partition: row.start_partition, submitted_at: row.start_time };
        let first_failure =
            FailedDelivery { validation: row.first_id, partition: row.first_partition, submitted_at: row.first_time };
        (checks[row.position as usize - 1].to_owned(), FailureStreak { start, first_failure })
    });
    Ok(streaks.collect())
}

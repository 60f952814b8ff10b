//! The outcome of each check and column in each delivery, and which checks stopped a delivery.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use serde::Serialize;
use sha2::{Digest, Sha256};
use sluice_contract::report::Summary;
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::state::{HistoryEntry, Mark};
use sqlx::PgExecutor;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::gate::store::partitions::decisions;
use crate::postgres::{self, Connection, Database, Result, column, from_bytes};

/// The check or column whose outcomes are tracked.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject<'a> {
    Check(&'a str),
    Column(&'a str),
}

/// Returns the key of a subject's rows in `marks`. The key is stored, so its derivation must not change.
pub fn topic_id(contract: &str, dataset: &str, subject: Subject) -> Uuid {
    let digest = Sha256::digest(serde_json::json!([contract, dataset, subject]).to_string());
    Uuid::from_bytes(*digest.first_chunk().expect("a digest is longer"))
}

/// Replaces NUL characters, which Postgres cannot store in text.
fn without_nul(id: &str) -> String {
    id.replace('\0', "\u{fffd}")
}

/// A delivery, as one check or column saw it.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Sighting {
    #[schema(example = "2026-03-31")]
    pub partition: String,
    #[serde(flatten)]
    pub delivery: Delivery,
    /// The ids of those of its checks that failed, or could not run.
    pub failing: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct StopCount {
    pub dataset: String,
    pub check_id: String,
    pub stops: i64,
    pub false_alarms: i64,
    /// Whether the check stopped the validation given as `involving`.
    pub is_involved: bool,
}

async fn count_stops(
    executor: impl PgExecutor<'_>,
    contract: &str,
    since: DateTime<Utc>,
    involving: Option<Uuid>,
) -> Result<Vec<StopCount>> {
    let query = sqlx::query_as!(
        StopCount,
        r#"SELECT dataset, check_id, count(*) AS "stops!", count(d.id) AS "false_alarms!",
                  bool_or(s.validation_id IS NOT DISTINCT FROM $3) AS "is_involved!"
           FROM stops s
           LEFT JOIN decisions d ON d.validation_id = s.validation_id AND d.releases AND d.false_alarm
           WHERE contract = $1 AND submitted_at >= $2
           GROUP BY dataset, check_id
           ORDER BY count(d.id) DESC, count(*) DESC, dataset, check_id"#,
        contract,
        since,
        involving
    );
    Ok(query.fetch_all(executor).await?)
}

pub async fn stop_counts(database: &Database, contract: &str, since: DateTime<Utc>) -> Result<Vec<StopCount>> {
    count_stops(database, contract, since, None).await
}

/// Returns four deliveries, in this order: the subject's last pass, its last failure, the last pass before that
/// failure, and the first failure after that pass.
pub async fn turning_points(
    database: &Database,
    contract: &str,
    dataset: &str,
    subject: Subject<'_>,
) -> Result<[Option<Sighting>; 4]> {
    let mut points = [const { None }; 4];
    let query = sqlx::query!(
        r#"WITH own AS NOT MATERIALIZED (
               SELECT * FROM marks WHERE topic = $1
           ), last_passed AS (
               SELECT * FROM own WHERE NOT failed ORDER BY submitted_at DESC, validation_id DESC LIMIT 1
           ), last_failed AS (
               SELECT * FROM own WHERE failed ORDER BY submitted_at DESC, validation_id DESC LIMIT 1
           ), passed_before AS (
               SELECT * FROM own
               WHERE NOT failed
                 AND (submitted_at, validation_id) < (SELECT submitted_at, validation_id FROM last_failed)
               ORDER BY submitted_at DESC, validation_id DESC
               LIMIT 1
           ), first_failed AS (
               SELECT * FROM own
               WHERE failed
                 AND coalesce(
                     (submitted_at, validation_id) > (SELECT submitted_at, validation_id FROM passed_before), true)
               ORDER BY submitted_at, validation_id
               LIMIT 1
           )
           SELECT kind AS "kind!", partition, delivery, failing AS "failing!"
           FROM (
               SELECT 0 AS kind, * FROM last_passed
               UNION ALL SELECT 1, * FROM last_failed
               UNION ALL SELECT 2, * FROM passed_before
               UNION ALL SELECT 3, * FROM first_failed
           ) AS points
           JOIN deliveries USING (validation_id)"#,
        topic_id(contract, dataset, subject)
    )
    .map(|row| (row.kind, row.partition, row.delivery, row.failing));
    for (kind, partition, delivery, failing) in query.fetch_all(database).await? {
        let delivery: Delivery = from_bytes(&delivery)?;
        let delivery = Delivery { decisions: decisions(database, delivery.validation).await?, ..delivery };
        points[kind as usize] = Some(Sighting { partition, delivery, failing });
    }
    Ok(points)
}

/// Like [`stop_counts`], but takes a lock and marks the checks that stopped the validation `involving`.
pub async fn stop_counts_involving(
    tx: &mut Connection,
    contract: &str,
    since: DateTime<Utc>,
    involving: Uuid,
) -> Result<Vec<StopCount>> {
    // Two concurrent decisions must see each other, or neither would find the budget exceeded.
    postgres::lock(tx, &("stops", contract)).await?;
    count_stops(&mut *tx, contract, since, Some(involving)).await
}

/// Returns the ids of the failing checks of each check and column in a delivery, by topic.
fn failing_checks(summary: &Summary, marks: &[Mark]) -> IndexMap<Uuid, Vec<String>> {
    let (contract, mut failing) = (&summary.contract, IndexMap::<Uuid, Vec<String>>::new());
    for mark in marks {
        for subject in mark.columns.iter().map(|name| Subject::Column(name)).chain([Subject::Check(&mark.check)]) {
            let ids = failing.entry(topic_id(&contract.name, &contract.dataset, subject)).or_default();
            ids.extend(Some(without_nul(&mark.check)).filter(|id| mark.failed && ids.last() != Some(id)));
        }
    }
    failing
}

/// Stores the outcome of each check and column in deliveries, and the checks that stopped them. A weakened run has none.
pub async fn add_marks(tx: &mut Connection, entries: &[(&Summary, &HistoryEntry)]) -> Result<()> {
    let described = |(summary, entry): &(&Summary, &HistoryEntry)| {
        let stops: Vec<_> = entry.marks.iter().filter(|mark| mark.stops).map(|mark| without_nul(&mark.check)).collect();
        serde_json::json!({
            "contract": summary.contract.name,
            "dataset": summary.contract.dataset,
            "stops": stops,
            "topics": failing_checks(summary, &entry.marks),
        })
    };
    let in_full: Vec<_> = entries.iter().copied().filter(|(summary, _)| summary.weakened.is_empty()).collect();
    sqlx::query!(
        "WITH given AS (
             SELECT * FROM unnest($1::uuid[], $2::timestamptz[], $3::jsonb[]) AS given (id, submitted_at, marks)
         ), stopping AS (
             INSERT INTO stops (contract, dataset, submitted_at, validation_id, check_id)
             SELECT marks ->> 'contract', marks ->> 'dataset', submitted_at, id, jsonb_array_elements_text(marks -> 'stops')
             FROM given
         )
         INSERT INTO marks (topic, failed, submitted_at, validation_id, failing)
         SELECT key::uuid, value <> '[]', submitted_at, id, ARRAY(SELECT jsonb_array_elements_text(value))
         FROM given, jsonb_each(marks -> 'topics')",
        column(&in_full, |(summary, _)| summary.id) as _,
        column(&in_full, |(summary, _)| summary.submitted_at) as _,
        column(&in_full, described) as _
    )
    .execute(&mut *tx)
    .await?;
    Ok(())
}

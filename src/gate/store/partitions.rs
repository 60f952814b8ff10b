//! Deliveries, decisions and open holds.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::versions::version;
use sluice_contract::report::Summary;
use sluice_contract::report::partition::{Action, Decision, Delivery, Partition, PartitionKey};
use sqlx::PgExecutor;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::audit::{Event, Kind};
use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

/// A delivery that holds its partition and waits for a decision.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    #[serde(flatten)]
    pub key: PartitionKey,
    #[serde(flatten)]
    pub delivery: Delivery,
}

pub fn with_decisions((delivery, decisions): (Vec<u8>, Vec<Vec<u8>>)) -> Result<Delivery> {
    Ok(Delivery {
        decisions: decisions.iter().map(|decision| from_bytes(decision)).collect::<Result<_>>()?,
        ..from_bytes(&delivery)?
    })
}

/// Newest first. With a time, as they stood then.
async fn deliveries_of(
    executor: impl PgExecutor<'_>,
    key: &PartitionKey,
    at: Option<DateTime<Utc>>,
) -> Result<Vec<Delivery>> {
    let query = sqlx::query_as(
        "SELECT delivery, ARRAY(
             SELECT decision FROM decisions
             WHERE validation_id = d.validation_id AND decided_at <= coalesce($5, 'infinity')
             ORDER BY id
         )
         FROM deliveries d
         WHERE (contract, dataset, line, partition) = ($1, $2, $3, $4) AND ended_at <= coalesce($5, 'infinity')
         ORDER BY submitted_at DESC, validation_id DESC",
    );
    let query = query.bind(&key.contract).bind(&key.dataset).bind(&key.line).bind(&key.partition).bind(at);
    query.fetch_all(executor).await?.into_iter().map(with_decisions).collect()
}

impl Database {
    pub async fn partition(&self, key: &PartitionKey, at: Option<DateTime<Utc>>) -> Result<Partition> {
        Ok(Partition::of(key.clone(), deliveries_of(&self.pool, key, at).await?))
    }

    /// Its validations that are queued or running, or were `at` a moment. Each comes with its time of submission.
    pub async fn unended_deliveries(
        &self,
        key: &PartitionKey,
        at: Option<DateTime<Utc>>,
    ) -> Result<Vec<(DateTime<Utc>, Uuid)>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT summary FROM validations
             WHERE submitted_at <= coalesce($5, 'infinity')
               AND id IN (
                   SELECT id FROM validations
                   WHERE partition = $4 AND outcome IN ('queued', 'running') AND (contract, dataset) = ($1, $2)
                   UNION ALL
                   SELECT validation_id FROM deliveries
                   WHERE (contract, dataset, line, partition) = ($1, $2, $3, $4) AND ended_at > $5
               )",
        );
        let query = query.bind(&key.contract).bind(&key.dataset).bind(&key.line).bind(&key.partition).bind(at);
        let summaries =
            query.fetch_all(&self.pool).await?.iter().map(|row| from_bytes(row)).collect::<Result<Vec<Summary>>>()?;
        let own = summaries.into_iter().filter(|summary| PartitionKey::of(summary).as_ref() == Some(key));
        Ok(own.map(|summary| (summary.submitted_at, summary.id)).collect())
    }

    /// When a partition of this name was first sent to each of the contract's datasets and lines.
    pub async fn first_submissions(&self, key: &PartitionKey) -> Result<HashMap<(String, String), DateTime<Utc>>> {
        let query = sqlx::query_as::<_, (String, String, DateTime<Utc>)>(
            "SELECT dataset, version, min(submitted_at) AS first
             FROM validations
             WHERE partition = $2 AND contract = $1 AND NOT shadow
             GROUP BY dataset, version
             ORDER BY first DESC",
        );
        let rows = query.bind(&key.contract).bind(&key.partition).fetch_all(&self.pool).await?;
        // Of a line's versions, the one with the earliest time comes last and stays.
        Ok(rows.into_iter().map(|(dataset, number, first)| ((dataset, version::line_of(&number)), first)).collect())
    }

    pub async fn decisions(&self, validation: Uuid) -> Result<Vec<Decision>> {
        let query =
            sqlx::query_scalar::<_, Vec<u8>>("SELECT decision FROM decisions WHERE validation_id = $1 ORDER BY id");
        query.bind(validation).fetch_all(&self.pool).await?.iter().map(|decision| from_bytes(decision)).collect()
    }

    /// Newest first.
    pub async fn open_holds(
        &self,
        contracts: Option<&[String]>,
        before: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<Hold>> {
        let query = sqlx::query_as::<_, (String, String, String, String, Vec<u8>, Vec<Vec<u8>>)>(
            "SELECT contract, dataset, line, partition, delivery,
                    ARRAY(SELECT decision FROM decisions WHERE validation_id = d.validation_id ORDER BY id)
             FROM open_holds
             JOIN deliveries d USING (validation_id)
             WHERE ($1::text[] IS NULL OR contract = ANY($1)) AND validation_id < $2
             ORDER BY validation_id DESC
             LIMIT $3",
        );
        let rows =
            query.bind(contracts).bind(before.unwrap_or(Uuid::max())).bind(limit as i64).fetch_all(&self.pool).await?;
        let hold = |(contract, dataset, line, partition, delivery, decisions)| {
            Ok(Hold {
                key: PartitionKey { contract, dataset, line, partition },
                delivery: with_decisions((delivery, decisions))?,
            })
        };
        rows.into_iter().map(hold).collect()
    }
}

impl Tx {
    /// Changes to one partition take turns from here on. Returns its deliveries, newest first.
    pub async fn lock_partition(&mut self, key: &PartitionKey) -> Result<Vec<Delivery>> {
        self.lock(key).await?;
        deliveries_of(&mut *self.0, key, None).await
    }

    pub async fn add_delivery(&mut self, key: &PartitionKey, delivery: &Delivery) -> Result<()> {
        sqlx::query(
            "INSERT INTO deliveries
                 (validation_id, contract, dataset, line, partition, submitted_at, ended_at, accepted, delivery)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(delivery.validation)
        .bind(&key.contract)
        .bind(&key.dataset)
        .bind(&key.line)
        .bind(&key.partition)
        .bind(delivery.submitted_at)
        .bind(delivery.finished_at)
        .bind(delivery.passed_in_full())
        .bind(to_bytes(delivery)?)
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }

    pub async fn add_decision(&mut self, contract: &str, decision: &Decision) -> Result<()> {
        let query = sqlx::query_scalar(
            "INSERT INTO decisions (validation_id, decided_at, releases, false_alarm, decision)
             VALUES ($1, $2, $3, $4, $5)
             RETURNING id",
        );
        let query = query
            .bind(decision.validation)
            .bind(decision.decided_at)
            .bind(decision.effective && decision.action == Action::Release);
        let record = to_bytes(decision)?;
        let id: i64 = query.bind(decision.false_alarm).bind(&record).fetch_one(&mut *self.0).await?;
        let event = Event::new(Kind::Decision, id, (decision.decided_at, &decision.decided_by), decision);
        self.log(&event.of_contract(contract).with_document("record", &record)).await
    }

    /// Brings the list of open holds in line with what has been added under the lock.
    pub async fn refresh_holds(&mut self, key: &PartitionKey) -> Result<Partition> {
        let deliveries = deliveries_of(&mut *self.0, key, None).await?;
        let all: Vec<_> = deliveries.iter().map(|delivery| delivery.validation).collect();
        let partition = Partition::of(key.clone(), deliveries);
        let query = sqlx::query(
            "WITH closed AS (
                 DELETE FROM open_holds WHERE validation_id = ANY($1) AND validation_id IS DISTINCT FROM $2
             )
             INSERT INTO open_holds SELECT $2 WHERE $2 IS NOT NULL ON CONFLICT DO NOTHING",
        );
        query.bind(all).bind(partition.open_hold()).execute(&mut *self.0).await?;
        Ok(partition)
    }

    /// The summary of the feed's last accepted delivery, or else of its last batch that passed, before this one.
    pub async fn last_good(&mut self, of: &Summary, line: &str) -> Result<Option<Summary>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT summary FROM validations WHERE id = coalesce((
                 SELECT validation_id FROM deliveries d
                 WHERE (contract, dataset, line) = ($1, $2, $3) AND submitted_at < $4
                   AND (accepted OR EXISTS (SELECT FROM decisions WHERE validation_id = d.validation_id AND releases))
                 ORDER BY submitted_at DESC
                 LIMIT 1
             ), (
                 SELECT id FROM validations
                 WHERE contract = $1 AND outcome = 'passed' AND submitted_at < $4 AND dataset = $2 AND in_full
                 ORDER BY submitted_at DESC
                 LIMIT 1
             ))",
        );
        let query = query.bind(&of.contract.name).bind(&of.contract.dataset).bind(line).bind(of.submitted_at);
        query.fetch_optional(&mut *self.0).await?.map(|summary| from_bytes(&summary)).transpose()
    }
}

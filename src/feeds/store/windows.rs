//! The windows of service levels, once they are over.

use chrono::{DateTime, Utc};
use sluice_contract::model::sla::Window;
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::state::Feed;
use sluice_contract::report::window::{Backlog, WindowRecord, WindowStatus};

use super::acceptances::of_feed;
use crate::audit::{Event, Kind, SYSTEM};
use crate::gate::store::partitions::with_decisions;
use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

/// Its due time, dataset and line.
pub type WindowKey = (DateTime<Utc>, String, String);

impl Database {
    /// Each one's id and its contract's name.
    pub async fn live_versions(&self) -> Result<Vec<(i64, String)>> {
        let query = sqlx::query_as(
            "SELECT v.id, c.name
             FROM version_standings s
             JOIN contract_versions v ON v.id = s.version_id
             JOIN contracts c ON c.id = v.contract_id
             WHERE s.status IN ('active', 'deprecated')",
        );
        Ok(query.fetch_all(&self.pool).await?)
    }

    pub async fn last_due(&self, feed: &Feed) -> Result<Option<DateTime<Utc>>> {
        let query =
            sqlx::query_scalar("SELECT max(due) FROM sla_windows WHERE (contract, dataset, line) = ($1, $2, $3)");
        Ok(of_feed!(query, feed).fetch_one(&self.pool).await?)
    }

    /// The last windows before this one that wait for the same partition, or like it for any.
    pub async fn backlog(&self, feed: &Feed, window: &Window) -> Result<Backlog> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT record FROM sla_windows
             WHERE (contract, dataset, line) = ($1, $2, $3) AND due < $4
             ORDER BY due DESC LIMIT 100",
        );
        let rows = of_feed!(query, feed).bind(window.due).fetch_all(&self.pool).await?;
        let records = rows.iter().map(|row| from_bytes(row)).collect::<Result<Vec<WindowRecord>>>()?;
        let records: Vec<_> = records.into_iter().take_while(|record| record.partition == window.partition).collect();
        let query = sqlx::query_scalar("SELECT DISTINCT partition FROM deliveries WHERE validation_id = ANY($1)");
        let deliveries = records.first().map_or(&[][..], |previous| &previous.deliveries);
        let partitions = query.bind(deliveries).fetch_all(&self.pool).await?;
        Ok(Backlog { records, partitions })
    }

    /// Newest first, each with its partition. None while one that was sent in time has no verdict yet.
    pub async fn deliveries_in(&self, feed: &Feed, window: &Window) -> Result<Option<Vec<(String, Delivery)>>> {
        let waiting = sqlx::query_scalar(
            "SELECT EXISTS (
                 SELECT FROM jobs JOIN validations ON id = validation_id
                 WHERE (jobs.contract, dataset) = ($1, $2) AND partition IS NOT NULL AND submitted_at <= $3
             )",
        );
        if waiting.bind(&feed.contract).bind(&feed.dataset).bind(window.deadline).fetch_one(&self.pool).await? {
            return Ok(None);
        }
        let query = sqlx::query_as::<_, (String, Vec<u8>, Vec<Vec<u8>>)>(
            "SELECT partition, delivery,
             ARRAY(SELECT decision FROM decisions WHERE validation_id = d.validation_id ORDER BY id)
             FROM deliveries d
             WHERE (contract, dataset, line) = ($1, $2, $3)
               AND submitted_at > coalesce($4, '-infinity') AND submitted_at <= $5
               AND starts_with(partition, coalesce($6, ''))
             ORDER BY submitted_at DESC, validation_id DESC",
        );
        let rows = of_feed!(query, feed)
            .bind(window.opens)
            .bind(window.deadline)
            .bind(&window.partition)
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter()
            .map(|(partition, delivery, decisions)| Ok(Some((partition, with_decisions((delivery, decisions))?))))
            .collect()
    }

    /// Newest first.
    pub async fn windows(
        &self,
        contract: &str,
        status: Option<WindowStatus>,
        before: Option<WindowKey>,
        limit: usize,
    ) -> Result<Vec<(WindowKey, WindowRecord)>> {
        let query = sqlx::query_as::<_, (DateTime<Utc>, String, String, Vec<u8>)>(
            "SELECT due, dataset, line, record FROM sla_windows
             WHERE contract = $1 AND status = coalesce($2, status)
               AND ($3 IS NULL OR (due, dataset, line) < ($3, $4, $5))
             ORDER BY due DESC, dataset DESC, line DESC
             LIMIT $6",
        );
        let (due, dataset, line) =
            before.map_or((None, None, None), |(due, dataset, line)| (Some(due), Some(dataset), Some(line)));
        let query =
            query.bind(contract).bind(status.map(|status| status.to_string())).bind(due).bind(dataset).bind(line);
        let rows = query.bind(limit as i64).fetch_all(&self.pool).await?;
        rows.into_iter().map(|(due, dataset, line, record)| Ok(((due, dataset, line), from_bytes(&record)?))).collect()
    }
}

impl Tx {
    /// False if another replica has recorded it.
    pub async fn add_window(&mut self, feed: &Feed, record: &WindowRecord) -> Result<bool> {
        let query = sqlx::query(
            "INSERT INTO sla_windows (contract, dataset, line, due, status, record) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT DO NOTHING",
        );
        let query = of_feed!(query, feed).bind(record.due).bind(record.status.to_string()).bind(to_bytes(record)?);
        let is_new = query.execute(&mut *self.0).await?.rows_affected() == 1;
        if is_new {
            let event = Event::new(Kind::Window, format!("{:?}", record.due), (record.noticed_at, SYSTEM), record);
            self.log(&event.of_contract(&feed.contract)).await?;
        }
        Ok(is_new)
    }
}

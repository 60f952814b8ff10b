//! The records of service-level windows that have closed.

use chrono::{DateTime, Utc};
use sluice_contract::model::sla::Window;
use sluice_contract::report::partition::Delivery;
use sluice_contract::report::state::Feed;
use sluice_contract::report::window::{Arrival, Backlog, MissedWindow, WindowRecord, WindowStatus};

use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind, SYSTEM};
use crate::gate::store::partitions::parse_delivery;
use crate::postgres::{Connection, Database, Result, from_bytes, to_bytes};

/// A window's due time, dataset and major version.
pub type WindowKey = (DateTime<Utc>, String, String);

/// Returns the id and contract name of each active or deprecated version.
pub async fn live_versions(database: &Database) -> Result<Vec<(i64, String)>> {
    let query = sqlx::query!(
        "SELECT v.id, c.name
         FROM version_standings s
         JOIN contract_versions v ON v.id = s.version_id
         JOIN contracts c ON c.id = v.contract_id
         WHERE s.status IN ('active', 'deprecated')"
    )
    .map(|row| (row.id, row.name));
    Ok(query.fetch_all(database).await?)
}

pub async fn last_due_time(database: &Database, feed: &Feed) -> Result<Option<DateTime<Utc>>> {
    let query = sqlx::query_scalar!(
        "SELECT max(due) FROM sla_windows WHERE (contract, dataset, line) = ($1, $2, $3)",
        feed.contract,
        feed.dataset,
        feed.line
    );
    Ok(query.fetch_one(database).await?)
}

/// Returns the windows directly before `window` that expect the same partition, or that accept any partition if
/// `window` does.
pub async fn backlog(database: &Database, feed: &Feed, window: &Window) -> Result<Backlog> {
    let query = sqlx::query_scalar!(
        "SELECT record FROM sla_windows
         WHERE (contract, dataset, line) = ($1, $2, $3) AND due < $4
         ORDER BY due DESC LIMIT 100",
        feed.contract,
        feed.dataset,
        feed.line,
        window.due
    );
    let rows = query.fetch_all(database).await?;
    let records = rows.iter().map(|row| from_bytes(row)).collect::<Result<Vec<WindowRecord>>>()?;
    let records: Vec<_> = records.into_iter().take_while(|record| record.partition == window.partition).collect();
    let deliveries = records.first().map_or(&[][..], |previous| &previous.deliveries);
    let query =
        sqlx::query_scalar!("SELECT DISTINCT partition FROM deliveries WHERE validation_id = ANY($1)", deliveries);
    let partitions = query.fetch_all(database).await?;
    Ok(Backlog { records, partitions })
}

/// Returns the window's deliveries with their partitions, newest first. Returns None while a batch that was submitted
/// before the deadline has no verdict yet.
pub async fn deliveries_in(
    database: &Database,
    feed: &Feed,
    window: &Window,
) -> Result<Option<Vec<(String, Delivery)>>> {
    let waiting = sqlx::query_scalar!(
        r#"SELECT EXISTS (
               SELECT FROM jobs JOIN validations USING (id)
               WHERE kind = 'validation' AND (contract, dataset) = ($1, $2) AND partition IS NOT NULL AND submitted_at <= $3
           ) AS "exists!""#,
        feed.contract,
        feed.dataset,
        window.deadline
    );
    if waiting.fetch_one(database).await? {
        return Ok(None);
    }

    let query = sqlx::query!(
        r#"SELECT partition, delivery,
           ARRAY(SELECT decision FROM decisions WHERE validation_id = d.validation_id ORDER BY id) AS "decisions!"
           FROM deliveries d
           WHERE (contract, dataset, line) = ($1, $2, $3)
             AND submitted_at > coalesce($4::timestamptz, '-infinity') AND submitted_at <= $5
             AND starts_with(partition, coalesce($6, ''))
           ORDER BY submitted_at DESC, validation_id DESC"#,
        feed.contract,
        feed.dataset,
        feed.line,
        window.opens,
        window.deadline,
        window.partition
    )
    .map(|row| (row.partition, row.delivery, row.decisions));
    let rows = query.fetch_all(database).await?;
    let parsed = rows
        .into_iter()
        .map(|(partition, delivery, decisions)| Ok((partition, parse_delivery((delivery, decisions))?)));
    let mut deliveries: Vec<(_, Delivery)> = parsed.collect::<Result<_>>()?;
    // A window that takes any partition would otherwise be met by one from long ago.
    deliveries.retain(|(_, delivery)| window.partition.is_some() || !delivery.backfill);
    Ok(Some(deliveries))
}

/// Returns a page of a contract's windows, newest first.
pub async fn windows(
    database: &Database,
    contract: &str,
    status: Option<WindowStatus>,
    before: Option<WindowKey>,
    limit: usize,
) -> Result<Vec<(WindowKey, WindowRecord)>> {
    let (due, dataset, line) =
        before.map_or((None, None, None), |(due, dataset, line)| (Some(due), Some(dataset), Some(line)));
    let query = sqlx::query!(
        "SELECT due, dataset, line, record FROM sla_windows
         WHERE contract = $1 AND status = coalesce($2, status)
           AND ($3::timestamptz IS NULL OR (due, dataset, line) < ($3, $4, $5))
         ORDER BY due DESC, dataset DESC, line DESC
         LIMIT $6",
        contract,
        status.map(|status| status.to_string()),
        due,
        dataset,
        line,
        limit as i64
    )
    .map(|row| (row.due, row.dataset, row.line, row.record));

    let rows = query.fetch_all(database).await?;
    rows.into_iter().map(|(due, dataset, line, record)| Ok(((due, dataset, line), from_bytes(&record)?))).collect()
}

/// Records a closed window with its audit event. Returns false if another replica has already recorded it.
pub async fn add_window(tx: &mut Connection, feed: &Feed, record: &WindowRecord) -> Result<bool> {
    let query = sqlx::query!(
        "INSERT INTO sla_windows (contract, dataset, line, due, status, record) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT DO NOTHING",
        feed.contract,
        feed.dataset,
        feed.line,
        record.due,
        record.status.to_string(),
        to_bytes(record)?
    );

    let is_new = query.execute(&mut *tx).await?.rows_affected() == 1;
    if is_new {
        let event = Event::new(
            Kind::Window,
            format!("{:?}", record.due),
            Attribution { at: record.noticed_at, by: SYSTEM },
            record,
        );
        audit::log(tx, &event.of_contract(&feed.contract)).await?;
    }
    Ok(is_new)
}

/// Returns the latest windows that were missed and whose batch has not come since, newest first.
pub async fn unanswered_windows(tx: &mut Connection, feed: &Feed) -> Result<Vec<MissedWindow>> {
    let query = sqlx::query!(
        r#"SELECT record, NOT EXISTS (
               SELECT FROM sla_windows later
               WHERE (later.contract, later.dataset, later.line) = ($1, $2, $3)
                 AND later.due > missed.due AND later.status <> 'missing'
           ) AS "is_in_last_gap!"
           FROM sla_windows missed
           WHERE (contract, dataset, line) = ($1, $2, $3) AND status = 'missing'
             AND NOT EXISTS (
                 SELECT FROM late_windows late
                 WHERE (late.contract, late.dataset, late.line, late.due) = ($1, $2, $3, missed.due)
             )
           ORDER BY due DESC
           LIMIT 100"#,
        feed.contract,
        feed.dataset,
        feed.line
    );
    let rows = query.fetch_all(tx).await?.into_iter();
    rows.map(|row| Ok(MissedWindow { record: from_bytes(&row.record)?, is_in_last_gap: row.is_in_last_gap })).collect()
}

/// Returns the first accepted deliveries that were submitted after `deadline`, apart from backfills.
pub async fn arrivals_after(tx: &mut Connection, feed: &Feed, deadline: DateTime<Utc>) -> Result<Vec<Arrival>> {
    let query = sqlx::query_as!(
        Arrival,
        "SELECT validation_id AS validation, d.partition, d.submitted_at
         FROM deliveries d
         JOIN acceptances USING (validation_id)
         WHERE (d.contract, d.dataset, d.line) = ($1, $2, $3) AND d.submitted_at > $4 AND NOT backfill
           AND NOT EXISTS (SELECT FROM recalls r WHERE r.validation_id = d.validation_id)
         ORDER BY d.submitted_at
         LIMIT 100",
        feed.contract,
        feed.dataset,
        feed.line,
        deadline
    );
    Ok(query.fetch_all(tx).await?)
}

/// Records that a delivery came late for a window. Returns false if it has already come late for another.
pub async fn add_late_window(
    tx: &mut Connection,
    feed: &Feed,
    window: &WindowRecord,
    validation: Uuid,
) -> Result<bool> {
    let query = sqlx::query!(
        "INSERT INTO late_windows (contract, dataset, line, due, validation_id) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT DO NOTHING",
        feed.contract,
        feed.dataset,
        feed.line,
        window.due,
        validation
    );
    Ok(query.execute(tx).await?.rows_affected() == 1)
}

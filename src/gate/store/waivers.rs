//! Stores waivers.

use chrono::{DateTime, Utc};
use sluice_contract::report::state::Waiver;
use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{Connection, Database, Result, from_bytes, to_bytes};

fn end_of(waiver: &Waiver) -> DateTime<Utc> {
    waiver.revoked_at.map_or(waiver.expires_at, |revoked| revoked.min(waiver.expires_at))
}

/// Returns, for each contract and time, the waivers that had neither expired nor been revoked by then.
pub async fn unended(connection: &mut Connection, requests: Vec<(String, DateTime<Utc>)>) -> Result<Vec<Vec<Waiver>>> {
    let (contracts, moments): (Vec<_>, Vec<_>) =
        requests.iter().map(|(contract, moment)| (contract.as_str(), *moment)).unzip();
    let query = sqlx::query_scalar!(
        // The subqueries hide the parameters from the planner, which would otherwise plan the query again on every
        // call.
        "SELECT waiver FROM waivers WHERE contract = ANY((SELECT $1::text[])::text[]) AND ends_at > (SELECT $2::timestamptz) ORDER BY id",
        contracts as _,
        moments.into_iter().min()
    );
    let rows = query.fetch_all(connection).await?;
    let all = rows.iter().map(|row| from_bytes(row)).collect::<Result<Vec<Waiver>>>()?;
    let waivers_of = |(contract, moment): &(String, _)| {
        all.iter().filter(|it| it.contract == *contract && end_of(it) > *moment).cloned().collect()
    };
    Ok(requests.iter().map(waivers_of).collect())
}

/// Lists a contract's waivers, newest first.
pub async fn waivers(
    database: &Database,
    contract: &str,
    ending_after: Option<DateTime<Utc>>,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Waiver>> {
    let query = sqlx::query_scalar!(
        "SELECT waiver FROM waivers
         WHERE contract = $1 AND ends_at > coalesce($2::timestamptz, '-infinity') AND id < $3 ORDER BY id DESC LIMIT $4",
        contract,
        ending_after,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );

    query.fetch_all(database).await?.iter().map(|row| from_bytes(row)).collect()
}

pub async fn lock_waiver(tx: &mut Connection, contract: &str, id: Uuid) -> Result<Option<Waiver>> {
    let query =
        sqlx::query_scalar!("SELECT waiver FROM waivers WHERE contract = $1 AND id = $2 FOR UPDATE", contract, id);
    query.fetch_optional(&mut *tx).await?.as_deref().map(from_bytes).transpose()
}

pub async fn put_waiver(tx: &mut Connection, waiver: &Waiver, attribution: Attribution<'_>) -> Result<()> {
    let record = to_bytes(waiver)?;

    let query = sqlx::query!(
        "INSERT INTO waivers (id, contract, ends_at, waiver) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE SET ends_at = excluded.ends_at, waiver = excluded.waiver",
        waiver.id,
        waiver.contract,
        end_of(waiver),
        record
    );
    query.execute(&mut *tx).await?;
    audit::log(
        tx,
        &Event::new(Kind::Waiver, waiver.id, attribution, waiver)
            .of_contract(&waiver.contract)
            .with_document("record", &record),
    )
    .await
}

//! Waivers.

use chrono::{DateTime, Utc};
use sluice_contract::report::state::Waiver;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::audit::{Event, Kind};
use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

fn end_of(waiver: &Waiver) -> DateTime<Utc> {
    waiver.revoked_at.map_or(waiver.expires_at, |revoked| revoked.min(waiver.expires_at))
}

/// For each contract and moment, those that had not ended.
pub async fn unended(connection: &mut PgConnection, asks: Vec<(String, DateTime<Utc>)>) -> Result<Vec<Vec<Waiver>>> {
    let query = sqlx::query_scalar::<_, Vec<u8>>(
        // The subqueries hide the values, or PostgreSQL would plan it anew for every batch.
        "SELECT waiver FROM waivers WHERE contract = ANY((SELECT $1)::text[]) AND ends_at > (SELECT $2) ORDER BY id",
    );
    let (contracts, moments): (Vec<_>, Vec<_>) =
        asks.iter().map(|(contract, moment)| (contract.as_str(), *moment)).unzip();
    let rows = query.bind(contracts).bind(moments.into_iter().min()).fetch_all(connection).await?;
    let all = rows.iter().map(|row| from_bytes(row)).collect::<Result<Vec<Waiver>>>()?;
    let of = |(contract, moment): &(String, _)| {
        all.iter().filter(|it| it.contract == *contract && end_of(it) > *moment).cloned().collect()
    };
    Ok(asks.iter().map(of).collect())
}

impl Database {
    pub async fn unended_waivers(&self, contract: &str, at: DateTime<Utc>) -> Result<Vec<Waiver>> {
        self.waivers.ask((contract.to_owned(), at)).await
    }

    /// Newest first.
    pub async fn waivers(
        &self,
        contract: &str,
        ending_after: Option<DateTime<Utc>>,
        before: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<Waiver>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT waiver FROM waivers
             WHERE contract = $1 AND ends_at > coalesce($2, '-infinity') AND id < $3 ORDER BY id DESC LIMIT $4",
        );
        let query = query.bind(contract).bind(ending_after).bind(before.unwrap_or(Uuid::max())).bind(limit as i64);
        query.fetch_all(&self.pool).await?.iter().map(|row| from_bytes(row)).collect()
    }
}

impl Tx {
    pub async fn lock_waiver(&mut self, contract: &str, id: Uuid) -> Result<Option<Waiver>> {
        let query =
            sqlx::query_scalar::<_, Vec<u8>>("SELECT waiver FROM waivers WHERE contract = $1 AND id = $2 FOR UPDATE");
        query.bind(contract).bind(id).fetch_optional(&mut *self.0).await?.as_deref().map(from_bytes).transpose()
    }

    pub async fn put_waiver(
        &mut self,
        waiver: &Waiver,
        attribution: crate::compliance::store::log::Attribution<'_>,
    ) -> Result<()> {
        let record = to_bytes(waiver)?;
        let query = sqlx::query(
            "INSERT INTO waivers (id, contract, ends_at, waiver) VALUES ($1, $2, $3, $4)
             ON CONFLICT (id) DO UPDATE SET ends_at = excluded.ends_at, waiver = excluded.waiver",
        );
        query.bind(waiver.id).bind(&waiver.contract).bind(end_of(waiver)).bind(&record).execute(&mut *self.0).await?;
        self.log(
            &Event::new(Kind::Waiver, waiver.id, attribution, waiver)
                .of_contract(&waiver.contract)
                .with_document("record", &record),
        )
        .await
    }
}

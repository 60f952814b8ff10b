//! Stores contracts and their versions.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::versions::lifecycle::{Standing, VersionKey};
use sluice_contract::model::{Dialect, Direction};
use sluice_contract::report::segment;
use sqlx::PgExecutor;
use utoipa::ToSchema;

use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{Connection, Database, Result, Tx, from_bytes, from_name, like, to_bytes};

/// One registered version of a contract.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionSummary {
    #[schema(example = "trades")]
    pub name: String,
    #[schema(example = "1.2.0")]
    pub version: String,
    /// SHA-256 of the text as it was submitted.
    #[schema(example = "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08")]
    pub digest: String,
    pub dialect: Dialect,
    pub direction: Direction,
    #[schema(example = "market-data")]
    pub owner: Option<String>,
    #[schema(example = json!(["risk", "finance"]))]
    pub consumers: Vec<String>,
    pub description: Option<String>,
    #[schema(example = "admin")]
    pub registered_by: String,
    pub registered_at: DateTime<Utc>,
}

impl VersionSummary {
    pub fn route(&self) -> String {
        format!("/v1/contracts/{}/versions/{}", segment(&self.name), segment(&self.version))
    }
}

/// A version, with its status.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionInfo {
    #[serde(flatten)]
    pub summary: VersionSummary,
    #[serde(flatten)]
    pub standing: Standing,
}

struct KeyRow {
    id: i64,
    version: String,
    digest: String,
    status: String,
    shadow: bool,
    activated_at: Option<DateTime<Utc>>,
    deprecated_at: Option<DateTime<Utc>>,
    sunset: Option<DateTime<Utc>>,
}

async fn keys_of(executor: impl PgExecutor<'_>, name: &str) -> Result<Vec<VersionKey>> {
    let key = |KeyRow { id, version, digest, status, shadow, activated_at, deprecated_at, sunset }| {
        Ok(VersionKey {
            id,
            version,
            digest,
            standing: Standing { status: from_name(&status)?, shadow, activated_at, deprecated_at, sunset },
        })
    };
    let query = sqlx::query_as!(
        KeyRow,
        "SELECT v.id, v.version, v.digest, s.status, s.shadow, s.activated_at, s.deprecated_at, s.sunset
         FROM contract_versions v
         JOIN contracts c ON c.id = v.contract_id
         JOIN version_standings s ON s.version_id = v.id
         WHERE c.name = $1
         ORDER BY v.id",
        name
    );
    query.fetch_all(executor).await?.into_iter().map(key).collect()
}

async fn text_of(executor: impl PgExecutor<'_>, id: i64) -> Result<(VersionSummary, Vec<u8>)> {
    let query = sqlx::query!("SELECT summary, source FROM contract_versions WHERE id = $1", id)
        .map(|row| (row.summary, row.source));
    let (summary, source) = query.fetch_one(executor).await?;
    Ok((from_bytes(&summary)?, source))
}

/// Returns the version keys of each contract in `names`, in order of registration.
pub async fn version_keys_of_all(connection: &mut Connection, names: Vec<String>) -> Result<Vec<Arc<[VersionKey]>>> {
    let mut known = HashMap::<&str, Arc<[VersionKey]>>::new();
    for name in &names {
        if let Entry::Vacant(new) = known.entry(name) {
            new.insert(keys_of(&mut *connection, name).await?.into());
        }
    }
    Ok(names.iter().map(|name| known[name.as_str()].clone()).collect())
}

pub async fn version_summary(database: &Database, id: i64) -> Result<VersionSummary> {
    let query = sqlx::query_scalar!("SELECT summary FROM contract_versions WHERE id = $1", id);
    from_bytes(&query.fetch_one(database).await?)
}

pub async fn version_text(database: &Database, id: i64) -> Result<(VersionSummary, Vec<u8>)> {
    text_of(database, id).await
}

/// Lists the ids and names of the contracts that match one of the `patterns`, newest first.
pub async fn contract_names(
    database: &Database,
    patterns: &[&str],
    before: Option<i64>,
    limit: usize,
) -> Result<Vec<(i64, String)>> {
    let query = sqlx::query!(
        "SELECT id, name FROM contracts WHERE name LIKE ANY($3) AND id < $1 ORDER BY id DESC LIMIT $2",
        before.unwrap_or(i64::MAX),
        limit as i64,
        like(patterns) as _
    )
    .map(|row| (row.id, row.name));
    Ok(query.fetch_all(database).await?)
}

/// Lists a contract's versions with their ids, newest first.
pub async fn version_infos(
    database: &Database,
    name: &str,
    before: Option<i64>,
    limit: usize,
) -> Result<Vec<(i64, VersionInfo)>> {
    let keys = keys_of(database, name).await?;
    let page: Vec<_> =
        keys.iter().rev().filter(|key| before.is_none_or(|before| key.id < before)).take(limit).collect();

    let query = sqlx::query_scalar!(
        "SELECT summary FROM contract_versions WHERE id = ANY($1) ORDER BY id DESC",
        page.iter().map(|key| key.id).collect::<Vec<_>>() as _
    );
    let summaries = query.fetch_all(database).await?;
    page.into_iter()
        .zip(summaries)
        .map(|(key, summary)| Ok((key.id, VersionInfo { summary: from_bytes(&summary)?, standing: key.standing })))
        .collect()
}

/// Locks a contract until the returned lock is committed or dropped. Inserts the contract's row if it is missing.
pub async fn lock_contract(database: &Database, name: &str) -> Result<ContractLock> {
    let mut transaction = database.begin().await?;

    let insert = sqlx::query!("INSERT INTO contracts (name) VALUES ($1) ON CONFLICT (name) DO NOTHING", name);
    insert.execute(&mut *transaction).await?;

    let lock = sqlx::query_scalar!("SELECT id FROM contracts WHERE name = $1 FOR NO KEY UPDATE", name);
    let contract_id = lock.fetch_one(&mut *transaction).await?;
    let versions = keys_of(&mut *transaction, name).await?;
    Ok(ContractLock { tx: transaction, contract_id, name: name.to_owned(), versions })
}

pub struct ContractLock {
    pub tx: Tx,
    pub contract_id: i64,
    pub name: String,
    /// The contract's versions, in order of registration.
    pub versions: Vec<VersionKey>,
}

impl ContractLock {
    pub async fn version_text(&mut self, id: i64) -> Result<(VersionSummary, Vec<u8>)> {
        text_of(&mut *self.tx, id).await
    }

    /// Stores a version, records it in the audit log, and returns its id.
    pub async fn add_version(&mut self, summary: &VersionSummary, source: &[u8]) -> Result<i64> {
        let record = to_bytes(summary)?;
        let id: i64 = sqlx::query_scalar!(
            "INSERT INTO contract_versions (contract_id, version, digest, source, summary)
             VALUES ($1, $2, $3, $4, $5)
             RETURNING id",
            self.contract_id,
            summary.version,
            summary.digest,
            source,
            record
        )
        .fetch_one(&mut *self.tx)
        .await?;
        let event = Event::new(
            Kind::Registration,
            id,
            Attribution { at: summary.registered_at, by: &summary.registered_by },
            summary,
        );
        audit::log(
            &mut self.tx,
            &event.of_contract(&self.name).with_document("record", &record).with_document("text", source),
        )
        .await?;
        Ok(id)
    }
}

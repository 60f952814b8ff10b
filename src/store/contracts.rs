//! The registry's tables.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgPool, Postgres, Transaction};
use utoipa::ToSchema;

use super::{Database, Result, from_bytes, to_bytes};
use crate::contract::Dialect;
use crate::contract::Direction;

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

/// Enough of a version to choose among them.
#[derive(Debug, Clone, FromRow)]
pub struct VersionKey {
    pub id: i64,
    pub version: String,
    pub digest: String,
}

const VERSION_KEYS: &str = "
    SELECT v.id, v.version, v.digest
    FROM contract_versions v
    JOIN contracts c ON c.id = v.contract_id
    WHERE c.name = $1
    ORDER BY v.id";

pub(super) async fn version_keys_of_all(pool: PgPool, names: Vec<String>) -> Result<Vec<Arc<[VersionKey]>>> {
    let (mut connection, mut known) = (pool.acquire().await?, HashMap::<&str, Arc<[VersionKey]>>::new());
    for name in &names {
        if let Entry::Vacant(new) = known.entry(name) {
            new.insert(sqlx::query_as(VERSION_KEYS).bind(name).fetch_all(&mut *connection).await?.into());
        }
    }
    Ok(names.iter().map(|name| known[name.as_str()].clone()).collect())
}

impl Database {
    /// In order of registration; none for an unknown name.
    pub async fn version_keys(&self, name: &str) -> Result<Arc<[VersionKey]>> {
        self.version_keys.ask(name.to_owned()).await
    }

    pub async fn version_summary(&self, id: i64) -> Result<VersionSummary> {
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT summary FROM contract_versions WHERE id = $1");
        from_bytes(&query.bind(id).fetch_one(&self.pool).await?)
    }

    pub async fn version_source(&self, id: i64) -> Result<Vec<u8>> {
        Ok(sqlx::query_scalar("SELECT source FROM contract_versions WHERE id = $1")
            .bind(id)
            .fetch_one(&self.pool)
            .await?)
    }

    /// Ids and names, newest first.
    pub async fn contract_names(&self, before: Option<i64>, limit: usize) -> Result<Vec<(i64, String)>> {
        let query = sqlx::query_as("SELECT id, name FROM contracts WHERE id < $1 ORDER BY id DESC LIMIT $2");
        Ok(query.bind(before.unwrap_or(i64::MAX)).bind(limit as i64).fetch_all(&self.pool).await?)
    }

    /// Newest first.
    pub async fn version_summaries(
        &self,
        name: &str,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<(i64, VersionSummary)>> {
        let rows: Vec<(i64, Vec<u8>)> = sqlx::query_as(
            "SELECT v.id, v.summary
             FROM contract_versions v
             JOIN contracts c ON c.id = v.contract_id
             WHERE c.name = $1 AND v.id < $2
             ORDER BY v.id DESC
             LIMIT $3",
        )
        .bind(name)
        .bind(before.unwrap_or(i64::MAX))
        .bind(limit as i64)
        .fetch_all(&self.pool)
        .await?;
        rows.into_iter().map(|(id, summary)| Ok((id, from_bytes(&summary)?))).collect()
    }

    /// Registrations of one name take turns from here until the lock is used or dropped.
    pub async fn lock_contract(&self, name: &str) -> Result<ContractLock> {
        let mut transaction = self.pool.begin().await?;
        let insert = sqlx::query("INSERT INTO contracts (name) VALUES ($1) ON CONFLICT (name) DO NOTHING");
        insert.bind(name).execute(&mut *transaction).await?;
        let lock = sqlx::query_scalar("SELECT id FROM contracts WHERE name = $1 FOR NO KEY UPDATE");
        let contract_id = lock.bind(name).fetch_one(&mut *transaction).await?;
        let versions = sqlx::query_as(VERSION_KEYS).bind(name).fetch_all(&mut *transaction).await?;
        Ok(ContractLock { transaction, contract_id, versions })
    }
}

pub struct ContractLock {
    transaction: Transaction<'static, Postgres>,
    contract_id: i64,
    pub versions: Vec<VersionKey>,
}

impl ContractLock {
    pub async fn add_version(mut self, summary: &VersionSummary, source: &[u8]) -> Result<()> {
        sqlx::query(
            "INSERT INTO contract_versions (contract_id, version, digest, source, summary)
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(self.contract_id)
        .bind(&summary.version)
        .bind(&summary.digest)
        .bind(source)
        .bind(to_bytes(summary)?)
        .execute(&mut *self.transaction)
        .await?;
        Ok(self.transaction.commit().await?)
    }
}

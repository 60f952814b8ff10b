//! Reading the log beside the documents that it vouches for, all as of one moment.

use chrono::NaiveDate;
use sqlx::FromRow;

use crate::postgres::{Database, Result, Tx};

#[derive(FromRow)]
pub struct LoggedRow {
    /// For an unsealed event, its id.
    pub position: i64,
    pub entry: Vec<u8>,
    pub leaf: Option<Vec<u8>>,
    pub checkpoint: Option<String>,
    pub names: Vec<String>,
    pub documents: Vec<Option<Vec<u8>>>,
}

const PAGE: i64 = 200;

impl Database {
    pub async fn snapshot(&self) -> Result<Tx> {
        Ok(Tx(self.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?))
    }

    pub async fn first_logged_day(&self, contract: &str) -> Result<Option<NaiveDate>> {
        let query = sqlx::query_scalar("SELECT min(day) FROM audit_log WHERE contract = $1");
        Ok(query.bind(contract).fetch_one(&self.pool).await?)
    }
}

impl Tx {
    pub async fn log_page(&mut self, after: i64) -> Result<Vec<LoggedRow>> {
        let query = sqlx::query_as(
            "SELECT position, entry, substr(nodes, 1, 32) AS leaf, note AS checkpoint, stored.*
             FROM (SELECT * FROM audit_log WHERE position > $1 ORDER BY position LIMIT $2) AS page
             LEFT JOIN audit_checkpoints ON size = position,
             vouched_documents(kind, subject) AS stored
             ORDER BY position",
        );
        Ok(query.bind(after).bind(PAGE).fetch_all(&mut *self.0).await?)
    }

    pub async fn unsealed_page(&mut self, after: i64) -> Result<Vec<LoggedRow>> {
        let query = sqlx::query_as(
            "SELECT id AS position, event AS entry, NULL::bytea AS leaf, NULL::text AS checkpoint, stored.*
             FROM (SELECT * FROM audit_events WHERE id > $1 ORDER BY id LIMIT $2) AS page,
             vouched_documents(kind, subject) AS stored
             ORDER BY id",
        );
        Ok(query.bind(after).bind(PAGE).fetch_all(&mut *self.0).await?)
    }

    /// The contract's registrations, and all its entries from the `contract_position` `whole_from` on.
    pub async fn feed_page(&mut self, contract: &str, whole_from: u64, after: i64) -> Result<Vec<LoggedRow>> {
        let query = sqlx::query_as(
            "SELECT position, entry, substr(nodes, 1, 32) AS leaf, NULL::text AS checkpoint, stored.*
             FROM (
                 SELECT * FROM audit_log
                 WHERE contract = $3 AND position > $1 AND (contract_position >= $4 OR kind = 'registration')
                 ORDER BY position
                 LIMIT $2
             ) AS page,
             vouched_documents(kind, subject) AS stored
             ORDER BY position",
        );
        Ok(query.bind(after).bind(PAGE).bind(contract).bind(whole_from.cast_signed()).fetch_all(&mut *self.0).await?)
    }

    /// The `contract_position` of the last entry before any that is of the day `from` or later.
    pub async fn entry_before(&mut self, contract: &str, from: NaiveDate) -> Result<u64> {
        let query = sqlx::query_scalar::<_, i64>(
            "SELECT greatest(min(contract_position) FILTER (WHERE day >= $2) - 1,
                             CASE WHEN max(day) < $2 THEN max(contract_position) END, 1)
             FROM audit_log
             WHERE contract = $1",
        );
        Ok(query.bind(contract).bind(from).fetch_one(&mut *self.0).await? as u64)
    }

    /// Some of the stored records that no entry is about.
    pub async fn unlogged(&mut self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT kind || ' ' || subject
             FROM logged_subjects s
             WHERE NOT EXISTS (SELECT FROM audit_log    l WHERE l.subject = s.subject AND l.kind = s.kind)
               AND NOT EXISTS (SELECT FROM audit_events e WHERE e.subject = s.subject AND e.kind = s.kind)
             LIMIT 10",
        );
        Ok(query.fetch_all(&mut *self.0).await?)
    }
}

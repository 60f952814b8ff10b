//! Reads the audit log together with the documents that it vouches for, from one snapshot.

use chrono::NaiveDate;

use crate::postgres::{Connection, Database, Result};

pub struct LoggedRow {
    /// The entry's position in the log, or an unsealed event's id.
    pub position: i64,
    pub entry: Vec<u8>,
    pub leaf: Option<Vec<u8>>,
    pub checkpoint: Option<String>,
    pub names: Vec<String>,
    pub documents: Vec<Option<Vec<u8>>>,
}

const PAGE: i64 = 200;

pub async fn first_logged_day(database: &Database, contract: &str) -> Result<Option<NaiveDate>> {
    let query = sqlx::query_scalar!("SELECT min(day) FROM audit_log WHERE contract = $1", contract);
    Ok(query.fetch_one(database).await?)
}

pub async fn log_page(tx: &mut Connection, after: i64) -> Result<Vec<LoggedRow>> {
    let query = sqlx::query_as!(
        LoggedRow,
        r#"SELECT position, entry, substr(nodes, 1, 32) AS leaf, note AS "checkpoint?", 
                    stored.names AS "names!", stored.documents AS "documents!: _"
           FROM (SELECT * FROM audit_log WHERE position > $1 ORDER BY position LIMIT $2) AS page
           LEFT JOIN audit_checkpoints ON size = position,
           vouched_documents(kind, subject) AS stored
           ORDER BY position"#,
        after,
        PAGE
    );
    Ok(query.fetch_all(&mut *tx).await?)
}

pub async fn unsealed_page(tx: &mut Connection, after: i64) -> Result<Vec<LoggedRow>> {
    let query = sqlx::query_as!(
        LoggedRow,
        r#"SELECT id AS position, event AS entry, NULL::bytea AS leaf, NULL::text AS checkpoint, 
                    stored.names AS "names!", stored.documents AS "documents!: _"
           FROM (SELECT * FROM audit_events WHERE id > $1 ORDER BY id LIMIT $2) AS page,
           vouched_documents(kind, subject) AS stored
           ORDER BY id"#,
        after,
        PAGE
    );
    Ok(query.fetch_all(&mut *tx).await?)
}

/// Returns a page of the contract's registrations, and of all its entries from the `contract_position` `whole_from` on.
pub async fn feed_page(tx: &mut Connection, contract: &str, whole_from: u64, after: i64) -> Result<Vec<LoggedRow>> {
    let query = sqlx::query_as!(
        LoggedRow,
        r#"SELECT position, entry, substr(nodes, 1, 32) AS leaf, NULL::text AS checkpoint, 
                    stored.names AS "names!", stored.documents AS "documents!: _"
           FROM (
               SELECT * FROM audit_log
               WHERE contract = $3 AND position > $1 AND (contract_position >= $4 OR kind = 'registration')
               ORDER BY position
               LIMIT $2
           ) AS page,
           vouched_documents(kind, subject) AS stored
           ORDER BY position"#,
        after,
        PAGE,
        contract,
        whole_from.cast_signed()
    );
    Ok(query.fetch_all(&mut *tx).await?)
}

/// Returns the `contract_position` just before the contract's first entry dated `from` or later. It is at least 1.
pub async fn entry_before(tx: &mut Connection, contract: &str, from: NaiveDate) -> Result<u64> {
    let query = sqlx::query_scalar!(
        r#"SELECT greatest(min(contract_position) FILTER (WHERE day >= $2) - 1,
                           CASE WHEN max(day) < $2 THEN max(contract_position) END, 1) AS "position!"
           FROM audit_log
           WHERE contract = $1"#,
        contract,
        from
    );
    Ok(query.fetch_one(&mut *tx).await? as u64)
}

/// Returns up to ten stored records that no entry or event mentions.
pub async fn unlogged(tx: &mut Connection) -> Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        r#"SELECT kind || ' ' || subject AS "record!"
           FROM logged_subjects s
           WHERE NOT EXISTS (SELECT FROM audit_log    l WHERE l.subject = s.subject AND l.kind = s.kind)
             AND NOT EXISTS (SELECT FROM audit_events e WHERE e.subject = s.subject AND e.kind = s.kind)
           LIMIT 10"#
    );
    Ok(query.fetch_all(&mut *tx).await?)
}

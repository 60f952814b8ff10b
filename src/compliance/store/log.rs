//! Appends to the audit log, and lists its entries.

use std::collections::HashMap;

use crate::audit::{Entry, Event, Kind};
use crate::compliance::log::tree::Nodes;
use crate::postgres::{self, Connection, Database, Result, from_bytes};

/// An entry with the bytes that are hashed, and the tree's hashes that end at it.
pub struct SealedEntry {
    pub entry: Entry,
    pub bytes: Vec<u8>,
    pub nodes: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct AuditFilter {
    pub kind: Option<Kind>,
    pub subject: Option<String>,
    /// The contracts to list. None lists every entry, including those that belong to no contract.
    pub contracts: Option<Vec<String>>,
}

/// Locks the log against other sealers until the transaction ends.
pub async fn lock_log(tx: &mut Connection) -> Result<()> {
    // Override any asynchronous commit setting: a checkpoint must not be visible before it would survive a crash.
    sqlx::query!("SET LOCAL synchronous_commit = on").execute(&mut *tx).await?;
    postgres::lock(tx, &"audit").await
}

pub async fn last_checkpoint(tx: &mut Connection) -> Result<Option<String>> {
    let query = sqlx::query_scalar!("SELECT note FROM audit_checkpoints ORDER BY size DESC LIMIT 1");
    Ok(query.fetch_optional(&mut *tx).await?)
}

/// Removes and returns the oldest unsealed events. Ids commit out of order, so a high-water mark would miss some.
pub async fn take_events(tx: &mut Connection, limit: usize) -> Result<Vec<Event>> {
    let query = sqlx::query_scalar!(
        "WITH taken AS (
             DELETE FROM audit_events WHERE id = ANY(ARRAY(SELECT id FROM audit_events ORDER BY id LIMIT $1))
             RETURNING id, event
         )
         SELECT event FROM taken ORDER BY id",
        limit as i64
    );
    query.fetch_all(&mut *tx).await?.iter().map(|event| from_bytes(event)).collect()
}

/// Returns how many entries each of the `contracts` has.
pub async fn entry_counts(tx: &mut Connection, contracts: &[&str]) -> Result<HashMap<String, u64>> {
    let query = sqlx::query!(
        r#"SELECT name AS "name!", last.contract_position AS "contract_position!"
           FROM (SELECT DISTINCT unnest($1::text[])) AS wanted (name),
                LATERAL (SELECT contract_position FROM audit_log
                    WHERE contract = name ORDER BY position DESC LIMIT 1) AS last"#,
        contracts as _
    )
    .map(|row| (row.name, row.contract_position));
    let counts = query.fetch_all(&mut *tx).await?;
    Ok(counts.into_iter().map(|(name, count)| (name, count as u64)).collect())
}

/// Runs `ask` once to learn which hashes it needs, and again when those have been fetched.
pub async fn with_nodes<T>(tx: &mut Connection, ask: impl Fn(&Nodes) -> T) -> Result<(T, Nodes)> {
    let mut nodes = Nodes::default();
    ask(&nodes);
    let positions: Vec<_> = nodes.take_missing().into_iter().map(u64::cast_signed).collect();

    let query = sqlx::query!("SELECT position, nodes FROM audit_log WHERE position = ANY($1)", positions as _)
        .map(|row| (row.position, row.nodes));
    for (position, stored) in query.fetch_all(&mut *tx).await? {
        nodes.load_hashes(position as u64, &stored);
    }
    Ok((ask(&nodes), nodes))
}

/// Inserts sealed entries, and the signed checkpoint `note` for the log's new `size`.
pub async fn append(tx: &mut Connection, all: &[SealedEntry], size: u64, note: &str) -> Result<()> {
    fn each<'s, T>(all: &'s [SealedEntry], field: impl Fn(&'s SealedEntry) -> T) -> Vec<T> {
        all.iter().map(field).collect()
    }
    sqlx::query!(
        "WITH checkpoint AS (
             INSERT INTO audit_checkpoints (size, note) VALUES ($9, $10)
         )
         INSERT INTO audit_log (position, kind, subject, contract, contract_position, day, entry, nodes)
         SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::date[],
                              $7::bytea[], $8::bytea[])",
        each(all, |one| one.entry.position.cast_signed()) as _,
        each(all, |one| one.entry.event.kind.to_string()) as _,
        each(all, |one| one.entry.event.subject.as_str()) as _,
        each(all, |one| one.entry.event.contract.as_deref()) as _,
        each(all, |one| one.entry.contract_position.map(u64::cast_signed)) as _,
        each(all, |one| one.entry.event.day()) as _,
        each(all, |one| one.bytes.as_slice()) as _,
        each(all, |one| one.nodes.as_slice()) as _,
        size.cast_signed(),
        note
    )
    .execute(&mut *tx)
    .await?;
    Ok(())
}

/// Returns an upper bound on the number of unsealed events. Counting them would scan the dead rows of the sealed ones.
pub async fn unsealed_span(database: &Database) -> Result<i64> {
    Ok(sqlx::query_scalar!(r#"SELECT coalesce(max(id) - min(id) + 1, 0) AS "span!" FROM audit_events"#)
        .fetch_one(database)
        .await?)
}

pub async fn oldest_unsealed(database: &Database) -> Result<Option<Event>> {
    let query = sqlx::query_scalar!("SELECT event FROM audit_events ORDER BY id LIMIT 1");
    query.fetch_optional(database).await?.as_deref().map(from_bytes).transpose()
}

/// Returns a page of the entries that match `filter`, newest first.
pub async fn audit_entries(
    database: &Database,
    filter: &AuditFilter,
    before: Option<i64>,
    limit: usize,
) -> Result<Vec<Entry>> {
    // An equality lets the contract's index return the rows in order, which `ANY` does not.
    let only_contract = match filter.contracts.as_deref() {
        Some([only]) => Some(only),
        _ => None,
    };
    let query = sqlx::query_scalar!(
        "SELECT entry FROM audit_log
     WHERE position < $1
       AND ($2::text IS NULL OR kind = $2)
       AND ($3::text IS NULL OR subject = $3)
       AND ($4::text IS NULL OR contract = $4)
       AND ($5::text[] IS NULL OR contract = ANY($5))
     ORDER BY position DESC
     LIMIT $6",
        before.unwrap_or(i64::MAX),
        filter.kind.map(|kind| kind.to_string()),
        filter.subject,
        only_contract,
        filter.contracts.as_deref().filter(|_| only_contract.is_none()),
        limit as i64
    );
    // The statement is planned for each call, since the best index depends on which filters are set.
    query.persistent(false).fetch_all(database).await?.iter().map(|entry| from_bytes(entry)).collect()
}

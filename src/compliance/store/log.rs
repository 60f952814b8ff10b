//! Writing the evidence log, and listing it.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use sqlx::{Postgres, QueryBuilder};

use crate::audit::{Entry, Event, Kind};
use crate::compliance::log::tree::Nodes;
use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

/// When something was done, and by whom.
pub type Attribution<'a> = (DateTime<Utc>, &'a str);

/// An entry with the bytes that are hashed, and the tree's hashes that end at it.
pub struct Sealed {
    pub entry: Entry,
    pub bytes: Vec<u8>,
    pub nodes: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct AuditFilter {
    pub kind: Option<Kind>,
    pub subject: Option<String>,
    /// None for all entries, also those of no contract.
    pub contracts: Option<Vec<String>>,
}

impl Tx {
    pub async fn log(&mut self, event: &Event) -> Result<()> {
        let query = sqlx::query("INSERT INTO audit_events (kind, subject, event) VALUES ($1, $2, $3)");
        query.bind(event.kind.to_string()).bind(&event.subject).bind(to_bytes(event)?).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Sealers take turns from here on.
    pub async fn lock_log(&mut self) -> Result<()> {
        // Whatever the commit is, the checkpoint must not be shown before it would survive a crash.
        sqlx::query("SET LOCAL synchronous_commit = on").execute(&mut *self.0).await?;
        self.lock(&"audit").await
    }

    pub async fn last_checkpoint(&mut self) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT note FROM audit_checkpoints ORDER BY size DESC LIMIT 1");
        Ok(query.fetch_optional(&mut *self.0).await?)
    }

    /// Ids commit out of order, so events are found by being here, and not by being above the last.
    pub async fn take_events(&mut self, limit: usize) -> Result<Vec<Event>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "WITH taken AS (
                 DELETE FROM audit_events WHERE id = ANY(ARRAY(SELECT id FROM audit_events ORDER BY id LIMIT $1))
                 RETURNING id, event
             )
             SELECT event FROM taken ORDER BY id",
        );
        query.bind(limit as i64).fetch_all(&mut *self.0).await?.iter().map(|event| from_bytes(event)).collect()
    }

    /// How many entries each contract has.
    pub async fn entry_counts(&mut self, contracts: &[&str]) -> Result<HashMap<String, u64>> {
        let query = sqlx::query_as::<_, (String, i64)>(
            "SELECT name, last.contract_position
             FROM (SELECT DISTINCT unnest($1::text[])) AS wanted (name),
                  LATERAL (SELECT contract_position FROM audit_log
                      WHERE contract = name ORDER BY position DESC LIMIT 1) AS last",
        );
        let counts = query.bind(contracts).fetch_all(&mut *self.0).await?;
        Ok(counts.into_iter().map(|(name, count)| (name, count as u64)).collect())
    }

    /// Runs `ask` once to learn which hashes it needs, and again when those have been fetched.
    pub async fn with_nodes<T>(&mut self, ask: impl Fn(&Nodes) -> T) -> Result<(T, Nodes)> {
        let mut nodes = Nodes::default();
        ask(&nodes);
        let positions: Vec<_> = nodes.take_lacking().into_iter().map(u64::cast_signed).collect();
        let query =
            sqlx::query_as::<_, (i64, Vec<u8>)>("SELECT position, nodes FROM audit_log WHERE position = ANY($1)");
        for (position, stored) in query.bind(positions).fetch_all(&mut *self.0).await? {
            nodes.learn(position as u64, &stored);
        }
        Ok((ask(&nodes), nodes))
    }

    pub async fn append(&mut self, all: &[Sealed], (size, note): (u64, &str)) -> Result<()> {
        fn each<'s, T>(all: &'s [Sealed], field: impl Fn(&'s Sealed) -> T) -> Vec<T> {
            all.iter().map(field).collect()
        }
        sqlx::query(
            "WITH checkpoint AS (
                 INSERT INTO audit_checkpoints (size, note) VALUES ($9, $10)
             )
             INSERT INTO audit_log (position, kind, subject, contract, contract_position, day, entry, nodes)
             SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::date[],
                                  $7::bytea[], $8::bytea[])",
        )
        .bind(each(all, |one| one.entry.position.cast_signed()))
        .bind(each(all, |one| one.entry.event.kind.to_string()))
        .bind(each(all, |one| one.entry.event.subject.as_str()))
        .bind(each(all, |one| one.entry.event.contract.as_deref()))
        .bind(each(all, |one| one.entry.contract_position.map(u64::cast_signed)))
        .bind(each(all, |one| one.entry.event.day()))
        .bind(each(all, |one| one.bytes.as_slice()))
        .bind(each(all, |one| one.nodes.as_slice()))
        .bind(size.cast_signed())
        .bind(note)
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }
}

impl Database {
    /// At least the number of unsealed events. Counting them would wade through the dead rows of the sealed ones.
    pub async fn unsealed_span(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT coalesce(max(id) - min(id) + 1, 0) FROM audit_events")
            .fetch_one(&self.pool)
            .await?)
    }

    /// Newest first.
    pub async fn audit_entries(&self, filter: &AuditFilter, before: Option<i64>, limit: usize) -> Result<Vec<Entry>> {
        let mut query = QueryBuilder::<Postgres>::new("SELECT entry FROM audit_log WHERE position < ");
        query.push_bind(before.unwrap_or(i64::MAX));
        if let Some(kind) = filter.kind {
            // Spelled out, so that the planner can see which index holds it.
            query.push(format_args!(" AND kind = '{kind}'"));
        }
        if let Some(subject) = &filter.subject {
            query.push(" AND subject = ").push_bind(subject);
        }
        match filter.contracts.as_deref() {
            Some([only]) => query.push(" AND contract = ").push_bind(only),
            Some(several) => query.push(" AND contract = ANY(").push_bind(several).push(")"),
            None => &mut query,
        };
        query.push(format_args!(" ORDER BY position DESC LIMIT {limit}"));
        let rows: Vec<Vec<u8>> = query.build_query_scalar().fetch_all(&self.pool).await?;
        rows.iter().map(|entry| from_bytes(entry)).collect()
    }
}

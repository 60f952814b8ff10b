//! A feed's history of accepted deliveries.

use chrono::{DateTime, Utc};
use sluice_contract::report::Summary;
use sluice_contract::report::state::{Feed, FormatProfile, HistoryEntry, InheritedHistory, StateDelta};
use sluice_engine::history::prior_state::Accepted;
use sqlx::FromRow;
use uuid::Uuid;

use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

#[derive(Debug, Clone, FromRow)]
pub struct Acceptance {
    pub place: i64,
    pub validation_id: Uuid,
    pub partition: String,
    pub accepted_at: DateTime<Utc>,
}

#[derive(Debug, Clone, FromRow)]
pub struct RememberedFile {
    pub file: Uuid,
    pub digest: String,
    #[sqlx(flatten)]
    pub of: Acceptance,
}

/// Binds a feed as `$1` to `$3`.
macro_rules! of_feed {
    ($query:expr, $feed:expr) => {
        $query.bind(&$feed.contract).bind(&$feed.dataset).bind(&$feed.line)
    };
}
pub(crate) use of_feed;

impl Database {
    /// The last of its first `length`; and of those that were accepted `before` a moment.
    pub async fn last_acceptance(
        &self,
        feed: &Feed,
        length: Option<u64>,
        before: Option<DateTime<Utc>>,
    ) -> Result<Option<Acceptance>> {
        let query = sqlx::query_as(
            "SELECT * FROM acceptances
             WHERE (contract, dataset, line) = ($1, $2, $3) AND place <= $4 AND accepted_at < coalesce($5, 'infinity')
             ORDER BY place DESC
             LIMIT 1",
        );
        Ok(of_feed!(query, feed)
            .bind(length.map_or(i64::MAX, u64::cast_signed))
            .bind(before)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// How much of each of the `earlier` feeds' histories `feed` inherits; newest first, like them.
    ///
    /// Each hands down what was sent before a newer one began, and before the moment `until`.
    pub async fn inherited_histories(
        &self,
        feed: &Feed,
        earlier: &[Feed],
        until: DateTime<Utc>,
    ) -> Result<Vec<InheritedHistory>> {
        let query = sqlx::query_as::<_, (String, String, i64)>(
            "WITH feeds AS (
                 SELECT f.*, first.submitted_at AS began
                 FROM unnest($2::text[], $3::text[]) WITH ORDINALITY AS f (dataset, line, age)
                 LEFT JOIN acceptances first
                        ON (first.contract, first.dataset, first.line, first.place) = ($1, f.dataset, f.line, 1)
             ), bounded AS (
                 SELECT *, least($4, min(began) OVER newer) AS until
                 FROM feeds
                 WINDOW newer AS (ORDER BY age ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
             )
             SELECT dataset, line, last.place
             FROM bounded f,
                  LATERAL (
                      SELECT place FROM acceptances a
                      WHERE (a.contract, a.dataset, a.line) = ($1, f.dataset, f.line) AND submitted_at < f.until
                      ORDER BY place DESC LIMIT 1
                  ) AS last
             WHERE age > 1
             ORDER BY age",
        );
        let (datasets, lines): (Vec<_>, Vec<_>) =
            [feed].into_iter().chain(earlier).map(|feed| (&*feed.dataset, &*feed.line)).unzip();
        let rows = query.bind(&feed.contract).bind(datasets).bind(lines).bind(until).fetch_all(&self.pool).await?;
        Ok(rows
            .into_iter()
            .map(|(dataset, line, length)| InheritedHistory { dataset, line, history: length as u64 })
            .collect())
    }

    /// What stands for each partition but `other_than`, newest first.
    pub async fn recent_acceptances(
        &self,
        feed: &Feed,
        length: u64,
        other_than: Option<&str>,
    ) -> Result<Vec<Accepted>> {
        let query = sqlx::query_as(
            "SELECT * FROM (
                 SELECT DISTINCT ON (partition) partition, submitted_at, rows
                 FROM acceptances
                 WHERE (contract, dataset, line) = ($1, $2, $3) AND place BETWEEN $4 - 2000 AND $4
                   AND rows IS NOT NULL AND partition IS DISTINCT FROM $5
                 ORDER BY partition, submitted_at DESC, place DESC
             ) AS standing
             ORDER BY submitted_at DESC, partition DESC",
        );
        let rows: Vec<(_, _, i64)> =
            of_feed!(query, feed).bind(length.cast_signed()).bind(other_than).fetch_all(&self.pool).await?;
        Ok(rows
            .into_iter()
            .map(|(partition, submitted_at, rows)| Accepted { partition, submitted_at, rows: rows as u64 })
            .collect())
    }

    /// How the last of them was written, and another partition that came with the batch's bytes.
    pub async fn precedents(
        &self,
        feed: &Feed,
        length: u64,
        batch: &sluice_contract::report::BatchInfo,
    ) -> Result<(Option<FormatProfile>, Option<String>)> {
        let query = sqlx::query_as(
            "WITH history AS NOT MATERIALIZED (
                 SELECT * FROM acceptances WHERE (contract, dataset, line) = ($1, $2, $3) AND place <= $4
             )
             SELECT (SELECT writing FROM history JOIN delivery_traces USING (validation_id)
                 ORDER BY place DESC LIMIT 1),
                    (SELECT max(partition) FROM history WHERE digest = $5 AND partition IS DISTINCT FROM $6)",
        );
        let query = of_feed!(query, feed).bind(length.cast_signed()).bind(&batch.digest).bind(&batch.partition);
        let (writing, same_bytes): (Option<Vec<u8>>, _) = query.fetch_one(&self.pool).await?;
        Ok((writing.as_deref().map(from_bytes).transpose()?, same_bytes))
    }

    /// Oldest first.
    pub async fn remembered_files(&self, feed: &Feed, length: u64, memory: &str) -> Result<Vec<RememberedFile>> {
        let query = sqlx::query_as(
            "SELECT f.file, f.digest, place, validation_id, partition, accepted_at
             FROM acceptances
             JOIN remembered_files f USING (validation_id)
             WHERE (contract, dataset, line) = ($1, $2, $3) AND place <= $4 AND memory = $5
             ORDER BY place, file",
        );
        Ok(of_feed!(query, feed).bind(length.cast_signed()).bind(memory).fetch_all(&self.pool).await?)
    }

    pub async fn dropped_rows(&self, validation: Uuid) -> Result<Option<Vec<u8>>> {
        let query =
            sqlx::query_scalar::<_, Option<Vec<u8>>>("SELECT dropped FROM delivery_traces WHERE validation_id = $1");
        Ok(query.bind(validation).fetch_optional(&self.pool).await?.flatten())
    }
}

impl Tx {
    pub async fn add_trace(&mut self, validation: Uuid, trace: &HistoryEntry) -> Result<()> {
        let query = sqlx::query("INSERT INTO delivery_traces (validation_id, writing, dropped) VALUES ($1, $2, $3)");
        query.bind(validation).bind(to_bytes(&trace.writing)?).bind(&trace.dropped).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Acceptances take turns from here on. Returns how many there were before this one.
    pub async fn add_acceptance(&mut self, summary: &Summary, news: &[StateDelta], at: DateTime<Utc>) -> Result<u64> {
        let feed = summary.feed();
        self.lock(&feed).await?;
        let query = sqlx::query_scalar::<_, i64>(
            "WITH files AS (
                 INSERT INTO remembered_files (validation_id, file, memory, digest)
                 SELECT $4, * FROM unnest($10::uuid[], $11::text[], $12::text[])
             ), claimed AS (
                 DELETE FROM loose_files WHERE file = ANY($10)
             )
             INSERT INTO acceptances
                 (contract, dataset, line, place, validation_id, partition, submitted_at, accepted_at, rows, digest)
             SELECT $1, $2, $3, coalesce(max(place), 0) + 1, $4, $5, $6, $7, $8, $9
             FROM acceptances
             WHERE (contract, dataset, line) = ($1, $2, $3)
             RETURNING place - 1",
        );
        let before = of_feed!(query, feed)
            .bind(summary.id)
            .bind(&summary.batch.partition)
            .bind(summary.submitted_at)
            .bind(at)
            .bind(summary.was_read().then_some(summary.rows.total.cast_signed()))
            .bind(&summary.batch.digest)
            .bind(news.iter().map(|news| news.file).collect::<Vec<_>>())
            .bind(news.iter().map(|news| news.memory.as_str()).collect::<Vec<_>>())
            .bind(news.iter().map(|news| news.digest.as_str()).collect::<Vec<_>>())
            .fetch_one(&mut *self.0)
            .await?;
        Ok(before as u64)
    }
}

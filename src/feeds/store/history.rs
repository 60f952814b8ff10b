//! Reads a feed's history, as it is now or as it was for an earlier run.

use chrono::{DateTime, NaiveDate, Utc};
use sluice_contract::report::BatchInfo;
use sluice_contract::report::state::{Feed, FormatProfile};
use uuid::Uuid;

use super::acceptances::Acceptance;
use crate::postgres::{Database, Result, from_bytes};

/// A feed's first `length` accepted deliveries, without those among its contract's first `recalls` recalls.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct History {
    pub feed: Feed,
    pub length: i64,
    pub recalls: i64,
}

impl History {
    pub fn current(feed: &Feed) -> Self {
        Self { feed: feed.clone(), length: i64::MAX, recalls: i64::MAX }
    }

    /// Whether the history is unaffected by later deliveries and recalls. [`Self::current`] gives one that is not.
    pub fn is_fixed(&self) -> bool {
        self.length < i64::MAX && self.recalls < i64::MAX
    }
}

/// The accepted delivery that stands for a partition.
#[derive(Debug, Clone)]
pub struct Standing {
    pub validation_id: Uuid,
    pub partition: String,
    pub date: Option<NaiveDate>,
    pub submitted_at: DateTime<Utc>,
    /// It is `None` for a batch that was released although it could not be read.
    pub rows: Option<i64>,
}

/// Which partitions to list.
#[derive(Debug, Clone, Copy, Default)]
pub struct Partitions<'a> {
    pub other_than: Option<&'a str>,
    /// Only those before `other_than`, which has this date. Without that name, those up to and on the date.
    pub before: Option<NaiveDate>,
}

impl Partitions<'_> {
    /// Whether [`standing_deliveries`] is certain to let the delivery through this filter. If `before` is set, the answer
    /// for a partition without a date is false, since only the database knows which day that partition counts for.
    pub fn surely_includes(&self, Standing { partition, date, .. }: &Standing) -> bool {
        let is_before = |limit: NaiveDate| {
            date.is_some_and(|date| (date, partition.as_str()) <= (limit, self.other_than.unwrap_or(partition)))
        };
        self.other_than != Some(partition.as_str()) && self.before.is_none_or(is_before)
    }
}

/// A file with the values that one accepted delivery added to a value history.
#[derive(Debug, Clone)]
pub struct ValueHistoryFile {
    pub file: Uuid,
    pub digest: String,
    pub acceptance: Acceptance,
    pub day: NaiveDate,
    pub backfill: bool,
}

/// Returns the delivery that stands for each partition, the latest partition first.
pub async fn standing_deliveries(
    database: &Database,
    History { feed, length, recalls }: &History,
    partitions: Partitions<'_>,
    limit: usize,
) -> Result<Vec<Standing>> {
    let query = sqlx::query_as!(
        Standing,
        r#"SELECT validation_id AS "validation_id!", partition AS "partition!", submitted_at AS "submitted_at!", rows,
                  CASE WHEN dated_name <> '' THEN day END AS date
           FROM standing_deliveries($1, $2, $3, $4, $5, $6, $7, $8) WITH ORDINALITY
           ORDER BY ordinality"#,
        feed.contract,
        feed.dataset,
        feed.line,
        length,
        recalls,
        partitions.other_than,
        partitions.before,
        limit as i64
    );
    Ok(query.fetch_all(database).await?)
}

/// Returns the format profile that `batch` must match, and another partition that was delivered with the same bytes.
///
/// The profile is that of the last accepted delivery, where backfills count only if there is no other. If `batch` is
/// itself a backfill, `before` is its date, and the profile is that of the partition before it.
pub async fn last_format_and_duplicate(
    database: &Database,
    History { feed, length, recalls }: &History,
    batch: &BatchInfo,
    before: Option<NaiveDate>,
) -> Result<(Option<FormatProfile>, Option<String>)> {
    let query = sqlx::query!(
        "WITH traced AS NOT MATERIALIZED (
             SELECT * FROM history($1, $2, $3, $4, $5) JOIN delivery_traces USING (validation_id)
         ), with_same_digest AS MATERIALIZED (
             -- Without this, the planner may find the maximum by walking the index of all the feed's partitions.
             SELECT partition FROM history($1, $2, $3, $4, $5)
             -- Most digests are new. This finds that out by their own index, whichever one the planner picks for the rest.
             WHERE digest = $6 AND EXISTS (SELECT FROM acceptances WHERE digest = $6)
         )
         SELECT coalesce(
                    (SELECT writing FROM traced WHERE $8::date IS NULL AND NOT backfill ORDER BY place DESC LIMIT 1),
                    (SELECT writing FROM traced WHERE day < coalesce($8, 'infinity')
                     ORDER BY day DESC, dated_name DESC, submitted_at DESC LIMIT 1)
                ) AS writing,
                (SELECT max(partition) FROM with_same_digest WHERE partition IS DISTINCT FROM $7) AS same_bytes",
        feed.contract,
        feed.dataset,
        feed.line,
        length,
        recalls,
        batch.digest,
        batch.partition,
        before
    );
    let row = query.fetch_one(database).await?;
    Ok((row.writing.as_deref().map(from_bytes).transpose()?, row.same_bytes))
}

/// Returns the files of the value history named `memory`, in the order in which their values apply. That is the order
/// of acceptance, except that a backfill goes before the deliveries of later days.
pub async fn value_history_files(
    database: &Database,
    History { feed, length, recalls }: &History,
    memory: &str,
) -> Result<Vec<ValueHistoryFile>> {
    let query = sqlx::query!(
        r#"SELECT f.file, f.digest, place AS "place!", validation_id AS "validation_id!", partition AS "partition!",
                  accepted_at AS "accepted_at!", day AS "day!", backfill AS "backfill!"
           FROM history($1, $2, $3, $4, $5)
           JOIN remembered_files f USING (validation_id)
           WHERE memory = $6
           ORDER BY place, file"#,
        feed.contract,
        feed.dataset,
        feed.line,
        length,
        recalls,
        memory
    )
    .map(|row| ValueHistoryFile {
        file: row.file,
        digest: row.digest,
        day: row.day,
        backfill: row.backfill,
        acceptance: Acceptance {
            place: row.place,
            validation_id: row.validation_id,
            partition: row.partition,
            accepted_at: row.accepted_at,
        },
    });
    let mut files = Vec::<ValueHistoryFile>::new();
    for file in query.fetch_all(database).await? {
        let later = file.backfill.then(|| files.iter().position(|other| other.day > file.day)).flatten();
        files.insert(later.unwrap_or(files.len()), file);
    }
    Ok(files)
}

/// Returns the delivery, id and digest of each file that the `deliveries` stored under `memory`.
pub async fn snapshot_files(
    database: &Database,
    deliveries: &[Uuid],
    memory: &str,
) -> Result<Vec<(Uuid, Uuid, String)>> {
    let query = sqlx::query!(
        "SELECT validation_id, file, digest FROM remembered_files
         WHERE validation_id = ANY($1) AND memory = $2
         ORDER BY file",
        deliveries,
        memory
    );
    Ok(query.map(|row| (row.validation_id, row.file, row.digest)).fetch_all(database).await?)
}

//! Replays and their batches. A worker holds a replay under a lease, and stores each batch's outcome as it goes.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sluice_contract::report::State;
use sluice_contract::report::replay::{Replay, ReplayOutcome, ReplayRequest, ReplayedBatch, ReplayedCheckCount};
use uuid::Uuid;

use crate::postgres::{Database, Result, from_bytes, to_bytes};
use crate::validations::store::jobs::Lease;

pub struct ClaimedReplay {
    pub lease: Lease,
    /// How often the next batch has been taken up, this time included.
    pub attempt: i32,
    pub request: ReplayRequest,
    pub candidate: Vec<u8>,
}

impl Database {
    /// Each upload counts once: by the run that it was sent for, or by the one that `version` names.
    pub async fn add_replay(&self, request: &ReplayRequest, candidate: &[u8]) -> Result<()> {
        sqlx::query(
            "WITH replay AS (
                 INSERT INTO replays (id, state, request, candidate) VALUES ($1, 'queued', $2, $3)
             )
             INSERT INTO replayed_batches (replay_id, validation_id)
             SELECT $1, id
             FROM validations
             WHERE contract = $4
               AND outcome IN ('passed', 'degraded', 'failed', 'unreadable')
               AND submitted_at >= $5
               AND coalesce(starts_with(version || '.', $6 || '.'), primary_id IS NULL)",
        )
        .bind(request.id)
        .bind(to_bytes(request)?)
        .bind(candidate)
        .bind(&request.candidate.name)
        .bind(request.since)
        .bind(&request.version)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub async fn open_replay_count(&self) -> Result<u64> {
        let query = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM replays WHERE finished_at IS NULL");
        Ok(query.fetch_one(&self.pool).await? as u64)
    }

    pub async fn replay_request(&self, id: Uuid) -> Result<Option<ReplayRequest>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT request FROM replays WHERE id = $1");
        query.bind(id).fetch_optional(&self.pool).await?.as_deref().map(from_bytes).transpose()
    }

    pub async fn has_replay_ended(&self, id: Uuid) -> Result<Option<bool>> {
        let query = sqlx::query_scalar("SELECT finished_at IS NOT NULL FROM replays WHERE id = $1");
        Ok(query.bind(id).fetch_optional(&self.pool).await?)
    }

    pub async fn replay(&self, id: Uuid) -> Result<Option<Replay>> {
        const LISTED: usize = 500;
        let query = sqlx::query_as::<_, (Vec<u8>, String, Option<DateTime<Utc>>, [i64; 5])>(
            "SELECT request, state, finished_at, (
                 SELECT ARRAY[count(*), count(*) FILTER (WHERE outcome <> 'unavailable'),
                              count(*) FILTER (WHERE outcome = 'newly_failing'),
                              count(*) FILTER (WHERE outcome = 'newly_passing'),
                              count(*) FILTER (WHERE outcome = 'unavailable')]
                 FROM replayed_batches WHERE replay_id = id
             )
             FROM replays
             WHERE id = $1",
        );
        let Some((request, state, finished_at, counts)) = query.bind(id).fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        let [total, replayed, newly_failing, newly_passing, unavailable] = counts.map(|count| count as u64);
        let batches = self.replayed_batches(id, &ReplayOutcome::ALL[1..], None, LISTED).await?;
        Ok(Some(Replay {
            request: from_bytes(&request)?,
            state: crate::postgres::from_name::<State>(&state)?,
            total,
            replayed,
            newly_failing,
            newly_passing,
            unavailable,
            checks: self.replayed_checks(id).await?,
            batches,
            finished_at,
        }))
    }

    async fn replayed_checks(&self, id: Uuid) -> Result<Vec<ReplayedCheckCount>> {
        let query = sqlx::query_as::<_, (Vec<u8>, i64, i64)>(
            "SELECT name, count(*) FILTER (WHERE outcome = 'newly_failing'), count(*) FILTER (WHERE outcome = 'newly_passing')
             FROM replayed_batches, unnest(checks) AS name
             WHERE replay_id = $1
             GROUP BY name
             ORDER BY count(*) DESC, name
             LIMIT 500",
        );
        let count = |(name, failing, passing): (Vec<u8>, i64, i64)| {
            Ok(ReplayedCheckCount {
                check: from_bytes(&name)?,
                newly_failing: failing as u64,
                newly_passing: passing as u64,
            })
        };
        query.bind(id).fetch_all(&self.pool).await?.into_iter().map(count).collect()
    }

    /// Newest first.
    pub async fn replayed_batches(
        &self,
        id: Uuid,
        outcomes: &[ReplayOutcome],
        before: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<ReplayedBatch>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT result
             FROM replayed_batches
             WHERE replay_id = $1 AND outcome = ANY($2) AND validation_id < $3
             ORDER BY validation_id DESC
             LIMIT $4",
        );
        let query = query.bind(id).bind(outcomes.iter().map(ToString::to_string).collect::<Vec<_>>());
        let rows = query.bind(before.unwrap_or(Uuid::max())).bind(limit as i64).fetch_all(&self.pool).await?;
        rows.iter().map(|result| from_bytes(result)).collect()
    }

    /// Takes the one that has waited longest.
    pub async fn claim_replay(&self, lease: Duration) -> Result<Option<ClaimedReplay>> {
        let query = sqlx::query_as::<_, (Uuid, i32, i32, Vec<u8>, Vec<u8>)>(
            "WITH next AS (
                 SELECT id FROM replays
                 WHERE finished_at IS NULL AND available_at <= now()
                 ORDER BY available_at
                 LIMIT 1
                 FOR UPDATE SKIP LOCKED
             )
             UPDATE replays
             SET state = 'running', attempts = attempts + 1, claims = claims + 1,
                 available_at = now() + make_interval(secs => $1)
             FROM next
             WHERE replays.id = next.id
             RETURNING replays.id, claims, attempts, request, candidate",
        );
        let Some((id, claim, attempt, request, candidate)) =
            query.bind(lease.as_secs_f64()).fetch_optional(&self.pool).await?
        else {
            return Ok(None);
        };
        Ok(Some(ClaimedReplay { lease: Lease { id, claim }, attempt, request: from_bytes(&request)?, candidate }))
    }

    /// False if the replay was cancelled or went to another worker.
    pub async fn renew_replay(&self, lease: Lease, length: Duration) -> Result<bool> {
        let query = sqlx::query(
            "UPDATE replays SET available_at = now() + make_interval(secs => $3)
             WHERE id = $1 AND claims = $2 AND finished_at IS NULL",
        );
        Ok(query.bind(lease.id).bind(lease.claim).bind(length.as_secs_f64()).execute(&self.pool).await?.rows_affected()
            == 1)
    }

    /// For a worker that leaves of its own accord, which costs no attempt.
    pub async fn release_replay(&self, lease: Lease) -> Result<()> {
        let query = sqlx::query(
            "UPDATE replays SET available_at = now(), attempts = 0, claims = claims + 1 WHERE id = $1 AND claims = $2",
        );
        query.bind(lease.id).bind(lease.claim).execute(&self.pool).await?;
        Ok(())
    }

    /// The oldest that is still to do.
    pub async fn next_to_replay(&self, id: Uuid) -> Result<Option<Uuid>> {
        let query = sqlx::query_scalar(
            "SELECT validation_id FROM replayed_batches
             WHERE replay_id = $1 AND outcome IS NULL ORDER BY validation_id LIMIT 1",
        );
        Ok(query.bind(id).fetch_optional(&self.pool).await?)
    }

    /// False, and nothing is stored, if the lease has lapsed.
    pub async fn record_replayed(&self, lease: Lease, batch: &ReplayedBatch) -> Result<bool> {
        let recorded = sqlx::query(
            "WITH replay AS (
                 UPDATE replays SET attempts = 1 WHERE id = $1 AND claims = $2 AND finished_at IS NULL RETURNING id
             )
             UPDATE replayed_batches
             SET outcome = $4, result = $5, checks = $6
             FROM replay
             WHERE replay_id = replay.id AND validation_id = $3",
        )
        .bind(lease.id)
        .bind(lease.claim)
        .bind(batch.validation)
        .bind(batch.outcome.to_string())
        .bind(to_bytes(batch)?)
        .bind(batch.checks.iter().map(|one| to_bytes(&one.check)).collect::<Result<Vec<_>>>()?)
        .execute(&self.pool)
        .await?;
        Ok(recorded.rows_affected() == 1)
    }

    /// Does nothing to one that has ended.
    pub async fn end_replay(&self, id: Uuid, state: State) -> Result<()> {
        let query =
            sqlx::query("UPDATE replays SET state = $2, finished_at = now() WHERE id = $1 AND finished_at IS NULL");
        query.bind(id).bind(state.to_string()).execute(&self.pool).await?;
        Ok(())
    }
}

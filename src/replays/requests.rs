//! Starts, reads and cancels replays.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use futures::future::BoxFuture;
use sluice_contract::model::versions::version;
use sluice_contract::report::State;
use sluice_contract::report::replay::{Candidate, Replay, ReplayOutcome, ReplayRequest, ReplayedBatch};
use uuid::Uuid;

use super::{Replays, store};
use crate::auth::ownership::{FindOwner, OwnerLookup};
use crate::auth::rights::Caller;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::queue;
use crate::queue::job::JobKind;
use crate::registry::reference_rights::require_contract_references;
use crate::registry::registration::Text;
use crate::registry::versions::resolve;

const DEFAULT_SPAN: TimeDelta = TimeDelta::days(30);

fn no_such_replay(id: Uuid) -> ServiceError {
    ServiceError::no_such("replay", id)
}

impl Replays {
    /// Queues a replay. `version` selects the batches that were validated against that version or major version.
    pub async fn start_replay(
        &self,
        name: &str,
        text: Text,
        since: Option<DateTime<Utc>>,
        version: Option<String>,
        caller: &Caller,
    ) -> Result<Uuid> {
        let keys = self.registry.known_versions(name).await?;
        version.iter().try_for_each(|wanted| resolve(name, &keys, wanted).map(drop))?;
        let now = self.clock.now();
        let since = since.unwrap_or(now - DEFAULT_SPAN);
        if since > now || since.year() < 1 {
            return Err(ServiceError::Invalid("`since` must lie between the year 1 and now".to_owned()));
        }
        let version = version
            .map(|wanted| {
                if wanted == version::LATEST {
                    resolve(name, &keys, &wanted).map(|key| key.version.clone())
                } else {
                    Ok(wanted)
                }
            })
            .transpose()?;
        let (contract, _) = ServiceError::require_valid(
            "contract",
            self.registry.lint(Text { name: Some(name.to_owned()), ..text }).await?,
        )?;
        require_contract_references(caller, &contract)?;
        if queue::store::count(&self.database, JobKind::Replay).await? >= self.queue_length {
            return Err(ServiceError::QueueFull(self.queue_length));
        }
        let candidate = Candidate {
            name: contract.name,
            version: contract.version,
            digest: contract.digest,
            dialect: contract.dialect,
        };
        let request = ReplayRequest {
            id: Uuid::now_v7(),
            candidate,
            since,
            version,
            submitted_by: caller.name.clone(),
            submitted_at: now,
        };
        store::add_replay(&self.database, &request, &contract.source).await?;
        self.queue.wake(JobKind::Replay);
        Ok(request.id)
    }

    /// Returns the replay as soon as it has ended, or its current state after `wait`.
    pub async fn await_replay(&self, id: Uuid, wait: Duration) -> Result<Replay> {
        let has_ended =
            || async { store::has_replay_ended(&self.database, id).await?.ok_or_else(|| no_such_replay(id)) };
        self.queue.await_end(&[id], wait, has_ended, |has_ended| *has_ended).await?;
        store::replay(&self.database, id).await?.ok_or_else(|| no_such_replay(id))
    }

    pub async fn replayed_batches(
        &self,
        id: Uuid,
        outcome: Option<ReplayOutcome>,
        request: &PageRequest,
    ) -> Result<Page<ReplayedBatch>> {
        store::has_replay_ended(&self.database, id).await?.ok_or_else(|| no_such_replay(id))?;
        let outcomes = if outcome.is_some() { outcome.as_slice() } else { &ReplayOutcome::ALL };
        let batches =
            store::replayed_batches(&self.database, id, outcomes, request.after()?, request.rows_to_fetch()?).await?;
        Ok(request.page(batches.into_iter().map(|batch| (batch.validation, batch)).collect()))
    }

    /// Cancels a replay. The outcomes of the batches replayed so far are retained.
    pub async fn cancel_replay(&self, id: Uuid) -> Result<Replay> {
        self.end_replay(id, State::Cancelled).await?;
        Some(self.await_replay(id, Duration::ZERO).await?)
            .filter(|replay| replay.state == State::Cancelled)
            .ok_or(ServiceError::AlreadyEnded("replay"))
    }

    pub async fn end_replay(&self, id: Uuid, state: State) -> Result<()> {
        store::end_replay(&self.database, id, state).await?;
        self.queue.announce_end(id);
        Ok(())
    }

    pub fn owner_lookup(self: &Arc<Self>) -> OwnerLookup {
        OwnerLookup { collection: "replays", noun: "replay", feature: self.clone() }
    }
}

impl FindOwner for Replays {
    fn owner_of<'a>(&'a self, id: Uuid, _: &'a Caller) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(
            async move { Ok(store::replay_request(&self.database, id).await?.map(|request| request.candidate.name)) },
        )
    }
}

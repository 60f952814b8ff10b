//! Works through replays, one batch at a time, so that they take one worker's slot at most.

use std::time::Duration;

use sluice_contract::report::State;
use sluice_contract::report::replay::ReplayedBatch;
use tokio::time::{Instant, sleep};

use super::store::ClaimedReplay;
use crate::app::service::{Result, Service};
use crate::app::workers::{MAX_ATTEMPTS, POLL};

/// Then the next replay has its turn.
const TURN: Duration = Duration::from_secs(5);

pub async fn work_until_stopped(service: &Service) {
    while service.config.workers > 0 && !service.stopping.is_cancelled() {
        match take_a_turn(service).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "a replay failed; it goes on when its lease is over")
            }
        }
        tokio::select! {
            () = service.replay_arrived.notified() => {}
            () = service.stopping.cancelled() => {}
            () = sleep(POLL) => {}
        }
    }
}

/// False if there was nothing to do.
async fn take_a_turn(service: &Service) -> Result<bool> {
    let Some(replay) = service.database.claim_replay(service.config.lease).await? else { return Ok(false) };
    let lease = replay.lease;
    tokio::select! {
        done = go_on(service, replay) => done?,
        () = crate::app::workers::hold_lease(service, || service.database.renew_replay(lease, service.config.lease)) => {}
        () = service.stopping.cancelled() => {}
    }
    service.database.release_replay(lease).await?;
    Ok(true)
}

async fn go_on(service: &Service, replay: ClaimedReplay) -> Result<()> {
    let ClaimedReplay { lease, attempt, request, candidate } = replay;
    let (candidate, started) = (service.read_candidate(request.candidate, candidate).await?, Instant::now());
    let mut is_hopeless = attempt > MAX_ATTEMPTS;
    while let Some(id) = service.database.next_to_replay(lease.id).await? {
        let original = service.report(id).await?;
        let batch = match std::mem::take(&mut is_hopeless) {
            true => ReplayedBatch::unavailable(
                &original.summary,
                format!("Sluice failed on it in each of {MAX_ATTEMPTS} attempts"),
            ),
            false => service.replay_batch(&candidate, &original).await?,
        };
        if !service.database.record_replayed(lease, &batch).await? || started.elapsed() > TURN {
            return Ok(());
        }
    }
    service.end_replay(lease.id, State::Finished).await
}

//! The periodic tasks that every process runs, whether or not it validates batches.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::App;
use crate::error::Result;

pub async fn run(app: &App) {
    let unscheduled = tokio::sync::Mutex::new(HashSet::new());
    let sweep_cache = || async {
        let cache = app.blobs.cache.clone();
        Ok(tokio::task::spawn_blocking(move || cache.sweep())
            .await
            .map_err(anyhow::Error::from)?
            .map_err(anyhow::Error::from)?)
    };
    tokio::join!(
        every(1, "seal the audit log", || app.compliance.seal()),
        every(2, "empty the cache after an erasure", || app.blobs.drop_stale_cache()),
        every(2, "delete dead letters that no report lists", || app.validations.delete_unlisted_dead_letters()),
        every(5, "look for late batches", || async { app.feeds.close_windows(&mut *unscheduled.lock().await).await }),
        every(10, "sweep the parsed profiles", || async {
            app.feeds.profile_cache.sweep();
            Ok(())
        }),
        every(600, "delete what is past its retention", || app.compliance.apply_retention()),
        every(600, "sweep the cache", sweep_cache),
    );
}

/// Runs `task` for ever, with a pause of `seconds` between runs. Failures are logged at most once a minute.
async fn every<F: Future<Output = Result<()>>>(seconds: u64, what: &str, task: impl Fn() -> F) {
    const WARNING_INTERVAL: Duration = Duration::from_secs(60);
    let mut last_warning: Option<Instant> = None;
    loop {
        if let Err(error) = task().await
            && last_warning.is_none_or(|time| time.elapsed() > WARNING_INTERVAL)
        {
            tracing::warn!(error = format!("{error:#}"), "cannot {what}");
            last_warning = Some(Instant::now());
        }
        sleep(Duration::from_secs(seconds)).await;
    }
}

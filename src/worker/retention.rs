//! Deletes kept batches and sent messages once they are old enough. Reports stay.

use std::time::Duration;

use crate::service::Service;

const EVERY: Duration = Duration::from_secs(600);

pub async fn sweep_for_ever(service: &Service) {
    loop {
        if let Err(error) = sweep(service).await {
            tracing::warn!(error = format!("{error:#}"), "cannot delete old batches");
        }
        tokio::time::sleep(EVERY).await;
    }
}

async fn sweep(service: &Service) -> anyhow::Result<()> {
    service.database.forget_old_messages().await?;
    let cache = service.cache.clone();
    if let Err(error) = tokio::task::spawn_blocking(move || cache.sweep()).await? {
        tracing::warn!(%error, "cannot sweep the cache");
    }
    loop {
        let expired = service.database.expired_batches(service.config.keep_batches).await?;
        if expired.is_empty() {
            return Ok(());
        }
        // The files go first: a crash in between leaves a record to try again, not a file that nothing names.
        for id in &expired {
            service.batches.remove(*id).await?;
        }
        service.database.forget_batches(&expired).await?;
    }
}

//! Small uploads skip the queue: they are judged in memory, and stored with their report in one statement.
//!
//! Nothing has been acknowledged until then, so there is nothing to lose. Whatever cannot be done this way in a moment
//! is queued as usual.

use std::sync::Arc;
use std::time::Duration;

use sluice_contract::model::gate::OnError;
use sluice_contract::report::{Report, Summary};
use sluice_engine::Control;
use sluice_engine::input::Part;

use crate::app::service::Service;
use crate::blob::upload::{Content, Upload};
use crate::postgres::Ended;
use crate::runner::options::Prepared;

const PATIENCE: Duration = Duration::from_millis(500);

/// A report, and its batch in zstd.
pub struct Judged {
    pub report: Report,
    pub content: Vec<u8>,
}

impl Service {
    /// False if its idempotency key is taken.
    pub async fn store_inline(&self, report: &Report, ended: Ended) -> crate::app::service::Result<bool> {
        let Some(consequences) = self.consequences_of(&report.summary).await? else {
            return Ok(self.database.insert_ended(ended).await?);
        };
        let mut tx = self.database.begin().await?;
        let is_new = tx.insert_ended(ended).await?;
        if is_new {
            self.commit_with(tx, report, consequences).await?;
        }
        Ok(is_new)
    }

    /// None if the upload must be queued.
    pub async fn validate_inline(
        &self,
        upload: &Upload,
        prepared: Prepared,
        summary: &Summary,
        (samples, wait): (usize, Duration),
    ) -> Option<Judged> {
        let Content::Small { bytes, .. } = &upload.content else { return None };
        // An operator who names a store expects every batch to be there.
        if self.config.workers == 0
            || self.config.store_url.is_some()
            || wait < PATIENCE
            || prepared.plan.needs_prior_state()
        {
            return None;
        }
        let (bytes, mut summary, clock) = (bytes.clone(), summary.clone(), self.config.clock.clone());
        let settings = self.settings_for(&prepared.plan, &mut summary, samples).await.ok()?;
        let part = Part { held: Some(bytes.clone()), ..Part::file("".as_ref(), upload.label) };
        let work = move |control: &Control| {
            if part.is_binary(&settings.scratch(control)) {
                return Ok(None);
            }
            let summary = Summary { started_at: Some(clock.now()), ..summary };
            let report =
                summary.validated(sluice_engine::validate(&prepared.plan, &[part], &settings, control)?, clock.now());
            // Dead letters must be stored before their report, which is a job's work.
            let has_dead_letters =
                report.summary.gate.on_error == OnError::Quarantine && report.summary.rows.invalid > 0;
            let content = zstd::bulk::compress(&bytes, 1)?;
            Ok((!has_dead_letters).then_some(Judged { report, content }))
        };
        let validating = async { self.pool.slot().await.run(Arc::default(), work).await };
        tokio::time::timeout(PATIENCE, validating).await.ok()?.ok()?
    }
}

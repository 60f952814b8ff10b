//! Small uploads skip the queue. They are validated in memory, and stored together with their report.
//!
//! Nothing is acknowledged before that, so a crash loses nothing. An upload that cannot be validated at once is queued.

use std::time::Duration;

use sluice_contract::model::gate::OnError;
use sluice_contract::report::{Report, Summary};
use sluice_engine::input::{Held, Part};

use crate::blob::upload::{Content, Upload};
use crate::runner::plan::PreparedPlan;
use crate::runner::pool::INLINE_TIMEOUT;
use crate::validations::Validations;

/// A report, and its batch compressed with zstd.
pub struct InlineResult {
    pub report: Report,
    pub content: Vec<u8>,
}

impl Validations {
    /// Returns None if the upload has to be queued. `wait` is how long the caller waits for the report.
    pub async fn validate_inline(
        &self,
        upload: &Upload,
        prepared: PreparedPlan,
        summary: &Summary,
        samples: usize,
        wait: Duration,
    ) -> Option<InlineResult> {
        let Content::Small { bytes, .. } = &upload.content else { return None };
        if !self.allows_inline || wait < INLINE_TIMEOUT || prepared.plan.needs_prior_state() {
            return None;
        }
        let mut summary = summary.clone();
        let settings = self.feeds.settings_for(&prepared.plan, &mut summary, samples).await.ok()?;
        let part = Part { held: Some(Held::InMemory(bytes.clone())), ..Part::file("".as_ref(), upload.label) };
        let (result, started_at) =
            self.runner.run_inline(prepared.into_run(vec![part], settings), self.clock.clone()).await?;
        let report = Summary { started_at: Some(started_at), ..summary }.validated(result, self.clock.now());
        // Dead letters must be stored before their report, which only a queued job does.
        if report.summary.gate.on_error == OnError::Quarantine && report.summary.rows.invalid > 0 {
            return None;
        }
        Some(InlineResult { report, content: zstd::bulk::compress(bytes, 1).ok()? })
    }
}

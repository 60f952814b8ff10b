//! Writes dead letters and pipeline output to the prefixes that the operator allows.

use sluice_contract::model::gate::RowPolicy;
use sluice_contract::report::segment;

use super::Blobs;
use super::spool::Spooled;
use crate::error::{Result, ServiceError};

impl Blobs {
    /// Fails if the policy's dead-letter target is not allowed. Call this before any data is read.
    pub fn require_dead_letter_target(&self, policy: &RowPolicy) -> Result<()> {
        let target = policy.dead_letter_target()?.filter(|target| *target != RowPolicy::OWN_STORE);
        target.map_or(Ok(()), |prefix| self.require_sink(prefix))
    }

    pub fn require_sink(&self, prefix: &str) -> Result<()> {
        let is_plain = RowPolicy::target_problem(prefix).is_none();
        self.sinks.allow(prefix).ok().filter(|_| is_plain).map(drop).ok_or(ServiceError::SinkRefused)
    }

    pub async fn put_in_sink(&self, url: &str, content: &Spooled) -> anyhow::Result<()> {
        self.sinks.allow(url)?.put(content.file.path()).await
    }
}

/// Returns `<prefix>/<owner>/<name>`.
pub fn sink_url(prefix: &str, owner: &str, name: &str) -> String {
    // An object's name must not get slashes or percent signs from `owner`, encoded or not.
    format!("{}/{}/{name}", prefix.trim_end_matches('/'), segment(owner).replace('%', "_"))
}

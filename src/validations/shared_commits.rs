//! Stores the reports of one feed that end together in one transaction. They would otherwise take turns on the feed's lock,
//! each with a commit of its own.

use std::collections::HashSet;
use std::sync::Arc;

use sluice_contract::report::Report;

use super::Validations;
use super::store::reports::FinalReport;
use crate::alerts::store::webhooks::Webhook;
use crate::error::{Result, ServiceError};

const MAX_GROUP_SIZE: usize = 64;

/// A report that is a delivery or has alerts, and so needs a transaction.
pub struct Completion {
    pub report: Report,
    pub final_report: FinalReport,
    pub webhooks: Arc<[Webhook]>,
}

impl Validations {
    /// Returns whether the report was stored.
    pub(super) async fn complete_with_others(self: &Arc<Self>, completion: Completion) -> Result<bool> {
        let (validations, feed) = (self.clone(), completion.report.summary.feed());
        let completing = self.completions.ask(feed, completion, move |all| validations.clone().complete_in_groups(all));
        completing.await.unwrap_or_else(|| Err(anyhow::anyhow!("storing the report panicked").into()))
    }

    async fn complete_in_groups(self: Arc<Self>, all: Vec<Completion>) -> Vec<Result<bool>> {
        let (mut outcomes, mut max_size) = (Vec::new(), MAX_GROUP_SIZE);
        while outcomes.len() < all.len() {
            let group = next_group(&all[outcomes.len()..], max_size);
            match self.complete(group).await {
                Ok(stored) => outcomes.extend(stored.into_iter().map(Ok)),
                // The commit may have gone through, so nothing is tried again. The rest would only wait for a timeout too.
                Err(ServiceError::Unavailable(cause)) => {
                    outcomes.resize_with(all.len(), || Err(ServiceError::Unavailable(cause)))
                }
                Err(error) if group.len() == 1 => outcomes.push(Err(error)),
                // One report's error, such as a conflict with the history, must not become that of the others.
                Err(_) => max_size = 1,
            }
        }
        outcomes
    }
}

/// A group ends before a partition or a validation would be in it twice, since the second must see what the first did.
fn next_group(waiting: &[Completion], max_size: usize) -> &[Completion] {
    let (mut partitions, mut validations) = (HashSet::new(), HashSet::new());
    let summaries = waiting.iter().take(max_size).map(|completion| &completion.report.summary);
    let distinct = summaries.take_while(|summary| {
        validations.insert(summary.id) && summary.batch.partition.as_ref().is_none_or(|name| partitions.insert(name))
    });
    &waiting[..distinct.count()]
}

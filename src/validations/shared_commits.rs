//! Stores the reports of one feed that end together in one transaction. They would otherwise take turns on the feed's lock,
//! each with a commit of its own.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use sluice_contract::report::Report;

use super::Validations;
use super::store::reports::FinalReport;
use crate::alerts::store::webhooks::Webhook;
use crate::error::Result;
use crate::postgres;
use crate::queue::job::JobKind;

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
        let mut outcomes = Vec::new();
        while outcomes.len() < all.len() {
            let group = next_group(&all[outcomes.len()..]);
            match self.commit(group).await {
                Ok(Ok(stored)) => outcomes.extend(stored.into_iter().map(Ok)),
                Ok(Err(error)) if group.len() == 1 => outcomes.push(Err(error)),
                // One report's error, such as a conflict with the history or a lock's timeout, is not that of the others.
                Ok(Err(_)) => outcomes.extend(join_all(group.iter().map(|one| self.commit_alone(one))).await),
                // The commit may have gone through, so nothing is tried again. The rest would only meet the same outage.
                Err(error) => outcomes.resize_with(all.len(), || Err(error.clone().into())),
            }
        }
        outcomes
    }

    async fn commit_alone(&self, completion: &Completion) -> Result<bool> {
        Ok(self.commit(std::slice::from_ref(completion)).await??[0])
    }

    /// After the inner error, nothing was stored. The outer one says that the transaction did not begin or commit.
    async fn commit(&self, group: &[Completion]) -> postgres::Result<Result<Vec<bool>>> {
        let mut tx = self.database.begin().await?;
        let outcome = self.complete(&mut tx, group).await;
        if outcome.is_ok() {
            tx.commit().await?;
            self.queue.wake(JobKind::WebhookMessage);
        }
        Ok(outcome)
    }
}

/// A group ends before a partition or a validation would be in it twice, since the second must see what the first did.
fn next_group(waiting: &[Completion]) -> &[Completion] {
    let (mut partitions, mut validations) = (HashSet::new(), HashSet::new());
    let summaries = waiting.iter().take(MAX_GROUP_SIZE).map(|completion| &completion.report.summary);
    let distinct = summaries.take_while(|summary| {
        validations.insert(summary.id) && summary.batch.partition.as_ref().is_none_or(|name| partitions.insert(name))
    });
    &waiting[..distinct.count()]
}

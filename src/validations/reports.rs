//! Reads, lists, awaits and cancels validations.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use sluice_contract::report::{Report, State, Summary};
use tokio::time::Instant;
use uuid::Uuid;

use super::store::history::Filter;
use super::store::reports::ReportOrigin;
use super::store::trend::{Bucket, BucketSize, TrendFilter};
use super::{Validations, store};
use crate::auth::ownership::{FindOwner, OwnerLookup};
use crate::auth::rights::{Caller, Right};
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;

impl Validations {
    pub async fn report(&self, id: Uuid) -> Result<Report> {
        store::validations::report(&self.database, id).await?.ok_or_else(|| ServiceError::no_such("validation", id))
    }

    /// Returns the report once the validation is complete for all its major versions, or its current state after
    /// `wait`.
    pub async fn await_report(&self, id: Uuid, wait: Duration) -> Result<Report> {
        let deadline = Instant::now() + wait;
        let report =
            self.queue.await_end(&[id], wait, || self.report(id), |report| report.summary.state.is_final()).await?;
        if report.is_complete() {
            return Ok(report);
        }
        let rest = deadline.saturating_duration_since(Instant::now());
        self.queue.await_end(&report.summary.companions, rest, || self.report(id), Report::is_complete).await
    }

    pub async fn list_validations(&self, filter: &Filter, request: &PageRequest) -> Result<Page<Summary>> {
        let after: Option<(DateTime<Utc>, Uuid)> = request.after()?;
        require_storable(
            &[filter.since, filter.until, after.map(|(time, _)| time)],
            &[&filter.version, &filter.partition],
        )?;
        let summaries = store::history::summaries(&self.database, filter, after, request.rows_to_fetch()?).await?;
        Ok(request.page(summaries.into_iter().map(|summary| ((summary.submitted_at, summary.id), summary)).collect()))
    }

    pub async fn trend(
        &self,
        name: &str,
        size: BucketSize,
        mut filter: TrendFilter,
        request: &PageRequest,
    ) -> Result<Page<Bucket>> {
        self.registry.known_versions(name).await?;
        filter.until = request.after()?.map_or(filter.until, |start| filter.until.min(start));
        require_storable(&[Some(filter.since), Some(filter.until)], &[&filter.dataset, &filter.version])?;
        let buckets = store::trend::trend(&self.database, name, size, &filter, request.rows_to_fetch()?).await?;
        Ok(request.page(buckets.into_iter().map(|bucket| (bucket.start, bucket)).collect()))
    }

    /// Cancels a validation immediately. Its worker notices when it next renews its lease, and its result is discarded.
    pub async fn cancel(self: &Arc<Self>, id: Uuid, caller: &str) -> Result<Report> {
        let Report { summary, beside, .. } = self.report(id).await?;
        // Cancel the secondary validations first, since they would start as soon as the primary's job is gone.
        let open = beside.into_iter().filter(|_| !summary.state.is_final()).chain([summary.clone()]);
        for summary in open.filter(|summary| !summary.state.is_final()).collect::<Vec<_>>() {
            self.store_report(
                &summary.abandoned(State::Cancelled, format!("cancelled by {caller}"), self.clock.now()),
                ReportOrigin::Cancellation,
            )
            .await?;
        }
        Some(self.report(id).await?)
            .filter(|report| report.summary.state == State::Cancelled)
            .ok_or(ServiceError::AlreadyEnded("validation"))
    }

    pub fn owner_lookup(self: &Arc<Self>) -> OwnerLookup {
        OwnerLookup { collection: "validations", noun: "validation", feature: self.clone() }
    }
}

/// Masks the report's cell values unless the caller may see them.
pub fn shown_to(caller: &Caller, mut report: Report) -> Report {
    if !caller.may(Right::Values, &report.summary.contract.name) {
        report.findings.mask_values();
    }
    report
}

impl FindOwner for Validations {
    fn owner_of<'a>(&'a self, id: Uuid, _: &'a Caller) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move { Ok(store::validations::contract_of_validation(&self.database, id).await?) })
    }
}

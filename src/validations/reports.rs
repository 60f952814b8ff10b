//! Reading, awaiting and ending validations.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sluice_contract::report::{Report, State, Summary};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use crate::app::service::{Bucket, BucketSize, Filter, Result, Service, ServiceError, TrendFilter, require_storable};
use crate::http::page::{Page, PageRequest};

/// How soon a waiting request learns of a report that another replica stored.
const POLL: Duration = Duration::from_millis(250);

impl Service {
    pub async fn report(&self, id: Uuid) -> Result<Report> {
        self.database.report(id).await?.ok_or_else(|| ServiceError::no_such("validation", id))
    }

    /// The report as soon as the validation has ended on all its lines, or as it stands when `wait` is over.
    pub async fn await_report(&self, id: Uuid, wait: Duration) -> Result<Report> {
        let deadline = Instant::now() + wait;
        let report = self.await_end(&[id], wait, || self.report(id), |report| report.summary.state.is_final()).await?;
        if report.is_complete() {
            return Ok(report);
        }
        let rest = deadline.saturating_duration_since(Instant::now());
        self.await_end(&report.summary.companions, rest, || self.report(id), Report::is_complete).await
    }

    /// Looks again whenever one of `ids` ends, until what it sees is final or `wait` is over.
    pub async fn await_end<T, F: Future<Output = Result<T>>>(
        &self,
        ids: &[Uuid],
        wait: Duration,
        look: impl Fn() -> F,
        is_final: fn(&T) -> bool,
    ) -> Result<T> {
        let deadline = Instant::now() + wait;
        let mut ended = self.ended.subscribe();
        loop {
            let seen = look().await?;
            if is_final(&seen) || Instant::now() >= deadline || self.stopping.is_cancelled() {
                return Ok(seen);
            }
            tokio::select! {
                () = async { while ended.recv().await.is_ok_and(|other| !ids.contains(&other)) {} } => {}
                () = sleep_until(deadline.min(Instant::now() + POLL)) => {}
            }
        }
    }

    pub async fn list_validations(&self, filter: &Filter, request: &PageRequest) -> Result<Page<Summary>> {
        let after: Option<(DateTime<Utc>, Uuid)> = request.after()?;
        require_storable(
            &[filter.since, filter.until, after.map(|(time, _)| time)],
            &[&filter.version, &filter.partition],
        )?;
        let summaries = self.database.summaries(filter, after, request.rows_to_fetch()?).await?;
        Ok(request.page(summaries.into_iter().map(|summary| ((summary.submitted_at, summary.id), summary)).collect()))
    }

    pub async fn trend(
        &self,
        name: &str,
        size: BucketSize,
        mut filter: TrendFilter,
        request: &PageRequest,
    ) -> Result<Page<Bucket>> {
        self.known_versions(name).await?;
        filter.until = request.after()?.map_or(filter.until, |start| filter.until.min(start));
        require_storable(&[Some(filter.since), Some(filter.until)], &[&filter.dataset, &filter.version])?;
        let buckets = self.database.trend(name, size, &filter, request.rows_to_fetch()?).await?;
        Ok(request.page(buckets.into_iter().map(|bucket| (bucket.start, bucket)).collect()))
    }

    /// Takes effect at once. A worker notices when it next renews its lease, and its result is void.
    pub async fn cancel(&self, id: Uuid, caller: &str) -> Result<Report> {
        let Report { summary, beside, .. } = self.report(id).await?;
        // Its companions first, since they would start once it has gone.
        let open = beside.into_iter().filter(|_| !summary.state.is_final()).chain([summary.clone()]);
        for summary in open.filter(|summary| !summary.state.is_final()).collect::<Vec<_>>() {
            self.end(&summary.abandoned(State::Cancelled, format!("cancelled by {caller}"), self.now()), None).await?;
        }
        Some(self.report(id).await?)
            .filter(|report| report.summary.state == State::Cancelled)
            .ok_or(ServiceError::AlreadyEnded("validation"))
    }

    /// Stores a final report, unless the validation has ended otherwise or `claim` has lapsed. Says whether it did.
    pub async fn end(&self, report: &Report, claim: Option<i32>) -> Result<bool> {
        let (consequences, mut tx) = (self.consequences_of(&report.summary).await?, self.database.begin().await?);
        let is_stored = tx.end_validation(report, claim).await?;
        if is_stored {
            match consequences {
                Some(consequences) => self.commit_with(tx, report, consequences).await?,
                None => tx.commit().await?,
            }
            self.announce(&report.summary);
        }
        Ok(is_stored)
    }

    pub fn announce(&self, summary: &Summary) {
        if !summary.shadow {
            self.metrics.validation_ended(summary);
        }
        if !summary.companions.is_empty() {
            self.work_arrived.notify_one();
        }
        let _ = self.ended.send(summary.id);
        tracing::info!(
            validation = %summary.id,
            contract = summary.contract.name,
            version = summary.contract.version,
            shadow = summary.shadow.then_some(true),
            state = %summary.state,
            verdict = summary.verdict.map(tracing::field::display),
            rows = summary.rows.total,
            invalid = summary.rows.invalid,
            "a validation ended",
        );
    }
}

//! Lists the results of single checks across reports and contracts.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use sluice_contract::model::Level;
use sluice_contract::report::{Report, Segment, Status, Summary};
use utoipa::ToSchema;
use uuid::Uuid;

use super::reports::shown_to;
use super::store::check_results::{index_key, indexed_reports};
use super::{Validations, store};
use crate::auth::rights::Caller;
use crate::error::Result;
use crate::feeds::store::failure_streaks::FailedDelivery;
use crate::http::page::{Page, PageRequest};
use crate::parameters::require_storable;

pub struct CheckResultFilter {
    /// These must be contracts that the caller may read.
    pub contracts: Vec<String>,
    pub validation: Option<Uuid>,
    pub column: Option<String>,
    /// If it is empty, every status matches.
    pub statuses: Vec<Status>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

/// One check's result in one validation. The unreadable cells of a column count as a failed check with the method `read`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ListedCheckResult {
    pub validation: Uuid,
    #[schema(example = "trades")]
    pub contract: String,
    #[schema(example = "1.2.0")]
    pub version: Option<String>,
    pub dataset: String,
    /// The owner that this version names.
    pub owner: Option<String>,
    pub partition: Option<String>,
    pub submitted_at: DateTime<Utc>,
    #[serde(flatten)]
    pub result: CheckOutcome,
    /// For a check that is failing in a delivery: it failed in every delivery that ran it from this one on.
    pub failing_since: Option<FailedDelivery>,
    /// For the same checks: the first delivery in which it ever failed.
    pub first_failure: Option<FailedDelivery>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CheckOutcome {
    /// The check's id, without a segment's value.
    #[schema(example = "col_vals_gt:price:23d7b286")]
    pub check: String,
    pub method: String,
    pub column: Option<String>,
    pub segment: Option<Segment>,
    pub description: String,
    pub status: Status,
    pub level: Option<Level>,
    pub units: u64,
    pub failed: u64,
    pub observed: Option<String>,
    pub reason: Option<String>,
}

/// A result's place in the list: its report's time and id, and its position in the report.
type Position = (DateTime<Utc>, Uuid, usize);

impl CheckOutcome {
    fn all_in(report: &Report) -> impl Iterator<Item = Self> {
        let of_checks = report.findings.checks.iter().map(|check| Self {
            check: check.id_without_segment().to_owned(),
            method: check.method.clone(),
            column: check.column.clone(),
            segment: check.segment.clone(),
            description: check.description.clone(),
            status: check.status,
            level: check.level,
            units: check.units,
            failed: check.failed,
            observed: check.observed.clone(),
            reason: check.reason.clone(),
        });
        of_checks.chain(report.findings.read_errors.iter().map(|errors| Self {
            check: errors.id.clone(),
            method: "read".to_owned(),
            column: errors.column.clone(),
            segment: None,
            description: errors.description.clone(),
            status: Status::Failed,
            level: errors.level,
            units: errors.units,
            failed: errors.failed,
            observed: None,
            reason: None,
        }))
    }
}

impl CheckResultFilter {
    fn statuses(&self) -> impl Iterator<Item = Status> {
        Status::ALL.into_iter().filter(|status| self.statuses.is_empty() || self.statuses.contains(status))
    }

    fn index_keys(&self) -> Vec<i64> {
        let column = self.column.as_deref();
        let keys_of = |status| self.contracts.iter().map(move |contract| index_key(contract, status, column));
        self.statuses().flat_map(keys_of).collect()
    }

    fn matches_report(&self, summary: &Summary) -> bool {
        self.contracts.contains(&summary.contract.name)
            && self.since.is_none_or(|since| summary.submitted_at >= since)
            && self.until.is_none_or(|until| summary.submitted_at < until)
    }

    fn matches_result(&self, result: &CheckOutcome) -> bool {
        self.statuses().any(|status| status == result.status) && (self.column.is_none() || self.column == result.column)
    }
}

impl Validations {
    /// Lists results by their report, newest first, and within a report in its own order.
    pub async fn list_check_results(
        &self,
        filter: &CheckResultFilter,
        request: &PageRequest,
        caller: &Caller,
    ) -> Result<Page<ListedCheckResult>> {
        let (after, wanted): (Option<Position>, _) = (request.after()?, request.rows_to_fetch()?);
        require_storable(&[filter.since, filter.until, after.map(|(time, ..)| time)], &[])?;
        let ids = match filter.validation {
            Some(id) => vec![id],
            None => {
                let bounds = [after.map(|(time, id, _)| (time, id)), filter.until.map(|time| (time, Uuid::nil()))];
                let last = bounds.into_iter().flatten().min();
                // Each report has a matching result, except perhaps the one that the cursor is in.
                indexed_reports(&self.database, &filter.index_keys(), filter.since, last, wanted + 1).await?
            }
        };
        let load = |id| async move {
            match store::validations::report(&self.database, id).await? {
                Some(report) if filter.matches_report(&report.summary) => self.results_in(report, filter, caller).await,
                _ => Ok(Vec::new()),
            }
        };
        let (mut reports, mut rows) = (stream::iter(ids).map(load).buffered(2), Vec::new());
        while rows.len() < wanted
            && let Some(results) = reports.try_next().await?
        {
            let is_new = |(_, id, index): &Position| after.is_none_or(|after| after.1 != *id || after.2 < *index);
            rows.extend(results.into_iter().filter(|(position, _)| is_new(position)));
        }
        Ok(request.page(rows))
    }

    async fn results_in(
        &self,
        report: Report,
        filter: &CheckResultFilter,
        caller: &Caller,
    ) -> Result<Vec<(Position, ListedCheckResult)>> {
        // The index and the field history know a report only without its cell values.
        let (stored, shown) = (report.without_values(), shown_to(caller, report));
        let pairs = CheckOutcome::all_in(&stored).zip(CheckOutcome::all_in(&shown)).enumerate();
        let matching: Vec<_> = pairs.filter(|(_, (stored, _))| filter.matches_result(stored)).collect();
        let has_failures = matching.iter().any(|(_, (stored, _))| stored.status.is_failing());
        let streaks = if has_failures { self.feeds.failure_streaks(&stored).await? } else { HashMap::new() };
        let Summary { id, contract, batch, submitted_at, .. } = &stored.summary;
        let listed = matching.into_iter().map(|(index, (stored, result))| {
            let streak = streaks.get(&stored.check).filter(|_| stored.status.is_failing());
            let listed = ListedCheckResult {
                validation: *id,
                contract: contract.name.clone(),
                version: contract.version.clone(),
                dataset: contract.dataset.clone(),
                owner: contract.owner.clone(),
                partition: batch.partition.clone(),
                submitted_at: *submitted_at,
                result,
                failing_since: streak.map(|streak| streak.start.clone()),
                first_failure: streak.map(|streak| streak.first_failure.clone()),
            };
            ((*submitted_at, *id, index), listed)
        });
        Ok(listed.collect())
    }
}

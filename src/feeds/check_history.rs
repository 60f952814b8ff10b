//! The history of a check or column: when it passed and failed, and how many false alarms it raised.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use sluice_contract::model::gate::AlarmBudget;
use sluice_contract::model::versions::version;
use sluice_contract::report::{CheckResult, Report, Summary, segment};
use utoipa::ToSchema;

use super::store::failure_streaks::FailureStreak;
use super::store::marks::{Sighting, StopCount, Subject};
use super::{Feeds, store};
use crate::alerts::payload::{AlertData, CheckAlarms, EventType};
use crate::error::{Result, ServiceError};
use crate::postgres::Tx;

#[derive(Debug, Serialize, ToSchema)]
pub struct FieldHistory {
    /// In the latest delivery that checked it.
    pub failing: bool,
    pub last_passed: Option<Sighting>,
    /// Where its latest run of failures began.
    pub first_failed: Option<Sighting>,
    pub last_failed: Option<Sighting>,
    /// The last pass before that run. While it is failing, this is `last_passed`.
    pub passed_before: Option<Sighting>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Alarms {
    pub since: DateTime<Utc>,
    /// That of the latest version.
    pub budget: Option<AlarmBudget>,
    /// The checks that stopped a delivery, those with the most false alarms first.
    pub items: Vec<CheckAlarms>,
}

/// Converts a check's counts into their API form, and compares them with the budget.
fn alarms(count: StopCount, budget: Option<AlarmBudget>) -> CheckAlarms {
    let (stops, false_alarms) = (count.stops as u64, count.false_alarms as u64);
    let over_budget = budget.is_some_and(|budget| false_alarms > budget.max);
    CheckAlarms { dataset: count.dataset, check: count.check_id, stops, false_alarms, over_budget }
}

impl Feeds {
    pub async fn field_history(&self, name: &str, dataset: Option<&str>, subject: Subject<'_>) -> Result<FieldHistory> {
        let (feed, _) = self.registry.feed(name, dataset, None).await?;
        let [last_passed, last_failed, passed_before, first_failed] =
            store::marks::turning_points(&self.database, name, &feed.dataset, subject).await?;
        let time = |sighting: &Option<Sighting>| {
            sighting.as_ref().map(|it| (it.delivery.submitted_at, it.delivery.validation))
        };
        if last_passed.is_none() && last_failed.is_none() {
            let (Subject::Check(name) | Subject::Column(name)) = subject;
            return Err(ServiceError::NotFound(format!("no delivery has been checked on {name:?}")));
        }
        Ok(FieldHistory {
            failing: time(&last_failed) > time(&last_passed),
            last_passed,
            first_failed,
            last_failed,
            passed_before,
        })
    }

    /// Returns since when each failing check of a report had been failing, by the check's id without a segment.
    pub async fn failure_streaks(&self, report: &Report) -> Result<HashMap<String, FailureStreak>> {
        let checks = report.findings.checks.iter().filter(|check| check.status.is_failing());
        let read_errors = report.findings.read_errors.iter().map(|errors| errors.id.as_str());
        let mut ids: Vec<_> = checks.map(CheckResult::id_without_segment).chain(read_errors).collect();
        ids.dedup();
        Ok(store::failure_streaks::failure_streaks(&self.database, &report.summary, &ids).await?)
    }

    /// Returns the start of the period over which false alarms are counted.
    fn budget_period_start(&self, budget: Option<AlarmBudget>) -> DateTime<Utc> {
        self.clock.now() - TimeDelta::days(budget.map_or(AlarmBudget::DEFAULT_DAYS, |budget| budget.days).into())
    }

    /// Counts each check's stops and false alarms over the budget period of the contract's latest version.
    pub async fn alarms(&self, name: &str) -> Result<Alarms> {
        let budget = self.registry.find_version(name, version::LATEST).await?.stored.contract.gate.false_alarm_budget;
        let since = self.budget_period_start(budget);
        let items = store::marks::stop_counts(&self.database, name, since)
            .await?
            .into_iter()
            .map(|count| alarms(count, budget))
            .collect();
        Ok(Alarms { since, budget, items })
    }

    /// Enqueues an alert if a check that stopped this delivery is over its budget. Call it when the delivery has just
    /// been released as a false alarm.
    pub async fn alert_false_alarm(&self, tx: &mut Tx, summary: &Summary, budget: AlarmBudget) -> Result<()> {
        let contract = &summary.contract;
        let counts =
            store::marks::stop_counts_involving(tx, &contract.name, self.budget_period_start(Some(budget)), summary.id)
                .await?;
        let involved = counts.into_iter().filter(|count| count.is_involved).map(|count| alarms(count, Some(budget)));
        let data = AlertData {
            contract: contract.name.clone(),
            version: contract.version.clone().unwrap_or_default(),
            owner: contract.owner.clone(),
            alarms: involved.filter(|alarms| alarms.over_budget).take(50).collect(),
            budget: Some(budget),
            link: self.alerts.link(&format!("/v1/contracts/{}/alarms", segment(&contract.name))),
            ..AlertData::default()
        };
        if data.alarms.is_empty() { Ok(()) } else { self.alerts.enqueue_alert(tx, EventType::OverBudget, &data).await }
    }
}

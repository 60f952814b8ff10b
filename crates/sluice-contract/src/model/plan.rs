//! What one run checks: one dataset's checks that the filter selects, and the request's own.

use std::cmp::Ordering;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::gate::{RowPolicy, Switches};
use super::{Aggregate, Check, Contract, Dataset, FilterError, Measure, Origin, Rule, TagFilter};

/// How much of a contract a run applies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub dataset: Option<String>,
    pub tag_filter: Option<TagFilter>,
    pub switches: Switches,
    /// The ids of the checks that only warn, for now.
    pub waived: Vec<String>,
    /// A pipeline's, in place of the contract's.
    pub thresholds: Option<super::Thresholds>,
    /// The stream of which the batch is a window.
    pub stream: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ScopeError {
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error("{0}")]
    Dataset(String),
    #[error("`on_error: quarantine` needs a place for its dead letters; name one with `dead_letters`")]
    NoDeadLetterTarget,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub contract: Arc<Contract>,
    pub dataset: Arc<Dataset>,
    local: Vec<Check>,
    /// With the dataset named.
    pub scope: Scope,
    pub policy: RowPolicy,
}

impl Plan {
    /// A caller's clock is never quite the server's.
    const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::seconds(60);

    pub fn new(contract: Arc<Contract>, local: Vec<Check>, scope: Scope) -> Result<Self, ScopeError> {
        let (mut dataset, policy) =
            (contract.dataset(scope.dataset.as_deref())?.clone(), contract.gate.policy.with(&scope.switches));
        if let Some(thresholds) = scope.thresholds {
            Arc::make_mut(&mut dataset).thresholds = thresholds;
        }
        if scope.stream.is_some() {
            super::stream::validate_per_record(Arc::make_mut(&mut dataset));
        }
        if !scope.waived.is_empty() {
            for check in Arc::make_mut(&mut dataset).checks.iter_mut().filter(|check| scope.waived.contains(&check.id))
            {
                (check.severity, check.thresholds) = (Some(super::Level::Warning), None);
            }
        }
        let plan =
            Self { contract, local, scope: Scope { dataset: Some(dataset.name.clone()), ..scope }, dataset, policy };
        let selects_a_step = |filter: &TagFilter| plan.checks().any(|check| filter.selects(&check.tags));
        if plan.scope.tag_filter.as_ref().is_some_and(|filter| !selects_a_step(filter)) {
            return Err(FilterError::SelectsNothing.into());
        }
        Ok(plan)
    }

    /// A filter chooses among the contract's steps: the schema and the request's own steps always run.
    fn runs(&self, check: &Check) -> bool {
        check.origin != Origin::Step || self.scope.tag_filter.as_ref().is_none_or(|filter| filter.selects(&check.tags))
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.dataset.checks.iter().chain(&self.local).filter(|check| self.runs(check))
    }

    /// The rules that will run, without the counts around them.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.checks().filter(|check| self.idleness(check).is_none()).map(|check| check.rule.innermost())
    }

    pub fn needs_prior_state(&self) -> bool {
        self.rules().any(Rule::needs_prior_state)
    }

    /// Each once.
    pub fn references(&self) -> indexmap::IndexSet<&super::rules::stateful::ReferenceName> {
        self.rules()
            .filter_map(|rule| if let Rule::ForeignKey(key) = rule { key.reference.as_ref() } else { None })
            .collect()
    }

    pub fn restatements(&self) -> impl Iterator<Item = &super::rules::stateful::Restatement> {
        self.rules().filter_map(|rule| if let Rule::Restatement(rule) = rule { Some(&**rule) } else { None })
    }

    pub fn filtered_out(&self) -> impl Iterator<Item = &Check> {
        self.dataset.checks.iter().filter(|check| !self.runs(check))
    }

    /// Why a check of the plan is skipped, if it is.
    pub fn idleness(&self, check: &Check) -> Option<&'static str> {
        idleness(check, &self.policy)
    }

    /// Whether a batch rule sees only the rows that the row rules leave valid. A trailer is about the file as sent.
    pub fn checks_survivors(&self, check: &Check) -> bool {
        let summarises_rows = match &check.rule {
            Rule::Aggregate(aggregate) => !matches!(aggregate, Aggregate::Trailer(_)),
            other => other.measure().is_some_and(|measure| !matches!(measure, Measure::Score(_))),
        };
        check.on_valid_rows || summarises_rows && self.policy.on_error.drops_rows()
    }

    /// Where `as_of` lies from `now`, give or take a minute.
    pub fn dating(as_of: DateTime<Utc>, now: DateTime<Utc>) -> Ordering {
        if (as_of - now).abs() <= Self::MAX_CLOCK_SKEW { Ordering::Equal } else { as_of.cmp(&now) }
    }

    /// Each way in which this run could pass a batch that its contract would not.
    pub fn laxities(&self, dating: Ordering) -> Vec<String> {
        let (own, contract_policy) = (&self.policy, &self.contract.gate.policy);
        let required_checks = || self.dataset.checks.iter().filter(|check| idleness(check, contract_policy).is_none());
        let mut laxities: Vec<_> =
            required_checks().filter_map(|check| self.idleness(check)).map(str::to_owned).collect();
        laxities.sort();
        laxities.dedup();
        let mut add = |holds: bool, describe: &dyn Fn() -> String| laxities.extend(holds.then(describe));
        add(
            own.coerce != contract_policy.coerce
                && self.dataset.columns.values().any(|meaning| meaning.coerce.is_some()),
            &|| format!("`coerce` is {}", if own.coerce { "on" } else { "off" }),
        );
        add(own.on_error > contract_policy.on_error, &|| {
            format!("`on_error` is {}, not {}", own.on_error, contract_policy.on_error)
        });
        add(required_checks().any(|check| !self.runs(check)), &|| "the tag filter leaves checks out".to_owned());
        let is_replaced =
            self.contract.dataset(Some(&self.dataset.name)).is_ok_and(|own| own.thresholds != self.dataset.thresholds);
        add(is_replaced, &|| "the thresholds are its pipeline's".to_owned());
        // A later time only makes data staler, but SQL can ask anything of the clock.
        let is_eased_by_backdating = |check: &Check| {
            dating.is_lt() && matches!(check.rule, Rule::Aggregate(Aggregate::Freshness { reference: None, .. }))
        };
        add(
            dating.is_ne()
                && required_checks().any(|check| is_eased_by_backdating(check) || check.reads_the_clock_in_sql()),
            &|| format!("`as_of` is {}", if dating.is_lt() { "backdated" } else { "in the future" }),
        );
        laxities
    }
}

fn idleness(check: &Check, policy: &RowPolicy) -> Option<&'static str> {
    let is_row_or_schema_check = check.rule.checks_rows() || check.rule.checks_shape();
    match () {
        () if !check.active => Some("the step is not active"),
        () if matches!(check.origin, Origin::Local | Origin::Trailer) => None,
        // Nobody knows which kind a rule that cannot run is of.
        () if matches!(check.rule, Rule::Unrunnable { .. }) && (policy.validate || policy.quality) => None,
        () if is_row_or_schema_check => (!policy.validate).then_some("`validate` is off"),
        () => (!policy.quality).then_some("`quality` is off"),
    }
}

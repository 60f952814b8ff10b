//! What one run checks: the checks of one dataset that the tag filter selects, and those that the request adds.

use std::cmp::Ordering;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::gate::{RowPolicy, Switches};
use super::rules::stateful::{LikeHistory, ReferenceName, Restatement, ValueChange};
use super::{Aggregate, Check, Contract, Dataset, FilterError, Measure, Origin, Rule, TagFilter};

/// How much of a contract a run applies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub dataset: Option<String>,
    pub tag_filter: Option<TagFilter>,
    pub switches: Switches,
    /// The ids of the checks that a waiver has temporarily downgraded to warnings.
    pub waived: Vec<String>,
    /// A pipeline's thresholds, which override the contract's.
    pub thresholds: Option<super::Thresholds>,
    /// The name of the stream, if the batch is a window of one.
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
    /// The checks that the request adds for this run only.
    local: Vec<Check>,
    /// The requested scope, with `dataset` always set to the resolved name.
    pub scope: Scope,
    pub policy: RowPolicy,
}

impl Plan {
    /// How far a caller's clock may differ from the server's and still count as the same time.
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

    /// Whether the tag filter selects `check`. It applies only to the contract's steps: the schema check and the
    /// request's own steps always run.
    fn runs(&self, check: &Check) -> bool {
        check.origin != Origin::Step || self.scope.tag_filter.as_ref().is_none_or(|filter| filter.selects(&check.tags))
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.dataset.checks.iter().chain(&self.local).filter(|check| self.runs(check))
    }

    /// The rules that will run. A metric that counts failures is replaced by the row rule inside it.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.checks().filter(|check| self.skip_reason(check).is_none()).map(|check| check.rule.innermost())
    }

    pub fn needs_prior_state(&self) -> bool {
        self.rules().any(Rule::needs_prior_state)
    }

    /// The reference tables that the plan's foreign keys need, without duplicates.
    pub fn references(&self) -> indexmap::IndexSet<&ReferenceName> {
        self.rules()
            .filter_map(|rule| if let Rule::ForeignKey(key) = rule { key.reference.as_ref() } else { None })
            .collect()
    }

    pub fn restatements(&self) -> impl Iterator<Item = &Restatement> {
        self.rules().filter_map(|rule| if let Rule::Restatement(rule) = rule { Some(&**rule) } else { None })
    }

    pub fn value_changes(&self) -> impl Iterator<Item = &ValueChange> {
        self.rules().filter_map(|rule| if let Rule::Change(rule) = rule { Some(&**rule) } else { None })
    }

    pub fn like_history_rules(&self) -> impl Iterator<Item = &LikeHistory> {
        self.rules().filter_map(Rule::as_like_history)
    }

    pub fn filtered_out(&self) -> impl Iterator<Item = &Check> {
        self.dataset.checks.iter().filter(|check| !self.runs(check))
    }

    /// Why a check of the plan is skipped, if it is.
    pub fn skip_reason(&self, check: &Check) -> Option<&'static str> {
        skip_reason(check, &self.policy)
    }

    /// Whether a batch rule is evaluated only on the rows that pass the row rules. Dropping invalid rows does not
    /// affect a trailer check, because it describes the file as it was sent.
    pub fn checks_valid_rows_only(&self, check: &Check) -> bool {
        let summarises_rows = match &check.rule {
            Rule::Aggregate(aggregate) => !matches!(aggregate, Aggregate::Trailer(_)),
            other => other.measure().is_some_and(|measure| !matches!(measure, Measure::Score(_))),
        };
        check.on_valid_rows || summarises_rows && self.policy.on_error.drops_rows()
    }

    /// Compares `as_of` with `now`, treating a difference of up to a minute as equal.
    pub fn as_of_ordering(as_of: DateTime<Utc>, now: DateTime<Utc>) -> Ordering {
        if (as_of - now).abs() <= Self::MAX_CLOCK_SKEW { Ordering::Equal } else { as_of.cmp(&now) }
    }

    /// Describes each way in which this run's options could pass a batch that the contract alone would fail.
    pub fn relaxations(&self, as_of_ordering: Ordering) -> Vec<String> {
        let (own, contract_policy) = (&self.policy, &self.contract.gate.policy);
        let required_checks =
            || self.dataset.checks.iter().filter(|check| skip_reason(check, contract_policy).is_none());
        let mut relaxations: Vec<_> =
            required_checks().filter_map(|check| self.skip_reason(check)).map(str::to_owned).collect();
        relaxations.sort();
        relaxations.dedup();
        let mut add = |holds: bool, describe: &dyn Fn() -> String| relaxations.extend(holds.then(describe));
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
        add(is_replaced, &|| "the pipeline overrides the thresholds".to_owned());
        // A later `as_of` only makes a freshness check stricter, but SQL can use the current time in any way.
        let is_eased_by_backdating = |check: &Check| {
            as_of_ordering.is_lt()
                && matches!(check.rule, Rule::Aggregate(Aggregate::Freshness { reference: None, .. }))
        };
        add(
            as_of_ordering.is_ne()
                && required_checks().any(|check| is_eased_by_backdating(check) || check.reads_the_clock_in_sql()),
            &|| format!("`as_of` is {}", if as_of_ordering.is_lt() { "backdated" } else { "in the future" }),
        );
        relaxations
    }
}

/// Why `check` is skipped under `policy`, if it is.
fn skip_reason(check: &Check, policy: &RowPolicy) -> Option<&'static str> {
    let is_row_or_schema_check = check.rule.checks_rows() || check.rule.checks_shape();
    match () {
        () if !check.active => Some("the step is not active"),
        () if matches!(check.origin, Origin::Local | Origin::Trailer) => None,
        // An unrunnable rule could be a row rule or a batch rule, so it is skipped only if both kinds are off.
        () if matches!(check.rule, Rule::Unrunnable { .. }) && (policy.validate || policy.quality) => None,
        () if is_row_or_schema_check => (!policy.validate).then_some("`validate` is off"),
        () => (!policy.quality).then_some("`quality` is off"),
    }
}

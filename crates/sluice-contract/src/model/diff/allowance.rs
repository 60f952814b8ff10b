//! How many failures a check lets go by.

use crate::model::{Check, Level, Thresholds};

/// Reached at this many failures, or at this share of the units.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Trigger {
    count: Option<f64>,
    share: Option<f64>,
}

impl Trigger {
    const FIRST_FAILURE: Self = Self { count: Some(1.0), share: None };

    fn or_at(self, threshold: f64) -> Self {
        let lower = |own: Option<f64>, value: f64| Some(own.map_or(value, |own| own.min(value)));
        if threshold < 1.0 {
            Self { share: lower(self.share, threshold), ..self }
        } else {
            Self { count: lower(self.count, threshold.round_ties_even()), ..self }
        }
    }

    fn fires_on_first_failure(self) -> bool {
        self.count == Some(1.0) || self.share == Some(0.0)
    }

    /// Whether it is reached whenever `other` is.
    fn covers(self, other: Self, overlap: Overlap) -> bool {
        let at_most = |own: Option<f64>, limit: f64| own.is_some_and(|own| own <= limit);
        let by_count =
            |count| self.fires_on_first_failure() || overlap != Overlap::SomeFailures && at_most(self.count, count);
        let by_share = |share| {
            share > 0.0 && self.fires_on_first_failure() || overlap == Overlap::SameUnits && at_most(self.share, share)
        };
        other.count.is_none_or(by_count) && other.share.is_none_or(by_share)
    }
}

/// What a contract says of all its checks.
#[derive(Debug, Clone, Copy)]
pub struct FailurePolicy {
    pub thresholds: Thresholds,
    /// Whether failing rows only degrade a batch, short of an error threshold.
    pub is_lenient: bool,
}

/// What is known of one check's failures beside another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    /// It fails at least one of the units that the other fails, if there are any.
    SomeFailures,
    /// It fails all of them.
    AllFailures,
    /// And it has the same units.
    SameUnits,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Allowance {
    fails: Trigger,
    degrades: Trigger,
    /// Its failing rows are invalid, and a batch on which it cannot run fails.
    is_binding: bool,
}

impl Allowance {
    pub const NONE: Self = Self { fails: Trigger::FIRST_FAILURE, degrades: Trigger::FIRST_FAILURE, is_binding: true };

    /// That of read errors.
    pub fn of_thresholds(FailurePolicy { thresholds, is_lenient }: FailurePolicy) -> Self {
        match () {
            () if is_lenient => Self { degrades: Trigger::FIRST_FAILURE, ..Self::of_levels(thresholds, None) },
            () if thresholds.is_empty() => Self::NONE,
            () => Self::of_levels(thresholds, None),
        }
    }

    /// Follows how a report weighs a check.
    pub fn of(check: &Check, policy: FailurePolicy) -> Self {
        let (thresholds, is_of_rows) = (check.thresholds_in_force(policy.thresholds), check.rule.checks_rows());
        if is_of_rows && policy.is_lenient {
            return Self { degrades: Trigger::FIRST_FAILURE, ..Self::of_levels(thresholds, check.severity) };
        }
        if check.severity.is_none() && (thresholds.is_empty() || !is_of_rows && check.thresholds.is_none()) {
            return Self::NONE;
        }
        let own = Self::of_levels(thresholds, check.severity);
        let of_one_unit = |trigger: Trigger| {
            if trigger.fires_on_first_failure() || trigger.share.is_some() {
                Trigger::FIRST_FAILURE
            } else {
                Trigger::default()
            }
        };
        if is_of_rows {
            own
        } else {
            Self { fails: of_one_unit(own.fails), degrades: of_one_unit(own.degrades), ..own }
        }
    }

    fn of_levels(thresholds: Thresholds, severity: Option<Level>) -> Self {
        let from = |least: Level| {
            let set = thresholds.levels().into_iter().filter_map(|(level, threshold)| Some((level, threshold?.0)));
            let reaching = set.chain(severity.map(|level| (level, 1.0))).filter(|(level, _)| *level >= least);
            reaching.fold(Trigger::default(), |trigger, (_, threshold)| trigger.or_at(threshold))
        };
        Self { fails: from(Level::Error), degrades: from(Level::Warning), is_binding: severity != Some(Level::Warning) }
    }

    /// Whether a batch fares no better under this one than under `other`.
    pub fn covers(self, other: Self, overlap: Overlap) -> bool {
        self.fails.covers(other.fails, overlap)
            && self.degrades.covers(other.degrades, overlap)
            && self.is_binding >= other.is_binding
    }
}

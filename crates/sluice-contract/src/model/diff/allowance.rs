//! How many failures a check tolerates before a batch is degraded or fails.

use crate::model::{Check, Level, Thresholds};

/// A limit that fires at this number of failures, or at this share of the tested units.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Trigger {
    count: Option<f64>,
    share: Option<f64>,
}

impl Trigger {
    const FIRST_FAILURE: Self = Self { count: Some(1.0), share: None };

    /// Makes the trigger also fire at `threshold`, which is a share if it is below 1 and a count otherwise.
    fn or_at(self, threshold: f64) -> Self {
        let lower = |own: Option<f64>, value: f64| Some(own.map_or(value, |own| own.min(value)));
        if threshold < 1.0 {
            Self { share: lower(self.share, threshold), ..self }
        } else {
            Self { count: lower(self.count, threshold.round_ties_even()), ..self }
        }
    }

    /// Keeps the trigger from firing until more than `share` of the units fail. A step with `mostly` has no thresholds,
    /// so its trigger fires on the first failure or never.
    fn not_before(self, share: f64) -> Self {
        if self == Self::default() { self } else { Self { count: None, share: Some(share.next_up()) } }
    }

    fn fires_on_first_failure(self) -> bool {
        self.count == Some(1.0) || self.share == Some(0.0)
    }

    /// Whether this trigger fires whenever `other` does.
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

/// The contract's settings that apply to all of its checks.
#[derive(Debug, Clone, Copy)]
pub struct FailurePolicy {
    pub thresholds: Thresholds,
    /// Whether failing rows only degrade a batch, unless they reach an error threshold.
    pub is_lenient: bool,
}

/// How the failures of one check are known to overlap those of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    /// If the other check fails any units, this check fails at least one of them.
    SomeFailures,
    /// This check fails every unit that the other fails.
    AllFailures,
    /// This check fails every unit that the other fails, and both test the same units.
    SameUnits,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Allowance {
    fails: Trigger,
    degrades: Trigger,
    /// Whether the check's failing rows are invalid, and a batch fails if the check cannot run on it.
    is_binding: bool,
}

impl Allowance {
    pub const NONE: Self = Self { fails: Trigger::FIRST_FAILURE, degrades: Trigger::FIRST_FAILURE, is_binding: true };

    /// Returns the allowance for read errors, which depends only on the contract's policy.
    pub fn of_thresholds(FailurePolicy { thresholds, is_lenient }: FailurePolicy) -> Self {
        match () {
            () if is_lenient => Self { degrades: Trigger::FIRST_FAILURE, ..Self::of_levels(thresholds, None) },
            () if thresholds.is_empty() => Self::NONE,
            () => Self::of_levels(thresholds, None),
        }
    }

    /// Returns the allowance of `check`. This mirrors how a report derives a verdict from the check's failures.
    pub fn of(check: &Check, policy: FailurePolicy) -> Self {
        let own = Self::without_mostly(check, policy);
        let Some(mostly) = check.mostly else { return own };
        let degrades = if policy.is_lenient { own.degrades } else { own.degrades.not_before(1.0 - mostly) };
        Self { fails: own.fails.not_before(1.0 - mostly), degrades, ..own }
    }

    fn without_mostly(check: &Check, policy: FailurePolicy) -> Self {
        let (thresholds, is_of_rows) = (check.effective_thresholds(policy.thresholds), check.rule.checks_rows());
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

    /// Whether the check can neither fail a batch nor set a row aside.
    pub fn only_warns(self) -> bool {
        self.fails == Trigger::default() && !self.is_binding
    }

    /// Whether this allowance is at least as strict as `other`.
    pub fn covers(self, other: Self, overlap: Overlap) -> bool {
        self.fails.covers(other.fails, overlap)
            && self.degrades.covers(other.degrades, overlap)
            && self.is_binding >= other.is_binding
    }
}

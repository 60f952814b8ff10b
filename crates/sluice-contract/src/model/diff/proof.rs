//! Proves that one dataset's checks are, together, at least as strict as a given check.

use std::collections::{BTreeSet, HashMap};

use super::allowance::{Allowance, FailurePolicy, Overlap};
use super::promise::{self, Claim, Promise, Topic};
use super::values::{Domain, ValueTest, schema_implies};
use crate::model::Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::{
    Aggregate, CellTest, Check, ColumnType, Columns, Dataset, KeyCount, Leeway, Literal, Measure, Operand, Origin, Rule,
};

/// An active check, broken down into its promises and its allowance.
pub struct AnalysedCheck<'a> {
    pub check: &'a Check,
    pub promises: Vec<Promise>,
    pub allowance: Allowance,
    /// The conjuncts of the `when` condition that selects the check's rows.
    when: BTreeSet<String>,
    reads: BTreeSet<&'a str>,
    dataset: &'a Dataset,
}

impl AnalysedCheck<'_> {
    fn declares(&self, name: &str) -> bool {
        self.dataset.schema().is_some_and(|schema| schema.columns.iter().any(|column| column.name == name))
    }
}

/// The active checks of one dataset, indexed by the topics of their promises.
pub struct RuleSet<'a> {
    dataset: &'a Dataset,
    pub analysed: Vec<AnalysedCheck<'a>>,
    by_topic: HashMap<Topic, Vec<usize>>,
    /// For each declared column, its type if it has exactly one, and whether it is optional.
    kinds: HashMap<&'a str, (Option<&'a ColumnType>, bool)>,
    refuses_read_errors: bool,
}

impl<'a> RuleSet<'a> {
    /// Analyses the checks of `dataset` under `policy`, which replaces the dataset's own.
    pub fn of(dataset: &'a Dataset, policy: FailurePolicy) -> Self {
        let state = |check: &'a Check| AnalysedCheck {
            check,
            promises: promise::of(&check.rule, dataset),
            allowance: Allowance::of(check, policy),
            when: check.when.as_ref().map(promise::conjuncts).unwrap_or_default(),
            reads: check.named_columns().into_iter().collect(),
            dataset,
        };
        let analysed: Vec<_> =
            dataset.checks.iter().filter(|check| check.active && check.origin != Origin::Schema).map(state).collect();
        let mut by_topic = HashMap::<_, Vec<_>>::new();
        for (index, one) in analysed.iter().enumerate() {
            one.promises.iter().for_each(|(topic, _)| by_topic.entry(topic.clone()).or_default().push(index));
        }
        let declared = dataset.schema().into_iter().flat_map(|schema| &schema.columns);
        let kinds = declared.map(|column| (column.name.as_str(), (column.only_type(), column.optional))).collect();
        let refuses_read_errors = Allowance::of_thresholds(policy).covers(Allowance::NONE, Overlap::SomeFailures);
        Self { dataset, analysed, by_topic, kinds, refuses_read_errors }
    }

    /// Whether these rules guarantee everything that `wanted`, a check of the other version, promises.
    pub fn implies(&self, wanted: &AnalysedCheck) -> bool {
        self.implies_promises(wanted, &wanted.promises) || self.implies_zero_count(wanted)
    }

    fn implies_promises(&self, wanted: &AnalysedCheck, promises: &[Promise]) -> bool {
        let indexes: BTreeSet<_> =
            promises.iter().filter_map(|(topic, _)| self.by_topic.get(topic)).flatten().collect();
        let candidates: Vec<_> = indexes
            .into_iter()
            .map(|index| &self.analysed[*index])
            .filter(|own| self.covers_rows_of(own, wanted))
            .collect();
        let prove = |by: &[&AnalysedCheck]| promises.iter().all(|promise| self.proves_promise(promise, by, wanted));
        // Each check that tolerates failures may fail on different rows, so such checks cannot be combined in a proof.
        let by_one =
            |own: &&AnalysedCheck| own.allowance.covers(wanted.allowance, overlap(own, wanted)) && prove(&[own]);
        let strict: Vec<_> = candidates
            .iter()
            .copied()
            .filter(|own| own.allowance.covers(wanted.allowance, Overlap::SomeFailures))
            .collect();
        candidates.iter().filter(|own| own.check.id == wanted.check.id).any(by_one)
            || prove(&strict)
            || candidates.iter().any(by_one)
    }

    /// Whether `own` tests all the rows that `wanted` tests, so that it can be used to prove `wanted`.
    fn covers_rows_of(&self, own: &AnalysedCheck, wanted: &AnalysedCheck) -> bool {
        // For these rules, testing more rows can only add failures.
        let is_monotone = wanted.check.rule.checks_rows() && !wanted.check.rule.is_relative();
        let is_counted = wanted.check.rule.measure().is_some() && own.check.rule.checks_rows();
        let picks = if is_monotone || is_counted { own.when.is_subset(&wanted.when) } else { own.when == wanted.when };
        // A check leaves out the rows in which it cannot read a cell, and is skipped without an optional column.
        let mut further = own.reads.difference(&wanted.reads);
        // Each segment's row count may be usual while the total is not, and the other way round.
        let is_volume = matches!(wanted.check.rule, Rule::Feed(_));
        picks
            && (!is_volume || own.check.segment_by == wanted.check.segment_by)
            && (own.check.on_valid_rows == wanted.check.on_valid_rows || is_counted)
            && further.all(|name| self.refuses_read_errors && !self.dataset.is_optional(name))
    }

    /// Whether `wanted` limits a count of failures, accepts a count of zero, and these rules forbid all such failures.
    fn implies_zero_count(&self, wanted: &AnalysedCheck) -> bool {
        let allows_zero = |limits: &[crate::model::Limit]| {
            limits.iter().all(|limit| limit.holds(|value| bigdecimal::BigDecimal::from(0).cmp(value)))
        };
        let counted = match &wanted.check.rule {
            Rule::Metric(metric) if allows_zero(&metric.limits) => match &metric.measure {
                Measure::Failures(rule, _) => (**rule).clone(),
                Measure::Keys { columns, count: KeyCount::Repeated | KeyCount::Surplus, skips_nulls, .. } => {
                    Rule::Distinct { columns: Columns::Named(columns.clone()), skips_nulls: *skips_nulls }
                }
                _ => return false,
            },
            Rule::Aggregate(Aggregate::NullShare { column, share: 0.0, .. }) => Rule::not_null(column),
            _ => return false,
        };
        !counted.is_relative() && self.implies_promises(wanted, &promise::of(&counted, self.dataset))
    }

    /// Whether one promise of `wanted` follows from the checks in `by`.
    fn proves_promise(&self, (topic, claim): &Promise, by: &[&AnalysedCheck], wanted: &AnalysedCheck) -> bool {
        let known = by.iter().flat_map(|own| {
            own.promises.iter().filter(|(about, _)| about == topic).map(move |(_, claim)| (*own, claim))
        });
        if let Claim::Passes { test, passes_nan } = claim {
            let tests = known.filter_map(|(_, claim)| match claim {
                Claim::Passes { test, passes_nan } => Some(ValueTest { test, passes_nan: *passes_nan }),
                _ => None,
            });
            let (mut known, no_less_than_zero): (Vec<_>, _) =
                (tests.collect(), CellTest::Compare(AtLeast, Operand::Value(Literal::of_number(&0.into()))));
            let kind = match topic {
                Topic::Values(column) => self.kinds.get(column.as_str()).and_then(|(kind, _)| *kind),
                Topic::Metric(name, true) if !name.starts_with("age") => {
                    known.extend(
                        Some(ValueTest { test: &no_less_than_zero, passes_nan: false }).filter(|_| !known.is_empty()),
                    );
                    Some(&ColumnType::INT64)
                }
                _ => None,
            };
            return Domain { kind, known }.implies(ValueTest { test, passes_nan: *passes_nan });
        }
        let is_declared =
            |column: &str| self.kinds.get(column).is_some_and(|(_, is_optional)| !is_optional) && !self.dataset.records;
        matches!(&wanted.check.rule, Rule::ColumnExists(column) if is_declared(column))
            || known.into_iter().any(|(own, known)| self.claim_implies((own, known), (wanted, claim)))
    }

    fn claim_implies(&self, (own, known): (&AnalysedCheck, &Claim), (wanted, claim): (&AnalysedCheck, &Claim)) -> bool {
        let (own_segment, segment) = (&own.check.segment_by, &wanted.check.segment_by);
        match (known, claim) {
            (Claim::Holds, Claim::Holds) => true,
            (Claim::Met { nulls_pass, passes_nan }, Claim::Met { nulls_pass: nulls, passes_nan: nan }) => {
                nulls_pass <= nulls && passes_nan <= nan
            }
            (Claim::Compares(one, policy), Claim::Compares(other, nulls)) => {
                let is_tighter = matches!(
                    (one, other),
                    (Greater, AtLeast | NotEqual) | (Less, AtMost | NotEqual) | (Equal, AtLeast | AtMost)
                );
                (one == other || is_tighter) && policy.null <= nulls.null && policy.nan <= nulls.nan
            }
            (Claim::Unique { columns: part, skips_nulls }, Claim::Unique { columns: whole, skips_nulls: may_skip }) => {
                let is_in_key = |name: &String| whole.as_ref().is_none_or(|whole| whole.contains(name));
                let is_part = match part {
                    Some(part) => {
                        part.iter().all(|name| is_in_key(name) || !skips_nulls && segment.as_ref() == Some(name))
                    }
                    None => whole.is_none(),
                };
                let never_meets_null =
                    || part.as_ref().is_some_and(|part| part.iter().all(|name| self.refuses_null_in(name)));
                is_part
                    && own_segment.as_ref().is_none_or(|name| own_segment == segment || is_in_key(name))
                    && (skips_nulls <= may_skip || never_meets_null())
            }
            (Claim::Ordered(one), Claim::Ordered(other)) => {
                let is_tighter = match (&one.leeway, &other.leeway) {
                    (None, _) => true,
                    (Some(Leeway::Amount(amount)), Some(Leeway::Amount(most))) => amount <= most,
                    (Some(Leeway::Amount(amount)), Some(Leeway::Time(_))) => *amount == 0,
                    (Some(Leeway::Time(length)), Some(Leeway::Time(most))) => length <= most,
                    _ => false,
                };
                is_tighter
                    && one.nulls_pass <= other.nulls_pass
                    && own_segment == segment
                    && own.reads == wanted.reads
                    && own.when == wanted.when
            }
            (Claim::Within(one), Claim::Within(other)) => {
                let is_less = |own: &bigdecimal::BigDecimal, most: &bigdecimal::BigDecimal| {
                    *own == 0 || own <= most && (*own < 1) == (*most < 1)
                };
                is_less(&one.below, &other.below) && is_less(&one.above, &other.above)
            }
            // A newly declared column is reported as an addition, not again as a longer list of allowed columns.
            (Claim::Only(listed), Claim::Only(allowed)) => {
                listed.difference(allowed).all(|name| self.kinds.contains_key(name.as_str()) && !wanted.declares(name))
            }
            (Claim::Conforms(schema), Claim::Conforms(other)) => schema_implies(schema, other),
            _ => false,
        }
    }

    fn refuses_null_in(&self, column: &str) -> bool {
        let is_absolute = |index: &usize| {
            let own = &self.analysed[*index];
            own.when.is_empty() && own.reads.len() == 1 && own.allowance.covers(Allowance::NONE, Overlap::SomeFailures)
        };
        [Topic::Null, Topic::Absence].iter().all(|topic| {
            self.by_topic.get(&topic(column.to_owned())).is_some_and(|indexes| indexes.iter().any(is_absolute))
        })
    }

    /// Whether a batch with no rows can pass. A row count rule that accepts zero allows such a batch, just as
    /// `allow_empty` does.
    pub fn allows_empty_batch(&self) -> bool {
        let (zero, topic) = (Literal::of_number(&0.into()), Topic::Metric(promise::ROWS.to_owned(), true));
        let counting = self
            .by_topic
            .get(&topic)
            .into_iter()
            .flatten()
            .map(|index| &self.analysed[*index])
            .filter(|own| own.when.is_empty());
        let domain = Domain { kind: Some(&ColumnType::INT64), known: Vec::new() };
        let is_met = |own: &&AnalysedCheck| {
            own.promises.iter().all(|(_, claim)| matches!(claim, Claim::Passes { test, .. } if domain.passes(ValueTest { test, passes_nan: false }, &zero) == Some(true)))
        };
        let (met, unmet): (Vec<_>, Vec<_>) = counting.partition(is_met);
        (self.dataset.allow_empty || !met.is_empty())
            && !unmet.iter().any(|own| own.allowance.covers(Allowance::NONE, Overlap::SomeFailures))
    }
}

fn overlap(own: &AnalysedCheck, wanted: &AnalysedCheck) -> Overlap {
    match (
        own.check.segment_by == wanted.check.segment_by,
        own.check.rule.checks_rows() == wanted.check.rule.checks_rows(),
    ) {
        (true, true) if own.when == wanted.when && own.reads == wanted.reads => Overlap::SameUnits,
        (is_same, true) if (is_same || own.check.segment_by.is_none()) && own.reads.is_subset(&wanted.reads) => {
            Overlap::AllFailures
        }
        _ => Overlap::SomeFailures,
    }
}

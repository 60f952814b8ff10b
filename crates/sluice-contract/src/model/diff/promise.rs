//! Breaks a rule down into its smallest promises, so that differently worded rules can be compared.

use std::collections::BTreeSet;

use bigdecimal::BigDecimal;
use sqlparser::ast::{BinaryOperator, Expr, visit_expressions_mut};

use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less};
use crate::model::rules::layout::{LayoutRule, NameMatch};
use crate::model::rules::outliers::OutlierRule;
use crate::model::rules::stateful::{FeedRule, Ratio, Volume};
use crate::model::sql::SqlCondition;
use crate::model::{
    Aggregate, CellTest, Columns, Dataset, Limit, Literal, Measure, NullPolicy, Operand, OrderRule, Rule, Score,
    Tolerance, Unit,
};

/// What a promise is about. Only promises on one topic can imply each other.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    Null(String),
    Absence(String),
    Values(String),
    /// A metric of the whole batch: its name, and whether it is a count.
    Metric(String, bool),
    Key,
    Other(String),
}

/// What a promise asserts about its topic.
#[derive(Debug, Clone)]
pub enum Claim {
    /// The topic alone states the whole promise.
    Holds,
    Passes {
        test: CellTest,
        passes_nan: bool,
    },
    Compares(Comparison, NullPolicy),
    /// A condition, a foreign key or a range between columns is satisfied.
    Met {
        nulls_pass: bool,
        passes_nan: bool,
    },
    /// The key is unique. `columns` is `None` if the key consists of all columns.
    Unique {
        columns: Option<BTreeSet<String>>,
        skips_nulls: bool,
    },
    Ordered(OrderRule),
    Within(Tolerance),
    Only(BTreeSet<String>),
    Conforms(serde_json::Value),
}

pub type Promise = (Topic, Claim);

pub fn of(rule: &Rule, dataset: &Dataset) -> Vec<Promise> {
    let other = |topic: String, claim| vec![(Topic::Other(topic), claim)];
    match rule {
        Rule::Cell { column, test, nulls } => of_cells(column, test, *nulls),
        Rule::Conditions { all, nulls_pass } => {
            let met = |part| (Topic::Other(part), Claim::Met { nulls_pass: *nulls_pass, passes_nan: false });
            all.iter().flat_map(conjuncts).map(met).collect()
        }
        Rule::Complete(columns) => {
            let named = names(columns, dataset)
                .into_iter()
                .flatten()
                .flat_map(|name| of_cells(&name, &CellTest::Always, NullPolicy::all(false)));
            let is_open = names(columns, dataset).is_none();
            named.chain(is_open.then(|| (Topic::Other("complete rows".to_owned()), Claim::Holds))).collect()
        }
        Rule::Distinct { columns, skips_nulls } => {
            vec![(Topic::Key, Claim::Unique { columns: names(columns, dataset), skips_nulls: *skips_nulls })]
        }
        Rule::Record(columns, schema) => {
            other(format!("record of {columns:?} {}", schema.is_lax), Claim::Conforms(schema.document.clone()))
        }
        Rule::OnlyColumns(listed) => other("only columns".to_owned(), Claim::Only(listed.iter().cloned().collect())),
        Rule::Order(order) => other(
            format!("order {:?}", (&order.column, order.increasing, &order.order_by)),
            Claim::Ordered(order.clone()),
        ),
        Rule::Outliers(OutlierRule { column, method, factor }) => {
            let limit = Limit::Compare(AtMost, BigDecimal::try_from(*factor).unwrap_or_default());
            metric_promises(format!("{method:?} of {column}"), false, &[limit])
        }
        Rule::Layout(LayoutRule::Count(limits)) => metric_promises("columns".to_owned(), true, limits),
        Rule::Layout(LayoutRule::Names { names, matching: NameMatch::Include }) => {
            names.iter().map(|name| (existence(name), Claim::Holds)).collect()
        }
        Rule::Layout(LayoutRule::Names { names, matching }) if *matching != NameMatch::InOrder => {
            other(format!("{matching:?} {:?}", names.iter().collect::<BTreeSet<_>>()), Claim::Holds)
        }
        Rule::Layout(rule) => other(format!("{rule:?}"), Claim::Holds),
        Rule::Metric(metric) => {
            let is_count = matches!(
                metric.measure,
                Measure::Rows | Measure::Failures(_, Unit::Rows) | Measure::Keys { unit: Unit::Rows, .. }
            );
            metric_promises(name_of(&metric.measure, dataset), is_count, &metric.limits)
        }
        Rule::Aggregate(aggregate) => of_aggregate(aggregate),
        Rule::Target(target) => {
            metric_promises(format!("{:?}", target.score), false, &[Limit::Compare(AtLeast, target.least.clone())])
        }
        Rule::ForeignKey(key) => {
            let topic = format!("key {:?}", (&key.columns, &key.reference, &key.targets));
            other(topic, Claim::Met { nulls_pass: key.nulls_pass, passes_nan: false })
        }
        Rule::Restatement(rule) => {
            let conditions = [&rule.final_when, &rule.restated_when].map(|condition| condition.as_ref().map(conjuncts));
            other(format!("final {} {conditions:?}", rule.memory()), Claim::Holds)
        }
        Rule::Change(rule) => {
            let at_most = |name: &str, most: Option<BigDecimal>| {
                let name = format!("{name} {}", rule.memory());
                most.map(|most| metric_promises(name, false, &[Limit::Compare(AtMost, most)])).unwrap_or_default()
            };
            let unchanged = rule.max_unchanged.map(|count| (count as u64).into());
            [at_most("change", rule.max_change.clone()), at_most("unchanged", unchanged)].concat()
        }
        Rule::Feed(FeedRule::Volume(volume)) => of_volume(volume),
        Rule::Feed(rule) => other(rule.to_string(), Claim::Holds),
        Rule::File(rule) => other(rule.to_string(), Claim::Holds),
        Rule::Schema(schema) => other(format!("{schema:?}"), Claim::Holds),
        Rule::ColumnExists(column) => vec![(existence(column), Claim::Holds)],
        Rule::ColumnCount { count, inverse } => {
            metric_promises("columns".to_owned(), true, &[counts(*count..=*count, *inverse)])
        }
        Rule::Unrunnable { reason, written, .. } => other(format!("{reason} {written}"), Claim::Holds),
    }
}

/// Returns the promises of a volume rule. Ratios for named dates are left out: like holidays, they are routine calendar
/// maintenance and break no promise.
fn of_volume(volume: &Volume) -> Vec<Promise> {
    let month_end = volume.month_end.as_ref().unwrap_or(&volume.ratio);
    let ratios = [&volume.ratio, month_end, volume.quarter_end.as_ref().unwrap_or(month_end)];
    let promises = |(kind, [low, high]): (usize, &Ratio)| {
        let name = format!("volume {:?}", (kind, volume.window, volume.min_history));
        metric_promises(name, false, &[Limit::Range { low: low.clone(), high: high.clone(), inside: true }])
    };
    ratios.into_iter().enumerate().flat_map(promises).collect()
}

pub fn existence(column: &str) -> Topic {
    Topic::Other(format!("column {column}"))
}

/// Returns the names of `columns`, or `None` if it means all columns and the schema does not fix which those are.
fn names(columns: &Columns, dataset: &Dataset) -> Option<BTreeSet<String>> {
    match columns {
        Columns::Named(names) => Some(names.iter().cloned().collect()),
        Columns::All => {
            let schema = dataset
                .schema()
                .filter(|schema| schema.matching.complete && schema.columns.iter().all(|column| !column.optional))?;
            Some(schema.columns.iter().map(|column| column.name.clone()).collect())
        }
    }
}

fn of_cells(column: &str, test: &CellTest, nulls: NullPolicy) -> Vec<Promise> {
    let refused = [(nulls.null, Topic::Null(column.to_owned())), (nulls.absent, Topic::Absence(column.to_owned()))];
    let refused = refused.into_iter().filter(|(passes, _)| !passes).map(|(_, topic)| (topic, Claim::Holds));
    let of_values = match test {
        CellTest::Compare(comparison, Operand::Column(other)) => {
            vec![(Topic::Other(format!("{column:?} to {other:?}")), Claim::Compares(*comparison, nulls))]
        }
        CellTest::Range { .. } if test.operands().iter().any(|end| matches!(end, Operand::Column(_))) => {
            vec![(
                Topic::Other(format!("{column:?} {test:?}")),
                Claim::Met { nulls_pass: nulls.null, passes_nan: nulls.nan },
            )]
        }
        _ => split_bounds(test)
            .into_iter()
            .map(|test| (Topic::Values(column.to_owned()), Claim::Passes { test, passes_nan: nulls.nan }))
            .collect(),
    };
    of_values.into_iter().chain(refused).collect()
}

/// Splits a test with a lower and an upper bound into one test for each bound.
fn split_bounds(test: &CellTest) -> Vec<CellTest> {
    match test {
        CellTest::Always => Vec::new(),
        CellTest::Range { left, right, inclusive: [from, to], inside: true } => vec![
            CellTest::Compare(if *from { AtLeast } else { Greater }, left.clone()),
            CellTest::Compare(if *to { AtMost } else { Less }, right.clone()),
        ],
        CellTest::Length { min: min @ Some(_), max: max @ Some(_) } => {
            vec![CellTest::Length { min: *min, max: None }, CellTest::Length { min: None, max: *max }]
        }
        whole => vec![whole.clone()],
    }
}

/// Splits a condition at each `AND`, and returns the terms as normalised SQL.
pub fn conjuncts(condition: &SqlCondition) -> BTreeSet<String> {
    let mut whole = (*condition.syntax).clone();
    let _ = visit_expressions_mut(&mut whole, |expr| {
        if let Expr::Identifier(name) = expr {
            name.quote_style = Some('"');
        }
        std::ops::ControlFlow::<()>::Continue(())
    });
    let (mut open, mut conjuncts) = (vec![whole], BTreeSet::new());
    while let Some(expr) = open.pop() {
        match expr {
            Expr::Nested(inner) => open.push(*inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => open.extend([*left, *right]),
            term => _ = conjuncts.insert(term.to_string()),
        }
    }
    conjuncts
}

pub fn test_of(limit: &Limit) -> CellTest {
    let value = |number: &BigDecimal| Operand::Value(Literal::of_number(number));
    match limit {
        Limit::Compare(comparison, end) => CellTest::Compare(*comparison, value(end)),
        Limit::Range { low, high, inside } => {
            CellTest::Range { left: value(low), right: value(high), inclusive: [true; 2], inside: *inside }
        }
    }
}

fn metric_promises(name: String, is_count: bool, limits: &[Limit]) -> Vec<Promise> {
    let tests = limits.iter().flat_map(|limit| split_bounds(&test_of(limit)));
    tests.map(|test| (Topic::Metric(name.clone(), is_count), Claim::Passes { test, passes_nan: false })).collect()
}

fn counts(range: std::ops::RangeInclusive<u64>, inverse: bool) -> Limit {
    Limit::Range { low: (*range.start()).into(), high: (*range.end()).into(), inside: !inverse }
}

pub const ROWS: &str = "rows";

/// Returns the name that identifies a measure as a topic. Unlike its description, the name omits no detail.
fn name_of(measure: &Measure, dataset: &Dataset) -> String {
    match measure {
        Measure::Rows => ROWS.to_owned(),
        Measure::Failures(rule, unit) => format!("{unit:?} that break {:?}", of(rule, dataset)),
        Measure::Query(query) => query.text.clone(),
        // The rules behind a column's score are checks of their own, and are compared as such.
        Measure::Score(Score::Field(column, _)) => format!("score of {column}"),
        Measure::Score(Score::Completeness(_) | Score::Overall(_)) => measure.to_string(),
        other => format!("{other:?}"),
    }
}

fn of_aggregate(aggregate: &Aggregate) -> Vec<Promise> {
    match aggregate {
        Aggregate::RowCount { count, tolerance, inverse } => {
            metric_promises(ROWS.to_owned(), true, &[counts(tolerance.counts_around(*count), *inverse)])
        }
        Aggregate::NullShare { column, share, tolerance } => {
            vec![(Topic::Other(format!("{share} nulls in {column}")), Claim::Within(tolerance.clone()))]
        }
        Aggregate::Statistic { column, statistic, comparison, value, tolerance } => {
            let (low, high) = tolerance.numbers_around(value);
            let limit = match comparison {
                Equal => Limit::Range { low, high, inside: true },
                Greater | AtLeast => Limit::Compare(*comparison, low),
                _ => Limit::Compare(*comparison, high),
            };
            metric_promises(format!("{statistic} of {column}"), false, &[limit])
        }
        Aggregate::Freshness { column, max_age, reference, zone } => {
            let limit = Limit::Compare(AtMost, max_age.num_microseconds().unwrap_or(i64::MAX).into());
            metric_promises(format!("age of {:?}", (column, reference, zone)), true, &[limit])
        }
        Aggregate::Trailer(figure) => vec![(Topic::Other(format!("trailer {figure:?}")), Claim::Holds)],
    }
}

//! Metrics: one number that is computed from a batch and checked against limits.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::BigDecimal;

use super::query::SqlQuery;
use crate::model::document::field::Field;
use crate::model::{Comparison, Rule};

#[derive(Debug, Clone)]
pub struct Metric {
    pub measure: Measure,
    /// The measured number must satisfy all of these limits.
    pub limits: Vec<Limit>,
}

#[derive(Debug, Clone)]
pub enum Measure {
    Rows,
    /// The number of rows that fail a row rule. Those rows stay valid.
    Failures(Box<Rule>, Unit),
    Keys {
        columns: Vec<String>,
        count: KeyCount,
        skips_nulls: bool,
        unit: Unit,
    },
    /// A statistic of a column's non-null values. If there are none, the check fails.
    Summary(String, Summary),
    Query(Box<SqlQuery>),
    Score(Score),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Rows,
    /// A fraction of the evaluated rows, from 0 to 1. It is 0 if there are no rows.
    Share,
    Percent,
}

impl Unit {
    pub const NAMED: [(&str, Self); 3] = [("rows", Self::Rows), ("share", Self::Share), ("percent", Self::Percent)];
}

/// The ways to count keys. Each example is the count for the keys `a, a, a, b`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyCount {
    /// The number of distinct keys: 2.
    Distinct,
    /// The number of keys that occur more than once: 1.
    Repeated,
    /// The number of rows after the first of each key: 2.
    Surplus,
}

impl KeyCount {
    pub const NAMED: [(&str, Self); 3] =
        [("distinct", Self::Distinct), ("repeated", Self::Repeated), ("surplus", Self::Surplus)];
}

#[derive(Debug, Clone, PartialEq)]
pub enum Summary {
    Min,
    Max,
    Sum,
    Mean,
    /// For an even number of values, the median is the mean of the middle two.
    Median,
    /// The value at this fraction of the way through the sorted values. The index is rounded half up.
    Quantile(BigDecimal),
}

impl Summary {
    pub const NAMED: [(&str, Self); 5] =
        [("min", Self::Min), ("max", Self::Max), ("sum", Self::Sum), ("mean", Self::Mean), ("median", Self::Median)];

    pub fn at_quantile(share: BigDecimal) -> Self {
        match () {
            () if share == 0 => Self::Min,
            () if share == 1 => Self::Max,
            () if share.double() == 1 => Self::Median,
            () => Self::Quantile(share),
        }
    }
}

/// How well the rows meet the rest of the contract.
#[derive(Debug, Clone)]
pub enum Score {
    /// The share of the rows that are valid.
    Accuracy,
    ViolationRate,
    /// The share of the rows that have a key, even one with a null value, for each of these columns.
    Completeness(Vec<String>),
    /// The mean of accuracy and completeness, on a scale from 0 to 100.
    Overall(Vec<String>),
    /// One column's score: 100 × (the share of rows that meet these rules) × (1 − the share of rows that are valid and
    /// have a null in the column).
    Field(String, Vec<Rule>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Limit {
    Compare(Comparison, BigDecimal),
    /// Both ends belong to the range.
    Range {
        low: BigDecimal,
        high: BigDecimal,
        inside: bool,
    },
}

impl Limit {
    pub fn exactly_zero() -> Self {
        Self::Compare(Comparison::Equal, 0.into())
    }

    pub fn read_range(field: &Field, inside: bool) -> Option<Self> {
        let [one, other] = &field.one_or_many()[..] else {
            return field.refuse(field.expected("two numbers").suggest("write [low, high]"));
        };
        let (low, high) = (one.number(), other.number());
        if low? > high? {
            field.report(
                field.warning("the lower bound is above the upper bound, so the range is empty").suggest("swap them"),
            );
        }
        Some(Self::Range { low: low?.clone(), high: high?.clone(), inside })
    }

    /// Whether the measured number satisfies this limit. `order` compares the measured number with a bound.
    pub fn holds(&self, order: impl Fn(&BigDecimal) -> Ordering) -> bool {
        match self {
            Self::Compare(comparison, value) => comparison.holds(order(value)),
            Self::Range { low, high, inside } => (order(low).is_ge() && order(high).is_le()) == *inside,
        }
    }

    /// Whether zero is the only count that satisfies this limit.
    pub fn allows_only_zero(&self) -> bool {
        matches!(self, Self::Compare(Comparison::Equal | Comparison::AtMost, value) if *value == 0)
    }
}

impl Measure {
    pub fn column(&self) -> Option<&str> {
        match self {
            Self::Failures(rule, _) => rule.column(),
            Self::Keys { columns, .. } if columns.len() == 1 => Some(&columns[0]),
            Self::Summary(column, _) | Self::Score(Score::Field(column, _)) => Some(column),
            _ => None,
        }
    }

    pub fn named_columns(&self) -> Vec<&str> {
        match self {
            Self::Failures(rule, _) => rule.named_columns(),
            Self::Keys { columns, .. } | Self::Score(Score::Completeness(columns) | Score::Overall(columns)) => {
                columns.iter().map(String::as_str).collect()
            }
            Self::Query(query) => query.columns.iter().map(String::as_str).collect(),
            Self::Score(Score::Field(column, rules)) => {
                std::iter::once(column.as_str()).chain(rules.iter().flat_map(Rule::named_columns)).collect()
            }
            other => other.column().into_iter().collect(),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limits: Vec<_> = self.limits.iter().map(ToString::to_string).collect();
        write!(f, "{} {}", self.measure, limits.join(" and "))
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = |unit: &Unit| match unit {
            Unit::Rows => "number",
            Unit::Share => "share",
            Unit::Percent => "percentage",
        };
        match self {
            Self::Rows => f.write_str("the row count"),
            Self::Failures(rule, unit) => write!(f, "the {} of rows that break \"{rule}\"", amount(unit)),
            Self::Keys { columns, count, unit, .. } => {
                write!(
                    f,
                    "the {} of {} values of {}",
                    amount(unit),
                    KeyCount::NAMED[*count as usize].0,
                    columns.join(", ")
                )
            }
            Self::Summary(column, summary) => write!(f, "the {summary} of {column}"),
            Self::Query(query) => write!(f, "({})", query.text),
            Self::Score(Score::Accuracy) => f.write_str("the share of valid rows"),
            Self::Score(Score::ViolationRate) => f.write_str("the share of invalid rows"),
            Self::Score(Score::Completeness(_)) => f.write_str("the share of rows with every required key"),
            Self::Score(Score::Overall(_)) => f.write_str("the overall score"),
            Self::Score(Score::Field(column, _)) => write!(f, "the score of {column}"),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Min => f.write_str("minimum"),
            Self::Max => f.write_str("maximum"),
            Self::Sum => f.write_str("sum"),
            Self::Mean => f.write_str("mean"),
            Self::Median => f.write_str("median"),
            Self::Quantile(share) => write!(f, "{share} quantile"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compare(comparison, value) => write!(f, "{comparison} {}", value.to_plain_string()),
            Self::Range { low, high, inside } => {
                let side = if *inside { "within" } else { "outside" };
                write!(f, "is {side} [{}, {}]", low.to_plain_string(), high.to_plain_string())
            }
        }
    }
}

//! Descriptions of rules in plain words.

use std::fmt;

use bigdecimal::Zero;

use crate::model::values::duration;
use crate::model::{Aggregate, CellTest, Columns, Comparison, Figure, Leeway, Operand, Rule, Statistic, Tolerance};

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cell { column, test, nulls } => match (&**test, nulls.null, nulls.absent) {
                (CellTest::Always, true, false) => write!(f, "{column} is present"),
                (_, false, true) => write!(f, "{column} {test}, or is absent"),
                (CellTest::Always | CellTest::Never, ..) | (_, false, false) => write!(f, "{column} {test}"),
                (_, true, _) => write!(f, "{column} {test}, or is null"),
            },
            Self::Conditions { all, .. } => match &all[..] {
                [only] => write!(f, "{}", only.text),
                several => write!(f, "({})", joined(several.iter().map(|condition| &condition.text), ") AND (")),
            },
            Self::Complete(columns) => write!(f, "rows have no null in {columns}"),
            Self::Distinct { columns, skips_nulls } => {
                write!(f, "rows are distinct in {columns}{}", if *skips_nulls { ", nulls aside" } else { "" })
            }
            Self::Record(_, schema) => write!(f, "rows conform to {schema}"),
            Self::OnlyColumns(_) => f.write_str("rows have only the listed columns"),
            Self::Metric(metric) => metric.fmt(f),
            Self::Order(order) => {
                write!(f, "{} {}", order.column, if order.increasing { "increases" } else { "decreases" })?;
                match &order.leeway {
                    Some(Leeway::Amount(amount)) if amount.is_zero() => f.write_str(" or stays")?,
                    Some(Leeway::Amount(amount)) => write!(f, ", going back by at most {amount}")?,
                    Some(Leeway::Time(length)) => write!(f, ", going back by at most {}", duration::in_words(*length))?,
                    None => {}
                }
                if order.order_by.is_empty() {
                    Ok(())
                } else {
                    write!(f, " in the order of {}", order.order_by.join(", "))
                }
            }
            Self::Outliers(rule) => rule.fmt(f),
            Self::Layout(rule) => rule.fmt(f),
            Self::Aggregate(aggregate) => aggregate.fmt(f),
            Self::Target(target) => target.fmt(f),
            Self::ForeignKey(key) => key.fmt(f),
            Self::Restatement(rule) => rule.fmt(f),
            Self::Change(rule) => rule.fmt(f),
            Self::Feed(rule) => rule.fmt(f),
            Self::File(rule) => rule.fmt(f),
            Self::Schema(_) => f.write_str("the columns match the schema"),
            Self::ColumnExists(column) => write!(f, "{column} exists"),
            Self::ColumnCount { count, inverse } => write!(f, "the column count is {}{count}", not(*inverse)),
            Self::Unrunnable { .. } => f.write_str("a rule that Sluice cannot run"),
        }
    }
}

impl fmt::Display for CellTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Always => f.write_str("is not null"),
            Self::Never => f.write_str("is null"),
            Self::Compare(comparison, operand) => write!(f, "{comparison} {operand}"),
            Self::Range { left, right, inclusive: [from, to], inside } => {
                let (open, close) = (if *from { '[' } else { '(' }, if *to { ']' } else { ')' });
                write!(f, "is {} {open}{left}, {right}{close}", if *inside { "within" } else { "outside" })
            }
            Self::Member { set, inside } => {
                const SHOWN: usize = 12;
                write!(f, "is {}one of [{}", not(!inside), joined(set.iter().take(SHOWN), ", "))?;
                if set.len() > SHOWN { write!(f, " and {} more]", set.len() - SHOWN) } else { f.write_str("]") }
            }
            Self::Pattern { regex, found } => {
                write!(f, "{} {regex}", if *found { "matches" } else { "does not match" })
            }
            Self::Format(spec) => write!(f, "is a valid {}", spec.name),
            Self::MultipleOf(step) => write!(f, "is a multiple of {}", step.to_plain_string()),
            Self::Conforms(schema) => write!(f, "conforms to {schema}"),
            Self::Text(test) => test.fmt(f),
            Self::Length { min: Some(min), max: Some(max) } => write!(f, "has {min} to {max} characters"),
            Self::Length { min: None, max: Some(max) } => write!(f, "has at most {max} characters"),
            Self::Length { min, max: None } => write!(f, "has at least {} characters", min.unwrap_or(0)),
        }
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RowCount { count, tolerance, inverse } => {
                write!(f, "the row count is {}{count}{tolerance}", not(*inverse))
            }
            Self::NullShare { column, share, tolerance } => {
                write!(f, "the share of nulls in {column} is {share}{tolerance}")
            }
            Self::Statistic { column, statistic, comparison, value, tolerance } => {
                write!(f, "the {statistic} of {column} {comparison} {value}{tolerance}")
            }
            Self::Trailer(Figure::Count { .. }) => f.write_str("the row count is the trailer's"),
            Self::Trailer(Figure::Sum(column)) => write!(f, "the sum of {column} is the trailer's"),
            Self::Freshness { column, max_age, .. } => {
                write!(f, "the newest {column} is at most {} old", duration::in_words(*max_age))
            }
        }
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::StandardDeviation => "standard deviation",
        })
    }
}

/// Writes a suffix for the target, such as ` (±5%)`, or nothing if the tolerance is zero.
impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [below, above] = [&self.below, &self.above].map(|side| match side {
            share if *share < 1 && !share.is_zero() => format!("{}%", (share * 100_u8).normalized().to_plain_string()),
            amount => amount.to_string(),
        });
        match () {
            () if *self == Self::default() => Ok(()),
            () if below == above => write!(f, " (±{above})"),
            () => write!(f, " (-{below}, +{above})"),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Greater => "is greater than",
            Self::AtLeast => "is at least",
            Self::Less => "is less than",
            Self::AtMost => "is at most",
            Self::Equal => "equals",
            Self::NotEqual => "differs from",
        })
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(literal) => literal.fmt(f),
            Self::Column(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("their columns"),
            Self::Named(names) => f.write_str(&names.join(", ")),
        }
    }
}

impl Rule {
    /// What a brief's `{value}` stands for.
    pub(crate) fn value_in_words(&self) -> Option<String> {
        let bare = |operand: &Operand| match operand {
            Operand::Value(literal) => literal.text.clone(),
            Operand::Column(name) => name.clone(),
        };
        Some(match self {
            Self::Cell { test, .. } => match &**test {
                CellTest::Compare(_, operand) => bare(operand),
                CellTest::Range { left, right, .. } => format!("({}, {})", bare(left), bare(right)),
                CellTest::Member { set, .. } => joined(set.iter().map(|member| &member.text), ", "),
                CellTest::Pattern { regex, .. } => regex.to_string(),
                CellTest::Format(spec) => spec.name.clone(),
                CellTest::Length { .. } | CellTest::Text(_) => test.to_string(),
                CellTest::MultipleOf(step) => step.to_plain_string(),
                CellTest::Conforms(schema) => schema.to_string(),
                CellTest::Always | CellTest::Never => return None,
            },
            Self::Conditions { .. } => self.to_string(),
            Self::Aggregate(Aggregate::RowCount { count, .. }) | Self::ColumnCount { count, .. } => count.to_string(),
            Self::Aggregate(Aggregate::NullShare { share, .. }) => share.to_string(),
            Self::Aggregate(Aggregate::Statistic { value, .. }) => value.to_string(),
            Self::Aggregate(Aggregate::Freshness { max_age, .. }) => duration::in_words(*max_age),
            _ => return None,
        })
    }
}

fn not(negated: bool) -> &'static str {
    if negated { "not " } else { "" }
}

fn joined<T: ToString>(items: impl Iterator<Item = T>, separator: &str) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

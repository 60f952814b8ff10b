//! The primitives that every step lowers to. The engine knows only these.

use std::cmp::Ordering;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use chrono::TimeDelta;
use regex::Regex;

use super::json_schema::JsonSchema;
use super::layout::LayoutRule;
use super::outliers::OutlierRule;
use super::stateful::{FeedRule, ForeignKey, LikeHistory, Restatement, ValueChange};
use super::target::{ScoreName, Target};
use super::text::TextTest;
use crate::model::spec::Spec;
use crate::model::sql::SqlCondition;
use crate::model::values::iso8601::Stamp;
use crate::model::{Figure, Limit, Literal, Measure, Metric, SchemaRule, Tz};

#[derive(Debug, Clone)]
pub enum Rule {
    /// Each present value of a column passes a test.
    Cell {
        column: String,
        test: Arc<CellTest>,
        nulls: NullPolicy,
    },
    /// Each row meets every condition. `nulls_pass` decides the result when a condition evaluates to SQL's unknown.
    Conditions {
        all: Vec<SqlCondition>,
        nulls_pass: bool,
    },
    /// No cell of these columns is null.
    Complete(Columns),
    /// No two rows have the same values in these columns, and every duplicate fails, including the first. Nulls equal
    /// each other, unless `skips_nulls` leaves out the keys that contain one.
    Distinct {
        columns: Columns,
        skips_nulls: bool,
    },
    /// These cells of each row, taken as a JSON object, conform to a schema.
    Record(Columns, Arc<JsonSchema>),
    /// No record has a key outside these columns. In a table, no row has a value outside them.
    OnlyColumns(Vec<String>),
    Order(OrderRule),
    /// Nulls pass, while NaN and the infinities fail.
    Outliers(OutlierRule),
    ForeignKey(ForeignKey),
    Restatement(Box<Restatement>),
    Change(Box<ValueChange>),
    Feed(FeedRule),
    File(super::file_rule::FileRule),
    Metric(Metric),
    Aggregate(Aggregate),
    Target(Target),
    Schema(SchemaRule),
    Layout(LayoutRule),
    ColumnExists(String),
    ColumnCount {
        count: u64,
        inverse: bool,
    },
    /// A rule that was understood but cannot be run. It is reported as not evaluated.
    Unrunnable {
        reason: String,
        for_another_engine: bool,
        /// The rule's source text, which lets a diff detect that the rule changed.
        written: String,
    },
}

/// Which kinds of missing value pass a cell test.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NullPolicy {
    pub null: bool,
    /// Whether a key that is absent from a record passes. An empty cell in a table could be null or absent, so it
    /// passes if either does.
    pub absent: bool,
    /// Whether NaN passes comparisons and ranges.
    pub nan: bool,
}

impl NullPolicy {
    /// The policy of SQL constraints and JSON Schema: nulls and absent keys pass, while NaN counts as a value that
    /// satisfies no bound.
    pub const VALUES_ONLY: Self = Self { null: true, absent: true, nan: false };

    pub const fn all(pass: bool) -> Self {
        Self { null: pass, absent: pass, nan: pass }
    }
}

#[derive(Debug, Clone)]
pub enum CellTest {
    /// Passes every value, leaving the check to its null policy.
    Always,
    Never,
    /// NaN is neither above nor below anything, so here and in a range it follows the null policy.
    Compare(Comparison, Operand),
    Range {
        left: Operand,
        right: Operand,
        inclusive: [bool; 2],
        inside: bool,
    },
    Member {
        set: Vec<Literal>,
        inside: bool,
    },
    Pattern {
        regex: Regex,
        found: bool,
    },
    Format(Spec),
    /// The text's length in code points lies in this range, both ends included.
    Length {
        min: Option<u64>,
        max: Option<u64>,
    },
    /// The value is a multiple of this number. A float is read as its shortest decimal form, so that 4.35 is a multiple
    /// of 0.01.
    MultipleOf(BigDecimal),
    Conforms(JsonSchema),
    Text(TextTest),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand {
    Value(Literal),
    Column(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Greater,
    AtLeast,
    Less,
    AtMost,
    Equal,
    NotEqual,
}

impl Comparison {
    pub const NAMED: [(&str, Self); 6] = [
        ("gt", Self::Greater),
        ("ge", Self::AtLeast),
        ("lt", Self::Less),
        ("le", Self::AtMost),
        ("eq", Self::Equal),
        ("ne", Self::NotEqual),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Greater => "gt",
            Self::AtLeast => "ge",
            Self::Less => "lt",
            Self::AtMost => "le",
            Self::Equal => "eq",
            Self::NotEqual => "ne",
        }
    }
    pub fn sign(self) -> &'static str {
        match self {
            Self::Greater => ">",
            Self::AtLeast => ">=",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Equal => "=",
            Self::NotEqual => "<>",
        }
    }

    #[inline]
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
        }
    }

    /// The same comparison with its sides swapped.
    #[must_use]
    pub fn mirrored(self) -> Self {
        match self {
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            symmetric => symmetric,
        }
    }

    pub fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Columns {
    All,
    Named(Vec<String>),
}

/// Each value is greater, or for a decreasing order less, than the previous non-null value.
#[derive(Debug, Clone)]
pub struct OrderRule {
    pub column: String,
    pub increasing: bool,
    /// If a leeway is set, even one of zero, a repeated value passes.
    pub leeway: Option<Leeway>,
    pub order_by: Vec<String>,
    pub nulls_pass: bool,
}

/// How far a value may move the wrong way.
#[derive(Debug, Clone)]
pub enum Leeway {
    /// An amount in the column's own unit: days for dates, and seconds for datetimes and times.
    Amount(BigDecimal),
    Time(TimeDelta),
}

/// A rule that computes one number over all the rows and checks it against a bound.
#[derive(Debug, Clone)]
pub enum Aggregate {
    RowCount {
        count: u64,
        tolerance: Tolerance,
        inverse: bool,
    },
    NullShare {
        column: String,
        share: f64,
        tolerance: Tolerance,
    },
    Statistic {
        column: String,
        statistic: Statistic,
        comparison: Comparison,
        value: BigDecimal,
        tolerance: Tolerance,
    },
    Freshness {
        column: String,
        max_age: TimeDelta,
        reference: Option<Stamp>,
        zone: Option<Tz>,
    },
    /// The number must equal the one that the batch's trailer line states.
    Trailer(Figure),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    Sum,
    Mean,
    /// The sample standard deviation, which divides by n − 1.
    StandardDeviation,
}

/// The allowed deviation on each side of a target. A value below 1 is a fraction of the target, and a value from 1 up
/// is an absolute amount.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tolerance {
    pub below: BigDecimal,
    pub above: BigDecimal,
}

impl Tolerance {
    /// The range of counts within the tolerance of `target`. Fractions are multiplied as floats and truncated, as in
    /// Pointblank.
    pub fn counts_around(&self, target: u64) -> std::ops::RangeInclusive<u64> {
        let slack = |side: &BigDecimal| match crate::model::nearest_f64(side) {
            share if share < 1.0 => (share * target as f64) as u64,
            count => count as u64,
        };
        target.saturating_sub(slack(&self.below))..=target.saturating_add(slack(&self.above))
    }

    /// The lowest and highest number within the tolerance of `target`.
    pub fn numbers_around(&self, target: &BigDecimal) -> (BigDecimal, BigDecimal) {
        let slack = |side: &BigDecimal| if *side < 1 { side * target.abs() } else { side.clone() };
        (target - slack(&self.below), target + slack(&self.above))
    }
}

impl CellTest {
    pub fn operands(&self) -> Vec<&Operand> {
        match self {
            Self::Compare(_, operand) => vec![operand],
            Self::Range { left, right, .. } => vec![left, right],
            _ => Vec::new(),
        }
    }
}

impl Aggregate {
    pub fn column(&self) -> Option<&str> {
        match self {
            Self::RowCount { .. } | Self::Trailer(Figure::Count { .. }) => None,
            Self::Trailer(Figure::Sum(column))
            | Self::NullShare { column, .. }
            | Self::Statistic { column, .. }
            | Self::Freshness { column, .. } => Some(column),
        }
    }
}

impl Rule {
    pub fn cell(column: impl Into<String>, test: CellTest, nulls: NullPolicy) -> Self {
        Self::Cell { column: column.into(), test: Arc::new(test), nulls }
    }

    pub fn not_null(column: impl Into<String>) -> Self {
        Self::cell(column, CellTest::Always, NullPolicy::all(false))
    }

    /// A uniqueness rule on `columns`. As in SQL, keys that contain a null never collide.
    pub fn unique(columns: Vec<String>) -> Self {
        Self::Distinct { columns: Columns::Named(columns), skips_nulls: true }
    }

    pub fn metric(measure: Measure, limits: Vec<Limit>) -> Self {
        Self::Metric(Metric { measure, limits })
    }

    pub fn unrunnable(reason: impl Into<String>) -> Self {
        Self::Unrunnable { reason: reason.into(), for_another_engine: false, written: String::new() }
    }

    pub fn measure(&self) -> Option<&Measure> {
        match self {
            Self::Metric(metric) => Some(&metric.measure),
            _ => None,
        }
    }

    /// For a metric that counts failures, returns the row rule that it counts. For any other rule, returns `self`.
    pub fn innermost(&self) -> &Self {
        match self.measure() {
            Some(Measure::Failures(rule, _)) => rule,
            _ => self,
        }
    }

    /// Whether the rule is about which columns there are, and their types.
    pub fn checks_shape(&self) -> bool {
        matches!(self, Self::Schema(_) | Self::Layout(_) | Self::ColumnExists(_) | Self::ColumnCount { .. })
    }

    /// Whether the rule gives a result for each row, instead of one result for the whole table.
    pub fn checks_rows(&self) -> bool {
        matches!(
            self,
            Self::Cell { .. }
                | Self::Conditions { .. }
                | Self::Complete(_)
                | Self::Distinct { .. }
                | Self::Record(..)
                | Self::OnlyColumns(_)
                | Self::Order(_)
                | Self::Outliers(_)
                | Self::ForeignKey(_)
                | Self::Restatement(_)
                | Self::Change(_)
        )
    }

    /// Whether the rule needs a reference table or the feed's history.
    pub fn needs_prior_state(&self) -> bool {
        match self.innermost() {
            Self::ForeignKey(key) => key.reference.is_some(),
            other => other.reads_history(),
        }
    }

    pub fn as_like_history(&self) -> Option<&LikeHistory> {
        if let Self::Feed(FeedRule::LikeHistory(rule)) = self { Some(rule) } else { None }
    }

    pub fn reads_history(&self) -> bool {
        matches!(self.innermost(), Self::Restatement(_) | Self::Change(_) | Self::Feed(_))
    }

    /// The id under which the rule stores each accepted delivery's values, if it does.
    pub fn memory(&self) -> Option<String> {
        match self.innermost() {
            Self::Restatement(rule) => Some(rule.memory()),
            Self::Change(rule) => Some(rule.memory()),
            _ => None,
        }
    }

    /// Whether the rule's observed number is computed from cell values, and so could reveal them.
    pub fn reveals_values(&self) -> bool {
        use crate::model::{Figure, Measure, Metric};
        matches!(
            self,
            Self::Aggregate(Aggregate::Statistic { .. } | Aggregate::Trailer(Figure::Sum(_)))
                | Self::Metric(Metric { measure: Measure::Summary(..) | Measure::Query(_), .. })
        )
    }

    pub fn counts_rows(&self) -> bool {
        matches!(self, Self::Aggregate(Aggregate::RowCount { .. })) || matches!(self.measure(), Some(Measure::Rows))
    }

    /// Whether the rule treats an absent key differently from a null value.
    pub fn distinguishes_absent_from_null(&self) -> bool {
        match self.innermost() {
            Self::Cell { nulls, .. } => nulls.null != nulls.absent,
            Self::Record(..) | Self::OnlyColumns(_) => true,
            other => matches!(other.measure(), Some(Measure::Score(_))),
        }
    }

    /// The one column that the rule is about, if there is one.
    pub fn column(&self) -> Option<&str> {
        match self {
            Self::Cell { column, .. } | Self::ColumnExists(column) | Self::Order(OrderRule { column, .. }) => {
                Some(column)
            }
            Self::ForeignKey(ForeignKey { columns, .. }) if columns.len() == 1 => Some(&columns[0]),
            Self::Restatement(rule) => Some(&rule.column),
            Self::Change(rule) => Some(&rule.column),
            Self::Outliers(rule) => Some(&rule.column),
            Self::Layout(rule) => rule.column(),
            Self::Aggregate(aggregate) => aggregate.column(),
            Self::Metric(metric) => metric.measure.column(),
            Self::Target(Target { score: ScoreName::Column(column), .. }) => Some(column),
            _ => None,
        }
    }

    /// The columns that the rule names without reading their cells.
    pub fn named_headings(&self) -> Vec<&str> {
        match self {
            Self::ColumnExists(name) => vec![name],
            Self::Layout(rule) => rule.names(),
            _ => Vec::new(),
        }
    }

    /// Whether a row's result depends on other rows in such a way that testing more rows can remove a failure.
    pub fn is_relative(&self) -> bool {
        matches!(self, Self::Order(_) | Self::Outliers(_))
    }

    pub fn reads_all_columns(&self) -> bool {
        matches!(
            self.innermost(),
            Self::Complete(Columns::All)
                | Self::Distinct { columns: Columns::All, .. }
                | Self::Record(Columns::All, _)
                | Self::OnlyColumns(_)
                | Self::Feed(FeedRule::LikeHistory(LikeHistory { columns: None, .. }))
        )
    }

    /// The columns that the rule names and whose cells it reads, its own column first.
    pub fn named_columns(&self) -> Vec<&str> {
        fn strs(names: &[String]) -> impl Iterator<Item = &str> {
            names.iter().map(String::as_str)
        }
        match self {
            Self::Cell { column, test, .. } => {
                let others = test.operands().into_iter().filter_map(|operand| match operand {
                    Operand::Column(name) => Some(name.as_str()),
                    Operand::Value(_) => None,
                });
                std::iter::once(column.as_str()).chain(others).collect()
            }
            Self::Conditions { all, .. } => all.iter().flat_map(|condition| strs(&condition.columns)).collect(),
            Self::Complete(Columns::Named(names))
            | Self::Distinct { columns: Columns::Named(names), .. }
            | Self::Record(Columns::Named(names), _) => strs(names).collect(),
            Self::ForeignKey(key) => strs(&key.columns).collect(),
            Self::Restatement(rule) => {
                let conditions =
                    rule.final_when.iter().chain(&rule.restated_when).flat_map(|condition| strs(&condition.columns));
                std::iter::once(rule.column.as_str()).chain(strs(&rule.key)).chain(conditions).collect()
            }
            Self::Change(rule) => std::iter::once(rule.column.as_str()).chain(strs(&rule.key)).collect(),
            Self::Feed(FeedRule::LikeHistory(rule)) => rule.columns.iter().flat_map(|names| strs(names)).collect(),
            Self::Metric(metric) => metric.measure.named_columns(),
            Self::Order(order) => std::iter::once(order.column.as_str()).chain(strs(&order.order_by)).collect(),
            Self::Aggregate(_) | Self::Target(_) | Self::Outliers(_) | Self::Layout(LayoutRule::Type { .. }) => {
                self.column().into_iter().collect()
            }
            _ => Vec::new(),
        }
    }
}

//! A bound query. Each `SELECT` reads one table, so its plan is a chain of steps.

use super::Type;
use super::tree::{Expr, Kind};
use super::value::Numeric;

#[derive(Debug, Clone)]
pub struct BoundQuery {
    /// The subqueries, and then the query itself.
    pub plans: Vec<Plan>,
    /// The type of its first column, which is all that the last plan gives.
    pub ty: Type,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub source: Source,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone)]
pub enum Source {
    /// The columns that the plan reads, by their places among those that the query was bound to.
    Batch(Vec<usize>),
    /// For a `SELECT` without `FROM`.
    OneRow,
}

/// Only the first two evaluate expressions. The others name columns of their input.
#[derive(Debug, Clone)]
pub enum Step {
    Filter(Expr),
    Project(Vec<Expr>),
    Group(Grouping),
    /// Adds a column for each call.
    Window(Vec<Call<Window>>),
    /// With `keep`, only so many of the first rows are needed.
    Sort {
        keys: Vec<(usize, Direction)>,
        keep: Option<usize>,
    },
    Limit {
        offset: usize,
        count: Option<usize>,
    },
}

/// Gives the keys and then the aggregates, in one row for each group. Without keys, there is always one group.
#[derive(Debug, Clone)]
pub struct Grouping {
    pub keys: Vec<usize>,
    pub aggregates: Vec<Call<Aggregate>>,
}

#[derive(Debug, Clone)]
pub struct Call<F> {
    pub function: F,
    pub inputs: Vec<usize>,
    pub ty: Type,
}

/// It skips each row in which an argument is null.
#[derive(Debug, Clone, PartialEq)]
pub struct Aggregate {
    pub function: AggregateFunction,
    pub is_distinct: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum AggregateFunction {
    Count,
    Sum,
    Average,
    Min,
    Max,
    Variance,
    StandardDeviation,
    PopulationCovariance,
    SampleCovariance,
    Correlation,
    /// PostgreSQL's `percentile_cont` if it `interpolates`, and else its `percentile_disc`.
    Quantile {
        share: Numeric,
        interpolates: bool,
    },
}

impl Aggregate {
    /// Whether it has to remember values, and not only a running total.
    pub fn keeps_values(&self) -> bool {
        self.is_distinct || matches!(self.function, AggregateFunction::Quantile { .. })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub function: WindowFunction,
    pub partition_keys: usize,
    pub order: Vec<Direction>,
    pub frame: [FrameBound; 2],
}

#[derive(Debug, Clone, PartialEq)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    /// The arguments are the value, the offset and the default.
    Lag,
    Lead,
    FirstValue,
    LastValue,
    Aggregate(Aggregate),
}

/// The first or the last row of a window's frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameBound {
    /// The first or last row of the partition.
    Unbounded,
    /// The first or last of the current row's peers, which are the rows that sort like it.
    Peers,
    /// So many rows after the current one.
    Rows(i64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Direction {
    pub is_descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subquery {
    /// Its place among the query's plans.
    pub plan: usize,
    pub kind: SubqueryKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SubqueryKind {
    Scalar,
    Exists,
    In,
}

impl Step {
    /// Whether it needs a subquery's result, or a value from an enclosing query.
    pub fn depends_on_other_plans(&self) -> bool {
        let depends = |expr: &Expr| expr.contains(|kind| matches!(kind, Kind::Subquery(_) | Kind::Parameter(_)));
        match self {
            Self::Filter(condition) => depends(condition),
            Self::Project(outputs) => outputs.iter().any(depends),
            _ => false,
        }
    }
}

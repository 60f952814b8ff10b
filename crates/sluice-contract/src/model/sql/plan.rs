//! A bound query. Each `SELECT` reads one table, so its plan is a chain of steps.

use super::Type;
use super::tree::{Expr, Kind};
use super::value::Numeric;

#[derive(Debug, Clone)]
pub struct BoundQuery {
    /// The subqueries, and then the query itself.
    pub plans: Vec<Plan>,
    /// The type of the query's first column, which is the only column that the last plan returns.
    pub ty: Type,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub source: Source,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone)]
pub enum Source {
    /// The columns that the plan reads, as indexes into the columns that the query was bound to.
    Batch(Vec<usize>),
    /// A single row without columns, for a `SELECT` without `FROM`.
    OneRow,
}

/// One step of a plan. Only `Filter` and `Project` evaluate expressions. The others refer to input columns by index.
#[derive(Debug, Clone)]
pub enum Step {
    Filter(Expr),
    Project(Vec<Expr>),
    Group(Grouping),
    /// Adds a column for each call.
    Window(Vec<Call<Window>>),
    /// Sorts the rows. If `keep` is set, only that many leading rows are needed.
    Sort {
        keys: Vec<(usize, Direction)>,
        keep: Option<usize>,
    },
    Limit {
        offset: usize,
        count: Option<usize>,
    },
}

/// A grouping step, which returns one row for each group: the keys and then the aggregates. Without keys, there is
/// always one group.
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

/// An aggregate, which skips each row in which an argument is null.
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
    Quantile { share: Numeric, method: QuantileMethod },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuantileMethod {
    /// PostgreSQL's `percentile_cont`.
    Continuous,
    /// PostgreSQL's `percentile_disc`.
    Discrete,
    /// NumPy's `nearest`, which rounds the index half to even.
    Nearest,
}

impl Aggregate {
    /// Whether the aggregate has to store its input values, not only a running total.
    pub fn stores_values(&self) -> bool {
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
    /// An offset in rows from the current row. A negative offset points to an earlier row.
    Rows(i64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Direction {
    pub is_descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subquery {
    /// The index of the subquery's plan in [`BoundQuery::plans`].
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
    /// Whether the step needs a subquery's result, or a value from an enclosing query.
    pub fn depends_on_other_plans(&self) -> bool {
        let depends = |expr: &Expr| expr.contains(|kind| matches!(kind, Kind::Subquery(_) | Kind::Parameter(_)));
        match self {
            Self::Filter(condition) => depends(condition),
            Self::Project(outputs) => outputs.iter().any(depends),
            _ => false,
        }
    }
}

//! Evaluates an expression on one slice of rows at a time, so that neither a large expression nor long texts can
//! exhaust memory.

use std::cell::Cell;

use sluice_contract::model::Comparison;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::tree::{Expr, Function, Kind};
use sluice_contract::model::sql::value::{SqlError, SqlResult, Value};

use super::query::{Halt, QueryRun};
use super::strict::StrictCall;
use super::vector::{Builder, Data, Rows, Vector};
use super::{cast, choice, compare, dates, logic, numbers, text};
use crate::kernel::Pattern;

/// The target number of cells in a slice, counted over all nodes of the expression.
const CELLS_PER_SLICE: usize = 1 << 17;
/// When a slice builds more text than this, it is cut in half.
const TEXT_BYTES_PER_SLICE: usize = 4 << 20;
/// When one row builds more than this, it has an error.
const TEXT_BYTES_PER_ROW: usize = 128 << 20;

/// The inputs of an expression other than its rows.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub parameters: &'a [Vector],
    /// The running query, which executes the expression's subqueries.
    pub run: Option<&'a QueryRun<'a>>,
    /// Optimized forms of the expression's patterns, supplied when the expression is evaluated often.
    pub patterns: &'a [Pattern<'static>],
}

impl Context<'_> {
    /// Calls `take` with each slice of `rows` and the values of `exprs` for that slice.
    pub fn project(
        self,
        exprs: &[Expr],
        rows: &Rows,
        mut take: impl FnMut(&Rows, Rows) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let nodes = exprs.iter().map(Expr::size).sum::<usize>().max(1);
        let (mut first, mut max_rows) = (0, (CELLS_PER_SLICE / nodes).clamp(64, 8192) / 64 * 64);
        while first < rows.len {
            let slice = rows.sliced(first, max_rows.min(rows.len - first));
            let budget = TextBudget::new(if slice.len == 1 { TEXT_BYTES_PER_ROW } else { TEXT_BYTES_PER_SLICE });
            let evaluator = Evaluator { context: self, rows: &slice, budget: &budget };
            let columns = exprs.iter().map(|expr| evaluator.evaluate(expr)).collect::<Result<_, _>>()?;
            if budget.is_exceeded.get() && slice.len > 1 {
                max_rows = slice.len / 2;
                continue;
            }
            first += slice.len;
            take(&slice, Rows { len: slice.len, columns })?;
        }
        Ok(())
    }
}

/// The bytes of text that may still be built. Once the budget is exceeded, every further request fails.
pub struct TextBudget {
    bytes: Cell<usize>,
    is_exceeded: Cell<bool>,
}

impl TextBudget {
    fn new(bytes: usize) -> Self {
        Self { bytes: bytes.into(), is_exceeded: false.into() }
    }

    /// Fails if `bytes` do not fit. A function whose result can be far longer than its arguments calls this before it
    /// builds the result.
    #[inline]
    pub fn check(&self, bytes: usize) -> SqlResult<()> {
        if bytes > self.bytes.get() {
            self.is_exceeded.set(true);
        }
        if self.is_exceeded.get() { Err(SqlError::TextTooLong) } else { Ok(()) }
    }

    #[inline]
    pub fn spend(&self, bytes: usize) -> SqlResult<()> {
        self.check(bytes).map(|()| self.bytes.set(self.bytes.get() - bytes))
    }

    /// Charges the texts of `result` to the budget. Shared texts take no memory yet, but a later step may copy them.
    fn charge_for(&self, result: Vector) -> Vector {
        if let Data::Texts(texts) = &result.data {
            let _ = self.spend(texts.total_bytes_len());
        }
        result
    }

    /// Builds a vector by calling `cell` for each row, and charges its texts to the budget.
    pub fn collect<'v>(&self, ty: Type, rows: usize, mut cell: impl FnMut(usize) -> SqlResult<Value<'v>>) -> Vector {
        let mut builder = Builder::of(ty);
        let charged = |value: Value<'v>| {
            if let Value::Text(text) = &value { self.spend(text.len()).map(|()| value) } else { Ok(value) }
        };
        (0..rows).for_each(|row| _ = builder.push(cell(row).and_then(charged)));
        builder.finish()
    }
}

struct Evaluator<'a> {
    context: Context<'a>,
    rows: &'a Rows,
    budget: &'a TextBudget,
}

impl Evaluator<'_> {
    /// Every branch is evaluated for every row. The errors of a branch that is not taken are then discarded.
    fn evaluate(&self, expr: &Expr) -> Result<Vector, Halt> {
        let args = expr.args.iter().map(|arg| self.evaluate(arg)).collect::<Result<Vec<_>, _>>()?;
        self.apply(expr, &args)
    }

    #[inline(never)]
    fn apply(&self, expr: &Expr, args: &[Vector]) -> Result<Vector, Halt> {
        let rows = args.iter().map(Vector::len).max().unwrap_or(1);
        let strict = || StrictCall::new(expr, args, rows, self.budget);
        Ok(match &expr.kind {
            Kind::Column(index) => self.rows.columns[*index].clone(),
            Kind::Parameter(index) => self.context.parameters[*index].clone(),
            Kind::Constant(value) => Vector::constant(expr.ty, value),
            Kind::Utc => args[0].clone(),
            Kind::Call(function) => strict().apply(|strict| match function {
                Function::Arithmetic(operator) => numbers::arithmetic(*operator, strict),
                Function::Math(math) => numbers::math(*math, strict),
                Function::Text(function) => text::apply(*function, strict),
                Function::Temporal(function) => dates::apply(*function, strict),
                Function::Matches(pattern) => text::matches(pattern, self.context.patterns, strict),
                Function::MatchesColumn(options) => text::matches_column(*options, strict),
            }),
            Kind::Cast { modifier, is_try } => strict().apply(|strict| cast::convert(*modifier, *is_try, strict)),
            Kind::Compare(comparison) if let Some(side) = expr.tested_for_nan() => {
                logic::is_nan(&args[side], *comparison == Comparison::Equal)
            }
            Kind::Compare(comparison) => strict().booleans(compare::compare(*comparison, &args[0], &args[1], rows)),
            Kind::In(values) => strict().booleans(compare::is_in(&args[0], values, expr.args[0].ty)),
            Kind::Not => strict().booleans(!&args[0].true_rows(rows)),
            Kind::And => logic::and_or(args, rows, false),
            Kind::Or => logic::and_or(args, rows, true),
            Kind::IsNull => logic::never_unknown(args, !&args[0].present(rows)),
            Kind::IsDistinct => logic::never_unknown(args, compare::is_distinct(&args[0], &args[1], rows)),
            Kind::Case => self.budget.charge_for(choice::case(args, rows)),
            Kind::Coalesce => self.budget.charge_for(choice::coalesce(args, rows)),
            Kind::Extreme(comparison) => self.budget.charge_for(choice::extreme(*comparison, args)),
            Kind::Concat => StrictCall::strict_in_first(expr, args, rows, self.budget).apply(text::concat),
            Kind::Subquery(subquery) => {
                let run = self.context.run.expect("a step with a subquery runs after the pass");
                run.subquery(*subquery, expr.ty, args, rows, self.budget)?
            }
            Kind::Aggregate(_) | Kind::Window(_) => unreachable!("the binder has made a step of it"),
        })
    }
}

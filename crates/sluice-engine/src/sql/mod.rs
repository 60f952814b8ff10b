//! Evaluates bound SQL on Polars' arrays.
//!
//! Comparisons, logic and conditional expressions use Polars' own kernels. Arithmetic, casts and functions do not,
//! because Polars' versions wrap around, round, or give null where SQL has an error. Here an error belongs to one row,
//! so that a guard such as `CASE` can discard it.

mod cast;
mod choice;
mod compare;
mod dates;
mod evaluate;
mod fractions;
mod logic;
mod numbers;
pub mod query;
pub mod series;
mod strict;
mod text;
pub mod vector;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::{Bitmap, MutableBitmap};
use sluice_contract::model::sql::bind::{self, Input};
use sluice_contract::model::sql::tree::{Expr, Function, Kind};
use sluice_contract::model::sql::value::SqlErrors;
use sluice_contract::model::sql::{SqlCondition, SqlProblem, Type};

use crate::columns::Columns;
use crate::kernel::Pattern;
use crate::values::frame::Frame;
use evaluate::Context;
use vector::{Rows, Vector};

/// A SQL condition that is bound to the columns of a batch.
pub struct Condition {
    pub expr: Expr,
    /// The index in the batch of each `Column` of the expression.
    pub places: Vec<usize>,
    /// For each column, whether the expression only tests it for null, so that its values need no conversion.
    is_only_null_tested: Vec<bool>,
    patterns: Vec<Pattern<'static>>,
}

/// The rows for which a condition is true, is null, or has an error. A row that was not requested is in none of them.
pub struct ConditionResult {
    pub holds: Bitmap,
    pub unknown: Bitmap,
    pub errors: Bitmap,
}

impl ConditionResult {
    /// Returns the rows that pass a check. A row with an error never passes.
    pub fn passing(self, nulls_pass: bool) -> Bitmap {
        if nulls_pass { &self.holds | &self.unknown } else { self.holds }
    }

    /// Returns the rows that a `when` condition selects. Rows with an error are included, so that they do not escape
    /// their check.
    pub fn picked(self) -> Bitmap {
        &self.holds | &self.errors
    }
}

/// Binds SQL to the batch's columns whose indexes are in `places`. The error says why the SQL cannot run.
pub fn bind_to<T>(
    places: &[usize],
    columns: &Columns,
    times: bind::Times,
    bind: impl FnOnce(Input) -> Result<T, SqlProblem>,
) -> Result<T, String> {
    columns.reject_json_columns(places)?;
    let typed: Vec<_> =
        places.iter().map(|&index| (columns.name(index), Type::of_column(columns.kind(index)))).collect();
    bind(Input { columns: &typed, times }).map_err(|problem| format!("{}; {}", problem.message, problem.suggestion))
}

fn patterns_of(expr: &Expr) -> Vec<Pattern<'static>> {
    let own = if let Kind::Call(Function::Matches(pattern)) = &expr.kind {
        Some(Pattern::owning(pattern.0.clone()))
    } else {
        None
    };
    expr.args.iter().flat_map(patterns_of).chain(own).collect()
}

impl Condition {
    pub fn bind(condition: &SqlCondition, columns: &Columns, times: bind::Times) -> Result<Self, String> {
        let places = columns.require_all(condition.columns.iter().map(String::as_str).collect())?;
        let expr = bind_to(&places, columns, times, |input| bind::condition(&condition.syntax, input))?;
        let is_only_null_tested = |column: usize| {
            let is_column = |node: &Expr| node.kind == Kind::Column(column);
            let is_tested = |node: &Expr| node.kind == Kind::IsNull && is_column(&node.args[0]);
            expr.count(&is_column) == expr.count(&is_tested)
        };
        Ok(Self {
            is_only_null_tested: (0..places.len()).map(is_only_null_tested).collect(),
            patterns: patterns_of(&expr),
            expr,
            places,
        })
    }

    pub fn reads(&self, column: usize) -> bool {
        self.places.contains(&column)
    }

    /// Evaluates the condition for `rows`. The kinds of error among them are recorded in the frame, for the check's
    /// reason.
    pub fn answers(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<ConditionResult> {
        let column = |(index, is_only_null_tested): (&usize, &bool)| {
            let series = frame.operand(*index)?;
            if *is_only_null_tested && !series.dtype().is_float() {
                return Ok(Vector::from_presence(frame.present(*index)?));
            }
            series::to_vector(series)
        };
        let columns = self.places.iter().zip(&self.is_only_null_tested).map(column).collect::<PolarsResult<_>>()?;
        let mut answers = [(); 3].map(|()| MutableBitmap::with_capacity(rows.len()));
        let mut errors = SqlErrors::default();
        let take = |_: &Rows, result: Rows| {
            let (first, vector) = (answers[0].len(), &result.columns[0]);
            let (holds, failed) = (vector.true_rows(result.len), vector.failed(result.len));
            let requested = failed.true_idx_iter().filter(|row| rows.get_bit(first + row));
            errors = errors | requested.filter_map(|row| vector.error(row)).collect();
            let unknown = !&(&vector.present(result.len) | &failed);
            answers.iter_mut().zip([holds, unknown, failed]).for_each(|(all, more)| all.extend_from_bitmap(&more));
            Ok(())
        };
        Context { patterns: &self.patterns, ..Context::default() }
            .project(std::slice::from_ref(&self.expr), &Rows { len: rows.len(), columns }, take)
            .expect("only a subquery can halt an expression");
        frame.record_sql_errors(errors);
        let [holds, unknown, errors] = answers.map(|answer| &answer.freeze() & rows);
        Ok(ConditionResult { holds, unknown, errors })
    }
}

//! SQL queries that cannot be worked out chunk by chunk. Their columns are held in memory, up to a budget.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use chrono::{DateTime, Utc};
use polars::prelude::*;
use polars::sql::SQLContext;
use polars_arrow::bitmap::Bitmap;
use sqlparser::ast::visit_expressions_mut;

use super::metric::{Figure, Lack};
use crate::contract::ColumnType;
use crate::contract::query::{SqlQuery, TABLE};
use crate::contract::sql::{SqlCondition, function_name};
use crate::engine::columns::Columns;
use crate::engine::frame::Frame;
use crate::engine::spill::Budget;
use crate::input::{cell_text, polars_unit};

/// So that a query of no column still has its rows to count.
const FILLER: &str = "#row";

pub struct QueryKernel {
    text: String,
    inputs: Vec<(usize, Field)>,
}

pub struct HeldRows {
    chunks: Vec<DataFrame>,
    /// None once the budget is spent.
    bytes_left: Option<usize>,
}

impl HeldRows {
    pub fn within(budget: &Budget) -> Self {
        Self { chunks: Vec::new(), bytes_left: Some(budget.bytes) }
    }

    pub fn add(&mut self, chunk: DataFrame) {
        // By the values alone, since the room that they take depends on the chunking.
        let text_bytes =
            |column: &Column| column.try_str().map_or(0, |texts| texts.iter().flatten().map(str::len).sum());
        let bytes: usize = chunk.columns().iter().skip(1).map(|column| 16 * column.len() + text_bytes(column)).sum();
        self.bytes_left = self.bytes_left.and_then(|left| left.checked_sub(bytes));
        if self.bytes_left.is_some() { self.chunks.push(chunk) } else { self.chunks.clear() }
    }
}

impl QueryKernel {
    pub fn bind(query: &SqlQuery, read: &[usize], columns: &Columns, as_of: DateTime<Utc>) -> Result<Self, String> {
        columns.refuse_json(read)?;
        let attempt = |widens: bool| {
            let input =
                |place: &usize| (*place, Field::new(columns.name(*place).into(), dtype(columns.kind(*place), widens)));
            let kernel = Self { text: with_clock(&query.syntax, as_of), inputs: read.iter().map(input).collect() };
            // A trial on a row of nulls finds type errors here, where the message can hold no cell value.
            kernel.run(kernel.nulls(1)?).map(|_| kernel)
        };
        attempt(true).or_else(|_| attempt(false)).map_err(|error| {
            format!("the query cannot run on these columns: {}", error.to_string().lines().next().unwrap_or_default())
        })
    }

    fn table(height: usize, columns: impl IntoIterator<Item = Column>) -> PolarsResult<DataFrame> {
        DataFrame::new(
            height,
            [Column::full_null(FILLER.into(), height, &DataType::Boolean)].into_iter().chain(columns).collect(),
        )
    }

    fn nulls(&self, height: usize) -> PolarsResult<DataFrame> {
        Self::table(
            height,
            self.inputs.iter().map(|(_, field)| Column::full_null(field.name.clone(), height, &field.dtype)),
        )
    }

    pub fn rows(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<DataFrame> {
        let picked = BooleanChunked::from_bitmap(PlSmallStr::EMPTY, rows.clone());
        let column = |(place, field): &(usize, Field)| {
            let series = frame.series(*place)?.filter(&picked)?;
            let series = match (series.dtype(), &field.dtype) {
                (DataType::Datetime(..), DataType::Datetime(unit, _)) => {
                    series.to_physical_repr().into_owned().into_datetime(*unit, None)
                }
                // Copied, or each text would hold on to its whole block.
                (_, DataType::String) => {
                    (0..series.len()).map(|row| cell_text(&series, row)).collect::<StringChunked>().into_series()
                }
                (_, wanted) => series.strict_cast(wanted)?,
            };
            Ok(series.with_name(field.name.clone()).into_column())
        };
        Self::table(rows.set_bits(), self.inputs.iter().map(column).collect::<PolarsResult<Vec<_>>>()?)
    }

    fn run(&self, table: DataFrame) -> PolarsResult<DataFrame> {
        let mut context = SQLContext::new();
        context.register(TABLE, table.lazy());
        context.execute(&self.text)?.collect()
    }

    pub fn figure(&self, held: &HeldRows) -> Result<Figure, Lack> {
        if held.bytes_left.is_none() {
            let reason = "the query needs more of the batch in memory than is allowed; one plain aggregate with WHERE needs none";
            return Err(Lack::CannotMeasure(reason.to_owned()));
        }
        let run = || {
            let mut table = self.nulls(0)?;
            held.chunks.iter().try_for_each(|chunk| table.vstack_mut(chunk).map(drop))?;
            // In one piece, so that floats are added up in the same order however the batch was cut.
            table.rechunk_mut();
            self.run(table)
        };
        // Polars' own message may quote a cell, so it goes no further.
        let result = catch_unwind(AssertUnwindSafe(run)).ok().and_then(Result::ok);
        let result = result.ok_or_else(|| Lack::CannotMeasure("the query failed on this batch's values".to_owned()))?;
        if result.height() > 1 {
            return Err(Lack::CannotMeasure("the query gives several rows, and not one figure".to_owned()));
        }
        let answer = result.columns().first().map(Column::as_materialized_series);
        let Some((answer, text)) = answer.and_then(|answer| Some((answer, cell_text(answer, 0)?))) else {
            return Err(Lack::NoValue("the query gives no value"));
        };
        let figure = match answer.dtype() {
            DataType::Boolean => Some(Figure::Exact(u8::from(text == "true").into())),
            kind if kind.is_float() => text.parse().ok().filter(|value: &f64| !value.is_nan()).map(Figure::Float),
            kind => text.parse().ok().filter(|_| kind.is_integer() || kind.is_decimal()).map(Figure::Exact),
        };
        figure.ok_or(Lack::NoValue("the query gives neither a number nor a boolean"))
    }
}

/// Wide integers keep sums from wrapping around, but a few functions do not take them.
fn dtype(kind: &ColumnType, widens: bool) -> DataType {
    match kind {
        ColumnType::Null => DataType::Null,
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Integer { .. } if widens => DataType::Int128,
        ColumnType::Integer { .. } => DataType::Int64,
        ColumnType::Float { .. } => DataType::Float64,
        ColumnType::Decimal { scale, .. } => {
            DataType::Decimal(ColumnType::MOST_DIGITS.into(), scale.unwrap_or(0).into())
        }
        ColumnType::Date => DataType::Date,
        ColumnType::Time => DataType::Time,
        ColumnType::Datetime { unit: Some(unit), .. } => DataType::Datetime(polars_unit(*unit), None),
        ColumnType::Duration { unit: Some(unit) } => DataType::Duration(polars_unit(*unit)),
        _ => DataType::String,
    }
}

pub fn with_clock(query: &sqlparser::ast::Query, as_of: DateTime<Utc>) -> String {
    let mut syntax = query.clone();
    let _ = visit_expressions_mut(&mut syntax, |expr| {
        let reading = match expr {
            sqlparser::ast::Expr::Function(function) => match function_name(function).as_str() {
                "current_date" => Some(format!("DATE '{}'", as_of.date_naive())),
                "now" | "current_timestamp" => Some(format!("TIMESTAMP '{}'", as_of.naive_utc())),
                _ => None,
            },
            _ => None,
        };
        if let Some(constant) = reading.and_then(|text| SqlCondition::parse(&text).ok()) {
            *expr = *constant.syntax;
        }
        ControlFlow::<()>::Continue(())
    });
    syntax.to_string()
}

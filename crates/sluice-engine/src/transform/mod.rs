//! Runs a pipeline's query over the rows that its sources forward. All these rows are held in memory.
//!
//! Polars SQL plans the joins, unions and groups. Each expression that the binder supports is passed to Polars as a
//! user-defined function, so that it has the same value as in a check.

mod clauses;
mod functions;
mod planner;
mod rewrite;
mod syntax;
mod types;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use chrono::{DateTime, Utc};
use polars::prelude::*;
use sluice_contract::model::transform::Transform;
use sluice_contract::model::{ColumnType, Plan};
use sluice_contract::report::Verdict;

use crate::blocks::lock;
use crate::input::Part;
use crate::{Append, Control, EngineError, RowSink, Settings, ValidatedRows, validate_and_split};
use planner::{Planner, Tables};

struct RowCollector {
    drops_rows: bool,
    table: Mutex<Option<DataFrame>>,
}

impl RowSink for RowCollector {
    fn convert(&self, block: &ValidatedRows) -> io::Result<Append<'_>> {
        // A row that could not be split into cells is never forwarded.
        let mut is_forwarded = block.is_valid.clone();
        block
            .faulty
            .iter()
            .filter(|_| !self.drops_rows)
            .for_each(|faulty| is_forwarded[faulty.row] = faulty.sent.raw.is_none());
        let columns = block.columns.iter().map(|column| column.series.clone().into_column()).collect();
        let rows = DataFrame::new(is_forwarded.len(), columns)
            .and_then(|rows| rows.filter(&BooleanChunked::from_slice(PlSmallStr::EMPTY, &is_forwarded)));
        let rows = rows.map_err(io::Error::other)?;
        Ok(Box::new(move || match &mut *lock(&self.table) {
            Some(table) => table.vstack_mut(&rows).map(drop).map_err(io::Error::other),
            empty => {
                *empty = Some(rows);
                Ok(())
            }
        }))
    }

    fn needs_faulty_rows(&self) -> bool {
        !self.drops_rows
    }
}

/// Validates a source's batch and collects the rows that it forwards. The inner error says why the batch is unreadable.
pub fn handed_on(
    plan: &Plan,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<Table, String>, EngineError> {
    let collector = RowCollector { drops_rows: plan.policy.on_error.drops_rows(), table: Mutex::default() };
    let validation_result = validate_and_split(plan, parts, settings, control, Some(&collector))?;
    let table = lock(&collector.table).take();
    Ok(table
        .filter(|_| validation_result.verdict != Verdict::Unreadable)
        .map(Table)
        .ok_or(validation_result.reasons.join("; ")))
}

pub struct Table(pub DataFrame);

/// Runs the transform. `declared` are the column types that the target declares. The error contains no cell value.
pub fn run(
    transform: &Transform,
    sources: &[(String, Table)],
    declared: &[(String, ColumnType)],
    as_of: DateTime<Utc>,
) -> Result<Table, String> {
    let tables = |rows_of: fn(&DataFrame) -> DataFrame| -> Tables {
        sources.iter().map(|(name, table)| (name.clone(), rows_of(&table.0).lazy())).collect()
    };
    let mut planner = Planner::new(as_of);
    let execute =
        |planner: &Planner, tables| catch_panic(|| planner.plan(transform.syntax.clone(), tables, true)?.collect());
    // Only a dry run on empty tables gives an error message that cannot contain a cell value.
    let dry_run = execute(&planner, tables(DataFrame::clear));
    dry_run.map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
    let mut result = execute(&planner, tables(DataFrame::clone));
    // The filter that guards against an error may be outside a subquery or inside it, so retry without filter pushdown.
    // Both orders give the same rows when they succeed.
    if result.is_err() && !planner.errors().is_empty() {
        planner.pushes_filters_down = false;
        result = execute(&planner, tables(DataFrame::clone));
    }
    let result = result.map_err(|_| {
        let cause = planner.errors().reason().unwrap_or("it failed on these rows' values".to_owned());
        format!("{cause}; guard the expression with CASE, or use TRY_CAST")
    })?;
    let polars_schema = catch_panic(|| planner.schema_in_polars(transform.syntax.clone(), &tables(DataFrame::clear)));
    let convert = |column: &Column| {
        let declared = declared.iter().find(|(name, _)| name == column.name().as_str()).map(|(_, kind)| kind);
        let polars_dtype = polars_schema.as_ref().ok().and_then(|schema| schema.get(column.name()));
        types::for_target(column.as_materialized_series(), polars_dtype, declared).map(Series::into_column)
    };
    let columns = result.columns().iter().map(convert).collect::<Result<_, _>>()?;
    DataFrame::new(result.height(), columns).map(Table).map_err(|error| error.to_string())
}

fn catch_panic<T>(work: impl FnOnce() -> PolarsResult<T>) -> PolarsResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(polars_err!(ComputeError: "Polars cannot run it")))
}

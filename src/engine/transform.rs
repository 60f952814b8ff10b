//! Runs a pipeline's query over the rows that its sources hand on. They are all held in memory.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use chrono::{DateTime, Utc};
use polars::prelude::*;
use polars::sql::SQLContext;

use super::{Control, Fault, JudgedRows, RowSink, Settings, judge_and_split};
use crate::contract::Plan;
use crate::contract::transform::Transform;
use crate::input::Part;
use crate::report::Verdict;

struct Collector {
    drops_rows: bool,
    table: Option<DataFrame>,
}

impl RowSink for Collector {
    fn take(&mut self, block: &JudgedRows) -> io::Result<()> {
        // A row that could not be split has no cells to go on with.
        let mut goes_on = block.is_valid.clone();
        block
            .faulty
            .iter()
            .filter(|_| !self.drops_rows)
            .for_each(|faulty| goes_on[faulty.row] = faulty.sent.raw.is_none());
        let columns = block.columns.iter().map(|column| column.series.clone().into_column()).collect();
        let rows = DataFrame::new(goes_on.len(), columns)
            .and_then(|rows| rows.filter(&BooleanChunked::from_slice(PlSmallStr::EMPTY, &goes_on)));
        let added = rows.and_then(|rows| match &mut self.table {
            Some(table) => table.vstack_mut(&rows).map(drop),
            empty => {
                *empty = Some(rows);
                Ok(())
            }
        });
        added.map_err(io::Error::other)
    }
}

/// The inner error says why the batch is unreadable.
pub fn handed_on(
    plan: &Plan,
    parts: &[Part],
    settings: &Settings,
    control: &Control,
) -> Result<Result<Table, String>, Fault> {
    let mut collector = Collector { drops_rows: plan.policy.on_error.drops_rows(), table: None };
    let judgement = judge_and_split(plan, parts, settings, control, Some(&mut collector))?;
    Ok(collector
        .table
        .filter(|_| judgement.verdict != Verdict::Unreadable)
        .map(Table)
        .ok_or(judgement.reasons.join("; ")))
}

pub struct Table(pub DataFrame);

/// `longs` are the columns that are to be Int64: Polars counts in UInt32, which nobody declares.
pub fn run(
    transform: &Transform,
    sources: &[(String, Table)],
    longs: &[String],
    as_of: DateTime<Utc>,
) -> Result<Table, String> {
    let text = super::kernel::query::with_clock(&transform.syntax, as_of);
    let over = |rows_of: fn(&DataFrame) -> DataFrame| {
        let mut context = SQLContext::new();
        sources.iter().for_each(|(name, table)| context.register(name, rows_of(&table.0).lazy()));
        let done = catch_unwind(AssertUnwindSafe(|| context.execute(&text)?.collect()));
        done.unwrap_or_else(|_| Err(polars_err!(ComputeError: "Polars cannot run it")))
    };
    // Only a trial on no rows gives a message that can hold no cell value.
    over(DataFrame::clear).map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
    let result =
        over(DataFrame::clone).or(Err("it failed on these rows' values; a CAST that may fail should be a TRY_CAST"))?;
    let widened = |column: &Column| match column.dtype() {
        DataType::UInt32 if longs.iter().any(|name| name == column.name().as_str()) => column.cast(&DataType::Int64),
        _ => Ok(column.clone()),
    };
    let columns = result.columns().iter().map(widened).collect::<PolarsResult<_>>();
    columns.and_then(|columns| DataFrame::new(result.height(), columns)).map(Table).map_err(|error| error.to_string())
}

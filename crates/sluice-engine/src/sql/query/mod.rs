//! Runs a bound query.
//!
//! Each plan's leading steps run chunk by chunk during the pass over the batch, as long as they need neither a subquery
//! nor all their rows at once. Their output is spooled to disk; for an aggregate, that is just its result. The
//! remaining steps run on the spools after the pass, one query at a time, so each query has its whole memory budget.

mod accumulator;
mod encoding;
mod group;
mod memory;
mod pipeline;
mod sort;
mod spool;
mod subquery;
mod window;

use std::cell::{Cell, RefCell};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use sluice_contract::model::sql::plan::{BoundQuery, Plan, Source, Step};
use sluice_contract::model::sql::value::{SqlErrors, SqlResult, Value};

use super::evaluate::Context;
use super::vector::{Rows, Vector};
use crate::Control;
use crate::input::Stop;
use crate::spill::Budget;
use memory::MemoryBudget;
use pipeline::{Pipeline, Resources, Sink};
use spool::Spool;

/// Why a query stops before its end.
#[derive(Debug)]
pub enum Halt {
    /// The consumer of the query's rows needs no more of them.
    ConsumerDone,
    OverBudget,
    Stop(Stop),
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Stop(error.into())
    }
}

type Flow = Result<(), Halt>;

/// The most rows that a sort may keep while the pass is running.
const MAX_TOP_ROWS: usize = 1000;

/// How many of the plan's steps can run during the pass.
fn streamed_steps(plan: &Plan) -> usize {
    let streams = |step: &&Step| match step {
        Step::Window(_) => false,
        Step::Sort { keep, .. } => keep.is_some_and(|keep| keep <= MAX_TOP_ROWS),
        other => !other.depends_on_other_plans(),
    };
    plan.steps.iter().take_while(streams).count()
}

/// Counts the query's steps that store keys or values. Each spills to disk once it exceeds its share of the run's
/// budget for keys.
pub fn spilling_steps(query: &BoundQuery) -> usize {
    let spills = |step: &&Step| {
        matches!(step, Step::Group(grouping)
            if !grouping.keys.is_empty() || grouping.aggregates.iter().any(|call| call.function.stores_values()))
    };
    query.plans.iter().flat_map(|plan| &plan.steps).filter(spills).count()
}

/// The state of a query during the pass over the batch.
pub struct Execution {
    query: Arc<BoundQuery>,
    resources: Resources,
    /// There is one stream for each plan.
    streams: Vec<Stream>,
}

struct Stream {
    pipeline: Pipeline,
    spool: Spool,
    errors: Cell<SqlErrors>,
}

impl Execution {
    /// `max_buffered_bytes` limits the rows that are buffered in memory and, separately, the rows spooled to disk.
    pub fn new(query: Arc<BoundQuery>, keys: &Budget, max_buffered_bytes: usize) -> Self {
        let keys = Budget { bytes: keys.bytes / spilling_steps(&query).max(1), folder: keys.folder.clone() };
        let (resources, disk) =
            (Resources { keys, memory: MemoryBudget::new(max_buffered_bytes) }, MemoryBudget::new(max_buffered_bytes));
        let stream = |plan: &Plan| Stream {
            pipeline: Pipeline::new(&plan.steps[..streamed_steps(plan)], &resources),
            spool: Spool::new(resources.keys.clone(), disk.reserve()),
            errors: Cell::default(),
        };
        Self { streams: query.plans.iter().map(stream).collect(), query, resources }
    }

    /// Takes the next rows of the columns that the query was bound to.
    pub fn add(&mut self, rows: &Rows) -> Flow {
        for (plan, stream) in self.query.plans.iter().zip(&mut self.streams) {
            if let Some(rows) = batch_input(plan, rows) {
                let mut sink = Sink { errors: &stream.errors, take: &mut |rows| stream.spool.add(&rows) };
                stream.pipeline.push(&plan.steps, rows, Context::default(), &mut sink)?;
            }
        }
        Ok(())
    }

    /// Passes the values of the query's column to `take`. They are valid only if the returned set of errors is empty.
    pub fn finish(self, control: &Control, mut take: impl FnMut(&Vector, usize) -> Flow) -> Result<SqlErrors, Halt> {
        let mut inputs = Vec::new();
        for (plan, Stream { mut pipeline, mut spool, errors }) in self.query.plans.iter().zip(self.streams) {
            let mut sink = Sink { errors: &errors, take: &mut |rows| spool.add(&rows) };
            if matches!(plan.source, Source::OneRow) {
                pipeline.push(&plan.steps, Rows { len: 1, columns: Vec::new() }, Context::default(), &mut sink)?;
            }
            pipeline.finish(&plan.steps, Context::default(), control, &mut sink)?;
            let remaining_steps = &plan.steps[streamed_steps(plan)..];
            inputs.push(PlanInput { spool, remaining_steps, errors: errors.get(), cache: RefCell::default() });
        }
        let run = QueryRun { inputs, resources: self.resources, control };
        let mut result_errors = SqlErrors::default();
        let errors = run.execute(run.inputs.len() - 1, &[], None, &mut |rows| {
            result_errors = result_errors | rows.columns[0].all_errors();
            take(&rows.columns[0], rows.len)
        })?;
        Ok(errors | result_errors)
    }
}

/// Runs a query without subqueries on rows that are already in memory, and passes each value of its result to `take`.
pub fn run_in_memory(query: &BoundQuery, rows: &Rows, mut take: impl FnMut(SqlResult<Value>)) -> io::Result<SqlErrors> {
    let keys = Budget { bytes: usize::MAX / 4, folder: PathBuf::new() };
    let resources = Resources { keys, memory: MemoryBudget::new(usize::MAX) };
    let (plan, errors, mut result_errors) = (&query.plans[0], Cell::default(), SqlErrors::default());
    let mut take = |result: Rows| {
        result_errors = result_errors | result.columns[0].all_errors();
        (0..result.len).for_each(|row| take(result.columns[0].get(row)));
        Ok(())
    };
    let (mut pipeline, mut sink) = (Pipeline::new(&plan.steps, &resources), Sink { errors: &errors, take: &mut take });
    let pushed =
        batch_input(plan, rows).map_or(Ok(()), |rows| pipeline.push(&plan.steps, rows, Context::default(), &mut sink));
    let ended = pushed.and_then(|()| pipeline.finish(&plan.steps, Context::default(), &Control::default(), &mut sink));
    ended.map(|()| errors.get() | result_errors).map_err(|halt| io::Error::other(format!("the query halted: {halt:?}")))
}

/// Returns the columns of the batch that a plan starts from, or `None` if the plan does not read the batch.
fn batch_input(plan: &Plan, rows: &Rows) -> Option<Rows> {
    let Source::Batch(used) = &plan.source else { return None };
    Some(Rows { len: rows.len, columns: used.iter().map(|index| rows.columns[*index].clone()).collect() })
}

/// The state of a query after the pass over the batch.
pub struct QueryRun<'a> {
    /// There is one input for each plan.
    inputs: Vec<PlanInput<'a>>,
    resources: Resources,
    control: &'a Control,
}

struct PlanInput<'a> {
    spool: Spool,
    /// The steps that have yet to run on the spool.
    remaining_steps: &'a [Step],
    /// The errors that occurred in the leading steps during the pass.
    errors: SqlErrors,
    cache: RefCell<subquery::Cache>,
}

impl<'a> QueryRun<'a> {
    /// Runs the remaining steps of a plan on its whole spool, or only on `rows` if they are given.
    fn execute(
        &'a self,
        plan: usize,
        parameters: &[Vector],
        rows: Option<&mut dyn Iterator<Item = Rows>>,
        take: &mut dyn FnMut(Rows) -> Flow,
    ) -> Result<SqlErrors, Halt> {
        let input = &self.inputs[plan];
        let (context, errors) = (Context { parameters, run: Some(self), patterns: &[] }, Cell::new(input.errors));
        let (mut pipeline, mut sink) =
            (Pipeline::new(input.remaining_steps, &self.resources), Sink { errors: &errors, take });
        let mut push = |rows| {
            self.control.check_cancelled()?;
            pipeline.push(input.remaining_steps, rows, context, &mut sink)
        };
        let pushed = match rows {
            Some(mut rows) => Iterator::try_for_each(&mut rows, push),
            None => input.spool.pages().try_for_each(|page| push(page?)),
        };
        match pushed.and_then(|()| pipeline.finish(input.remaining_steps, context, self.control, &mut sink)) {
            Ok(()) | Err(Halt::ConsumerDone) => Ok(errors.get()),
            Err(halt) => Err(halt),
        }
    }
}

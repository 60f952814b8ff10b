//! Pushes rows through the steps of a plan.

use std::cell::Cell;

use sluice_contract::model::sql::plan::Step;
use sluice_contract::model::sql::value::SqlErrors;

use super::group::Groups;
use super::memory::{BufferedRows, MemoryBudget};
use super::spool::PAGE_ROWS;
use super::{Flow, sort, window};
use crate::Control;
use crate::spill::Budget;
use crate::sql::evaluate::Context;
use crate::sql::vector::{Rows, Vector};

#[derive(Clone)]
pub struct Resources {
    /// The memory that one grouping may use before it spills to disk.
    pub keys: Budget,
    pub memory: MemoryBudget,
}

/// Where the result of the last step goes.
pub struct Sink<'a> {
    /// A step that needs a value and finds an error records it here and continues as if the value were null.
    pub errors: &'a Cell<SqlErrors>,
    pub take: &'a mut dyn FnMut(Rows) -> Flow,
}

impl Sink<'_> {
    fn record_errors<'v>(&self, needed: impl IntoIterator<Item = &'v Vector>) {
        self.errors.set(needed.into_iter().map(Vector::all_errors).fold(self.errors.get(), |all, more| all | more));
    }
}

/// The state that a sequence of a plan's steps keeps between chunks of rows.
pub struct Pipeline {
    stages: Vec<Stage>,
    resources: Resources,
}

enum Stage {
    Stateless,
    Group(Box<Groups>),
    Buffer(BufferedRows),
    Limit { seen: usize },
}

impl Pipeline {
    pub fn new(steps: &[Step], resources: &Resources) -> Self {
        let stage = |step: &Step| match step {
            Step::Filter(_) | Step::Project(_) => Stage::Stateless,
            Step::Group(grouping) => Stage::Group(Groups::new(grouping, resources).into()),
            Step::Window(_) | Step::Sort { .. } => Stage::Buffer(BufferedRows::new(&resources.memory)),
            Step::Limit { .. } => Stage::Limit { seen: 0 },
        };
        Self { stages: steps.iter().map(stage).collect(), resources: resources.clone() }
    }

    pub fn push(&mut self, steps: &[Step], rows: Rows, context: Context, sink: &mut Sink) -> Flow {
        push(steps, &mut self.stages, rows, (context, &self.resources.memory), sink)
    }

    /// Flushes each step that has buffered rows, in order, into the steps after it.
    pub fn finish(mut self, steps: &[Step], context: Context, control: &Control, sink: &mut Sink) -> Flow {
        let memory = &self.resources.memory;
        for index in 0..self.stages.len() {
            let stage = std::mem::replace(&mut self.stages[index], Stage::Stateless);
            let mut emit = |rows: Rows| {
                control.check_cancelled()?;
                push(&steps[index + 1..], &mut self.stages[index + 1..], rows, (context, memory), sink)
            };
            match (&steps[index], stage) {
                (Step::Group(grouping), Stage::Group(groups)) => groups.finish(grouping, control, &mut emit)?,
                (Step::Sort { keys, keep }, Stage::Buffer(buffered)) => {
                    let (rows, _reservation) = buffered.finish();
                    sort::order(&rows, keys, *keep).chunks(PAGE_ROWS).try_for_each(|page| emit(rows.take(page)))?;
                }
                (Step::Window(calls), Stage::Buffer(buffered)) if buffered.len > 0 => {
                    let (mut rows, mut reservation) = buffered.finish();
                    for call in calls {
                        let column = window::compute(call, &rows, &mut reservation, control)?;
                        rows.columns.push(column);
                    }
                    let mut pages = (0..rows.len).step_by(PAGE_ROWS);
                    pages.try_for_each(|first| emit(rows.sliced(first, PAGE_ROWS.min(rows.len - first))))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn push(
    steps: &[Step],
    stages: &mut [Stage],
    rows: Rows,
    (context, memory): (Context, &MemoryBudget),
    sink: &mut Sink,
) -> Flow {
    if rows.len == 0 {
        return Ok(());
    }
    let Some((stage, later_stages)) = stages.split_first_mut() else { return (sink.take)(rows) };
    let mut emit = |rows, sink: &mut Sink| push(&steps[1..], later_stages, rows, (context, memory), sink);
    let columns =
        |indexes: &mut dyn Iterator<Item = &usize>| indexes.map(|index| &rows.columns[*index]).collect::<Vec<_>>();
    match (&steps[0], stage) {
        (Step::Filter(condition), _) => context.project(std::slice::from_ref(condition), &rows, |slice, answers| {
            sink.record_errors(&answers.columns);
            emit(slice.filtered(&answers.columns[0].true_rows(slice.len)), sink)
        }),
        (Step::Project(outputs), _) => context.project(outputs, &rows, |_, projected| emit(projected, sink)),
        (Step::Group(grouping), Stage::Group(groups)) => {
            sink.record_errors(columns(
                &mut grouping.keys.iter().chain(grouping.aggregates.iter().flat_map(|call| &call.inputs)),
            ));
            groups.add(grouping, &rows)
        }
        (Step::Window(calls), Stage::Buffer(buffered)) => {
            sink.record_errors(columns(&mut calls.iter().flat_map(|call| &call.inputs)));
            buffered.add(&rows)
        }
        (Step::Sort { keys, keep }, Stage::Buffer(buffered)) => {
            sink.record_errors(columns(&mut keys.iter().map(|(index, _)| index)));
            let Some(max_rows) = *keep else { return buffered.add(&rows) };
            buffered.add(&rows.take(&sort::order(&rows, keys, *keep)))?;
            if buffered.len / 2 > max_rows {
                let (all, _) = std::mem::replace(buffered, BufferedRows::new(memory)).finish();
                buffered.add(&all.take(&sort::order(&all, keys, *keep)))?;
            }
            Ok(())
        }
        (Step::Limit { offset, count }, Stage::Limit { seen }) => {
            let within = |row: usize| row.saturating_sub(*seen).min(rows.len);
            let (first, end) = (within(*offset), within(offset.saturating_add(count.unwrap_or(usize::MAX))));
            *seen += rows.len;
            if first < end { emit(rows.sliced(first, end - first), sink) } else { Ok(()) }
        }
        _ => unreachable!("each stage was made for its step"),
    }
}

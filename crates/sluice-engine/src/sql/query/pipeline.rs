//! Pushes rows through the steps of a plan.

use std::cell::Cell;

use sluice_contract::model::sql::plan::Step;
use sluice_contract::model::sql::value::SqlErrors;

use super::group::Groups;
use super::memory::{HeldRows, PriorState};
use super::spool::PAGE_ROWS;
use super::{Flow, sort, window};
use crate::Control;
use crate::spill::Budget;
use crate::sql::evaluate::Context;
use crate::sql::vector::{Rows, Vector};

#[derive(Clone)]
pub struct Resources {
    /// What one grouping may keep before it spills.
    pub keys: Budget,
    pub memory: PriorState,
}

/// Where the result of the last step goes.
pub struct Sink<'a> {
    /// A step that needs a value and finds an error notes it here and goes on, as if it were a null.
    pub errors: &'a Cell<SqlErrors>,
    pub take: &'a mut dyn FnMut(Rows) -> Flow,
}

impl Sink<'_> {
    fn note<'v>(&self, needed: impl IntoIterator<Item = &'v Vector>) {
        self.errors.set(needed.into_iter().map(Vector::all_errors).fold(self.errors.get(), |all, more| all | more));
    }
}

/// What some leading steps of a plan remember between rows.
pub struct Pipeline {
    stages: Vec<Stage>,
    resources: Resources,
}

enum Stage {
    Stateless,
    Group(Box<Groups>),
    Hold(HeldRows),
    Limit { seen: usize },
}

impl Pipeline {
    pub fn new(steps: &[Step], resources: &Resources) -> Self {
        let stage = |step: &Step| match step {
            Step::Filter(_) | Step::Project(_) => Stage::Stateless,
            Step::Group(grouping) => Stage::Group(Groups::new(grouping, resources).into()),
            Step::Window(_) | Step::Sort { .. } => Stage::Hold(HeldRows::new(&resources.memory)),
            Step::Limit { .. } => Stage::Limit { seen: 0 },
        };
        Self { stages: steps.iter().map(stage).collect(), resources: resources.clone() }
    }

    pub fn push(&mut self, steps: &[Step], rows: Rows, context: Context, sink: &mut Sink) -> Flow {
        push(steps, &mut self.stages, rows, (context, &self.resources.memory), sink)
    }

    /// Has each step that has held rows back hand them on.
    pub fn finish(mut self, steps: &[Step], context: Context, control: &Control, sink: &mut Sink) -> Flow {
        let memory = &self.resources.memory;
        for place in 0..self.stages.len() {
            let stage = std::mem::replace(&mut self.stages[place], Stage::Stateless);
            let mut hand_on = |rows: Rows| {
                control.go_on()?;
                push(&steps[place + 1..], &mut self.stages[place + 1..], rows, (context, memory), sink)
            };
            match (&steps[place], stage) {
                (Step::Group(grouping), Stage::Group(groups)) => groups.finish(grouping, control, &mut hand_on)?,
                (Step::Sort { keys, keep }, Stage::Hold(held)) => {
                    let (rows, _reservation) = held.finish();
                    sort::order(&rows, keys, *keep).chunks(PAGE_ROWS).try_for_each(|page| hand_on(rows.take(page)))?;
                }
                (Step::Window(calls), Stage::Hold(held)) if held.len > 0 => {
                    let (mut rows, mut reservation) = held.finish();
                    for call in calls {
                        let column = window::compute(call, &rows, &mut reservation, control)?;
                        rows.columns.push(column);
                    }
                    let mut pages = (0..rows.len).step_by(PAGE_ROWS);
                    pages.try_for_each(|first| hand_on(rows.sliced(first, PAGE_ROWS.min(rows.len - first))))?;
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
    (context, memory): (Context, &PriorState),
    sink: &mut Sink,
) -> Flow {
    if rows.len == 0 {
        return Ok(());
    }
    let Some((stage, later_stages)) = stages.split_first_mut() else { return (sink.take)(rows) };
    let mut hand_on = |rows, sink: &mut Sink| push(&steps[1..], later_stages, rows, (context, memory), sink);
    let columns =
        |places: &mut dyn Iterator<Item = &usize>| places.map(|place| &rows.columns[*place]).collect::<Vec<_>>();
    match (&steps[0], stage) {
        (Step::Filter(condition), _) => context.project(std::slice::from_ref(condition), &rows, |slice, answers| {
            sink.note(&answers.columns);
            hand_on(slice.filtered(&answers.columns[0].truths(slice.len)), sink)
        }),
        (Step::Project(outputs), _) => context.project(outputs, &rows, |_, projected| hand_on(projected, sink)),
        (Step::Group(grouping), Stage::Group(groups)) => {
            sink.note(columns(
                &mut grouping.keys.iter().chain(grouping.aggregates.iter().flat_map(|call| &call.inputs)),
            ));
            groups.add(grouping, &rows)
        }
        (Step::Window(calls), Stage::Hold(held)) => {
            sink.note(columns(&mut calls.iter().flat_map(|call| &call.inputs)));
            held.add(&rows)
        }
        (Step::Sort { keys, keep }, Stage::Hold(held)) => {
            sink.note(columns(&mut keys.iter().map(|(place, _)| place)));
            let Some(most) = *keep else { return held.add(&rows) };
            held.add(&rows.take(&sort::order(&rows, keys, *keep)))?;
            if held.len / 2 > most {
                let (all, _) = std::mem::replace(held, HeldRows::new(memory)).finish();
                held.add(&all.take(&sort::order(&all, keys, *keep)))?;
            }
            Ok(())
        }
        (Step::Limit { offset, count }, Stage::Limit { seen }) => {
            let within = |row: usize| row.saturating_sub(*seen).min(rows.len);
            let (first, end) = (within(*offset), within(offset.saturating_add(count.unwrap_or(usize::MAX))));
            *seen += rows.len;
            if first < end { hand_on(rows.sliced(first, end - first), sink) } else { Ok(()) }
        }
        _ => unreachable!("each stage was made for its step"),
    }
}

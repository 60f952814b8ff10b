//! What each primitive does with a chunk: a partial result, merged into a state, and finished.

mod aggregate;
mod automaton;
mod cell;
mod compare;
mod distinct;
mod exact_sum;
mod order;
mod sorter;
mod text;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;

use super::columns::Columns;
use super::frame::Frame;
use super::spill::Budget;
use super::sql::Condition;
use super::tally::{Failures, Segments};
use super::{Control, Settings};
use crate::contract::Rule;
use crate::input::Stop;
use crate::report::Outcome;

pub enum Kernel<'a> {
    Cell(Box<cell::CellKernel<'a>>),
    Conditions {
        all: Vec<Condition>,
        nulls_pass: bool,
    },
    Complete(Vec<usize>),
    Distinct(Vec<usize>),
    Order(order::OrderKernel),
    Aggregate(aggregate::AggregateKernel<'a>),
    /// Known from the layout alone; holds how the check failed.
    Decided(Option<String>),
}

/// What a kernel makes of one chunk.
pub enum Part {
    Failing(Bitmap),
    Keys(distinct::Keys),
    Points(Vec<u8>),
    Measures(aggregate::Measures),
    Nothing,
}

/// What a kernel remembers between chunks.
pub enum State {
    Distinct(distinct::KeyStore),
    Order(order::Walk),
    Measures(aggregate::Measures),
    Nothing,
}

impl<'a> Kernel<'a> {
    /// The error says why the rule cannot run. `read` holds the places of the rule's columns.
    pub fn bind(rule: &'a Rule, read: &[usize], columns: &Columns, settings: &Settings) -> Result<Self, String> {
        Ok(match rule {
            Rule::Cell { test, nulls_pass, .. } => {
                Self::Cell(cell::CellKernel::bind(read[0], test, *nulls_pass, columns)?.into())
            }
            Rule::Conditions { all, nulls_pass } => {
                let all = all.iter().map(|condition| Condition::bind(condition, columns, settings.as_of));
                Self::Conditions { all: all.collect::<Result<_, _>>()?, nulls_pass: *nulls_pass }
            }
            Rule::Complete(_) => Self::Complete(read.to_vec()),
            Rule::Distinct(_) => Self::Distinct(read.to_vec()),
            Rule::Order(rule) => Self::Order(order::OrderKernel::bind(rule, read, columns.kind(read[0]))),
            Rule::Aggregate(rule) => {
                let column = read.first().map(|&place| (place, columns.kind(place).clone()));
                Self::Aggregate(aggregate::AggregateKernel::bind(
                    rule,
                    column,
                    &columns.layout.trailer,
                    settings.as_of,
                )?)
            }
            Rule::Schema(schema) => {
                Self::Decided(listed(schema.differences(&columns.seen_by(schema), columns.layout.ordered)))
            }
            Rule::ColumnExists(name) => Self::Decided((!columns.is_present(name)).then(|| columns.absence(name))),
            Rule::ColumnCount { count, inverse } => {
                let found = columns.own.len() as u64;
                Self::Decided(((found == *count) == *inverse).then(|| format!("the batch has {found} columns")))
            }
            Rule::Unrunnable { reason, .. } => return Err(reason.clone()),
        })
    }

    pub fn keeps_keys(&self) -> bool {
        matches!(self, Self::Distinct(_)) || matches!(self, Self::Order(order) if order.sorts())
    }

    /// Whether it can judge a column that has several values in a row.
    pub fn takes_lists(&self) -> bool {
        matches!(self, Self::Cell(_)) || matches!(self, Self::Aggregate(kernel) if !kernel.needs_one_value_a_row())
    }

    pub fn start(&self, budget: &Budget) -> State {
        match self {
            Self::Distinct(_) => State::Distinct(distinct::KeyStore::new(budget.clone())),
            Self::Order(order) => State::Order(order.start(budget)),
            Self::Aggregate(_) => State::Measures(aggregate::Measures::default()),
            _ => State::Nothing,
        }
    }

    /// Judges the `rows` of one chunk.
    pub fn evaluate(&self, frame: &Frame, rows: &Bitmap, segments: &Segments) -> PolarsResult<Part> {
        let failing = |passing: Bitmap| Part::Failing(rows & &!&passing);
        let both = |so_far: Bitmap, next: PolarsResult<Bitmap>| next.map(|next| &so_far & &next);
        Ok(match self {
            Self::Cell(kernel) => failing(kernel.passing(frame)?),
            Self::Conditions { all, nulls_pass } => failing(
                all.iter().map(|condition| condition.holds(frame, rows, *nulls_pass)).try_fold(rows.clone(), both)?,
            ),
            Self::Complete(columns) => {
                failing(columns.iter().map(|&column| frame.present(column)).try_fold(rows.clone(), both)?)
            }
            Self::Distinct(columns) => Part::Keys(distinct::Keys::of(frame, columns, rows, segments)?),
            Self::Order(kernel) => Part::Points(kernel.points(frame, rows, segments)?),
            Self::Aggregate(kernel) => Part::Measures(kernel.measure(frame, rows)?),
            Self::Decided(_) => Part::Nothing,
        })
    }

    /// The outcome of a table-level check over `rows` picked rows; None for a row check.
    pub fn table_outcome(&self, state: &State, rows: u64, is_sensitive: bool) -> Option<Outcome> {
        match (self, state) {
            (Self::Decided(failure), _) => Some(Outcome::of_table(failure.clone())),
            (Self::Aggregate(kernel), State::Measures(measures)) => Some(kernel.outcome(measures, rows, is_sensitive)),
            _ => None,
        }
    }
}

impl State {
    /// Takes in the next chunk, whose rows start at `first_row`.
    pub fn merge(
        &mut self,
        part: Part,
        segments: &Segments,
        first_row: u64,
        failures: &mut Failures,
    ) -> std::io::Result<()> {
        match (self, part) {
            (_, Part::Failing(rows)) if segments.is_whole() => failures.add_all(&rows, first_row),
            (_, Part::Failing(rows)) => {
                rows.true_idx_iter().for_each(|row| failures.add(segments.key_of(row), first_row + row as u64))
            }
            (Self::Distinct(store), Part::Keys(keys)) => store.add(&keys, segments, first_row)?,
            (Self::Order(walk), Part::Points(points)) => walk.add(&points, first_row, failures)?,
            (Self::Measures(measures), Part::Measures(more)) => measures.merge(more),
            _ => {}
        }
        Ok(())
    }

    /// Finds the failures that only the whole batch can show.
    pub fn finish(&mut self, failures: &mut Failures, threads: usize, control: &Control) -> Result<(), Stop> {
        match self {
            Self::Distinct(store) => store.find_copies(failures, threads, control),
            Self::Order(walk) => walk.finish(failures, control),
            Self::Measures(_) | Self::Nothing => Ok(()),
        }
    }
}

fn listed(differences: Vec<String>) -> Option<String> {
    const LISTED: usize = 20;
    let more = differences.len().checked_sub(LISTED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let shown: Vec<_> = differences.into_iter().take(LISTED).chain(more).collect();
    (!shown.is_empty()).then(|| shown.join("; "))
}

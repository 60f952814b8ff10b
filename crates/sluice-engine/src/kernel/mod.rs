//! Kernels evaluate rules. Each turns a chunk into a partial result, which is merged into a state that is finished
//! after the last chunk.

mod accumulator;
mod aggregate;
mod automaton;
mod cell;

mod compare;
mod distinct;
mod document;
mod duplicate_filter;
mod exact_sum;
mod foreign_key;
mod keyed;
mod layout;
mod metric;
mod order;
mod outliers;
mod query;

mod score;
mod sorter;
mod summary;
mod text;

use std::collections::BTreeMap;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::Rule;
use sluice_contract::model::rules::json_schema::JsonSchema;
use sluice_contract::report::Outcome;

use crate::Control;
use crate::columns::Columns;
use crate::history::lookups::RunInputs;
use crate::input::Stop;
use crate::spill::Budget;
use crate::sql::Condition;
use crate::tally::{Failures, Segments};
use crate::values::frame::Frame;
use keyed::{change, restatement};

pub use accumulator::Accumulator;
pub use exact_sum::Term;
pub use sorter::Sorter;
pub use text::Pattern;

pub enum Kernel<'a> {
    Cell(Box<cell::CellKernel<'a>>),
    Conditions {
        all: Vec<Condition>,
        nulls_pass: bool,
    },
    Complete(Vec<usize>),
    Distinct {
        columns: Vec<usize>,
        skips_nulls: bool,
    },
    Record(&'a JsonSchema, Vec<document::DocumentColumn>),
    /// Columns that must be empty in every row.
    EmptyColumns(Vec<usize>),
    Metric(Box<metric::MetricKernel<'a>>),
    Order(order::OrderKernel),
    Outliers(outliers::OutlierKernel<'a>),
    ForeignKey(foreign_key::ForeignKeyKernel),
    Restatement(Box<restatement::RestatementKernel>),
    Change(Box<change::ChangeKernel>),
    Aggregate(aggregate::AggregateKernel<'a>),
    /// A check that is decided without reading any row. It holds the failure message if the check failed.
    Decided(Option<String>),
}

/// A kernel's result for one chunk.
pub enum PartialResult {
    Failing(Bitmap),
    Keys(distinct::Keys),
    Records(Vec<u8>),
    /// Each row of the chunk that has a number, with that number.
    Numbers(Vec<(usize, f64)>),
    Accumulator(Accumulator),
    Rows(crate::sql::vector::Rows),
    Score(score::Counts),
    Nothing,
}

/// The state that a kernel accumulates across chunks.
pub enum State {
    Distinct(distinct::KeyStore),
    Order(order::OrderState),
    Outliers(Box<outliers::OutlierState>),
    Restatement(Box<restatement::RestatementState>),
    Change(Box<change::ChangeState>),
    Accumulator(Box<accumulator::BatchAccumulator>),
    Query(Box<query::QueryState>),
    Score(score::Counts),

    Nothing,
}

impl<'a> Kernel<'a> {
    /// Binds a rule to the batch. `read` holds the indices of the rule's columns. The error says why the rule cannot
    /// run.
    pub fn bind(rule: &'a Rule, read: &[usize], columns: &Columns, inputs: &RunInputs) -> Result<Self, String> {
        Ok(match rule {
            Rule::Cell { test, nulls, .. } => Self::Cell(cell::CellKernel::bind(read, test, *nulls, columns)?.into()),
            Rule::Conditions { all, nulls_pass } => {
                let all = all.iter().map(|condition| Condition::bind(condition, columns, inputs.times()));
                Self::Conditions { all: all.collect::<Result<_, _>>()?, nulls_pass: *nulls_pass }
            }
            Rule::Complete(_) => Self::Complete(read.to_vec()),
            Rule::Distinct { skips_nulls, .. } => Self::Distinct { columns: read.to_vec(), skips_nulls: *skips_nulls },
            Rule::Record(_, schema) => {
                Self::Record(schema, read.iter().map(|index| document::DocumentColumn::at(*index, columns)).collect())
            }
            Rule::OnlyColumns(_) => Self::EmptyColumns(read.to_vec()),
            Rule::Metric(metric) => Self::Metric(metric::MetricKernel::bind(metric, read, columns, inputs)?.into()),
            Rule::Order(rule) => Self::Order(order::OrderKernel::bind(rule, read, columns.kind(read[0]))),
            Rule::Outliers(rule) => Self::Outliers(outliers::OutlierKernel::bind(rule, read[0], columns.kind(read[0]))),
            Rule::Layout(rule) => Self::Decided(layout::failure(rule, columns)),
            Rule::Aggregate(rule) => {
                let column = read.first().map(|&index| (index, columns.kind(index).clone()));
                Self::Aggregate(aggregate::AggregateKernel::bind(rule, column, &columns.layout.trailer, inputs.as_of)?)
            }
            Rule::Schema(schema) => Self::Decided(join_differences(
                schema.differences(&columns.for_schema_check(schema), columns.layout.ordered),
            )),
            Rule::ColumnExists(name) => {
                Self::Decided((!columns.is_present(name)).then(|| columns.missing_column_message(name)))
            }
            Rule::ColumnCount { count, inverse } => {
                let found = columns.own.len() as u64;
                Self::Decided(((found == *count) == *inverse).then(|| format!("the batch has {found} columns")))
            }
            Rule::ForeignKey(key) => Self::ForeignKey(foreign_key::ForeignKeyKernel::bind(key, read, columns, inputs)?),
            Rule::Restatement(rule) => {
                Self::Restatement(restatement::RestatementKernel::bind(rule, read, columns, inputs)?.into())
            }
            Rule::Change(rule) => Self::Change(change::ChangeKernel::bind(rule, read, columns, inputs)?.into()),
            // These are decided once all other checks are done.
            Rule::Target(_) | Rule::Feed(_) | Rule::File(_) => Self::Decided(None),
            Rule::Unrunnable { reason, .. } => return Err(reason.clone()),
        })
    }

    /// Whether the kernel's state stores keys or sorted values, and so needs a share of the memory budget.
    pub fn stores_keys(&self) -> bool {
        match self {
            Self::Order(order) => order.sorts(),
            Self::Metric(metric) => metric.stores_keys(),
            other => {
                matches!(other, Self::Distinct { .. } | Self::Outliers(_) | Self::Restatement(_) | Self::Change(_))
            }
        }
    }

    /// Returns the conditions of a SQL rule, including those of a metric that only counts the rows that fail them.
    pub fn conditions(&self) -> &[Condition] {
        match self {
            Self::Conditions { all, .. } => all,
            Self::Metric(metric) => metric.counted().map_or(&[], Self::conditions),
            _ => &[],
        }
    }

    /// Whether the kernel can evaluate a column that has several values per row.
    pub fn supports_lists(&self) -> bool {
        match self {
            Self::Aggregate(kernel) => !kernel.needs_one_value_per_row(),
            Self::Metric(metric) => metric.supports_lists(),
            other => matches!(other, Self::Cell(_) | Self::ForeignKey(_)),
        }
    }

    pub fn start(&self, budget: &Budget) -> State {
        match self {
            Self::Metric(metric) => metric.start(budget),
            Self::Distinct { .. } => State::Distinct(distinct::KeyStore::new(budget.clone())),
            Self::Order(order) => State::Order(order.start(budget)),
            Self::Outliers(kernel) => State::Outliers(kernel.start(budget).into()),
            Self::Restatement(kernel) => State::Restatement(kernel.start(budget).into()),
            Self::Change(kernel) => State::Change(kernel.start(budget).into()),
            Self::Aggregate(_) => State::Accumulator(Box::default()),
            _ => State::Nothing,
        }
    }

    /// Evaluates the `rows` of one chunk.
    pub fn evaluate(&self, frame: &Frame, rows: &Bitmap, segments: &Segments) -> PolarsResult<PartialResult> {
        let failing = |passing: Bitmap| PartialResult::Failing(rows & &!&passing);
        let both = |so_far: Bitmap, next: PolarsResult<Bitmap>| next.map(|next| &so_far & &next);
        let complete =
            |columns: &[usize]| columns.iter().map(|&column| frame.present(column)).try_fold(rows.clone(), both);
        Ok(match self {
            Self::Cell(kernel) => failing(kernel.passing(frame)?),
            Self::Conditions { all, nulls_pass } => failing(
                all.iter()
                    .map(|condition| Ok(condition.answers(frame, rows)?.passing(*nulls_pass)))
                    .try_fold(rows.clone(), both)?,
            ),
            Self::Complete(columns) => failing(complete(columns)?),
            Self::Distinct { columns, skips_nulls } => {
                let keyed = if *skips_nulls { &complete(columns)? } else { rows };
                PartialResult::Keys(distinct::Keys::of(frame, columns, keyed, segments)?)
            }
            Self::Record(schema, columns) => failing(document::conforming_rows(schema, columns, frame, rows)?),
            Self::EmptyColumns(columns) => {
                let empty = |&column: &usize| frame.absent(column)?.map_or_else(|| Ok(!&frame.present(column)?), Ok);
                failing(columns.iter().map(empty).try_fold(rows.clone(), both)?)
            }
            Self::Metric(metric) => metric.evaluate(frame, rows, segments)?,
            Self::Order(kernel) => PartialResult::Records(kernel.records(frame, rows, segments)?),
            Self::Outliers(kernel) => PartialResult::Numbers(kernel.numbers(frame, rows)?),
            Self::Aggregate(kernel) => PartialResult::Accumulator(kernel.accumulate(frame, rows)?),
            Self::ForeignKey(kernel) => failing(kernel.passing(frame)?),
            Self::Restatement(kernel) => PartialResult::Records(kernel.records(frame, rows)?),
            Self::Change(kernel) => PartialResult::Records(kernel.columns.records(frame, rows, |_| 0)?),
            Self::Decided(_) => PartialResult::Nothing,
        })
    }

    /// Returns the outcome of a table-level check, given how many rows it selected and how many failed. Returns `None`
    /// for a row check.
    pub fn table_outcome(&self, state: &State, (rows, failed): (u64, u64), is_sensitive: bool) -> Option<Outcome> {
        match (self, state) {
            (Self::Metric(metric), _) => Some(metric.outcome(state, (rows, failed), is_sensitive)),
            (Self::Change(kernel), _) if !kernel.has_earlier_values() => {
                Some(Outcome::Skipped("no values of a partition before this one are stored".to_owned()))
            }
            (Self::Decided(failure), _) => Some(Outcome::of_table(failure.clone())),
            (Self::Aggregate(kernel), State::Accumulator(batch)) => {
                Some(kernel.outcome(&batch.total, rows, is_sensitive))
            }
            _ => None,
        }
    }
}

impl State {
    /// Merges the result of the next chunk, whose rows start at `first_row`.
    pub fn merge(
        &mut self,
        partial: PartialResult,
        segments: &Segments,
        first_row: u64,
        failures: &mut Failures,
    ) -> std::io::Result<()> {
        match (self, partial) {
            (_, PartialResult::Failing(rows)) if segments.is_unsegmented() => failures.add_all(&rows, first_row),
            (_, PartialResult::Failing(rows)) => {
                rows.true_idx_iter().for_each(|row| failures.add(segments.key_of(row), first_row + row as u64))
            }
            (Self::Distinct(store), PartialResult::Keys(keys)) => store.add(&keys, segments, first_row)?,
            (Self::Order(order), PartialResult::Records(records)) => order.add(&records, first_row, failures)?,
            (Self::Outliers(outliers), PartialResult::Numbers(numbers)) => {
                outliers.add(&numbers, first_row, failures)?
            }
            (Self::Restatement(restatement), PartialResult::Records(records)) => {
                restatement.rows.add(&records, first_row)?
            }
            (Self::Change(change), PartialResult::Records(records)) => change.rows.add(&records, first_row)?,
            (Self::Accumulator(batch), PartialResult::Accumulator(chunk)) => batch.merge(chunk)?,
            (Self::Query(query), PartialResult::Rows(rows)) => query.add(&rows)?,
            (Self::Score(counts), PartialResult::Score(more)) => counts.merge(&more),
            (_, PartialResult::Nothing) => {}
            // Dropping a partial result could let its check pass.
            _ => return Err(std::io::Error::other("a chunk's result does not belong to its check")),
        }
        Ok(())
    }

    /// Returns the value that each of the first failing rows was compared with, if the check has such values.
    pub fn earlier_values(&self) -> Option<&BTreeMap<u64, Option<String>>> {
        match self {
            Self::Restatement(restatement) => Some(&restatement.earlier_values.0),
            Self::Change(change) => Some(&change.earlier_values.0),
            _ => None,
        }
    }

    /// Finds the failures that only the whole batch can show.
    pub fn finish(&mut self, failures: &mut Failures, threads: usize, control: &Control) -> Result<(), Stop> {
        match self {
            Self::Distinct(store) => store.find_duplicates(failures, threads, control),
            Self::Order(order) => order.finish(failures, control),
            Self::Outliers(outliers) => outliers.finish(failures, control),
            Self::Restatement(restatement) => restatement.finish(failures, control),
            Self::Change(change) => change.finish(failures, control),
            Self::Accumulator(batch) => batch.finish(control),
            Self::Query(query) => query.finish(control),
            Self::Score(_) | Self::Nothing => Ok(()),
        }
    }
}

/// Joins the first differences into one message and counts the rest. Returns `None` if there are none.
pub fn join_differences(differences: Vec<String>) -> Option<String> {
    const MAX_LISTED: usize = 20;
    let more =
        differences.len().checked_sub(MAX_LISTED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let shown: Vec<_> = differences.into_iter().take(MAX_LISTED).chain(more).collect();
    (!shown.is_empty()).then(|| shown.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_of_another_kind_of_check_is_an_error() {
        let merge = |partial| {
            let mut failures = Failures {
                tallies: &mut Default::default(),
                sets: [None, None, None],
                samples: 0,
                stores_failing_rows: false,
            };
            State::Nothing.merge(partial, &Segments::default(), 0, &mut failures)
        };
        assert!(merge(PartialResult::Nothing).is_ok());
        assert!(merge(PartialResult::Accumulator(Accumulator::default())).is_err());
    }
}

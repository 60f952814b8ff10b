//! Everything that a pass has found so far.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::sql::value::SqlErrors;
use sluice_contract::report::Notice;

use crate::bind::BoundCheck;
use crate::history::sketch::BatchSketch;
use crate::input::{Chunk, Cursor, Stop};
use crate::kernel::{PartialResult, State};
use crate::score_rows::{ScoreAttribution, ScoreRows};
use crate::spill::Budget;
use crate::tally::{Failures, RowSet, Segments, Tallies};
use crate::{Control, Settings};

/// One check's result for one chunk.
pub struct ChunkResult {
    pub rows: Bitmap,
    pub segments: Segments,
    pub partial: PartialResult,
    pub sql_errors: SqlErrors,
}

pub struct Totals {
    pub rows: u64,
    pub invalid: RowSet,
    pub score_rows: ScoreRows,
    /// Each check's total, in the order of the plan.
    pub checks: Vec<CheckTotal>,
    /// The read errors by column index. The key `None` is for rows that could not be split into cells.
    pub read_errors: BTreeMap<Option<usize>, ReadErrorTotal>,
    pub notices: BTreeSet<Notice>,
    pub sketch: Option<BatchSketch>,
    /// Each block's first row and its position in the batch, for looking up samples.
    pub blocks: Vec<(u64, Cursor)>,
    samples: usize,
    max_segments: usize,
    stores_failing_rows: bool,
}

pub struct CheckTotal {
    pub tallies: Tallies,
    pub state: State,
    /// Why the check stopped running.
    pub abort_reason: Option<String>,
    pub sql_errors: SqlErrors,
    invalidates: bool,
    attribution: ScoreAttribution,
}

#[derive(Default)]
pub struct ReadErrorTotal {
    pub failed: u64,
    pub first: Vec<(u64, String)>,
}

impl Totals {
    pub fn new(checks: &[BoundCheck], settings: &Settings, stores_failing_rows: bool) -> Self {
        let storing_keys = checks
            .iter()
            .filter(|check| check.evaluator.as_ref().is_ok_and(|evaluator| evaluator.kernel.stores_keys()));
        let budget =
            Budget { bytes: settings.key_bytes / storing_keys.count().max(1), folder: settings.spill_folder.clone() };
        let mut score_rows = ScoreRows::default();
        let start = |bound: &BoundCheck| CheckTotal {
            tallies: Tallies::default(),
            state: bound.evaluator.as_ref().map_or(State::Nothing, |evaluator| evaluator.kernel.start(&budget)),
            abort_reason: None,
            sql_errors: SqlErrors::default(),
            invalidates: bound.check.invalidates_rows(),
            attribution: score_rows.attribution_for(bound),
        };
        Self {
            rows: 0,
            invalid: RowSet::default(),
            checks: checks.iter().map(start).collect(),
            score_rows,
            read_errors: BTreeMap::new(),
            notices: BTreeSet::new(),
            sketch: None,
            stores_failing_rows,
            blocks: Vec::new(),
            samples: settings.samples,
            max_segments: settings.limits.checks,
        }
    }

    /// Merges the next chunk. `partials` has an entry for each check that ran on it.
    pub fn merge(
        &mut self,
        cursor: Cursor,
        chunk: Chunk,
        partials: Vec<(usize, Result<ChunkResult, String>)>,
    ) -> io::Result<()> {
        let first_row = self.rows;
        self.score_rows.compact_before(first_row);
        self.blocks.push((first_row, cursor));
        self.rows += chunk.rows as u64;
        self.add_read_errors(None, chunk.broken.iter().map(|(row, reason)| (first_row + *row as u64, &**reason)));
        for (column, cells) in chunk.columns.iter().enumerate() {
            let unreadable = cells.iter().flat_map(|cells| &cells.unreadable);
            self.add_read_errors(Some(column), unreadable.map(|(row, reason)| (first_row + *row as u64, *reason)));
        }
        self.notices.extend(chunk.notices);
        for (index, partial) in partials {
            match partial {
                _ if self.checks[index].abort_reason.is_some() => {}
                Ok(partial) => self.add_chunk_result(index, partial, first_row)?,
                Err(reason) => self.checks[index].abort_reason = Some(reason),
            }
        }
        Ok(())
    }

    fn add_read_errors<'a>(&mut self, column: Option<usize>, errors: impl Iterator<Item = (u64, &'a str)>) {
        for (row, reason) in errors {
            let total = self.read_errors.entry(column).or_default();
            total.failed += 1;
            if total.first.len() < self.samples {
                total.first.push((row, reason.to_owned()));
            }
            self.invalid.insert(row);
            column.iter().for_each(|index| self.score_rows.of_column(*index).insert(row));
        }
    }

    fn add_chunk_result(
        &mut self,
        index: usize,
        ChunkResult { rows, segments, partial, sql_errors }: ChunkResult,
        first_row: u64,
    ) -> io::Result<()> {
        let total = &mut self.checks[index];
        total.sql_errors = total.sql_errors | sql_errors;
        total.tallies.add_units(&segments, &rows);
        if total.tallies.0.len() > self.max_segments {
            total.abort_reason =
                Some(format!("the column has more than {} segments (SLUICE_MAX_CHECKS)", self.max_segments));
            return Ok(());
        }
        let [of_column, incomplete] = self.score_rows.sets(total.attribution);
        let sets = [total.invalidates.then_some(&mut self.invalid), of_column, incomplete];
        total.state.merge(
            partial,
            &segments,
            first_row,
            &mut Failures {
                tallies: &mut total.tallies,
                sets,
                samples: self.samples,
                stores_failing_rows: self.stores_failing_rows,
            },
        )
    }

    pub fn finish(&mut self, threads: usize, control: &Control) -> Result<(), Stop> {
        for total in self.checks.iter_mut().filter(|total| total.abort_reason.is_none()) {
            let [of_column, incomplete] = self.score_rows.sets(total.attribution);
            let sets = [total.invalidates.then_some(&mut self.invalid), of_column, incomplete];
            total.state.finish(
                &mut Failures {
                    tallies: &mut total.tallies,
                    sets,
                    samples: self.samples,
                    stores_failing_rows: self.stores_failing_rows,
                },
                threads,
                control,
            )?;
        }
        Ok(())
    }

    /// Whether a check marked rows as invalid and was then aborted, so that the pass must run again without it.
    pub fn needs_rerun(&self) -> bool {
        self.checks.iter().any(|total| total.abort_reason.is_some() && total.invalidates && total.tallies.failed() > 0)
    }

    pub fn abort_reasons(self) -> impl Iterator<Item = (usize, String)> {
        self.checks.into_iter().enumerate().filter_map(|(index, total)| Some((index, total.abort_reason?)))
    }
}

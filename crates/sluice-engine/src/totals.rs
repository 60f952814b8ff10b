//! Everything that a pass has found so far.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::sql::value::SqlErrors;
use sluice_contract::report::Notice;

use crate::bind::BoundCheck;
use crate::flaws::{Blame, FlawedRows};
use crate::input::{Chunk, Cursor, Stop};
use crate::kernel::{Part, State};
use crate::spill::Budget;
use crate::tally::{Failures, RowSet, Segments, Tallies};
use crate::{Control, Settings};

/// What one check made of one chunk.
pub struct CheckPart {
    pub rows: Bitmap,
    pub segments: Segments,
    pub part: Part,
    pub sql_errors: SqlErrors,
}

pub struct Totals {
    pub rows: u64,
    pub invalid: RowSet,
    pub flawed: FlawedRows,
    /// In the order of the plan.
    pub checks: Vec<CheckTotal>,
    /// By column; `None` for rows that could not be split.
    pub read_errors: BTreeMap<Option<usize>, ReadErrorTotal>,
    pub notices: BTreeSet<Notice>,
    /// Each block's first row and place, for looking up samples.
    pub blocks: Vec<(u64, Cursor)>,
    samples: usize,
    max_segments: usize,
    keeps_rows: bool,
}

pub struct CheckTotal {
    pub tallies: Tallies,
    pub state: State,
    /// Why the check stopped running.
    pub breakdown: Option<String>,
    pub sql_errors: SqlErrors,
    invalidates: bool,
    blame: Blame,
}

#[derive(Default)]
pub struct ReadErrorTotal {
    pub failed: u64,
    pub first: Vec<(u64, String)>,
}

impl Totals {
    pub fn new(checks: &[BoundCheck], settings: &Settings, keeps_rows: bool) -> Self {
        let keeping_keys =
            checks.iter().filter(|check| check.runner.as_ref().is_ok_and(|runner| runner.kernel.keeps_keys()));
        let budget =
            Budget { bytes: settings.key_bytes / keeping_keys.count().max(1), folder: settings.spill_folder.clone() };
        let mut flawed = FlawedRows::default();
        let start = |bound: &BoundCheck| CheckTotal {
            tallies: Tallies::default(),
            state: bound.runner.as_ref().map_or(State::Nothing, |runner| runner.kernel.start(&budget)),
            breakdown: None,
            sql_errors: SqlErrors::default(),
            invalidates: bound.check.invalidates_rows(),
            blame: flawed.blame_for(bound),
        };
        Self {
            rows: 0,
            invalid: RowSet::default(),
            checks: checks.iter().map(start).collect(),
            flawed,
            read_errors: BTreeMap::new(),
            notices: BTreeSet::new(),
            keeps_rows,
            blocks: Vec::new(),
            samples: settings.samples,
            max_segments: settings.limits.checks,
        }
    }

    /// Takes in the next chunk. `parts` has an entry for each check that ran on it.
    pub fn merge(
        &mut self,
        place: Cursor,
        chunk: Chunk,
        parts: Vec<(usize, Result<CheckPart, String>)>,
    ) -> io::Result<()> {
        let first_row = self.rows;
        self.flawed.settle(first_row);
        self.blocks.push((first_row, place));
        self.rows += chunk.rows as u64;
        self.add_read_errors(None, chunk.broken.iter().map(|(row, reason)| (first_row + *row as u64, &**reason)));
        for (column, cells) in chunk.columns.iter().enumerate() {
            let unreadable = cells.iter().flat_map(|cells| &cells.unreadable);
            self.add_read_errors(Some(column), unreadable.map(|(row, reason)| (first_row + *row as u64, *reason)));
        }
        self.notices.extend(chunk.notices);
        for (index, part) in parts {
            match part {
                _ if self.checks[index].breakdown.is_some() => {}
                Ok(part) => self.add_part(index, part, first_row)?,
                Err(reason) => self.checks[index].breakdown = Some(reason),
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
            column.iter().for_each(|place| self.flawed.of_column(*place).insert(row));
        }
    }

    fn add_part(
        &mut self,
        index: usize,
        CheckPart { rows, segments, part, sql_errors }: CheckPart,
        first_row: u64,
    ) -> io::Result<()> {
        let total = &mut self.checks[index];
        total.sql_errors = total.sql_errors | sql_errors;
        total.tallies.add_units(&segments, &rows);
        if total.tallies.0.len() > self.max_segments {
            total.breakdown =
                Some(format!("the column has more than {} segments (SLUICE_MAX_CHECKS)", self.max_segments));
            return Ok(());
        }
        let [of_column, incomplete] = self.flawed.sets(total.blame);
        let sets = [total.invalidates.then_some(&mut self.invalid), of_column, incomplete];
        total.state.merge(
            part,
            &segments,
            first_row,
            &mut Failures { tallies: &mut total.tallies, sets, samples: self.samples, keeps_rows: self.keeps_rows },
        )
    }

    pub fn finish(&mut self, threads: usize, control: &Control) -> Result<(), Stop> {
        for total in self.checks.iter_mut().filter(|total| total.breakdown.is_none()) {
            let [of_column, incomplete] = self.flawed.sets(total.blame);
            let sets = [total.invalidates.then_some(&mut self.invalid), of_column, incomplete];
            total.state.finish(
                &mut Failures { tallies: &mut total.tallies, sets, samples: self.samples, keeps_rows: self.keeps_rows },
                threads,
                control,
            )?;
        }
        Ok(())
    }

    /// Whether a check marked rows as invalid and then broke down.
    pub fn is_tainted(&self) -> bool {
        self.checks.iter().any(|total| total.breakdown.is_some() && total.invalidates && total.tallies.failed() > 0)
    }

    pub fn breakdowns(self) -> impl Iterator<Item = (usize, String)> {
        self.checks.into_iter().enumerate().filter_map(|(index, total)| Some((index, total.breakdown?)))
    }
}

//! A grid with a row for each check and a column for each batch, which shows when a check began to fail.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use askama::Template;
use indexmap::IndexMap;
use sluice_contract::report::{CheckResult, Report, Summary};

use super::{Badge, Tone, batch_name, grouped};
use crate::error::Result;
use crate::feeds::Feeds;
use crate::feeds::store::failure_streaks::FailureStreak;

const MAX_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "parts/grid.html")]
pub struct Grid<'r> {
    batches: Vec<&'r Summary>,
    rows: Vec<Row<'r>>,
    /// The number of rows beyond [`MAX_ROWS`], which are not shown.
    left_out: usize,
}

struct Row<'r> {
    id: &'r str,
    rule: &'r str,
    /// Whether the last batch that was read had the check, or its tag filter left it out.
    is_in_contract: bool,
    /// One cell for each batch, which is None if the batch had no such check.
    cells: Vec<Option<Cell>>,
    /// The index of the batch at which the check's latest run of failures began.
    failures_start: Option<usize>,
    /// What the field history says of that run, which may have begun before the grid's first batch.
    streak: Option<FailureStreak>,
}

#[derive(Clone)]
struct Cell {
    tone: Tone,
    failed: u64,
}

impl<'r> Grid<'r> {
    /// `reports` are oldest first.
    pub fn of(reports: &'r [Report]) -> Self {
        let mut rows = IndexMap::new();
        let last_read = reports.iter().rfind(|report| report.summary.was_read()).map(|report| &report.findings);
        let ran = last_read.iter().flat_map(|findings| &findings.checks).map(CheckResult::id_without_segment);
        let left_out = last_read.iter().flat_map(|findings| &findings.filtered_out).map(|check| check.id.as_str());
        let current_ids: BTreeSet<_> = ran.chain(left_out).collect();
        for (index, Report { findings, .. }) in reports.iter().enumerate().rev() {
            let of_errors = findings.read_errors.iter().map(|errors| {
                (errors.id.as_str(), &errors.description, Badge::of_failure(errors.level).tone, errors.failed)
            });
            // A check's segments share a row.
            let of_checks = findings.checks.iter().map(|check| {
                (check.id_without_segment(), &check.description, Badge::of_check(check).tone, check.failed)
            });
            for (id, rule, tone, failed) in of_errors.chain(of_checks) {
                // A report lists only the read errors that occurred, so any other batch that was read passed.
                let is_read_error = findings.read_errors.iter().any(|errors| errors.id == id);
                let blank = |report: &Report| {
                    (is_read_error && report.summary.was_read()).then_some(Cell { tone: Tone::Good, failed: 0 })
                };
                let row = rows.entry(id).or_insert_with(|| Row {
                    id,
                    rule,
                    is_in_contract: is_read_error || current_ids.contains(id),
                    cells: reports.iter().map(blank).collect(),
                    failures_start: None,
                    streak: None,
                });
                let cell = row.cells[index].get_or_insert(Cell { tone, failed: 0 });
                (cell.tone, cell.failed) = (cell.tone.max(tone), cell.failed + failed);
            }
        }
        let mut rows: Vec<_> =
            rows.into_values().map(|row| Row { failures_start: start_of_last_failures(&row.cells), ..row }).collect();
        // Errors that are failing now come first, then such warnings, and then what was mended.
        rows.sort_by_key(|row| (Reverse(row.current_tone().max(Tone::Good)), row.failures_start.is_none()));
        let left_out = rows.len().saturating_sub(MAX_ROWS);
        rows.truncate(MAX_ROWS);
        Self { batches: reports.iter().map(|report| &report.summary).collect(), rows, left_out }
    }

    /// Looks up each row's latest run of failures in the field history. `reports` are those that the grid was made of.
    pub async fn add_streaks(&mut self, reports: &[Report], feeds: &Feeds) -> Result<()> {
        let last_failures: BTreeSet<_> = self.rows.iter().filter_map(Row::last_failure).collect();
        for index in last_failures {
            let mut streaks = feeds.failure_streaks(&reports[index]).await?;
            for row in self.rows.iter_mut().filter(|row| row.last_failure() == Some(index)) {
                row.streak = streaks.remove(row.id);
            }
        }
        Ok(())
    }

    fn name(&self, index: usize) -> String {
        batch_name(self.batches[index])
    }

    fn title(&self, index: usize, cell: &Cell) -> String {
        let outcome = match (cell.tone, cell.failed) {
            (Tone::Quiet, _) => "skipped".to_owned(),
            (Tone::Good, _) => "passed".to_owned(),
            (_, 0) => "not evaluated".to_owned(),
            (_, failed) => format!("{} failed", grouped(failed)),
        };
        format!("{}: {outcome}", self.name(index))
    }
}

impl Row<'_> {
    /// Returns the tone of the last batch that evaluated the check.
    fn current_tone(&self) -> Tone {
        let tones = self.cells.iter().flatten().map(|cell| cell.tone).filter(|_| self.is_in_contract);
        tones.rev().find(|tone| *tone > Tone::Quiet).unwrap_or(Tone::Quiet)
    }

    fn is_failing(&self) -> bool {
        self.current_tone() > Tone::Good
    }

    fn last_failure(&self) -> Option<usize> {
        self.cells.iter().rposition(|cell| cell.as_ref().is_some_and(|cell| cell.tone > Tone::Good))
    }

    /// Whether the cell at `index` belongs to a run of failures that has not ended.
    fn is_still_failing_at(&self, index: usize) -> bool {
        self.is_failing() && self.failures_start.is_some_and(|start| index >= start)
    }
}

/// Finds where the latest run of failures began. Batches that did not evaluate the check neither begin nor end a run.
fn start_of_last_failures(cells: &[Option<Cell>]) -> Option<usize> {
    let validated = cells.iter().enumerate().rev().filter_map(|(index, cell)| Some((index, cell.as_ref()?.tone)));
    let from_last_failure =
        validated.filter(|(_, tone)| *tone > Tone::Quiet).skip_while(|(_, tone)| *tone == Tone::Good);
    from_last_failure.take_while(|(_, tone)| *tone > Tone::Good).last().map(|(index, _)| index)
}

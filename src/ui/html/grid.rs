//! A grid with a row for each check and a column for each batch, which shows when a check began to fail.

use askama::Template;
use indexmap::IndexMap;
use sluice_contract::report::{Report, Summary};

use super::{Badge, Tone, batch_name, grouped};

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
    rule: &'r str,
    /// One cell for each batch, which is None if the batch had no such check.
    cells: Vec<Option<Cell>>,
    /// The index of the batch at which the check's latest run of failures began.
    failures_start: Option<usize>,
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
        for (index, Report { findings, .. }) in reports.iter().enumerate().rev() {
            let of_errors = findings
                .read_errors
                .iter()
                .map(|errors| (&errors.id, &errors.description, Badge::of_failure(errors.level).tone, errors.failed));
            // A check's segments share a row.
            let of_checks = findings.checks.iter().map(|check| {
                let id = if check.segment.is_some() { &check.description } else { &check.id };
                (id, &check.description, Badge::of_check(check).tone, check.failed)
            });
            for (id, rule, tone, failed) in of_errors.chain(of_checks) {
                // A report lists only the read errors that occurred, so any other batch that was read passed.
                let is_read_error = findings.read_errors.iter().any(|errors| errors.id == *id);
                let blank = |report: &Report| {
                    (is_read_error && report.summary.was_read()).then_some(Cell { tone: Tone::Good, failed: 0 })
                };
                let row = rows.entry(id).or_insert_with(|| Row {
                    rule,
                    cells: reports.iter().map(blank).collect(),
                    failures_start: None,
                });
                let cell = row.cells[index].get_or_insert(Cell { tone, failed: 0 });
                (cell.tone, cell.failed) = (cell.tone.max(tone), cell.failed + failed);
            }
        }
        let mut rows: Vec<_> =
            rows.into_values().map(|row| Row { failures_start: start_of_last_failures(&row.cells), ..row }).collect();
        rows.sort_by_key(|row| row.failures_start.is_none());
        let left_out = rows.len().saturating_sub(MAX_ROWS);
        rows.truncate(MAX_ROWS);
        Self { batches: reports.iter().map(|report| &report.summary).collect(), rows, left_out }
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
    fn is_failing(&self) -> bool {
        self.cells.iter().flatten().rfind(|cell| cell.tone > Tone::Quiet).is_some_and(|cell| cell.tone > Tone::Good)
    }
}

/// Finds where the latest run of failures began. Batches that did not evaluate the check neither begin nor end a run.
fn start_of_last_failures(cells: &[Option<Cell>]) -> Option<usize> {
    let validated = cells.iter().enumerate().rev().filter_map(|(index, cell)| Some((index, cell.as_ref()?.tone)));
    let from_last_failure =
        validated.filter(|(_, tone)| *tone > Tone::Quiet).skip_while(|(_, tone)| *tone == Tone::Good);
    from_last_failure.take_while(|(_, tone)| *tone > Tone::Good).last().map(|(index, _)| index)
}

//! The pass over a batch, in which every check is evaluated on each block.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use polars::prelude::{PolarsResult, Series};
use polars_arrow::bitmap::{Bitmap, MutableBitmap};

use crate::Control;
use crate::bind::{BoundCheck, Evaluator};
use crate::blocks::Blocks;
use crate::history::sketch::BatchSketch;
use crate::input::{Block, Chunk, Cursor, Reader, Stop};
use crate::kernel::PartialResult;
use crate::tally::{RowSet, Segments};
use crate::totals::{ChunkResult, Totals};
use crate::values::frame::Frame;

/// Runs the checks over the whole batch. `earlier` holds the first pass's totals, for checks that depend on which rows
/// are valid.
pub fn run(
    reader: &dyn Reader,
    checks: &[BoundCheck],
    (mut totals, earlier): (Totals, Option<&Totals>),
    threads: usize,
    control: &Control,
) -> Result<Totals, Stop> {
    let pass = Pass {
        reader,
        checks,
        control,
        validity: earlier.map(|earlier| (&earlier.invalid, &earlier.blocks[..])),
        is_aborted: checks.iter().map(|_| AtomicBool::new(false)).collect(),
    };
    let sketches = Blocks { reader, threads, control }.for_each_with(
        &totals.sketch.take(),
        |sketch, index, block| pass.validate(index, block, sketch.as_mut()),
        |validated| pass.merge(&mut totals, validated),
    )?;
    totals.sketch = sketches.into_iter().flatten().reduce(|mut whole, more| {
        whole.merge(more);
        whole
    });
    totals.finish(threads, control)?;
    Ok(totals)
}

struct Pass<'a> {
    reader: &'a dyn Reader,
    checks: &'a [BoundCheck<'a>],
    control: &'a Control,
    /// In a second pass, the invalid rows and each block's first row, as the first pass found them.
    validity: Option<(&'a RowSet, &'a [(u64, Cursor)])>,
    /// For each check, whether it has been aborted, so that later chunks can skip it.
    is_aborted: Vec<AtomicBool>,
}

/// A block's start and progress fraction, its chunk, and each check's result for that chunk.
type ValidatedBlock = ((Cursor, f64), Chunk, Vec<(usize, Result<ChunkResult, String>)>);

impl Pass<'_> {
    fn validate(
        &self,
        block_index: usize,
        block: Block,
        sketch: Option<&mut BatchSketch>,
    ) -> Result<ValidatedBlock, Stop> {
        let mut chunk = self.reader.decode(&block)?;
        let mut frame = Frame::new(&chunk, self.reader.layout().ordered);
        frame.valid = self.validity.map(|(invalid, blocks)| {
            (blocks[block_index].0..).take(chunk.rows).map(|row| !invalid.contains(row)).collect()
        });
        let mut partials = Vec::new();
        for (index, bound) in self.checks.iter().enumerate() {
            self.control.check_cancelled()?;
            if let Some(evaluator) =
                bound.evaluator.as_ref().ok().filter(|_| !self.is_aborted[index].load(Ordering::Relaxed))
            {
                if let Some(column) = evaluator
                    .required_columns
                    .iter()
                    .find(|column| frame.owners(**column).is_some() && !evaluator.supports_lists_in(**column))
                {
                    let name = &self.reader.layout().columns[*column].name;
                    partials.push((
                        index,
                        Err(format!("`{name}` has several values in a row, which this check cannot evaluate")),
                    ));
                    continue;
                }
                // Polars' own error message may quote a cell, so it is discarded.
                let partial = catch_unwind(AssertUnwindSafe(|| evaluate(bound, evaluator, &frame).ok())).ok().flatten();
                let reason = "the check failed on this batch's values";
                partials.push((index, partial.ok_or_else(|| reason.to_owned())));
            }
        }
        sketch
            .map_or(Ok(()), |sketch| sketch.add(&frame))
            .map_err(|_| io::Error::other("a column cannot be profiled"))?;
        // The values are no longer needed, so they are freed before the block waits to be merged.
        chunk.columns.iter_mut().flatten().for_each(|cells| cells.series = Series::default());
        Ok(((block.start, block.fraction), chunk, partials))
    }

    fn merge(&self, totals: &mut Totals, ((start, fraction), chunk, partials): ValidatedBlock) -> Result<(), Stop> {
        totals.merge(start, chunk, partials)?;
        self.control.advance(totals.rows, fraction);
        let aborted = totals.checks.iter().zip(&self.is_aborted).filter(|(total, _)| total.abort_reason.is_some());
        aborted.for_each(|(_, flag)| flag.store(true, Ordering::Relaxed));
        Ok(())
    }
}

fn evaluate(bound: &BoundCheck, evaluator: &Evaluator, frame: &Frame) -> PolarsResult<ChunkResult> {
    let mut rows =
        if bound.counts_broken_rows() { frame.every_row(true) } else { frame.readable(&evaluator.required_columns) };
    if bound.valid_rows_only {
        rows = &rows & &frame.valid_rows();
    }
    if let Some(when) = &evaluator.when {
        rows = when.answers(frame, &rows)?.picked();
    }
    let segments = Segments::of(frame, evaluator.segment_by, &rows)?;
    let partial = match evaluator.rule_columns.first().and_then(|column| Some((*column, frame.owners(*column)?))) {
        Some((column, owners)) => {
            evaluate_items(evaluator, &Frame::new(&frame.explode(column)?, frame.is_table), owners, &rows)?
        }
        None => evaluator.kernel.evaluate(frame, &rows, &segments)?,
    };
    Ok(ChunkResult { rows, segments, partial, sql_errors: frame.take_sql_errors() })
}

/// Evaluates a column that has several values per row. A row fails if any of its values does.
fn evaluate_items(
    evaluator: &Evaluator,
    items: &Frame,
    owners: &[usize],
    rows: &Bitmap,
) -> PolarsResult<PartialResult> {
    let picked = owners.iter().map(|row| rows.get_bit(*row)).collect();
    Ok(match evaluator.kernel.evaluate(items, &picked, &Segments::of(items, None, &picked)?)? {
        PartialResult::Failing(items) => {
            let mut failing = MutableBitmap::from_len_zeroed(rows.len());
            items.true_idx_iter().for_each(|item| failing.set(owners[item], true));
            PartialResult::Failing(failing.freeze())
        }
        other => other,
    })
}

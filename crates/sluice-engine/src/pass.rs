//! The pass over a batch. Threads take turns to cut blocks, validate them in parallel, and merge the results in file
//! order.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use polars::prelude::{PolarsResult, Series};
use polars_arrow::bitmap::{Bitmap, MutableBitmap};

use crate::bind::{BoundCheck, Evaluator};
use crate::history::sketch::BatchSketch;
use crate::input::{Block, Chunk, Cursor, Reader, Stop};
use crate::kernel::PartialResult;
use crate::tally::{RowSet, Segments};
use crate::totals::{ChunkResult, Totals};
use crate::values::frame::Frame;
use crate::{Control, STACK_BYTES};

/// Runs the checks over the whole batch. `earlier` holds the first pass's totals, for checks that depend on which rows
/// are valid.
pub fn run(
    reader: &dyn Reader,
    checks: &[BoundCheck],
    (totals, earlier): (Totals, Option<&Totals>),
    threads: usize,
    control: &Control,
) -> Result<Totals, Stop> {
    let pass = Pass {
        reader,
        checks,
        control,
        validity: earlier.map(|earlier| (&earlier.invalid, &earlier.blocks[..])),
        empty_sketch: totals.sketch.clone(),
        is_aborted: checks.iter().map(|_| AtomicBool::new(false)).collect(),
        cutting: Mutex::new(CutState { cursor: Some(reader.start()), blocks_cut: 0 }),
        merging: Mutex::new(MergeState { totals: Ok(totals), blocks_merged: 0, waiting: HashMap::new() }),
        max_waiting: threads,
        merged: Condvar::new(),
    };
    thread::scope(|scope| {
        let first = pass.cut();
        // A batch of one block is not worth a thread.
        let is_large = matches!(&first, Some((_, Ok(block))) if block.fraction < 0.9);
        for _ in 1..if is_large { threads } else { 1 } {
            // A failure to spawn is ignored, because fewer threads only make the pass slower.
            let _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || pass.work(pass.cut()));
        }
        pass.work(first);
    });
    let mut totals = pass.merging.into_inner().unwrap_or_else(PoisonError::into_inner).totals?;
    totals.finish(threads, control)?;
    Ok(totals)
}

struct Pass<'a> {
    reader: &'a dyn Reader,
    checks: &'a [BoundCheck<'a>],
    control: &'a Control,
    /// In a second pass, the invalid rows and each block's first row, as the first pass found them.
    validity: Option<(&'a RowSet, &'a [(u64, Cursor)])>,
    /// Each thread starts from a copy of this.
    empty_sketch: Option<BatchSketch>,
    /// For each check, whether it has been aborted, so that later chunks can skip it.
    is_aborted: Vec<AtomicBool>,
    cutting: Mutex<CutState>,
    merging: Mutex<MergeState>,
    merged: Condvar,
    /// How many blocks a thread may get ahead of the slowest one. This bounds memory use.
    max_waiting: usize,
}

struct CutState {
    /// Where the next block starts, or `None` once there is nothing more to cut.
    cursor: Option<Cursor>,
    blocks_cut: usize,
}

struct MergeState {
    /// Errors are merged in file order like results, so the first error in the file is the one reported.
    totals: Result<Totals, Stop>,
    blocks_merged: usize,
    /// Validated blocks that wait for earlier ones, by block index. The thread that merges a block also merges the
    /// waiting blocks after it, so that no thread stands idle.
    waiting: HashMap<usize, Result<ValidatedBlock, Stop>>,
}

/// A block's start and progress fraction, its chunk, and each check's result for that chunk.
type ValidatedBlock = ((Cursor, f64), Chunk, Vec<(usize, Result<ChunkResult, String>)>);

impl Pass<'_> {
    fn work(&self, mut next: Option<(usize, Result<Block, Stop>)>) {
        let mut sketch = self.empty_sketch.clone();
        while let Some((block_index, block)) = next {
            let validated = block.and_then(|block| catch_panic(|| self.validate(block_index, block, sketch.as_mut())));
            self.merge(block_index, validated);
            next = self.cut();
        }
        if let (Ok(Totals { sketch: Some(whole), .. }), Some(own)) = (&mut lock(&self.merging).totals, sketch) {
            whole.merge(own);
        }
    }

    fn cut(&self) -> Option<(usize, Result<Block, Stop>)> {
        let mut cutting = lock(&self.cutting);
        let cursor = cutting.cursor.take()?;
        let block =
            self.control.check_cancelled().and_then(|()| catch_panic(|| self.reader.cut(cursor))).transpose()?;
        cutting.cursor = block.as_ref().ok().map(|block| block.next);
        cutting.blocks_cut += 1;
        Some((cutting.blocks_cut - 1, block))
    }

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

    fn merge(&self, block_index: usize, validated: Result<ValidatedBlock, Stop>) {
        let is_too_early = |merging: &mut MergeState| block_index > merging.blocks_merged + self.max_waiting;
        let mut merging =
            self.merged.wait_while(lock(&self.merging), is_too_early).unwrap_or_else(PoisonError::into_inner);
        let merging = &mut *merging;
        merging.waiting.insert(block_index, validated);
        while let Some(validated) = merging.waiting.remove(&merging.blocks_merged) {
            self.merge_next(merging, validated);
        }
        self.merged.notify_all();
    }

    fn merge_next(&self, merging: &mut MergeState, validated: Result<ValidatedBlock, Stop>) {
        if let Ok(totals) = &mut merging.totals {
            let outcome = validated.and_then(|((start, fraction), chunk, partials)| {
                catch_panic(|| Ok(totals.merge(start, chunk, partials)?))?;
                self.control.advance(totals.rows, fraction);
                let aborted =
                    totals.checks.iter().zip(&self.is_aborted).filter(|(total, _)| total.abort_reason.is_some());
                aborted.for_each(|(_, flag)| flag.store(true, Ordering::Relaxed));
                Ok(())
            });
            if let Err(stop) = outcome {
                merging.totals = Err(stop);
                lock(&self.cutting).cursor = None;
            }
        }
        merging.blocks_merged += 1;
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

/// Turns a panic into an error. Otherwise the other threads would wait forever for this block to be merged.
fn catch_panic<T>(work: impl FnOnce() -> Result<T, Stop>) -> Result<T, Stop> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(io::Error::other("the engine panicked").into()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

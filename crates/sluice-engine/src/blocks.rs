//! Works through a batch on several threads. They take turns to cut blocks, work on them in parallel, and merge the
//! results in file order.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use crate::input::{Block, Cursor, Reader, Stop};
use crate::{Control, STACK_BYTES};

#[derive(Clone, Copy)]
pub struct Blocks<'a> {
    pub reader: &'a dyn Reader,
    pub threads: usize,
    pub control: &'a Control,
}

impl Blocks<'_> {
    /// Calls `work` with each block and its index, and `merge` with the results in order. The first error in the file
    /// ends both.
    pub fn for_each<T: Send>(
        self,
        work: impl Fn(usize, Block) -> Result<T, Stop> + Sync,
        merge: impl FnMut(T) -> Result<(), Stop> + Send,
    ) -> Result<(), Stop> {
        self.for_each_with(&(), |(), index, block| work(index, block), merge).map(drop)
    }

    /// Like [`Self::for_each`], but each thread works with a copy of `state`. Returns those copies.
    pub fn for_each_with<S: Clone + Send + Sync, T: Send>(
        self,
        state: &S,
        work: impl Fn(&mut S, usize, Block) -> Result<T, Stop> + Sync,
        mut merge: impl FnMut(T) -> Result<(), Stop> + Send,
    ) -> Result<Vec<S>, Stop> {
        let shared = Shared {
            blocks: self,
            cutting: Mutex::new(CutState { cursor: Some(self.reader.start()), blocks_cut: 0 }),
            merging: Mutex::new(MergeState {
                merge: &mut merge,
                outcome: Ok(()),
                blocks_merged: 0,
                waiting: HashMap::new(),
            }),
            merged: Condvar::new(),
        };
        let work_from = |mut next: Option<(usize, Result<Block, Stop>)>| {
            let mut own = state.clone();
            while let Some((index, block)) = next {
                shared.merge(index, block.and_then(|block| catch_panic(|| work(&mut own, index, block))));
                next = shared.cut();
            }
            own
        };
        let states = thread::scope(|scope| {
            let first = shared.cut();
            // A batch of one block is not worth a thread.
            let is_large = matches!(&first, Some((_, Ok(block))) if block.fraction < 0.9);
            // A failure to spawn is ignored, because fewer threads only make the work slower.
            let spawn =
                |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || work_from(shared.cut())).ok();
            let helpers: Vec<_> = (1..if is_large { self.threads } else { 1 }).filter_map(spawn).collect();
            let own = work_from(first);
            let of_helpers = helpers.into_iter().map(|helper| helper.join().map_err(|_| panicked()));
            of_helpers.chain([Ok(own)]).collect::<Result<_, _>>()
        });
        shared.merging.into_inner().unwrap_or_else(PoisonError::into_inner).outcome.and(states)
    }
}

struct Shared<'a, T> {
    blocks: Blocks<'a>,
    cutting: Mutex<CutState>,
    merging: Mutex<MergeState<'a, T>>,
    merged: Condvar,
}

struct CutState {
    /// Where the next block starts, or `None` once there is nothing more to cut.
    cursor: Option<Cursor>,
    blocks_cut: usize,
}

struct MergeState<'a, T> {
    merge: &'a mut (dyn FnMut(T) -> Result<(), Stop> + Send),
    outcome: Result<(), Stop>,
    blocks_merged: usize,
    /// The results that wait for earlier ones, by block index. The thread that merges a result also merges the waiting
    /// ones after it, so that no thread stands idle.
    waiting: HashMap<usize, Result<T, Stop>>,
}

impl<T> Shared<'_, T> {
    fn cut(&self) -> Option<(usize, Result<Block, Stop>)> {
        let (Blocks { reader, control, .. }, mut cutting) = (self.blocks, lock(&self.cutting));
        let cursor = cutting.cursor.take()?;
        let block = control.check_cancelled().and_then(|()| catch_panic(|| reader.cut(cursor))).transpose()?;
        cutting.cursor = block.as_ref().ok().map(|block| block.next);
        cutting.blocks_cut += 1;
        Some((cutting.blocks_cut - 1, block))
    }

    fn merge(&self, index: usize, result: Result<T, Stop>) {
        // A thread may get only so far ahead of the slowest one, which bounds memory use.
        let is_too_early = |merging: &mut MergeState<T>| index > merging.blocks_merged + self.blocks.threads;
        let mut merging =
            self.merged.wait_while(lock(&self.merging), is_too_early).unwrap_or_else(PoisonError::into_inner);
        let merging = &mut *merging;
        merging.waiting.insert(index, result);
        while let Some(result) = merging.waiting.remove(&merging.blocks_merged) {
            if merging.outcome.is_ok() {
                merging.outcome = result.and_then(|result| catch_panic(|| (merging.merge)(result)));
            }
            if merging.outcome.is_err() {
                lock(&self.cutting).cursor = None;
            }
            merging.blocks_merged += 1;
        }
        self.merged.notify_all();
    }
}

/// Turns a panic into an error. Otherwise the other threads would wait forever for this block to be merged.
fn catch_panic<T>(work: impl FnOnce() -> Result<T, Stop>) -> Result<T, Stop> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> Stop {
    io::Error::other("the engine panicked").into()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

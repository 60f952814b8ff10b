//! Sorts records by their key, through sorted runs on disk when they outgrow their budget.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;
use std::ops::Range;

use crate::Control;
use crate::input::Stop;
use crate::spill::{Budget, Record, SpillFile};

/// A run is written in pages of whole records, so that merging needs only one page of each run in memory.
const PAGE_BYTES: usize = 64 << 10;

pub struct Sorter {
    in_memory: Vec<u8>,
    runs: Vec<VecDeque<Range<u64>>>,
    file: SpillFile,
    budget: Budget,
}

impl Sorter {
    pub fn new(budget: Budget) -> Self {
        Self { in_memory: Vec::new(), runs: Vec::new(), file: SpillFile::default(), budget }
    }

    pub fn add(&mut self, record: Record) -> io::Result<()> {
        record.write(&mut self.in_memory);
        // Records get a quarter of the budget. The rest is for the buffer's spare capacity and the index that sorting
        // builds.
        if self.in_memory.len() > self.budget.bytes / 4 { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> io::Result<()> {
        let (mut pages, mut page) = (VecDeque::new(), Vec::new());
        let mut records = sorted(&self.in_memory).into_iter().peekable();
        while let Some(record) = records.next() {
            record.write(&mut page);
            if page.len() >= PAGE_BYTES || records.peek().is_none() {
                pages.push_back(self.file.append(&page, &self.budget)?);
                page.clear();
            }
        }
        self.runs.push(pages);
        self.in_memory.clear();
        Ok(())
    }

    pub fn drain(self, mut visit: impl FnMut(Record), control: &Control) -> Result<(), Stop> {
        let infallible = |record: Record| {
            visit(record);
            Ok(())
        };
        self.try_drain(infallible, control)
    }

    pub fn try_drain<E: From<Stop> + From<io::Error>>(
        mut self,
        mut visit: impl FnMut(Record) -> Result<(), E>,
        control: &Control,
    ) -> Result<(), E> {
        if self.runs.is_empty() {
            return sorted(&self.in_memory).into_iter().try_for_each(visit);
        }
        self.write_run()?;
        let mut runs: Vec<_> =
            self.runs.into_iter().map(|pages| SortedRun { pages, page: Vec::new(), used: 0 }).collect();
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next(&self.file)?.map(|head| Reverse((head, index))));
        }
        while let Some(Reverse(((key, row, segment_length), index))) = heads.pop() {
            control.check_cancelled()?;
            visit(Record { key: &key, row, segment_length })?;
            heads.extend(runs[index].next(&self.file)?.map(|head| Reverse((head, index))));
        }
        Ok(())
    }
}

fn sorted(bytes: &[u8]) -> Vec<Record<'_>> {
    let mut records: Vec<_> = Record::all(bytes).collect();
    records.sort_unstable();
    records
}

struct SortedRun {
    pages: VecDeque<Range<u64>>,
    page: Vec<u8>,
    used: usize,
}

impl SortedRun {
    fn next(&mut self, file: &SpillFile) -> io::Result<Option<(Vec<u8>, u64, usize)>> {
        if self.used == self.page.len() {
            let Some(extent) = self.pages.pop_front() else { return Ok(None) };
            (self.page, self.used) = (file.read(extent)?, 0);
        }
        let mut rest = &self.page[self.used..];
        let record = Record::read(&mut rest).map(|record| (record.key.to_vec(), record.row, record.segment_length));
        self.used = self.page.len() - rest.len();
        Ok(record)
    }
}

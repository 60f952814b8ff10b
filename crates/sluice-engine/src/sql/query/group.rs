//! `GROUP BY` and aggregates, in bounded memory.
//!
//! Groups are kept in a hash table. Once that is full, the rows of further groups are sorted on disk, and then
//! aggregated a few groups at a time. The values of `DISTINCT` and of quantiles are sorted likewise.

use std::io;

use hashbrown::{HashMap, HashSet};
use sluice_contract::model::sql::plan::Grouping;
use sluice_contract::model::sql::value::Value;

use super::accumulator::Accumulator;
use super::memory::Reservation;
use super::pipeline::Resources;
use super::spool::PAGE_ROWS;
use super::{Flow, encoding};
use crate::Control;
use crate::kernel::Sorter;
use crate::spill::{Budget, Record};
use crate::sql::vector::{Builder, Rows};

/// The bytes that a hash table uses for an entry, in addition to its key.
const ENTRY_BYTES: usize = 64;

pub struct Groups {
    table: Table,
    /// The rows of the groups that the table had no room for.
    overflow: Sorter,
    overflow_rows: u64,
    /// Empty builders for the input's columns.
    columns: Vec<Builder>,
    resources: Resources,
}

struct Table {
    group_indexes: HashMap<Box<[u8]>, u32>,
    /// The encoded key values from the first row of each group, in group order.
    keys: Vec<u8>,
    /// The accumulators of one group lie side by side.
    accumulators: Vec<Accumulator>,
    bytes: usize,
    /// The values that `DISTINCT` has already counted. When this set is full, further values go to `unsorted`.
    seen: HashSet<Box<[u8]>>,
    seen_bytes: usize,
    unsorted: Sorter,
    /// Memory for accumulators that grow after their group was inserted, as the `max` of texts can.
    growth: Reservation,
    max_bytes: usize,
    scratch: Vec<u8>,
}

/// The table, the seen values and the two sorters each get a part of the budget.
fn budget_share(resources: &Resources) -> Budget {
    Budget { bytes: resources.keys.bytes / 3, folder: resources.keys.folder.clone() }
}

impl Groups {
    pub fn new(grouping: &Grouping, resources: &Resources) -> Self {
        let mut table = Table::new(resources);
        if grouping.keys.is_empty() {
            table.insert_group(grouping, &[], &|_| Value::Null);
        }
        let (overflow, resources) = (Sorter::new(budget_share(resources)), resources.clone());
        Self { table, overflow, overflow_rows: 0, columns: Vec::new(), resources }
    }

    pub fn add(&mut self, grouping: &Grouping, rows: &Rows) -> Flow {
        if self.columns.is_empty() {
            self.columns = rows.builders();
        }
        let mut key = Vec::new();
        for row in 0..rows.len {
            let cell = |index: usize| rows.columns[index].value(row);
            key.clear();
            grouping.keys.iter().for_each(|index| encoding::write_key(&cell(*index), &mut key));
            match if key.is_empty() { Some(0) } else { self.table.group_indexes.get(&key[..]).copied() } {
                Some(group) => self.table.update(grouping, group, &cell)?,
                None if !self.table.is_full() => {
                    let group = self.table.insert_group(grouping, &key, &cell);
                    self.table.update(grouping, group, &cell)?;
                }
                None => {
                    // Appending the row's number to the key keeps a group's rows in batch order.
                    let segment_length = key.len();
                    key.extend(self.overflow_rows.to_be_bytes());
                    (0..rows.columns.len()).for_each(|index| encoding::write_value(&cell(index), &mut key));
                    self.overflow.add(Record { key: &key, row: 0, segment_length })?;
                    self.overflow_rows += 1;
                }
            }
        }
        Ok(())
    }

    pub fn finish(self, grouping: &Grouping, control: &Control, take: &mut dyn FnMut(Rows) -> Flow) -> Flow {
        let mut emit = |table: Table| table.finish(grouping, &self.columns, control, take);
        emit(self.table)?;
        if self.overflow_rows == 0 {
            return Ok(());
        }
        let mut table = Table::new(&self.resources);
        let visit = |record: Record| {
            let mut rest = &record.key[record.segment_length + size_of::<u64>()..];
            let cells: Vec<_> = self.columns.iter().map(|_| encoding::read(&mut rest).unwrap_or(Value::Null)).collect();
            let cell = |index: usize| cells[index].clone();
            let group = match table.group_indexes.get(record.segment()) {
                Some(group) => *group,
                None => {
                    if table.group_indexes.len() >= PAGE_ROWS || table.is_full() {
                        emit(std::mem::replace(&mut table, Table::new(&self.resources)))?;
                    }
                    table.insert_group(grouping, record.segment(), &cell)
                }
            };
            table.update(grouping, group, &cell)
        };
        self.overflow.try_drain(visit, control)?;
        emit(table)
    }
}

impl Table {
    fn new(resources: &Resources) -> Self {
        let (group_indexes, keys, accumulators, seen, scratch) = Default::default();
        let (unsorted, growth, max_bytes) =
            (Sorter::new(budget_share(resources)), resources.memory.reserve(), budget_share(resources).bytes);
        Self { group_indexes, keys, accumulators, bytes: 0, seen, seen_bytes: 0, unsorted, growth, max_bytes, scratch }
    }

    fn is_full(&self) -> bool {
        self.bytes > self.max_bytes
    }

    fn insert_group<'v>(&mut self, grouping: &Grouping, key: &[u8], cell: &impl Fn(usize) -> Value<'v>) -> u32 {
        let group = self.group_indexes.len() as u32;
        self.group_indexes.insert(key.into(), group);
        grouping.keys.iter().for_each(|index| encoding::write_value(&cell(*index), &mut self.keys));
        self.accumulators.extend(grouping.aggregates.iter().map(|_| Accumulator::default()));
        self.bytes += ENTRY_BYTES + 2 * key.len() + grouping.aggregates.len() * size_of::<Accumulator>();
        group
    }

    #[inline]
    fn update<'v>(&mut self, grouping: &Grouping, group: u32, cell: &impl Fn(usize) -> Value<'v>) -> Flow {
        for (index, call) in (group as usize * grouping.aggregates.len()..).zip(&grouping.aggregates) {
            let (value, other) = (cell(call.inputs[0]), call.inputs.get(1).map(|input| cell(*input)));
            if value.is_null()
                || call.function.stores_values() && !self.store_value(index, call.function.is_distinct, &value)?
            {
                continue;
            }
            let accumulator = &mut self.accumulators[index];
            let before = accumulator.heap_bytes();
            accumulator.add(&call.function.function, call.ty, &value, other.as_ref().unwrap_or(&value));
            let after = accumulator.heap_bytes();
            if after != before {
                let excess = |bytes: usize| bytes.saturating_sub(2 * self.max_bytes);
                let bytes = self.bytes + after - before;
                self.growth.grow(excess(bytes).saturating_sub(excess(self.bytes)))?;
                self.bytes = bytes;
            }
        }
        Ok(())
    }

    /// Stores a value for the accumulator at `index`. Returns whether the accumulator should add the value now.
    fn store_value(&mut self, index: usize, is_distinct: bool, value: &Value) -> io::Result<bool> {
        let record = &mut self.scratch;
        record.clear();
        record.extend((index as u32).to_be_bytes());
        if is_distinct {
            encoding::write_key(value, record);
            if self.seen.contains(&record[..]) {
                return Ok(false);
            }
            if self.seen_bytes <= self.max_bytes {
                self.seen_bytes += ENTRY_BYTES + record.len();
                return Ok(self.seen.insert(record[..].into()));
            }
        } else {
            encoding::write_sort_key(value, record);
        }
        let segment_length = record.len();
        encoding::write_value(value, record);
        self.unsorted.add(Record { key: record, row: 0, segment_length })?;
        Ok(!is_distinct)
    }

    fn finish(
        mut self,
        grouping: &Grouping,
        columns: &[Builder],
        control: &Control,
        take: &mut dyn FnMut(Rows) -> Flow,
    ) -> Flow {
        let (groups, mut previous) = (self.group_indexes.len(), Vec::new());
        drop((self.group_indexes, self.seen));
        let visit = |record: Record| {
            let index = u32::from_be_bytes(*record.key.first_chunk().expect("a record begins with its place")) as usize;
            let (call, accumulator) =
                (&grouping.aggregates[index % grouping.aggregates.len()], &mut self.accumulators[index]);
            let value = encoding::read(&mut &record.key[record.segment_length..]).unwrap_or(Value::Null);
            if !call.function.is_distinct {
                accumulator.add_sorted(&call.function.function, &value);
            } else if previous != record.segment() {
                record.segment().clone_into(&mut previous);
                accumulator.add(&call.function.function, call.ty, &value, &value);
            }
        };
        self.unsorted.drain(visit, control)?;

        let (mut keys, mut accumulators) = (&self.keys[..], self.accumulators.iter());
        for first in (0..groups).step_by(PAGE_ROWS) {
            let len = PAGE_ROWS.min(groups - first);
            let mut key_columns: Vec<_> = grouping.keys.iter().map(|index| columns[*index].clone()).collect();
            let mut results: Vec<_> = grouping.aggregates.iter().map(|call| Builder::of(call.ty)).collect();
            for _ in 0..len {
                key_columns.iter_mut().for_each(|column| _ = column.push(encoding::read(&mut keys)));
                for ((column, call), accumulator) in results.iter_mut().zip(&grouping.aggregates).zip(&mut accumulators)
                {
                    column.push(accumulator.finish(&call.function.function, call.ty));
                }
            }
            take(Rows { len, columns: key_columns.into_iter().chain(results).map(Builder::finish).collect() })?;
        }
        Ok(())
    }
}

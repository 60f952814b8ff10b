//! Compares each row's value with the one that its key had in the partitions before, for `col_vals_change`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bigdecimal::{BigDecimal, ToPrimitive};
use sluice_contract::model::ColumnType;
use sluice_contract::model::rules::stateful::ValueChange;
use sluice_contract::report::state::StateDelta;
use uuid::Uuid;

use super::rows::{EarlierValues, KeyedColumns, KeyedRow, KeyedRows};
use crate::Control;
use crate::columns::Columns;
use crate::history::key_table::{Entry, KeyTable, TableWriter};
use crate::history::lookups::RunInputs;
use crate::history::prior_state::EarlierDay;
use crate::history::value_history::Observation;
use crate::input::Stop;
use crate::spill::Budget;
use crate::tally::{Failures, RowSet};
use crate::values::canonical;

pub struct ChangeKernel {
    pub columns: KeyedColumns,
    rule: ValueChange,
    /// The newest first.
    days: Arc<[EarlierDay<KeyTable>]>,
}

impl ChangeKernel {
    pub fn bind(rule: &ValueChange, read: &[usize], columns: &Columns, inputs: &RunInputs) -> Result<Self, String> {
        let kind = columns.kind(read[0]);
        if rule.max_change.is_some() && !kind.is_numeric() && *kind != ColumnType::Null {
            return Err(format!("`max_change` needs numbers, and `{}` is {kind}", rule.column));
        }
        Ok(Self {
            columns: KeyedColumns { key: columns.with_kinds(&read[1..]), value: columns.with_kinds(&read[..1]) },
            rule: rule.clone(),
            days: inputs.earlier_days_for(rule)?,
        })
    }

    pub fn has_earlier_values(&self) -> bool {
        self.days.iter().take(2).any(|day| !day.partitions.iter().all(Vec::is_empty))
    }

    pub fn start(&self, budget: &Budget) -> ChangeState {
        ChangeState {
            rows: KeyedRows::new(budget),
            rule: self.rule.clone(),
            days: self.days.clone(),
            folder: budget.folder.clone(),
            sorted: None,
            earlier_values: EarlierValues::default(),
        }
    }
}

pub struct ChangeState {
    pub rows: KeyedRows,
    rule: ValueChange,
    days: Arc<[EarlierDay<KeyTable>]>,
    folder: PathBuf,
    /// Every row's key and value. In their observations, `position` holds the row number.
    sorted: Option<KeyTable>,
    pub earlier_values: EarlierValues,
}

/// Returns a key's values in the partitions before, the newest first. A day may be split into partitions that have
/// different keys, so only a whole earlier day without the key ends them.
fn earlier_values<'t>(days: &'t [EarlierDay<KeyTable>], hash: u64, key: &[u8]) -> impl Iterator<Item = &'t [u8]> {
    let in_partition = move |tables: &'t Vec<KeyTable>| {
        let payload = tables.iter().flat_map(|table| table.payloads(hash, key)).last()?;
        Some(Observation::read(payload)?.value)
    };
    let of_day = move |day: &'t EarlierDay<KeyTable>| {
        let mut values = day.partitions.iter().filter_map(in_partition).peekable();
        (day.is_own || values.peek().is_some()).then_some(values)
    };
    days.iter().map_while(of_day).flatten()
}

/// Whether a number has moved by more than `share` of its earlier size. Floats decide unless it is close.
fn has_jumped(before: &str, now: &str, share: &BigDecimal) -> bool {
    let (Ok(old), Ok(new), Some(rough)) = (before.parse::<f64>(), now.parse::<f64>(), share.to_f64()) else {
        return true;
    };
    let excess = (new - old).abs() - rough * old.abs();
    if excess.abs() > 1e-9 * old.abs() {
        return excess > 0.0;
    }
    // NaN and the infinities have no exact form, and any move to or from one is a jump.
    let exact = before.parse::<BigDecimal>().ok().zip(now.parse::<BigDecimal>().ok());
    exact.is_none_or(|(old, new)| (new - &old).abs() > share * old.abs())
}

impl ChangeState {
    pub fn finish(&mut self, failures: &mut Failures, control: &Control) -> Result<(), Stop> {
        let file = tempfile::tempfile_in(&self.folder)?;
        let (mut writer, mut written, mut payload) = (TableWriter::new(&file, self.rows.count), Ok(()), Vec::new());
        let visit = |KeyedRow { hash, key, row, observation }: KeyedRow| {
            let mut earlier = earlier_values(&self.days, hash, key);
            if let Some(before) = earlier.next()
                && let Some((old, new)) = canonical::to_text(before).zip(canonical::to_text(observation.value))
            {
                let fails = match (old == new, &self.rule.max_change, self.rule.max_unchanged) {
                    (true, _, Some(most)) => {
                        earlier.take(most - 1).filter(|value| *value == before).count() == most - 1
                    }
                    (false, Some(share), _) => has_jumped(old, new, share),
                    _ => false,
                };
                if fails {
                    failures.add(&[], row);
                    self.earlier_values.add(row, before, failures.samples);
                }
            }
            if written.is_ok() {
                Observation { position: row, ..observation }.write(&mut payload);
                written = writer.add(Entry { hash, key, payload: &payload });
            }
        };
        self.rows.drain(visit, control)?;
        written.and_then(|()| writer.finish())?;
        self.sorted = Some(KeyTable::of(&file)?);
        Ok(())
    }

    /// Writes the values that the next partition is compared with, if the batch is accepted at `position`.
    pub fn write_snapshot(
        &self,
        position: u64,
        dropped: Option<&RowSet>,
        folder: &Path,
    ) -> io::Result<Option<StateDelta>> {
        let Some(sorted) = &self.sorted else { return Ok(None) };
        let name = Uuid::now_v7();
        let file = std::fs::File::create(folder.join(name.to_string()))?;
        let (mut writer, mut payload) = (TableWriter::new(&file, sorted.count), Vec::new());
        let mut last_written = None;
        for entry in sorted.entries() {
            let Some(observation) = Observation::read(entry.payload) else { continue };
            // A row that is dropped leaves its key's value as it was. Otherwise a jump would pass as a new key the next day.
            let carried =
                || earlier_values(&self.days, entry.hash, entry.key).next().filter(|_| last_written != Some(entry.key));
            let is_dropped = dropped.is_some_and(|rows| rows.contains(observation.position));
            if let Some(value) = if is_dropped { carried() } else { Some(observation.value) } {
                Observation { position, flags: 0, value }.write(&mut payload);
                writer.add(Entry { payload: &payload, ..entry })?;
                last_written = Some(entry.key);
            }
        }
        writer.finish()?;
        let memory = self.rule.memory();
        Ok(Some(StateDelta { memory, file: name, digest: String::new(), contradicts: None, is_snapshot: true }))
    }
}

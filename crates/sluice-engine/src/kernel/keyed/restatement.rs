//! Detects restatements, which are changes to values that were already final.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;

use sluice_contract::model::rules::stateful::Restatement;
use sluice_contract::model::sql::SqlCondition;
use sluice_contract::report::state::StateDelta;
use uuid::Uuid;

use super::rows::{EarlierValues, KeyedColumns, KeyedRow, KeyedRows};
use crate::Control;
use crate::columns::Columns;
use crate::history::key_table::{Entry, KeyTable, TableWriter};
use crate::history::lookups::RunInputs;
use crate::history::value_history::Observation;
use crate::input::Stop;
use crate::spill::Budget;
use crate::sql::Condition;
use crate::tally::{Failures, RowSet};

use crate::values::frame::Frame;

/// A record flag that is never stored. The row fails and adds nothing to the value history.
const HAS_SQL_ERROR: u8 = 0x80;

pub struct RestatementKernel {
    columns: KeyedColumns,
    final_when: Option<Condition>,
    restated_when: Option<Condition>,
    history_tables: Arc<[KeyTable]>,
    /// How many of `history_tables`, counted from the start, come from earlier major versions.
    inherited: usize,
    history_name: String,
}

impl RestatementKernel {
    pub fn bind(rule: &Restatement, read: &[usize], columns: &Columns, inputs: &RunInputs) -> Result<Self, String> {
        let bind = |condition: &Option<SqlCondition>| {
            condition.as_ref().map(|it| Condition::bind(it, columns, inputs.times())).transpose()
        };
        Ok(Self {
            history_tables: inputs.history_tables_for(rule)?,
            inherited: inputs
                .prior_state
                .feed
                .as_ref()
                .and_then(|feed| feed.inherited_tables.get(&rule.memory()))
                .copied()
                .unwrap_or(0),
            columns: KeyedColumns {
                key: columns.with_kinds(&read[1..=rule.key.len()]),
                value: columns.with_kinds(&read[..1]),
            },
            final_when: bind(&rule.final_when)?,
            restated_when: bind(&rule.restated_when)?,
            history_name: rule.memory(),
        })
    }

    pub fn start(&self, budget: &Budget) -> RestatementState {
        RestatementState {
            rows: KeyedRows::new(budget),
            earlier_values: EarlierValues::default(),
            history_tables: self.history_tables.clone(),
            inherited: self.inherited,
            history_name: self.history_name.clone(),
            folder: budget.folder.clone(),
            changes: None,
            contradicts: None,
        }
    }

    pub fn records(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<Vec<u8>> {
        let answers = |condition: &Option<Condition>| condition.as_ref().map(|it| it.answers(frame, rows)).transpose();
        let (finality, declaration) = (answers(&self.final_when)?, answers(&self.restated_when)?);
        let has_error = finality.iter().chain(&declaration).fold(frame.every_row(false), |any, it| &any | &it.errors);
        let is_final = finality.map_or_else(|| frame.every_row(true), |answers| answers.passing(true));
        let is_declared = declaration.map_or_else(|| frame.every_row(false), |answers| answers.passing(false));
        let flags =
            [(&is_final, Observation::FINAL), (&is_declared, Observation::DECLARED), (&has_error, HAS_SQL_ERROR)];
        self.columns
            .records(frame, rows, |row| flags.iter().map(|(rows, flag)| u8::from(rows.get_bit(row)) * flag).sum())
    }
}

pub struct RestatementState {
    pub rows: KeyedRows,
    pub earlier_values: EarlierValues,
    history_tables: Arc<[KeyTable]>,
    /// How many of `history_tables`, counted from the start, come from earlier major versions.
    inherited: usize,
    history_name: String,
    folder: PathBuf,
    /// The rows that may enter the state delta. In their observations, `position` holds the row number.
    changes: Option<KeyTable>,
    /// The history position of the latest delivery whose final value this batch changes without declaring it. An
    /// inherited delivery's position is 0.
    contradicts: Option<u64>,
}

/// The current value of one key, given the value history and the rows seen so far.
#[derive(Default)]
struct KeyState {
    key: Vec<u8>,
    /// The canonical value. It is empty while the key has none.
    value: Vec<u8>,
    is_final: bool,
    /// The history position of the delivery that set the value, or 0 for this batch.
    position: u64,
    /// Whether only one delivery has stored the value. The next one stores it again, so that it outlives a recall of either.
    needs_repeat: bool,
    /// Whether a row of this batch may enter the state delta.
    is_touched: bool,
}

impl KeyState {
    fn reset_to(&mut self, key: &[u8], known: Option<Observation>) {
        key.clone_into(&mut self.key);
        self.needs_repeat = known.is_some_and(|known| known.flags & Observation::REPEATED == 0);
        self.is_touched = self.needs_repeat;
        self.take(known.unwrap_or(Observation { position: 0, flags: 0, value: &[] }), false);
    }

    fn take(&mut self, observation: Observation, stays_final: bool) {
        observation.value.clone_into(&mut self.value);
        (self.is_final, self.position) = (stays_final || observation.is_final(), observation.position);
    }

    fn is_changed_by(&self, observation: Observation) -> bool {
        self.value != observation.value || observation.is_final() && !self.is_final
    }
}

impl RestatementState {
    pub fn finish(&mut self, failures: &mut Failures, control: &Control) -> Result<(), Stop> {
        let file = tempfile::tempfile_in(&self.folder)?;
        let (mut writer, mut written) = (TableWriter::new(&file, self.rows.count), Ok(()));
        let (mut key_state, mut payload) = (KeyState::default(), Vec::new());
        let visit = |KeyedRow { hash, key, row, observation }: KeyedRow| {
            if observation.flags & HAS_SQL_ERROR != 0 {
                return failures.add(&[], row);
            }
            if key_state.key != key {
                key_state.reset_to(key, Observation::latest(&self.history_tables, hash, key));
            }
            key_state.is_touched |= key_state.is_changed_by(observation);
            if key_state.is_final
                && key_state.value != observation.value
                && observation.flags & Observation::DECLARED == 0
            {
                failures.add(&[], row);
                self.earlier_values.add(row, &key_state.value, failures.samples);
                if key_state.position > 0 {
                    let own = Observation::latest(&self.history_tables[self.inherited..], hash, key);
                    self.contradicts = self.contradicts.max(Some(own.map_or(0, |observation| observation.position)));
                }
            } else if key_state.is_changed_by(observation) {
                key_state.take(observation, key_state.is_final);
            }
            // Rows that repeat a change are written too, because the row that made the change may still be dropped.
            if key_state.is_touched && written.is_ok() {
                Observation { position: row, ..observation }.write(&mut payload);
                written = writer.add(Entry { hash, key, payload: &payload });
            }
        };
        self.rows.drain(visit, control)?;
        written.and_then(|()| writer.finish())?;
        self.changes = Some(KeyTable::of(&file)?);
        Ok(())
    }

    /// Writes the values that the batch adds to the value history if it is accepted at `position`. Returns `None` if it
    /// adds none.
    pub fn write_state_delta(
        &self,
        position: u64,
        dropped: Option<&RowSet>,
        folder: &Path,
    ) -> io::Result<Option<StateDelta>> {
        let Some(changes) = self.changes.as_ref().filter(|changes| changes.count > 0) else { return Ok(None) };
        let name = Uuid::now_v7();
        let file = std::fs::File::create(folder.join(name.to_string()))?;
        let (mut writer, mut key_state, mut payload) =
            (TableWriter::new(&file, changes.count), KeyState::default(), Vec::new());
        for entry in changes.entries() {
            let Some(observation) = Observation::read(entry.payload)
                .filter(|observation| dropped.is_none_or(|rows| !rows.contains(observation.position)))
            else {
                continue;
            };
            if key_state.key != entry.key {
                key_state.reset_to(entry.key, Observation::latest(&self.history_tables, entry.hash, entry.key));
            }
            if std::mem::take(&mut key_state.needs_repeat) || key_state.is_changed_by(observation) {
                key_state.take(observation, key_state.is_final);
                Observation {
                    position,
                    flags: observation.flags | (u8::from(key_state.is_final) * Observation::FINAL),
                    ..observation
                }
                .write(&mut payload);
                writer.add(Entry { payload: &payload, ..entry })?;
            }
        }
        let delta = StateDelta {
            memory: self.history_name.clone(),
            file: name,
            digest: String::new(),
            contradicts: self.contradicts,
            is_snapshot: false,
        };
        Ok((writer.finish()? > 0).then_some(delta))
    }
}

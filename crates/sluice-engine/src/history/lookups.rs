//! Opens the key tables that a plan's checks read, and builds an index for each reference that has none yet.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use roaring::RoaringTreemap;
use sha2::{Digest, Sha256};
use sluice_contract::model::rules::stateful::{ForeignKey, ReferenceName, Restatement, ValueChange};
use sluice_contract::model::{ColumnType, Plan, Rule};
use sluice_contract::report::ENGINE_VERSION;

use super::key_table::{self, Entry, KeyTable, TableWriter};
use super::prior_state::{EarlierDay, Location, NO_HISTORY, ReferenceTable};
use crate::columns::Columns;
use crate::input::{Batch, Contents, Layout, Part, Presence, Reader, Request, Stop};
use crate::kernel::Sorter;
use crate::spill::{Budget, Record};
use crate::values::canonical::Canonical;
use crate::values::frame::Frame;
use crate::{Control, Settings, request, separate_faults, with_redetection};

/// The key tables that a check reads, or the reason why the check cannot run.
type Tables = Result<Arc<[KeyTable]>, String>;

/// A run's settings, together with the key tables that were opened for it.
pub struct RunInputs<'a> {
    settings: &'a Settings,
    references: HashMap<String, Tables>,
    history_tables: HashMap<String, Tables>,
    earlier_days: HashMap<String, Arc<[EarlierDay<KeyTable>]>>,
}

impl std::ops::Deref for RunInputs<'_> {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        self.settings
    }
}

fn name_of(key: &ForeignKey) -> String {
    format!("{:?}", (&key.columns, &key.reference, &key.targets))
}

fn open_day(day: &EarlierDay<Location>) -> io::Result<EarlierDay<KeyTable>> {
    let open_all = |files: &Vec<Location>| files.iter().map(|file| KeyTable::open(&file.0)).collect();
    Ok(EarlierDay { is_own: day.is_own, partitions: day.partitions.iter().map(open_all).collect::<io::Result<_>>()? })
}

impl<'a> RunInputs<'a> {
    pub fn without_tables(settings: &'a Settings) -> Self {
        Self { settings, references: HashMap::new(), history_tables: HashMap::new(), earlier_days: HashMap::new() }
    }

    pub fn open(
        plan: &Plan,
        (parts, layout): (&[Part], &Layout),
        settings: &'a Settings,
        control: &Control,
    ) -> Result<Self, Stop> {
        let mut inputs = Self::without_tables(settings);
        for rule in plan.rules() {
            match (rule, &settings.prior_state.feed) {
                (Rule::ForeignKey(key), _) if !inputs.references.contains_key(&name_of(key)) => {
                    let indexer =
                        Indexer { key, ignores_name_case: plan.dataset.ignores_name_case(), settings, control };
                    let index = match &key.reference {
                        Some(name) => indexer.of_reference(name, &kinds(key, plan, layout))?,
                        None => indexer.of_own_batch(plan, parts)?,
                    };
                    inputs.references.insert(name_of(key), index.map(|table| [table].into()));
                }
                (Rule::Restatement(rule), Some(feed)) => {
                    let files = feed.remembered.get(&rule.memory()).into_iter().flatten();
                    let tables = files.map(|file| KeyTable::open(&file.0)).collect::<io::Result<_>>()?;
                    inputs.history_tables.insert(rule.memory(), Ok(tables));
                }
                (Rule::Change(rule), Some(feed)) => {
                    let days = feed.earlier_days.get(&rule.memory()).into_iter().flatten();
                    inputs.earlier_days.insert(rule.memory(), days.map(open_day).collect::<io::Result<_>>()?);
                }
                _ => {}
            }
        }
        Ok(inputs)
    }

    pub fn index_for(&self, key: &ForeignKey) -> Tables {
        self.references.get(&name_of(key)).cloned().unwrap_or_else(|| Err("the reference was not opened".to_owned()))
    }

    pub fn earlier_days_for(&self, rule: &ValueChange) -> Result<Arc<[EarlierDay<KeyTable>]>, String> {
        self.earlier_days.get(&rule.memory()).cloned().ok_or_else(|| NO_HISTORY.to_owned())
    }

    pub fn history_tables_for(&self, rule: &Restatement) -> Tables {
        self.history_tables.get(&rule.memory()).cloned().unwrap_or_else(|| Err(NO_HISTORY.to_owned()))
    }
}

/// Returns the types with which a reference in a text format is read, which are those of the key's columns. A numeric
/// type that was only inferred is not used, because it would turn the reference's `007` into 7.
fn kinds<'l>(key: &ForeignKey, plan: &Plan, layout: &'l Layout) -> Vec<Option<&'l ColumnType>> {
    let columns = Columns::new(layout, &plan.dataset);
    let kind = |name: &String| {
        let kind = columns.kind(columns.find(name)?);
        (*kind != ColumnType::Null && (!kind.is_numeric() || plan.dataset.kind_of(name).is_some())).then_some(kind)
    };
    key.columns.iter().map(kind).collect()
}

struct Indexer<'a> {
    key: &'a ForeignKey,
    ignores_name_case: bool,
    settings: &'a Settings,
    control: &'a Control,
}

impl Indexer<'_> {
    fn of_own_batch(&self, plan: &Plan, parts: &[Part]) -> Result<Result<KeyTable, String>, Stop> {
        let (scratch, file) =
            (self.settings.scratch(self.control), tempfile::tempfile_in(&self.settings.spill_folder)?);
        let mut request = request::of(plan, self.settings, &scratch);
        request.named.extend(self.key.targets.iter().map(String::as_str));
        self.index(parts, &request, &RoaringTreemap::new(), &file)
    }

    fn of_reference(
        &self,
        name: &ReferenceName,
        kinds: &[Option<&ColumnType>],
    ) -> Result<Result<KeyTable, String>, Stop> {
        let prior_state = &self.settings.prior_state;
        let ReferenceTable { parts, digest, read, names, dropped } =
            match prior_state.references.iter().find(|(known, _)| known == name) {
                Some((_, Ok(table))) => table,
                Some((_, Err(reason))) => return Ok(Err(reason.clone())),
                None => {
                    return Ok(Err(format!("the reference `{name}` was not provided; add --reference {name}=FILE")));
                }
            };
        let reading = (read, names, self.ignores_name_case);
        let cache_key =
            Sha256::digest(format!("{:?}", (ENGINE_VERSION, digest, reading, dropped, &self.key.targets, kinds)));
        let path = prior_state.index_folder.as_ref().map(|folder| folder.0.join(hex::encode(cache_key)));
        if let Some(file) = path.as_ref().and_then(|path| File::open(path).ok()) {
            // Updating the modification time keeps the cached index from being cleaned up.
            let _ = file.set_modified(SystemTime::now());
            return Ok(Ok(KeyTable::of(&file)?));
        }

        let (scratch, targets) = (self.settings.scratch(self.control), self.key.targets.iter().map(String::as_str));
        let typed = targets.clone().zip(kinds).map(|(name, kind)| (name, kind.iter().copied().collect()));
        let request = Request {
            declared: names.iter().map(|name| (name.as_str(), Vec::new())).chain(typed).collect(),
            named: targets.collect(),
            ignores_name_case: self.ignores_name_case || read.exact_header == Some(false),
            ..request::without_columns(read, self.settings, &scratch)
        };
        let dropped = dropped.as_deref().map(RoaringTreemap::deserialize_from).transpose()?.unwrap_or_default();
        let file = tempfile::NamedTempFile::new_in(
            prior_state.index_folder.as_ref().map_or(&self.settings.spill_folder, |folder| &folder.0),
        )?;
        let index = match separate_faults(Contents::of(parts, &request))? {
            Ok(contents) => self.index(&contents.parts, &request, &dropped, file.as_file())?,
            Err(cause) => Err(cause),
        };
        if let Some(path) = path.filter(|_| index.is_ok()) {
            file.as_file().sync_all()?;
            file.persist(path).map_err(io::Error::from)?;
        }
        Ok(index.map_err(|cause| format!("the reference `{name}` cannot be used: {cause}")))
    }

    fn index<'r>(
        &self,
        parts: &'r [Part],
        request: &Request<'r>,
        dropped: &RoaringTreemap,
        file: &File,
    ) -> Result<Result<KeyTable, String>, Stop> {
        let (sorter, count) =
            match with_redetection(&mut Batch::of(parts), request, |reader| self.keys(reader, dropped))? {
                Ok(keys) => keys,
                Err(cause) => return Ok(Err(cause)),
            };
        let (mut writer, mut last, mut written) = (TableWriter::new(file, count), Vec::new(), Ok(()));
        let add = |record: Record| {
            if let Some((hash, key)) = record.key.split_first_chunk().filter(|_| record.key != last && written.is_ok())
            {
                written = writer.add(Entry { hash: u64::from_be_bytes(*hash), key, payload: &[] });
                record.key.clone_into(&mut last);
            }
        };
        sorter.drain(add, self.control)?;
        written.and_then(|()| writer.finish())?;
        Ok(Ok(KeyTable::of(file)?))
    }

    /// Collects the target keys for sorting and counts the rows. Keys that are unreadable or contain a null are
    /// skipped, so they match nothing.
    fn keys(&self, reader: &dyn Reader, dropped: &RoaringTreemap) -> Result<(Sorter, u64), Stop> {
        let column = |name: &String| {
            let mut headings = reader.layout().columns.iter().enumerate();
            let found = headings.find(|(_, heading)| {
                heading.name == *name && matches!(heading.presence, Presence::Own | Presence::Within(_))
            });
            found
                .map(|(column, heading)| (column, heading.kind.clone()))
                .ok_or_else(|| Stop::Unreadable(format!("it has no column `{name}`")))
        };
        let columns = self.key.targets.iter().map(column).collect::<Result<Vec<_>, _>>()?;
        reader.layout().require_supported(columns.iter().map(|(column, _)| *column)).map_err(Stop::Unreadable)?;
        let mut sorter =
            Sorter::new(Budget { bytes: self.settings.key_bytes, folder: self.settings.spill_folder.clone() });
        let (mut cursor, mut rows, mut key) = (reader.start(), 0, Vec::new());
        while let Some(block) = reader.cut(cursor)? {
            self.control.check_cancelled()?;
            let chunk = reader.decode(&block)?;
            let frame = Frame::new(&chunk, true);
            if columns.iter().any(|(column, _)| frame.owners(*column).is_some()) {
                return Err(Stop::Unreadable("its key has several values in a row".to_owned()));
            }
            let cells =
                Canonical::new(&frame, &columns).or(Err(io::Error::other("a reference's column cannot be read")))?;
            for row in (0..chunk.rows).filter(|row| !cells.has_null(*row) && !dropped.contains(rows + *row as u64)) {
                key.resize(8, 0);
                cells.write(row, &mut key);
                let hash = key_table::hash(&key[8..]);
                key[..8].copy_from_slice(&hash.to_be_bytes());
                sorter.add(Record { key: &key, row: 0, segment_length: 0 })?;
            }
            (cursor, rows) = (block.next, rows + chunk.rows as u64);
        }
        Ok((sorter, rows))
    }
}

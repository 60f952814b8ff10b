//! Looks up the sampled rows as they were sent. Only the blocks that contain such a row are read again.

use std::collections::BTreeMap;

use sluice_contract::model::Dataset;
use sluice_contract::report::{CheckResult, MASK, Sample};

use crate::Control;
use crate::input::{Cursor, Lookup, Part, Reader, SentCell, SentRow, Stop};

/// These limits keep a report small enough to store, whatever the contract and the batch are.
const MAX_CELLS: usize = 250_000;
pub const MAX_COLUMNS: usize = 100;
pub const MAX_CHARACTERS: usize = 1_000;

/// The samples to fetch for one check or read error. Rows count from 0, and an unreadable one comes with the reason.
pub struct SampleRequest<'a> {
    pub columns: &'a [usize],
    pub rows: Vec<(u64, Option<&'a str>)>,
}

/// Returns the samples for each entry of `wanted`.
pub fn collect(
    mut wanted: Vec<SampleRequest>,
    reader: &dyn Reader,
    parts: &[Part],
    blocks: &[(u64, Cursor)],
    dataset: &Dataset,
    control: &Control,
) -> Result<Vec<Vec<Sample>>, Stop> {
    truncate_to_limits(&mut wanted);
    let by_entry = wanted
        .iter()
        .enumerate()
        .flat_map(|(entry, wanted)| wanted.rows.iter().map(move |(row, reason)| (*row, entry, *reason)));
    let mut in_file_order: Vec<_> = by_entry.collect();
    in_file_order.sort_unstable();

    let mut samples = vec![Vec::new(); wanted.len()];
    let block_of = |row: u64| blocks.partition_point(|(first_row, _)| *first_row <= row) - 1;
    for group in in_file_order.chunk_by(|one, next| block_of(one.0) == block_of(next.0)) {
        control.check_cancelled()?;
        let (first_row, cursor) = blocks[block_of(group[0].0)];
        let lookups: Vec<Lookup> =
            group.iter().map(|(row, entry, _)| ((row - first_row) as usize, wanted[*entry].columns)).collect();
        let block = reader.cut(cursor)?.ok_or(Stop::NeedsSurvey)?;
        for ((row, entry, reason), sent) in group.iter().zip(reader.look_up(&block, &lookups)?) {
            let names = wanted[*entry].columns.iter().map(|index| reader.layout().columns[*index].name.as_str());
            let object = parts[cursor.part].name.clone();
            samples[*entry].push(Sample { object, ..sample(*row, *reason, sent, names, dataset) });
        }
    }
    Ok(samples)
}

/// Shows in each sample the value that its row was compared with. `earlier` has those by row, counted from 0.
pub fn add_earlier_values(result: &mut CheckResult, earlier: &BTreeMap<u64, Option<String>>, dataset: &Dataset) {
    let column = result.column.as_deref().unwrap_or_default();
    let shown = |text: &String| if dataset.is_sensitive(column) { MASK.to_owned() } else { shortened(text) };
    for sample in &mut result.samples {
        let value = earlier.get(&(sample.row - 1)).and_then(Option::as_ref).map(shown);
        sample.values.shift_insert(sample.values.len().min(1), format!("{column} (before)"), value);
    }
}

fn truncate_to_limits(wanted: &mut [SampleRequest]) {
    for entry in wanted.iter_mut() {
        entry.columns = &entry.columns[..entry.columns.len().min(MAX_COLUMNS)];
    }
    let cells = |max_rows: usize| {
        wanted.iter().map(|entry| entry.rows.len().min(max_rows) * entry.columns.len().max(1)).sum::<usize>()
    };
    let mut max_rows = wanted.iter().map(|entry| entry.rows.len()).max().unwrap_or(0);
    while max_rows > 1 && cells(max_rows) > MAX_CELLS {
        max_rows /= 2;
    }
    wanted.iter_mut().for_each(|entry| entry.rows.truncate(max_rows));
}

fn sample<'a>(
    row: u64,
    reason: Option<&str>,
    sent: SentRow,
    names: impl Iterator<Item = &'a str>,
    dataset: &Dataset,
) -> Sample {
    let shown = |text: String, is_sensitive: bool| if is_sensitive { MASK.to_owned() } else { shortened(&text) };
    let value = |(name, cell): (&str, Option<SentCell>)| {
        (name.to_owned(), cell.map(|cell| shown(cell.text, dataset.is_sensitive(name))))
    };
    Sample {
        row: row + 1,
        object: None,
        line: sent.line,
        values: names.zip(sent.cells).map(value).collect(),
        reason: reason.map(str::to_owned),
        // A broken row is masked as a whole, because it is unknown which part of it is sensitive.
        raw: sent.raw.map(|text| shown(text, dataset.has_sensitive_columns())),
    }
}

pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

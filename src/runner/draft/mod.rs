//! A commented contract, drafted from samples.
//!
//! A draft is a guess about the feed's next batches. Only its columns, its types and a well-supported key can fail one.
//! Every other rule is a warning, or is commented out if it rests on little.

mod columns;
mod keys;
mod rules;
mod text;

use sluice_contract::dialect::yaml_writer::quoted;
use sluice_contract::model::ReadOptions;
use sluice_contract::report::Format;
use sluice_engine::profile::{ColumnProfile, Profile, may_mean_null};

pub struct Draft {
    pub name: String,
    samples: usize,
    rows: u64,
    pub allows_empty: bool,
    /// Notes for the person who reviews the draft.
    pub remarks: Vec<String>,
    pub columns: Vec<DraftColumn>,
    /// Whether the columns may come in any order and width.
    is_lenient: bool,
    pub read: ReadOptions,
    pub steps: Vec<DraftStep>,
}

pub struct DraftColumn {
    pub name: String,
    /// The column's type, or None if any type is allowed.
    pub kind: Option<String>,
    pub comment: &'static str,
    is_optional: bool,
}

/// A drafted step. Unless it is only suggested, it produces exactly one check.
pub struct DraftStep {
    /// What the step rests on. Steps that share it are written under one comment.
    basis: String,
    method: &'static str,
    arguments: String,
    pub evidence: Evidence,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The step is commented out.
    Weak,
    /// The step is a warning.
    Fair,
    /// The step can fail a batch.
    Strong,
}

impl Draft {
    pub fn of(name: &str, profile: Profile) -> Self {
        let keys = keys::choose(&profile);
        let columns = columns::draft(&profile, &keys);
        let steps = rules::steps(&profile, &columns, &keys);
        let is_text =
            |name: &str| columns.iter().any(|column| column.name == name && column.kind.as_deref() == Some("String"));
        let mut read = settings_worth_pinning(&profile.read);
        read.columns.retain(|name, _| !is_text(name));

        let undecided = profile.notices.iter().filter(|notice| notice.kind != "null_values");
        let undecided = undecided
            .filter_map(|notice| Some((notice.column.as_deref().filter(|name| is_text(name))?, &notice.message)));
        let mut remarks: Vec<_> = undecided.map(|(name, message)| format!("{name}: {message}")).collect();
        if matches!(profile.format, Some(Format::Csv | Format::Xlsx)) {
            remarks.extend(profile.columns.iter().filter_map(ambiguous_null_remark));
        }
        if read.header == Some(false) {
            remarks.push("The first row looks like data, so the columns are numbered. Give them names.".to_owned());
        }
        let Profile { samples, rows, is_mixed: is_lenient, .. } = profile;
        Self {
            name: name.to_owned(),
            samples,
            rows,
            allows_empty: rows == 0,
            remarks,
            columns,
            is_lenient,
            read,
            steps,
        }
    }
}

/// Returns a remark if a column has a value that may mean null. `NA` may also be Namibia, so the author must decide.
fn ambiguous_null_remark(column: &ColumnProfile) -> Option<String> {
    let word = column.counts.as_ref()?.keys().find(|value| may_mean_null(value))?;
    let (name, word) = (&column.name, quoted(word));
    Some(format!("{name}: {word} counts as a value here. If it means none, add it to `null_values` under `read`."))
}

/// Selects the detected read options to write into the contract. What may differ from day to day without changing the
/// data, such as line endings and the number of title rows, is left to detection.
fn settings_worth_pinning(read: &ReadOptions) -> ReadOptions {
    let read = read.clone();
    ReadOptions {
        sheet: read.sheet,
        encoding: read.encoding.filter(|encoding| encoding != "utf-8"),
        delimiter: read.delimiter.filter(|delimiter| *delimiter != ','),
        quote: read.quote.filter(String::is_empty),
        escape: read.escape,
        header: read.header.filter(|has_header| !has_header),
        // Without a header, nothing else shows where the rows start.
        skip_lines: read.skip_lines.filter(|lines| *lines > 0 && read.header == Some(false)),
        trim: read.trim,
        null_values: read.null_values,
        trailer: read.trailer,
        columns: read.columns,
        ..ReadOptions::default()
    }
}

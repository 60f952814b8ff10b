//! A commented contract, drafted from a sample.

use std::fmt::{self, Write};

use sluice_contract::dialect::yaml_writer::quoted;
use sluice_contract::model::{ColumnType, ReadOptions, Zone};
use sluice_contract::report::Format;
use sluice_contract::report::text::printable;
use sluice_engine::input::is_null_word;
use sluice_engine::profile::{ColumnProfile, Profile};

/// A column whose name ends in one of these words holds identifiers, even if they look like numbers.
#[rustfmt::skip]
const IDENTIFIER_WORDS: [&str; 21] = [
    "id", "key", "uuid", "ref", "code", "no", "nr", "number", "zip", "zipcode", "postcode", "phone", "account",
    "iban", "isin", "cusip", "sedol", "sku", "ean", "isbn", "ssn",
];
const KEY_WORDS: [&str; 3] = ["id", "key", "uuid"];
/// A column is treated as a code list if each of its values occurs at least this often on average.
const ROWS_PER_VALUE: u64 = 10;

pub struct Draft {
    pub name: String,
    rows: u64,
    /// Notes for the person who reviews the draft.
    pub remarks: Vec<String>,
    pub columns: Vec<DraftColumn>,
    read: ReadOptions,
    pub steps: Vec<DraftStep>,
}

pub struct DraftColumn {
    pub name: String,
    /// The column's type, or None if any type is allowed.
    pub kind: Option<String>,
    pub comment: &'static str,
}

/// A drafted step. Each step produces exactly one check.
pub struct DraftStep {
    heading: &'static str,
    text: String,
}

impl Draft {
    pub fn of(name: &str, profile: Profile) -> Self {
        let is_untyped = matches!(profile.format, Some(Format::Csv | Format::Xlsx));
        let is_text = is_untyped || matches!(profile.format, Some(Format::Json | Format::Ndjson));
        let columns: Vec<_> = profile.columns.iter().map(|column| draft_column(column, is_text, is_untyped)).collect();
        let is_string_column =
            |name: &str| columns.iter().any(|column| column.name == name && column.kind.as_deref() == Some("String"));
        let mut read = settings_worth_pinning(profile.read);
        read.columns.retain(|name, _| !is_string_column(name));
        let undecided = profile.notices.iter().filter(|notice| notice.column.as_deref().is_some_and(is_string_column));
        Self {
            name: name.to_owned(),
            rows: profile.rows,
            remarks: undecided
                .filter_map(|notice| Some(format!("{}: {}", notice.column.as_ref()?, notice.message)))
                .chain(profile.columns.iter().filter(|_| is_untyped).filter_map(ambiguous_null_remark))
                .collect(),
            steps: if profile.rows > 0 { steps(&profile.columns, &columns, profile.rows) } else { Vec::new() },
            columns,
            read,
        }
    }
}

/// Returns a remark if a column has a value that may mean null. `NA` may also be Namibia, so the author must decide.
fn ambiguous_null_remark(column: &ColumnProfile) -> Option<String> {
    let word = column.values.iter().flatten().find(|value| is_null_word(value))?;
    let (name, word) = (&column.name, quoted(word));
    Some(format!("{name}: {word} counts as a value here. If it means none, add `null_values: [{word}]` under `read`."))
}

/// Returns the last word of a snake_case or camelCase name, in lower case.
fn last_word(name: &str) -> String {
    let name = name.trim_end_matches(|c: char| !c.is_alphanumeric());
    let starts_a_word = |(before, (_, c)): &(char, (usize, char))| {
        !before.is_alphanumeric() || before.is_lowercase() && c.is_uppercase()
    };
    let start = name.chars().zip(name.char_indices().skip(1)).filter(starts_a_word).last();
    name[start.map_or(0, |(_, (at, _))| at)..].to_lowercase()
}

fn is_identifier(column: &ColumnProfile) -> bool {
    IDENTIFIER_WORDS.contains(&last_word(&column.name).as_str())
}

fn draft_column(column: &ColumnProfile, is_text: bool, is_untyped: bool) -> DraftColumn {
    let is_wide_integer = matches!(column.kind, ColumnType::Decimal { .. });
    let (kind, comment) = match &column.kind {
        kind if is_untyped && kind.is_numeric() && (is_identifier(column) || is_wide_integer) => {
            (Some(ColumnType::String), "digits, but an identifier")
        }
        ColumnType::Null => (None, "any type: the sample has no value"),
        // The unit and time zone are left open, so that the same table also passes in another file format.
        ColumnType::Datetime { .. } if is_text => (Some(ColumnType::Datetime { unit: None, zone: Zone::Any }), ""),
        kind => (Some(kind.clone()), ""),
    };
    DraftColumn { name: column.name.clone(), kind: kind.map(|kind| kind.to_string()), comment }
}

/// Selects the detected read options to write into the contract. Line endings and byte order marks are left to
/// detection, because they do not change the data that a consumer loads.
fn settings_worth_pinning(read: ReadOptions) -> ReadOptions {
    ReadOptions {
        sheet: read.sheet,
        encoding: read.encoding.filter(|encoding| encoding != "utf-8"),
        delimiter: read.delimiter.filter(|delimiter| *delimiter != ','),
        skip_lines: read.skip_lines.filter(|lines| *lines > 0),
        trim: read.trim,
        columns: read.columns,
        ..ReadOptions::default()
    }
}

fn steps(profiles: &[ColumnProfile], columns: &[DraftColumn], rows: u64) -> Vec<DraftStep> {
    let mut steps = Vec::new();
    let mut add = |heading, text| steps.push(DraftStep { heading, text });
    for column in profiles.iter().filter(|column| column.nulls == 0) {
        add("Never null in the sample.", format!("col_vals_not_null: {{columns: {}}}", quoted(&column.name)));
    }
    let is_key = |column: &&ColumnProfile| KEY_WORDS.contains(&last_word(&column.name).as_str());
    if let Some(key) = profiles.iter().find(is_key).filter(|key| key.nulls == 0 && rows > 1) {
        add("Looks like the key.", format!("rows_distinct: {{columns_subset: {}}}", quoted(&key.name)));
    }
    for (column, _) in profiles
        .iter()
        .zip(columns)
        .filter(|(column, _)| column.kind.is_numeric() && !column.has_negatives && !is_identifier(column))
        .filter(|(_, drafted)| drafted.comment.is_empty())
    {
        let name = quoted(&column.name);
        add(
            "Never negative in the sample.",
            format!("col_vals_ge: {{columns: {name}, value: 0, na_pass: true, severity: warning}}"),
        );
    }
    for (column, values) in profiles.iter().filter_map(|column| Some((column, column.values.as_ref()?))) {
        if values.len() > 1 && rows - column.nulls >= ROWS_PER_VALUE * values.len() as u64 {
            let members: Vec<_> =
                values.iter().map(|value| quoted(value)).chain((column.nulls > 0).then(|| "null".to_owned())).collect();
            let (name, set) = (quoted(&column.name), members.join(", "));
            add(
                "Only these codes in the sample.",
                format!("col_vals_in_set: {{columns: {name}, set: [{set}], severity: warning}}"),
            );
        }
    }
    steps
}

fn flow_yaml(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::String(text) => quoted(text),
        serde_json::Value::Object(entries) => {
            let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {}", flow_yaml(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => other.to_string(),
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Drafted from a sample of {} rows. Review it: a sample shows what did happen, not what may.",
            self.rows
        )?;
        self.remarks.iter().try_for_each(|remark| writeln!(f, "# {}", printable(remark)))?;
        writeln!(f, "contract:\n  name: {}\n  version: 1.0.0", quoted(&self.name))?;
        if self.rows == 0 {
            f.write_str("  allow_empty: true  # the sample has no rows\n")?;
        }
        if !self.columns.is_empty() {
            f.write_str("  schema:\n")?;
        }
        for DraftColumn { name, kind, comment } in &self.columns {
            write!(f, "    {}: {}", quoted(name), kind.as_deref().map_or("null".to_owned(), quoted))?;
            if comment.is_empty() { f.write_char('\n') } else { writeln!(f, "  # {comment}") }?;
        }
        if self.read != ReadOptions::default() {
            f.write_str("  # How the sample is written. Every batch will be checked against this.\n  read:\n")?;
        }
        for (option, value) in serde_json::json!(self.read).as_object().into_iter().flatten() {
            let Some(columns) = value.as_object() else {
                writeln!(f, "    {option}: {}", flow_yaml(value))?;
                continue;
            };
            writeln!(f, "    {option}:")?;
            columns.iter().try_for_each(|(name, column_format)| {
                writeln!(f, "      {}: {}", quoted(name), flow_yaml(column_format))
            })?;
        }
        if !self.steps.is_empty() {
            f.write_str("  steps:\n")?;
        }
        for group in self.steps.chunk_by(|one, next| one.heading == next.heading) {
            writeln!(f, "    # {}", group[0].heading)?;
            group.iter().try_for_each(|step| writeln!(f, "    - {}", step.text))?;
        }
        Ok(())
    }
}

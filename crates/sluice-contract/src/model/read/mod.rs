//! The `read` options, which describe a batch's format. Options that are set are enforced, and the rest are detected.

mod column;
mod pattern;
mod spelling;
mod trailer;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Tz;
use super::catalogue::time_zone;
use super::document::field::Field;

pub use column::ColumnOptions;
pub use pattern::TimePattern;
pub use spelling::{SpellingOptions, is_date_format};
pub use trailer::{Figure, Trailer};

/// How a batch is written: in a contract what it demands, and in a report what was found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ReadOptions {
    /// Nothing is found out: an option that is not set has its plain value.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    /// Whether a zip archive is read as a folder of its files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unzip: Option<bool>,
    /// Whether a file without any content is skipped, if the batch has others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_empty_files: Option<bool>,
    /// Whether `key=value` folders are columns of the files under them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hive_partitioning: Option<bool>,
    /// Whether a workbook's fractions are read to 15 significant digits, as Excel shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_sheet_numbers: Option<bool>,
    /// The name of a workbook's sheet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "windows-1252")]
    pub encoding: Option<String>,
    /// Whether the text starts with a byte order mark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bom: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line_end: Option<LineEnd>,
    /// The character between a CSV file's fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = ";")]
    pub delimiter: Option<char>,
    /// The character around fields; empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// A backslash, if that escapes a quote within quotes; empty if such a quote is doubled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escape: Option<String>,
    /// The lines above the header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_lines: Option<u64>,
    /// Without a header, the columns are the schema's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// Whether a heading must have the contract's letter case, and no spaces around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_header: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_empty_rows: Option<bool>,
    /// Those that have no heading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_empty_columns: Option<bool>,
    /// Whether several columns without a heading are named by their position, as in `column_3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number_unnamed_columns: Option<bool>,
    /// Whether a line of dashes below the header is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_underline: Option<bool>,
    /// Whether closing lines such as `(42 rows affected)` are skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_footer: Option<bool>,
    /// Whether the byte 0x1A, with which DOS ends a file, is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_end_mark: Option<bool>,
    /// True drops the spaces around every unquoted cell, text included; false allows none around numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trim: Option<bool>,
    /// Whether `(5)`, `5-` and `−5` are negative numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_negatives: Option<bool>,
    /// Unquoted cells that mean null, in any column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_values: Option<Vec<String>>,
    /// The zone of times that are written without an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "Europe/Paris")]
    pub timezone: Option<Tz>,
    /// The last line, with placeholders for the figures that must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "TRAILER,{count},{sum:amount}")]
    pub trailer: Option<Trailer>,
    #[serde(flatten)]
    pub spelling: SpellingOptions,
    /// Options of single columns.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub columns: IndexMap<String, ColumnOptions>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineEnd {
    Lf,
    Crlf,
    Cr,
}

impl LineEnd {
    pub const NAMED: [(&str, Self); 3] = [("lf", Self::Lf), ("crlf", Self::Crlf), ("cr", Self::Cr)];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lf => "lf",
            Self::Crlf => "crlf",
            Self::Cr => "cr",
        }
    }
}

impl ReadOptions {
    /// The keys of `read`, in addition to [`SpellingOptions::KEYS`].
    #[rustfmt::skip]
    pub const KEYS: [&str; 27] = [
        "strict", "unzip", "skip_empty_files", "round_sheet_numbers", "sheet", "encoding", "bom", "line_end",
        "delimiter", "quote", "escape", "skip_lines", "header", "exact_header", "skip_empty_rows", "skip_empty_columns",
        "number_unnamed_columns", "skip_underline", "skip_footer", "skip_end_mark", "trim", "other_negatives",
        "null_values", "timezone", "trailer", "columns", "hive_partitioning",
    ];

    pub fn read(field: &Field) -> Option<Self> {
        let options = field.mapping()?;
        options.refuse_unknown("option", &[&Self::KEYS[..], &SpellingOptions::KEYS].concat());
        let flag = |key| options.get(key)?.boolean();
        let read = Self {
            strict: options.flag("strict", false),
            sheet: options.get("sheet").and_then(|field| field.spelling().map(str::to_owned)),
            encoding: options.get("encoding").and_then(|field| encoding(&field)),
            bom: flag("bom"),
            line_end: options.get("line_end").and_then(|field| field.choice(&LineEnd::NAMED)),
            delimiter: options.get("delimiter").and_then(|field| delimiter(&field)),
            quote: options.get("quote").and_then(|field| mark_or_none(&field, &["\"", "'"])),
            skip_lines: options.get("skip_lines").and_then(|field| field.count()),
            header: flag("header"),
            exact_header: flag("exact_header"),
            skip_empty_rows: flag("skip_empty_rows"),
            skip_empty_columns: flag("skip_empty_columns"),
            unzip: flag("unzip"),
            skip_empty_files: flag("skip_empty_files"),
            hive_partitioning: flag("hive_partitioning"),
            round_sheet_numbers: flag("round_sheet_numbers"),
            number_unnamed_columns: flag("number_unnamed_columns"),
            skip_underline: flag("skip_underline"),
            skip_footer: flag("skip_footer"),
            skip_end_mark: flag("skip_end_mark"),
            escape: options.get("escape").and_then(|field| escape(&field)),
            trim: flag("trim"),
            other_negatives: flag("other_negatives"),
            null_values: options.get("null_values").and_then(|field| words(&field)),
            timezone: options.get("timezone").and_then(|field| time_zone(&field)),
            trailer: options.get("trailer").and_then(|field| Trailer::read(&field)),
            spelling: SpellingOptions::read(&options),
            columns: options.get("columns").and_then(|field| column_options(&field)).unwrap_or_default(),
        };
        if read.delimiter.zip(read.quote.as_ref()).is_some_and(|(delimiter, quote)| quote.contains(delimiter)) {
            field.report(field.key_error("`delimiter` and `quote` are the same").suggest("change one of them"));
        }
        Some(read)
    }

    /// Whether an automatic adjustment to the input is allowed. If its `option` is not set, it is allowed unless
    /// `strict` is on.
    pub fn allows(&self, option: Option<bool>) -> bool {
        option.unwrap_or(!self.strict)
    }

    /// The value formats of `column`: its own options, falling back to the batch's for each kind of value that they do
    /// not cover.
    pub fn spelling_of(&self, column: &str) -> SpellingOptions {
        self.columns.get(column).map_or_else(|| self.spelling.clone(), |own| own.spelling.with_defaults(&self.spelling))
    }
}

fn column_options(field: &Field) -> Option<IndexMap<String, ColumnOptions>> {
    let column = |column: Field| Some((column.name.to_owned(), ColumnOptions::read(&column)?));
    Some(field.mapping()?.fields().filter_map(column).collect())
}

pub fn delimiter(field: &Field) -> Option<char> {
    match field.text()?.as_bytes() {
        b"tab" | b"\\t" => Some('\t'),
        [byte] if !matches!(byte, b'"' | b'\r' | b'\n' | 0) => Some(char::from(*byte)),
        _ => field.refuse(field.expected("one ASCII character").suggest("write \",\", \";\", \"|\" or tab")),
    }
}

fn escape(field: &Field) -> Option<String> {
    match field.spelling()? {
        "backslash" | "\\" => Some("\\".to_owned()),
        "" | "none" | "\"" => Some(String::new()),
        _ => field.refuse(field.expected("a supported escape").suggest("write backslash, or none for doubled quotes")),
    }
}

pub fn encoding(field: &Field) -> Option<String> {
    let label = field.spelling()?.to_ascii_lowercase().replace("latin-", "latin");
    if encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_none() {
        let unknown = field.error(format!("`{label}` is not an encoding"));
        return field.refuse(unknown.suggest("write utf-8, utf-16, windows-1252 or another WHATWG label"));
    }
    Some(label)
}

/// Reads one of `marks`, or returns an empty string for `none`.
fn mark_or_none(field: &Field, marks: &[&str]) -> Option<String> {
    match field.spelling()? {
        "" | "none" => Some(String::new()),
        mark if marks.contains(&mark) => Some(mark.to_owned()),
        _ => field.refuse(field.expected("a supported separator").suggest(format!("write none, or one of {marks:?}"))),
    }
}

/// Reads a list of words by their source text, because an unquoted `NULL` or `yes` in such a list means that word.
fn words(field: &Field) -> Option<Vec<String>> {
    let word = |item: &Field| match item.literal() {
        Some(literal) => Some(literal.text.clone()),
        None => item.refuse(item.expected("a word")),
    };
    super::document::field::all(field.one_or_many().iter().map(word))
}

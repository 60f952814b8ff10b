//! Finds the words that stand for null in a sample, and the columns whose numbers have a currency sign.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use sluice_contract::model::{ColumnOptions, ReadOptions, SpellingOptions};

use super::Profiler;
use super::sent_rows::{cell, rows_of};
use crate::input::{Family, Part, Stop, is_null_word};

/// These mean null even among text. Others, such as `NA` and `-`, do so only if a column of numbers or dates has them.
const SURE_NULL_WORDS: [&str; 6] = ["NULL", "N/A", "#N/A", "(null)", "<NA>", r"\N"];
const OTHER_NULL_WORDS: [&str; 13] =
    ["NA", "n.a.", "NaN", "NaT", "None", "nil", "missing", "-", "--", "–", "—", "?", "."];
const MAX_ROWS_OF_A_FILE: usize = 20_000;

pub fn may_mean_null(text: &str) -> bool {
    SURE_NULL_WORDS.iter().chain(&OTHER_NULL_WORDS).any(|word| word.eq_ignore_ascii_case(text))
}

static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let currency = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|CZK|HUF|kr\.?|zł|Kč|Ft";
    let digits = r"\.?[0-9][0-9.,'\s]*?";
    Regex::new(&format!(r"^[-−+(]?\s*(?:({currency})\s*[-−(]?{digits}|{digits}\s*({currency}))\s*[-)]?$"))
        .expect("the pattern is valid")
});

pub fn is_amount(text: &str) -> bool {
    AMOUNT.is_match(text)
}

#[derive(Default)]
pub struct Markers(IndexMap<String, ColumnMarkers>);

#[derive(Default)]
struct ColumnMarkers {
    words: BTreeSet<String>,
    currencies: BTreeSet<String>,
    has_numbers: bool,
    has_other_typed_values: bool,
    has_text: bool,
    has_decimal_commas: bool,
    /// Whether some text is not two capital letters, among which `NA` is Namibia.
    has_other_than_country_codes: bool,
}

impl Markers {
    pub fn find(profiler: &Profiler, parts: &[Part], options: &ReadOptions) -> Result<Self, Stop> {
        profiler.read_untyped(parts, options, |reader| {
            let headings = reader.layout().columns.iter();
            let mut columns: IndexMap<_, _> =
                headings.map(|heading| (heading.name.clone(), ColumnMarkers::default())).collect();
            let (mut rows_seen, mut cursor) = (vec![0; parts.len()], reader.start());
            while rows_seen.last().is_some_and(|rows| *rows < MAX_ROWS_OF_A_FILE)
                && let Some(block) = reader.cut(cursor)?
            {
                profiler.control.check_cancelled()?;
                if rows_seen[block.start.part] < MAX_ROWS_OF_A_FILE {
                    for row in rows_of(reader, &block)? {
                        rows_seen[block.start.part] += 1;
                        columns.values_mut().enumerate().for_each(|(index, column)| column.add(cell(&row, index)));
                    }
                }
                cursor = block.next;
            }
            Ok(Self(columns))
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Returns the words that mean null, unless Sluice takes them for null anyway wherever they occur.
    pub fn null_values(&self) -> Option<Vec<String>> {
        let is_sure = |word: &str| SURE_NULL_WORDS.iter().any(|sure| sure.eq_ignore_ascii_case(word));
        let found = || {
            self.0
                .values()
                .filter(|column| column.has_other_than_country_codes || !column.has_text)
                .flat_map(|column| column.words.iter().map(move |word| (word, column.is_typed())))
        };
        let words: BTreeSet<_> =
            found().filter(|(word, is_typed)| *is_typed || is_sure(word)).map(|(word, _)| word).collect();
        let needs_option = found().any(|(word, is_typed)| words.contains(word) && !(is_typed && is_null_word(word)));
        needs_option.then(|| words.into_iter().cloned().collect())
    }

    /// Returns each column of amounts in one currency, with the options that read them. Amounts in several currencies
    /// stay text, since they mean nothing without their signs.
    pub fn amounts(&self) -> impl Iterator<Item = (&str, ColumnOptions)> {
        self.0.iter().filter_map(|(name, column)| {
            let currency = column
                .currencies
                .first()
                .filter(|_| column.currencies.len() == 1 && !column.has_text && !column.has_other_typed_values)?;
            let has_decimal_point =
                ["$", "US$", "USD", "£", "GBP", "¥", "₹"].contains(&&**currency) && !column.has_decimal_commas;
            let spelling = SpellingOptions { decimal: has_decimal_point.then_some('.'), ..SpellingOptions::default() };
            Some((name.as_str(), ColumnOptions { strip_units: true, spelling, ..ColumnOptions::default() }))
        })
    }
}

impl ColumnMarkers {
    fn is_typed(&self) -> bool {
        !self.has_text && (self.has_numbers || self.has_other_typed_values)
    }

    fn add(&mut self, text: &str) {
        let unset = SpellingOptions::default();
        let is_boolean = || ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text));
        if may_mean_null(text) {
            self.words.insert(text.to_owned());
            return;
        }
        self.has_other_than_country_codes |=
            !text.is_empty() && (text.len() != 2 || !text.bytes().all(|byte| byte.is_ascii_uppercase()));
        if text.is_empty() || self.has_text {
            return;
        }
        if text.parse::<f64>().is_ok() || Family::Number.could_read(&unset, text) {
            self.has_numbers = true;
        } else if is_boolean() || Family::Date.could_read(&unset, text) || Family::Time.could_read(&unset, text) {
            self.has_other_typed_values = true;
        } else if let Some(currency) = AMOUNT.captures(text).and_then(|found| found.get(1).or(found.get(2))) {
            let last_group = text.rsplit_once(',').map(|(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
            self.has_decimal_commas |= last_group.is_some_and(|digits| digits != 3);
            self.has_numbers = true;
            self.currencies.insert(currency.as_str().to_owned());
        } else {
            self.has_text = true;
        }
    }
}

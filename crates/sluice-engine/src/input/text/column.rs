//! Decides how one column is read: its type and its value format.

use std::sync::atomic::AtomicBool;

use sluice_contract::model::{ColumnType, ReadOptions, SpellingOptions, TimeUnit, Tz, ValueKind, Zone};
use sluice_contract::report::Notice;

use super::number::Digits;
use super::quick;
use super::shapes::{Inferred, ShapeCounts};
use super::table::{CellKind, Column, DUMP_NULL};
use super::value_format::{Family, FormatCounts, Locale, ValueFormat};
use crate::input::Request;

/// The words that mean null in a column that is not text, unless `read.null_values` lists others.
const NULL_WORDS: [&str; 4] = ["NA", "N/A", "NULL", DUMP_NULL];

pub fn is_null_word(text: &str) -> bool {
    NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// The statistics collected from a column's values so far.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    shapes: ShapeCounts,
    format_counts: FormatCounts,
}

impl Evidence {
    /// Whether a column of which nothing is expected is text, whatever its other values are.
    fn proves_text(&self) -> bool {
        self.shapes.has_texts() && self.format_counts.has_misfits()
    }
}

/// How much of a column's type is inferred from its values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Inference {
    /// The values do not affect the type.
    Fixed,
    /// Only the time unit is inferred. A cell that needs a finer unit shows up as unreadable.
    Unit,
    /// Any value may change the type.
    Open,
}

pub struct ColumnReader<'a> {
    pub name: String,
    pub kind: ColumnType,
    /// The format of the column's values, or `None` if they are in the plain format.
    pub format: Option<ValueFormat>,
    /// Whether more values like those seen so far would leave the type and format unchanged.
    pub is_safe_guess: bool,
    /// The error to report if further values do not resolve which of two formats the column has.
    pub ambiguity: Option<String>,
    pub notices: Vec<Notice>,
    /// Whether the timestamps need nanoseconds and also lie beyond the years that 64 bits of those can hold.
    pub has_wide_ticks: bool,
    /// The zone of times without an offset.
    pub local_zone: Tz,
    /// Decoding sets this when it finds a time with an offset. The column then holds instants, whatever its type says.
    pub has_offsets: AtomicBool,
    /// Whether times must have an offset (true) or must not (false). `None` allows both.
    pub needs_offset: Option<bool>,
    has_own_nulls: bool,
    pub is_wanted: bool,
    /// Whether JSON values of any type are accepted as they are written, because nothing declares what this column
    /// holds.
    pub accepts_any_json: bool,
    pub options: &'a ReadOptions,
    pub nesting: usize,
    inference: Inference,
    /// Whether neither the contract nor a check expects any type.
    is_unconstrained: bool,
    is_proven_text: bool,
    /// The formats that the column could have. `chosen` and `rivals` are indices into this list.
    candidates: Vec<ValueFormat>,
    chosen: usize,
    rivals: Vec<usize>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(name: &str, evidence: &Evidence, request: &Request<'a>, is_csv: bool, locale: Locale) -> Self {
        let (declared, options, shapes) = (request.types_of(name), request.options, &evidence.shapes);
        let (expected, is_wanted) = (request.expected.get(name).copied(), request.wants(name));
        let (kind, inference, is_safe_guess) = match declared[..] {
            [] if is_wanted
                && (expected == Some(ValueKind::Json)
                    || request.preserves_records && !request.named.contains(name)) =>
            {
                (ColumnType::Json, Inference::Fixed, true)
            }
            // A CSV column that a text check such as a pattern applies to stays text, even if it holds digits.
            [] if !is_wanted || is_csv && expected == Some(ValueKind::Text) => {
                (ColumnType::String, Inference::Fixed, true)
            }
            [] => {
                let Inferred { kind, is_safe_guess } = shapes.infer(expected);
                (kind, Inference::Open, is_safe_guess)
            }
            [only @ ColumnType::Datetime { unit: None, .. }] => (shapes.complete(only), Inference::Unit, true),
            [only @ ColumnType::Decimal { scale: None, .. }] => (shapes.complete(only), Inference::Open, true),
            [only] => (shapes.complete(only), Inference::Fixed, true),
            ref several => (shapes.choose(several), Inference::Open, false),
        };
        let family = match (&declared[..], expected) {
            ([only], _) => Family::of(only),
            ([], Some(ValueKind::Number)) => Some(Family::Number),
            ([], Some(ValueKind::Dated)) => Some(Family::Date),
            _ => None,
        };
        let own = options.columns.get(name);
        let timezone = own.and_then(|own| own.timezone).or(options.timezone);
        let (kind, local_zone) = match kind {
            ColumnType::Datetime { unit, zone } => {
                let named = timezone.filter(|_| zone == Zone::Any).map_or(zone, Zone::Named);
                (ColumnType::Datetime { unit, zone: named }, timezone.unwrap_or(zone.clock()))
            }
            other => (other, Tz::UTC),
        };
        let is_unit_open = matches!(declared[..], [] | [ColumnType::Datetime { unit: None, .. }]);
        let has_wide_ticks = is_unit_open && matches!(kind, ColumnType::Datetime { .. }) && shapes.needs_wide_ticks();
        let is_unconstrained = inference == Inference::Open && declared.is_empty() && expected.is_none();
        let mut reader = Self {
            name: name.to_owned(),
            has_wide_ticks,
            kind,
            format: None,
            is_safe_guess,
            ambiguity: None,
            notices: Vec::new(),
            local_zone,
            has_offsets: AtomicBool::new(false),
            needs_offset: own.and_then(|own| own.has_offset),
            has_own_nulls: own.is_some_and(|own| own.null_values.is_some()),
            is_wanted,
            accepts_any_json: declared.is_empty() && expected != Some(ValueKind::Text),
            options,
            nesting: request.limits.nesting,
            inference,
            is_unconstrained,
            is_proven_text: is_unconstrained && evidence.proves_text(),
            candidates: Vec::new(),
            chosen: 0,
            rivals: Vec::new(),
        };
        if family.is_some() || inference == Inference::Open {
            reader.choose_format(family, &evidence.format_counts, is_csv, locale);
        }
        reader
    }

    /// Chooses the column's value format. Without a `family`, the format must fit every cell, and the column stays text
    /// if two formats do.
    fn choose_format(&mut self, family: Option<Family>, format_counts: &FormatCounts, is_csv: bool, locale: Locale) {
        let (pinned, may_detect) = (self.options.spelling_of(&self.name), !self.options.strict);
        // JSON has numbers and booleans of its own.
        let of_family = |family: Family| match is_csv || matches!(family, Family::Date | Family::Time) {
            true => family.formats(&pinned, may_detect),
            false => family.formats(&SpellingOptions::default(), false),
        };
        self.candidates = family.map_or_else(
            || {
                [Family::Number, Family::Date]
                    .into_iter()
                    .flat_map(of_family)
                    .filter(|one| !one.needs_date_column())
                    .collect()
            },
            of_family,
        );
        if self.is_proven_text {
            return;
        }
        let is_integer = self.inference == Inference::Fixed && matches!(self.kind, ColumnType::Integer { .. });
        match format_counts.best_format(&self.candidates, is_integer, locale) {
            Ok(best_format) if family.is_some() || format_counts.fits_all(best_format) => self.chosen = best_format,
            Ok(_) => {}
            Err(ambiguity) => {
                let (name, settings) = (&self.name, ambiguity.settings.join("` or `"));
                let remedy = format!("set `{settings}` under `read`, or under `read.columns` for this column alone");
                let message = format!("can be read in two ways: {}. To resolve this, {remedy}", ambiguity.readings);
                self.is_safe_guess = false;
                if family.is_some() {
                    self.ambiguity = Some(format!("column `{name}` {message}"));
                } else {
                    self.kind = ColumnType::String;
                    self.notices.push(Notice::of_column(
                        ambiguity.option,
                        name,
                        format!("left as text, since it {message}"),
                    ));
                }
                return;
            }
        }
        let chosen = &self.candidates[self.chosen];
        let format = match Family::of(&self.kind) {
            Some(found) if found == chosen.family() => Some(chosen.clone()),
            found => found.map(|found| of_family(found).swap_remove(0)),
        };
        self.rivals = format_counts.rivals(&self.candidates, self.chosen, locale.is_point_ambiguous(is_integer));
        self.format = format.filter(|format| !format.is_plain());
        let remarks = self.format.iter().flat_map(|format| format.remarks(&pinned));
        self.notices.extend(remarks.map(|(option, remark)| Notice::of_column(option, &self.name, remark)));
    }

    pub fn infers_type(&self) -> bool {
        self.inference == Inference::Open
    }

    /// Returns the cells that could change how the column is read. `unreadable` has the indices of those that did not parse.
    pub fn suspects<'t>(&self, cells: Column<'t>, unreadable: impl Iterator<Item = usize>) -> Vec<(&'t str, CellKind)> {
        match () {
            () if self.is_proven_text => Vec::new(),
            () if self.infers_type() || !self.rivals.is_empty() => {
                cells.iter().filter(|(text, kind)| *kind != CellKind::Null && !self.is_ordinary(text, *kind)).collect()
            }
            () => unreadable.map(|index| cells.get(index)).collect(),
        }
    }

    /// Whether the cell is a plain value of the column's type, which no rival format reads otherwise.
    #[inline]
    fn is_ordinary(&self, text: &str, kind: CellKind) -> bool {
        let bytes = text.as_bytes();
        let is_number = (kind == CellKind::Number || matches!(kind, CellKind::Bare | CellKind::Quoted))
            && !matches!(bytes.strip_prefix(b"-").unwrap_or(bytes), [b'0', b'0'..=b'9', ..]);
        let is_plain_text =
            self.format.is_none() && matches!(kind, CellKind::Bare | CellKind::Quoted | CellKind::String);
        match self.kind {
            ColumnType::Integer { .. } => is_number && quick::integer(bytes).is_some(),
            ColumnType::Float { .. } => {
                is_number && self.format.is_none() && self.rivals.is_empty() && quick::float(bytes, b'.').is_some()
            }
            ColumnType::Date => is_plain_text && quick::date(bytes).is_some(),
            ColumnType::Datetime { unit: Some(TimeUnit::Microseconds), .. } => {
                is_plain_text && quick::micros(bytes).is_some()
            }
            _ => false,
        }
    }

    pub fn reads_like(&self, other: &Self) -> bool {
        self.kind == other.kind && self.has_wide_ticks == other.has_wide_ticks && self.chosen == other.chosen
    }

    /// Whether the shapes that `other` counted are the same as this reader would have counted.
    pub fn counts_shapes_like(&self, other: &Self) -> bool {
        self.inference == Inference::Fixed || self.chosen == other.chosen
    }

    pub fn proves_decimal_point(&self, evidence: &Evidence) -> bool {
        !self.candidates.is_empty() && evidence.format_counts.proves_decimal_point(&self.candidates, self.chosen)
    }

    /// Whether `cells` contradict the chosen format or make it ambiguous.
    pub fn is_contradicted_by<'t>(&self, cells: impl Iterator<Item = (&'t str, CellKind)>) -> bool {
        let mut format_counts = FormatCounts::default();
        self.count_formats(cells, &mut format_counts);
        format_counts.contradict(self.chosen, &self.rivals)
    }

    pub fn collect_evidence(&self, cells: Column, evidence: &mut Evidence) {
        if self.is_unconstrained && evidence.proves_text() {
            // Its numbers can still show that the file has decimal points.
            let numbers = cells.iter().filter(|(text, _)| Digits::parse(text.as_bytes()).is_some());
            return self.count_formats(numbers, &mut evidence.format_counts);
        }
        self.count_formats(cells.iter(), &mut evidence.format_counts);
        self.count_shapes(cells.iter(), evidence);
    }

    /// The cells that hold a value, without the spaces around them.
    fn filled<'t>(
        &self,
        cells: impl Iterator<Item = (&'t str, CellKind)>,
    ) -> impl Iterator<Item = (&'t str, CellKind)> {
        let present = cells.filter(|(text, kind)| !self.is_declared_null(text, *kind));
        let trimmed = present.map(|(text, kind)| (self.trimmed(text, kind), kind));
        trimmed.filter(|(text, kind)| kind.is_value() && !(kind.is_untyped() && text.is_empty()))
    }

    fn count_formats<'t>(&self, cells: impl Iterator<Item = (&'t str, CellKind)>, format_counts: &mut FormatCounts) {
        if self.candidates.len() > 1 {
            let formatted = self
                .filled(cells)
                .filter(|(text, kind)| self.uses_format(text, *kind) && !self.is_null_word(text, *kind));
            format_counts.count(
                &self.candidates,
                formatted.map(|(text, kind)| self.negative_digits(text, kind).unwrap_or(text)),
            );
        }
    }

    /// Counts the shapes of the cells (integer, date, text and so on) after normalising them from the chosen format.
    pub fn count_shapes<'t>(&self, cells: impl Iterator<Item = (&'t str, CellKind)>, evidence: &mut Evidence) {
        let (shapes, mut plain) = (&mut evidence.shapes, String::new());
        let format = self.candidates.get(self.chosen).filter(|format| !format.is_plain());
        for (text, kind) in self.filled(cells).take_while(|_| self.inference != Inference::Fixed) {
            match format.filter(|_| self.uses_format(text, kind)).map(|format| format.normalize(text, &mut plain)) {
                _ if self.is_null_word(text, kind) => shapes.null_words += 1,
                Some(Ok(())) => shapes.add(&plain, kind),
                // A number in the plain format counts as text in a column whose numbers have another format.
                Some(Err(_)) if Digits::parse(text.as_bytes()).is_some() => shapes.add(text, CellKind::String),
                _ => shapes.add(text, kind),
            }
        }
    }

    /// Whether the column's format applies to a cell. It does not apply to a workbook's native numbers and dates.
    pub fn uses_format(&self, text: &str, kind: CellKind) -> bool {
        let family = self.candidates.first().map(ValueFormat::family);
        match kind {
            CellKind::Native => family != Some(Family::Number) && text.bytes().all(|byte| byte.is_ascii_digit()),
            CellKind::String => family == Some(Family::Date) || Digits::parse(text.as_bytes()).is_none(),
            other => other.is_untyped(),
        }
    }

    /// Returns the digits of a negative number that is written in brackets (accounting), with a trailing minus (SAP) or
    /// with a typographic minus.
    pub fn negative_digits<'t>(&self, text: &'t str, kind: CellKind) -> Option<&'t str> {
        let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
        let digits = text.strip_prefix('−').or_else(|| text.strip_suffix('-')).or_else(bracketed)?;
        let is_declared_number = self.kind.is_numeric() && !self.accepts_any_json;
        let is_allowed = is_declared_number && kind.is_untyped() && self.options.allows(self.options.other_negatives);
        (is_allowed && digits.starts_with(|c: char| c.is_ascii_digit())).then_some(digits)
    }

    pub fn trimmed<'t>(&self, text: &'t str, kind: CellKind) -> &'t str {
        if kind.is_untyped() && self.options.allows(self.options.trim) { text.trim() } else { text }
    }

    #[inline]
    pub fn is_declared_null(&self, text: &str, kind: CellKind) -> bool {
        let is_listed = |words: &Vec<String>| {
            matches!(kind, CellKind::Bare | CellKind::Native | CellKind::SheetError)
                && words.iter().any(|word| word == text)
        };
        kind == CellKind::Null || self.options.null_values.as_ref().is_some_and(is_listed)
    }

    /// Whether the cell is `\N`, which is null in a column of text too.
    pub fn is_dump_null(&self, text: &str, kind: CellKind) -> bool {
        kind == CellKind::Bare && text == DUMP_NULL && self.is_null_word(text, kind)
    }

    /// Whether the cell is null in a column that is not text.
    pub fn is_null_word(&self, text: &str, kind: CellKind) -> bool {
        kind.is_untyped()
            && !self.has_own_nulls
            && match &self.options.null_values {
                Some(words) => words.iter().any(|word| word == text),
                None => !self.options.strict && is_null_word(text),
            }
    }
}

//! Settles how one column is read: its type and its spelling.

use std::sync::atomic::AtomicBool;

use sluice_contract::model::{ColumnType, ReadOptions, SpellingOptions, Tz, ValueKind, Zone};
use sluice_contract::report::Notice;

use super::number::Digits;
use super::spelling::{Family, FormatCounts, Locale, Spelling};
use super::table::{CellKind, Column, DUMP_NULL};
use super::tally::{Inferred, Tally};
use crate::input::Request;

/// Null where the column is not text, unless `read.null_values` names others.
const NULL_WORDS: [&str; 4] = ["NA", "N/A", "NULL", DUMP_NULL];

pub fn is_null_word(text: &str) -> bool {
    NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// What has been seen of a column's values.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    shapes: Tally,
    votes: FormatCounts,
}

/// How far the values have a say in the type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Openness {
    Fixed,
    /// Only in the unit of time, which a cell that is too fine shows by being unreadable.
    Unit,
    Open,
}

pub struct ColumnReader<'a> {
    pub name: String,
    pub kind: ColumnType,
    /// None where cells are plain.
    pub spelling: Option<Spelling>,
    /// Whether more values like those seen would leave all this standing.
    pub is_safe_guess: bool,
    /// Why the batch is unreadable, unless more values settle it.
    pub ambiguity: Option<String>,
    pub notices: Vec<Notice>,
    /// The zone of times without an offset.
    pub clock: Tz,
    /// Set by decoding: the column holds instants, whatever its type says.
    pub has_offsets: AtomicBool,
    /// Whether a time must state its offset, or must not.
    pub needs_offset: Option<bool>,
    has_own_nulls: bool,
    pub is_wanted: bool,
    /// Nothing says what this column holds, so JSON values of any type are taken as they are written.
    pub takes_anything: bool,
    pub options: &'a ReadOptions,
    pub nesting: usize,
    openness: Openness,
    candidates: Vec<Spelling>,
    chosen: usize,
    rivals: Vec<usize>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(name: &str, evidence: &Evidence, request: &Request<'a>, is_csv: bool, locale: Locale) -> Self {
        let (declared, options, shapes) = (request.types_of(name), request.options, &evidence.shapes);
        let (expected, is_wanted) = (request.expected.get(name).copied(), request.wants(name));
        let (kind, openness, is_safe_guess) = match declared[..] {
            [] if is_wanted
                && (expected == Some(ValueKind::Json) || request.sees_records && !request.named.contains(name)) =>
            {
                (ColumnType::Json, Openness::Fixed, true)
            }
            // Digits that a pattern is to judge are text.
            [] if !is_wanted || is_csv && expected == Some(ValueKind::Text) => {
                (ColumnType::String, Openness::Fixed, true)
            }
            [] => {
                let Inferred { kind, is_safe_guess } = shapes.infer(expected);
                (kind, Openness::Open, is_safe_guess)
            }
            [only @ ColumnType::Datetime { unit: None, .. }] => (shapes.complete(only), Openness::Unit, true),
            [only @ ColumnType::Decimal { scale: None, .. }] => (shapes.complete(only), Openness::Open, true),
            [only] => (shapes.complete(only), Openness::Fixed, true),
            ref several => (shapes.choose(several), Openness::Open, false),
        };
        let family = match (&declared[..], expected) {
            ([only], _) => Family::of(only),
            ([], Some(ValueKind::Number)) => Some(Family::Number),
            ([], Some(ValueKind::Dated)) => Some(Family::Date),
            _ => None,
        };
        let own = options.columns.get(name);
        let timezone = own.and_then(|own| own.timezone).or(options.timezone);
        let (kind, clock) = match kind {
            ColumnType::Datetime { unit, zone } => {
                let named = timezone.filter(|_| zone == Zone::Any).map_or(zone, Zone::Named);
                (ColumnType::Datetime { unit, zone: named }, timezone.unwrap_or(zone.clock()))
            }
            other => (other, Tz::UTC),
        };
        let mut reader = Self {
            name: name.to_owned(),
            kind,
            spelling: None,
            is_safe_guess,
            ambiguity: None,
            notices: Vec::new(),
            clock,
            has_offsets: AtomicBool::new(false),
            needs_offset: own.and_then(|own| own.has_offset),
            has_own_nulls: own.is_some_and(|own| own.null_values.is_some()),
            is_wanted,
            takes_anything: declared.is_empty() && expected != Some(ValueKind::Text),
            options,
            nesting: request.limits.nesting,
            openness,
            candidates: Vec::new(),
            chosen: 0,
            rivals: Vec::new(),
        };
        if family.is_some() || openness == Openness::Open {
            reader.settle_spelling(family, &evidence.votes, is_csv, locale);
        }
        reader
    }

    /// Without a `family`, a spelling must fit every cell, and the column is text where two do.
    fn settle_spelling(&mut self, family: Option<Family>, votes: &FormatCounts, is_csv: bool, locale: Locale) {
        let (pinned, adapts) = (self.options.spelling_of(&self.name), !self.options.strict);
        // JSON has numbers and booleans of its own.
        let of_family = |family: Family| match is_csv || family == Family::Date {
            true => family.spellings(&pinned, adapts),
            false => family.spellings(&SpellingOptions::default(), false),
        };
        self.candidates = family.map_or_else(
            || {
                [Family::Number, Family::Date]
                    .into_iter()
                    .flat_map(of_family)
                    .filter(|one| !one.is_far_fetched())
                    .collect()
            },
            of_family,
        );
        let is_integer = self.openness == Openness::Fixed && matches!(self.kind, ColumnType::Integer { .. });
        match votes.winner(&self.candidates, is_integer, locale) {
            Ok(winner) if family.is_some() || votes.fits_all(winner) => self.chosen = winner,
            Ok(_) => {}
            Err(ambiguity) => {
                let (name, settings) = (&self.name, ambiguity.settings.join("` or `"));
                let remedy = format!("set `{settings}` under `read`, or under `read.columns` for this column alone");
                let message = format!("can be read in two ways: {}. To settle it, {remedy}", ambiguity.readings);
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
        let spelling = match Family::of(&self.kind) {
            Some(found) if found == chosen.family() => Some(chosen.clone()),
            found => found.map(|found| of_family(found).swap_remove(0)),
        };
        self.rivals = votes.rivals(&self.candidates, self.chosen, locale.doubts_points(is_integer));
        self.spelling = spelling.filter(|spelling| !spelling.is_plain());
        let remarks = self.spelling.iter().flat_map(|spelling| spelling.remarks(&pinned));
        self.notices.extend(remarks.map(|(option, remark)| Notice::of_column(option, &self.name, remark)));
    }

    pub fn is_open(&self) -> bool {
        self.openness == Openness::Open
    }

    /// Whether a cell that reads well could still change how the column is read.
    pub fn must_see_every_cell(&self) -> bool {
        self.is_open() || !self.rivals.is_empty()
    }

    pub fn reads_like(&self, other: &Self) -> bool {
        self.kind == other.kind && self.chosen == other.chosen
    }

    /// Whether the shapes that `other` tallied are those that this would have.
    pub fn tallies_like(&self, other: &Self) -> bool {
        self.openness == Openness::Fixed || self.chosen == other.chosen
    }

    pub fn proves_decimal_point(&self, evidence: &Evidence) -> bool {
        !self.candidates.is_empty() && evidence.votes.proves_decimal_point(&self.candidates, self.chosen)
    }

    /// Whether `cells` question the spelling.
    pub fn is_questioned_by<'t>(&self, cells: impl Iterator<Item = (&'t str, CellKind)>) -> bool {
        let mut votes = FormatCounts::default();
        self.vote(cells, &mut votes);
        votes.question(self.chosen, &self.rivals)
    }

    pub fn gather(&self, cells: Column, evidence: &mut Evidence) {
        self.vote(cells.iter(), &mut evidence.votes);
        self.tally(cells.iter(), evidence);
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

    fn vote<'t>(&self, cells: impl Iterator<Item = (&'t str, CellKind)>, votes: &mut FormatCounts) {
        if self.candidates.len() > 1 {
            let spelled = self
                .filled(cells)
                .filter(|(text, kind)| self.is_spelled(text, *kind) && !self.is_null_word(text, *kind));
            votes.count(&self.candidates, spelled.map(|(text, kind)| self.magnitude(text, kind).unwrap_or(text)));
        }
    }

    pub fn tally<'t>(&self, cells: impl Iterator<Item = (&'t str, CellKind)>, evidence: &mut Evidence) {
        let (shapes, mut plain) = (&mut evidence.shapes, String::new());
        let spelling = self.candidates.get(self.chosen).filter(|spelling| !spelling.is_plain());
        for (text, kind) in self.filled(cells).take_while(|_| self.openness != Openness::Fixed) {
            match spelling.filter(|_| self.is_spelled(text, kind)).map(|spelling| spelling.respell(text, &mut plain)) {
                _ if self.is_null_word(text, kind) => shapes.null_words += 1,
                Some(Ok(())) => shapes.add(&plain, kind),
                // A plain number is no number in a column that spells them otherwise.
                Some(Err(_)) if Digits::parse(text.as_bytes()).is_some() => shapes.add(text, CellKind::String),
                _ => shapes.add(text, kind),
            }
        }
    }

    /// Whether the column's spelling applies to a cell. A workbook's own numbers and dates have none.
    pub fn is_spelled(&self, text: &str, kind: CellKind) -> bool {
        let family = self.candidates.first().map(Spelling::family);
        match kind {
            CellKind::Native => family != Some(Family::Number) && text.bytes().all(|byte| byte.is_ascii_digit()),
            CellKind::String => family == Some(Family::Date) || Digits::parse(text.as_bytes()).is_none(),
            other => other.is_untyped(),
        }
    }

    /// The digits of a negative number that is written as accountants, SAP or typesetters do.
    pub fn magnitude<'t>(&self, text: &'t str, kind: CellKind) -> Option<&'t str> {
        let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
        let digits = text.strip_prefix('−').or_else(|| text.strip_suffix('-')).or_else(bracketed)?;
        let is_declared_number = self.kind.is_numeric() && !self.takes_anything;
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

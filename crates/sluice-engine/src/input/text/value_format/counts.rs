//! Chooses a column's format by counting how many of its values fit each candidate.

use std::collections::HashMap;

use super::{Family, ValueFormat};
use crate::input::text::quick;

const MAX_FORMATS: usize = 32;

/// How each format reads one cell: 0 if it does not fit, and otherwise a number that formats share if they give the
/// same value.
type Readings = [u8; MAX_FORMATS];

/// Counts a column's cells by the way in which the candidate formats read them.
#[derive(Debug, Clone, Default)]
pub struct FormatCounts {
    cells: HashMap<Readings, u64>,
    /// Whether some cell that is a whole number one way is a fraction the other way.
    has_fraction: bool,
    has_bare_digits: bool,
}

/// Evidence from the rest of the file on whether the point in `1.234` is a decimal point or a thousands separator.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Locale {
    /// Whether some column has decimal commas.
    pub has_decimal_commas: bool,
    /// The delimiter, unless some column proves that the file has decimal points.
    pub delimiter: Option<char>,
}

impl Locale {
    /// Whether a point might be a thousands separator. Semicolons as delimiters are typical of countries with decimal
    /// commas. In an integer column, three decimal places are suspect with any delimiter other than the comma.
    pub fn is_point_ambiguous(self, is_integer: bool) -> bool {
        self.has_decimal_commas
            || self.delimiter.is_some_and(|delimiter| delimiter == ';' || is_integer && delimiter != ',')
    }
}

/// How many of the same cells fit only one of two formats, or fit both and conflict.
#[derive(Default)]
struct Comparison {
    only_one: u64,
    only_other: u64,
    /// Cells that fit both, with different values.
    conflicts: u64,
}

/// The reason why no format can be chosen, and the settings that would select one.
pub struct Ambiguity {
    pub option: &'static str,
    pub readings: String,
    pub settings: Vec<String>,
}

fn readings_of(text: &str, formats: &[ValueFormat], values: &mut [String]) -> Readings {
    let mut readings = [0; MAX_FORMATS];
    for (index, format) in formats.iter().enumerate() {
        if format.normalize(text, &mut values[index]).is_ok() {
            let is_same =
                |earlier: &usize| readings[*earlier] != 0 && format.is_same_value(&values[*earlier], &values[index]);
            readings[index] = (0..index).find(is_same).map_or(index as u8 + 1, |same| readings[same]);
        }
    }
    readings
}

/// All that the usual formats' readings of a cell depend on. Trying each format on each cell would take far longer.
#[derive(PartialEq, Eq, Hash)]
enum Outline {
    /// A number with one mark.
    Number { length: usize, mark: (usize, u8), is_negative: bool, starts_with_zero: bool, ends_with_zeros: bool },
    /// A valid date or timestamp in ISO 8601.
    Iso { length: usize, separator: Option<u8> },
}

fn outline(text: &str, reads_numbers: bool) -> Option<Outline> {
    let (bytes, length) = (text.as_bytes(), text.len());
    if quick::date(bytes).is_some() || quick::micros(bytes).is_some() {
        return Some(Outline::Iso { length, separator: bytes.get(10).copied() });
    }
    let unsigned = bytes.strip_prefix(b"-").unwrap_or(bytes);
    let mut others = unsigned.iter().copied().enumerate().filter(|(_, byte)| !byte.is_ascii_digit());
    let mark = others.next().filter(|(_, mark)| reads_numbers && b".,".contains(mark) && others.next().is_none())?;
    let (starts_with_zero, ends_with_zeros) = (unsigned[0] == b'0', text.ends_with("000"));
    Some(Outline::Number { length, mark, is_negative: unsigned.len() < length, starts_with_zero, ends_with_zeros })
}

impl FormatCounts {
    pub fn count<'t>(&mut self, formats: &[ValueFormat], cells: impl Iterator<Item = &'t str>) {
        let mut values = vec![String::new(); formats.len()];
        let reads_numbers = formats.first().is_some_and(|first| first.family() == Family::Number);
        let goes_by_outline = !formats.iter().any(ValueFormat::is_custom);
        let mut by_outline = hashbrown::HashMap::<Outline, (Readings, u64)>::new();
        for text in cells {
            // Cells with only digits fit every number format alike, so only the first is counted.
            let is_bare = reads_numbers && text.bytes().all(|byte| byte.is_ascii_digit());
            if is_bare && std::mem::replace(&mut self.has_bare_digits, true) {
                continue;
            }
            let mut read = || readings_of(text, formats, &mut values);
            let readings = match outline(text, reads_numbers).filter(|_| goes_by_outline) {
                Some(outline) => {
                    let (readings, count) = by_outline.entry(outline).or_insert_with(|| (read(), 0));
                    *count += 1;
                    if *count > 1 {
                        continue;
                    }
                    *readings
                }
                None => {
                    let readings = read();
                    *self.cells.entry(readings).or_default() += 1;
                    readings
                }
            };
            let first = readings.iter().find(|reading| **reading != 0);
            self.has_fraction |=
                readings.iter().any(|reading| *reading != 0 && Some(reading) != first) && !text.ends_with("000");
        }
        by_outline.into_values().for_each(|(readings, count)| *self.cells.entry(readings).or_default() += count);
    }

    /// Whether some cell fits no format.
    pub fn has_misfits(&self) -> bool {
        self.cells.contains_key(&[0; MAX_FORMATS])
    }

    fn cells_where(&self, test: impl Fn(&Readings) -> bool) -> u64 {
        self.cells.iter().filter(|(readings, _)| test(readings)).map(|(_, count)| count).sum()
    }

    fn compare(&self, one: usize, other: usize) -> Comparison {
        Comparison {
            only_one: self.cells_where(|readings| readings[one] != 0 && readings[other] == 0),
            only_other: self.cells_where(|readings| readings[one] == 0 && readings[other] != 0),
            conflicts: self
                .cells_where(|readings| readings[one] != 0 && readings[other] != 0 && readings[one] != readings[other]),
        }
    }

    /// Whether some cell fits only this format, as `1.234,5` does.
    fn needs(&self, format: usize) -> bool {
        self.cells_where(|readings| {
            readings[format] != 0 && readings.iter().filter(|reading| **reading != 0).count() == 1
        }) > 0
    }

    pub fn fits_all(&self, format: usize) -> bool {
        self.cells_where(|readings| readings[format] == 0) == 0
    }

    /// Whether the cells prove that the point in `chosen` is a decimal point, by ruling out every format with a decimal
    /// comma.
    pub fn proves_decimal_point(&self, formats: &[ValueFormat], chosen: usize) -> bool {
        let mut with_comma = (0..formats.len()).filter(|other| formats[*other].has_decimal_comma()).peekable();
        with_comma.peek().is_some()
            && formats[chosen].family() == Family::Number
            && with_comma.all(|other| self.compare(chosen, other).only_one > 0)
    }

    /// Returns the format that fits the most cells. It fails if another format fits about as well and gives some cells
    /// different values, or if the years have two digits.
    pub fn best_format(&self, formats: &[ValueFormat], is_integer: bool, locale: Locale) -> Result<usize, Ambiguity> {
        let fitting = |format: &usize| self.cells_where(|readings| readings[*format] != 0);
        let best = (0..formats.len()).rev().max_by_key(fitting).unwrap_or(0);
        let (is_plain, is_whole) = (formats[best].is_plain(), is_integer && self.has_fraction);
        let is_point_ambiguous = locale.is_point_ambiguous(is_integer);
        for rival in 0..formats.len() {
            let Comparison { only_one, only_other, conflicts } = self.compare(best, rival);
            let is_decided = match () {
                () if conflicts == 0 => true,
                // A point is a decimal point, unless the file gives reason for doubt.
                () if is_plain => only_one > 0 || !is_point_ambiguous,
                // Without such doubt, a few stray commas must not multiply a column of values like 101.250 by a
                // thousand.
                () if formats[rival].is_plain() && !is_point_ambiguous => only_one > conflicts || self.needs(best),
                () => only_one > only_other || is_whole && !locale.is_point_ambiguous(false),
            };
            match () {
                () if is_decided => {}
                () if is_plain && is_whole => return Ok(rival),
                () if is_integer && formats[rival].is_plain() && !is_point_ambiguous => return Ok(rival),
                () => {
                    let ((one, setting), (other, other_setting)) =
                        (formats[best].description(), formats[rival].description());
                    let option = if formats[best].family() == Family::Number { "decimal" } else { "date_format" };
                    return Err(Ambiguity {
                        option,
                        readings: format!("{one}; or {other}"),
                        settings: vec![setting, other_setting],
                    });
                }
            }
        }
        match &formats[best] {
            ValueFormat::Date(pattern) if pattern.leaves_century_open() && best > 0 => Err(Ambiguity {
                option: "date_format",
                readings: "in the 1900s; or in the 2000s, as its years have two digits (%y reads them as 1969 to 2068)"
                    .to_owned(),
                settings: vec![formats[best].description().1],
            }),
            _ => Ok(best),
        }
    }

    /// Returns the formats that no cell has ruled out, and that could read a later cell differently from `chosen`.
    pub fn rivals(&self, formats: &[ValueFormat], chosen: usize, is_point_ambiguous: bool) -> Vec<usize> {
        let own = &formats[chosen];
        let could_differ = |other: &ValueFormat| match (own, other) {
            _ if own.is_plain() && !is_point_ambiguous => false,
            (ValueFormat::Number(_), ValueFormat::Number(_)) => own.has_decimal_comma() != other.has_decimal_comma(),
            (ValueFormat::Date(_), ValueFormat::Date(_)) => own != other,
            _ => false,
        };
        (0..formats.len())
            .filter(|other| could_differ(&formats[*other]) && self.compare(chosen, *other).only_one == 0)
            .collect()
    }

    /// Whether some counted cell fits another format but not `chosen`, or is read differently by one of its `rivals`.
    pub fn contradict(&self, chosen: usize, rivals: &[usize]) -> bool {
        self.cells_where(|readings| readings[chosen] == 0 && readings.iter().any(|reading| *reading != 0)) > 0
            || rivals.iter().any(|rival| self.compare(chosen, *rival).conflicts > 0)
    }
}

//! Settles a column's spelling by all of its values.

use std::collections::HashMap;

use super::{Family, Spelling};

const MAX_SPELLINGS: usize = 32;

/// What each spelling makes of one cell: 0 if it does not fit, and equal numbers for equal values.
type Readings = [u8; MAX_SPELLINGS];

#[derive(Debug, Clone, Default)]
pub struct FormatCounts {
    cells: HashMap<Readings, u64>,
    /// Whether some cell that is a whole number one way is a fraction the other way.
    has_fraction: bool,
    has_bare_digits: bool,
}

/// What the rest of the file says about `1.234`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Locale {
    /// Another column has decimal commas.
    pub has_decimal_commas: bool,
    /// The delimiter, unless some column proves that the file has decimal points.
    pub delimiter: Option<char>,
}

impl Locale {
    /// Semicolons are the mark of countries with decimal commas. Three places on a whole number are odd in any file
    /// whose delimiter leaves the comma free.
    pub fn doubts_points(self, is_integer: bool) -> bool {
        self.has_decimal_commas
            || self.delimiter.is_some_and(|delimiter| delimiter == ';' || is_integer && delimiter != ',')
    }
}

/// How two spellings fare on the same cells.
#[derive(Default)]
struct Contest {
    only_one: u64,
    only_other: u64,
    /// Cells that fit both, with different values.
    conflicts: u64,
}

/// Why no spelling can be chosen, and the settings that would choose one.
pub struct Ambiguity {
    pub option: &'static str,
    pub readings: String,
    pub settings: Vec<String>,
}

impl FormatCounts {
    pub fn count<'t>(&mut self, spellings: &[Spelling], cells: impl Iterator<Item = &'t str>) {
        let mut values = vec![String::new(); spellings.len()];
        let reads_numbers = spellings.first().is_some_and(|first| first.family() == Family::Number);
        for text in cells {
            // These fit every spelling of numbers alike, so one stands for all.
            let is_bare = reads_numbers && text.bytes().all(|byte| byte.is_ascii_digit());
            if is_bare && std::mem::replace(&mut self.has_bare_digits, true) {
                continue;
            }
            let mut readings = [0; MAX_SPELLINGS];
            for (place, spelling) in spellings.iter().enumerate() {
                if spelling.respell(text, &mut values[place]).is_ok() {
                    let same = (0..place).find(|earlier| readings[*earlier] != 0 && values[*earlier] == values[place]);
                    readings[place] = same.map_or(place as u8 + 1, |same| readings[same]);
                }
            }
            let first = readings.iter().find(|reading| **reading != 0);
            self.has_fraction |=
                readings.iter().any(|reading| *reading != 0 && Some(reading) != first) && !text.ends_with("000");
            *self.cells.entry(readings).or_default() += 1;
        }
    }

    fn cells_where(&self, test: impl Fn(&Readings) -> bool) -> u64 {
        self.cells.iter().filter(|(readings, _)| test(readings)).map(|(_, count)| count).sum()
    }

    fn contest(&self, one: usize, other: usize) -> Contest {
        Contest {
            only_one: self.cells_where(|readings| readings[one] != 0 && readings[other] == 0),
            only_other: self.cells_where(|readings| readings[one] == 0 && readings[other] != 0),
            conflicts: self
                .cells_where(|readings| readings[one] != 0 && readings[other] != 0 && readings[one] != readings[other]),
        }
    }

    /// Whether some cell fits no other spelling, as `1.234,5` does.
    fn needs(&self, spelling: usize) -> bool {
        self.cells_where(|readings| {
            readings[spelling] != 0 && readings.iter().filter(|reading| **reading != 0).count() == 1
        }) > 0
    }

    pub fn fits_all(&self, spelling: usize) -> bool {
        self.cells_where(|readings| readings[spelling] == 0) == 0
    }

    /// Whether some cell needs the point of `chosen` to be a decimal one.
    pub fn proves_decimal_point(&self, spellings: &[Spelling], chosen: usize) -> bool {
        let mut with_comma = (0..spellings.len()).filter(|other| spellings[*other].has_decimal_comma()).peekable();
        with_comma.peek().is_some()
            && spellings[chosen].family() == Family::Number
            && with_comma.all(|other| self.contest(chosen, other).only_one > 0)
    }

    /// The spelling that fits the most cells, unless another fits as many and reads some of them otherwise.
    pub fn winner(&self, spellings: &[Spelling], is_integer: bool, locale: Locale) -> Result<usize, Ambiguity> {
        let fitting = |spelling: &usize| self.cells_where(|readings| readings[*spelling] != 0);
        let best = (0..spellings.len()).rev().max_by_key(fitting).unwrap_or(0);
        let (is_plain, is_whole) = (spellings[best].is_plain(), is_integer && self.has_fraction);
        let doubts_points = locale.doubts_points(is_integer);
        for rival in 0..spellings.len() {
            let Contest { only_one, only_other, conflicts } = self.contest(best, rival);
            let is_decided = match () {
                () if conflicts == 0 => true,
                // A point is a decimal point, unless the file gives reason for doubt.
                () if is_plain => only_one > 0 || !doubts_points,
                // There, a few stray commas must not multiply a column of 101.250 by a thousand.
                () if spellings[rival].is_plain() && !doubts_points => only_one > conflicts || self.needs(best),
                () => only_one > only_other || is_whole && !locale.doubts_points(false),
            };
            match () {
                () if is_decided => {}
                () if is_plain && is_whole => return Ok(rival),
                () if is_integer && spellings[rival].is_plain() && !doubts_points => return Ok(rival),
                () => {
                    let ((one, setting), (other, other_setting)) =
                        (spellings[best].described(), spellings[rival].described());
                    let option = if spellings[best].family() == Family::Number { "decimal" } else { "date_format" };
                    return Err(Ambiguity {
                        option,
                        readings: format!("{one}; or {other}"),
                        settings: vec![setting, other_setting],
                    });
                }
            }
        }
        match &spellings[best] {
            Spelling::Date(pattern) if pattern.leaves_century_open() && best > 0 => Err(Ambiguity {
                option: "date_format",
                readings: "in the 1900s; or in the 2000s, as its years have two digits (%y reads them as 1969 to 2068)"
                    .to_owned(),
                settings: vec![spellings[best].described().1],
            }),
            _ => Ok(best),
        }
    }

    /// The spellings that no cell has ruled out, and that could read a later cell otherwise than `chosen`.
    pub fn rivals(&self, spellings: &[Spelling], chosen: usize, doubts_points: bool) -> Vec<usize> {
        let own = &spellings[chosen];
        let could_differ = |other: &Spelling| match (own, other) {
            _ if own.is_plain() && !doubts_points => false,
            (Spelling::Number(_), Spelling::Number(_)) => own.has_decimal_comma() != other.has_decimal_comma(),
            (Spelling::Date(_), Spelling::Date(_)) => own != other,
            _ => false,
        };
        (0..spellings.len())
            .filter(|other| could_differ(&spellings[*other]) && self.contest(chosen, *other).only_one == 0)
            .collect()
    }

    /// Whether these cells speak for another spelling than `chosen`, or set it against one of its `rivals`.
    pub fn question(&self, chosen: usize, rivals: &[usize]) -> bool {
        self.cells_where(|readings| readings[chosen] == 0 && readings.iter().any(|reading| *reading != 0)) > 0
            || rivals.iter().any(|rival| self.contest(chosen, *rival).conflicts > 0)
    }
}

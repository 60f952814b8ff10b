//! Counts the shapes of a column's values, and infers the type from them where the contract leaves it open.

use chrono::{Datelike, Timelike};
use sluice_contract::model::values::iso8601;
use sluice_contract::model::{ColumnType, TimeUnit, ValueKind, Zone};

use super::number::{self, Digits};
use super::table::CellKind;

#[derive(Debug, Clone, Default)]
pub struct ShapeCounts {
    integers: u64,
    fractions: u64,
    booleans: u64,
    dates: u64,
    datetimes: u64,
    times: u64,
    lists: u64,
    objects: u64,
    /// The number of values that have none of the shapes above.
    texts: u64,
    /// The number of words such as `NA`, which are null among numbers but text among text.
    pub null_words: u64,
    has_leading_zero: bool,
    /// Whether some integer does not fit in 64 bits.
    has_wide_integer: bool,
    /// Whether some integer is too large for a float to hold exactly.
    has_long_integer: bool,
    has_nanoseconds: bool,
    /// Whether some date lies outside the years that 64 bits of nanoseconds can hold.
    has_distant_date: bool,
    max_places: u8,
}

/// An inferred type, and whether more values of the same shapes would leave it unchanged.
pub struct Inferred {
    pub kind: ColumnType,
    pub is_safe_guess: bool,
}

impl ShapeCounts {
    pub fn add(&mut self, text: &str, kind: CellKind) {
        let is_csv = kind.is_untyped();
        match kind {
            CellKind::Nested if text.starts_with('[') => self.lists += 1,
            CellKind::Nested => self.objects += 1,
            CellKind::Boolean => self.booleans += 1,
            _ if (is_csv || kind == CellKind::Number) && self.add_number(text) => {}
            _ if is_csv && (text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")) => {
                self.booleans += 1
            }
            _ => self.add_temporal_or_text(text),
        }
    }

    fn add_number(&mut self, text: &str) -> bool {
        let Some(digits) = Digits::parse(text.as_bytes()) else {
            let is_nan_or_infinite = number::float::<f64>(text).is_ok();
            self.fractions += u64::from(is_nan_or_infinite);
            return is_nan_or_infinite;
        };
        self.has_leading_zero |= digits.whole.len() > 1 && digits.whole[0] == b'0';
        if digits.is_integer {
            self.integers += 1;
            self.has_long_integer |= number::integer(text, true, f64::MANTISSA_DIGITS as u8 + 1).is_err();
            self.has_wide_integer |= number::integer(text, true, 64).is_err();
        } else {
            self.fractions += 1;
            self.max_places = self.max_places.max(digits.places().clamp(0, ColumnType::MAX_DIGITS.into()) as u8);
        }
        true
    }

    fn add_temporal_or_text(&mut self, text: &str) {
        let stamp = iso8601::stamp(text.as_bytes());
        self.has_distant_date |= stamp.is_ok_and(|stamp| !(1678..2262).contains(&stamp.date.year()));
        match stamp.map(|stamp| stamp.time) {
            Ok(None) => self.dates += 1,
            Ok(Some(time)) => {
                self.datetimes += 1;
                self.has_nanoseconds |= time.nanosecond() % 1000 != 0;
            }
            Err(_) if iso8601::time(text.as_bytes()).is_ok() => self.times += 1,
            Err(_) => self.texts += 1,
        }
    }

    /// The type of an undeclared column. Where the checks expect numbers or dates and most values
    /// are, the others become read errors; otherwise mixed values make text.
    pub fn infer(&self, expected: Option<ValueKind>) -> Inferred {
        let (numbers, dated) = (self.integers + self.fractions, self.dates + self.datetimes);
        let all = numbers + dated + self.booleans + self.times + self.lists + self.objects + self.texts;
        let is_identifier = self.has_leading_zero && expected != Some(ValueKind::Number);
        let (kind, fitting) = match expected {
            None | Some(ValueKind::Text) if all == 0 && self.null_words > 0 => (ColumnType::String, all),
            _ if all == 0 => (ColumnType::Null, all),
            Some(ValueKind::Number) if numbers * 2 > all => (self.numeric_type(), numbers),
            Some(ValueKind::Dated) if dated * 2 > all => (self.dated_type(), dated),
            _ if numbers == all && !is_identifier => (self.numeric_type(), all),
            _ if self.booleans == all => (ColumnType::Boolean, all),
            _ if self.lists == all => (ColumnType::List(None), all),
            _ if self.objects == all => (ColumnType::Struct(None), all),
            Some(ValueKind::Text) => (ColumnType::String, all),
            _ if dated == all => (self.dated_type(), all),
            _ if self.times == all => (ColumnType::Time, all),
            None => (ColumnType::String, all),
            Some(_) => (ColumnType::String, 0),
        };
        Inferred { kind, is_safe_guess: fitting == all }
    }

    pub fn has_texts(&self) -> bool {
        self.texts > 0
    }

    pub fn needs_wide_ticks(&self) -> bool {
        self.has_nanoseconds && self.has_distant_date
    }

    fn numeric_type(&self) -> ColumnType {
        match (self.fractions, self.has_wide_integer) {
            (0, false) => ColumnType::INT64,
            _ if self.has_long_integer => self.complete(&ColumnType::Decimal { precision: None, scale: None }),
            _ => ColumnType::FLOAT64,
        }
    }

    fn dated_type(&self) -> ColumnType {
        if self.datetimes == 0 {
            ColumnType::Date
        } else {
            self.complete(&ColumnType::Datetime { unit: None, zone: Zone::Any })
        }
    }

    /// Fills in what a declared type leaves open, so that the values fit without rounding.
    pub fn complete(&self, declared: &ColumnType) -> ColumnType {
        let fine_enough = if self.has_nanoseconds { TimeUnit::Nanoseconds } else { TimeUnit::Microseconds };
        match declared.clone() {
            ColumnType::Datetime { unit, zone } => ColumnType::Datetime { unit: unit.or(Some(fine_enough)), zone },
            ColumnType::Duration { unit } => ColumnType::Duration { unit: unit.or(Some(TimeUnit::Microseconds)) },
            ColumnType::Decimal { precision, scale } => ColumnType::Decimal {
                precision: precision.or(Some(ColumnType::MAX_DIGITS)),
                scale: scale.or(Some(self.max_places)),
            },
            complete => complete,
        }
    }

    /// Chooses the declared type that suits the values best.
    pub fn choose(&self, alternatives: &[&ColumnType]) -> ColumnType {
        use ColumnType::{Datetime, Decimal, Float, Integer};
        let found = self.infer(None).kind;
        let suitability = |kind: &&&ColumnType| match (&found, kind) {
            (Integer { .. }, Integer { signed, bits }) => (4, *bits + u8::from(*signed)),
            (Integer { .. } | Float { .. }, Float { bits }) => (3, *bits),
            (Integer { .. } | Float { .. } | Decimal { .. }, Decimal { .. }) | (ColumnType::Date, Datetime { .. }) => {
                (2, 0)
            }
            _ if std::mem::discriminant(&found) == std::mem::discriminant(kind) => (4, 0),
            _ => (u8::from(kind.is_text()), 0),
        };
        // `max_by_key` returns the last of equal items, so reverse the types to get the first.
        alternatives.iter().rev().max_by_key(suitability).map_or(found.clone(), |kind| self.complete(kind))
    }
}

//! Fast paths for the most common formats. Each returns what the full parser would, or `None` to leave the cell to it.

/// Parses up to 19 digits. Returns `None` if any byte is not a digit.
#[inline(always)]
fn digits(text: &[u8]) -> Option<u64> {
    let (mut value, mut are_digits) = (0_u64, true);
    for byte in text {
        let digit = byte.wrapping_sub(b'0');
        are_digits &= digit < 10;
        value = value.wrapping_mul(10).wrapping_add(digit.into());
    }
    are_digits.then_some(value)
}

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// A cell of at most eight bytes, left-padded with `0` characters. It is parsed without any branch that depends on its
/// length.
#[derive(Clone, Copy)]
pub struct Word(u64);

impl Word {
    /// Loads the cell that consists of the last `length` bytes of `text`.
    #[inline(always)]
    pub fn ending(text: &[u8], length: usize) -> Option<Self> {
        let own = u64::MAX << (64 - 8 * Some(length).filter(|length| (1..=8).contains(length))?);
        Some(Self(u64::from_le_bytes(*text.last_chunk()?) & own | ZEROS & !own))
    }

    /// Parses an unsigned integer, such as `123`.
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let digits = self.0 ^ ZEROS;
        let excess = (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080;
        let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
        let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
        (excess == 0).then_some((fours.wrapping_mul(10_000 << 32 | 1) >> 32).cast_signed())
    }

    /// Parses an unsigned number, such as `12.50`. Its decimal `mark` must be followed by a digit.
    #[inline(always)]
    pub fn float(self, mark: u8) -> Option<f64> {
        // In such a number, the mark is the only byte without this bit.
        let point = ((!self.0 & 0x1010_1010_1010_1010).trailing_zeros() / 8) as usize;
        if point == 8 {
            return self.integer().map(|value| value as f64);
        }
        let (before, after) = (self.0 & !(u64::MAX << (8 * point)), self.0 & u64::MAX << (8 * point) << 8);
        let is_point = (self.0 >> (8 * point)) as u8 == mark && point < 7;
        Some(Self(after | before << 8 | u64::from(b'0')).integer().filter(|_| is_point)? as f64 / POWERS[7 - point])
    }
}

const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];

/// Parses an integer, such as `-123`.
#[inline(always)]
pub fn integer(text: &[u8]) -> Option<i64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let value = digits(Some(unsigned).filter(|unsigned| (1..=18).contains(&unsigned.len()))?)?.cast_signed();
    Some(if unsigned.len() < text.len() { -value } else { value })
}

/// Parses a number such as `-12.50`. With at most 15 digits, both the digits and the power of ten are exact floats, so
/// one division rounds correctly.
#[inline(always)]
pub fn float(text: &[u8], mark: u8) -> Option<f64> {
    let (is_negative, digits, places) = signed_digits(text, mark)?;
    let value = digits as f64 / POWERS[places];
    Some(if is_negative { -value } else { value })
}

/// Parses a number such as `-12.50` as a multiple of ten to the power of minus `scale`.
#[inline(always)]
pub fn decimal(text: &[u8], mark: u8, scale: u8) -> Option<i128> {
    let (is_negative, digits, places) = signed_digits(text, mark)?;
    let value = i128::from(digits) * i128::from(10_i64.checked_pow(u32::from(scale).checked_sub(places as u32)?)?);
    Some(if is_negative { -value } else { value })
}

/// Returns whether a number of at most 15 bytes is negative, its digits, and how many of them follow the decimal `mark`.
#[inline(always)]
fn signed_digits(text: &[u8], mark: u8) -> Option<(bool, i64, usize)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if !(1..=15).contains(&unsigned.len()) || unsigned == [mark] {
        return None;
    }
    let (mut value, mut places, mut others, mut is_point) = (0_i64, 0, 0, true);
    for (at, byte) in unsigned.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        let is_digit = digit < 10;
        value = std::hint::select_unpredictable(is_digit, value * 10 + i64::from(digit), value);
        places = std::hint::select_unpredictable(is_digit, places, unsigned.len() - 1 - at);
        (others, is_point) = (others + u8::from(!is_digit), is_point & (is_digit | (*byte == mark)));
    }
    (is_point && others <= 1).then_some((unsigned.len() < text.len(), value, places))
}

/// Parses the three numbers of `12-34-56` or `12:34:56` in parallel within one word.
#[inline(always)]
fn three_pairs(text: [u8; 8], separator: u8) -> Option<[u32; 3]> {
    let values =
        u64::from_le_bytes(text) ^ u64::from_le_bytes([b'0', b'0', separator, b'0', b'0', separator, b'0', b'0']);
    // A byte gets its top bit if it is above 9, or for a separator above 0.
    let excess = (values | values.wrapping_add(0x7676_7F76_767F_7676)) & 0x8080_8080_8080_8080;
    let pairs = values.wrapping_mul(10).wrapping_add(values >> 8);
    (excess == 0).then_some([(pairs & 0xFF) as u32, (pairs >> 24 & 0xFF) as u32, (pairs >> 48 & 0xFF) as u32])
}

/// Parses a date such as `2026-03-31` as days since 1970.
#[inline(always)]
pub fn date(text: &[u8]) -> Option<i32> {
    // February's last day is left to the full parser in leap years.
    const LENGTHS: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    const SINCE_MARCH: [u32; 12] = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275];
    const DAYS_BEFORE_1970: i32 = 719_469;
    let (century, rest) = text.split_first_chunk::<2>()?;
    let [year, month, day] = three_pairs(rest.try_into().ok()?, b'-')?;
    let month = month.wrapping_sub(1) as usize;
    if day == 0 || day > *LENGTHS.get(month)? {
        return None;
    }
    // Years are counted from March, so that the leap day is the last day of its year.
    let year = (digits(century)? as u32 * 100 + year).checked_sub(u32::from(month < 2))?;
    Some((year * 365 + year / 4 - year / 100 + year / 400 + SINCE_MARCH[month] + day).cast_signed() - DAYS_BEFORE_1970)
}

/// The layout of a date of ten bytes that ends in its year, such as `31.03.2026`.
#[derive(Clone, Copy)]
pub struct YearLast {
    pub separator: u8,
    pub is_day_first: bool,
}

impl YearLast {
    #[inline(always)]
    pub fn date(self, text: &[u8]) -> Option<i32> {
        let &[a1, a2, first, b1, b2, second, y1, y2, y3, y4] = text else { return None };
        let [m1, m2, d1, d2] = if self.is_day_first { [b1, b2, a1, a2] } else { [a1, a2, b1, b2] };
        date(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]).filter(|_| [first, second] == [self.separator; 2])
    }
}

/// Parses a timestamp such as `2026-03-31T16:00:00.250Z`. Returns the microseconds since 1970, and whether it ends in
/// `Z`.
#[inline(always)]
pub fn micros(text: &[u8]) -> Option<(i64, bool)> {
    let plain = text.strip_suffix(b"Z").unwrap_or(text);
    let (day, rest) = plain.split_first_chunk::<10>()?;
    let ([b'T' | b' ', clock @ ..], fraction) = rest.split_first_chunk::<9>()? else { return None };
    let [hour @ ..24, minute @ ..60, second @ ..60] = three_pairs(*clock, b':')? else { return None };
    let micros = match fraction {
        [] => 0,
        [b'.', millis @ ..] if millis.len() == 3 => digits(millis)? * 1000,
        [b'.', micros @ ..] if micros.len() == 6 => digits(micros)?,
        _ => return None,
    };
    let seconds = i64::from(date(day)?) * 86_400 + i64::from(hour * 3600 + minute * 60 + second);
    Some((seconds * 1_000_000 + micros.cast_signed(), plain.len() < text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::text::{number, temporal};
    use sluice_contract::model::{TimeUnit, Tz};

    #[test]
    fn every_fast_path_agrees_with_the_full_parser_or_returns_none() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(13), [0; 7]);
        let seeds = [
            "12345.67",
            "8090123",
            "-1234567.8901",
            "90071992547409",
            "0001-01-01",
            "2024-02-28",
            "2000-12-31 23:59:59",
            "1969-03-01T00:10:09.123456Z",
        ];
        for seed in seeds.iter().cycle().take(80_000) {
            let mut bytes = seed.as_bytes()[..seed.len() - random.usize(..12).saturating_sub(7)].to_vec();
            for _ in 0..random.usize(..3) {
                let at = random.usize(..bytes.len());
                bytes[at] = *random.choice(b"00112234567899-.:/T Ze").unwrap();
            }
            let text = std::str::from_utf8(&bytes).unwrap();
            let word = Word::ending(&[b"9.-7,1.,", &bytes[..]].concat(), bytes.len());
            let agreements = [
                word.and_then(Word::integer).map(|value| text.parse() == Ok(value)),
                word.and_then(|word| word.float(b'.'))
                    .map(|value| text.parse().map(f64::to_bits) == Ok(value.to_bits())),
                integer(&bytes).map(|value| text.parse() == Ok(value)),
                decimal(&bytes, b'.', 4).map(|value| number::decimal(text, 38, 4) == Ok(value)),
                float(&bytes, b'.').map(|value| text.parse().map(f64::to_bits) == Ok(value.to_bits())),
                date(&bytes).map(|days| temporal::date(text) == Ok(days)),
                micros(&bytes).map(|(ticks, _)| temporal::datetime(text, TimeUnit::Microseconds, Tz::UTC) == Ok(ticks)),
            ];
            assert!(!agreements.contains(&Some(false)), "{text}");
            taken.iter_mut().zip(agreements).for_each(|(taken, agrees)| *taken += usize::from(agrees.is_some()));
        }
        assert!(taken.iter().all(|taken| *taken > 2000), "{taken:?}");
    }
}

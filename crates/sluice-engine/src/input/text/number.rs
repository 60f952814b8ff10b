//! Parses numbers from text. An integer or decimal that cannot be held exactly is an error.

pub const NOT_A_NUMBER: &str = "not a number";
pub const OUT_OF_RANGE: &str = "beyond the range of its type";
const FRACTION: &str = "has more decimal places than its type";

/// The parts of `-12.50e3`.
#[derive(Debug, Clone, Copy)]
pub struct Digits<'a> {
    negative: bool,
    pub whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
    /// Whether the number is written with neither a point nor an exponent.
    pub is_integer: bool,
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let leading_digits =
            |text: &'a [u8]| text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (negative, unsigned) = without_sign(text);
        let (whole, after_whole) = leading_digits(unsigned);
        let (fraction, rest) = after_whole.strip_prefix(b".").map_or((&[][..], after_whole), leading_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => std::str::from_utf8(exponent).ok()?.parse::<i32>().ok()?.into(),
            _ => return None,
        };
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        has_digits.then_some(Self { negative, whole, fraction, exponent, is_integer: after_whole.is_empty() })
    }

    /// Returns the number of decimal places as written, adjusted by the exponent.
    pub fn places(&self) -> i64 {
        self.fraction.len() as i64 - self.exponent
    }

    /// The number times ten to the power of `scale`, if that is a whole number.
    pub fn scaled(&self, scale: u8) -> Result<i128, &'static str> {
        let shift = i64::from(scale) - self.places();
        let count = self.whole.len() + self.fraction.len();
        let kept = count.saturating_sub(usize::try_from(-shift).unwrap_or(0));
        let digits = || self.whole.iter().chain(self.fraction).map(|digit| i128::from(digit - b'0'));
        if digits().skip(kept).any(|digit| digit != 0) {
            return Err(FRACTION);
        }
        let value = digits().take(kept).try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit));
        let value = match (value, u32::try_from(shift)) {
            (Some(value), Ok(shift)) if value != 0 => {
                10_i128.checked_pow(shift).and_then(|factor| value.checked_mul(factor))
            }
            (value, _) => value,
        };
        value.map(|value| if self.negative { -value } else { value }).ok_or(OUT_OF_RANGE)
    }
}

fn without_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

pub fn integer(text: &str, signed: bool, bits: u8) -> Result<i128, &'static str> {
    let scaled = Digits::parse(text.as_bytes()).ok_or(NOT_A_NUMBER)?.scaled(0);
    let value = scaled.map_err(|problem| if problem == FRACTION { "not a whole number" } else { problem })?;
    if range(signed, bits).contains(&value) { Ok(value) } else { Err(OUT_OF_RANGE) }
}

pub fn range(signed: bool, bits: u8) -> std::ops::Range<i128> {
    if signed { -(1 << (bits - 1))..1 << (bits - 1) } else { 0..1 << bits }
}

pub fn decimal(text: &str, precision: u8, scale: u8) -> Result<i128, &'static str> {
    let value = Digits::parse(text.as_bytes()).ok_or(NOT_A_NUMBER)?.scaled(scale)?;
    if value.unsigned_abs() < 10_u128.pow(precision.into()) { Ok(value) } else { Err(OUT_OF_RANGE) }
}

#[inline]
pub fn float<T: fast_float2::FastFloat + Into<f64>>(text: &str) -> Result<T, &'static str> {
    let value: T = fast_float2::parse(text).or(Err(NOT_A_NUMBER))?;
    // Digits that overflow come back as infinity.
    if value.into().is_infinite() && Digits::parse(text.as_bytes()).is_some() { Err(OUT_OF_RANGE) } else { Ok(value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_may_be_written_with_zeros_or_an_exponent() {
        for (text, value) in [
            ("17.0", 17),
            ("-007", -7),
            ("1.5e3", 1500),
            ("2500e-2", 25),
            ("0e999", 0),
            ("9223372036854775807", i64::MAX),
        ] {
            assert_eq!(integer(text, true, 64), Ok(value.into()), "{text}");
        }
    }

    #[test]
    fn nothing_is_rounded_or_wrapped() {
        assert_eq!(integer("17.5", true, 64), Err("not a whole number"));
        assert_eq!(integer("9223372036854775808", true, 64), Err(OUT_OF_RANGE));
        assert_eq!(integer("128", true, 8), Err(OUT_OF_RANGE));
        assert_eq!(integer("-1", false, 64), Err(OUT_OF_RANGE));
        assert_eq!(decimal("1.005", 18, 2), Err(FRACTION));
        assert_eq!(decimal("1000.00", 5, 2), Err(OUT_OF_RANGE));
        assert_eq!(decimal("-1.2500", 5, 2), Ok(-125));
        assert_eq!(float::<f64>("1e999"), Err(OUT_OF_RANGE));
        assert_eq!(float::<f32>("1e39"), Err(OUT_OF_RANGE));
    }

    #[test]
    fn malformed_numbers_are_rejected() {
        for text in ["", "-", ".", "1e", "1 2", "0x10", "1_000"] {
            assert_eq!(integer(text, true, 64), Err(NOT_A_NUMBER), "{text}");
        }
    }
}

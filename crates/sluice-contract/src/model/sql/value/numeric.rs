//! Exact numbers: decimals, and the fractions that `/` makes of them.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed, ToPrimitive, Zero};
use num_integer::Integer;

use super::{SqlError, SqlResult};
use crate::model::nearest_f64;

/// A longer number is an overflow, which bounds the time and memory that one cell can take.
const MAX_BITS: u64 = 8192;
const MAX_PLACES: i64 = 2000;
/// The number of decimal places with which a non-terminating quotient is formatted.
const QUOTIENT_PLACES: i64 = 20;

const POWERS_OF_TEN: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// An exact number. `Decimal` and `Quotient` are fast paths. Each operation falls back to `Big` when 128 bits are too
/// few.
#[derive(Debug, Clone)]
pub enum Numeric {
    /// `units` divided by ten to the power of `scale`, which is at most 38.
    Decimal {
        units: i128,
        scale: u8,
    },
    /// The denominator is positive.
    Quotient {
        numerator: i128,
        denominator: i128,
    },
    Big(Arc<BigFraction>),
}

#[derive(Debug, Clone)]
pub struct BigFraction {
    pub numerator: BigInt,
    pub denominator: BigInt,
    /// The number of decimal places if this is a decimal. The denominator is then ten to that power.
    pub scale: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfAwayFromZero,
    TowardZero,
    Floor,
    Ceiling,
}

impl Rounding {
    /// Divides, and rounds the quotient to an integer. The denominator must be positive.
    #[inline]
    pub fn divide<T: Integer + Signed + Clone>(self, numerator: &T, denominator: &T) -> T {
        let (quotient, remainder) = numerator.div_rem(denominator);
        let goes_away_from_zero = match self {
            Self::HalfAwayFromZero => remainder.abs() >= denominator.clone() - remainder.abs(),
            Self::TowardZero => false,
            Self::Floor => remainder.is_negative(),
            Self::Ceiling => remainder.is_positive(),
        };
        if goes_away_from_zero { quotient + remainder.signum() } else { quotient }
    }
}

fn ten_to(exponent: u32) -> BigInt {
    POWERS_OF_TEN.get(exponent as usize).map_or_else(|| BigInt::from(10).pow(exponent), |power| (*power).into())
}

impl Numeric {
    pub const ZERO: Self = Self::Decimal { units: 0, scale: 0 };

    pub fn of_decimal(value: &BigDecimal) -> SqlResult<Self> {
        let scale = value.fractional_digit_count();
        if scale.unsigned_abs() > MAX_PLACES as u64 {
            return Err(SqlError::Overflow);
        }
        Self::of_units(value.with_scale(scale.max(0)).into_bigint_and_scale().0, scale.max(0) as u32)
    }

    /// Converts a float, rounded to its significant `digits`: 15 for a double, and 6 for a real.
    pub fn of_float(value: f64, digits: usize) -> SqlResult<Self> {
        let rounded: BigDecimal = format!("{value:.0$e}", digits - 1).parse().or(Err(SqlError::Overflow))?;
        Self::of_decimal(&rounded.normalized())
    }

    pub fn of_units(units: BigInt, scale: u32) -> SqlResult<Self> {
        Self::of_fraction(BigFraction { numerator: units, denominator: ten_to(scale), scale: Some(scale) })
    }

    pub fn of_fraction(mut big: BigFraction) -> SqlResult<Self> {
        let is_too_long = |big: &BigFraction| big.numerator.bits().max(big.denominator.bits()) > MAX_BITS;
        if big.scale.is_none() && is_too_long(&big) {
            big = big.reduced();
        }
        Ok(match (big.numerator.to_i128(), big.denominator.to_i128(), big.scale) {
            (Some(units), Some(_), Some(scale)) => Self::Decimal { units, scale: scale as u8 },
            (Some(numerator), Some(denominator), None) => Self::Quotient { numerator, denominator },
            _ if is_too_long(&big) => return Err(SqlError::Overflow),
            _ => Self::Big(big.into()),
        })
    }

    /// Returns the numerator and the denominator, if both fit in 128 bits.
    #[inline]
    pub fn small(&self) -> Option<(i128, i128)> {
        match *self {
            Self::Decimal { units, scale } => Some((units, POWERS_OF_TEN[usize::from(scale)])),
            Self::Quotient { numerator, denominator } => Some((numerator, denominator)),
            Self::Big(_) => None,
        }
    }

    pub fn big(&self) -> BigFraction {
        match (self, self.small().unwrap_or_default()) {
            (Self::Big(big), _) => (**big).clone(),
            (_, (numerator, denominator)) => {
                BigFraction { numerator: numerator.into(), denominator: denominator.into(), scale: self.scale() }
            }
        }
    }

    /// Returns the number of decimal places, or `None` for a quotient.
    pub fn scale(&self) -> Option<u32> {
        match self {
            Self::Decimal { scale, .. } => Some((*scale).into()),
            Self::Quotient { .. } => None,
            Self::Big(big) => big.scale,
        }
    }

    /// Compares the number with zero.
    #[inline]
    pub fn sign(&self) -> Ordering {
        match self {
            Self::Decimal { units: numerator, .. } | Self::Quotient { numerator, .. } => numerator.cmp(&0),
            Self::Big(big) => big.numerator.cmp(&BigInt::ZERO),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Big(big) => size_of::<BigFraction>() + (big.numerator.bits() + big.denominator.bits()) as usize / 8,
            _ => 0,
        }
    }

    /// Rescales two decimals to the larger of their scales, and returns both their units and that scale.
    #[inline]
    fn aligned(&self, other: &Self) -> Option<(i128, i128, u8)> {
        let (&Self::Decimal { units: one, scale }, &Self::Decimal { units: other, scale: other_scale }) = (self, other)
        else {
            return None;
        };
        let factor = POWERS_OF_TEN[usize::from(scale.abs_diff(other_scale))];
        match scale.cmp(&other_scale) {
            Ordering::Equal => Some((one, other, scale)),
            Ordering::Less => Some((one.checked_mul(factor)?, other, other_scale)),
            Ordering::Greater => Some((one, other.checked_mul(factor)?, scale)),
        }
    }

    /// Applies an operation, such as addition, that works on the numerators over a common denominator.
    #[inline]
    fn over_common_denominator(
        &self,
        other: &Self,
        on_small: impl Fn(i128, i128) -> Option<i128>,
        on_big: fn(BigInt, BigInt) -> BigInt,
    ) -> SqlResult<Self> {
        let small = || match (self, other) {
            (Self::Decimal { .. }, Self::Decimal { .. }) => {
                let (one, other, scale) = self.aligned(other)?;
                Some(Self::Decimal { units: on_small(one, other)?, scale })
            }
            _ => {
                let ((a, b), (c, d)) = self.small().zip(other.small())?;
                let numerator = on_small(a.checked_mul(d)?, c.checked_mul(b)?)?;
                Some(Self::Quotient { numerator, denominator: b.checked_mul(d)? })
            }
        };
        small().map_or_else(|| Self::of_fraction(self.big().combined(other.big(), on_big)), Ok)
    }

    #[inline]
    pub fn plus(&self, other: &Self) -> SqlResult<Self> {
        self.over_common_denominator(other, i128::checked_add, |one, other| one + other)
    }

    #[inline]
    pub fn minus(&self, other: &Self) -> SqlResult<Self> {
        self.over_common_denominator(other, i128::checked_sub, |one, other| one - other)
    }

    /// The remainder has the sign of `self`.
    pub fn remainder(&self, other: &Self) -> SqlResult<Self> {
        if other.sign().is_eq() {
            return Err(SqlError::DivisionByZero);
        }
        self.over_common_denominator(other, i128::checked_rem, |one, other| one % other)
    }

    #[inline]
    pub fn times(&self, other: &Self) -> SqlResult<Self> {
        let small = || match (self, other) {
            (Self::Decimal { units: a, scale: b }, Self::Decimal { units: c, scale: d }) => {
                Some(Self::Decimal { units: a.checked_mul(*c)?, scale: Some(b + d).filter(|scale| *scale <= 38)? })
            }
            _ => {
                let ((a, b), (c, d)) = self.small().zip(other.small())?;
                Some(Self::Quotient { numerator: a.checked_mul(c)?, denominator: b.checked_mul(d)? })
            }
        };
        let big = || {
            let (one, other) = (self.big(), other.big());
            Self::of_fraction(BigFraction {
                numerator: one.numerator * other.numerator,
                denominator: one.denominator * other.denominator,
                scale: one.scale.zip(other.scale).map(|(one, other)| one + other),
            })
        };
        small().map_or_else(big, Ok)
    }

    #[inline]
    pub fn divided_by(&self, other: &Self) -> SqlResult<Self> {
        if other.sign().is_eq() {
            return Err(SqlError::DivisionByZero);
        }
        let small = || {
            let ((a, b), (c, d)) = self.small().zip(other.small())?;
            let numerator = a.checked_mul(d * c.signum())?;
            Some(Self::Quotient { numerator, denominator: b.checked_mul(c.checked_abs()?)? })
        };
        let big = || {
            let (one, other) = (self.big(), other.big());
            Self::of_fraction(BigFraction {
                numerator: one.numerator * other.denominator * other.numerator.signum(),
                denominator: one.denominator * other.numerator.abs(),
                scale: None,
            })
        };
        small().map_or_else(big, Ok)
    }

    #[inline]
    pub fn negated(&self) -> SqlResult<Self> {
        Self::ZERO.minus(self)
    }

    /// Returns the exact power, or `None` if it would have too many digits.
    pub fn to_power(&self, exponent: u32) -> Option<Self> {
        let base = self.big().reduced();
        let fits = base.numerator.bits().max(base.denominator.bits()) * u64::from(exponent) <= MAX_BITS / 4;
        let (numerator, denominator) = fits.then(|| (base.numerator.pow(exponent), base.denominator.pow(exponent)))?;
        Self::of_fraction(BigFraction { numerator, denominator, scale: None }).ok()
    }

    /// Rounds to `places` decimal places. Negative `places` round to tens, hundreds and so on.
    pub fn rounded(&self, places: i64, rounding: Rounding) -> SqlResult<Self> {
        let small = || {
            let (scale, (numerator, denominator)) = u8::try_from(places).ok().zip(self.small())?;
            let units = match *self {
                Self::Decimal { units, scale: own } if own >= scale => {
                    rounding.divide(&units, &POWERS_OF_TEN[usize::from(own - scale)])
                }
                _ => rounding.divide(&numerator.checked_mul(*POWERS_OF_TEN.get(usize::from(scale))?)?, &denominator),
            };
            Some(Self::Decimal { units, scale })
        };
        let big = || {
            let (big, digits) = (self.big(), places.clamp(-MAX_PLACES, MAX_PLACES).unsigned_abs() as u32);
            let power = ten_to(digits);
            if places >= 0 {
                Self::of_units(rounding.divide(&(big.numerator * power), &big.denominator), digits)
            } else {
                Self::of_units(rounding.divide(&big.numerator, &(big.denominator * &power)) * power, 0)
            }
        };
        small().map_or_else(big, Ok)
    }

    /// Returns the value times ten to the power of `places`, rounded to an integer.
    pub fn to_units(&self, places: u8, rounding: Rounding) -> SqlResult<i128> {
        self.rounded(places.into(), rounding)?.small().map(|(units, _)| units).ok_or(SqlError::Overflow)
    }

    /// Returns the nearest float, or an infinity if the value is out of range.
    #[inline]
    pub fn to_f64(&self) -> f64 {
        const EXACT: u128 = 1 << f64::MANTISSA_DIGITS;
        match (self, self.small()) {
            (_, Some((numerator, denominator))) if numerator.unsigned_abs().max(denominator as u128) <= EXACT => {
                numerator as i64 as f64 / denominator as i64 as f64
            }
            (Self::Decimal { units, scale }, _) => format!("{units}e-{scale}").parse().unwrap_or(f64::NAN),
            _ => {
                let big = self.big();
                nearest_f64(&(BigDecimal::from(big.numerator) / BigDecimal::from(big.denominator)))
            }
        }
    }

    /// Returns the exact decimal, or `None` for a non-terminating quotient.
    pub fn to_decimal(&self) -> Option<BigDecimal> {
        let big = self.big();
        if let Some(scale) = big.scale {
            return Some(BigDecimal::new(big.numerator, scale.into()));
        }
        // A denominator that is made of twos and fives has no more of either than it has bits.
        let places = big.denominator.bits() as u32;
        let (units, remainder) = (big.numerator * ten_to(places)).div_rem(&big.denominator);
        remainder.is_zero().then(|| BigDecimal::new(units, places.into()).normalized())
    }
}

impl BigFraction {
    pub fn reduced(self) -> Self {
        let divisor = self.numerator.gcd(&self.denominator);
        Self { numerator: self.numerator / &divisor, denominator: self.denominator / divisor, scale: None }
    }

    fn combined(self, other: Self, operation: fn(BigInt, BigInt) -> BigInt) -> Self {
        match self.scale.zip(other.scale) {
            Some((own, others)) => {
                let scale = own.max(others);
                let numerator =
                    operation(self.numerator * ten_to(scale - own), other.numerator * ten_to(scale - others));
                Self { numerator, denominator: ten_to(scale), scale: Some(scale) }
            }
            None => Self {
                numerator: operation(self.numerator * &other.denominator, other.numerator * &self.denominator),
                denominator: self.denominator * other.denominator,
                scale: None,
            },
        }
    }
}

impl Default for Numeric {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<i128> for Numeric {
    fn from(units: i128) -> Self {
        Self::Decimal { units, scale: 0 }
    }
}

impl Ord for Numeric {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let small = || {
            let ((a, b), (c, d)) = self.small().zip(other.small())?;
            Some(a.checked_mul(d)?.cmp(&c.checked_mul(b)?))
        };
        self.aligned(other)
            .map(|(one, other, _)| one.cmp(&other))
            .or_else(small)
            .unwrap_or_else(|| self.big().combined(other.big(), |one, other| one - other).numerator.cmp(&BigInt::ZERO))
    }
}

impl PartialOrd for Numeric {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Numeric {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Numeric {}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = || {
            let big = self.big();
            let scaled = big.numerator * ten_to(QUOTIENT_PLACES as u32);
            BigDecimal::new(Rounding::HalfAwayFromZero.divide(&scaled, &big.denominator), QUOTIENT_PLACES)
        };
        f.write_str(&self.to_decimal().unwrap_or_else(rounded).to_plain_string())
    }
}

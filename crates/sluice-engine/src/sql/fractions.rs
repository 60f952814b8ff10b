//! Numerics as arrays of numerators and denominators, which is several times faster than one [`Numeric`] at a time.
//!
//! Each operation returns `None` if any row needs more than 128 bits, and the caller then goes row by row.

use polars_buffer::Buffer;
use sluice_contract::model::sql::tree::Operator;
use sluice_contract::model::sql::value::{Numeric, Rounding};

use super::vector::{Data, Reader, Vector};

/// An array of one value stands for that value in every row.
#[derive(Debug, Clone)]
pub struct Fractions {
    pub numerators: Buffer<i128>,
    /// Every denominator is positive.
    pub denominators: Buffer<i128>,
    /// The scale, if the values are decimals. Their single denominator is then ten to that power.
    pub scale: Option<u8>,
}

fn scalar(value: i128) -> Buffer<i128> {
    vec![value].into()
}

/// Applies `operation` row by row. It returns a result and an overflow flag, and any overflow makes this return `None`.
#[inline]
fn zip_checked(left: &[i128], right: &[i128], operation: impl Fn(i128, i128) -> (i128, bool)) -> Option<Buffer<i128>> {
    let (rows, left, right, mut has_overflow) =
        (left.len().max(right.len()), Reader::of(left), Reader::of(right), false);
    let result = |row| {
        let (result, overflows) = operation(*left.at(row), *right.at(row));
        has_overflow |= overflows;
        result
    };
    let results: Vec<_> = (0..rows).map(result).collect();
    (!has_overflow).then(|| results.into())
}

/// Works like `overflowing_mul`, with a fast path for operands that fit in 64 bits.
#[inline]
pub fn multiply(one: i128, other: i128) -> (i128, bool) {
    match (i64::try_from(one), i64::try_from(other)) {
        (Ok(one), Ok(other)) => (i128::from(one) * i128::from(other), false),
        _ => one.overflowing_mul(other),
    }
}

fn product(left: &Buffer<i128>, right: &Buffer<i128>) -> Option<Buffer<i128>> {
    match (&left[..], &right[..]) {
        (_, [1]) => Some(left.clone()),
        ([1], _) => Some(right.clone()),
        _ => zip_checked(left, right, multiply),
    }
}

impl Fractions {
    pub fn of_decimals(units: Buffer<i128>, scale: u8) -> Option<Self> {
        Some(Self { numerators: units, denominators: scalar(10_i128.checked_pow(scale.into())?), scale: Some(scale) })
    }

    pub fn of_integers(integers: Buffer<i128>) -> Self {
        Self { numerators: integers, denominators: scalar(1), scale: Some(0) }
    }

    pub fn of(vector: &Vector) -> Option<Self> {
        match &vector.data {
            Data::Fractions(fractions) => Some(fractions.clone()),
            Data::Numerics(values) if let [Numeric::Decimal { units, scale }] = values[..] => {
                Self::of_decimals(scalar(units), scale)
            }
            _ => None,
        }
    }

    pub fn len(&self) -> usize {
        if self.denominators.len() == 1 { self.numerators.len() } else { self.denominators.len() }
    }

    #[inline]
    pub fn at(&self, row: usize) -> Numeric {
        let numerator = *Reader::of(&self.numerators).at(row);
        match self.scale {
            Some(scale) => Numeric::Decimal { units: numerator, scale },
            None => Numeric::Quotient { numerator, denominator: *Reader::of(&self.denominators).at(row) },
        }
    }

    /// Selects rows by applying `pick` to both arrays. An array of one value stays unchanged.
    #[must_use]
    pub fn map_arrays(&self, pick: impl Fn(&Buffer<i128>) -> Buffer<i128>) -> Self {
        let pick = |array: &Buffer<i128>| if array.len() == 1 { array.clone() } else { pick(array) };
        Self { numerators: pick(&self.numerators), denominators: pick(&self.denominators), scale: self.scale }
    }

    /// Returns the numerators of `self` and `other` over a common denominator.
    pub fn common_numerators(&self, other: &Self) -> Option<[Buffer<i128>; 2]> {
        let factors = match self.scale.zip(other.scale) {
            Some((own, others)) => [others, own].map(|scale| scalar(10_i128.pow((scale - own.min(others)).into()))),
            None => [other.denominators.clone(), self.denominators.clone()],
        };
        Some([product(&self.numerators, &factors[0])?, product(&other.numerators, &factors[1])?])
    }

    /// A row whose divisor is zero gets an arbitrary value, so the caller must mark it as an error.
    pub fn apply(&self, operator: Operator, other: &Self) -> Option<Self> {
        let scales = self.scale.zip(other.scale);
        let (numerators, scale) = match operator {
            Operator::Add | Operator::Subtract => {
                let [left, right] = self.common_numerators(other)?;
                let sums = match operator {
                    Operator::Add => zip_checked(&left, &right, i128::overflowing_add),
                    _ => zip_checked(&left, &right, i128::overflowing_sub),
                };
                (sums?, scales.map(|(own, others)| own.max(others)))
            }
            Operator::Multiply => {
                (product(&self.numerators, &other.numerators)?, scales.map(|(own, others)| own + others))
            }
            Operator::Divide => return self.divided_by(other),
            _ => return None,
        };
        match scale {
            Some(scale) => Self::of_decimals(numerators, scale),
            None => Some(Self { numerators, denominators: product(&self.denominators, &other.denominators)?, scale }),
        }
    }

    fn divided_by(&self, other: &Self) -> Option<Self> {
        let [mut numerators, mut denominators] = self.common_numerators(other)?;
        if denominators.iter().fold(false, |any, divisor| any | (*divisor <= 0)) {
            numerators =
                zip_checked(
                    &numerators,
                    &denominators,
                    |one, other| if other < 0 { one.overflowing_neg() } else { (one, false) },
                )?;
            denominators =
                zip_checked(
                    &denominators,
                    &[1],
                    |divisor, one| if divisor == 0 { (one, false) } else { divisor.overflowing_abs() },
                )?;
        }
        Some(Self { numerators, denominators, scale: None })
    }

    pub fn rounded(&self, places: u8, rounding: Rounding) -> Option<Self> {
        let unit = Self::of_decimals(scalar(1), places)?;
        let [numerators, denominators] = self.common_numerators(&unit)?;
        let divide = |one: i128, other: i128| match (i64::try_from(one), i64::try_from(other)) {
            (Ok(one), Ok(other)) => (rounding.divide(&one, &other).into(), false),
            _ => (rounding.divide(&one, &other), false),
        };
        Self::of_decimals(zip_checked(&numerators, &denominators, divide)?, places)
    }

    /// The `operation` must commute with multiplication by a positive factor, as `abs` does.
    pub fn map_numerators(&self, operation: fn(i128) -> (i128, bool)) -> Option<Self> {
        Some(Self {
            numerators: zip_checked(&self.numerators, &[0], |numerator, _| operation(numerator))?,
            ..self.clone()
        })
    }
}

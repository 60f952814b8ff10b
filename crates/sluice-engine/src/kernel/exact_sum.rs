//! Sums without rounding, so that the result depends on neither the order nor the chunking of the values.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use hashbrown::HashMap;

/// A sum of terms, each an integer times a power of two. Every finite float is such a term.
#[derive(Debug, Default)]
pub struct ExactSum {
    by_exponent: HashMap<i32, MantissaSum>,
}

#[derive(Debug, Default)]
struct MantissaSum {
    quick: i128,
    overflow: BigInt,
}

/// `mantissa` times two to the power of `exponent`.
#[derive(Debug, Clone, Copy)]
pub struct Term {
    pub mantissa: i128,
    pub exponent: i32,
}

impl Term {
    pub fn of_float(finite: f64) -> Self {
        let (mantissa, exponent, sign) = bigdecimal::num_traits::Float::integer_decode(finite);
        Self { mantissa: i128::from(mantissa) * i128::from(sign), exponent: exponent.into() }
    }
}

impl FromIterator<Term> for ExactSum {
    fn from_iter<T: IntoIterator<Item = Term>>(terms: T) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, term: Term) {
        let sum = self.by_exponent.entry(term.exponent).or_default();
        match sum.quick.checked_add(term.mantissa) {
            Some(quick) => sum.quick = quick,
            None => sum.overflow += term.mantissa,
        }
    }

    pub fn add_square(&mut self, term: Term) {
        let exponent = term.exponent * 2;
        match term.mantissa.checked_pow(2) {
            Some(mantissa) => self.add(Term { mantissa, exponent }),
            None => self.by_exponent.entry(exponent).or_default().overflow += BigInt::from(term.mantissa).pow(2),
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (exponent, sum) in other.by_exponent {
            self.by_exponent.entry(exponent).or_default().overflow += sum.overflow + sum.quick;
        }
    }

    pub fn total(&self) -> BigDecimal {
        let value = |(exponent, sum): (&i32, &MantissaSum)| {
            let (whole, power) = (&sum.overflow + sum.quick, exponent.unsigned_abs());
            // 2^-n is 5^n / 10^n.
            if *exponent >= 0 {
                BigDecimal::from(whole << power)
            } else {
                BigDecimal::new(whole * BigInt::from(5).pow(power), power.into())
            }
        };
        self.by_exponent.iter().map(value).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_terms_survive_beside_large_ones() {
        let mut sum = ExactSum::default();
        [1e100, 0.25, -1e100, 0.5].into_iter().for_each(|value| sum.add(Term::of_float(value)));
        assert_eq!(sum.total(), "0.75".parse::<BigDecimal>().unwrap());
    }

    #[test]
    fn integers_do_not_overflow() {
        let mut sum = ExactSum::default();
        (0..3).for_each(|_| sum.add(Term { mantissa: i128::MAX, exponent: 0 }));
        assert_eq!(sum.total(), BigDecimal::from(i128::MAX) * 3);
    }
}

//! Arithmetic and mathematical functions.

use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::tree::{Math, Operator};
use sluice_contract::model::sql::value::SqlError::{DivisionByZero, InvalidArgument, NotANumber, Overflow};
use sluice_contract::model::sql::value::cast::{numeric_to_double, to_float};
use sluice_contract::model::sql::value::{Numeric, Rounding, SqlResult};

use super::fractions::{Fractions, multiply};
use super::strict::{Element, StrictCall};
use super::vector::{Data, Reader, Vector};

#[inline]
fn binary<T: Element>(
    strict: StrictCall,
    read: fn(&Vector) -> Reader<T>,
    operation: impl Fn(&T, &T) -> SqlResult<T>,
) -> Vector {
    let (left, right) = (read(&strict.args[0]), read(&strict.args[1]));
    strict.map(|row| operation(left.at(row), right.at(row)))
}

#[inline]
fn unary<T: Element>(
    strict: StrictCall,
    read: fn(&Vector) -> Reader<T>,
    operation: impl Fn(&T) -> SqlResult<T>,
) -> Vector {
    let operand = read(&strict.args[0]);
    strict.map(|row| operation(operand.at(row)))
}

#[inline]
fn binary_numeric(strict: StrictCall, operation: impl Fn(&Numeric, &Numeric) -> SqlResult<Numeric>) -> Vector {
    let args = strict.args;
    strict.map(|row| operation(&args[0].numeric(row), &args[1].numeric(row)))
}

pub fn arithmetic(operator: Operator, strict: StrictCall) -> Vector {
    use Operator::{Add, BitAnd, BitOr, BitXor, Divide, Multiply, Remainder, Subtract};
    let (integers, floats) = (Vector::integers, Vector::floats);
    if let Some((left, right)) = Fractions::of(&strict.args[0]).zip(Fractions::of(&strict.args[1]))
        && let Some(result) = left.apply(operator, &right)
    {
        let divisors = Reader::of(&right.numerators);
        let by_zero = (0..if operator == Divide { strict.rows } else { 0 }).filter(|row| *divisors.at(*row) == 0);
        let failures = by_zero.map(|row| (row, DivisionByZero)).collect();
        return strict.finish(Data::Fractions(result), failures);
    }
    match (strict.ty, operator) {
        (Type::Integer, Add) => binary(strict, integers, |a, b| a.checked_add(*b).ok_or(Overflow)),
        (Type::Integer, Subtract) => binary(strict, integers, |a, b| a.checked_sub(*b).ok_or(Overflow)),
        (Type::Integer, Multiply) => binary(strict, integers, |a, b| match multiply(*a, *b) {
            (product, false) => Ok(product),
            _ => Err(Overflow),
        }),
        (Type::Integer, Remainder) => binary(strict, integers, |a, b| integer_remainder(*a, *b)),
        (Type::Integer, BitAnd) => binary(strict, integers, |a, b| Ok(a & b)),
        (Type::Integer, BitOr) => binary(strict, integers, |a, b| Ok(a | b)),
        (Type::Integer, BitXor) => binary(strict, integers, |a, b| Ok(a ^ b)),
        (Type::Numeric, Add) => binary_numeric(strict, Numeric::plus),
        (Type::Numeric, Subtract) => binary_numeric(strict, Numeric::minus),
        (Type::Numeric, Multiply) => binary_numeric(strict, Numeric::times),
        (Type::Numeric, Divide) => binary_numeric(strict, Numeric::divided_by),
        (Type::Numeric, Remainder) => binary_numeric(strict, Numeric::remainder),
        (Type::Interval, Add) => binary(strict, Vector::intervals, |a, b| a.plus(*b)),
        (Type::Interval, Subtract) => binary(strict, Vector::intervals, |a, b| a.plus(b.negated()?)),
        (Type::Double, Add) => binary(strict, floats, |a, b| float_arithmetic(Add, *a, *b)),
        (Type::Double, Subtract) => binary(strict, floats, |a, b| float_arithmetic(Subtract, *a, *b)),
        (Type::Double, Multiply) => binary(strict, floats, |a, b| float_arithmetic(Multiply, *a, *b)),
        (ty, _) => binary(strict, floats, |a, b| to_float(float_arithmetic(operator, *a, *b)?, ty)),
    }
}

#[inline]
fn integer_remainder(dividend: i128, divisor: i128) -> SqlResult<i128> {
    match (i64::try_from(dividend), i64::try_from(divisor)) {
        (_, Ok(0)) => Err(DivisionByZero),
        (Ok(dividend), Ok(divisor)) => Ok(dividend.wrapping_rem(divisor).into()),
        _ => Ok(dividend.wrapping_rem(divisor)),
    }
}

/// As in PostgreSQL, a result must not become infinite or zero where the true one is neither.
#[inline(always)]
pub fn float_arithmetic(operator: Operator, left: f64, right: f64) -> SqlResult<f64> {
    let result = match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide | Operator::Remainder if right == 0.0 => return Err(DivisionByZero),
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
        Operator::BitAnd | Operator::BitOr | Operator::BitXor => unreachable!("floats have no operators on bits"),
    };
    if result.is_normal() {
        return Ok(result);
    }
    let may_underflow = matches!(operator, Operator::Multiply | Operator::Divide) && left != 0.0 && right != 0.0;
    check_float_range(result, left.is_finite() && right.is_finite(), may_underflow)
}

/// Turns NaN, and an overflow or underflow from finite inputs, into an error.
#[inline]
fn check_float_range(result: f64, inputs_are_finite: bool, cannot_be_zero: bool) -> SqlResult<f64> {
    match result {
        nan if nan.is_nan() => Err(NotANumber),
        _ if inputs_are_finite && (result.is_infinite() || result == 0.0 && cannot_be_zero) => Err(Overflow),
        _ => Ok(result),
    }
}

pub fn math(function: Math, strict: StrictCall) -> Vector {
    let floats = Vector::floats;
    if let Some(result) = fraction_math(function, strict.args) {
        return strict.with_data(Data::Fractions(result));
    }
    match (strict.ty, function, strict.args) {
        (Type::Integer, Math::Negate, _) => unary(strict, Vector::integers, |a| a.checked_neg().ok_or(Overflow)),
        (Type::Integer, Math::Abs, _) => unary(strict, Vector::integers, |a| a.checked_abs().ok_or(Overflow)),
        (Type::Interval, ..) => unary(strict, Vector::intervals, |a| {
            if function == Math::Negate || a.span() < 0 { a.negated() } else { Ok(*a) }
        }),
        (Type::Numeric, Math::Round(rounding), [number, places]) => {
            let places = places.integers();
            strict.map(|row| number.numeric(row).rounded(clamp_places(*places.at(row)), rounding))
        }
        (_, Math::Round(rounding), [number, places]) => {
            let (number, places) = (number.floats(), places.integers());
            strict.map(|row| round_float(*number.at(row), clamp_places(*places.at(row)), rounding))
        }
        (Type::Numeric, Math::Power, _) => binary_numeric(strict, numeric_power),
        (Type::Numeric, Math::Log, _) => binary_numeric(strict, |base, number| {
            approximate_numeric(float_arithmetic(Operator::Divide, natural_log(number)?, natural_log(base)?)?)
        }),
        (Type::Numeric, _, args) => strict.map(|row| numeric_math(function, &args[0].numeric(row))),
        (_, Math::Power, _) => binary(strict, floats, |base, exponent| float_power(*base, *exponent)),
        (_, Math::Log, _) => binary(strict, floats, |base, number| {
            let log = float_arithmetic(Operator::Divide, float_math(Math::Ln, *number)?, float_math(Math::Ln, *base)?)?;
            Ok(approximate_numeric(log)?.to_f64())
        }),
        (_, Math::Negate, _) => unary(strict, floats, |number| check_float_range(-number, false, false)),
        (_, Math::Abs, _) => unary(strict, floats, |number| check_float_range(number.abs(), false, false)),
        _ => unary(strict, floats, |number| float_math(function, *number)),
    }
}

/// Applies the function to a whole array of fractions. Returns `None` if the caller must go row by row.
fn fraction_math(function: Math, args: &[Vector]) -> Option<Fractions> {
    let operand = Fractions::of(&args[0])?;
    match (function, args.get(1)) {
        (Math::Negate, _) => operand.map_numerators(i128::overflowing_neg),
        (Math::Abs, _) => operand.map_numerators(i128::overflowing_abs),
        (Math::Round(rounding), None) => operand.rounded(0, rounding),
        (Math::Round(rounding), Some(places)) if places.len() == 1 => {
            operand.rounded((*places.integers().at(0)).try_into().ok()?, rounding)
        }
        _ => None,
    }
}

fn clamp_places(places: i128) -> i64 {
    places.clamp(i32::MIN.into(), i32::MAX.into()) as i64
}

/// Converts a result that was computed in floats to a numeric, keeping only the reliable digits.
pub fn approximate_numeric(result: f64) -> SqlResult<Numeric> {
    Numeric::of_float(result, f64::DIGITS as usize)
}

/// Near 1, the logarithm is computed from the exact difference from 1, which preserves the significant digits.
fn natural_log(number: &Numeric) -> SqlResult<f64> {
    let float = numeric_to_double(number)?;
    if (0.5..2.0).contains(&float) {
        Ok(number.minus(&1.into())?.to_f64().ln_1p())
    } else {
        float_math(Math::Ln, float)
    }
}

fn numeric_math(function: Math, number: &Numeric) -> SqlResult<Numeric> {
    match function {
        Math::Negate => number.negated(),
        Math::Abs if number.sign().is_lt() => number.negated(),
        Math::Abs => Ok(number.clone()),
        Math::Sign => Ok(i128::from(number.sign() as i8).into()),
        Math::Round(rounding) => number.rounded(0, rounding),
        Math::Ln => approximate_numeric(natural_log(number)?),
        _ => approximate_numeric(float_math(function, numeric_to_double(number)?)?),
    }
}

#[inline]
fn float_math(function: Math, number: f64) -> SqlResult<f64> {
    let result = match function {
        Math::Sign if number == 0.0 => 0.0,
        Math::Sign => number.signum(),
        // Unlike a numeric, a float at a half goes to the even neighbour in PostgreSQL.
        Math::Round(Rounding::HalfAwayFromZero) => number.round_ties_even(),
        Math::Round(rounding) => round_to_integer(number, rounding),
        Math::Sqrt if number < 0.0 => return Err(InvalidArgument),
        Math::Sqrt => number.sqrt(),
        Math::Cbrt => number.cbrt(),
        Math::Exp => number.exp(),
        Math::Ln | Math::Log10 | Math::Log2 if number <= 0.0 => return Err(InvalidArgument),
        Math::Ln => number.ln(),
        Math::Log10 => number.log10(),
        Math::Log2 => number.log2(),
        Math::Negate | Math::Abs | Math::Log | Math::Power => unreachable!("it has a loop of its own"),
    };
    check_float_range(result, number.is_finite(), function == Math::Exp)
}

#[inline]
fn round_to_integer(number: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::HalfAwayFromZero => number.round(),
        Rounding::TowardZero => number.trunc(),
        Rounding::Floor => number.floor(),
        Rounding::Ceiling => number.ceil(),
    }
}

/// PostgreSQL rounds only numerics to decimal places, so this rounds the float as if it were cast to numeric.
#[inline]
fn round_float(number: f64, places: i64, rounding: Rounding) -> SqlResult<f64> {
    const POWERS_OF_TEN: [f64; 13] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12];
    // Converting to decimal digits is slow, and only a value near the boundary between two results needs it.
    if let Some(power) = usize::try_from(places).ok().and_then(|places| POWERS_OF_TEN.get(places)) {
        let scaled = number * power;
        let margin = scaled.abs() * 1e-13;
        // Adding a half and truncating is as good as rounding here, and avoids a function call.
        if scaled.abs() >= 1e15 || (scaled + 0.5_f64.copysign(scaled)) as i64 as f64 / power == number {
            return Ok(number);
        }
        let whole = round_to_integer(scaled - margin, rounding);
        if whole == round_to_integer(scaled + margin, rounding) {
            return Ok(whole / power);
        }
    }
    numeric_to_double(&approximate_numeric(number)?.rounded(places, rounding)?)
}

fn float_power(base: f64, exponent: f64) -> SqlResult<f64> {
    if base == 0.0 && exponent < 0.0 || base < 0.0 && exponent.floor() != exponent {
        return Err(InvalidArgument);
    }
    check_float_range(base.powf(exponent), base.is_finite() && exponent.is_finite(), base != 0.0)
}

/// A whole exponent gives the exact power, unless that has hundreds of digits.
fn numeric_power(base: &Numeric, exponent: &Numeric) -> SqlResult<Numeric> {
    let whole = exponent.to_units(0, Rounding::TowardZero).ok().filter(|whole| *exponent == (*whole).into());
    match whole.and_then(|whole| base.to_power(whole.unsigned_abs().try_into().ok()?)) {
        Some(power) if exponent.sign().is_ge() => Ok(power),
        Some(power) => Numeric::from(1).divided_by(&power),
        None if base.sign().is_gt() && (0.99..1.01).contains(&base.to_f64()) => {
            approximate_numeric(float_math(Math::Exp, natural_log(base)? * numeric_to_double(exponent)?)?)
        }
        None => approximate_numeric(float_power(numeric_to_double(base)?, numeric_to_double(exponent)?)?),
    }
}

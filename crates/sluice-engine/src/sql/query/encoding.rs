//! Encodes values as bytes, for keys and for the temporary files of one run.

use bigdecimal::num_bigint::{BigInt, Sign};
use num_integer::Integer;
use sluice_contract::model::sql::value::{BigFraction, Interval, Numeric, SqlError, SqlResult, Value};

use crate::values::keys::float_bits;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INTEGER: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
const INTERVAL: u8 = 6;
const DECIMAL: u8 = 7;
const FRACTION: u8 = 8;
const ERROR: u8 = 9;

/// Writes a length byte and then the significant bytes of the zigzag-encoded number.
#[inline]
fn write_integer(number: i128, bytes: &mut Vec<u8>) {
    let zigzag = ((number << 1) ^ (number >> 127)).cast_unsigned();
    let length = (u128::BITS - zigzag.leading_zeros()).div_ceil(8) as usize;
    bytes.push(length as u8);
    bytes.extend_from_slice(&zigzag.to_le_bytes());
    bytes.truncate(bytes.len() - (size_of::<u128>() - length));
}

fn write_bytes(content: &[u8], bytes: &mut Vec<u8>) {
    write_integer(content.len() as i128, bytes);
    bytes.extend_from_slice(content);
}

/// Writes a value or an error so that [`read`] returns it exactly.
#[inline]
pub fn write(cell: &SqlResult<Value>, bytes: &mut Vec<u8>) {
    match cell {
        Err(error) => bytes.extend([ERROR, *error as u8]),
        Ok(value) => write_value(value, bytes),
    }
}

#[inline]
pub fn write_value(value: &Value, bytes: &mut Vec<u8>) {
    match value {
        Value::Null => bytes.push(NULL),
        Value::Boolean(truth) => bytes.push(if *truth { TRUE } else { FALSE }),
        Value::Integer(number) => {
            bytes.push(INTEGER);
            write_integer(*number, bytes);
        }
        Value::Float(number) => {
            bytes.push(FLOAT);
            bytes.extend(number.to_le_bytes());
        }
        Value::Text(text) => {
            bytes.push(TEXT);
            write_bytes(text.as_bytes(), bytes);
        }
        Value::Interval(Interval { months, days, nanos }) => {
            bytes.push(INTERVAL);
            [i128::from(*months), i128::from(*days), *nanos].into_iter().for_each(|field| write_integer(field, bytes));
        }
        Value::Numeric(Numeric::Decimal { units, scale }) => {
            bytes.extend([DECIMAL, *scale]);
            write_integer(*units, bytes);
        }
        Value::Numeric(number) => {
            let big = number.big();
            bytes.push(FRACTION);
            write_integer(big.scale.map_or(-1, i128::from), bytes);
            [big.numerator, big.denominator].iter().for_each(|part| write_bytes(&part.to_signed_bytes_le(), bytes));
        }
    }
}

/// Equal values get the same bytes, as 1.0 and 1.00 do, and no value's bytes begin with another's.
#[inline]
pub fn write_key(value: &Value, bytes: &mut Vec<u8>) {
    match value {
        Value::Float(number) => write_value(&Value::Float(number + 0.0), bytes),
        Value::Interval(interval) => write_value(&Value::Integer(interval.span()), bytes),
        Value::Numeric(number) => {
            let narrow = number.small().and_then(|(one, other)| i64::try_from(one).ok().zip(i64::try_from(other).ok()));
            let reduced = match narrow.filter(|(numerator, _)| *numerator > i64::MIN) {
                Some((one, other)) => {
                    let divisor = one.gcd(&other);
                    Numeric::Quotient { numerator: (one / divisor).into(), denominator: (other / divisor).into() }
                }
                None => Numeric::of_fraction(number.big().reduced()).expect("reducing makes no number longer"),
            };
            match reduced.small() {
                Some((numerator, denominator)) => {
                    bytes.push(DECIMAL);
                    [numerator, denominator].into_iter().for_each(|part| write_integer(part, bytes));
                }
                None => write_value(&Value::Numeric(reduced), bytes),
            }
        }
        other => write_value(other, bytes),
    }
}

/// Writes bytes that sort as the values do. Numerics that differ only beyond 60 decimal places count as equal.
pub fn write_sort_key(value: &Value, bytes: &mut Vec<u8>) {
    const PLACES: u32 = 60;
    let mut integer = |number: i128| bytes.extend((number ^ i128::MIN).to_be_bytes());
    match value {
        Value::Null => {}
        Value::Boolean(truth) => integer((*truth).into()),
        Value::Integer(number) => integer(*number),
        Value::Interval(interval) => integer(interval.span()),
        Value::Float(number) => integer(float_bits(*number).into()),
        // A zero byte within the text is escaped, so that the end sorts before anything that could follow.
        Value::Text(text) => {
            bytes.extend(text.bytes().flat_map(|byte| [Some(byte), (byte == 0).then_some(0xFF)]).flatten());
            bytes.extend([0, 0]);
        }
        Value::Numeric(number) => {
            let big = number.big();
            let (sign, digits) = (big.numerator * BigInt::from(10).pow(PLACES) / big.denominator).to_bytes_be();
            let (flip, length) =
                if sign == Sign::Minus { (0xFF, -(digits.len() as i32)) } else { (0, digits.len() as i32) };
            bytes.extend((length ^ i32::MIN).to_be_bytes());
            bytes.extend(digits.into_iter().map(|byte| byte ^ flip));
        }
    }
}

fn take<'b>(bytes: &mut &'b [u8], count: usize) -> &'b [u8] {
    bytes.split_off(..count).expect("the run wrote these bytes itself")
}

fn read_integer(bytes: &mut &[u8]) -> i128 {
    let (length, mut all) = (usize::from(take(bytes, 1)[0]), [0; size_of::<u128>()]);
    all[..length].copy_from_slice(take(bytes, length));
    let zigzag = u128::from_le_bytes(all);
    (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed()
}

fn read_bytes<'b>(bytes: &mut &'b [u8]) -> &'b [u8] {
    let length = read_integer(bytes) as usize;
    take(bytes, length)
}

/// Takes the first cell off `bytes`.
pub fn read<'b>(bytes: &mut &'b [u8]) -> SqlResult<Value<'b>> {
    Ok(match take(bytes, 1)[0] {
        NULL => Value::Null,
        tag @ (FALSE | TRUE) => Value::Boolean(tag == TRUE),
        INTEGER => Value::Integer(read_integer(bytes)),
        FLOAT => Value::Float(f64::from_le_bytes(take(bytes, 8).try_into().expect("eight bytes were taken"))),
        TEXT => Value::Text(str::from_utf8(read_bytes(bytes)).expect("it was text when it was written").into()),
        INTERVAL => Value::Interval(Interval::new(read_integer(bytes), read_integer(bytes), read_integer(bytes))?),
        DECIMAL => Value::Numeric(Numeric::Decimal { scale: take(bytes, 1)[0], units: read_integer(bytes) }),
        FRACTION => Value::Numeric(Numeric::of_fraction(BigFraction {
            scale: read_integer(bytes).try_into().ok(),
            numerator: BigInt::from_signed_bytes_le(read_bytes(bytes)),
            denominator: BigInt::from_signed_bytes_le(read_bytes(bytes)),
        })?),
        _ => return Err(SqlError::ALL[usize::from(take(bytes, 1)[0])]),
    })
}

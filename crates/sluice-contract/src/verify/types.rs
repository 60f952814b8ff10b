//! The types of expressions, by Spark SQL's rules, since Invaract's types are Spark's.

use sqlparser::ast::BinaryOperator;

use super::job::Column;
use crate::model::ColumnType::{self, *};
use crate::model::Zone;

pub const INTEGER: ColumnType = Integer { signed: true, bits: 32 };
pub const TIMESTAMP: ColumnType = Datetime { unit: None, zone: Zone::Any };

pub fn name(kind: &ColumnType) -> std::string::String {
    match kind {
        Integer { signed: true, bits: bits @ (8 | 16 | 32 | 64) } => {
            ["byte", "short", "integer", "long"][bits.ilog2() as usize - 3].to_owned()
        }
        Float { bits: 32 } => "float".to_owned(),
        Float { .. } => "double".to_owned(),
        Decimal { precision: Some(precision), scale: Some(scale) } => format!("decimal({precision},{scale})"),
        Datetime { .. } => "timestamp".to_owned(),
        List(Some(item)) => format!("array<{}>", name(item)),
        other => other.to_string().to_lowercase(),
    }
}

/// Returns the precision and scale that hold every value of an integer or decimal type.
pub fn digits(kind: &ColumnType) -> Option<(i32, i32)> {
    match kind {
        Integer { bits, .. } => Some((*[3, 5, 10, 20].get(bits.ilog2() as usize - 3)?, 0)),
        Decimal { precision, scale } => Some(((*precision)?.into(), (*scale)?.into())),
        _ => None,
    }
}

/// Creates a decimal type. If the precision exceeds 38, the scale is reduced, but not below six.
pub fn decimal(precision: i32, scale: i32) -> ColumnType {
    let scale = if precision > 38 { (38 - (precision - scale)).max(scale.min(6)) } else { scale };
    Decimal { precision: Some(precision.clamp(1, 38) as u8), scale: Some(scale.clamp(0, 38) as u8) }
}

pub fn of_number(text: &str) -> Option<ColumnType> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let length = (whole.trim_start_matches('0').len() + fraction.len()) as i32;
    Some(match () {
        () if text.parse::<i32>().is_ok() => INTEGER,
        () if text.parse::<i64>().is_ok() => ColumnType::INT64,
        () if text.contains(['e', 'E']) => ColumnType::FLOAT64,
        () => Some(decimal(length, fraction.len() as i32)).filter(|_| length <= 38)?,
    })
}

fn wider(one: &ColumnType, other: &ColumnType) -> Option<ColumnType> {
    Some(match (one, other) {
        (Null, kind) | (kind, Null) => kind.clone(),
        _ if one == other => one.clone(),
        (Integer { bits, .. }, Integer { bits: more, .. }) => Integer { signed: true, bits: *bits.max(more) },
        (Float { .. }, kind) | (kind, Float { .. }) if kind.is_numeric() => ColumnType::FLOAT64,
        (Date | Datetime { .. }, Date | Datetime { .. }) => TIMESTAMP,
        _ if one.is_text() && other.is_text() => String,
        _ => {
            let ((precision, scale), (other_precision, other_scale)) = (digits(one)?, digits(other)?);
            decimal(
                (precision - scale).max(other_precision - other_scale) + scale.max(other_scale),
                scale.max(other_scale),
            )
        }
    })
}

pub fn common(choices: &[Column]) -> Option<ColumnType> {
    choices.iter().try_fold(Null, |so_far, choice| wider(&so_far, choice.kind.as_ref()?))
}

/// Returns the type of an arithmetic operation. Combined with a decimal, an integer constant has only the precision of
/// its own digits, which `lengths` gives.
pub fn arithmetic(
    operator: &BinaryOperator,
    [one, other]: [&ColumnType; 2],
    lengths: [Option<i32>; 2],
) -> Option<ColumnType> {
    use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
    let has_decimal = [one, other].iter().any(|kind| matches!(kind, Decimal { .. }));
    match (one, operator, other) {
        (Date, Plus | Minus, Integer { .. }) | (Integer { .. }, Plus, Date) => Some(Date),
        (Datetime { .. }, Plus | Minus, Duration { .. }) => Some(one.clone()),
        _ if !one.is_numeric() || !other.is_numeric() => None,
        (Float { .. }, ..) | (.., Float { .. }) if has_decimal => Some(ColumnType::FLOAT64),
        (_, Divide, _) if !has_decimal => Some(ColumnType::FLOAT64),
        _ if !has_decimal => wider(one, other),
        _ => {
            let of = |kind, length: Option<i32>| length.map(|length| (length, 0)).or(digits(kind));
            let ((p1, s1), (p2, s2)) = (of(one, lengths[0])?, of(other, lengths[1])?);
            Some(match operator {
                Multiply => decimal(p1 + p2 + 1, s1 + s2),
                Divide => decimal(p1 - s1 + s2 + (s1 + p2 + 1).max(6), (s1 + p2 + 1).max(6)),
                Modulo => decimal((p1 - s1).min(p2 - s2) + s1.max(s2), s1.max(s2)),
                _ => decimal((p1 - s1).max(p2 - s2) + s1.max(s2) + 1, s1.max(s2)),
            })
        }
    }
}

/// Returns the result type of `sum`, `avg`, `round` with `places`, `floor` or `ceil`.
pub fn of_function(function: &str, kind: &ColumnType, places: Option<i32>) -> Option<ColumnType> {
    let bounded = |precision: i32, scale: i32| decimal(precision.min(38), scale.min(38));
    Some(match (function, kind, digits(kind).filter(|_| matches!(kind, Decimal { .. }))) {
        ("sum", _, Some((precision, scale))) => bounded(precision + 10, scale),
        ("avg", _, Some((precision, scale))) => bounded(precision + 4, scale + 4),
        ("round", _, Some((precision, scale))) => {
            let new_scale = scale.min(places.filter(|places| *places >= 0)?);
            bounded(precision - scale + 1 + new_scale, new_scale)
        }
        (_, _, Some((precision, scale))) => bounded(precision - scale + i32::from(scale > 0), 0),
        (_, Decimal { .. }, None) => return None,
        _ if !kind.is_numeric() => return None,
        ("round", ..) => kind.clone(),
        ("avg", ..) | ("sum", Float { .. }, _) => ColumnType::FLOAT64,
        _ => ColumnType::INT64,
    })
}

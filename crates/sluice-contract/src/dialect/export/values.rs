//! Converts a rule's values to the values of an exported document.

use bigdecimal::BigDecimal;
use serde_json::Value;

use super::ExportResult;
use crate::dialect::shared::keywords::exact_json;
use crate::dialect::syntax::write::bare;
use crate::model::{ColumnType, Literal, Number, Scalar};

pub fn number(value: &BigDecimal) -> Value {
    let literal = Literal::of_number(value);
    exact_json(&literal).unwrap_or_else(|| bare(&literal.text))
}

/// Converts a literal to an unambiguous form of what it means in a column of the given type.
pub fn normalized_literal(literal: &Literal, kind: Option<&ColumnType>) -> ExportResult<Literal> {
    match (&literal.scalar, literal.as_text(), kind) {
        (Scalar::Text, ..) => Ok(literal.clone()),
        (_, Some(text), Some(kind)) if kind.is_text() => Ok(Literal::of_text(text)),
        (Scalar::Boolean(_), Some(text), None) => {
            Err(format!("`{text}` could be text or a boolean; declare the column's type"))
        }
        (Scalar::Boolean(truth), ..) => Ok(Literal::new(Scalar::Boolean(*truth), truth.to_string())),
        (Scalar::Number(number), ..) => Ok(number.exact().map_or_else(|| literal.clone(), Literal::of_number)),
        (Scalar::Null, ..) => Ok(literal.clone()),
    }
}

pub fn value(literal: &Literal, kind: Option<&ColumnType>) -> ExportResult<Value> {
    let literal = normalized_literal(literal, kind)?;
    Ok(match literal.number() {
        Some(Number::NonFinite(value)) if value.is_nan() => bare(".nan"),
        Some(Number::NonFinite(value)) => bare(if *value < 0.0 { "-.inf" } else { ".inf" }),
        Some(Number::Integer(exact) | Number::Fraction(exact)) => number(exact),
        None => literal.to_json(),
    })
}

//! Three-valued logic, with errors as a fourth value.

use polars_arrow::bitmap::Bitmap;
use polars_buffer::Buffer;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::value::{SqlError, Value};

use super::strict::first_errors;
use super::vector::{Builder, Data, Vector};

/// Computes `OR` if `deciding` is true, and otherwise `AND`. A term that equals `deciding` decides the result, even if
/// other terms have errors.
pub fn and_or(terms: &[Vector], rows: usize, deciding: bool) -> Vector {
    let (mut is_decided, mut all_known) = (Bitmap::new_zeroed(rows), Bitmap::new_with_value(true, rows));
    for term in terms {
        let (true_rows, known) = (term.true_rows(rows), term.present(rows));
        is_decided = &is_decided | &(if deciding { true_rows } else { &known ^ &true_rows });
        all_known = &all_known & &known;
    }
    let errors = first_errors(terms, rows).map(|mut errors| {
        is_decided.true_idx_iter().for_each(|row| errors[row] = None);
        errors
    });
    Vector {
        valid: Some(&is_decided | &all_known).filter(|valid| valid.unset_bits() > 0),
        data: Data::Booleans(if deciding { is_decided } else { !&is_decided }),
        errors: errors.filter(|errors| errors.iter().any(Option::is_some)).map(Buffer::from),
    }
}

/// Wraps the `results` of a test that is never null, such as `IS NULL`. The operands' errors still propagate.
pub fn never_unknown(operands: &[Vector], results: Bitmap) -> Vector {
    let errors = first_errors(operands, results.len());
    let valid = errors.as_ref().map(|errors| errors.iter().map(Option::is_none).collect());
    Vector { data: Data::Booleans(results), valid, errors: errors.map(Buffer::from) }
}

/// Tests whether the operand is NaN. The result is negated if `wanted` is false.
pub fn is_nan(operand: &Vector, wanted: bool) -> Vector {
    let mut results = Builder::of(Type::Boolean);
    for row in 0..operand.len() {
        results.push(match operand.get(row) {
            Err(SqlError::NotANumber) => Ok(Value::Boolean(wanted)),
            Ok(Value::Float(number)) => Ok(Value::Boolean(number.is_nan() == wanted)),
            null_or_error => null_or_error,
        });
    }
    results.finish()
}

//! Casts. The common ones have a specialized loop, which gives the same results as [`cast::cast`].

use std::fmt::Write;

use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::value::cast::{self, Modifier};
use sluice_contract::model::sql::value::{Rounding, SqlError, Value};

use super::fractions::Fractions;
use super::strict::StrictCall;
use super::vector::{Data, Vector};

pub fn convert(modifier: Modifier, is_try: bool, strict: StrictCall) -> Vector {
    let (operand, from, to) = (&strict.args[0], strict.type_of(0), strict.ty);
    match (from, to, &operand.data) {
        _ if is_try => cast_each_value(modifier, is_try, strict),
        (Type::Integer, Type::Integer, _) => {
            let integers = operand.integers();
            strict.map(|row| modifier.within_range(*integers.at(row)))
        }
        (Type::Real | Type::Double, Type::Integer, _) => {
            let floats = operand.floats();
            strict.map(|row| modifier.within_range(cast::float_to_integer(*floats.at(row))?))
        }
        (Type::Numeric, Type::Integer, Data::Fractions(fractions))
            if let Some(whole) = fractions.rounded(0, Rounding::HalfAwayFromZero) =>
        {
            strict.map(|row| modifier.within_range(whole.numerators[row]))
        }
        _ if modifier != Modifier::None => cast_each_value(modifier, is_try, strict),
        (Type::Integer, Type::Numeric, Data::Integers(integers)) => {
            strict.with_data(Data::Fractions(Fractions::of_integers(integers.clone())))
        }
        (Type::Integer, Type::Double, _) => {
            let integers = operand.integers();
            strict.map(|row| Ok(cast::integer_to_double(*integers.at(row))))
        }
        (Type::Integer, Type::Text, _) => {
            let integers = operand.integers();
            strict.write_texts(|row, text| {
                let number = *integers.at(row);
                // Formatting an `i64` is several times faster than formatting an `i128`.
                let written = match i64::try_from(number) {
                    Ok(narrow) => write!(text, "{narrow}"),
                    Err(_) => write!(text, "{number}"),
                };
                written.or(Err(SqlError::InvalidCast))
            })
        }
        (Type::Numeric, Type::Double, _) => strict.map(|row| cast::numeric_to_double(&operand.numeric(row))),
        _ if from.is_dated() && to.is_dated() => {
            let ticks = operand.integers();
            strict.map(|row| cast::convert_temporal(*ticks.at(row), from, to))
        }
        _ => cast_each_value(modifier, is_try, strict),
    }
}

fn cast_each_value(modifier: Modifier, is_try: bool, strict: StrictCall) -> Vector {
    let (operand, from, to) = (&strict.args[0], strict.type_of(0), strict.ty);
    strict.map_values(|row| match cast::cast(operand.value(row), from, to, modifier) {
        Ok(Value::Float(nan)) if nan.is_nan() => Err(SqlError::NotANumber),
        Err(_) if is_try => Ok(Value::Null),
        converted => converted,
    })
}

//! The signatures of operators and functions, and overload resolution among them.

use std::fmt::Display;

use super::{BindResult, coerce, excerpt};
use crate::model::Tz;
use crate::model::sql::Type::{self, Boolean, Date, Double, Integer, Interval, Numeric, Real, Text, Time, Timestamp};
use crate::model::sql::problem;
use crate::model::sql::tree::{Expr, Function, Kind, Math, Operator, Temporal, TextFunction};
use crate::model::sql::value::Rounding;

/// A placeholder for a timestamp in any zone.
const ZONED: Type = Type::TimestampTz(Tz::UTC);

#[derive(Clone)]
pub struct Signature {
    parameter_types: Vec<Type>,
    return_type: Type,
    function: Function,
}

pub fn signature(parameter_types: &[Type], return_type: Type, function: Function) -> Signature {
    Signature { parameter_types: parameter_types.to_vec(), return_type, function }
}

/// Returns one signature for each of `types`, with `arity` arguments and a result of that type.
fn uniform(types: &[Type], arity: usize, function: &Function) -> Vec<Signature> {
    types.iter().map(|ty| signature(&vec![*ty; arity], *ty, function.clone())).collect()
}

fn temporal(parameter_types: [Type; 2], return_type: Type, function: Temporal) -> Signature {
    signature(&parameter_types, return_type, Function::Temporal(function))
}

pub fn of_operator(operator: Operator) -> Vec<Signature> {
    let on = |types: &[Type]| uniform(types, 2, &Function::Arithmetic(operator));
    let moved = [Timestamp, ZONED, Time].map(|ty| temporal([ty, Interval], ty, Temporal::AddInterval));
    let added_days = temporal([Date, Integer], Date, Temporal::AddDays);
    match operator {
        Operator::Add => [
            &on(&[Integer, Numeric, Double, Real, Interval])[..],
            &[added_days, temporal([Date, Time], Timestamp, Temporal::AddTimeOfDay)],
            &moved,
        ]
        .concat(),
        Operator::Subtract => [
            &on(&[Integer, Numeric, Double, Real, Interval])[..],
            &[temporal([Date, Date], Integer, Temporal::DaysBetween), added_days],
            &[Timestamp, ZONED, Time].map(|ty| temporal([ty, ty], Interval, Temporal::Difference)),
            &moved,
        ]
        .concat(),
        Operator::Multiply => [
            &on(&[Integer, Numeric, Double, Real])[..],
            &[temporal([Interval, Double], Interval, Temporal::MultiplyInterval)],
        ]
        .concat(),
        Operator::Divide => [
            &on(&[Numeric, Double, Real])[..],
            &[temporal([Interval, Double], Interval, Temporal::DivideInterval)],
            &[temporal([Interval, Interval], Numeric, Temporal::IntervalRatio)],
        ]
        .concat(),
        Operator::Remainder => on(&[Integer, Numeric, Double]),
        Operator::BitAnd | Operator::BitOr | Operator::BitXor => on(&[Integer]),
    }
}

pub fn of_negation() -> Vec<Signature> {
    uniform(&[Integer, Numeric, Double, Real, Interval], 1, &Function::Math(Math::Negate))
}

/// Returns the signatures of a function. PostgreSQL converts an integer to a double in preference to a numeric, so the
/// double's signature comes first.
pub fn of_function(name: &str) -> Vec<Signature> {
    use TextFunction as T;
    let math = |function| uniform(&[Double, Numeric], 1, &Function::Math(function));
    let rounding = |rounding| {
        let with_places =
            [Numeric, Double].map(|ty| signature(&[ty, Integer], ty, Function::Math(Math::Round(rounding))));
        [&math(Math::Round(rounding))[..], &with_places].concat()
    };
    let text = |parameter_types: &[Type], return_type, function| {
        vec![signature(parameter_types, return_type, Function::Text(function))]
    };
    let trim = |start, end| text(&[Text, Text], Text, T::Trim { start, end });
    match name {
        "abs" => uniform(&[Integer, Numeric, Double, Real, Interval], 1, &Function::Math(Math::Abs)),
        "sign" => math(Math::Sign),
        "round" => rounding(Rounding::HalfAwayFromZero),
        "trunc" => rounding(Rounding::TowardZero),
        "floor" => rounding(Rounding::Floor),
        "ceil" | "ceiling" => rounding(Rounding::Ceiling),
        "sqrt" => math(Math::Sqrt),
        "cbrt" => uniform(&[Double], 1, &Function::Math(Math::Cbrt)),
        "exp" => math(Math::Exp),
        "ln" => math(Math::Ln),
        "log10" => math(Math::Log10),
        "log2" => math(Math::Log2),
        "log" => [math(Math::Log10), uniform(&[Numeric, Double], 2, &Function::Math(Math::Log))].concat(),
        "pow" | "power" => uniform(&[Double, Numeric], 2, &Function::Math(Math::Power)),
        "mod" => of_operator(Operator::Remainder),
        "length" | "char_length" => text(&[Text], Integer, T::Length),
        "octet_length" => text(&[Text], Integer, T::OctetLength),
        "lower" => text(&[Text], Text, T::Lower),
        "upper" => text(&[Text], Text, T::Upper),
        "left" => text(&[Text, Integer], Text, T::Left),
        "right" => text(&[Text, Integer], Text, T::Right),
        "substring" => {
            [text(&[Text, Integer], Text, T::Substring), text(&[Text, Integer, Integer], Text, T::Substring)].concat()
        }
        "trim" => trim(true, true),
        "ltrim" => trim(true, false),
        "rtrim" => trim(false, true),
        "replace" => text(&[Text, Text, Text], Text, T::Replace),
        "split_part" => text(&[Text, Text, Integer], Text, T::SplitPart),
        "strpos" => text(&[Text, Text], Integer, T::Position),
        "starts_with" => text(&[Text, Text], Boolean, T::StartsWith),
        "ends_with" => text(&[Text, Text], Boolean, T::EndsWith),
        "strftime" => [Timestamp, ZONED, Time].map(|ty| temporal([ty, Text], Text, Temporal::Format)).into(),
        "date" => vec![temporal([Text, Text], Date, Temporal::ParseDate)],
        _ => Vec::new(),
    }
}

impl Signature {
    /// Counts the arguments that match their parameter's type exactly. Returns `None` if the arguments do not fit.
    fn fit(&self, args: &[Expr]) -> Option<usize> {
        let is_exactly = |given: Type, wanted: Type| given == wanted || given.zone().and(wanted.zone()).is_some();
        let fit = |(arg, wanted): (&Expr, &Type)| match arg.ty {
            given if is_exactly(given, *wanted) => Some(1),
            Type::Null | Type::Undeclared => Some(0),
            // A literal is first taken to have the type of the other operand.
            Type::Literal => coerce::implicit(arg.clone(), *wanted)
                .ok()
                .map(|_| usize::from(args.iter().any(|other| is_exactly(other.ty, *wanted)))),
            _ if *wanted == Interval && coerce::counts_days(arg) => Some(0),
            given => (*wanted != Real && given.wider(*wanted) == Some(*wanted)).then_some(0),
        };
        args.iter()
            .zip(&self.parameter_types)
            .map(fit)
            .sum::<Option<usize>>()
            .filter(|_| args.len() == self.parameter_types.len())
    }
}

/// Binds a call to the signature with the most exact matches. The first signature wins a tie.
pub fn call(signatures: &[Signature], args: Vec<Expr>, written: impl Display) -> BindResult {
    let fitting = signatures.iter().rev().filter_map(|signature| Some((signature.fit(&args)?, signature)));
    let Some((_, chosen)) = fitting.max_by_key(|(exact, _)| *exact) else {
        let types: Vec<_> = args.iter().map(|arg| arg.ty.to_string()).collect();
        return Err(problem(
            format!("{} is not defined for ({})", excerpt(written), types.join(", ")),
            "check the number of arguments, or convert one with CAST",
        ));
    };
    let zoned = args.iter().map(|arg| arg.ty).find(|ty| ty.zone().is_some()).unwrap_or(ZONED);
    let in_zone = |ty: Type| if ty == ZONED { zoned } else { ty };
    // A column that has only nulls does not show which signature was meant, and the result is null with any of them.
    let is_open = |ty: Type| {
        signatures.iter().any(|other| other.return_type != chosen.return_type) && args.iter().any(|arg| arg.ty == ty)
    };
    let is_of_null_column = is_open(Type::Null) && args.iter().any(|arg| arg.ty == Type::Null && arg.value().is_none());
    let return_type = match () {
        () if is_open(Type::Undeclared) => Type::Undeclared,
        () if is_of_null_column => Type::Null,
        () => in_zone(chosen.return_type),
    };
    let args = args.into_iter().zip(&chosen.parameter_types).map(|(arg, ty)| coerce::implicit(arg, in_zone(*ty)));
    Ok(Expr::new(return_type, Kind::Call(chosen.function.clone()), args.collect::<BindResult<Vec<_>>>()?))
}

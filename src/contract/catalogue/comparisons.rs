//! Methods that compare each value with a bound or with another column.

use super::{Lowered, Method, by_na_pass};
use crate::contract::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::contract::field::{Field, Mapping};
use crate::contract::iso8601::{self, StampError};
use crate::contract::{CellTest, Number, Operand, Scalar};

pub const METHODS: &[Method] = &[
    comparison("col_vals_gt", |arguments| compare(arguments, Greater)),
    comparison("col_vals_ge", |arguments| compare(arguments, AtLeast)),
    comparison("col_vals_lt", |arguments| compare(arguments, Less)),
    comparison("col_vals_le", |arguments| compare(arguments, AtMost)),
    comparison("col_vals_eq", |arguments| compare(arguments, Equal)),
    comparison("col_vals_ne", |arguments| compare(arguments, NotEqual)),
    interval("col_vals_between", |arguments| range(arguments, true)),
    interval("col_vals_outside", |arguments| range(arguments, false)),
];

const fn comparison(name: &'static str, lower: fn(&Mapping) -> Option<Lowered>) -> Method {
    Method { name, arguments: &["columns", "value", "na_pass"], dimension: "validity", lower }
}

const fn interval(name: &'static str, lower: fn(&Mapping) -> Option<Lowered>) -> Method {
    Method { name, arguments: &["columns", "left", "right", "inclusive", "na_pass"], dimension: "validity", lower }
}

fn compare(arguments: &Mapping, comparison: Comparison) -> Option<Lowered> {
    let value = arguments.require("value").and_then(|field| operand(&field, comparison.needs_order()));
    by_na_pass(arguments, value.map(|value| CellTest::Compare(comparison, value)))
}

fn range(arguments: &Mapping, inside: bool) -> Option<Lowered> {
    let [left, right] = ["left", "right"].map(|end| operand(&arguments.require(end)?, true));
    let inclusive = arguments.get("inclusive").and_then(|field| ends(&field)).unwrap_or([true, true]);
    if let (Some(Operand::Value(left)), Some(Operand::Value(right))) = (&left, &right)
        && left.number().zip(right.number()).is_some_and(|(left, right)| left.to_f64() > right.to_f64())
    {
        let empty = arguments.field.key_warning("`left` is above `right`, so the range is empty");
        arguments.field.report(empty.suggest("swap them"));
    }
    by_na_pass(arguments, left.zip(right).map(|(left, right)| CellTest::Range { left, right, inclusive, inside }))
}

fn ends(field: &Field) -> Option<[bool; 2]> {
    match &field.one_or_many()[..] {
        [left, right] => left.boolean().zip(right.boolean()).map(Into::into),
        _ => field
            .refuse(field.expected("two booleans").suggest("write [true, false] for a range without its right end")),
    }
}

fn operand(field: &Field, needs_order: bool) -> Option<Operand> {
    if field.is_mapping() {
        let reference = field.mapping()?;
        reference.refuse_unknown("key", &["column"]);
        return Some(Operand::Column(reference.require("column")?.spelling()?.to_owned()));
    }
    let Some(literal) = field.literal() else {
        return field.refuse(field.expected("one value").suggest("for several values, use col_vals_in_set"));
    };
    match &literal.scalar {
        Scalar::Number(Number::NonFinite(value)) if value.is_nan() => {
            return field
                .refuse(field.error("nothing compares with NaN").suggest("use col_vals_not_in_set with [.nan]"));
        }
        Scalar::Text if iso8601::stamp(literal.text.as_bytes()) == Err(StampError::Impossible) => {
            return field.refuse(field.error(format!("{literal} is an impossible date")).suggest("write YYYY-MM-DD"));
        }
        Scalar::Text if needs_order && literal.stamp().is_none() && literal.time().is_none() => {
            let suggestion = match Number::parse(&literal.text) {
                Some(_) => format!("leave out the quotes: {}", literal.text),
                None => format!("to compare with a column, write {{column: {}}}", literal.text),
            };
            return field.refuse(field.expected("a number, a date or a time").suggest(suggestion));
        }
        _ => {}
    }
    Some(Operand::Value(literal.clone()))
}

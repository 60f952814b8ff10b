//! Methods that compare each value with a bound or with another column.

use super::{Lower, Lowered, METHOD_DEFAULTS, Method, NULLS_FOLLOW_NA_PASS, by_na_pass};
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::document::field::{Field, Mapping};
use crate::model::values::iso8601::{self, StampError};
use crate::model::{CellTest, Number, Operand, Scalar};

pub const METHODS: &[Method] = &[
    comparison("col_vals_gt", "The value is greater than `value`.", ("columns: price, value: 15", 2), |step| {
        compare(step, Greater)
    }),
    comparison("col_vals_ge", "The value is at least `value`.", ("columns: price, value: {column: bid}", 2), |step| {
        compare(step, AtLeast)
    }),
    comparison(
        "col_vals_lt",
        "The value is less than `value`.",
        ("columns: price, value: 40, na_pass: true", 1),
        |step| compare(step, Less),
    ),
    comparison("col_vals_le", "The value is at most `value`.", ("columns: day, value: 2026-03-30", 1), |step| {
        compare(step, AtMost)
    }),
    comparison("col_vals_eq", "The value equals `value`.", ("columns: ccy, value: EUR", 3), |step| {
        compare(step, Equal)
    }),
    comparison("col_vals_ne", "The value differs from `value`.", ("columns: id, value: 3", 2), |step| {
        compare(step, NotEqual)
    }),
    interval("col_vals_between", "The value lies in the range.", ("columns: bid, left: 10, right: 30", 1), |step| {
        range(step, true)
    }),
    interval(
        "col_vals_outside",
        "The value lies outside the range.",
        ("columns: bid, left: 10, right: 30", 3),
        |step| range(step, false),
    ),
];

const fn comparison(name: &'static str, summary: &'static str, example: (&'static str, u64), lower: Lower) -> Method {
    let optional = &["na_pass", "absent_pass", "nan_pass"];
    Method {
        name,
        summary,
        required: &["columns", "value"],
        optional,
        nulls: NULLS_FOLLOW_NA_PASS,
        example,
        lower,
        ..METHOD_DEFAULTS
    }
}

const fn interval(name: &'static str, summary: &'static str, example: (&'static str, u64), lower: Lower) -> Method {
    let optional = &["inclusive", "na_pass", "absent_pass", "nan_pass"];
    Method { required: &["columns", "left", "right"], optional, ..comparison(name, summary, example, lower) }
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
            return field.refuse(
                field.error("values cannot be compared with NaN").suggest("use col_vals_not_in_set with [.nan]"),
            );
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

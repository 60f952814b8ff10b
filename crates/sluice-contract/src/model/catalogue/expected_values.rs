//! The row expectations of DataFrame Expectations. Nulls pass all of them except `expect_value_not_null`.

use regex::Regex;

use super::{Lowered, METHOD_DEFAULTS, Method};
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::document::field::Mapping;
use crate::model::{CellTest, Literal, NullPolicy, Operand, Rule};

const fn expect(
    (name, summary): (&'static str, &'static str),
    required: &'static [&'static str],
    example: (&'static str, u64),
    lower: super::Lower,
) -> Method {
    Method { name, summary, required, nulls: "Pass.", example, lower, ..METHOD_DEFAULTS }
}

const VALUE: &[&str] = &["column_name", "value"];
const VALUES: &[&str] = &["column_name", "values"];
const SUBSTRING: &[&str] = &["column_name", "substring"];
const LENGTH: &[&str] = &["column_name", "length"];

pub const METHODS: &[Method] = &[
    expect(("expect_value_equals", "The value equals `value`."), VALUE, ("column_name: ccy, value: EUR", 2), |step| {
        equal(step, Equal)
    }),
    expect(
        ("expect_value_not_equals", "The value differs from `value`."),
        VALUE,
        ("column_name: ccy, value: EUR", 1),
        |step| equal(step, NotEqual),
    ),
    expect(("expect_value_null", "The value is null."), &["column_name"], ("column_name: price", 3), |step| {
        cell(step, Some(CellTest::Never))
    }),
    Method {
        nulls: "Fail.",
        dimension: "completeness",
        ..expect(
            ("expect_value_not_null", "The value is not null."),
            &["column_name"],
            ("column_name: price", 1),
            |step| Some(Lowered::Once(Rule::not_null(column(step)?))),
        )
    },
    expect(("expect_value_in", "The value is listed."), VALUES, ("column_name: ccy, values: [EUR, USD]", 1), |step| {
        member(step, true)
    }),
    expect(
        ("expect_value_not_in", "The value is not listed."),
        VALUES,
        ("column_name: ccy, values: [EUR, USD]", 2),
        |step| member(step, false),
    ),
    expect(
        ("expect_value_greater_than", "The value is greater than `value`."),
        VALUE,
        ("column_name: price, value: 20", 2),
        |step| compare(step, Greater),
    ),
    expect(
        ("expect_value_greater_than_equals", "The value is at least `value`."),
        VALUE,
        ("column_name: price, value: 20", 1),
        |step| compare(step, AtLeast),
    ),
    expect(
        ("expect_value_less_than", "The value is less than `value`."),
        VALUE,
        ("column_name: price, value: 20", 2),
        |step| compare(step, Less),
    ),
    expect(
        ("expect_value_less_than_equals", "The value is at most `value`."),
        VALUE,
        ("column_name: price, value: 20", 1),
        |step| compare(step, AtMost),
    ),
    expect(
        ("expect_value_between", "The value lies in the range, ends included."),
        &["column_name", "min_value", "max_value"],
        ("column_name: price, min_value: 20, max_value: 50", 1),
        |step| {
            let [left, right] = ["min_value", "max_value"].map(|end| number(step, end));
            cell(
                step,
                left.zip(right).map(|(left, right)| CellTest::Range {
                    left,
                    right,
                    inclusive: [true; 2],
                    inside: true,
                }),
            )
        },
    ),
    expect(
        ("expect_string_contains", "The text holds `substring`."),
        SUBSTRING,
        ("column_name: ccy, substring: U", 1),
        |step| text(step, "substring", ["", ""], true),
    ),
    expect(
        ("expect_string_not_contains", "The text does not hold `substring`."),
        SUBSTRING,
        ("column_name: ccy, substring: U", 2),
        |step| text(step, "substring", ["", ""], false),
    ),
    expect(
        ("expect_string_starts_with", "The text starts with `prefix`."),
        &["column_name", "prefix"],
        ("column_name: ccy, prefix: U", 2),
        |step| text(step, "prefix", ["^", ""], true),
    ),
    expect(
        ("expect_string_ends_with", "The text ends with `suffix`."),
        &["column_name", "suffix"],
        ("column_name: ccy, suffix: R", 2),
        |step| text(step, "suffix", ["", "$"], true),
    ),
    expect(
        ("expect_string_length_less_than", "The text is shorter than `length`."),
        LENGTH,
        ("column_name: ccy, length: 3", 3),
        |step| {
            let shorter = |length: u64| {
                length.checked_sub(1).map_or(CellTest::Never, |most| CellTest::Length { min: None, max: Some(most) })
            };
            cell(step, count(step, "length").map(shorter))
        },
    ),
    expect(
        ("expect_string_length_greater_than", "The text is longer than `length`."),
        LENGTH,
        ("column_name: ccy, length: 2", 0),
        |step| {
            cell(
                step,
                count(step, "length").map(|length| CellTest::Length { min: Some(length.saturating_add(1)), max: None }),
            )
        },
    ),
    expect(
        ("expect_string_length_between", "The text's length lies in the range, ends included."),
        &["column_name", "min_length", "max_length"],
        ("column_name: ccy, min_length: 1, max_length: 3", 0),
        |step| cell(step, length(step, ["min_length", "max_length"])),
    ),
    expect(
        ("expect_string_length_equals", "The text has this length."),
        LENGTH,
        ("column_name: ccy, length: 3", 0),
        |step| cell(step, length(step, ["length"; 2])),
    ),
];

pub(super) fn column(step: &Mapping) -> Option<String> {
    step.require("column_name")?.spelling().map(str::to_owned)
}

pub(super) fn count(step: &Mapping, argument: &str) -> Option<u64> {
    step.require(argument)?.count()
}

fn cell(step: &Mapping, test: Option<CellTest>) -> Option<Lowered> {
    let nulls = NullPolicy { nan: matches!(test, Some(CellTest::Compare(NotEqual, _))), ..NullPolicy::VALUES_ONLY };
    let column = column(step);
    Some(Lowered::Once(Rule::cell(column?, test?, nulls)))
}

fn number(step: &Mapping, argument: &str) -> Option<Operand> {
    let field = step.require(argument)?;
    let literal = field.literal().filter(|literal| literal.number().is_some_and(|number| !number.to_f64().is_nan()));
    literal.cloned().map(Operand::Value).or_else(|| field.refuse(field.expected("a number")))
}

fn compare(step: &Mapping, comparison: Comparison) -> Option<Lowered> {
    cell(step, number(step, "value").map(|value| CellTest::Compare(comparison, value)))
}

fn equal(step: &Mapping, comparison: Comparison) -> Option<Lowered> {
    let value = step.require("value").and_then(|field| field.scalar());
    cell(step, value.map(|value| CellTest::Compare(comparison, Operand::Value(value.clone()))))
}

fn member(step: &Mapping, inside: bool) -> Option<Lowered> {
    let present = |listed: Vec<Literal>| listed.into_iter().filter(|member| !member.is_null()).collect();
    let listed = step.require("values").and_then(|field| field.scalars());
    cell(step, listed.map(|listed| CellTest::Member { set: present(listed), inside }))
}

fn text(step: &Mapping, argument: &str, [start, end]: [&str; 2], found: bool) -> Option<Lowered> {
    let regex = step.require(argument).and_then(|field| {
        let pattern = format!("{start}{}{end}", regex::escape(field.text()?));
        Regex::new(&pattern).ok().or_else(|| field.refuse(field.error("the text is too long")))
    });
    cell(step, regex.map(|regex| CellTest::Pattern { regex, found }))
}

fn length(step: &Mapping, ends: [&str; 2]) -> Option<CellTest> {
    let [min, max] = ends.map(|end| count(step, end));
    Some(CellTest::Length { min: Some(min?), max: Some(max?) })
}

//! The aggregate expectations of DataFrame Expectations.

use super::expected_values::{column, count};
use super::metrics::quantile;
use super::{Lower, Lowered, METHOD_DEFAULTS, Method, NULLS_EXCLUDED, NULLS_IRRELEVANT};
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less};
use crate::model::document::field::Mapping;
use crate::model::{Columns, KeyCount, Limit, Measure, Rule, Summary, Unit};

type Example = (&'static str, u64);

const RANGE: &[&str] = &["column_name", "min_value", "max_value"];
const THRESHOLD: &[&str] = &["column_name", "threshold"];

const fn statistic(name: &'static str, summary: &'static str, example: Example, lower: Lower) -> Method {
    Method { name, summary, required: RANGE, nulls: NULLS_EXCLUDED, example, lower, ..METHOD_DEFAULTS }
}

const DISTINCT: Method = Method { nulls: "Count as one value.", dimension: "uniqueness", ..METHOD_DEFAULTS };

pub const METHODS: &[Method] = &[
    Method {
        name: "expect_min_rows",
        summary: "There are at least this many rows.",
        required: &["min_rows"],
        nulls: NULLS_IRRELEVANT,
        dimension: "volume",
        example: ("min_rows: 5", 1),
        lower: |step| metric(Some(Measure::Rows), count_limit(step, "min_rows", AtLeast)),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "expect_max_rows",
        summary: "There are at most this many rows.",
        required: &["max_rows"],
        nulls: NULLS_IRRELEVANT,
        dimension: "volume",
        example: ("max_rows: 4", 0),
        lower: |step| metric(Some(Measure::Rows), count_limit(step, "max_rows", AtMost)),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "expect_max_null_count",
        summary: "There are at most this many nulls.",
        required: &["column_name", "max_count"],
        nulls: "Are counted.",
        dimension: "completeness",
        example: ("column_name: price, max_count: 0", 1),
        lower: |step| metric(nulls(step, Unit::Rows), count_limit(step, "max_count", AtMost)),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "expect_max_null_percentage",
        summary: "At most this percentage of the values is null.",
        required: &["column_name", "max_percentage"],
        nulls: "Are counted.",
        dimension: "completeness",
        example: ("column_name: price, max_percentage: 25", 0),
        lower: |step| metric(nulls(step, Unit::Percent), percentage(step)),
        ..METHOD_DEFAULTS
    },
    statistic(
        "expect_column_min_between",
        "The minimum lies in the range.",
        ("column_name: price, min_value: 10, max_value: 11", 0),
        |step| summary_in_range(step, Some(Summary::Min)),
    ),
    statistic(
        "expect_column_max_between",
        "The maximum lies in the range.",
        ("column_name: price, min_value: 0, max_value: 40", 1),
        |step| summary_in_range(step, Some(Summary::Max)),
    ),
    statistic(
        "expect_column_mean_between",
        "The mean lies in the range.",
        ("column_name: price, min_value: 23, max_value: 24", 0),
        |step| summary_in_range(step, Some(Summary::Mean)),
    ),
    statistic(
        "expect_column_median_between",
        "The median lies in the range.",
        ("column_name: bid, min_value: 25.5, max_value: 25.5", 0),
        |step| summary_in_range(step, Some(Summary::Median)),
    ),
    Method {
        required: &["column_name", "quantile", "min_value", "max_value"],
        ..statistic(
            "expect_column_quantile_between",
            "The sorted value nearest to the quantile lies in the range.",
            ("column_name: bid, quantile: 0.75, min_value: 30, max_value: 30", 0),
            |step| summary_in_range(step, step.require("quantile").and_then(|field| quantile(&field))),
        )
    },
    Method {
        name: "expect_unique_rows",
        summary: "No other row agrees on these columns. Every copy fails.",
        required: &["column_names"],
        nulls: "Equal each other.",
        example: ("column_names: [id]", 2),
        lower: |step| {
            let field = step.require("column_names")?;
            let names = field.list().and(field.names())?;
            let columns = if names.is_empty() { Columns::All } else { Columns::Named(names) };
            Some(Lowered::Once(Rule::Distinct { columns, skips_nulls: false }))
        },
        ..DISTINCT
    },
    Method {
        name: "expect_distinct_column_values_equals",
        summary: "There are this many distinct values.",
        required: &["column_name", "expected_value"],
        example: ("column_name: ccy, expected_value: 4", 0),
        lower: |step| metric(distinct(step), count_limit(step, "expected_value", Equal)),
        ..DISTINCT
    },
    Method {
        name: "expect_distinct_column_values_less_than",
        summary: "There are fewer distinct values.",
        required: THRESHOLD,
        example: ("column_name: id, threshold: 3", 1),
        lower: |step| metric(distinct(step), count_limit(step, "threshold", Less)),
        ..DISTINCT
    },
    Method {
        name: "expect_distinct_column_values_greater_than",
        summary: "There are more distinct values.",
        required: THRESHOLD,
        example: ("column_name: id, threshold: 2", 0),
        lower: |step| metric(distinct(step), count_limit(step, "threshold", Greater)),
        ..DISTINCT
    },
    Method {
        name: "expect_distinct_column_values_between",
        summary: "The number of distinct values lies in the range.",
        required: RANGE,
        example: ("column_name: day, min_value: 1, max_value: 2", 1),
        lower: |step| metric(distinct(step), range_of_counts(step)),
        ..DISTINCT
    },
];

fn metric(measure: Option<Measure>, limit: Option<Limit>) -> Option<Lowered> {
    Some(Lowered::Once(Rule::metric(measure?, vec![limit?])))
}

fn count_limit(step: &Mapping, argument: &str, comparison: Comparison) -> Option<Limit> {
    Some(Limit::Compare(comparison, count(step, argument)?.into()))
}

fn percentage(step: &Mapping) -> Option<Limit> {
    let field = step.require("max_percentage")?;
    let most = Some(field.non_negative()?)
        .filter(|most| **most <= 100)
        .or_else(|| field.refuse(field.expected("at most 100")))?;
    Some(Limit::Compare(AtMost, most.clone()))
}

fn range_of_counts(step: &Mapping) -> Option<Limit> {
    let [low, high] = ["min_value", "max_value"].map(|end| count(step, end));
    if low? > high? {
        return step.field.refuse(step.field.key_error("`min_value` is above `max_value`").suggest("swap them"));
    }
    Some(Limit::Range { low: low?.into(), high: high?.into(), inside: true })
}

fn nulls(step: &Mapping, unit: Unit) -> Option<Measure> {
    Some(Measure::Failures(Box::new(Rule::not_null(column(step)?)), unit))
}

fn distinct(step: &Mapping) -> Option<Measure> {
    Some(Measure::Keys {
        columns: vec![column(step)?],
        count: KeyCount::Distinct,
        skips_nulls: false,
        unit: Unit::Rows,
    })
}

fn summary_in_range(step: &Mapping, summary: Option<Summary>) -> Option<Lowered> {
    let [low, high] = ["min_value", "max_value"].map(|end| step.require(end)?.number().cloned());
    let measure = column(step).zip(summary).map(|(column, summary)| Measure::Summary(column, summary));
    metric(measure, low.zip(high).map(|(low, high)| Limit::Range { low, high, inside: true }))
}

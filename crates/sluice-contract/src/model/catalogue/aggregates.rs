//! Methods that check one statistic of a whole column against a bound.

use super::{Lower, Lowered, METHOD_DEFAULTS, Method, NULLS_EXCLUDED, per_column};
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less};
use crate::model::Statistic::{self, Mean, StandardDeviation, Sum};
use crate::model::document::field::{Field, Mapping};
use crate::model::values::duration;
use crate::model::{Aggregate, Literal, Rule, Tolerance, Tz};

pub const METHODS: &[Method] = &[
    statistic("col_sum_eq", "The sum equals `value`.", ("columns: price, value: 70.75", 0), |step| {
        bound(step, Sum, Equal)
    }),
    statistic("col_sum_gt", "The sum is greater.", ("columns: price, value: 70.75", 1), |step| {
        bound(step, Sum, Greater)
    }),
    statistic("col_sum_ge", "The sum is no less.", ("columns: price, value: 70.75", 0), |step| {
        bound(step, Sum, AtLeast)
    }),
    statistic("col_sum_lt", "The sum is less.", ("columns: price, value: 70.75", 1), |step| bound(step, Sum, Less)),
    statistic("col_sum_le", "The sum is no greater.", ("columns: price, value: 70", 1), |step| {
        bound(step, Sum, AtMost)
    }),
    statistic("col_avg_eq", "The mean equals `value`.", ("columns: bid, value: 25, tol: 0.02", 0), |step| {
        bound(step, Mean, Equal)
    }),
    statistic("col_avg_gt", "The mean is greater.", ("columns: bid, value: 25", 0), |step| bound(step, Mean, Greater)),
    statistic("col_avg_ge", "The mean is no less.", ("columns: bid, value: 26", 1), |step| bound(step, Mean, AtLeast)),
    statistic("col_avg_lt", "The mean is less.", ("columns: bid, value: 25", 1), |step| bound(step, Mean, Less)),
    statistic("col_avg_le", "The mean is no greater.", ("columns: bid, value: 26", 0), |step| {
        bound(step, Mean, AtMost)
    }),
    statistic(
        "col_sd_eq",
        "The sample standard deviation equals `value`.",
        ("columns: bid, value: 13, tol: 1", 0),
        |step| bound(step, StandardDeviation, Equal),
    ),
    statistic("col_sd_gt", "It is greater.", ("columns: bid, value: 12", 0), |step| {
        bound(step, StandardDeviation, Greater)
    }),
    statistic("col_sd_ge", "It is no less.", ("columns: bid, value: 13", 1), |step| {
        bound(step, StandardDeviation, AtLeast)
    }),
    statistic("col_sd_lt", "It is less.", ("columns: bid, value: 12", 1), |step| bound(step, StandardDeviation, Less)),
    statistic("col_sd_le", "It is no greater.", ("columns: bid, value: 13", 0), |step| {
        bound(step, StandardDeviation, AtMost)
    }),
    Method {
        name: "data_freshness",
        summary: "The newest value is at most this old at the run's `as_of`.",
        required: &["column", "max_age"],
        optional: &["reference_time", "timezone", "allow_tz_mismatch"],
        nulls: NULLS_EXCLUDED,
        dimension: "timeliness",
        example: ("column: day, max_age: 6 hours", 1),
        lower: freshness,
    },
];

const fn statistic(name: &'static str, summary: &'static str, example: (&'static str, u64), lower: Lower) -> Method {
    Method {
        name,
        summary,
        required: &["columns", "value"],
        optional: &["tol"],
        nulls: NULLS_EXCLUDED,
        example,
        lower,
        ..METHOD_DEFAULTS
    }
}

fn bound(arguments: &Mapping, statistic: Statistic, comparison: Comparison) -> Option<Lowered> {
    let tolerance = tolerance(arguments);
    let value = arguments.require("value")?.number()?.clone();
    per_column(move |column| {
        let (value, tolerance) = (value.clone(), tolerance.clone());
        Rule::Aggregate(Aggregate::Statistic { column, statistic, comparison, value, tolerance })
    })
}

/// Reads `tol`: one tolerance for both sides, or `[below, above]`.
pub(super) fn tolerance(arguments: &Mapping) -> Tolerance {
    let read = |field: Field| {
        let (below, above) = match &field.one_or_many()[..] {
            [both] => (both.non_negative(), both.non_negative()),
            [below, above] => (below.non_negative(), above.non_negative()),
            _ => return field.refuse(field.expected("one number or two").suggest("write 0.05, or [below, above]")),
        };
        Some(Tolerance { below: below?.clone(), above: above?.clone() })
    };
    arguments.get("tol").and_then(read).unwrap_or_default()
}

fn freshness(arguments: &Mapping) -> Option<Lowered> {
    // Pointblank's flag only silences a warning about zones, and Sluice compares instants.
    arguments.flag("allow_tz_mismatch", false);
    let column = arguments.require("column").and_then(|field| field.spelling());
    let zone = arguments.get("timezone").and_then(|field| time_zone(&field));
    let reference = arguments.get("reference_time").and_then(|field| {
        let stamp = field.literal().and_then(Literal::stamp);
        stamp.or_else(|| field.refuse(field.expected("a date or a time").suggest("write 2026-03-31T16:00:00Z")))
    });
    let field = arguments.require("max_age")?;
    let Some(max_age) = field.literal().and_then(|literal| duration::parse(&literal.text)) else {
        return field.refuse(
            field.expected("a length of time").suggest("write `90 minutes` or `1 day 6h`, in seconds up to weeks"),
        );
    };
    Some(Lowered::Once(Rule::Aggregate(Aggregate::Freshness { column: column?.to_owned(), max_age, reference, zone })))
}

pub fn time_zone(field: &Field) -> Option<Tz> {
    let name = field.spelling()?;
    name.parse().ok().or_else(|| {
        let unknown =
            field.error(format!("`{name}` is not a time zone")).suggest("write an IANA name such as Europe/Paris");
        field.refuse(unknown.suggest_among(name, &Tz::iana_names()))
    })
}

//! Methods that check one measured number against any combination of limits.

use super::{Lowered, METHOD_DEFAULTS, Method, NULLS_EXCLUDED, NULLS_IRRELEVANT, per_column};
use crate::model::document::field::{Field, Mapping, all};
use crate::model::rules::layout::LayoutRule;
use crate::model::rules::query::{SqlQuery, TABLE};
use crate::model::rules::target::{ScoreName, Target};
use crate::model::{Comparison, KeyCount, Limit, Measure, Rule, Summary, Unit};

macro_rules! limits_and {
    ($($other:literal),*) => { &["gt", "ge", "lt", "le", "eq", "ne", "between", "outside", $($other),*] };
}

pub const METHODS: &[Method] = &[
    Method {
        name: "row_count",
        summary: "The number of rows is within the limits.",
        optional: limits_and!(),
        nulls: NULLS_IRRELEVANT,
        dimension: "volume",
        example: ("between: [1, 1000]", 0),
        lower: |arguments| metric_rule(arguments, Some(Measure::Rows)),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_count",
        summary: "The number of columns is within the limits.",
        optional: limits_and!(),
        nulls: NULLS_IRRELEVANT,
        dimension: "volume",
        example: ("le: 4", 1),
        lower: |arguments| Some(Lowered::Once(Rule::Layout(LayoutRule::Count(limits(arguments)?)))),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "failure_count",
        summary: "The number of rows that fail a row check is within the limits. Those rows stay valid.",
        required: &["step"],
        optional: limits_and!("unit"),
        nulls: "The row check decides.",
        example: ("step: {col_vals_not_null: {columns: price}}, unit: percent, lt: 5", 1),
        lower: |arguments| {
            let unit = unit(arguments);
            metric_rule(arguments, row_rule(arguments).map(|rule| Measure::Failures(Box::new(rule), unit)))
        },
        ..METHOD_DEFAULTS
    },
    Method {
        name: "key_count",
        summary: "The number of distinct, repeated or surplus keys is within the limits.",
        required: &["columns_subset", "keys"],
        optional: limits_and!("unit", "ignore_nulls"),
        nulls: "Are a value like any other, unless `ignore_nulls` is true.",
        dimension: "uniqueness",
        example: ("columns_subset: id, keys: repeated, le: 1", 0),
        lower: |arguments| metric_rule(arguments, keys(arguments)),
    },
    Method {
        name: "col_statistic",
        summary: "The statistic is within the limits.",
        required: &["columns", "statistic"],
        optional: limits_and!(),
        nulls: NULLS_EXCLUDED,
        example: ("columns: price, statistic: median, eq: 20", 0),
        lower: |arguments| {
            let (limits, summary) =
                (limits(arguments), arguments.require("statistic").and_then(|field| summary(&field)));
            let (limits, summary) = (limits?, summary?);
            per_column(move |column| Rule::metric(Measure::Summary(column, summary.clone()), limits.clone()))
        },
        ..METHOD_DEFAULTS
    },
    Method {
        name: "min_score",
        summary: "One of the report's scores, or that of `column`, is at least `value`.",
        required: &["value"],
        optional: &["score", "column"],
        nulls: "The row checks decide.",
        example: ("score: accuracy, value: 99.5", 0),
        lower: target,
        ..METHOD_DEFAULTS
    },
    Method {
        name: "sql_query",
        summary: "The query's first cell is within the limits. It sees the columns of `columns_subset`.",
        required: &["query", "columns_subset"],
        optional: limits_and!(),
        nulls: "Are as in SQL. A null result fails.",
        dimension: "consistency",
        example: ("query: 'SELECT max(bid) - min(bid) FROM batch', columns_subset: bid, le: 25", 1),
        lower: |arguments| metric_rule(arguments, query(arguments)),
    },
];

fn target(arguments: &Mapping) -> Option<Lowered> {
    let least = arguments.require("value").and_then(|field| Target::read_minimum(&field));
    let score = match (arguments.get("score"), arguments.get("column")) {
        (Some(field), Some(_)) => {
            field.refuse(field.key_error("a column has one score").suggest("leave `score` or `column` out"))
        }
        (None, Some(column)) => column.spelling().map(|name| ScoreName::Column(name.to_owned())),
        (score, None) => score.map_or(Some(ScoreName::Overall), |field| field.choice(&ScoreName::NAMED)),
    };
    Some(Lowered::Once(Rule::Target(Target { score: score?, least: least? })))
}

fn metric_rule(arguments: &Mapping, measure: Option<Measure>) -> Option<Lowered> {
    let limits = limits(arguments);
    Some(Lowered::Once(Rule::metric(measure?, limits?)))
}

fn limits(arguments: &Mapping) -> Option<Vec<Limit>> {
    let compared = Comparison::NAMED.iter().filter_map(|(name, comparison)| {
        Some(arguments.get(name)?.number().map(|value| Limit::Compare(*comparison, value.clone())))
    });
    let ranges = [("between", true), ("outside", false)];
    let ranges = ranges.iter().filter_map(|(name, inside)| Some(Limit::read_range(&arguments.get(name)?, *inside)));
    let (limits, step) = (all(compared.chain(ranges))?, &arguments.field);
    if limits.is_empty() {
        return step
            .refuse(step.key_error(format!("`{}` needs a limit", step.name)).suggest("add `le`, `ge` or `between`"));
    }
    Some(limits)
}

fn unit(arguments: &Mapping) -> Unit {
    arguments.get("unit").and_then(|field| field.choice(&Unit::NAMED)).unwrap_or(Unit::Rows)
}

/// Reads the single row check that is nested under `step`.
fn row_rule(arguments: &Mapping) -> Option<Rule> {
    let step = arguments.require("step")?;
    let not_one =
        || step.refuse(step.error("`step` must be one row check").suggest("write {col_vals_not_null: {columns: a}}"));
    let [call] = &step.mapping()?.fields().collect::<Vec<_>>()[..] else { return not_one() };
    let Some(method) = super::find(call.name) else { return not_one() };
    let inner = call.mapping()?;
    inner.refuse_unknown("argument", &method.arguments().collect::<Vec<_>>());
    let rule = match (method.lower)(&inner)? {
        Lowered::Once(rule) => rule,
        Lowered::PerColumn(rule) => rule(inner.require("columns")?.spelling()?.to_owned()),
    };
    if rule.checks_rows() { Some(rule) } else { not_one() }
}

fn keys(arguments: &Mapping) -> Option<Measure> {
    let (skips_nulls, unit) = (arguments.flag("ignore_nulls", false), unit(arguments));
    let count = arguments.require("keys").and_then(|field| field.choice(&KeyCount::NAMED));
    let field = arguments.require("columns_subset")?;
    let columns = Some(field.names()?)
        .filter(|names| !names.is_empty())
        .or_else(|| field.refuse(field.error("the key needs a column")));
    Some(Measure::Keys { columns: columns?, count: count?, skips_nulls, unit })
}

fn summary(field: &Field) -> Option<Summary> {
    if field.literal().is_some_and(|literal| literal.number().is_some()) {
        quantile(field)
    } else {
        field.choice(&Summary::NAMED)
    }
}

pub(super) fn quantile(field: &Field) -> Option<Summary> {
    let share = Some(field.non_negative()?)
        .filter(|share| **share <= 1)
        .or_else(|| field.refuse(field.expected("from 0 to 1")))?;
    Some(Summary::at_quantile(share.clone()))
}

fn query(arguments: &Mapping) -> Option<Measure> {
    let (field, columns) =
        (arguments.require("query"), arguments.require("columns_subset").and_then(|field| field.names()));
    let (field, columns) = (field?, columns?);
    match SqlQuery::parse(
        field.text()?,
        &[TABLE],
        &columns.iter().map(|name| (name.as_str(), name.as_str())).collect::<Vec<_>>(),
    ) {
        Ok(query) => Some(Measure::Query(query.into())),
        Err(problem) => field.refuse(field.error(problem.message).suggest(problem.suggestion)),
    }
}

//! Methods that validate a row by several of its cells, or against other rows.

use bigdecimal::{BigDecimal, Zero};

use super::{Lowered, METHOD_DEFAULTS, Method, NULLS_FOLLOW_NA_PASS, per_column};
use crate::model::document::field::{Field, Mapping, all};
use crate::model::rules::outliers::{OutlierMethod, OutlierRule};
use crate::model::sql::SqlCondition;
use crate::model::values::duration;
use crate::model::{Columns, Leeway, OrderRule, Rule, nearest_f64};

const UNKNOWN_FOLLOWS_NA_PASS: &str = "Are as in SQL. An unknown result fails, unless `na_pass` is true.";

pub const METHODS: &[Method] = &[
    Method {
        name: "col_vals_increasing",
        summary: "The value is above the last one that is not null.",
        required: &["columns"],
        optional: &["allow_stationary", "decreasing_tol", "order_by", "na_pass"],
        nulls: NULLS_FOLLOW_NA_PASS,
        example: ("columns: id", 1),
        lower: |arguments| order(arguments, true, "decreasing_tol"),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_vals_decreasing",
        summary: "The value is below the last one that is not null.",
        required: &["columns"],
        optional: &["allow_stationary", "increasing_tol", "order_by", "na_pass"],
        nulls: NULLS_FOLLOW_NA_PASS,
        example: ("columns: bid, increasing_tol: 10", 1),
        lower: |arguments| order(arguments, false, "increasing_tol"),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_vals_not_outlier",
        summary: "The number is close to the rest of its column.",
        required: &["columns", "method", "factor"],
        nulls: "Pass, and are left out of the column's figures. NaN and the infinities fail.",
        example: ("columns: bid, method: z_score, factor: 1", 2),
        lower: outliers,
        ..METHOD_DEFAULTS
    },
    Method {
        name: "rows_distinct",
        summary: "No other row agrees on these columns. Every copy fails.",
        optional: &["columns_subset", "ignore_nulls"],
        nulls: "Equal each other, unless `ignore_nulls` is true.",
        dimension: "uniqueness",
        example: ("columns_subset: id", 2),
        lower: |arguments| {
            let skips_nulls = arguments.flag("ignore_nulls", false);
            Some(Lowered::Once(Rule::Distinct { columns: subset(arguments)?, skips_nulls }))
        },
        ..METHOD_DEFAULTS
    },
    Method {
        name: "rows_complete",
        summary: "None of these cells is null.",
        optional: &["columns_subset"],
        nulls: "Fail.",
        dimension: "completeness",
        example: ("", 2),
        lower: |arguments| Some(Lowered::Once(Rule::Complete(subset(arguments)?))),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_vals_expr",
        summary: "The row meets a SQL condition.",
        required: &["expr"],
        optional: &["na_pass"],
        nulls: UNKNOWN_FOLLOWS_NA_PASS,
        example: ("expr: 'price >= bid', na_pass: true", 1),
        lower: |arguments| conditions(arguments, &[arguments.require("expr")?]),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "conjointly",
        summary: "The row meets each of some SQL conditions.",
        required: &["exprs"],
        optional: &["na_pass"],
        nulls: UNKNOWN_FOLLOWS_NA_PASS,
        dimension: "consistency",
        example: ("exprs: ['id > 1', 'bid < 40']", 2),
        lower: conjointly,
    },
];

fn order(arguments: &Mapping, increasing: bool, tolerance: &str) -> Option<Lowered> {
    let stationary = arguments.flag("allow_stationary", false).then(|| Leeway::Amount(BigDecimal::zero()));
    let leeway = arguments.get(tolerance).and_then(|field| leeway(&field)).or(stationary);
    let nulls_pass = arguments.flag("na_pass", false);
    let order_by = arguments.get("order_by").and_then(|field| field.names()).unwrap_or_default();
    per_column(move |column| {
        Rule::Order(OrderRule { column, increasing, leeway: leeway.clone(), order_by: order_by.clone(), nulls_pass })
    })
}

fn outliers(arguments: &Mapping) -> Option<Lowered> {
    let method = arguments.require("method").and_then(|field| field.choice(&OutlierMethod::NAMED));
    let (factor, method) = (nearest_f64(arguments.require("factor")?.number()?), method?);
    per_column(move |column| Rule::Outliers(OutlierRule { column, method, factor }))
}

/// Reads an order tolerance. Zero counts as no tolerance, so it does not allow repeated values.
fn leeway(field: &Field) -> Option<Leeway> {
    match field.literal().and_then(|literal| duration::parse(&literal.text)) {
        Some(length) => (!length.is_zero()).then_some(Leeway::Time(length)),
        None => Some(field.number()?.abs()).filter(|amount| !amount.is_zero()).map(Leeway::Amount),
    }
}

pub(super) fn subset(arguments: &Mapping) -> Option<Columns> {
    let Some(field) = arguments.get("columns_subset") else { return Some(Columns::All) };
    field.names().map(|names| if names.is_empty() { Columns::All } else { Columns::Named(names) })
}

fn conjointly(arguments: &Mapping) -> Option<Lowered> {
    let field = arguments.require("exprs")?;
    let listed = field.one_or_many();
    if listed.is_empty() {
        return field
            .refuse(field.error("`exprs` is empty").suggest("list the SQL conditions that each row must meet"));
    }
    conditions(arguments, &listed)
}

fn conditions(arguments: &Mapping, written: &[Field]) -> Option<Lowered> {
    let nulls_pass = arguments.flag("na_pass", false);
    let (python, sql): (Vec<_>, Vec<_>) = written.iter().partition(|field| is_python(field));
    let all = all(sql.into_iter().map(SqlCondition::read))?;
    let Some(first) = python.first() else { return Some(Lowered::Once(Rule::Conditions { all, nulls_pass })) };

    let reason = "the expression is Python, which Sluice does not run";
    first.report(first.warning(reason).suggest("write it as a SQL condition, such as \"price > 0\""));
    let written = written.iter().map(|field| field.node.spelling()).collect();
    Some(Lowered::Once(Rule::Unrunnable { reason: reason.to_owned(), for_another_engine: true, written }))
}

fn is_python(field: &Field) -> bool {
    let Some(text) = field.literal().map(|literal| literal.text.trim_start()) else { return false };
    let marks = ["pl.col(", "nw.col(", "pb.expr_col("];
    let looks_like_it = text.starts_with("lambda ") || marks.iter().any(|mark| text.contains(mark));
    looks_like_it && SqlCondition::parse(text).is_err()
}

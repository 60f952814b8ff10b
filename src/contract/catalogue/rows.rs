//! Methods that judge a row by several of its cells, or by other rows.

use bigdecimal::{BigDecimal, Zero};

use super::{Lowered, Method, per_column};
use crate::contract::field::{Field, Mapping, all};
use crate::contract::sql::SqlCondition;
use crate::contract::{Columns, Leeway, OrderRule, Rule, duration};

pub const METHODS: &[Method] = &[
    Method {
        name: "col_vals_increasing",
        arguments: &["columns", "allow_stationary", "decreasing_tol", "order_by", "na_pass"],
        dimension: "validity",
        lower: |arguments| order(arguments, true, "decreasing_tol"),
    },
    Method {
        name: "col_vals_decreasing",
        arguments: &["columns", "allow_stationary", "increasing_tol", "order_by", "na_pass"],
        dimension: "validity",
        lower: |arguments| order(arguments, false, "increasing_tol"),
    },
    Method {
        name: "rows_distinct",
        arguments: &["columns_subset"],
        dimension: "uniqueness",
        lower: |arguments| Some(Lowered::Once(Rule::Distinct(subset(arguments)?))),
    },
    Method {
        name: "rows_complete",
        arguments: &["columns_subset"],
        dimension: "completeness",
        lower: |arguments| Some(Lowered::Once(Rule::Complete(subset(arguments)?))),
    },
    Method {
        name: "col_vals_expr",
        arguments: &["expr", "na_pass"],
        dimension: "validity",
        lower: |arguments| conditions(arguments, &[arguments.require("expr")?]),
    },
    Method { name: "conjointly", arguments: &["exprs", "na_pass"], dimension: "consistency", lower: conjointly },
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

/// A tolerance of zero is none, so it does not allow repeats.
fn leeway(field: &Field) -> Option<Leeway> {
    match field.literal().and_then(|literal| duration::parse(&literal.text)) {
        Some(length) => (!length.is_zero()).then_some(Leeway::Time(length)),
        None => Some(field.number()?.abs()).filter(|amount| !amount.is_zero()).map(Leeway::Amount),
    }
}

fn subset(arguments: &Mapping) -> Option<Columns> {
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
    Some(Lowered::Once(Rule::Unrunnable { reason: reason.to_owned(), for_another_engine: true }))
}

fn is_python(field: &Field) -> bool {
    let Some(text) = field.literal().map(|literal| literal.text.trim_start()) else { return false };
    let marks = ["pl.col(", "nw.col(", "pb.expr_col("];
    let looks_like_it = text.starts_with("lambda ") || marks.iter().any(|mark| text.contains(mark));
    looks_like_it && SqlCondition::parse(text).is_err()
}

//! Confines an expression to the cells of one row, before any type is known.
//!
//! Only listed syntax and functions get through. That keeps out subqueries and table functions, which could open
//! files, and aggregates and windows. The id of a dbt test depends on whether its SQL gets through, so whatever is
//! newly refused belongs in the binder and not here.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value};

use super::bind::row_functions;
use super::{SqlProblem, function_name, problem};
use crate::model::closest;

/// Checks that one node of the syntax tree is allowed in a row condition. The caller visits the node's children.
pub fn allow(expr: &Expr) -> Result<(), SqlProblem> {
    match expr {
        Expr::Function(function) => allow_function(function),
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => Err(problem(
            "a condition sees only its own row, so it cannot hold a subquery",
            "list the values in IN (…), or use col_vals_in_set",
        )),
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::Value(_)
        | Expr::TypedString(_)
        | Expr::Interval(_)
        | Expr::Nested(_)
        | Expr::UnaryOp { .. }
        | Expr::BinaryOp { .. }
        | Expr::Between { .. }
        | Expr::InList { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. }
        | Expr::RLike { .. }
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::Case { .. }
        | Expr::Cast { .. }
        | Expr::Extract { .. }
        | Expr::Ceil { .. }
        | Expr::Floor { .. }
        | Expr::Position { .. }
        | Expr::Substring { .. }
        | Expr::Trim { .. } => Ok(()),
        other => Err(problem(
            format!("`{other}` is not allowed in a condition"),
            "use comparisons, arithmetic, AND, OR, IN, LIKE, CASE and row-level functions",
        )),
    }
}

fn allow_function(function: &ast::Function) -> Result<(), SqlProblem> {
    let name = function_name(function);
    let known = row_functions();
    if !known.contains(&&*name) {
        let suggestion = match closest(&name, known.iter().copied()) {
            _ if matches!(&*name, "sum" | "avg" | "count" | "min" | "max" | "stddev") => {
                "for a whole column, use a step such as col_sum_le, col_avg_gt or row_count_match".to_owned()
            }
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the functions are: {}", known.join(", ")),
        };
        return Err(problem(format!("`{name}` is not a supported row-level function"), suggestion));
    }
    let is_plain = function.over.is_none()
        && function.filter.is_none()
        && function.within_group.is_empty()
        && function.parameters == FunctionArguments::None;
    let Some(arguments) = plain_arguments(&function.args).filter(|_| is_plain) else {
        return Err(problem(
            format!("`{name}` takes plain arguments only"),
            "leave out windows, filters and subqueries",
        ));
    };
    // Nested replacements that each lengthen a cell would grow it exponentially.
    let never_lengthens =
        |from: &Expr, to: &Expr| text_length(to).zip(text_length(from)).is_some_and(|(to, from)| to <= from);
    if name == "replace" && !matches!(arguments[..], [_, from, to] if never_lengthens(from, to)) {
        return Err(problem(
            "`replace` must not lengthen its text",
            "give it two string literals, the second no longer than the first",
        ));
    }
    Ok(())
}

/// Returns a call's arguments if all are unnamed expressions, with no `DISTINCT` or other clause.
pub fn plain_arguments(arguments: &FunctionArguments) -> Option<Vec<&Expr>> {
    match arguments {
        FunctionArguments::None => Some(Vec::new()),
        FunctionArguments::List(list) if list.clauses.is_empty() && list.duplicate_treatment.is_none() => list
            .args
            .iter()
            .map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                _ => None,
            })
            .collect(),
        _ => None,
    }
}

fn text_length(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text.chars().count()),
        _ => None,
    }
}

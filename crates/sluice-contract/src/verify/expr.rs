//! An expression's type, whether it can be null, and the columns that flow into it.

use std::ops::ControlFlow;

use sqlparser::ast::{self, BinaryOperator, CastKind, Expr, Query, UnaryOperator, Value, Visit, Visitor};

use super::job::{Column, Nullability};
use super::query::Planner;
use super::relation::{Scope, parts_of};
use super::types::{self, INTEGER, TIMESTAMP};
use crate::dialect::engine_type;
use crate::model::ColumnType;
use crate::model::sql::function_name;

/// The functions whose type does not depend on their arguments. Each entry has the type, whether the result is null
/// only where an argument is, and the functions' names.
const FIXED_TYPE_FUNCTIONS: [(&str, bool, &str); 11] = [
    (
        "string",
        true,
        "concat upper lower ucase lcase initcap ltrim rtrim btrim replace regexp_replace regexp_extract lpad rpad left right \
        substr reverse repeat translate md5 sha sha1 sha2 base64 hex date_format to_char strftime split_part uuid",
    ),
    ("string", false, "string_agg listagg get_json_object to_json"),
    (
        "integer",
        true,
        "length char_length character_length octet_length instr locate strpos year quarter month day dayofmonth dayofweek \
        dayofyear weekofyear hour minute second datediff hash",
    ),
    ("long", true, "xxhash64 crc32"),
    ("double", true, "pow power exp sqrt cbrt sin cos tan sign signum rand random pi months_between"),
    (
        "double",
        false,
        "ln log log2 log10 stddev stddev_samp stddev_pop variance var_samp var_pop corr covar_pop covar_samp median percentile",
    ),
    ("boolean", true, "startswith endswith starts_with ends_with contains regexp_like"),
    ("date", true, "current_date date_add date_sub add_months last_day"),
    ("date", false, "make_date try_to_date"),
    ("timestamp", true, "now current_timestamp date_trunc from_utc_timestamp to_utc_timestamp"),
    ("timestamp", false, "make_timestamp try_to_timestamp"),
];

/// A visitor that derives a column for each expression and subquery directly below an expression.
struct Operands<'a, 'p, 's> {
    planner: &'a mut Planner<'p>,
    scope: &'a Scope<'s>,
    depth: usize,
    found: Vec<Column>,
}

impl Visitor for Operands<'_, '_, '_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.depth += 1;
        if self.depth == 2 {
            self.found.push(self.planner.expr(expr, self.scope));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.depth += 1;
        if self.depth == 2 {
            let result = self.planner.query(query, Some(self.scope));
            let columns: Vec<_> = result.columns().cloned().collect();
            let any = Column::from(&columns, types::common(&columns), Nullability::Possible);
            self.found.push(Column { has_unknown_origins: any.has_unknown_origins || result.is_open, ..any });
            self.planner.expression_operations.merge_from(&result.operations);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

fn number(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => Some(digits),
        Expr::Nested(inner) => number(inner),
        _ => None,
    }
}

fn constant(value: &Value) -> Column {
    let kind = match value {
        Value::Null => return Column::from(&[], Some(ColumnType::Null), Nullability::Possible),
        // In some engines, `$2` refers to the second column.
        Value::Placeholder(name) => return Column { has_unknown_origins: name.starts_with('$'), ..Column::default() },
        Value::Number(_, true) => Some(ColumnType::INT64),
        Value::Number(digits, _) => types::of_number(digits),
        Value::Boolean(_) => Some(ColumnType::Boolean),
        other => other.clone().into_string().map(|_| ColumnType::String),
    };
    Column::from(&[], kind, Nullability::Never)
}

impl Planner<'_> {
    pub fn expr(&mut self, expr: &Expr, scope: &Scope) -> Column {
        if let Some(parts) = parts_of(expr) {
            return self.column(&parts, scope);
        }
        self.with_depth_limit(|planner| {
            let mut operands = Operands { planner, scope, depth: 0, found: Vec::new() };
            let _ = expr.visit(&mut operands);
            derive(expr, &operands.found, scope.has_groups)
        })
    }

    pub fn column(&mut self, parts: &[&str], scope: &Scope) -> Column {
        if let Some(listed) = scope.relations().find_map(|relation| relation.listed(parts)) {
            return listed;
        }
        let unlisted = scope.relations().find_map(|relation| relation.unlisted(parts)).unwrap_or_else(|| {
            self.add_blocker(
                format!("no table of the query has the column `{}`", parts.join(".")),
                "check its name and its table's alias",
            );
            Column::default()
        });
        self.expression_operations.undeclared.extend(unlisted.origins.iter().cloned());
        // The name may refer to a whole row or be a pattern, and so may include sensitive columns.
        let may_hold_secrets =
            unlisted.origins.iter().any(|origin| self.context.source(origin).has_sensitive_columns());
        Column { has_unknown_origins: unlisted.has_unknown_origins || may_hold_secrets, ..unlisted }
    }
}

fn derive(expr: &Expr, operands: &[Column], has_groups: bool) -> Column {
    let strict = |kind: Option<ColumnType>| Column::from(operands, kind, Column::nulls_of_any(operands));
    let first_kind = || operands.first().and_then(|first| first.kind.clone());
    match expr {
        Expr::Value(value) => constant(&value.value),
        Expr::TypedString(typed) => strict(engine_type(&typed.data_type.to_string())),
        Expr::Interval(_) => strict(Some(ColumnType::Duration { unit: None })),
        Expr::Nested(_) | Expr::Subquery(_) | Expr::Collate { .. } => strict(first_kind()),
        Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, .. } => strict(first_kind()),
        Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, data_type, .. } => {
            strict(engine_type(&data_type.to_string()))
        }
        Expr::Cast { data_type, .. } => {
            Column::from(operands, engine_type(&data_type.to_string()), Nullability::Possible)
        }
        Expr::Substring { .. } | Expr::Trim { .. } | Expr::Overlay { .. } => strict(Some(ColumnType::String)),
        Expr::Position { .. } => strict(Some(INTEGER)),
        Expr::Extract { field, .. } => {
            strict(Some(INTEGER).filter(|_| !field.to_string().contains("SECOND") && field.to_string() != "EPOCH"))
        }
        Expr::Ceil { .. } | Expr::Floor { .. } => {
            strict(first_kind().and_then(|kind| types::of_function("floor", &kind, None)))
        }
        Expr::AtTimeZone { .. } => strict(Some(TIMESTAMP)),
        Expr::BinaryOp { left, op, right } => binary(op, [left, right], operands),
        Expr::Function(function) => call(function, operands, has_groups),
        Expr::Case { operand, else_result, .. } => {
            let (pairs, otherwise) = operands[usize::from(operand.is_some())..].as_chunks::<2>();
            let results: Vec<_> = pairs.iter().map(|[_, result]| result).chain(otherwise).cloned().collect();
            let nulls = if else_result.is_some() { Column::nulls_of_any(&results) } else { Nullability::Possible };
            Column::from(operands, types::common(&results), nulls)
        }
        Expr::UnaryOp { op: UnaryOperator::Not, .. }
        | Expr::Between { .. }
        | Expr::InList { .. }
        | Expr::InSubquery { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. }
        | Expr::RLike { .. } => strict(Some(ColumnType::Boolean)),
        Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::Exists { .. } => Column::from(operands, Some(ColumnType::Boolean), Nullability::Never),
        _ => Column::from(operands, None, Nullability::Unknown),
    }
}

fn binary(operator: &BinaryOperator, written: [&Expr; 2], operands: &[Column]) -> Column {
    use BinaryOperator::*;
    let nulls = Column::nulls_of_any(operands);
    let kinds = operands[0].kind.as_ref().zip(operands[1].kind.as_ref());
    let lengths = written.map(|expr| Some(number(expr)?.parse::<u64>().ok()?.max(1).ilog10() as i32 + 1));
    let computed = || kinds.and_then(|(one, other)| types::arithmetic(operator, [one, other], lengths));
    // Some engines give null for a division by zero.
    let may_be_zero =
        number(written[1]).and_then(|digits| digits.parse::<f64>().ok()).is_none_or(|divisor| divisor == 0.0);
    let (kind, nulls) = match operator {
        Plus | Minus | Multiply => (computed(), nulls),
        Divide | Modulo => (computed(), if may_be_zero { Nullability::Possible } else { nulls }),
        StringConcat => (Some(ColumnType::String), nulls),
        Spaceship => (Some(ColumnType::Boolean), Nullability::Never),
        Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | Xor => (Some(ColumnType::Boolean), nulls),
        _ => (None, Nullability::Unknown),
    };
    Column::from(operands, kind, nulls)
}

fn call(function: &ast::Function, operands: &[Column], has_groups: bool) -> Column {
    use ast::{FunctionArg::Unnamed, FunctionArgExpr, FunctionArguments::List};
    let name = function_name(function);
    let written = if let List(list) = &function.args { &list.args[..] } else { &[] };
    let plain: Vec<_> = written
        .iter()
        .filter_map(|argument| if let Unnamed(FunctionArgExpr::Expr(expr)) = argument { Some(expr) } else { None })
        .collect();
    // The remaining operands belong to a filter or a window, and only select the rows.
    let arguments =
        if plain.len() == written.len() && !written.is_empty() { &operands[..plain.len()] } else { operands };
    let (first, any_null) = (arguments.first().and_then(|first| first.kind.clone()), Column::nulls_of_any(arguments));
    let all_null = arguments.iter().map(|argument| argument.nulls).min().unwrap_or(Nullability::Unknown);
    let has_rows = function.filter.is_none()
        && match &function.over {
            Some(ast::WindowType::WindowSpec(window)) => window.window_frame.is_none(),
            Some(_) => false,
            None => has_groups,
        };
    let of_group = if has_rows { any_null } else { Nullability::Possible };
    let typed = |function, places| first.as_ref().and_then(|kind| types::of_function(function, kind, places));
    let (kind, nulls) = match name.as_str() {
        // A count reveals no value, so it has no origins.
        "count" | "count_if" | "approx_count_distinct" => {
            return Column::from(&[], Some(ColumnType::INT64), Nullability::Never);
        }
        "row_number" | "rank" | "dense_rank" | "ntile" => return Column::from(&[], Some(INTEGER), Nullability::Never),
        "sum" => (typed("sum", None), of_group),
        "avg" | "mean" => (typed("avg", None), of_group),
        "min" | "max" | "first" | "last" | "first_value" | "last_value" | "any_value" | "bool_and" | "bool_or" => {
            (first, of_group)
        }
        "lag" | "lead" | "nullif" | "min_by" | "max_by" | "mode" => (first, Nullability::Possible),
        "abs" => (first, any_null),
        "round" | "bround" => {
            (typed("round", plain.get(1).map_or(Some(0), |places| number(places)?.parse().ok())), any_null)
        }
        "ceiling" => (typed("floor", None), any_null),
        "coalesce" | "ifnull" | "nvl" => (types::common(arguments), all_null),
        "greatest" | "least" => (types::common(arguments), any_null),
        "if" | "iff" | "nvl2" if arguments.len() == 3 => {
            (types::common(&arguments[1..]), Column::nulls_of_any(&arguments[1..]))
        }
        "concat_ws" => (Some(ColumnType::String), Column::nulls_of_any(&arguments[..arguments.len().min(1)])),
        "date" | "to_date" | "to_timestamp" => {
            let kind = if name == "to_timestamp" { TIMESTAMP } else { ColumnType::Date };
            (Some(kind), if first.is_some_and(|from| from.is_dated()) { any_null } else { Nullability::Possible })
        }
        _ => {
            match FIXED_TYPE_FUNCTIONS.iter().find(|(.., names)| names.split_whitespace().any(|known| known == name)) {
                Some((kind, is_strict, _)) => {
                    (engine_type(kind), if *is_strict { any_null } else { Nullability::Possible })
                }
                None => (None, Nullability::Unknown),
            }
        }
    };
    let column = Column::from(arguments, kind, nulls);
    // A `*` brings in columns whose origins have not been traced.
    let has_star =
        written.iter().any(|argument| matches!(argument, Unnamed(other) if !matches!(other, FunctionArgExpr::Expr(_))));
    let names_columns_in_text = matches!(name.as_str(), "columns" | "identifier");
    Column { has_unknown_origins: column.has_unknown_origins || has_star || names_columns_in_text, ..column }
}

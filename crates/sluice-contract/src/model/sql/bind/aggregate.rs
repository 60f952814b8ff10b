//! Aggregate functions, and the grouping of a `SELECT`.

use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::scope::{Table, index_or_push};
use super::{BindResult, Binder, coerce, excerpt, unsupported};
use crate::model::sql::plan::QuantileMethod::{Continuous, Discrete, Nearest};
use crate::model::sql::plan::{Aggregate, AggregateFunction, Call, Grouping, Step};
use crate::model::sql::tree::{Expr, Kind};
use crate::model::sql::value::{Numeric, Value};
use crate::model::sql::{Type, function_name, problem};

pub fn is_aggregate(name: &str) -> bool {
    named(name).is_some()
}

fn named(name: &str) -> Option<AggregateFunction> {
    use AggregateFunction as F;
    let half = Numeric::Decimal { units: 5, scale: 1 };
    Some(match name {
        "count" => F::Count,
        "sum" => F::Sum,
        "avg" => F::Average,
        "min" => F::Min,
        "max" => F::Max,
        "var" | "var_samp" | "variance" => F::Variance,
        "stddev" | "stddev_samp" | "stdev" => F::StandardDeviation,
        "covar_pop" => F::PopulationCovariance,
        "covar_samp" => F::SampleCovariance,
        "corr" => F::Correlation,
        "median" | "quantile_cont" => F::Quantile { share: half, method: Continuous },
        "quantile_disc" => F::Quantile { share: half, method: Discrete },
        "quantile_nearest" => F::Quantile { share: half, method: Nearest },
        _ => return None,
    })
}

/// Returns the type to which an argument of the type `given` is converted, and the type of the result. Returns `None`
/// if the function does not accept the argument.
fn types_of(function: &AggregateFunction, given: Type) -> Option<(Type, Type)> {
    use AggregateFunction as F;
    let same = |ty| Some((ty, ty));
    match (function, given) {
        (F::Count, _) => Some((given, Type::Integer)),
        (F::Min | F::Max | F::Quantile { method: Discrete | Nearest, .. }, _) | (_, Type::Undeclared | Type::Null) => {
            same(given)
        }
        (F::PopulationCovariance | F::SampleCovariance | F::Correlation, _) => {
            same(Type::Double).filter(|_| given.is_number())
        }
        (F::Sum, Type::Boolean) => same(Type::Integer),
        (F::Sum, _) => same(given).filter(|_| given.is_number() || given == Type::Interval),
        (F::Average, Type::Boolean) => Some((Type::Integer, Type::Numeric)),
        (_, Type::Integer | Type::Numeric) => Some((given, Type::Numeric)),
        (_, Type::Real | Type::Double) => same(Type::Double),
        (F::Variance | F::StandardDeviation, _) => None,
        (_, Type::Date) => same(Type::Timestamp),
        (_, Type::Timestamp | Type::TimestampTz(_) | Type::Time | Type::Interval) => same(given),
        _ => None,
    }
}

impl<'a> Binder<'a> {
    pub(super) fn aggregate(&mut self, written: &'a ast::Function) -> BindResult {
        let call = self.aggregate_call(written)?;
        let has = |test: fn(&Kind) -> bool| call.args.iter().any(|arg| arg.contains(test));
        if has(|kind| matches!(kind, Kind::Aggregate(_) | Kind::Window(_))) {
            let message = format!("{} holds another aggregate or a window", excerpt(written));
            return Err(problem(message, "compute the inner one in a subquery"));
        }
        // PostgreSQL would make it an aggregate of the enclosing query.
        if has(|kind| matches!(kind, Kind::Parameter(_))) && !has(|kind| matches!(kind, Kind::Column(_))) {
            let message = format!("{} names only columns of an enclosing query", excerpt(written));
            return Err(problem(message, "aggregate them in that query"));
        }
        Ok(call)
    }

    pub(super) fn aggregate_call(&mut self, written: &'a ast::Function) -> BindResult {
        use AggregateFunction as F;
        let name = function_name(written);
        let (Some(mut function), FunctionArguments::List(list)) = (named(&name), &written.args) else {
            return Err(unsupported(written));
        };
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let mut args = Vec::new();
        for argument in &list.args {
            args.push(match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => coerce::literal_as_text(self.expr(expr)?),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if function == F::Count && !is_distinct => {
                    Expr::boolean(true)
                }
                _ => return Err(unsupported(written)),
            });
        }
        if function == F::Count && args.is_empty() {
            args.push(Expr::boolean(true));
        }
        if let (F::Quantile { share, .. }, true) = (&mut function, name != "median") {
            *share = args.pop().and_then(share_of).ok_or_else(|| {
                problem(format!("{} needs a fraction from 0 to 1", excerpt(written)), format!("write {name}(x, 0.9)"))
            })?;
        }
        let takes_pairs = matches!(function, F::PopulationCovariance | F::SampleCovariance | F::Correlation);
        let may_be_distinct = !takes_pairs && !matches!(function, F::Quantile { .. });
        if args.len() != 1 + usize::from(takes_pairs) || !list.clauses.is_empty() || is_distinct && !may_be_distinct {
            return Err(unsupported(written));
        }
        let (mut ty, filter) =
            (Type::Null, written.filter.as_deref().map(|filter| self.condition(filter)).transpose()?);
        let mut converted = Vec::new();
        for arg in args {
            let (parameter_type, return_type) = types_of(&function, arg.ty).ok_or_else(|| {
                problem(format!("{} is not defined for {}", excerpt(written), arg.ty), "convert the argument with CAST")
            })?;
            let arg = coerce::conversion(arg, parameter_type);
            ty = ty.wider(return_type).unwrap_or(return_type);
            // An aggregate skips nulls, so FILTER is a CASE, which also guards the argument against errors.
            converted.push(match &filter {
                Some(filter) => Expr::new(
                    parameter_type,
                    Kind::Case,
                    [self.clone_charged(filter)?, arg, Expr::null(parameter_type)],
                ),
                None => arg,
            });
        }
        Ok(Expr::new(ty, Kind::Aggregate(Aggregate { function, is_distinct }), converted))
    }
}

fn share_of(written: Expr) -> Option<Numeric> {
    match coerce::conversion(Some(written).filter(|written| written.ty.is_number())?, Type::Numeric).kind {
        Kind::Constant(Value::Numeric(share)) if share.sign().is_ge() && share <= 1.into() => Some(share),
        _ => None,
    }
}

/// The steps that group the rows of `table` by `keys`. The `outputs` are rewritten to read the result of those steps.
pub fn group<'e>(
    keys: &[Expr],
    outputs: impl IntoIterator<Item = &'e mut Expr>,
    table: &Table,
) -> BindResult<[Step; 2]> {
    let mut calls = Vec::new();
    let mut over_groups = |node: &Expr| match (keys.iter().position(|key| key == node), &node.kind) {
        // Two constants may be equal and yet be written differently, as 1.0 and 1.00 are.
        (_, Kind::Constant(_)) => Ok(None),
        (Some(index), _) => Ok(Some(Expr::column(node.ty, index))),
        (_, Kind::Aggregate(_)) => {
            Ok(Some(Expr::column(node.ty, keys.len() + index_or_push(&mut calls, node.clone()))))
        }
        (_, Kind::Column(index)) => Err(problem(
            format!("column `{}` is neither in GROUP BY nor within an aggregate", table.name_at(*index)),
            "add it to GROUP BY, or compute the aggregate in a subquery or over a window",
        )),
        _ => Ok(None),
    };
    outputs.into_iter().try_for_each(|output| output.replace(&mut over_groups))?;

    let (mut inputs, mut aggregates) = (keys.to_vec(), Vec::new());
    for Expr { ty, kind, args } in calls {
        if let Kind::Aggregate(function) = kind {
            aggregates.push(Call {
                function,
                inputs: args.into_iter().map(|arg| index_or_push(&mut inputs, arg)).collect(),
                ty,
            });
        }
    }
    Ok([Step::Project(inputs), Step::Group(Grouping { keys: (0..keys.len()).collect(), aggregates })])
}

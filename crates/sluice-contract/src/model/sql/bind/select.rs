//! Binds one `SELECT` as a chain of steps, in the order in which SQL applies its clauses.

use sqlparser::ast::{self, Distinct, GroupByExpr, LimitClause, OrderByKind, SetExpr};

use super::from::Relation;
use super::outputs::Outputs;
use super::scope::index_or_push;
use super::{BindResult, Binder, aggregate, excerpt, operator, unsupported, window};
use crate::model::Comparison;
use crate::model::sql::plan::{Direction, Grouping, Source, Step, Window, WindowFunction};
use crate::model::sql::tree::{Expr, Kind};
use crate::model::sql::value::Value;
use crate::model::sql::{Type, problem};

/// The clauses that follow `WHERE`, as expressions over the table's columns.
struct Clauses {
    outputs: Outputs,
    /// The `GROUP BY` keys, or `None` for a `SELECT` that does not aggregate.
    group_keys: Option<Vec<Expr>>,
    having: Option<Expr>,
    /// The conditions of `QUALIFY` and `DISTINCT ON`, which filter rows after the windows are computed.
    late_filters: Vec<Expr>,
    sort_keys: Vec<(Expr, Direction)>,
}

fn is_aggregate(kind: &Kind) -> bool {
    matches!(kind, Kind::Aggregate(_))
}

fn is_window(kind: &Kind) -> bool {
    matches!(kind, Kind::Window(_))
}

impl<'a> Binder<'a> {
    pub(super) fn query(&mut self, query: &'a ast::Query) -> BindResult<Relation> {
        let SetExpr::Select(select) = &*query.body else { return Err(unsupported(&query.body)) };
        refuse_other_clauses(query, select)?;
        let (outer_names, depth) = (self.ctes.len(), self.levels.len() - 1);
        self.ctes.extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|named| (named, depth)));

        let (mut plan, table) = self.from(&select.from)?;
        let level = self.level();
        (level.table, level.windows) = (Some(table), &select.named_window);
        if let Some(written) = &select.selection {
            plan.steps.push(Step::Filter(refuse_aggregates_and_windows(self.condition(written)?, "WHERE")?));
        }
        let Clauses { mut outputs, group_keys, mut having, mut late_filters, mut sort_keys } =
            self.clauses(query, select)?;
        let table = self.level().table.take().expect("the table was just set");
        self.ctes.truncate(outer_names);
        let in_utc = outputs.iter().map(|(_, output)| output.is_in_utc()).collect();

        let mut exprs: Vec<&mut Expr> = outputs.iter_mut().map(|(_, output)| output).chain(&mut late_filters).collect();
        exprs.extend(sort_keys.iter_mut().map(|(key, _)| key));
        if let Some(keys) = &group_keys {
            plan.steps.extend(aggregate::group(
                keys,
                exprs.iter_mut().map(|expr| &mut **expr).chain(&mut having),
                &table,
            )?);
            plan.steps.extend(having.map(Step::Filter));
        }
        plan.steps.extend(window::compute(exprs));
        plan.steps.extend(late_filters.into_iter().map(Step::Filter));

        let columns: Vec<_> = outputs.iter().map(|(name, output)| (name.clone(), output.ty)).collect();
        let mut projected: Vec<_> = outputs.into_iter().map(|(_, output)| output).collect();
        let keys: Vec<_> =
            sort_keys.into_iter().map(|(key, direction)| (index_or_push(&mut projected, key), direction)).collect();
        let has_hidden_keys = projected.len() > columns.len();
        plan.steps.push(Step::Project(projected));
        if select.distinct == Some(Distinct::Distinct) {
            if has_hidden_keys {
                return Err(problem("with DISTINCT, ORDER BY can name only output columns", "select what you sort by"));
            }
            plan.steps.push(Step::Group(Grouping { keys: (0..columns.len()).collect(), aggregates: Vec::new() }));
        }
        let (offset, count) = self.limit(query)?;
        plan.steps.extend(
            (!keys.is_empty()).then(|| Step::Sort { keys, keep: count.map(|count| count.saturating_add(offset)) }),
        );
        plan.steps.extend((offset > 0 || count.is_some()).then_some(Step::Limit { offset, count }));
        if let Some(used) = table.used {
            plan.source = Source::Batch(used);
        }
        Ok(Relation { plan, columns, in_utc })
    }

    fn clauses(&mut self, query: &'a ast::Query, select: &'a ast::Select) -> BindResult<Clauses> {
        self.level().aliases = self.outputs(&select.projection)?;
        let outputs: Vec<_> = self.level().aliases.iter().map(|(_, output)| output.clone()).collect();
        let group_keys: Vec<_> = match &select.group_by {
            GroupByExpr::Expressions(keys, _) => keys
                .iter()
                .map(|key| refuse_aggregates_and_windows(self.group_key(key)?, "GROUP BY"))
                .collect::<BindResult<_>>()?,
            GroupByExpr::All(_) => outputs
                .iter()
                .filter(|output| !output.contains(|kind| is_aggregate(kind) || is_window(kind)))
                .cloned()
                .collect(),
        };
        let having = select.having.as_ref().map(|having| self.condition(having)).transpose()?;
        if having.as_ref().is_some_and(|having| having.contains(is_window)) {
            return Err(problem("HAVING cannot hold a window", "compute it in a subquery"));
        }
        let sort_keys: Vec<_> = match query.order_by.as_ref().map(|order| &order.kind) {
            None => Vec::new(),
            Some(OrderByKind::Expressions(keys)) if !is_all(keys) => keys
                .iter()
                .map(|key| Ok((self.sort_key(&key.expr)?, window::direction(key.options))))
                .collect::<BindResult<_>>()?,
            Some(OrderByKind::Expressions(keys)) => all_outputs(&outputs, keys[0].options),
            Some(OrderByKind::All(options)) => all_outputs(&outputs, *options),
        };
        self.level().is_in_qualify = true;
        let mut late_filters =
            Vec::from_iter(select.qualify.as_ref().map(|qualify| self.condition(qualify)).transpose()?);
        self.level().is_in_qualify = false;
        if let Some(Distinct::On(keys)) = &select.distinct {
            let keys = keys.iter().map(|key| self.sort_key(key)).collect::<BindResult<_>>()?;
            late_filters.push(distinct_on_filter(keys, &sort_keys).filter(|_| late_filters.is_empty()).ok_or_else(
                || problem("DISTINCT ON cannot be combined with QUALIFY or a window", "compute those in a subquery"),
            )?);
        }
        let mut exprs = outputs.iter().chain(&late_filters).chain(sort_keys.iter().map(|(key, _)| key));
        let aggregates = !group_keys.is_empty() || having.is_some() || exprs.any(|expr| expr.contains(is_aggregate));
        let outputs = std::mem::take(&mut self.level().aliases);
        Ok(Clauses { outputs, group_keys: aggregates.then_some(group_keys), having, late_filters, sort_keys })
    }

    /// Returns the number of rows to skip, and the maximum number to return.
    fn limit(&mut self, query: &'a ast::Query) -> BindResult<(usize, Option<usize>)> {
        let (offset, count) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            None => (None, None),
        };
        let mut number = |written: &'a ast::Expr| match self.expr(written)? {
            Expr { ty: Type::Integer, kind: Kind::Constant(Value::Integer(rows @ 0..)), .. } => {
                Ok(usize::try_from(rows).unwrap_or(usize::MAX))
            }
            _ => Err(problem(format!("{} is not a valid row count", excerpt(written)), "write a whole number")),
        };
        let count = match &query.fetch {
            Some(fetch) => Some(fetch.quantity.as_ref().map_or(Ok(1), &mut number)?),
            None => count.map(&mut number).transpose()?,
        };
        Ok((offset.map_or(Ok(0), number)?, count))
    }
}

fn refuse_aggregates_and_windows(expr: Expr, clause: &str) -> BindResult {
    if expr.contains(|kind| is_aggregate(kind) || is_window(kind)) {
        return Err(problem(format!("{clause} cannot hold an aggregate or a window"), "compute it in a subquery"));
    }
    Ok(expr)
}

/// The generic dialect reads `ORDER BY ALL` as the name of a column.
fn is_all(keys: &[ast::OrderByExpr]) -> bool {
    matches!(keys, [only] if only.expr.to_string().eq_ignore_ascii_case("all"))
}

fn all_outputs(outputs: &[Expr], options: ast::OrderByOptions) -> Vec<(Expr, Direction)> {
    outputs.iter().map(|output| (output.clone(), window::direction(options))).collect()
}

/// Returns the condition that is equivalent to `DISTINCT ON`, or `None` if a key itself contains a window.
fn distinct_on_filter(mut keys: Vec<Expr>, sort_keys: &[(Expr, Direction)]) -> Option<Expr> {
    let window = Window {
        function: WindowFunction::RowNumber,
        partition_keys: keys.len(),
        order: sort_keys.iter().map(|(_, direction)| *direction).collect(),
        frame: window::DEFAULT_FRAME,
    };
    keys.extend(sort_keys.iter().map(|(key, _)| key.clone()));
    let keys = Some(keys).filter(|keys| !keys.iter().any(|key| key.contains(is_window)))?;
    let number = Expr::new(Type::Integer, Kind::Window(window.into()), keys);
    operator::compare(Comparison::Equal, [number, Expr::integer(1)], "").ok()
}

/// Refuses the clauses that the binder does not implement, because ignoring one would change the query's meaning.
fn refuse_other_clauses(query: &ast::Query, select: &ast::Select) -> BindResult<()> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    let fills = |order: &ast::OrderBy| {
        order.interpolate.is_some()
            || matches!(&order.kind, OrderByKind::Expressions(keys) if keys.iter().any(|key| key.with_fill.is_some()))
    };
    let clauses = [
        ("WITH RECURSIVE", query.with.as_ref().is_some_and(|with| with.recursive)),
        ("WITH FILL", query.order_by.as_ref().is_some_and(fills)),
        (
            "LIMIT BY",
            matches!(&query.limit_clause, Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty()),
        ),
        ("FETCH with PERCENT or TIES", query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties || fetch.percent)),
        ("FOR", !query.locks.is_empty() || query.for_clause.is_some()),
        ("SETTINGS", query.settings.is_some()),
        ("FORMAT", query.format_clause.is_some()),
        ("|>", !query.pipe_operators.is_empty()),
        ("TOP", select.top.is_some()),
        ("EXCLUDE", select.exclude.is_some()),
        ("INTO", select.into.is_some()),
        ("LATERAL VIEW", !select.lateral_views.is_empty()),
        ("PREWHERE", select.prewhere.is_some()),
        ("CONNECT BY", !select.connect_by.is_empty()),
        ("ROLLUP, CUBE or TOTALS", !modifiers.is_empty()),
        ("CLUSTER BY", !select.cluster_by.is_empty()),
        ("DISTRIBUTE BY", !select.distribute_by.is_empty()),
        ("SORT BY", !select.sort_by.is_empty()),
        ("SELECT AS", select.value_table_mode.is_some()),
    ];
    clauses.into_iter().find(|(_, is_there)| *is_there).map_or(Ok(()), |(clause, _)| Err(unsupported(clause)))
}

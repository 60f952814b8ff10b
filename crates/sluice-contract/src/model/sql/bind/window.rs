//! Window functions.

use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType};

use super::scope::index_or_push;
use super::{BindResult, Binder, coerce, excerpt, is_aggregate, unsupported};
use crate::model::sql::allowlist::plain_arguments;
use crate::model::sql::plan::{Call, Direction, FrameBound, Step, Window, WindowFunction};
use crate::model::sql::tree::{Expr, Kind};
use crate::model::sql::{Type, function_name, problem};

pub fn is_window_function(name: &str) -> bool {
    named(name).is_some()
}

fn named(name: &str) -> Option<WindowFunction> {
    Some(match name {
        "row_number" => WindowFunction::RowNumber,
        "rank" => WindowFunction::Rank,
        "dense_rank" => WindowFunction::DenseRank,
        "lag" => WindowFunction::Lag,
        "lead" => WindowFunction::Lead,
        "first_value" => WindowFunction::FirstValue,
        "last_value" => WindowFunction::LastValue,
        _ => return None,
    })
}

pub const DEFAULT_FRAME: [FrameBound; 2] = [FrameBound::Unbounded, FrameBound::Peers];

/// The clauses of a window, including those that it inherits from named windows.
#[derive(Default)]
struct Clauses<'a> {
    partition_by: &'a [ast::Expr],
    order_by: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

/// Returns the sort direction. As in PostgreSQL, null sorts as larger than every value by default.
pub fn direction(options: ast::OrderByOptions) -> Direction {
    let is_descending = options.asc == Some(false);
    Direction { is_descending, nulls_first: options.nulls_first.unwrap_or(is_descending) }
}

impl<'a> Binder<'a> {
    pub(super) fn window(&mut self, written: &'a ast::Function, over: &'a WindowType) -> BindResult {
        let known = self.level().windows;
        let clauses = match over {
            WindowType::WindowSpec(spec) => clauses_of(spec, known)?,
            WindowType::NamedWindow(name) => clauses_named(name, known)?,
        };
        let is_in_qualify = std::mem::take(&mut self.level().is_in_qualify);
        let (function, ty, mut args) = self.window_function(written)?;
        let keys = clauses.partition_by.iter().chain(clauses.order_by.iter().map(|key| &key.expr));
        args.extend(self.exprs(keys)?.into_iter().map(coerce::literal_as_text));
        self.level().is_in_qualify = is_in_qualify;
        if args.iter().any(|arg| arg.contains(|kind| matches!(kind, Kind::Window(_)))) {
            let message = format!("{} holds another window", excerpt(written));
            return Err(problem(message, "compute the inner one in a subquery"));
        }
        let window = Window {
            function,
            partition_keys: clauses.partition_by.len(),
            order: clauses.order_by.iter().map(|key| direction(key.options)).collect(),
            frame: clauses.frame.map_or(Some(DEFAULT_FRAME), frame_of).ok_or_else(|| {
                let message = format!("the frame of {} is not supported", excerpt(written));
                problem(
                    message,
                    "use ROWS, or RANGE with UNBOUNDED and CURRENT ROW, with the start of the frame before its end",
                )
            })?,
        };
        Ok(Expr::new(ty, Kind::Window(window.into()), args))
    }

    fn window_function(&mut self, written: &'a ast::Function) -> BindResult<(WindowFunction, Type, Vec<Expr>)> {
        use WindowFunction as F;
        let name = function_name(written);
        if is_aggregate(&name)
            && let Expr { ty, kind: Kind::Aggregate(aggregate), args } = self.aggregate_call(written)?
        {
            return Ok((F::Aggregate(aggregate), ty, args));
        }
        let call = named(&name).zip(plain_arguments(&written.args)).filter(|_| written.filter.is_none());
        let (function, args) = call.ok_or_else(|| unsupported(written))?;
        let mut args = self.exprs(args)?.into_iter();
        let (ty, args) = match (&function, args.len(), args.next().map(coerce::literal_as_text)) {
            (F::RowNumber | F::Rank | F::DenseRank, 0, _) => (Type::Integer, Vec::new()),
            (F::FirstValue | F::LastValue, 1, Some(value)) => (value.ty, vec![value]),
            (F::Lag | F::Lead, ..=3, Some(value)) => {
                let offset = args.next().unwrap_or(Expr::integer(1));
                if !matches!(offset.ty, Type::Integer | Type::Null | Type::Undeclared) {
                    return Err(problem(format!("the offset of {} is not an integer", excerpt(written)), "count rows"));
                }
                let (ty, mut args) =
                    coerce::unify(vec![value, args.next().unwrap_or(Expr::null(Type::Null))], written)?;
                args.insert(1, offset);
                (ty, args)
            }
            _ => return Err(unsupported(written)),
        };
        Ok((function, ty, args))
    }
}

fn clauses_of<'a>(spec: &'a WindowSpec, known: &'a [ast::NamedWindowDefinition]) -> BindResult<Clauses<'a>> {
    let base = spec.window_name.as_ref().map_or(Ok(Clauses::default()), |name| clauses_named(name, known))?;
    Ok(Clauses {
        partition_by: if spec.partition_by.is_empty() { base.partition_by } else { &spec.partition_by },
        order_by: if spec.order_by.is_empty() { base.order_by } else { &spec.order_by },
        frame: spec.window_frame.as_ref().or(base.frame),
    })
}

/// Looks up a named window. A window can refer only to those defined before it, so there is no cycle.
fn clauses_named<'a>(name: &ast::Ident, known: &'a [ast::NamedWindowDefinition]) -> BindResult<Clauses<'a>> {
    let index = known.iter().position(|window| window.0.value.eq_ignore_ascii_case(&name.value));
    let index = index.ok_or_else(|| problem(format!("no window is named `{name}`"), "define it under WINDOW"))?;
    match &known[index].1 {
        NamedWindowExpr::WindowSpec(spec) => clauses_of(spec, &known[..index]),
        NamedWindowExpr::NamedWindow(other) => clauses_named(other, &known[..index]),
    }
}

fn frame_of(frame: &ast::WindowFrame) -> Option<[FrameBound; 2]> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let rows = |count: &ast::Expr| count.to_string().parse::<u32>().ok().map(i64::from);
    let bound = |bound: &WindowFrameBound| match (bound, frame.units) {
        (Preceding(None) | Following(None), _) => Some(FrameBound::Unbounded),
        (CurrentRow, WindowFrameUnits::Rows) => Some(FrameBound::Rows(0)),
        (CurrentRow, _) => Some(FrameBound::Peers),
        (Preceding(Some(count)), WindowFrameUnits::Rows) => Some(FrameBound::Rows(-rows(count)?)),
        (Following(Some(count)), WindowFrameUnits::Rows) => Some(FrameBound::Rows(rows(count)?)),
        _ => None,
    };
    match (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow)) {
        (Following(None), _) | (_, Preceding(None)) => None,
        (Following(_), CurrentRow | Preceding(_)) | (CurrentRow, Preceding(_)) => None,
        (start, end) => Some([bound(start)?, bound(end)?]),
    }
}

/// The steps that compute the windows within `outputs`, which are rewritten to read the result of those steps.
pub fn compute(mut outputs: Vec<&mut Expr>) -> Vec<Step> {
    let is_window = |kind: &Kind| matches!(kind, Kind::Window(_));
    if !outputs.iter().any(|output| output.contains(is_window)) {
        return Vec::new();
    }
    // A window step buffers all its rows, so only the columns that are read are passed to it.
    let (mut inputs, mut calls, mut read) = (Vec::new(), Vec::new(), Vec::<Expr>::new());
    let mut open: Vec<&Expr> = outputs.iter().map(|output| &**output).collect();
    while let Some(node) = open.pop() {
        match &node.kind {
            Kind::Column(_) => _ = index_or_push(&mut inputs, node.clone()),
            Kind::Window(_) if read.contains(node) => {}
            Kind::Window(window) => {
                let indexes = node.args.iter().map(|arg| index_or_push(&mut inputs, arg.clone())).collect();
                calls.push(Call { function: (**window).clone(), inputs: indexes, ty: node.ty });
                read.push(node.clone());
            }
            _ => open.extend(&node.args),
        }
    }
    let mut after_windows = |node: &Expr| {
        let is_read = is_window(&node.kind) || matches!(node.kind, Kind::Column(_));
        let index = inputs.iter().chain(&read).position(|column| is_read && column == node);
        Ok::<_, std::convert::Infallible>(index.map(|index| Expr::column(node.ty, index)))
    };
    let Ok(()) = outputs.iter_mut().try_for_each(|output| output.replace(&mut after_windows));
    vec![Step::Project(inputs), Step::Window(calls)]
}

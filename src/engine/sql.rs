//! SQL conditions as Polars expressions over one chunk.
//!
//! Left alone, Polars would wrap integers around, round decimals, rank NaN above everything and
//! refuse to compare dates with text. So the columns are widened first, and the literals that meet
//! them are replaced by constants of the column's own type.

use std::ops::ControlFlow;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use polars::prelude::{
    self as pl, DataFrame, DataType, IntoColumn, IntoLazy, PolarsResult, Series, TimeZone, polars_ensure,
};
use polars_arrow::bitmap::Bitmap;
use sqlparser::ast::{self, BinaryOperator as Op, Expr, Ident, visit_expressions, visit_expressions_mut};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

use super::columns::Columns;
use super::constant::{Constant, scale_of};
use super::frame::{Frame, truths};
use crate::contract::sql::{SqlCondition, column_name, function_name};
use crate::contract::{ColumnType, Literal, Number, Scalar, TimeUnit, Zone};
use crate::input::polars_unit;

pub struct Condition {
    expr: pl::Expr,
    inputs: Vec<Input>,
}

struct Input {
    place: usize,
    /// Never a name that Polars would take for a pattern or a wildcard.
    alias: String,
    dtype: DataType,
}

impl Condition {
    pub fn bind(condition: &SqlCondition, columns: &Columns, as_of: DateTime<Utc>) -> Result<Self, String> {
        let places = columns.require_all(condition.columns.iter().map(String::as_str).collect())?;
        columns.refuse_json(&places)?;
        let kinds: Vec<_> = places.iter().map(|&place| columns.kind(place)).collect();
        // A few functions, such as `substr`, take no wide arguments.
        let attempt = |widen| Translator::new(condition, &kinds, widen, as_of).translate(&places);
        attempt(true).or_else(|_| attempt(false)).map_err(|error| {
            let cause = error.to_string().lines().next().unwrap_or_default().replace(ALIAS_MARK, "");
            format!("the condition cannot run on these columns: {cause}")
        })
    }

    pub fn reads(&self, column: usize) -> bool {
        self.inputs.iter().any(|input| input.place == column)
    }

    /// Only `rows` are evaluated, so that a cast cannot fail on a row that `when` left out.
    pub fn holds(&self, frame: &Frame, rows: &Bitmap, if_unknown: bool) -> PolarsResult<Bitmap> {
        let picked = pl::BooleanChunked::from_bitmap(pl::PlSmallStr::EMPTY, rows.clone());
        let column = |input: &Input| {
            let series = frame.series(input.place)?;
            input.prepare(&if rows.unset_bits() == 0 { series.clone() } else { series.filter(&picked)? })
        };
        let answers =
            self.answers(self.inputs.iter().map(column).collect::<PolarsResult<_>>()?, rows.set_bits(), if_unknown)?;
        let mut answers = answers.iter();
        Ok(rows.iter().map(|is_picked| is_picked && answers.next().unwrap_or(false)).collect())
    }

    fn answers(&self, columns: Vec<pl::Column>, height: usize, if_unknown: bool) -> PolarsResult<Bitmap> {
        let result = DataFrame::new(height, columns)?.lazy().select([self.expr.clone()]).collect()?;
        let answers = &result.columns()[0];
        let is_boolean = answers.dtype().is_bool() || answers.dtype().is_null();
        polars_ensure!(is_boolean, ComputeError: "it gives {} and not true or false", answers.dtype());
        // A condition on no column gives one answer for all rows.
        let answers = if answers.len() == 1 { answers.new_from_index(0, height) } else { answers.clone() }
            .cast(&DataType::Boolean)?;
        polars_ensure!(answers.len() == height, ComputeError: "it does not give one answer for each row");
        let known = truths(answers.bool()?);
        Ok(if if_unknown { &known | &truths(&answers.is_null()) } else { known })
    }
}

impl Input {
    fn prepare(&self, series: &Series) -> PolarsResult<pl::Column> {
        let prepared = match (series.dtype(), &self.dtype) {
            (_, DataType::Unknown(_)) => series.clone(),
            // The ticks are in UTC either way; only the clock that shows them changes.
            (DataType::Datetime(..), DataType::Datetime(unit, zone)) => {
                series.to_physical_repr().into_owned().into_datetime(*unit, zone.clone())
            }
            (kind, wanted) if kind.is_float() => {
                let nulls = Series::full_null(pl::PlSmallStr::EMPTY, series.len(), kind);
                series.zip_with(&series.is_not_nan()?, &nulls)?.cast(wanted)?
            }
            (_, wanted) => series.strict_cast(wanted)?,
        };
        Ok(prepared.with_name(self.alias.as_str().into()).into_column())
    }
}

const ALIAS_MARK: &str = "#";

struct Translator<'a> {
    condition: &'a SqlCondition,
    kinds: &'a [&'a ColumnType],
    widen: bool,
    as_of: DateTime<Utc>,
    /// The one zone that the columns name, in which `EXTRACT` then works; otherwise UTC.
    zone: Zone,
    constants: Vec<pl::Scalar>,
}

impl<'a> Translator<'a> {
    fn new(condition: &'a SqlCondition, kinds: &'a [&'a ColumnType], widen: bool, as_of: DateTime<Utc>) -> Self {
        let mut zones = kinds.iter().filter_map(|kind| match kind {
            ColumnType::Datetime { zone: Zone::Named(zone), .. } => Some(*zone),
            _ => None,
        });
        let zone = zones.next().filter(|first| *first != Tz::UTC && zones.all(|zone| zone == *first));
        Self { condition, kinds, widen, as_of, zone: zone.map_or(Zone::Naive, Zone::Named), constants: Vec::new() }
    }

    fn translate(mut self, places: &[usize]) -> PolarsResult<Condition> {
        let mut syntax = (*self.condition.syntax).clone();
        let _ = visit_expressions_mut(&mut syntax, |expr| {
            self.rewrite(expr);
            ControlFlow::<()>::Continue(())
        });
        // Polars takes text, and what it parses must be exactly the tree that lint allowed.
        let text = syntax.to_string();
        let reparsed = Parser::new(&GenericDialect).try_with_sql(&text).and_then(|mut parser| parser.parse_expr());
        polars_ensure!(reparsed.is_ok_and(|tree| tree == syntax), ComputeError: "its quoting or signs are too unusual");

        let expr = polars::sql::sql_expr(&text)?.map_expr(|expr| match &expr {
            pl::Expr::Column(name) => {
                name.parse::<usize>().map_or(expr.clone(), |index| pl::lit(self.constants[index].clone()))
            }
            _ => expr,
        });
        let input = |((name, kind), place): ((&String, &&ColumnType), &usize)| Input {
            place: *place,
            alias: alias(name),
            dtype: self.dtype(kind),
        };
        let inputs: Vec<_> = self.condition.columns.iter().zip(self.kinds).zip(places).map(input).collect();

        // A trial on one row of nulls finds type errors here, where the message can hold no cell value.
        let nothing = |input: &Input| {
            let dtype = if input.dtype.is_known() { &input.dtype } else { &DataType::Null };
            pl::Column::full_null(input.alias.as_str().into(), 1, dtype)
        };
        let trial = inputs.iter().map(nothing).collect();
        let condition = Condition { expr, inputs };
        condition.answers(trial, 1, false).map(|_| condition)
    }

    fn dtype(&self, kind: &ColumnType) -> DataType {
        match kind {
            ColumnType::Integer { signed, bits }
                if (!signed && *bits == 64) || self.widen && self.operators(is_arithmetic) > 0 =>
            {
                DataType::Int128
            }
            ColumnType::Integer { .. } => DataType::Int64,
            ColumnType::Float { bits: 64 } => DataType::Float64,
            ColumnType::Float { .. } => DataType::Float32,
            ColumnType::Decimal { .. } => {
                DataType::Decimal(ColumnType::MOST_DIGITS.into(), self.working_scale().into())
            }
            ColumnType::Datetime { unit, .. } => self.datetime(unit.unwrap_or(TimeUnit::Microseconds)),
            ColumnType::Duration { unit } => DataType::Duration(polars_unit(unit.unwrap_or(TimeUnit::Microseconds))),
            ColumnType::Date => DataType::Date,
            ColumnType::Time => DataType::Time,
            ColumnType::Boolean => DataType::Boolean,
            _ if kind.is_text() => DataType::String,
            _ => DataType::Unknown(pl::UnknownKind::Any),
        }
    }

    fn datetime(&self, unit: TimeUnit) -> DataType {
        DataType::Datetime(
            polars_unit(unit),
            (self.zone != Zone::Naive).then(|| TimeZone::from_chrono(&self.zone.clock())),
        )
    }

    fn operators(&self, counts: impl Fn(&Op) -> bool) -> usize {
        let mut count = 0;
        let _ = visit_expressions(&self.condition.syntax, |expr| {
            count += usize::from(matches!(expr, Expr::BinaryOp { op, .. } if counts(op)));
            ControlFlow::<()>::Continue(())
        });
        count
    }

    /// Polars rounds a product to its factors' scale, so they get the places that the product needs.
    fn working_scale(&self) -> u8 {
        const MOST_PLACES: usize = 20;
        let mut scales: Vec<usize> = self.kinds.iter().map(|kind| scale_of(kind).into()).collect();
        let _ = visit_expressions(&self.condition.syntax, |expr| {
            scales.extend(
                fraction(expr).map(|value| value.fractional_digit_count().clamp(0, MOST_PLACES as i64) as usize),
            );
            ControlFlow::<()>::Continue(())
        });
        let finest = scales.into_iter().max().unwrap_or(0);
        let needed = match self.operators(|op| *op == Op::Divide) {
            0 => finest * (1 + self.operators(|op| *op == Op::Multiply)),
            _ => MOST_PLACES,
        };
        needed.min(MOST_PLACES).max(finest) as u8
    }

    /// Children come first, so the columns below `expr` already have their aliases.
    fn rewrite(&mut self, expr: &mut Expr) {
        if let Some(name) = column_name(expr) {
            *expr = Expr::Identifier(Ident::with_quote('"', alias(&name)));
        } else if let Some(constant) = self.clock_reading(expr).or_else(|| self.exact_fraction(expr)) {
            *expr = self.constant(constant);
        }
        match expr {
            Expr::BinaryOp { left, op: Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq, right } => {
                self.adapt(right, left);
                self.adapt(left, right);
            }
            Expr::Between { expr, low, high, .. } => [low, high].into_iter().for_each(|end| self.adapt(end, expr)),
            Expr::InList { expr: column, list, negated } => {
                list.iter_mut().for_each(|member| self.adapt(member, column));
                // Polars takes only plain literals in a list, and lets a null in it pass for "not found".
                if !list.iter().all(is_plain_value) {
                    let any = any_equal(column, list);
                    *expr = if *negated {
                        nested(Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: Box::new(any) })
                    } else {
                        any
                    };
                }
            }
            _ => {}
        }
    }

    fn constant(&mut self, value: pl::Scalar) -> Expr {
        self.constants.push(value);
        Expr::Identifier(Ident::with_quote('"', (self.constants.len() - 1).to_string()))
    }

    fn clock_reading(&self, expr: &Expr) -> Option<pl::Scalar> {
        let Expr::Function(function) = expr else { return None };
        match function_name(function).as_str() {
            "current_date" => {
                Some(pl::Scalar::new_date(self.as_of.with_timezone(&self.zone.clock()).date_naive().to_epoch_days()))
            }
            "now" | "current_timestamp" => {
                typed(self.as_of.timestamp_micros().into(), &self.datetime(TimeUnit::Microseconds))
            }
            _ => None,
        }
    }

    /// Among decimals, `0.1` is a decimal too.
    fn exact_fraction(&self, expr: &Expr) -> Option<pl::Scalar> {
        let any = |test: fn(&ColumnType) -> bool| self.kinds.iter().any(|kind| test(kind));
        let among_decimals = any(|kind| matches!(kind, ColumnType::Decimal { .. }));
        let value = fraction(expr).filter(|_| self.widen && among_decimals)?;
        let Constant::Ticks { floor, is_exact: true } = Constant::scaled(&value, self.working_scale()) else {
            return None;
        };
        typed(floor, &DataType::Decimal(ColumnType::MOST_DIGITS.into(), self.working_scale().into()))
    }

    /// Turns a date or time written as text into a constant of the type of the `column` that it meets.
    fn adapt(&mut self, written: &mut Expr, column: &Expr) {
        let text = match &*written {
            Expr::Value(value) | Expr::TypedString(ast::TypedString { value, .. }) => value.clone().into_string(),
            _ => None,
        };
        let index =
            column_name(column).and_then(|name| self.condition.columns.iter().position(|known| alias(known) == name));
        let Some((text, kind)) = text.zip(index.map(|index| self.kinds[index])) else { return };
        if let Ok(Constant::Ticks { floor, is_exact: true }) = Constant::of(&Literal::new(Scalar::Text, text), kind)
            && let Some(value) = typed(floor, &self.dtype(kind))
        {
            *written = self.constant(value);
        }
    }
}

fn alias(column: &str) -> String {
    format!("{ALIAS_MARK}{column}")
}

fn is_arithmetic(op: &Op) -> bool {
    matches!(op, Op::Plus | Op::Minus | Op::Multiply)
}

fn fraction(expr: &Expr) -> Option<bigdecimal::BigDecimal> {
    let Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = expr else { return None };
    match Number::parse(digits)? {
        Number::Fraction(value) => Some(value),
        _ => None,
    }
}

fn is_plain_value(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(value) if value.value != ast::Value::Null)
}

fn typed(ticks: i128, dtype: &DataType) -> Option<pl::Scalar> {
    let narrow = || i64::try_from(ticks).ok();
    Some(match dtype {
        DataType::Decimal(precision, scale) => pl::Scalar::new_decimal(ticks, *precision, *scale),
        DataType::Date => pl::Scalar::new_date(ticks.try_into().ok()?),
        DataType::Time => pl::Scalar::new(DataType::Time, pl::AnyValue::Time(narrow()?)),
        DataType::Datetime(unit, zone) => pl::Scalar::new_datetime(narrow()?, *unit, zone.clone()),
        _ => return None,
    })
}

fn nested(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}

/// `(a = x OR a = y …)` as a balanced tree, so that a long list is not a deep one.
fn any_equal(column: &Expr, members: &[Expr]) -> Expr {
    let binary = |left, op, right| nested(Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) });
    match members {
        [] => Expr::value(ast::Value::Boolean(false)),
        [only] => binary(nested(column.clone()), Op::Eq, nested(only.clone())),
        _ => {
            let (first, second) = members.split_at(members.len() / 2);
            binary(any_equal(column, first), Op::Or, any_equal(column, second))
        }
    }
}

//! Binds scalar functions, which read only one row.

use std::fmt::Display;

use chrono::format::StrftimeItems;
use sqlparser::ast;

use super::expr::case;
use super::{BindResult, Binder, coerce, excerpt, is_aggregate, operator, signature, unsupported};
use crate::model::Comparison;
use crate::model::sql::allowlist::plain_arguments;
use crate::model::sql::pattern::PatternOptions;
use crate::model::sql::tree::{DatePart, Expr, Function, Kind, Temporal};
use crate::model::sql::value::cast::Modifier;
use crate::model::sql::value::{Rounding, Value, datetime};
use crate::model::sql::{CLOCK_FUNCTIONS, Type, function_name, problem};

#[rustfmt::skip]
const ROW_FUNCTIONS: [&str; 46] = [
    "abs", "cbrt", "ceil", "ceiling", "div", "exp", "floor", "ln", "log", "log10", "log2", "mod", "pi", "pow",
    "power", "round", "sign", "sqrt", "trunc",
    "coalesce", "greatest", "if", "ifnull", "least", "nullif",
    "date", "date_part", "partition_date", "strftime",
    "char_length", "concat", "concat_ws", "ends_with", "left", "length", "lower", "ltrim", "octet_length",
    "regexp_like", "replace", "right", "rtrim", "split_part", "starts_with", "strpos", "upper",
];

pub fn row_functions() -> Vec<&'static str> {
    [&ROW_FUNCTIONS[..], &CLOCK_FUNCTIONS].concat()
}

impl<'a> Binder<'a> {
    pub(super) fn function(&mut self, function: &'a ast::Function) -> BindResult {
        let name = function_name(function);
        let is_ordinary = function.within_group.is_empty()
            && function.null_treatment.is_none()
            && function.parameters == ast::FunctionArguments::None;
        match (&function.over, plain_arguments(&function.args)) {
            _ if !is_ordinary => Err(unsupported(function)),
            (Some(window), _) => self.window(function, window),
            _ if is_aggregate(&name) => self.aggregate(function),
            _ if super::is_window_function(&name) => {
                Err(problem(format!("{} needs a window", excerpt(function)), "add OVER (ORDER BY …)"))
            }
            (_, Some(args)) if function.filter.is_none() && row_functions().contains(&&*name) => {
                let args = self.exprs(args)?;
                self.call(&name, args, function)
            }
            _ => Err(unsupported(function)),
        }
    }

    pub(super) fn call(&mut self, name: &str, mut args: Vec<Expr>, written: impl Display) -> BindResult {
        let unified = |kind, args| coerce::unify(args, &written).map(|(ty, args)| Expr::new(ty, kind, args));
        let pair = |args: Vec<Expr>| <[Expr; 2]>::try_from(args).expect("the arguments were counted");
        let now = Expr::constant(
            Type::TimestampTz(self.zone()),
            Value::Integer(datetime::nanos_of(self.input.times.as_of.naive_utc())),
        );
        match (name, args.len()) {
            ("now" | "current_timestamp", 0) => Ok(now),
            ("current_date", 0) => Ok(coerce::conversion(now, Type::Date)),
            ("partition_date", 0) => {
                let missing =
                    || problem("`partition_date()` has no value here", "it needs a batch whose partition has a date");
                let midnight = self.input.times.partition_date.ok_or_else(missing)?.and_time(chrono::NaiveTime::MIN);
                Ok(coerce::conversion(
                    Expr::constant(Type::Timestamp, Value::Integer(datetime::nanos_of(midnight))),
                    Type::Date,
                ))
            }
            ("pi", 0) => Ok(Expr::constant(Type::Double, Value::Float(std::f64::consts::PI))),
            ("coalesce", 1..) | ("ifnull", 2) => unified(Kind::Coalesce, args),
            ("greatest", 1..) => unified(Kind::Extreme(Comparison::Greater), args),
            ("least", 1..) => unified(Kind::Extreme(Comparison::Less), args),
            ("if", 3) => case(vec![coerce::to_boolean(args.remove(0), &written)?], args, written),
            ("nullif", 2) => self.null_if(pair(args), written),
            ("div", 2) => operator::integer_division(pair(args), Rounding::TowardZero, written),
            ("concat", 1..) => Ok(concat(Expr::text(""), args)),
            ("concat_ws", 2..) => Ok(concat(args.remove(0), args)),
            ("date", 1) => coerce::explicit(args.remove(0), Type::Date, Modifier::None, false, written),
            ("date_part", 2) => date_part(pair(args), written),
            ("regexp_like", 2 | 3) => {
                let flags = args.split_off(2).pop().unwrap_or(Expr::text(""));
                let options = flags.constant_text().ok_or("its flags must be quoted text".to_owned());
                let options = options.and_then(PatternOptions::of_flags).map_err(|cause| {
                    problem(format!("in {}, {cause}", excerpt(&written)), "the flags are i, c, s, n, m, p and w")
                })?;
                operator::matching(pair(args), options, written)
            }
            ("strftime" | "date", 2)
                if args[1].constant_text().is_some_and(|format| StrftimeItems::new(format).parse().is_err()) =>
            {
                Err(problem(format!("the format of {} is not valid", excerpt(written)), "write it like '%Y-%m-%d'"))
            }
            _ => signature::call(&signature::of_function(name), with_defaults(name, args), written),
        }
    }

    /// As in PostgreSQL, the first argument keeps its type wherever an operator compares the two types as they are.
    fn null_if(&mut self, [value, other]: [Expr; 2], written: impl Display) -> BindResult {
        let own = self.clone_charged(&value)?;
        let equal = operator::compare(Comparison::Equal, [value, other], &written)?;
        let keeps_type = own.ty.is_dated() || own.ty == Type::Real;
        let result = if keeps_type { own } else { coerce::implicit(own, equal.args[0].ty)? };
        case(vec![equal], vec![Expr::null(Type::Null), result], written)
    }
}

/// Adds the default character (a space) for `trim`, and truncates positions and decimal places to integers.
fn with_defaults(name: &str, mut args: Vec<Expr>) -> Vec<Expr> {
    if matches!(name, "trim" | "ltrim" | "rtrim") && args.len() == 1 {
        args.push(Expr::text(" "));
    }
    if matches!(name, "left" | "right" | "substring" | "split_part" | "round" | "trunc") && !args.is_empty() {
        let counts = args.split_off(1);
        args.extend(counts.into_iter().map(operator::to_integer));
    }
    args
}

fn concat(separator: Expr, parts: Vec<Expr>) -> Expr {
    let as_text = |part: Expr| match part.ty {
        // Unlike a cast, PostgreSQL's `concat` writes a boolean as `t` or `f`.
        Type::Boolean => {
            let first_letter = Kind::Cast { modifier: Modifier::Characters(1), is_try: false };
            Expr::new(Type::Text, first_letter, [part])
        }
        _ => coerce::conversion(part, Type::Text),
    };
    Expr::new(Type::Text, Kind::Concat, std::iter::once(separator).chain(parts).map(as_text).collect::<Vec<_>>())
}

/// Binds `date_part`. Unlike `EXTRACT`, it returns a double, and treats a date as a timestamp at midnight.
fn date_part([field, source]: [Expr; 2], written: impl Display) -> BindResult {
    let field = field.constant_text().ok_or_else(|| unsupported(&written))?;
    let source = if source.ty == Type::Date { coerce::conversion(source, Type::Timestamp) } else { source };
    let part = extract(field, source, written)?;
    Ok(if part.ty == Type::Numeric { coerce::conversion(part, Type::Double) } else { part })
}

pub fn extract(field: &str, source: Expr, written: impl Display) -> BindResult {
    use DatePart as P;
    let part = match &*field.to_lowercase() {
        "millennium" | "millennia" | "millenium" => P::Millennium,
        "century" | "centuries" | "c" => P::Century,
        "decade" | "decades" => P::Decade,
        "year" | "years" | "y" => P::Year,
        "isoyear" => P::IsoYear,
        "quarter" | "quarters" => P::Quarter,
        "month" | "months" | "mon" | "mons" => P::Month,
        "week" | "weeks" | "isoweek" => P::Week,
        "day" | "days" | "dayofmonth" | "d" => P::Day,
        "doy" | "dayofyear" => P::DayOfYear,
        "dow" | "dayofweek" => P::DayOfWeek,
        "isodow" => P::IsoDayOfWeek,
        "hour" | "hours" | "h" => P::Hour,
        "minute" | "minutes" | "min" | "mins" | "m" => P::Minute,
        "second" | "seconds" | "sec" | "secs" | "s" => P::Second,
        "millisecond" | "milliseconds" | "ms" => P::Millisecond,
        "microsecond" | "microseconds" | "us" => P::Microsecond,
        "nanosecond" | "nanoseconds" | "ns" => P::Nanosecond,
        "epoch" => P::Epoch,
        "timezone" => P::Timezone,
        "time" => return coerce::explicit(source, Type::Time, Modifier::None, false, written),
        _ => return Err(unsupported(written)),
    };
    let is_of_clock = matches!(part, P::Hour | P::Minute | P::Second | P::Millisecond | P::Microsecond | P::Nanosecond);
    let is_of_calendar = matches!(part, P::IsoYear | P::Week | P::DayOfYear | P::DayOfWeek | P::IsoDayOfWeek);
    let has_part = match source.ty {
        Type::TimestampTz(_) | Type::Null | Type::Undeclared => true,
        _ if part == P::Timezone => false,
        Type::Timestamp => true,
        Type::Date => !is_of_clock,
        Type::Time => is_of_clock || part == P::Epoch,
        Type::Interval => !is_of_calendar,
        _ => false,
    };
    if !has_part {
        let message = format!("{} asks for a part that the type {} does not have", excerpt(written), source.ty);
        return Err(problem(message, "the difference of two dates is a number of days already"));
    }
    Ok(Expr::new(Type::Numeric, Kind::Call(Function::Temporal(Temporal::Extract(part))), [source]))
}

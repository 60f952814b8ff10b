//! Translates the arithmetic on numbers and dates in a bound condition to Spark SQL. An operation on exact numbers is
//! translated only if it stays exact.

use sluice_contract::model::Tz;
use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::tree::{DatePart, Expr, Function, Kind, Math, Operator, Temporal};
use sluice_contract::model::sql::value::datetime::{DAY, DAYS, MICROSECOND};
use sluice_contract::model::sql::value::{Rounding, Value};

use super::condition::{Digits, Term, null_of};
use super::table::{Translated, quoted_text, untranslatable};

const INFINITY: &str = "double('Infinity')";
const MICROS_PER_DAY: i128 = DAY / MICROSECOND;

fn decimal(term: &Term) -> String {
    let Digits { whole, places } = term.digits;
    format!("try_cast({} AS DECIMAL({}, {places}))", term.sql, (whole + places).max(1))
}

pub fn binary(operator: Operator, ty: Type, args: &[Term]) -> Translated<Term> {
    match ty {
        Type::Integer | Type::Numeric => exact(operator, ty, args),
        Type::Real | Type::Double => float(operator, ty, args),
        _ => untranslatable(format!("arithmetic on the type {ty}")),
    }
}

fn exact(operator: Operator, ty: Type, args: &[Term]) -> Translated<Term> {
    let ([one, other], widest) = ([args[0].digits, args[1].digits], Digits::of_all(args));
    let (name, digits) = match operator {
        Operator::Add => ("try_add", Digits { whole: widest.whole + 1, ..widest }),
        Operator::Subtract => ("try_subtract", Digits { whole: widest.whole + 1, ..widest }),
        Operator::Multiply => {
            ("try_multiply", Digits { whole: one.whole + other.whole, places: one.places + other.places })
        }
        Operator::Remainder => ("try_mod", widest.within_limit()?),
        Operator::Divide => return untranslatable("a quotient of exact numbers outside a comparison"),
        _ => return untranslatable("an operator on bits"),
    };
    let term = Term::strict(format!("{name}({}, {})", decimal(&args[0]), decimal(&args[1])), args);
    let is_lost = format!("({} IS NULL AND {} IS NOT NULL AND {} IS NOT NULL)", term.sql, args[0].sql, args[1].sql);
    Ok(match digits.within_limit() {
        Ok(digits) if operator == Operator::Remainder => term.with_digits(digits).failing_if(is_lost),
        Ok(digits) => term.with_digits(digits),
        // Integers overflow locally too, at a little over 38 digits.
        Err(_) if ty == Type::Integer => term.with_digits(Digits::whole(Digits::MAX)).failing_if(is_lost),
        Err(reason) => return Err(reason),
    })
}

fn float(operator: Operator, ty: Type, args: &[Term]) -> Translated<Term> {
    let (one, other) = (&args[0].sql, &args[1].sql);
    let result = match operator {
        Operator::Add => format!("({one} + {other})"),
        Operator::Subtract => format!("({one} - {other})"),
        Operator::Multiply => format!("({one} * {other})"),
        Operator::Divide => format!("try_divide({one}, {other})"),
        _ => format!("try_mod({one}, {other})"),
    };
    let result = if ty == Type::Real { format!("double(float({result}))") } else { result };
    let vanishes = matches!(operator, Operator::Multiply | Operator::Divide)
        .then(|| format!(" OR {result} = 0D AND {one} <> 0D AND {other} <> 0D"));
    let out_of_range = format!("(abs({result}) = {INFINITY}{})", vanishes.unwrap_or_default());
    let is_lost = format!("{result} IS NULL AND {one} IS NOT NULL AND {other} IS NOT NULL");
    let fails = format!(
        "isnan({result}) OR {is_lost} OR {out_of_range} AND abs({one}) < {INFINITY} AND abs({other}) < {INFINITY}"
    );
    Ok(Term::strict(result, args).failing_if(fails))
}

pub fn math(function: Math, call: &Expr, args: &[Term]) -> Translated<Term> {
    let is_exact = matches!(call.ty, Type::Integer | Type::Numeric);
    let operand = if is_exact { decimal(&args[0]) } else { args[0].sql.clone() };
    let rounded = |sql: String, places: u32| {
        Ok(Term::strict(sql, args).with_digits(Digits { whole: args[0].digits.whole + 1, places }.within_limit()?))
    };
    match (function, call.args.get(1).map(Expr::value)) {
        _ if !call.ty.is_number() => untranslatable(format!("arithmetic on the type {}", call.ty)),
        (Math::Negate, _) => Ok(Term::strict(format!("(- {operand})"), args)),
        (Math::Abs, _) => Ok(Term::strict(format!("abs({operand})"), args)),
        (Math::Round(Rounding::Floor), None) if is_exact => rounded(format!("floor({operand})"), 0),
        (Math::Round(Rounding::Ceiling), None) if is_exact => rounded(format!("ceil({operand})"), 0),
        (Math::Round(Rounding::HalfAwayFromZero), None) if is_exact => rounded(format!("round({operand})"), 0),
        (Math::Round(Rounding::HalfAwayFromZero), None) => Ok(Term::strict(format!("rint({operand})"), args)),
        (Math::Round(Rounding::HalfAwayFromZero), Some(Some(Value::Integer(places @ 0..=38)))) if is_exact => {
            rounded(format!("round({operand}, {places})"), args[0].digits.places.min(*places as u32))
        }
        _ => untranslatable("this mathematical function"),
    }
}

pub fn is_quotient(expr: &Expr) -> bool {
    expr.ty == Type::Numeric && expr.kind == Kind::Call(Function::Arithmetic(Operator::Divide))
}

/// Translates both sides of a comparison. Spark would round a quotient, so each side is multiplied by the other's
/// divisor.
pub fn cross_multiplied(sides: [&Expr; 2], translate: impl Fn(&Expr) -> Translated<Term>) -> Translated<[Term; 2]> {
    let dividend = |side: &Expr| translate(if is_quotient(side) { &side.args[0] } else { side });
    let mut terms = [dividend(sides[0])?, dividend(sides[1])?];
    for own in [0, 1].into_iter().filter(|own| is_quotient(sides[*own])) {
        let divisor = translate(&sides[own].args[1])?;
        let is_by_zero = format!("({} = 0 AND {} IS NOT NULL)", divisor.sql, dividend(sides[own])?.sql);
        let signed = format!("IF({} < 0, - {1}, {1})", divisor.sql, decimal(&terms[own]));
        let digits = terms[own].digits;
        terms[own] = Term::strict(signed, &terms[own..=own]).with_digits(digits).failing_if(is_by_zero);
        let magnitude = Term { sql: format!("abs({})", decimal(&divisor)), ..divisor };
        terms[1 - own] = exact(Operator::Multiply, Type::Numeric, &[terms[1 - own].clone(), magnitude])?;
    }
    Ok(terms)
}

/// Returns SQL for a timestamp's local time in the zone of its type, in microseconds.
fn local(term: &Term, ty: Type) -> String {
    match ty.zone().filter(|zone| *zone != Tz::UTC) {
        Some(zone) => {
            format!(
                "unix_micros(from_utc_timestamp(timestamp_micros({}), {}))",
                term.sql,
                quoted_text(&zone.to_string())
            )
        }
        None => term.sql.clone(),
    }
}

fn days(term: &Term, ty: Type) -> String {
    if ty == Type::Date { term.sql.clone() } else { format!("unix_date(date(timestamp_micros({})))", local(term, ty)) }
}

pub fn convert(term: &Term, from: Type, to: Type) -> Translated<Term> {
    let is_in_utc = to.zone().is_none_or(|zone| zone == Tz::UTC);
    let (sql, digits) = match (from, to) {
        (Type::Null, _) => (null_of(to)?, Digits::default()),
        _ if from == to => return Ok(term.clone()),
        (Type::Integer, Type::Numeric) | (Type::Real, Type::Double) | (Type::TimestampTz(_), Type::TimestampTz(_)) => {
            return Ok(term.clone());
        }
        (Type::Integer | Type::Numeric, Type::Double) => (format!("double({})", term.sql), Digits::default()),
        (Type::Boolean, Type::Integer) => (format!("int({})", term.sql), Digits::whole(1)),
        (Type::Integer, Type::Boolean) => (format!("({} <> 0)", term.sql), Digits::default()),
        (Type::Integer, Type::Text) => (format!("string({})", term.sql), Digits::default()),
        (_, Type::Date) if from.is_dated() => (days(term, from), Digits::whole(10)),
        (Type::Date, _) if to.is_dated() && is_in_utc => {
            (format!("try_multiply({}, {MICROS_PER_DAY}L)", term.sql), Digits::default())
        }
        (Type::Timestamp | Type::TimestampTz(_), _) if to.is_dated() && is_in_utc => {
            (local(term, from), Digits::default())
        }
        _ => return untranslatable(format!("a conversion from {from} to {to}")),
    };
    Ok(Term { sql, digits, error: term.error.clone() })
}

pub fn temporal(function: Temporal, call: &Expr, translate: impl Fn(&Expr) -> Translated<Term>) -> Translated<Term> {
    let (first, ty) = (translate(&call.args[0])?, call.args[0].ty);
    match (function, call.args.get(1)) {
        (Temporal::DaysBetween, Some(other)) => exact(Operator::Subtract, Type::Integer, &[first, translate(other)?]),
        (Temporal::AddDays, Some(count)) => {
            let sum = exact(Operator::Add, Type::Integer, &[first, translate(count)?])?;
            let is_out_of_range = format!("({} NOT BETWEEN {} AND {})", sum.sql, DAYS.start(), DAYS.end());
            Ok(Term { sql: format!("try_cast({} AS INT)", sum.sql), digits: Digits::whole(10), ..sum }
                .failing_if(is_out_of_range))
        }
        (Temporal::AddInterval, Some(Expr { kind: Kind::Constant(Value::Interval(interval)), .. }))
            if interval.months == 0
                && interval.nanos % MICROSECOND == 0
                && interval.span().abs() < DAYS.start().abs() * DAY / 4
                && (interval.days == 0 || ty.zone().is_none_or(|zone| zone == Tz::UTC)) =>
        {
            Ok(Term { sql: format!("try_add({}, {}L)", first.sql, interval.span() / MICROSECOND), ..first })
        }
        (Temporal::Extract(part), _) => {
            let date = format!("date_from_unix_date(int({}))", days(&first, ty));
            let sql = match part {
                DatePart::Quarter => format!("quarter({date})"),
                DatePart::Month => format!("month({date})"),
                DatePart::Day => format!("day({date})"),
                DatePart::Year => format!("IF(year({date}) > 0, year({date}), year({date}) - 1)"),
                DatePart::DayOfWeek => format!("(dayofweek({date}) - 1)"),
                DatePart::Hour => format!("hour(timestamp_micros({}))", local(&first, ty)),
                DatePart::Minute => format!("minute(timestamp_micros({}))", local(&first, ty)),
                _ => return untranslatable("this part of a date"),
            };
            Ok(Term { sql, digits: Digits::whole(6), ..first })
        }
        _ => untranslatable("this arithmetic of times and intervals"),
    }
}

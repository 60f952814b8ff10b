//! Translates bound SQL conditions to Spark SQL, as far as Spark can give the same results.
//!
//! No translation can make Spark raise an error. Instead, each value comes with a test for the rows in which the local
//! engine would have an error. In those rows the value is unspecified.

use sluice_contract::model::sql::Type;
use sluice_contract::model::sql::tree::{Expr, Function, Kind, TextFunction};
use sluice_contract::model::sql::value::cast::Modifier;
use sluice_contract::model::sql::value::{Value, datetime};
use sluice_contract::model::{ColumnType, Comparison, Literal, Number, Scalar};

use super::pattern::is_found;
use super::table::{Column, Translated, joined, quoted_text, untranslatable};
use crate::input::Layout;
use crate::sql::Condition;
use crate::values::constant::{Constant, scale_of};

/// Tests for errors repeat their operands, so a deep expression could grow beyond what Spark can plan.
const MAX_BYTES: usize = 1 << 20;

/// A translated expression. A date is represented as a count of days, and a timestamp as a count of microseconds.
#[derive(Clone)]
pub struct Term {
    pub sql: String,
    /// SQL that is true in the rows that have an error, and is never null. It is `None` if no row can have an error.
    pub error: Option<String>,
    pub digits: Digits,
}

/// The most digits that an exact number can have before and after its decimal point.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    pub whole: u32,
    pub places: u32,
}

impl Digits {
    pub const MAX: u32 = ColumnType::MAX_DIGITS as u32;

    pub fn whole(whole: u32) -> Self {
        Self { whole, places: 0 }
    }

    /// Returns enough digits for every one of `terms`.
    pub fn of_all(terms: &[Term]) -> Self {
        let most = |side: fn(&Term) -> u32| terms.iter().map(side).max().unwrap_or(0);
        Self { whole: most(|term| term.digits.whole), places: most(|term| term.digits.places) }
    }

    pub fn within_limit(self) -> Translated<Self> {
        if self.whole + self.places <= Self::MAX { Ok(self) } else { untranslatable("a number of more than 38 digits") }
    }
}

fn any_of(errors: impl IntoIterator<Item = String>) -> Option<String> {
    Some(errors.into_iter().collect::<Vec<_>>()).filter(|errors| !errors.is_empty()).map(|errors| joined(errors, "OR"))
}

impl Term {
    pub fn of(condition: &Condition, layout: &Layout) -> Translated<Self> {
        let columns: Vec<_> = condition.places.iter().map(|index| Column::at(*index, layout)).collect();
        translate(&condition.expr, &columns)
    }

    pub fn passes(&self, nulls_pass: bool) -> String {
        let holds = format!("coalesce({}, {nulls_pass})", self.sql);
        self.error.as_ref().map_or(holds.clone(), |error| format!("({holds} AND NOT {error})"))
    }

    /// Returns SQL for the rows that this term selects as a `when` condition. Rows with an error are selected too.
    pub fn picks(&self) -> String {
        joined(self.error.iter().cloned().chain([format!("coalesce({}, false)", self.sql)]), "OR")
    }

    /// Builds a term that has an error wherever one of its `args` has one.
    pub fn strict(sql: String, args: &[Self]) -> Self {
        Self { sql, error: any_of(args.iter().filter_map(|arg| arg.error.clone())), digits: Digits::of_all(args) }
    }

    #[must_use]
    pub fn failing_if(self, test: String) -> Self {
        Self { error: any_of(self.error.into_iter().chain([format!("coalesce({test}, false)")])), ..self }
    }

    #[must_use]
    pub fn with_digits(self, digits: Digits) -> Self {
        Self { digits, ..self }
    }

    /// Returns the term's SQL, with null in the rows that have an error.
    fn masked(&self) -> String {
        self.error.as_ref().map_or(self.sql.clone(), |error| format!("IF({error}, NULL, {})", self.sql))
    }
}

fn translate(expr: &Expr, columns: &[Column]) -> Translated<Term> {
    let term = match (&expr.kind, &expr.args[..]) {
        (Kind::Column(index), _) => column(&columns[*index], expr.ty),
        (Kind::Constant(value), _) => constant(value, expr.ty),
        // The type of a column does not matter for its nulls.
        (Kind::IsNull, [Expr { kind: Kind::Column(index), .. }]) if !columns[*index].is_float() => {
            Ok(Term::strict(format!("({} IS NULL)", columns[*index].sql), &[]))
        }
        (Kind::Compare(comparison), args) if let Some(side) = expr.tested_for_nan() => match args[side].kind {
            Kind::Column(index) => {
                Ok(Term::strict(format!("({} {} double('NaN'))", columns[index].sql, comparison.sign()), &[]))
            }
            _ => untranslatable("a test of a computed value for NaN"),
        },
        (Kind::Compare(comparison), [left, right]) => compare(*comparison, [left, right], columns),
        (Kind::In(values), [operand]) => {
            let term = translate(operand, columns)?;
            let equals = values.iter().map(|value| against_constant(Comparison::Equal, &term, value, operand.ty));
            Ok(Term::strict(joined(equals.collect::<Translated<Vec<_>>>()?, "OR"), &[term]))
        }
        (Kind::Call(Function::Temporal(function)), _) => {
            super::arithmetic::temporal(*function, expr, |arg| translate(arg, columns))
        }
        _ => of_args(expr, &expr.args.iter().map(|arg| translate(arg, columns)).collect::<Translated<Vec<_>>>()?),
    }?;
    let bytes = term.sql.len() + term.error.as_ref().map_or(0, String::len);
    if bytes > MAX_BYTES { untranslatable("a condition of this size") } else { Ok(term) }
}

/// Translates an expression whose arguments have already been translated.
fn of_args(expr: &Expr, args: &[Term]) -> Translated<Term> {
    let sql = |index: usize| &args[index].sql;
    let strict = |sql: String| Ok(Term::strict(sql, args));
    let digits = || Digits::of_all(args).within_limit();
    match &expr.kind {
        Kind::Utc => Ok(args[0].clone()),
        Kind::Not => strict(format!("(NOT {})", sql(0))),
        Kind::IsNull => strict(format!("({} IS NULL)", sql(0))),
        Kind::IsDistinct => digits().and(strict(format!("(NOT ({} <=> {}))", sql(0), sql(1)))),
        Kind::And | Kind::Or => {
            let whole = Term::strict(
                joined(args.iter().map(Term::masked), if expr.kind == Kind::And { "AND" } else { "OR" }),
                args,
            );
            Ok(Term {
                error: whole.error.as_ref().map(|error| format!("({error} AND {} IS NULL)", whole.sql)),
                ..whole
            })
        }
        Kind::Case => {
            let (branches, otherwise) = (args.chunks_exact(2), &args[args.len() - 1]);
            choose(branches.map(|pair| (pair[0].clone(), &pair[1])), otherwise, digits()?)
        }
        Kind::Coalesce => {
            let (last, earlier) = args.split_last().expect("it has an argument");
            let is_there = |arg: &Term| Term { sql: format!("({} IS NOT NULL)", arg.sql), ..arg.clone() };
            choose(earlier.iter().map(|arg| (is_there(arg), arg)), last, digits()?)
        }
        Kind::Extreme(_) if args.len() == 1 => Ok(args[0].clone()),
        Kind::Extreme(wins) => {
            let name = if *wins == Comparison::Greater { "greatest" } else { "least" };
            digits().and(strict(format!("{name}({})", args.iter().map(|arg| &*arg.sql).collect::<Vec<_>>().join(", "))))
        }
        Kind::Cast { modifier: Modifier::None, is_try: false } => {
            super::arithmetic::convert(&args[0], expr.args[0].ty, expr.ty)
        }
        Kind::Cast { .. } => untranslatable("a cast to a type with a size"),
        Kind::Call(Function::Arithmetic(operator)) => super::arithmetic::binary(*operator, expr.ty, args),
        Kind::Call(Function::Math(function)) => super::arithmetic::math(*function, expr, args),
        Kind::Call(Function::Matches(pattern)) => strict(is_found(&pattern.0, sql(0))?),
        Kind::Call(Function::Text(function)) => {
            Ok(Term::strict(text(*function, args)?, args).with_digits(Digits::whole(10)))
        }
        _ => untranslatable("a function of the condition"),
    }
}

/// Builds a `CASE` expression whose errors come only from the conditions that are reached and the branch that is taken.
fn choose<'t>(branches: impl Iterator<Item = (Term, &'t Term)>, otherwise: &Term, digits: Digits) -> Translated<Term> {
    let error_of = |term: &Term| term.error.clone().unwrap_or("false".to_owned());
    let (mut values, mut errors, mut may_fail) = (String::new(), String::new(), otherwise.error.is_some());
    for (condition, result) in branches {
        values += &format!(" WHEN {} THEN {}", condition.sql, result.sql);
        errors += &format!(" WHEN {} THEN true WHEN {} THEN {}", error_of(&condition), condition.sql, error_of(result));
        may_fail |= condition.error.is_some() || result.error.is_some();
    }
    if values.is_empty() {
        return Ok(otherwise.clone());
    }
    let error = may_fail.then(|| format!("(CASE{errors} ELSE {} END)", error_of(otherwise)));
    Ok(Term { sql: format!("(CASE{values} ELSE {} END)", otherwise.sql), error, digits })
}

fn text(function: TextFunction, args: &[Term]) -> Translated {
    let name = match function {
        TextFunction::Length => "length",
        TextFunction::OctetLength => "octet_length",
        TextFunction::Append => "concat",
        TextFunction::Replace => "replace",
        TextFunction::Position => "instr",
        TextFunction::StartsWith => "startswith",
        TextFunction::EndsWith => "endswith",
        _ => return untranslatable("a function that cuts text or changes its case"),
    };
    Ok(format!("{name}({})", args.iter().map(|arg| &*arg.sql).collect::<Vec<_>>().join(", ")))
}

fn column(column: &Column, ty: Type) -> Translated<Term> {
    let sql = if matches!(ty, Type::Boolean | Type::Null) { column.sql.clone() } else { column.value()? };
    let digits = match column.kind {
        ColumnType::Decimal { precision, .. } => {
            let places = scale_of(&column.kind).into();
            Digits { whole: precision.map_or(Digits::MAX, u32::from) - places, places }
        }
        ColumnType::Integer { bits, .. } => Digits::whole((u128::MAX >> (129 - u32::from(bits))).ilog10() + 1),
        ColumnType::Date => Digits::whole(10),
        _ => Digits::default(),
    };
    Ok(Term { sql, error: column.is_float().then(|| format!("isnan({})", column.sql)), digits })
}

fn constant(value: &Value, ty: Type) -> Translated<Term> {
    let exact = |number: bigdecimal::BigDecimal| {
        let places = number.fractional_digit_count().max(0) as u32;
        let whole = number.with_scale(0).digits() as u32;
        let sql = format!("({}{})", number.to_plain_string(), if places == 0 && whole <= 18 { "L" } else { "BD" });
        Ok(Term::strict(sql, &[]).with_digits(Digits { whole, places }.within_limit()?))
    };
    let sql = match (value, ty) {
        (Value::Null, _) => null_of(ty)?,
        (Value::Boolean(truth), _) => truth.to_string(),
        (Value::Text(text), _) => quoted_text(text),
        (Value::Float(number), _) => {
            let any_double = Column { sql: String::new(), kind: ColumnType::FLOAT64 };
            any_double.constant(&Constant::Float(*number)).unwrap_or_default()
        }
        (Value::Integer(number), Type::Integer | Type::Date) => return exact((*number).into()),
        (Value::Numeric(number), _) if let Some(decimal) = number.to_decimal() => return exact(decimal),
        (Value::Integer(nanos), _) if ty.is_dated() && nanos % datetime::MICROSECOND == 0 => {
            format!("({}L)", nanos / datetime::MICROSECOND)
        }
        _ => return untranslatable(format!("this value of the type {ty}")),
    };
    Ok(Term::strict(sql, &[]))
}

pub fn null_of(ty: Type) -> Translated {
    let name = match ty {
        Type::Boolean | Type::Null => "BOOLEAN",
        Type::Text | Type::Literal => "STRING",
        Type::Real | Type::Double => "DOUBLE",
        _ if ty.is_number() || ty.is_dated() => "INT",
        _ => return untranslatable(format!("a value of the type {ty}")),
    };
    Ok(format!("CAST(NULL AS {name})"))
}

fn compare(comparison: Comparison, sides: [&Expr; 2], columns: &[Column]) -> Translated<Term> {
    match sides.map(|side| side.value().filter(|value| !value.is_null())) {
        [None, Some(value)] if !super::arithmetic::is_quotient(sides[0]) => {
            let term = translate(sides[0], columns)?;
            Ok(Term::strict(against_constant(comparison, &term, value, sides[0].ty)?, &[term]))
        }
        [Some(_), None] => compare(comparison.mirrored(), [sides[1], sides[0]], columns),
        _ => {
            let terms = super::arithmetic::cross_multiplied(sides, |side| translate(side, columns))?;
            Digits::of_all(&terms).within_limit()?;
            Ok(Term::strict(format!("({} {} {})", terms[0].sql, comparison.sign(), terms[1].sql), &terms))
        }
    }
    .map(|term| term.with_digits(Digits::default()))
}

/// Compares a term with a constant. An exact term is compared with the nearest value that it can have, so the constant
/// adds no digits.
fn against_constant(comparison: Comparison, term: &Term, value: &Value, ty: Type) -> Translated {
    match value {
        Value::Numeric(number) if let Some(decimal) = number.to_decimal() => {
            let kind = ColumnType::Decimal { precision: None, scale: Some(term.digits.places as u8) };
            let literal = Literal::new(Scalar::Number(Number::Integer(decimal)), "");
            Column { sql: term.sql.clone(), kind }.against_literal(comparison, &literal)
        }
        _ => Ok(format!("({} {} {})", term.sql, comparison.sign(), constant(value, ty)?.sql)),
    }
}

//! Represents a Spark table's columns and translates values for them. All text from a contract or a table enters a
//! query through this module.

use bigdecimal::BigDecimal;
use sluice_contract::model::{ColumnType, Comparison, Dataset, Literal, Number, Plan, TimeUnit, Zone};

use crate::input::{Heading, Layout, Presence};
use crate::values::constant::{Constant, scale_of};

/// The result of a translation to Spark SQL. The error says what has no faithful translation.
pub type Translated<T = String> = Result<T, String>;

pub fn untranslatable<T>(what: impl std::fmt::Display) -> Translated<T> {
    Err(format!("{what} has no exact equivalent in Spark SQL"))
}

pub fn quoted_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Returns a string literal. Text with special characters is written as hex bytes, because the meaning of an escape
/// depends on the session.
pub fn quoted_text(text: &str) -> String {
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _.,:/@+-".contains(&byte)) {
        true => format!("'{text}'"),
        false => format!("CAST(X'{}' AS STRING)", hex::encode(text)),
    }
}

/// Joins conditions with `AND` or `OR`. No conditions give `true` for `AND` and `false` for `OR`.
pub fn joined(parts: impl IntoIterator<Item = String>, by: &str) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    match &parts[..] {
        [] => (by == "AND").to_string(),
        [only] => only.clone(),
        // The conditions form a balanced tree, because Spark walks a long chain recursively.
        _ => {
            let (first, rest) = parts.split_at(parts.len() / 2);
            format!("({} {by} {})", joined(first.to_vec(), by), joined(rest.to_vec(), by))
        }
    }
}

/// Builds a layout from the table's top-level columns and the paths into its structs that the plan names.
pub fn layout(own: Vec<(String, ColumnType)>, plan: &Plan) -> Layout {
    let heading = |(name, kind): (String, ColumnType)| Heading {
        kind: as_declared(kind, &name, &plan.dataset),
        name,
        presence: Presence::Own,
    };
    let mut columns: Vec<_> = own.into_iter().map(heading).collect();
    let declared = plan.dataset.schema().into_iter().flat_map(|schema| &schema.columns).map(|column| &*column.name);
    for name in declared.chain(plan.checks().flat_map(|check| check.named_columns())) {
        let mut steps = name.split('.');
        let root = steps.next().and_then(|root| columns.iter().position(|column| column.name == root));
        let Some(root) = root.filter(|_| columns.iter().all(|column| column.name != name)) else { continue };
        let kind = steps.try_fold(&columns[root].kind, |kind, step| match kind {
            ColumnType::Struct(Some(fields)) => Some(&fields.iter().find(|(name, _)| name == step)?.1),
            _ => None,
        });
        if let Some(kind) = kind.cloned() {
            let kind = as_declared(kind, name, &plan.dataset);
            columns.push(Heading { name: name.to_owned(), kind, presence: Presence::Within(root) });
        }
    }
    Layout { columns, ordered: true, ..Layout::default() }
}

/// Adjusts a timestamp column's type. Spark stores instants in microseconds and without their zone, so the zone comes
/// from the contract.
fn as_declared(kind: ColumnType, name: &str, dataset: &Dataset) -> ColumnType {
    let ColumnType::Datetime { zone, .. } = kind else { return kind };
    let zone = match (zone, dataset.kind_of(name)) {
        (Zone::Named(_), Some(ColumnType::Datetime { zone: declared @ Zone::Named(_), .. })) => *declared,
        (Zone::Any, _) => Zone::Naive,
        _ => zone,
    };
    ColumnType::Datetime { unit: Some(TimeUnit::Microseconds), zone }
}

/// A column as the checks see it.
#[derive(Clone)]
pub struct Column {
    pub sql: String,
    pub kind: ColumnType,
}

impl Column {
    pub fn at(index: usize, layout: &Layout) -> Self {
        Self { sql: format!("c{index}"), kind: layout.columns[index].kind.clone() }
    }

    /// Returns the column's item in the first `SELECT`. The casts drop any collation and the sign of a zero.
    pub fn selected(index: usize, layout: &Layout) -> String {
        let heading = &layout.columns[index];
        let name = match heading.presence {
            Presence::Within(_) => heading.name.split('.').map(quoted_name).collect::<Vec<_>>().join("."),
            _ => quoted_name(&heading.name),
        };
        match &heading.kind {
            ColumnType::Float { .. } => format!("CAST({name} AS DOUBLE) + 0.0D AS c{index}"),
            kind if kind.is_text() => format!("CAST({name} AS STRING) AS c{index}"),
            _ => format!("{name} AS c{index}"),
        }
    }

    /// For a decimal column, the condition that a value has too many digits. Spark reads such a value unchecked.
    pub fn exceeds_precision(&self) -> Option<String> {
        let ColumnType::Decimal { precision: Some(precision), scale: Some(scale) } = self.kind else { return None };
        let (sql, whole_digits, max_characters) = (&self.sql, precision - scale, precision + u8::from(scale > 0));
        // The first test is quick but rounds, and the second is exact.
        Some(format!(
            "abs(double({sql})) > 0.9e{whole_digits} AND length(trim(LEADING '-0' FROM string({sql}))) > {max_characters}"
        ))
    }

    /// The condition that a value does not fit the `declared` decimal, for a column that is stored as another number.
    pub fn exceeds_declared(&self, declared: &ColumnType) -> Option<String> {
        let &ColumnType::Decimal { precision, scale: Some(scale) } = declared else { return None };
        let stored = match self.kind {
            _ if self.kind == *declared || !declared.admits_loosely(&self.kind) => return None,
            ColumnType::Float { bits: 64 } => "DOUBLE".to_owned(),
            ColumnType::Float { .. } => "FLOAT".to_owned(),
            ColumnType::Integer { .. } => "BIGINT".to_owned(),
            ColumnType::Decimal { precision: Some(digits), scale: Some(places) } => {
                format!("DECIMAL({digits}, {places})")
            }
            _ => return None,
        };
        let (sql, precision) = (&self.sql, precision.unwrap_or(ColumnType::MAX_DIGITS));
        // A value fits if it survives the cast there and back.
        Some(format!(
            "NOT (try_cast(try_cast({sql} AS DECIMAL({precision}, {scale})) AS {stored}) <=> CAST({sql} AS {stored}))"
        ))
    }

    pub fn is_float(&self) -> bool {
        matches!(self.kind, ColumnType::Float { .. })
    }

    pub fn is_number(&self) -> bool {
        self.is_float() || matches!(self.kind, ColumnType::Integer { .. } | ColumnType::Decimal { .. })
    }

    /// Returns the column with NaN replaced by null, because Spark ranks NaN above every number.
    pub fn comparable(&self) -> Self {
        let sql = if self.is_float() { format!("nanvl({}, NULL)", self.sql) } else { self.sql.clone() };
        Self { sql, kind: self.kind.clone() }
    }

    /// Returns SQL for the column's value in the representation that a [`Constant`] uses.
    pub fn value(&self) -> Translated {
        let sql = &self.sql;
        Ok(match &self.kind {
            ColumnType::Null | ColumnType::Boolean => format!("CAST({sql} AS INT)"),
            ColumnType::Date => format!("unix_date({sql})"),
            ColumnType::Datetime { .. } => format!("unix_micros(CAST({sql} AS TIMESTAMP))"),
            kind if kind.is_text() || self.is_number() => sql.clone(),
            other => return untranslatable(format!("a value of the type {other}")),
        })
    }

    /// Returns the constant as a SQL literal, or `None` if no value of the column can equal it exactly.
    pub fn constant(&self, constant: &Constant) -> Option<String> {
        match *constant {
            Constant::Text(ref text) => Some(quoted_text(text)),
            Constant::Float(value) if value.is_infinite() => {
                Some(format!("double('{}Infinity')", if value < 0.0 { "-" } else { "" }))
            }
            Constant::Float(value) => Some(format!("double('{:e}')", value + 0.0)),
            Constant::Ticks { floor, is_exact } if !is_exact || floor.unsigned_abs() >= 10_u128.pow(38) => None,
            Constant::Ticks { floor, .. } => Some(match (scale_of(&self.kind), i64::try_from(floor)) {
                (0, Ok(whole)) => format!("{whole}L"),
                (scale, _) => format!("{}BD", BigDecimal::new(floor.into(), scale.into()).to_plain_string()),
            }),
        }
    }

    pub fn against_literal(&self, comparison: Comparison, literal: &Literal) -> Translated {
        use Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
        let (mut comparison, value) = (comparison, self.value()?);
        let mut constant = match (&self.kind, literal.number()) {
            (ColumnType::Integer { .. }, Some(number @ Number::Fraction(_))) => Constant::Float(number.to_f64()),
            _ => Constant::of(literal, &self.kind)?,
        };
        let of_every_value = |holds: bool| Ok(format!("IF({value} IS NULL, NULL, {holds})"));
        match constant {
            Constant::Float(nan) if nan.is_nan() => return of_every_value(comparison == NotEqual),
            Constant::Ticks { floor, is_exact: false } => {
                constant = Constant::Ticks { floor, is_exact: true };
                comparison = match comparison {
                    Greater | AtLeast => Greater,
                    Less | AtMost => AtMost,
                    Equal | NotEqual => return of_every_value(comparison == NotEqual),
                };
            }
            _ => {}
        }
        match (self.constant(&constant), constant) {
            (None, Constant::Ticks { floor, .. }) => of_every_value(comparison.holds(0.cmp(&floor))),
            (written, _) => Ok(format!("({value} {} {})", comparison.sign(), written.unwrap_or_default())),
        }
    }

    pub fn against_column(&self, comparison: Comparison, other: &Self) -> Translated {
        const MICROS_PER_DAY: &str = "86400000000L";
        let whole_digits = |column: &Self| match column.kind {
            ColumnType::Decimal { precision, scale } => precision.unwrap_or(38) - scale.unwrap_or(0),
            _ => 20,
        };
        let [left, right] = match (&self.kind, &other.kind) {
            _ if self.is_float() || other.is_float() => [self, other].map(|column| format!("double({})", column.sql)),
            (ColumnType::Date, ColumnType::Datetime { .. }) => {
                [self.value()?, format!("unix_date(date({}))", other.local_timestamp())]
            }
            (ColumnType::Datetime { .. }, ColumnType::Date) => {
                [format!("unix_micros({})", self.local_timestamp()), format!("{} * {MICROS_PER_DAY}", other.value()?)]
            }
            _ if whole_digits(self).max(whole_digits(other)) + scale_of(&self.kind).max(scale_of(&other.kind)) > 38 => {
                return untranslatable("a comparison that needs more than 38 digits");
            }
            _ => [self.value()?, other.value()?],
        };
        Ok(format!("({left} {} {right})", comparison.sign()))
    }

    fn local_timestamp(&self) -> String {
        let ColumnType::Datetime { zone, .. } = &self.kind else { return self.sql.clone() };
        format!("from_utc_timestamp(CAST({} AS TIMESTAMP), {})", self.sql, quoted_text(&zone.clock().to_string()))
    }
}

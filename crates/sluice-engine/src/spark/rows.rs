//! Translates row rules to Spark SQL that is true for a failing row and is never null.

use sluice_contract::model::{CellTest, ColumnType, Comparison, NullPolicy, Operand, Rule};

use super::condition::Term;
use super::pattern::is_found;
use super::table::{Column, Translated, joined, untranslatable};
use crate::columns::Columns;
use crate::values::constant::Constant;

/// Returns SQL that is true for the failing rows among those that `picked` selects. `own` holds the rule's columns, and
/// `conditions` holds its translated SQL conditions.
pub fn failing(rule: &Rule, (own, conditions): (&[Column], &[Term]), picked: &str, columns: &Columns) -> Translated {
    let fails = match rule {
        Rule::Cell { test, nulls, .. } => format!("NOT {}", cell(test, *nulls, own, columns)?),
        Rule::Conditions { nulls_pass, .. } => {
            format!("NOT {}", joined(conditions.iter().map(|condition| condition.passes(*nulls_pass)), "AND"))
        }
        Rule::Complete(_) => format!("NOT {}", complete(own)),
        Rule::OnlyColumns(_) => joined(own.iter().map(|column| format!("({} IS NOT NULL)", column.sql)), "OR"),
        Rule::Distinct { skips_nulls, .. } => {
            let key = Key::of(own, picked, *skips_nulls)?;
            return Ok(format!("({} AND {} > 1)", key.picked, key.occurrences()));
        }
        Rule::Order(_) => return untranslatable("the order of rows"),
        _ => return untranslatable("this kind of check"),
    };
    Ok(if picked == "true" { format!("({fails})") } else { format!("({picked} AND {fails})") })
}

fn complete(own: &[Column]) -> String {
    joined(own.iter().map(|column| format!("({} IS NOT NULL)", column.sql)), "AND")
}

/// Groups rows by a key. It uses a window instead of `GROUP BY`, so that a row that fails several checks counts as
/// invalid only once.
pub struct Key {
    pub picked: String,
    grouping: String,
}

impl Key {
    pub fn of(own: &[Column], picked: &str, skips_nulls: bool) -> Translated<Self> {
        let picked = if skips_nulls { format!("({picked} AND {})", complete(own)) } else { picked.to_owned() };
        let parts = own.iter().map(Column::value).chain([Ok(picked.clone())]);
        Ok(Self { grouping: parts.collect::<Translated<Vec<_>>>()?.join(", "), picked })
    }

    pub fn occurrences(&self) -> String {
        format!("count(*) OVER (PARTITION BY {})", self.grouping)
    }

    pub fn is_first(&self) -> String {
        format!("row_number() OVER (PARTITION BY {} ORDER BY 'any') = 1", self.grouping)
    }
}

fn cell(test: &CellTest, nulls: NullPolicy, own: &[Column], columns: &Columns) -> Translated {
    let (column, unless) = (&own[0], |wanted: bool, sql: String| if wanted { sql } else { format!("(NOT {sql})") });
    let bound = |comparison, operand: &Operand| match operand {
        Operand::Value(literal) => column.comparable().against_literal(comparison, literal),
        Operand::Column(name) => column
            .comparable()
            .against_column(comparison, &Column::at(columns.require(name)?, columns.layout).comparable()),
    };
    // This expression is null where one side of a comparison is NaN.
    let passes = match test {
        _ if column.kind == ColumnType::Null => "true".to_owned(),
        CellTest::Always => "true".to_owned(),
        CellTest::Never => "false".to_owned(),
        CellTest::Compare(comparison, operand) => bound(*comparison, operand)?,
        CellTest::Range { left, right, inclusive: [from, to], inside } => {
            let lower = bound(if *from { Comparison::AtLeast } else { Comparison::Greater }, left)?;
            let upper = bound(if *to { Comparison::AtMost } else { Comparison::Less }, right)?;
            // The bounds are added as integers to preserve null, because `false AND NULL` is false.
            unless(*inside, format!("(int({lower}) + int({upper}) = 2)"))
        }
        CellTest::Member { set, inside } => {
            let constants =
                set.iter().map(|literal| Constant::of(literal, &column.kind)).collect::<Translated<Vec<_>>>()?;
            let members: Vec<_> = constants.iter().filter_map(|constant| column.constant(constant)).collect();
            let is_member = if members.is_empty() {
                "false".to_owned()
            } else {
                format!("({} IN ({}))", column.value()?, members.join(", "))
            };
            unless(*inside, is_member)
        }
        CellTest::Pattern { regex, found } => unless(*found, is_found(regex, &column.sql)?),
        CellTest::Format(spec) => match (&spec.shape, spec.test) {
            (Some(shape), None) => is_found(shape, &column.sql)?,
            _ => return untranslatable(format!("the format `{}`", spec.name)),
        },
        CellTest::Length { min, max } => {
            let [min, max] = [min.unwrap_or(0), max.unwrap_or(u64::MAX)].map(|end| end.min(i64::MAX as u64));
            format!("(length({}) BETWEEN {min}L AND {max}L)", column.sql)
        }
        CellTest::MultipleOf(step) => {
            let step = Constant::scaled(step, crate::values::constant::scale_of(&column.kind));
            match column.constant(&step).filter(|_| !column.is_float()) {
                Some(step) => format!("({} % {step} = 0)", column.value()?),
                None => return untranslatable("a multiple that is a float or finer than its column"),
            }
        }
        CellTest::Conforms(_) => return untranslatable("a JSON Schema"),
        CellTest::Text(_) => return untranslatable("this test of a text"),
    };
    Ok(format!("IF({}, coalesce({passes}, {}), {})", complete(own), nulls.nan, nulls.null || nulls.absent))
}

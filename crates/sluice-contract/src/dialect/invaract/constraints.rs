//! Reads a field's constraints. A null value never violates one.

use super::required_text;
use crate::dialect::shared::Table;
use crate::model::document::field::{Field, Mapping};
use crate::model::{CellTest, ColumnType, Comparison, Literal, Number, Operand, Scalar};

const BOUNDS: [(&str, Comparison); 4] =
    [("gte", Comparison::AtLeast), ("gt", Comparison::Greater), ("lte", Comparison::AtMost), ("lt", Comparison::Less)];

pub fn read(keys: &Mapping, column: &str, parent: Option<&str>, table: &mut Table) -> Option<()> {
    let (kind, field) = (required_text(keys, "type")?, &keys.field);
    let takes = |own: &[&str]| keys.refuse_unknown("key", &[own, &["type"]].concat());
    let tests = match kind {
        "equals" | "oneOf" => {
            let key = if kind == "equals" { "value" } else { "values" };
            takes(&[key]);
            vec![members(&keys.require(key)?, column, table)?]
        }
        "length" => {
            takes(&["exact", "min", "max"]);
            vec![length(keys)?]
        }
        "range" | "fieldRange" => {
            takes(&BOUNDS.map(|(name, _)| name));
            let operand = |end: &Field| if kind == "range" { number(end) } else { sibling(end, column, parent, table) };
            range(keys, operand)?
        }
        _ => {
            table.add_unrunnable(
                kind,
                Some(column),
                &format!("`{kind}` is not a constraint that Invaract or Sluice knows"),
                field,
            );
            return None;
        }
    };
    tests.into_iter().for_each(|test| _ = table.constrain(kind, column, test, field));
    Some(())
}

fn members(field: &Field, column: &str, table: &Table) -> Option<CellTest> {
    let listed = if field.name == "value" { vec![field.scalar()?.clone()] } else { field.scalars()? };
    if listed.is_empty() || listed.iter().any(Literal::is_null) {
        return field.refuse(field.error("`values` must list at least one value, and no null"));
    }
    if let Some(kind) =
        table.kind(column).filter(|kind| listed.iter().any(|value| value.number().is_some() != kind.is_numeric()))
    {
        field.report(field.warning(format!("the column is {kind}, but some of these values have another type")));
    }
    Some(table.membership(column, &listed, true))
}

fn length(keys: &Mapping) -> Option<CellTest> {
    let [exact, min, max] = ["exact", "min", "max"].map(|end| keys.written(end).map(|field| field.count()));
    let refuse = |message: &str| keys.field.refuse(keys.field.key_error(message));
    match (exact, min, max) {
        (None, None, None) => refuse("`length` needs `exact`, `min` or `max`"),
        (Some(exact), None, None) => Some(CellTest::Length { min: exact, max: exact }),
        (Some(_), ..) => refuse("`exact` cannot be combined with `min` or `max`"),
        (None, Some(Some(min)), Some(Some(max))) if min > max => refuse("`min` is above `max`"),
        _ => Some(CellTest::Length { min: min.flatten(), max: max.flatten() }),
    }
}

fn range(keys: &Mapping, operand: impl Fn(&Field) -> Option<Operand>) -> Option<Vec<CellTest>> {
    let ends = BOUNDS.map(|(name, comparison)| keys.written(name).map(|field| Some((comparison, operand(&field)?))));
    let refuse = |message: &str| keys.field.refuse(keys.field.key_error(message));
    let (low, high) = match ends {
        [None, None, None, None] => return refuse("the range needs `gte`, `gt`, `lte` or `lt`"),
        [Some(_), Some(_), ..] | [.., Some(_), Some(_)] => {
            return refuse("the range has two lower bounds or two upper bounds");
        }
        [gte, gt, lte, lt] => (gte.or(gt).flatten(), lte.or(lt).flatten()),
    };
    Some(match (low, high) {
        (Some((from, left @ Operand::Value(_))), Some((to, right))) => {
            vec![CellTest::Range {
                left,
                right,
                inclusive: [from == Comparison::AtLeast, to == Comparison::AtMost],
                inside: true,
            }]
        }
        // Use a separate test for each bound, so that a null in one bound's column does not skip the other bound.
        (low, high) => {
            low.into_iter().chain(high).map(|(comparison, operand)| CellTest::Compare(comparison, operand)).collect()
        }
    })
}

fn number(field: &Field) -> Option<Operand> {
    let quoted = field
        .literal()
        .filter(|literal| literal.scalar == Scalar::Text)
        .and_then(|literal| Number::parse(literal.text.trim()));
    let value = quoted.as_ref().and_then(Number::exact).or_else(|| field.number())?;
    Some(Operand::Value(Literal::of_number(value)))
}

/// Resolves a `fieldRange` bound to a sibling column, and warns if it is invalid or Invaract would not check it.
fn sibling(field: &Field, column: &str, parent: Option<&str>, table: &Table) -> Option<Operand> {
    let name = field.text()?;
    let other = parent.map_or_else(|| name.to_owned(), |parent| format!("{parent}.{name}"));
    let is_numeric = |column: &str| table.kind(column).is_some_and(ColumnType::is_numeric);
    let problem = match () {
        () if other == column => Some("names the field itself"),
        () if !table.columns.contains_key(&other) => Some("does not name a sibling field"),
        () if parent.is_some() => Some("is set on a nested field, where Invaract does not check it"),
        () => (!is_numeric(column) || !is_numeric(&other))
            .then_some("involves a non-numeric field, so Invaract does not check it"),
    };
    problem.iter().for_each(|problem| field.report(field.warning(format!("the bound {problem}"))));
    Some(Operand::Column(other))
}

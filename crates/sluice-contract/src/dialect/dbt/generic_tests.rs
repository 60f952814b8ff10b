//! dbt's own four tests, and the rules that the tests of its packages share with them.

use super::relations;
use super::test::{Subject, Test, Translation, sql_constraint, untyped_sql, within};
use crate::dialect::shared::Table;
use crate::dialect::shared::arguments::Translated;
use crate::dialect::shared::queries::is_listed;
use crate::model::{CellTest, Columns, Literal, Operand, Rule};

/// Returns `None` for a test that is not one of dbt's own.
pub fn translate(name: &str, test: &Test, table: &Table) -> Translated<Option<Translation>> {
    Ok(Some(match name {
        "not_null" => not_null(test)?,
        "unique" => unique(test)?,
        "accepted_values" => accepted_values(test, true, table)?,
        "relationships" => relationship(test, table)?,
        _ => return Ok(None),
    }))
}

pub fn not_null(test: &Test) -> Translated<Translation> {
    Ok(match test.subject()? {
        Subject::Column(name) => Rule::not_null(name).into(),
        expression => sql_constraint(&format!("{} IS NOT NULL", expression.sql()))?.into(),
    })
}

pub fn unique(test: &Test) -> Translated<Translation> {
    Ok(match test.subject()? {
        Subject::Column(name) => Rule::unique(vec![name.clone()]).into(),
        expression => Translation {
            filter: Some(format!("{} IS NOT NULL", expression.sql())),
            ..unique_combination(std::slice::from_ref(expression))?
        },
    })
}

/// No two rows agree on all the subjects. Nulls equal each other.
pub fn unique_combination(subjects: &[Subject]) -> Translated<Translation> {
    if subjects.iter().any(|subject| matches!(subject, Subject::Expression(_))) {
        return Translation::of_condition("count(*) = 1", &subjects.iter().map(Subject::sql).collect::<Vec<_>>());
    }
    let names = subjects.iter().map(|subject| subject.text().to_owned()).collect();
    Ok(Rule::Distinct { columns: Columns::Named(names), skips_nulls: false }.into())
}

pub fn accepted_values(test: &Test, inside: bool, table: &Table) -> Translated<Translation> {
    let values = test.values("values", "quote")?;
    if let expression @ Subject::Expression(_) = test.subject()? {
        let listed = is_listed(&expression.sql(), &untyped_sql(&values));
        let condition = if inside { listed } else { format!("NOT ({listed})") };
        return Translation::of_condition(&condition, &[expression.sql()]);
    }
    Ok(Translation { counts_values: true, ..test.cell(test.membership(&values, inside, table)?)? })
}

pub fn relationship(test: &Test, table: &Table) -> Translated<Translation> {
    let (to, target) = (test.arguments.text("to")?, Subject::of(test.arguments.text("field")?));
    let (columns, targets) = (vec![test.column()?.to_owned()], vec![target.text().to_owned()]);
    Ok(table.foreign_key(columns, relations::name(to), targets)?.into())
}

/// A bound that is not a plain number or date is a SQL expression.
pub fn range(test: &Test, is_inclusive: bool, table: &Table) -> Translated<Translation> {
    let ends = test.bounds(is_inclusive)?;
    let value = |literal: &Literal| {
        let value = table.value_for(test.column().ok()?, literal)?;
        (value.number().is_some() || value.stamp().is_some()).then_some(Operand::Value(value))
    };
    let plain: Option<Vec<_>> = ends.iter().map(|(comparison, end)| Some((*comparison, value(end)?))).collect();
    match plain.as_deref() {
        Some([(comparison, end)]) => test.cell(CellTest::Compare(*comparison, end.clone())),
        Some([(_, left), (_, right)]) => {
            let (left, right) = (left.clone(), right.clone());
            test.cell(CellTest::Range { left, right, inclusive: [is_inclusive; 2], inside: true })
        }
        _ => Ok(sql_constraint(&within(&test.subject_sql()?, &ends))?.into()),
    }
}

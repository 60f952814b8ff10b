//! Reads the constraints of a dbt model contract.

use super::test::sql_constraint;
use super::{JINJA, has_jinja, relations};
use crate::dialect::shared::Table;
use crate::model::Rule;
use crate::model::document::field::Mapping;

pub fn read(written: &Mapping, column: Option<&str>, table: &mut Table) -> Option<()> {
    let kinds = ["not_null", "unique", "primary_key", "foreign_key", "check", "custom"].map(|kind| (kind, kind));
    let (kind, field) = (written.require("type")?.choice(&kinds)?, &written.field);
    written.documentation("name warn_unenforced warn_unsupported");
    // dbt appends the expression to the constraint, where it may change the meaning, as `nulls not distinct` does.
    match kind {
        "not_null" | "unique" | "primary_key" => {}
        _ => written.documentation("expression"),
    }
    if kind == "check" {
        written.documentation("columns");
    }
    let columns = || column.map(|column| vec![column.to_owned()]).or_else(|| written.require("columns")?.names());
    match kind {
        "not_null" => columns()?.into_iter().for_each(|column| _ = table.add(kind, Rule::not_null(column), field)),
        "unique" => _ = table.unique(kind, columns()?, field),
        "primary_key" => table.primary_key(kind, columns()?, field),
        "foreign_key" => {
            written.documentation("to to_columns");
            let named = || Some((relations::name(&written.spelled("to")?)?, written.get("to_columns")?.names()?));
            let (other, targets) = named().or_else(|| relations::with_columns(&written.spelled("expression")?)).unzip();
            let rule = table.foreign_key(columns()?, other, targets.unwrap_or_default());
            table.add_or_unrunnable(kind, rule, Some(&columns()?.join(", ")), field);
        }
        "custom" => _ = table.add_unenforced(kind, column, "the warehouse", field),
        _ => {
            let written = written.require("expression")?;
            let expression = written.spelling()?;
            let rule = match has_jinja(written.node) {
                true => Err(format!("the expression cannot run, since {JINJA}")),
                false => sql_constraint(expression).map_err(|problem| problem.message().to_owned()),
            };
            Table::fingerprint(table.add_or_unrunnable(kind, rule, column, field), &expression.into());
        }
    }
    Some(())
}

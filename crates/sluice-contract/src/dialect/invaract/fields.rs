//! Reads a dataset's fields at any depth.

use super::{
    ODCS_DOCUMENTATION, constraints, flag, mappings, read_odcs_quality, refuse_repeated_names, required_text, texts,
    types,
};
use crate::dialect::shared::Table;
use crate::model::document::field::Mapping;
use crate::model::{ColumnType, Rule, SchemaColumn};

/// `parent` is the column that holds these fields, if they are nested.
pub fn read_all(fields: &[Mapping], parent: Option<&str>, table: &mut Table) {
    refuse_repeated_names(fields);
    // Declare all fields first, since a constraint may name a later one.
    let columns: Vec<_> = fields.iter().map(|field| declare(field, parent, table)).collect();
    for (field, (column, name)) in fields.iter().zip(columns).filter_map(|(field, names)| Some((field, names?))) {
        add_presence_rules(field, &column, parent.map(|parent| (parent, name)), table);
        mappings(field, "constraints")
            .iter()
            .for_each(|constraint| _ = constraints::read(constraint, &column, parent, table));
        if let Some(unique) = field.get("unique").filter(|unique| !unique.node.spelling().eq_ignore_ascii_case("false"))
        {
            match unique.node.spelling().eq_ignore_ascii_case("true") {
                true => table.unique("unique", vec![column.clone()], &unique),
                false => table.add_unrunnable("unique", Some(&column), "`unique` is neither true nor false", &unique),
            };
        }
        read_odcs_quality(field, Some(&column), table);
        if let Some(mark) =
            field.get("partitioned").filter(|_| parent.is_some() && flag(field, "partitioned") == Some(true))
        {
            mark.report(mark.key_error("a nested field cannot be a partition key"));
        }
        let holder =
            if matches!(table.kind(&column), Some(ColumnType::List(_))) { format!("{column}[]") } else { column };
        read_all(&mappings(field, "properties"), Some(&holder), table);
    }
}

/// Declares a field, and returns its full column path and its own name.
fn declare<'a>(field: &Mapping<'a>, parent: Option<&str>, table: &mut Table) -> Option<(String, &'a str)> {
    field.documentation(ODCS_DOCUMENTATION);
    field.documentation("partitioned partitionKeyPosition");
    let (name, kind) = (required_text(field, "name"), required_text(field, "type"));
    let column = parent.map_or_else(|| name.map(str::to_owned), |parent| Some(format!("{parent}.{}", name?)))?;
    let types = types::parse(kind?).or_else(|| field.get("properties").map(|_| vec![ColumnType::Struct(None)]));
    if let Some(written) = field.get("type").filter(|_| types.is_none()) {
        written.report(written.warning(format!(
            "`{}` is not a type that Invaract knows, so any type is accepted",
            written.node.spelling()
        )));
    }
    table.columns.insert(column.clone(), SchemaColumn::new(&column, types.unwrap_or_default()));
    if kind?.trim().eq_ignore_ascii_case("timestamp_ntz") {
        table.options(&column).has_offset = Some(false);
    }
    let meaning = table.meaning(&column);
    meaning.description = field.spelled("description");
    meaning.sensitive =
        field.written("sensitivityTags").and_then(|tags| texts(&tags)).is_some_and(|tags| !tags.is_empty());
    Some((column, name?))
}

/// Adds the checks for `required` and `nullable`. A required column must exist, and by default must hold no nulls.
fn add_presence_rules(field: &Mapping, column: &str, within: Option<(&str, &str)>, table: &mut Table) {
    let is_required = flag(field, "required").unwrap_or(false);
    let (is_nullable, at) =
        (flag(field, "nullable").unwrap_or(!is_required), field.get("nullable").unwrap_or_else(|| field.field.clone()));
    table.meaning(column).optional = !is_required;
    match (is_nullable, within) {
        (false, None) => _ = table.add("nullable", Rule::not_null(column), &at),
        (false, Some((parent, name))) => table.require_nested("nullable", parent, Some(name), &at),
        (true, _) if is_required => {
            at.report(at.key_warning("the field is required and nullable: its column must exist, and may hold nulls"));
            if within.is_none() {
                table.add("required", Rule::ColumnExists(column.to_owned()), &at);
            }
        }
        (true, _) => {}
    }
}

//! Reads JSON Schema, drafts 4 to 2020-12. The schema describes one record or an array of records.

use serde_json::Value;

use super::shared::records::RecordSchema;
use super::shared::schema_keywords::Vocabulary;
use super::shared::{Identity, Table};
use crate::model::document::field::{Field, Mapping};
use crate::model::rules::json_schema::{JsonSchema, type_names};
use crate::model::{Contract, SchemaMatch};

pub fn read(document: &Mapping, identity: Identity) -> Option<Contract> {
    let root = document.field.node.to_plain_json();
    let name = identity.chosen_name(document, root["title"].as_str());
    require_well_formed(&root, &document.field)?;

    let items = document.get("items").filter(|items| type_names(&root) == ["array"] && items.is_mapping());
    let records =
        RecordSchema { root: &root, field: items.as_ref().unwrap_or(&document.field), is_lax: false, is_python: false };
    let record = if items.is_some() { &root["items"] } else { &root };
    require_object(records.resolved(record), records.field)?;
    let mut table = Table::new(&name, &document.field);
    records.lower(record, &mut table);
    if items.is_some() {
        add_array_rules(document, &mut table);
    }
    let mut datasets = vec![table.finish(SchemaMatch::OPEN)];
    Vocabulary::STANDARD.report_ignored_rules(&document.field, &mut datasets);
    Some(Contract {
        name,
        version: identity.version(document, None),
        description: root["description"].as_str().map(str::to_owned),
        governance: document.json_of(&["$id", "title"]),
        datasets,
        ..Contract::default()
    })
}

/// Adds the rules of a top-level array schema.
/// The array is the batch, so `minItems`, for example, limits the row count.
fn add_array_rules(document: &Mapping, table: &mut Table) {
    use crate::model::{Columns, Comparison, Limit, Measure, Rule};
    for field in document.fields() {
        let counted =
            |comparison| Some(Rule::metric(Measure::Rows, vec![Limit::Compare(comparison, field.number()?.clone())]));
        let rule = match field.name {
            "minItems" => counted(Comparison::AtLeast),
            "maxItems" => counted(Comparison::AtMost),
            "uniqueItems" => {
                field.boolean().filter(|on| *on).map(|_| Rule::Distinct { columns: Columns::All, skips_nulls: false })
            }
            "contains" | "minContains" | "maxContains" | "prefixItems" | "$dynamicRef" | "enum" | "const" | "allOf"
            | "anyOf" | "oneOf" | "not" | "if" | "$ref" => {
                table.add_unrunnable(
                    field.name,
                    None,
                    &format!("`{}` would need the whole batch as one value", field.name),
                    &field,
                );
                None
            }
            _ => None,
        };
        rule.into_iter().for_each(|rule| _ = table.add(field.name, rule, &field));
    }
}

/// Reports each place where `schema`, the value of `field`, is invalid under its draft, and checks that it compiles.
pub(super) fn require_well_formed(schema: &Value, field: &Field) -> Option<()> {
    let Ok(draft) = jsonschema::meta::validator_for(schema) else {
        return field.refuse(
            field.key_error("`$schema` names no draft that Sluice knows").suggest("use one from draft 4 to 2020-12"),
        );
    };
    let mut is_valid = true;
    for problem in draft.iter_errors(schema) {
        let steps =
            problem.instance_path().as_str().split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        let location = steps.fold(field.clone(), |location, step| child(&location, &step).unwrap_or(location));
        let cause: String = problem.to_string().chars().take(200).collect();
        location.report(location.error(format!("`{}` is not valid JSON Schema: {cause}", location.name)));
        is_valid = false;
    }
    let unusable = |cause| {
        field.report(
            field
                .key_error(format!("the JSON Schema is unusable: {cause}"))
                .suggest("a `$ref` can only point within this document"),
        )
    };
    is_valid.then(|| JsonSchema::new(schema.clone(), false).map_err(unusable).ok())?.map(drop)
}

/// Follows one JSON Pointer step, which is a key of a mapping or an index into a list.
fn child<'a>(field: &Field<'a>, step: &str) -> Option<Field<'a>> {
    match field.is_mapping() {
        true => field.mapping()?.written(step),
        false => field.one_or_many().into_iter().nth(step.parse().ok()?),
    }
}

/// Reports an error if the schema's `type` rules out objects, since a record is an object.
pub(super) fn require_object(record: &Value, field: &Field) -> Option<()> {
    let types = type_names(record);
    if !types.is_empty() && !types.contains(&"object") {
        return field.refuse(
            field.key_error("the schema does not describe records").suggest("give it `type: object`, and `properties`"),
        );
    }
    Some(())
}

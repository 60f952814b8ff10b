//! Rewrites PyCharter's `json_schema` into a standard JSON Schema that validates the way PyCharter does.

use serde_json::{Value, json};

use crate::dialect::json_schema::{require_object, require_well_formed};
use crate::dialect::shared::Table;
use crate::dialect::shared::records::RecordSchema;
use crate::model::document::field::Field;
use crate::model::rules::json_schema::type_names;

/// Lowers the schema into `table`, and returns the fields that a record must have.
pub fn lower(field: &Field, has_strict_types: bool, table: &mut Table) -> Option<Vec<String>> {
    let mut root = field.node.to_plain_json();
    require_well_formed(&root, field)?;
    require_object(&root, field)?;
    let as_written = root.clone();
    let written = RecordSchema { root: &as_written, field, is_lax: false, is_python: true };
    // Inline each property's `$ref`, since a reference would prevent lowering its keywords one by one.
    for property in
        root.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut())
    {
        if let (Some(target), Some(own)) = (written.resolved(property).as_object().cloned(), property.as_object_mut()) {
            own.remove("$ref");
            own.extend(target);
        }
    }
    rewrite(&mut root, &written);
    let records = RecordSchema { root: &root, is_lax: !has_strict_types, ..written };
    records.lower(&root, table);
    for (name, property) in as_written["properties"].as_object().into_iter().flatten() {
        table.meaning(name).description = property["description"].as_str().map(str::to_owned);
    }
    Some(root["required"].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect())
}

/// Applies PyCharter's semantics at any depth: patterns are anchored at the start, only four formats are enforced, a
/// field with a default is not required, and optional fields are nullable.
fn rewrite(schema: &mut Value, written: &RecordSchema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = format!("^(?:{pattern})");
    }
    let shape = match keywords.shift_remove("format").as_ref().and_then(Value::as_str) {
        Some("date") => Some(("format", "iso_date")),
        Some("date-time") => Some(("format", "iso_datetime")),
        Some("uuid") => Some(("pattern", "^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")),
        Some("email") => Some(("pattern", r"^[^@]+@[^@]+\.[^@]+$")),
        _ => None,
    };
    let required = keywords.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let properties = keywords.get("properties").cloned().unwrap_or_default();
    let is_required =
        |name: &str| required.iter().any(|listed| listed == name) && properties[name].get("default").is_none();
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("required", Value::Array(names)) => names.retain(|name| name.as_str().is_some_and(is_required)),
            ("properties", Value::Object(members)) => members.iter_mut().for_each(|(name, property)| {
                let target = written.resolved(property).clone();
                rewrite(property, written);
                set_nullability(property, &target, is_required(name));
            }),
            ("$defs" | "definitions" | "patternProperties", Value::Object(members)) => {
                members.values_mut().for_each(|member| rewrite(member, written))
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(items)) => {
                items.iter_mut().for_each(|item| rewrite(item, written))
            }
            ("items" | "additionalProperties" | "not", inner) => rewrite(inner, written),
            _ => {}
        }
    }
    match shape {
        Some((keyword, value)) if keywords.contains_key(keyword) => add_to_all_of(schema, json!({keyword: value})),
        Some((keyword, value)) => schema[keyword] = value.into(),
        None => {}
    }
}

fn add_to_all_of(schema: &mut Value, further: Value) {
    let others = schema["allOf"].as_array().cloned().unwrap_or_default();
    schema["allOf"] = others.into_iter().chain([further]).collect();
}

/// Applies PyCharter's null handling. An optional field may be null unless it lists its allowed values, and a required
/// field may not be null unless its type allows it.
fn set_nullability(property: &mut Value, target: &Value, is_required: bool) {
    let lists_values = target["enum"].as_array().is_some_and(|members| !members.contains(&Value::Null))
        || target.get("const").is_some_and(|only| !only.is_null());
    let is_open = ["type", "enum", "const", "anyOf", "oneOf"].iter().all(|keyword| target.get(keyword).is_none());
    if is_required && is_open && property.is_object() {
        add_to_all_of(property, json!({"not": {"type": "null"}}));
    } else if !is_required && !lists_values && !is_open && !type_names(target).contains(&"null") {
        *property = json!({"if": {"type": "null"}, "else": property.take()});
    }
}

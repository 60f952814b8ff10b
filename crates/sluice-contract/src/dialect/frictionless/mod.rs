//! Reads Frictionless Table Schema, versions 1 and 2, either alone or inside a data resource or a data package.

mod formats;
mod resource;

use std::sync::Arc;

use serde_json::json;

use super::shared::values::BOUNDS;
use super::shared::{Identity, Table};
use crate::model::catalogue::read_regex;
use crate::model::document::field::{Field, Mapping};
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{
    CellTest, ColumnType, Columns, Contract, Dataset, Diagnostics, Lax, Literal, Rule, SchemaMatch, SpellingOptions,
    Zone, closest,
};

#[rustfmt::skip]
const TYPES: [&str; 16] = [
    "string", "number", "integer", "boolean", "date", "time", "datetime", "year", "yearmonth", "duration", "object",
    "array", "list", "geopoint", "geojson", "any",
];
#[rustfmt::skip]
const CONSTRAINTS: [&str; 11] = [
    "required", "unique", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "enum",
    "pattern", "jsonSchema",
];
/// The descriptive keys of packages, resources, schemas and fields, and those that publishers commonly add.
const DOCUMENTATION: &str = "$schema profile id name title description homepage version created updated keywords image \
    licenses license contributors sources example examples label unit units notes comment categoriesOrdered \
    author publisher maintainer maintainers spatial temporal tags hashing floatNumber titles";

pub fn read(document: &Mapping, identity: Identity) -> Option<Contract> {
    let name = identity.chosen_name(document, document.get("name").map(|name| name.node.spelling()));
    let of_resource = |resource: &Mapping| {
        mark_documentation(resource);
        let schema = resource.get("schema").or_else(|| {
            resource.field.mark_used();
            resource
                .field
                .refuse(resource.field.key_warning("the resource has no `schema`, so it is not treated as a dataset"))
        })?;
        if !schema.is_mapping() {
            return schema.refuse(
                schema.error("the schema is in another file, which Sluice does not fetch").suggest("write it here"),
            );
        }
        dataset(&resource.spelled("name").unwrap_or_else(|| name.clone()), &schema.mapping()?, Some(resource))
    };
    mark_documentation(document);
    let datasets = match (document.get("resources"), document.get("schema")) {
        (Some(_), _) => document.mappings("resources").iter().filter_map(of_resource).collect(),
        (None, Some(_)) if !document.get("fields").is_some_and(|fields| fields.is_list()) => {
            vec![of_resource(document)?]
        }
        _ => vec![dataset(&name, document, None)?],
    };
    Some(Contract {
        name,
        version: identity.version(document, document.get("version")),
        description: document.spelled("description"),
        governance: document.json_of(&["title", "licenses", "contributors", "sources", "keywords"]),
        datasets,
        ..Contract::default()
    })
}

/// Marks the descriptive keys as used. By convention, these include any key with a namespace or a leading underscore,
/// which is a note from the publisher.
fn mark_documentation(keys: &Mapping) {
    keys.documentation(DOCUMENTATION);
    keys.fields()
        .filter(|field| field.name.contains(':') || field.name.starts_with('_'))
        .for_each(|field| field.mark_used());
}

/// Reports misspellings of the `known` keys. Unknown keys are allowed, but a misspelt one would drop a rule.
fn refuse_misspelt_keys(keys: &Mapping, known: &[&str]) {
    for field in keys.fields().filter(|field| !known.contains(&field.name)) {
        if let Some(meant) = closest(field.name, known.iter().copied()) {
            field.report(
                field
                    .key_error(format!("`{}` is not a key of Table Schema", field.name))
                    .suggest(format!("did you mean `{meant}`?")),
            );
        }
    }
}

fn dataset(name: &str, schema: &Mapping, resource: Option<&Mapping>) -> Option<Arc<Dataset>> {
    mark_documentation(schema);
    refuse_misspelt_keys(
        schema,
        &["fields", "missingValues", "primaryKey", "uniqueKeys", "foreignKeys", "fieldsMatch"],
    );
    let mut table = Table::new(name, &resource.unwrap_or(schema).field);
    table.dataset.read.other_negatives = Some(false);
    let missing = missing_values(schema).unwrap_or_else(|| vec![String::new()]);
    for field in schema.require("fields")?.list()?.iter().filter_map(Field::mapping) {
        column(&field, &missing, &mut table);
    }
    if let Some((columns, field)) =
        schema.get("primaryKey").and_then(|field| Some((known_names(&field, &table)?, field)))
    {
        table.primary_key("primaryKey", columns, &field);
    }
    for field in schema.items("uniqueKeys") {
        known_names(&field, &table).into_iter().for_each(|columns| _ = table.unique("uniqueKeys", columns, &field));
    }
    for key in schema.mappings("foreignKeys") {
        mark_documentation(&key);
        let columns = key.require("fields").and_then(|field| known_names(&field, &table)).unwrap_or_default();
        let Some(reference) = key.require("reference").and_then(|field| field.mapping()) else { continue };
        let resource = reference.spelled("resource").filter(|other| !matches!(&**other, "" | "self"));
        let targets = reference.require("fields").and_then(|field| field.names()).unwrap_or_default();
        let rule = table.foreign_key(columns.clone(), resource.or(Some(name.to_owned())), targets);
        table.add_or_unrunnable("foreignKeys", rule, Some(&columns.join(", ")), &key.field);
    }

    resource.iter().for_each(|resource| resource::read(resource, &mut table));
    let modes = ["exact", "equal", "subset", "superset", "partial"].map(|mode| (mode, mode));
    let mode = schema.get("fieldsMatch").and_then(|field| field.choice(&modes)).unwrap_or("exact");
    let names: Vec<_> = table.columns.keys().cloned().collect();
    for name in names.iter().filter(|_| matches!(mode, "superset" | "partial")) {
        let is_required = table
            .dataset
            .checks
            .iter()
            .any(|check| check.column() == Some(name) && matches!(&*check.method, "required" | "primaryKey"));
        table.meaning(name).optional = !is_required;
    }
    let all_optional = names.iter().all(|name| table.dataset.is_optional(name));
    if let Some(field) = schema.get("fieldsMatch").filter(|_| mode == "partial" && all_optional) {
        let any_one = JsonSchema::new(
            json!({"anyOf": names.iter().map(|name| json!({"required": [name]})).collect::<Vec<_>>()}),
            false,
        )
        .ok()?;
        table.add("fieldsMatch", Rule::Record(Columns::All, Arc::new(any_one)), &field).wording =
            Some("the batch has at least one of the fields".to_owned());
    }
    Some(table.finish(SchemaMatch {
        complete: !matches!(mode, "subset" | "partial"),
        in_order: mode == "exact",
        ..SchemaMatch::OPEN
    }))
}

fn known_names(field: &Field, table: &Table) -> Option<Vec<String>> {
    let names = field.names()?;
    match names.iter().find(|name| !table.columns.contains_key(*name)) {
        Some(name) => {
            let known: Vec<_> = table.columns.keys().map(String::as_str).collect();
            field.refuse(field.error(format!("`{name}` is not among the fields")).suggest_among(name, &known))
        }
        None => Some(names).filter(|names| !names.is_empty()),
    }
}

/// Reads a list whose items are values or `{value, label}` mappings.
fn labelled_values(list: &Field) -> Vec<Literal> {
    list.mark_used();
    let value = |item: Field| {
        if item.is_mapping() { item.mapping()?.require("value")?.scalar() } else { item.scalar() }.cloned()
    };
    list.list().into_iter().flatten().filter_map(value).collect()
}

fn missing_values(keys: &Mapping) -> Option<Vec<String>> {
    Some(labelled_values(&keys.get("missingValues")?).into_iter().map(|value| value.text).collect())
}

fn column(field: &Mapping, missing: &[String], table: &mut Table) -> Option<()> {
    refuse_misspelt_keys(
        field,
        &[
            "name",
            "type",
            "format",
            "constraints",
            "categories",
            "categoriesOrdered",
            "missingValues",
            "title",
            "rdfType",
        ],
    );
    mark_documentation(field);
    // These keys give the format of only some types, but tools often write them on every field.
    field.documentation("decimalChar groupChar bareNumber trueValues falseValues delimiter");
    let name = field.require("name")?.spelling()?;
    let kind = field.get("type").map_or(Some("any"), |kind| kind.choice(&TYPES.map(|name| (name, name))))?;
    let format = field.text("format").unwrap_or_else(|| "default".to_owned());
    let (declared, lax) = match (kind, &*format) {
        ("number", _) => (Some(ColumnType::FLOAT64), Some(Lax::Quoted)),
        ("integer" | "year", _) => (Some(ColumnType::INT64), Some(Lax::Quoted)),
        ("boolean", _) => (Some(ColumnType::Boolean), None),
        ("date", _) => (Some(ColumnType::Date), None),
        ("time", _) => (Some(ColumnType::Time), None),
        ("datetime", _) => (Some(ColumnType::Datetime { unit: None, zone: Zone::Any }), None),
        ("object" | "geojson" | "array", _) | ("geopoint", "object" | "array") => (Some(ColumnType::Json), None),
        ("any", _) => (None, None),
        _ => (Some(ColumnType::String), None),
    };
    table.declare(name, declared, &field.field);
    let meaning = table.meaning(name);
    (meaning.lax, meaning.description, meaning.concept) = (lax, field.text("description"), field.text("rdfType"));
    table.options(name).null_values = Some(missing_values(field).unwrap_or_else(|| missing.to_vec()));
    read_value_format(field, name, (kind, &format), table);
    formats::constrain(field, name, (kind, &format), table);
    if let Some(list) = field.get("categories") {
        table.constrain("categories", name, table.membership(name, &labelled_values(&list), true), &list);
    }
    // A constraint outside `constraints` is not standard, but its meaning is clear, so apply it if it is well formed.
    for misplaced in field.fields().filter(|key| CONSTRAINTS.contains(&key.name) && !key.node.is_null()) {
        if is_well_formed(&misplaced, name, kind) {
            constrain(&misplaced, name, kind, table);
        }
    }
    let constraints = field.inner("constraints")?;
    refuse_misspelt_keys(&constraints, &CONSTRAINTS);
    constraints
        .fields()
        .filter(|constraint| !constraint.node.is_null())
        .for_each(|constraint| _ = constrain(&constraint, name, kind, table));
    Some(())
}

/// Sets the format of the column's numbers, booleans or dates. The standard defines defaults, so they are not detected.
fn read_value_format(field: &Mapping, name: &str, (kind, format): (&str, &str), table: &mut Table) {
    let words = |key: &str, default: [&str; 2]| {
        field.get(key).and_then(|list| list.names()).or(Some(default.map(str::to_owned).into()))
    };
    let options = table.options(name);
    match (kind, format) {
        ("number" | "integer" | "year", _) => {
            let groups = [("", ""), (",", ","), (".", "."), (" ", " "), ("'", "'")];
            options.spelling.decimal =
                field.get("decimalChar").map_or(Some('.'), |mark| mark.choice(&[(".", '.'), (",", ',')]));
            options.spelling.thousands =
                field.get("groupChar").map_or(Some(""), |mark| mark.choice(&groups)).map(str::to_owned);
            if options.spelling.thousands.as_deref() == Some(".") {
                options.spelling.decimal = Some(',');
            }
            options.strip_units = !field.flag("bareNumber", true);
        }
        ("boolean", _) => {
            (options.spelling.true_values, options.spelling.false_values) =
                (words("trueValues", ["true", "1"]), words("falseValues", ["false", "0"]));
        }
        ("date" | "datetime", "default") => options.spelling.date_format = Some(SpellingOptions::ISO.to_owned()),
        ("date" | "datetime" | "time", pattern) if !matches!(pattern, "default" | "any") => {
            // In Python, `%f` is the fraction of a second, and `%z` also accepts `Z`.
            let pattern = pattern.trim_start_matches("fmt:").replace(".%f", "%.f").replace("%z", "%#z");
            table.set_time_format(name, Some(pattern), &field.get("format").unwrap_or_else(|| field.field.clone()));
        }
        _ => {}
    }
}

/// Whether the constraint reads without errors. It is tried on a scratch table, so nothing is reported.
fn is_well_formed(constraint: &Field, name: &str, kind: &str) -> bool {
    let diagnostics = Diagnostics::default();
    let trial = Field::root(constraint.node, constraint.name, &diagnostics);
    constrain(&trial, name, kind, &mut Table::new(name, &trial));
    !diagnostics.has_errors()
}

fn constrain(field: &Field, name: &str, kind: &str, table: &mut Table) -> Option<()> {
    field.mark_used();
    let (method, is_json) = (field.name, table.kind(name) == Some(&ColumnType::Json));
    match method {
        "required" => _ = field.boolean()?.then(|| table.add(method, Rule::not_null(name), field)),
        "unique" => _ = field.boolean()?.then(|| table.unique(method, vec![name.to_owned()], field)),
        "minLength" | "maxLength" | "enum" if kind == "list" => {
            _ = table.add_unrunnable(method, Some(name), "a delimited list is read as text", field)
        }
        "minLength" | "maxLength" if is_json => {
            let counted = if kind == "array" { "Items" } else { "Properties" };
            table.constrain_by_schema(method, name, json!({method.replace("Length", counted): field.count()?}), field);
        }
        "minLength" => {
            _ = table.constrain(method, name, CellTest::Length { min: Some(field.count()?), max: None }, field)
        }
        "maxLength" => {
            _ = table.constrain(method, name, CellTest::Length { min: None, max: Some(field.count()?) }, field)
        }
        "enum" if is_json => {
            _ = table.constrain_by_schema(method, name, json!({"enum": field.node.to_plain_json()}), field)
        }
        "enum" => _ = table.constrain(method, name, table.membership(name, &field.scalars()?, true), field),
        "pattern" => {
            let regex = read_regex(field, &format!("^(?:{})$", field.spelling()?))?;
            table.constrain(method, name, CellTest::Pattern { regex, found: true }, field);
        }
        "jsonSchema" => _ = table.constrain(method, name, CellTest::Conforms(JsonSchema::read(field, false)?), field),
        _ => match BOUNDS.into_iter().find(|(bound, _)| *bound == method) {
            Some((_, comparison)) => _ = table.constrain(method, name, table.bound(name, comparison, field)?, field),
            None => {
                _ = table.add_unrunnable(
                    method,
                    Some(name),
                    &format!("`{method}` is not a constraint of Table Schema"),
                    field,
                )
            }
        },
    }
    Some(())
}

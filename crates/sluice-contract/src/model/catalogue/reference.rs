//! Renders the catalogue as API entries, as a Markdown reference and as a JSON Schema for editors.

use std::fmt::Write;

use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::parameters::{self, COMMON, Parameter, ParameterType};
use super::{FAMILIES, Method};
use crate::model::Coercion;

/// The batch that the examples run on, with `as_of` at noon on its last day.
pub const SAMPLE: &str = "\
id,price,bid,ccy,day
1,10.5,10,EUR,2026-03-29
2,20,21,USD,2026-03-30
3,,30,eur,2026-03-30
3,40.25,40,,2026-03-31
";

/// A step method.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CatalogueEntry {
    #[schema(example = "col_vals_gt")]
    pub name: String,
    #[schema(example = "comparison")]
    pub category: String,
    pub description: String,
    /// Beside those that every step takes.
    pub parameters: Vec<CatalogueParameter>,
    /// What becomes of nulls.
    pub nulls: String,
    /// A step, in YAML.
    #[schema(example = "col_vals_gt: {columns: price, value: 15}")]
    pub example: String,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CatalogueParameter {
    #[schema(example = "value")]
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ParameterType,
    pub required: bool,
    pub description: String,
}

fn own_parameters(method: &Method) -> impl Iterator<Item = Parameter> {
    method.arguments().filter_map(parameters::find)
}

fn entry(category: &str, method: &Method) -> CatalogueEntry {
    let parameter = |(name, kind, description): Parameter| CatalogueParameter {
        name: name.to_owned(),
        kind,
        required: method.required.contains(&name),
        description: description.to_owned(),
    };
    CatalogueEntry {
        name: method.name.to_owned(),
        category: category.to_owned(),
        description: method.summary.to_owned(),
        parameters: own_parameters(method).map(parameter).collect(),
        nulls: method.nulls.to_owned(),
        example: format!("{}: {{{}}}", method.name, method.example.0),
    }
}

pub fn entries() -> Vec<CatalogueEntry> {
    FAMILIES.iter().flat_map(|(category, methods)| methods.iter().map(|method| entry(category, method))).collect()
}

/// The check reference of the manual.
pub fn markdown() -> String {
    let mut page = format!(
        "# Check reference\n\n`sluice checks --markdown` writes this page. [Checks](checks.md) says what the methods share.\n\
         Arguments in **bold** are required. Each example is followed by the number of its units that fail on this batch,\n\
         as of noon on its last day, after three deliveries of four rows:\n\n```text\n{SAMPLE}```\n"
    );
    for (category, methods) in FAMILIES {
        let _ = write!(
            page,
            "\n## Category: {category}\n\n| Method | Passes when | Arguments | Nulls | Example |\n|---|---|---|---|---|\n"
        );
        for method in methods {
            let marked = |name| if method.required.contains(&name) { format!("**{name}**") } else { name.to_owned() };
            let arguments = method.arguments().map(marked).collect::<Vec<_>>().join(", ");
            let Method { name, summary, nulls, example: (example, failed), .. } = method;
            let _ = writeln!(page, "| `{name}` | {summary} | {arguments} | {nulls} | `{{{example}}}`: {failed} |");
        }
    }
    let own: std::collections::BTreeMap<_, _> =
        super::methods().flat_map(own_parameters).map(|parameter| (parameter.0, parameter)).collect();
    for (title, listed) in
        [("Arguments of every step", COMMON.to_vec()), ("Other arguments", own.into_values().collect())]
    {
        let _ = write!(page, "\n## {title}\n\n| Argument | Meaning |\n|---|---|\n");
        listed.iter().for_each(|(name, _, meaning)| _ = writeln!(page, "| `{name}` | {meaning} |"));
    }
    page
}

fn property((name, kind, description): Parameter) -> (String, Value) {
    // A name may be written as a number, and null stands for an argument that is left out.
    let types: &[&str] = match kind {
        ParameterType::Boolean => &["boolean"],
        ParameterType::Integer => &["integer"],
        ParameterType::Number => &["number"],
        ParameterType::Text => &["string", "number"],
        ParameterType::Texts => &["string", "number", "array"],
        ParameterType::List => &["array"],
        ParameterType::Mapping => &["object"],
        ParameterType::Any => return (name.to_owned(), json!({"description": description})),
    };
    (name.to_owned(), json!({"description": description, "type": ([types, &["null"]].concat())}))
}

/// A JSON Schema of the native contract, for completion and hints while typing. Lint is stricter.
///
/// The steps come from the catalogue, and the other keys are listed here.
pub fn editor_schema() -> Value {
    let step = |method: &Method| {
        let common =
            COMMON.map(|(name, ..)| (name.to_owned(), json!({"$ref": format!("#/$defs/common/properties/{name}")})));
        let properties: serde_json::Map<_, _> = own_parameters(method).map(property).chain(common).collect();
        let schema = json!({
            "description": method.summary,
            "type": ["object", "null"],
            "properties": properties,
            "required": method.required,
            "additionalProperties": false,
        });
        (method.name.to_owned(), schema)
    };
    let (text, flag, mapping) = (json!({"type": "string"}), json!({"type": "boolean"}), json!({"type": "object"}));
    let column = json!({"properties": {
        "description": text, "unit": text, "concept": text, "sensitive": flag, "optional": flag,
        "coerce": {"enum": Coercion::NAMED.map(|(name, _)| name)},
        "lax": {"enum": crate::model::Lax::NAMED.map(|(name, _)| name)},
    }, "additionalProperties": false});
    let definition = json!({
        "properties": {"parameters": {"type": ["array", "object"]}, "expr": text, "description": text, "message": text},
        "required": ["expr"],
        "additionalProperties": false,
    });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Sluice contract",
        "$ref": "#/$defs/contract",
        "properties": {"contract": {"$ref": "#/$defs/contract"}},
        "$defs": {
            "contract": {"$ref": "#/$defs/dataset", "properties": {
                "name": text, "version": text, "owner": text, "consumers": {"type": ["string", "array"]},
                "on_violation": {"enum": ["warn", "raise", "log"]},
                "compatibility": {"enum": crate::model::Compatibility::NAMED.map(|(name, _)| name)},
                "gate": {"properties": {
                    "coerce": flag, "validate": flag, "quality": flag, "annotate": flag, "second_approver": flag,
                    "on_error": {"enum": crate::model::gate::OnError::NAMED.map(|(name, _)| name)}, "dead_letters": text,
                    "false_alarm_budget": mapping,
                }, "additionalProperties": false},
                "sunset_notice": text, "status": {"enum": ["draft", "active"]},
                "define": {"additionalProperties": definition},
                "datasets": {"additionalProperties": {"$ref": "#/$defs/dataset"}},

            }},
            "dataset": {"type": "object", "properties": {
                "description": text, "direction": {"enum": ["source", "target"]},
                "schema": {"type": ["object", "array"]}, "schema_match": mapping,
                "columns": {"additionalProperties": column},
                "steps": {"type": "array", "items": {"$ref": "#/$defs/step"}},
                "read": mapping, "thresholds": mapping, "targets": mapping, "sla": mapping,
                "allow_empty": flag, "as_records": flag, "violation_sample_limit": {"type": "integer", "minimum": 0},
            }},
            "step": {
                "type": "object", "minProperties": 1, "maxProperties": 1,
                "properties": super::methods().map(step).collect::<serde_json::Map<_, _>>(),
            },
            "common": {"properties": COMMON.into_iter().map(property).collect::<serde_json::Map<_, _>>()},
        },
    })
}

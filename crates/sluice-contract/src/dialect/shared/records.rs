//! Lowers a JSON Schema of records. A property of one plain type becomes a typed column with a check for each keyword.
//! The remaining keywords are evaluated by a JSON Schema validator, value by value or row by row.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Table;
use super::values::{BOUNDS, ecma_pattern};
use crate::model::catalogue::read_regex;
use crate::model::document::field::Field;
use crate::model::rules::json_schema::{JsonSchema, type_names};
use crate::model::spec::Spec;
use crate::model::{
    CellTest, ColumnType, Columns, JsonMap, Lax, Literal, NullPolicy, Operand, Rule, literal_fits_type,
};

/// The keywords that can fail a value. Any other is an annotation.
#[rustfmt::skip]
pub(super) const VALIDATION_KEYWORDS: [&str; 42] = [
    "type", "enum", "const", "format", "multipleOf", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum",
    "maxLength", "minLength", "pattern", "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains",
    "maxContains", "minContains", "maxItems", "minItems", "uniqueItems", "properties", "patternProperties",
    "additionalProperties", "unevaluatedProperties", "propertyNames", "maxProperties", "minProperties", "required",
    "dependencies", "dependentRequired", "dependentSchemas", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
    "$ref", "$dynamicRef",
];
const DEFINITION_KEYWORDS: [&str; 2] = ["$defs", "definitions"];

/// A JSON Schema document that describes records, with the options for lowering it.
pub struct RecordSchema<'a> {
    pub root: &'a Value,
    /// The field of the contract that holds the record's schema.
    pub field: &'a Field<'a>,
    pub is_lax: bool,
    /// Whether Python's semantics apply: `\d` and `\w` match Unicode, and `4.0` is not an integer unless it is
    /// converted.
    pub is_python: bool,
}

impl<'a> RecordSchema<'a> {
    /// Adds the record's columns and checks to `table`. `record` is the root schema or its `items`.
    pub fn lower(&self, record: &'a Value, table: &mut Table) {
        table.dataset.records = true;
        let is_splittable = is_splittable(self.root, true);
        let whole = record;
        let record = if is_splittable { self.resolved(record) } else { record };
        let required: Vec<_> = record["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let properties = record["properties"].as_object().cloned().unwrap_or_default();
        let property_fields = self
            .field
            .mapping()
            .and_then(|schema| schema.get("properties"))
            .filter(Field::is_mapping)
            .and_then(|all| all.mapping());
        let field_of = |name: &str| {
            property_fields
                .as_ref()
                .and_then(|property_fields| property_fields.written(name))
                .unwrap_or_else(|| self.field.clone())
        };
        let undescribed =
            required.iter().filter(|name| !properties.contains_key(**name)).map(|name| (*name, &Value::Null));
        for (name, schema) in properties.iter().map(|(name, schema)| (name.as_str(), schema)).chain(undescribed) {
            let schema = if is_splittable { self.resolved(schema) } else { schema };
            self.declare(name, schema, table, &field_of(name));
            if is_splittable {
                self.constrain(name, schema, required.contains(&name), table, &field_of(name));
            }
        }
        if !is_splittable {
            let mut document = self.root.clone();
            if !std::ptr::eq(whole, self.root) {
                document = json!({"$ref": "urn:sluice:batch#/items", "$defs": {"batch": document}});
                document["$defs"]["batch"]["$id"] = "urn:sluice:batch".into();
            }
            return self.add_record(document, table);
        }

        let mut rest = validation_keywords(record);
        rest.retain(|keyword, value| match keyword.as_str() {
            "additionalProperties" | "unevaluatedProperties" => *value != true,
            other => !matches!(other, "type" | "properties" | "required"),
        });
        if rest.len() == 1 && rest.get("additionalProperties") == Some(&false.into()) {
            table.add("additionalProperties", Rule::OnlyColumns(properties.keys().cloned().collect()), self.field);
        } else if !rest.is_empty() {
            rest.insert("properties".to_owned(), properties.keys().map(|name| (name, json!({}))).collect());
            self.add_record(self.standalone(rest), table);
        }
    }

    fn add_record(&self, document: Value, table: &mut Table) {
        if let Some(schema) = self.compile(document, self.field) {
            table.add("schema", Rule::Record(Columns::All, Arc::new(schema)), self.field).id =
                "schema:record".to_owned();
        }
    }

    fn compile(&self, document: Value, field: &Field) -> Option<JsonSchema> {
        JsonSchema::new(document, self.is_lax)
            .map_err(|cause| field.report(field.key_error(format!("the JSON Schema is unusable: {cause}"))))
            .ok()
    }

    /// Follows `$ref` while the schema holds no other validation keyword, and returns the schema that it leads to.
    pub fn resolved<'v>(&self, mut schema: &'v Value) -> &'v Value
    where
        'a: 'v,
    {
        const MAX_HOPS: usize = 32;
        for _ in 0..MAX_HOPS {
            let pointer = schema["$ref"]
                .as_str()
                .and_then(|target| target.strip_prefix('#'))
                .filter(|_| validation_keywords(schema).len() == 1);
            let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) else { break };
            schema = target;
        }
        schema
    }

    /// Makes a standalone schema of `keywords` by copying in the root's `$schema` and, if needed, its definitions.
    fn standalone(&self, mut keywords: JsonMap) -> Value {
        let refers = Value::Object(keywords.clone()).to_string().contains("\"$ref\"");
        let copied = DEFINITION_KEYWORDS.into_iter().filter(|_| refers).chain(["$schema"]);
        keywords.extend(copied.filter_map(|keyword| Some((keyword.to_owned(), self.root.get(keyword)?.clone()))));
        keywords.into()
    }

    fn declare(&self, name: &str, schema: &Value, table: &mut Table, field: &Field) {
        let kind = plain_type(schema);
        let lists_values = ["enum", "const"].iter().any(|keyword| without_null(schema).get(keyword).is_some());
        let lax = match kind {
            // PyCharter compares a value with listed ones as it was sent.
            _ if lists_values || !self.is_python => None,
            ColumnType::Integer { .. } if !self.is_lax => Some(Lax::None),
            _ if !self.is_lax => None,
            ColumnType::Integer { .. } => Some(Lax::Integer),
            ColumnType::Float { .. } => Some(Lax::Number),
            ColumnType::Boolean => Some(Lax::Boolean),
            _ => (kind == ColumnType::String && without_null(schema)["format"] == "iso_datetime")
                .then_some(Lax::Timestamp),
        };
        let meaning = table.meaning(name);
        (meaning.lax, meaning.description) = (lax, schema["description"].as_str().map(str::to_owned));
        table.declare(name, [kind], field);
    }

    /// Adds a property's checks: one for nulls and absence, one per simple keyword, and one for all remaining keywords.
    fn constrain(&self, name: &str, schema: &Value, is_required: bool, table: &mut Table, field: &Field) {
        let mut rest = if *schema == false {
            JsonMap::from_iter([("not".to_owned(), json!({}))])
        } else {
            validation_keywords(schema)
        };
        let Some(whole) = self.compile(self.standalone(rest.clone()), field) else { return };
        let nulls = NullPolicy { null: whole.accepts(&mut Value::Null), absent: !is_required, nan: true };
        if !nulls.null || !nulls.absent {
            table.add(if is_required { "required" } else { "type" }, Rule::cell(name, CellTest::Always, nulls), field);
        }
        let kind = plain_type(schema);
        if kind != ColumnType::Json {
            rest = validation_keywords(without_null(schema));
            rest.remove("type");
            // In draft 4, `exclusiveMinimum` and `exclusiveMaximum` are flags that modify `minimum` and `maximum`.
            let has_flags = rest.iter().any(|(keyword, value)| keyword.starts_with("exclusiveM") && value.is_boolean());
            rest.retain(|keyword, value| {
                let test =
                    self.plain_test(keyword, value, &kind, field).filter(|_| !(has_flags && keyword.ends_with("imum")));
                test.map(|test| table.constrain(keyword, name, test, field)).is_none()
            });
        }
        if let Some(format) = rest
            .get("format")
            .and_then(Value::as_str)
            .filter(|format| !JsonSchema::knows_format(format) && !format.starts_with("iso_"))
        {
            field.report(
                field.key_warning(format!("the format `{format}` is not one of JSON Schema's, so it is only a note")),
            );
            rest.remove("format");
        }
        let method = rest.keys().next().filter(|_| rest.len() == 1).cloned().unwrap_or_else(|| "schema".to_owned());
        if let Some(schema) = (!rest.is_empty()).then(|| self.compile(self.standalone(rest), field)).flatten() {
            table.constrain(&method, name, CellTest::Conforms(schema), field);
        }
    }

    /// Returns the built-in cell test for a keyword, or `None` if the keyword needs the JSON Schema validator.
    fn plain_test(&self, keyword: &str, value: &Value, kind: &ColumnType, field: &Field) -> Option<CellTest> {
        let number = || Literal::of_json(value).filter(|literal| kind.is_numeric() && literal.number().is_some());
        let length = || value.as_u64().filter(|_| kind.is_text());
        let members = |listed: &[Value]| {
            let set =
                listed.iter().filter_map(Literal::of_json).filter(|member| literal_fits_type(member, kind)).collect();
            CellTest::Member { set, inside: true }
        };
        Some(match keyword {
            "enum" => members(value.as_array()?),
            "const" => members(std::slice::from_ref(value)),
            "multipleOf" => CellTest::MultipleOf(number()?.number()?.exact()?.clone()),
            "minLength" => CellTest::Length { min: Some(length()?), max: None },
            "maxLength" => CellTest::Length { min: None, max: Some(length()?) },
            "pattern" if kind.is_text() && self.is_python => {
                CellTest::Pattern { regex: read_regex(field, value.as_str()?)?, found: true }
            }
            "pattern" if kind.is_text() => ecma_pattern(value.as_str()?).ok()?,
            "format" if kind.is_text() => {
                CellTest::Format(Spec::parse(value.as_str().filter(|name| name.starts_with("iso_"))?).ok()?)
            }
            bound => {
                CellTest::Compare(BOUNDS.into_iter().find(|(name, _)| *name == bound)?.1, Operand::Value(number()?))
            }
        })
    }
}

fn validation_keywords(schema: &Value) -> JsonMap {
    let keywords =
        schema.as_object().into_iter().flatten().filter(|(keyword, _)| VALIDATION_KEYWORDS.contains(&keyword.as_str()));
    keywords.map(|(keyword, value)| (keyword.clone(), value.clone())).collect()
}

/// If the schema is only a choice between null and another schema, returns the other schema.
fn without_null(schema: &Value) -> &Value {
    let null = json!({"type": "null"});
    let choice = ["anyOf", "oneOf"].into_iter().find_map(|keyword| schema[keyword].as_array());
    match (choice.map(Vec::as_slice), validation_keywords(schema).len()) {
        (Some([one, other]), 1) if *one == null => other,
        (Some([one, other]), 1) if *other == null => one,
        (_, 2) if schema["if"] == null => schema.get("else").unwrap_or(schema),
        _ => schema,
    }
}

/// Returns the single scalar type that the schema allows apart from null, or else the JSON type.
fn plain_type(schema: &Value) -> ColumnType {
    let schema = without_null(schema);
    let mut names: Vec<_> = type_names(schema).into_iter().filter(|name| *name != "null").collect();
    // Treat an untyped list of allowed strings as a string column, so that codes in a CSV file are not read as numbers.
    let listed: Vec<_> = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const")).collect();
    if schema.get("type").is_none()
        && !listed.is_empty()
        && listed.iter().all(|member| member.is_string() || member.is_null())
    {
        names.push("string");
    }
    match names[..] {
        ["string"] => ColumnType::String,
        ["integer"] => ColumnType::INT64,
        ["number"] | ["integer", "number"] | ["number", "integer"] => ColumnType::FLOAT64,
        ["boolean"] => ColumnType::Boolean,
        _ => ColumnType::Json,
    }
}

/// Whether each subschema keeps its meaning when it is extracted with only the root's definitions.
fn is_splittable(schema: &Value, is_root: bool) -> bool {
    let is_portable = |(key, value): (&String, &Value)| match (key.as_str(), value.as_str()) {
        ("$ref", Some(target)) => {
            DEFINITION_KEYWORDS.iter().any(|keyword| target.starts_with(&format!("#/{keyword}/")))
        }
        ("$id", Some(_)) => is_root,
        ("$dynamicRef" | "$recursiveRef", Some(_)) => false,
        _ => is_splittable(value, false),
    };
    match schema {
        Value::Object(keywords) => keywords.iter().all(is_portable),
        Value::Array(items) => items.iter().all(|item| is_splittable(item, false)),
        _ => true,
    }
}

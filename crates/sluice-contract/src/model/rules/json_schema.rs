//! A JSON Schema, for values that have no flat column type. It cannot refer to external documents.

use std::fmt;

use serde_json::Value;

use crate::model::document::field::Field;
use crate::model::{Lax, spec};

#[derive(Clone)]
pub struct JsonSchema {
    pub document: Value,
    /// Whether values are first converted to the types that the schema asks for, where the conversion is lossless.
    pub is_lax: bool,
    validator: jsonschema::Validator,
}

impl JsonSchema {
    /// Compiles `document`. The error says what is wrong with it.
    pub fn new(document: Value, is_lax: bool) -> Result<Self, String> {
        let options = jsonschema::options().offline().should_validate_formats(true);
        let validator = options
            .with_format("iso_date", spec::is_iso_date)
            .with_format("iso_datetime", spec::is_iso_datetime)
            .build(&document)
            .map_err(|error| error.to_string().chars().take(300).collect::<String>())?;
        Ok(Self { document, is_lax, validator })
    }

    pub fn read(field: &Field, is_lax: bool) -> Option<Self> {
        let unusable = |cause| field.report(field.error(format!("the JSON Schema is unusable: {cause}")));
        Self::new(field.node.to_plain_json(), is_lax).map_err(unusable).ok()
    }

    pub fn knows_format(name: &str) -> bool {
        jsonschema::options().is_known_format(jsonschema::Draft::Draft202012, name)
    }

    pub fn accepts(&self, value: &mut Value) -> bool {
        const MAX_STEPS: usize = 400;
        if self.is_lax {
            self.convert(value, &self.document, MAX_STEPS);
        }
        self.validator.is_valid(value)
    }

    /// Converts the scalars in `value` to the types that `schema` asks for. `steps_left` stops the recursion on a
    /// cyclic `$ref`.
    fn convert(&self, value: &mut Value, schema: &Value, steps_left: usize) {
        let Some(steps_left) = steps_left.checked_sub(1).filter(|_| schema.is_object()) else { return };
        let target = schema["$ref"].as_str().and_then(|target| self.document.pointer(target.strip_prefix('#')?));
        if let Some(subschema) =
            target.or(schema.get("else").filter(|_| schema["if"] == serde_json::json!({"type": "null"})))
        {
            self.convert(value, subschema, steps_left);
        }
        match value {
            Value::Null => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.convert(item, &schema["items"], steps_left)),
            Value::Object(members) => members
                .iter_mut()
                .for_each(|(key, member)| self.convert(member, &schema["properties"][key], steps_left)),
            scalar => {
                if let Some(converted) = converted(scalar, schema) {
                    *scalar = converted;
                }
            }
        }
    }
}

/// The type names under a schema's `type` keyword, or an empty list if it has no such keyword.
pub fn type_names(schema: &Value) -> Vec<&str> {
    let named = &schema["type"];
    named.as_array().into_iter().flatten().chain([named]).filter_map(Value::as_str).collect()
}

fn converted(scalar: &Value, schema: &Value) -> Option<Value> {
    let types = type_names(schema);
    let text = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
    if schema["format"] == "iso_datetime" {
        return Lax::Timestamp.convert(&text, scalar.is_string()).map(Value::String);
    }
    let has_its_type = types.iter().any(|name| match *name {
        "string" => scalar.is_string(),
        "boolean" => scalar.is_boolean(),
        "number" => scalar.is_number(),
        "integer" => scalar.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => false,
    });
    let mut conversions = Lax::NAMED.into_iter().filter(|(name, _)| !has_its_type && types.contains(name));
    conversions.find_map(|(_, lax)| serde_json::from_str(&lax.convert(&text, scalar.is_string())?).ok())
}

impl fmt::Debug for JsonSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.document.fmt(f)
    }
}

/// Shows the schema without `$schema` and its definitions, truncated if it is long.
impl fmt::Display for JsonSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 200;
        let mut shown = self.document.clone();
        if let Some(keywords) = shown.as_object_mut() {
            keywords.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$defs" | "definitions"));
        }
        let text = shown.to_string();
        match text.char_indices().nth(SHOWN) {
            Some((end, _)) => write!(f, "{}…", &text[..end]),
            None => f.write_str(&text),
        }
    }
}

//! Reports JSON Schema keywords that no draft defines. A validator ignores them, which would hide a misspelt rule.

use std::sync::Arc;

use super::records::VALIDATION_KEYWORDS;
use super::unused::{self, is_rule_word};
use crate::model::document::field::{Field, UnusedKey};
use crate::model::document::key_usage::KeyRole;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{Dataset, closest};

#[rustfmt::skip]
const ANNOTATIONS: [&str; 16] = [
    "$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions", "title", "description", "default", "example",
    "examples", "version", "name", "unit", "terms",
];
#[rustfmt::skip]
const FORMATS: [&str; 11] =
    ["date", "date-time", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid", "regex"];

/// The keywords that a dialect adds to JSON Schema, and the formats that it enforces.
pub struct Vocabulary {
    pub own_keywords: &'static [&'static str],
    /// The formats that the dialect enforces, or `None` if it enforces every standard format.
    pub asserted_formats: Option<&'static [&'static str]>,
}

impl Vocabulary {
    pub const STANDARD: Self = Self { own_keywords: &[], asserted_formats: None };

    /// Reports the keywords, at any depth, that look like rules but do not run. Other unknown keywords are annotations.
    pub fn report_ignored_rules(&self, schema: &Field, datasets: &mut [Arc<Dataset>]) {
        let Some(keywords) = schema.is_mapping().then(|| schema.mapping()).flatten() else { return };
        schema.mark_used();
        for field in keywords.fields() {
            let subschemas = match field.name {
                "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs" | "definitions"
                    if field.is_mapping() =>
                {
                    field.mapping().iter().flat_map(|members| members.fields()).collect()
                }
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "allOf"
                | "anyOf"
                | "oneOf"
                | "not"
                | "if"
                | "then"
                | "else" => field.one_or_many(),
                _ => Vec::new(),
            };
            subschemas.iter().for_each(|subschema| self.report_ignored_rules(subschema, datasets));
            self.ignored_rule(field).iter().for_each(|key| unused::report(key, datasets));
        }
    }

    fn ignored_rule<'a>(&self, field: Field<'a>) -> Option<UnusedKey<'a>> {
        let (key, known) = (field.name, || VALIDATION_KEYWORDS.iter().chain(self.own_keywords).copied());
        if key == "format" {
            let format = field.node.spelling();
            let is_ignored = match JsonSchema::knows_format(format) {
                true => self.asserted_formats.is_some_and(|asserted| !asserted.contains(&format)),
                false => closest(format, FORMATS).is_some(),
            };
            return is_ignored.then_some(UnusedKey { field, intended: None });
        }
        if known().chain(ANNOTATIONS).any(|keyword| keyword == key) || key.starts_with("x-") {
            return None;
        }
        let intended = closest(key, known()).map(|keyword| (keyword.to_owned(), KeyRole::Rule));
        (intended.is_some() || is_rule_word(key)).then_some(UnusedKey { field, intended })
    }
}

//! Exports a JSON Schema (2020-12) that describes one record.

use serde_json::{Value, json};

use super::omissions::NO_SUCH_RULE;
use super::source::{SchemaParts, Source};
use super::{ExportResult, Omissions, merge, patterns, pruned, push};
use crate::dialect::shared::keywords;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{CellTest, Check, ColumnType, Columns, Contract, Dataset, NullPolicy, Rule};

const DRAFT: &str = "https://json-schema.org/draft/2020-12/schema";

struct Writer<'a> {
    source: &'a Source<'a>,
    properties: Value,
    required: indexmap::IndexSet<String>,
    of_record: Value,
    embedded: usize,
}

pub fn write(contract: &Contract, dataset: &Dataset, omissions: &mut Omissions) -> Value {
    let source = Source::new(dataset);
    let property = |(name, kind): (&&str, &Option<ColumnType>)| {
        let (name_of_type, format) = kind.as_ref().and_then(type_of).unzip();
        let types = name_of_type.map(|name| [name, "null"]);
        (
            (*name).to_owned(),
            pruned(json!({"description": source.description(name), "type": types, "format": format.flatten()})),
        )
    };
    let properties = source.columns.iter().map(property).collect::<serde_json::Map<_, _>>().into();
    let mut writer =
        Writer { source: &source, properties, required: Default::default(), of_record: json!({}), embedded: 0 };
    omissions.try_each(dataset, |check| writer.add(check));

    let is_closed =
        dataset.schema().is_some_and(|schema| schema.matching.complete && schema.matching.case_sensitive_colnames);
    let keeps_type = |kind: &ColumnType| {
        *kind == ColumnType::Json
            || type_of(kind).is_some_and(|(name, format)| name != "string" || format.is_some() || kind.is_text())
    };
    source.list_schema_omissions(
        SchemaParts { complete: is_closed, presence: dataset.records, ..SchemaParts::default() },
        keeps_type,
        omissions,
    );
    omissions.thresholds(dataset);
    omissions.native_settings(dataset);
    omissions.masking(dataset);

    let mut document = pruned(json!({
        "$schema": DRAFT,
        "title": if contract.datasets.len() > 1 { &dataset.name } else { &contract.name },
        "description": dataset.description.as_ref().or(contract.description.as_ref()),
        "type": "object",
        "properties": writer.properties,
        "required": writer.required,
        "additionalProperties": is_closed.then_some(false),
    }));
    writer.of_record.as_object().into_iter().flatten().for_each(|(keyword, value)| document[keyword] = value.clone());
    document
}

fn type_of(kind: &ColumnType) -> Option<(&'static str, Option<&'static str>)> {
    Some(match kind {
        ColumnType::Boolean => ("boolean", None),
        ColumnType::Integer { .. } | ColumnType::Decimal { scale: Some(0), .. } => ("integer", None),
        ColumnType::Float { .. } | ColumnType::Decimal { .. } => ("number", None),
        ColumnType::Date => ("string", Some("date")),
        ColumnType::List(_) | ColumnType::Array(_) => ("array", None),
        ColumnType::Struct(_) => ("object", None),
        // The `date-time` and `time` formats require an offset, and Sluice does not.
        ColumnType::Datetime { .. } | ColumnType::Time => ("string", None),
        _ => return kind.is_text().then_some(("string", None)),
    })
}

impl Writer<'_> {
    fn add(&mut self, check: &Check) -> ExportResult<()> {
        let source = self.source;
        source.require_plain(check)?;
        match &check.rule {
            Rule::Cell { column, test, nulls } => {
                if let Some(test) = source.normalized_test(column, test)? {
                    let keywords = self.keywords(column, &test)?;
                    if !merge(&mut self.properties[column], &keywords) {
                        push(&mut self.properties[column]["allOf"], keywords);
                    }
                }
                self.forbid_missing(column, *nulls);
            }
            Rule::Complete(columns) => {
                source.names(columns)?.into_iter().for_each(|name| self.forbid_missing(name, NullPolicy::all(false)))
            }
            Rule::OnlyColumns(names)
                if names.iter().all(|name| source.columns.contains_key(name.as_str()))
                    && names.len() == source.columns.len() =>
            {
                self.of_record["additionalProperties"] = false.into();
            }
            Rule::Record(Columns::All, schema) if !schema.is_lax => {
                let embedded = self.embed(schema.document.clone());
                push(&mut self.of_record["allOf"], embedded);
            }
            _ => return Err(NO_SUCH_RULE.to_owned()),
        }
        Ok(())
    }

    /// Makes the schema reject an absent key or a null in the column, as far as `nulls` does not allow them.
    fn forbid_missing(&mut self, column: &str, nulls: NullPolicy) {
        if !nulls.absent {
            self.required.insert(column.to_owned());
        }
        let (property, not_null) = (&mut self.properties[column], json!({"not": {"type": "null"}}));
        match property.get("type") {
            _ if nulls.null => {}
            Some(Value::Array(types)) => property["type"] = types[0].clone(),
            Some(_) => {}
            None => push(&mut property["allOf"], not_null),
        }
    }

    /// Returns the keywords for a test.
    /// They always accept null, because the property's `type` decides whether null passes.
    fn keywords(&mut self, column: &str, test: &CellTest) -> ExportResult<Value> {
        let is_temporal = self.source.kind(column).is_some_and(|kind| kind.is_ordered() && !kind.is_numeric());
        if is_temporal && !matches!(test, CellTest::Never) {
            return Err("the format cannot compare dates or times".to_owned());
        }
        if let CellTest::Pattern { regex, .. } = test {
            patterns::portable(regex)?;
        }
        let mut keywords = keywords::from_cell_test(test).ok_or(NO_SUCH_RULE)?;
        let takes_null = JsonSchema::new(keywords.clone(), false)?.accepts(&mut Value::Null);
        if matches!(test, CellTest::Conforms(_)) {
            keywords = self.embed(keywords);
        }
        Ok(match test {
            // Wrap the schema, since keywords such as `additionalProperties` would interact with the property's other
            // keywords.
            CellTest::Conforms(_) if takes_null && keywords.as_object().is_none_or(|all| all.len() > 1) => {
                json!({"allOf": [keywords]})
            }
            _ if takes_null => keywords,
            CellTest::Member { .. } | CellTest::Compare(..) if keywords.get("enum").is_some() => {
                push(&mut keywords["enum"], Value::Null);
                keywords
            }
            _ => json!({"anyOf": [{"type": "null"}, keywords]}),
        })
    }

    /// Prepares a schema for embedding.
    /// One that has references or uses another draft gets an id, to stay a separate resource.
    fn embed(&mut self, mut schema: Value) -> Value {
        let draft = schema["$schema"].as_str().unwrap_or(DRAFT).trim_end_matches('#').to_owned();
        if draft != DRAFT || schema.to_string().contains("\"$ref\"") {
            self.embedded += 1;
            let key = if draft.contains("draft-04") { "id" } else { "$id" };
            merge(&mut schema, &json!({key: format!("urn:sluice:rule:{}", self.embedded)}));
        } else if let Some(keywords) = schema.as_object_mut() {
            keywords.shift_remove("$schema");
        }
        schema
    }
}

//! Reads an object's properties at any depth. Each is a column, or a path into a nested column.

use serde_json::{Value, json};

use super::options;
use crate::dialect::shared::{Table, sql_type};
use crate::model::document::field::Mapping;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{ColumnType, Rule, Zone};

const SENSITIVE_WORDS: [&str; 6] = ["pii", "sensitive", "confidential", "restricted", "secret", "personal"];

pub struct Reader<'a> {
    pub table: Table,
    pub is_v30: bool,
    /// All objects of the contract, which relationships may refer to.
    pub objects: Vec<Mapping<'a>>,
    /// The quality rules found on the properties, each with its column.
    /// They are lowered after all columns are declared.
    pub rules: Vec<(Option<String>, Mapping<'a>)>,
}

fn is_sensitive(classification: &str) -> bool {
    SENSITIVE_WORDS.iter().any(|word| classification.to_lowercase().contains(word))
}

pub fn column_name(property: &Mapping) -> String {
    property.text("physicalName").or_else(|| property.text("name")).unwrap_or_default()
}

fn mark_documentation(property: &Mapping) {
    property.documentation(super::ELEMENT_DOCUMENTATION);
    property.documentation("name physicalName primaryKeyPosition partitioned partitionKeyPosition criticalDataElement semanticType encryptedName examples");
    property.documentation("transformLogic transformDescription transformSourceObjects");
}

impl<'a> Reader<'a> {
    pub fn read_all(&mut self, object: &Mapping<'a>) {
        let mut key = Vec::new();
        for property in object.mappings("properties") {
            let column = column_name(&property);
            self.table.column_aliases.insert(property.text("name").unwrap_or_default(), column.clone());
            self.read(&property, &column, None, &mut key);
        }
        key.sort_by_key(|(position, _)| *position);
        if !key.is_empty() {
            self.table.primary_key("primaryKey", key.into_iter().map(|(_, column)| column).collect(), &object.field);
        }
    }

    /// Reads one property and its children. `within` holds the parent's column and, unless the parent is a list, the
    /// property's key in it. `key` collects the primary key's columns with their positions.
    fn read(
        &mut self,
        property: &Mapping<'a>,
        column: &str,
        within: Option<(&str, Option<&str>)>,
        key: &mut Vec<(u64, String)>,
    ) {
        mark_documentation(property);
        let types = self.types(property);
        let table = &mut self.table;
        table.declare(column, types, &property.field);
        property.get("physicalType").iter().for_each(|type_name| table.constrain_by_type(column, type_name));
        let meaning = table.meaning(column);
        meaning.description = property.text("description");
        meaning.sensitive = property.text("classification").is_some_and(|class| is_sensitive(&class));

        let switched_on = |name: &str| property.get(name).filter(|_| property.flag(name, false));
        match (switched_on("required"), within) {
            (Some(field), None) => _ = table.add("required", Rule::not_null(column), &field),
            (Some(field), Some((parent, name))) => table.require_nested("required", parent, name, &field),
            (None, _) => {}
        }
        match (switched_on("unique"), within) {
            (Some(field), Some((list, None))) => {
                _ = table.constrain_by_schema("unique", list, json!({"uniqueItems": true}), &field)
            }
            (Some(field), _) => _ = table.unique("unique", vec![column.to_owned()], &field),
            (None, _) => {}
        }
        if switched_on("primaryKey").is_some() {
            let position = property.get("primaryKeyPosition").and_then(|field| field.node.spelling().parse().ok());
            key.push((position.unwrap_or(u64::MAX), column.to_owned()));
        }
        property.inner("logicalTypeOptions").iter().for_each(|written| options::read(written, property, column, table));
        if let Some(field) = property.get("enum") {
            field.mark_used();
            let listed: Vec<_> = property
                .mappings("enum")
                .iter()
                .filter_map(|member| member.written("value")?.literal().cloned())
                .collect();
            table.constrain("enum", column, table.membership(column, &listed, true), &field);
        }
        for relationship in property.items("relationships") {
            super::relationships::read(&relationship, Some(column), &self.objects, table);
        }
        if let Some(map) = property.inner("map") {
            let schema = self.schema_of_map(&map, column);
            self.table.constrain_by_schema("map", column, schema, &map.field);
        }
        self.rules.extend(property.mappings("quality").into_iter().map(|rule| (Some(column.to_owned()), rule)));

        for child in property.mappings("properties") {
            let name = column_name(&child);
            self.read(&child, &format!("{column}.{name}"), Some((column, Some(&name))), key);
        }
        if let Some(items) = property.inner("items") {
            self.read(&items, &format!("{column}[]"), Some((column, None)), key);
        }
    }

    fn types(&self, property: &Mapping) -> Vec<ColumnType> {
        let options = property.inner("logicalTypeOptions");
        let format = options.as_ref().and_then(|options| options.text("format")).unwrap_or_default();
        let instant = ColumnType::Datetime { unit: None, zone: Zone::Any };
        let physical_name = property.text("physicalType").unwrap_or_default();
        let (physical, physical_types) = (sql_type::parse(&physical_name), sql_type::column_types(&physical_name));
        // Rules about an object's keys would not see the entries of a list, and so could not fail.
        let is_map =
            physical_types == ColumnType::of_map() && options.is_none() && property.get("properties").is_none();
        vec![match property.text("logicalType").as_deref() {
            Some("string") => ColumnType::String,
            Some("integer") if matches!(&*format, "u64" | "i128" | "u128") => {
                ColumnType::Decimal { precision: Some(ColumnType::MAX_DIGITS), scale: Some(0) }
            }
            // Snowflake's integers are `NUMBER(38,0)`.
            Some("integer") => physical
                .filter(|physical| matches!(physical, ColumnType::Decimal { precision: Some(19..), scale: Some(0) }))
                .unwrap_or(ColumnType::INT64),
            Some("number") => physical
                .filter(|physical| matches!(physical, ColumnType::Decimal { .. }))
                .unwrap_or(ColumnType::FLOAT64),
            Some("boolean") => ColumnType::Boolean,
            Some("date") if format.contains(['H', 'h']) => instant,
            Some("date") if self.is_v30 && format.is_empty() => return vec![instant, ColumnType::Date],
            Some("date") => ColumnType::Date,
            Some("timestamp") => instant,
            // A time of day with an offset has no type of its own.
            Some("time") if options.is_some_and(|options| options.flag("timezone", false)) => ColumnType::String,
            Some("time") => ColumnType::Time,
            // Before version 3.2, a map has no logical type of its own.
            Some("object") if is_map => return physical_types,
            Some("object") => ColumnType::Struct(None),
            Some("array" | "vector") => ColumnType::List(None),
            Some(_) => return ColumnType::of_map(),
            None if property.get("properties").is_some() => ColumnType::Struct(None),
            None if property.get("items").is_some() => ColumnType::List(None),
            None => return physical_types,
        }]
    }

    /// Builds a JSON Schema that validates a map's keys and values, since no column path can address them.
    fn schema_of_map(&mut self, map: &Mapping, column: &str) -> Value {
        let [key, value] =
            ["key", "value"].map(|part| map.inner(part).map_or(json!({}), |part| self.schema_of(&part, column)));
        let typed_key = map.inner("key").filter(|_| key["type"][0] != "string");
        for field in typed_key.iter().flat_map(|key| ["logicalTypeOptions", "enum"].map(|name| key.get(name))).flatten()
        {
            self.table.add_unrunnable(
                field.name,
                Some(column),
                "a map's keys can be constrained only as strings",
                &field,
            );
        }
        // In JSON every key is text.
        let names = if key["type"][0] == "string" { key.clone() } else { json!({}) };
        json!({"propertyNames": names, "additionalProperties": value, "items": {"properties": {"key": key, "value": value}}})
    }

    /// Builds the JSON Schema of a property inside a map, and reports the rules that cannot be evaluated there.
    fn schema_of(&mut self, property: &Mapping, column: &str) -> Value {
        let kind = property.text("logicalType").unwrap_or_default();
        let options = property.inner("logicalTypeOptions");
        mark_documentation(property);
        if property.text("classification").is_some_and(|class| is_sensitive(&class)) {
            self.table.meaning(column).sensitive = true;
        }
        let is_plain = matches!(&*kind, "string" | "integer" | "number" | "boolean" | "object" | "array");
        let format = options.as_ref().and_then(|options| options.get("format")).filter(|_| is_plain);
        let unknown_format = format.filter(|format| {
            let name = format.node.spelling();
            !matches!(name, "password" | "binary" | "f64") && !JsonSchema::knows_format(name)
        });
        let unknown_type = match &*kind {
            "" => property.get("physicalType"),
            "time" | "vector" => property.get("logicalType"),
            _ => None,
        };
        let mut schema = match (property.inner("map"), &options) {
            (Some(map), _) => self.schema_of_map(&map, column),
            (None, Some(options)) if is_plain => {
                options.field.mark_used();
                options.field.node.to_plain_json()
            }
            _ => json!({}),
        };
        let unsupported = ["quality", "unique", "primaryKey", "relationships"]
            .into_iter()
            .filter_map(|key| property.get(key).filter(|field| field.node.spelling() != "false"));
        for field in unsupported.chain(options.filter(|_| !is_plain).map(|options| options.field)).chain(unknown_format)
        {
            self.table.add_unrunnable(
                field.name,
                Some(column),
                &format!("`{}` cannot be checked within a map", field.name),
                &field,
            );
        }
        if let Some(field) = unknown_type {
            let reason = format!("the type `{}` is not checked within a map", field.node.spelling());
            self.table.add_unenforced_because(field.name, Some(column), reason, &field);
        }
        match &*kind {
            _ if is_plain => schema["type"] = json!([kind, "null"]),
            "date" | "timestamp" => {
                (schema["type"], schema["format"]) = (json!(["string", "null"]), "iso_datetime".into())
            }
            _ => {}
        }
        let length = property.text("physicalType").and_then(|name| sql_type::length(&name));
        if let Some(length) = length {
            schema["maxLength"] = schema["maxLength"].as_u64().map_or(length, |stated| stated.min(length)).into();
        }
        if property.get("enum").is_some() {
            let members =
                property.items("enum").into_iter().filter_map(|member| Some(member.node.get("value")?.to_plain_json()));
            schema["enum"] = members.chain([Value::Null]).collect();
        }
        let mut required = schema["required"].as_array().cloned().unwrap_or_default();
        for child in property.mappings("properties") {
            let name = column_name(&child);
            schema["properties"][&name] = self.schema_of(&child, column);
            required.extend(Some(name.into()).filter(|name| child.flag("required", false) && !required.contains(name)));
        }
        schema["required"] = required.into();
        if let Some(items) = property.inner("items") {
            schema["items"] = self.schema_of(&items, column);
        }
        if property.flag("required", false) {
            schema["not"] = json!({"type": "null"});
        }
        schema
    }
}

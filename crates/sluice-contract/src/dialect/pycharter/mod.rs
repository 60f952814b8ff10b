//! Reads PyCharter contracts, in the envelope layout (sections under `spec`) or the flat layout.

mod bindings;
mod jsonata;
mod quality;
mod rules;
mod schema;
mod sections;

use super::shared::schema_keywords::Vocabulary;
use super::shared::{Identity, Table, service_levels};
use crate::model::document::field::{Field, Mapping};
use crate::model::rules::query::{SqlQuery, TABLE};
use crate::model::sql::quoted_name;
use crate::model::{Comparison, Contract, Limit, Rule, SchemaMatch};

const API_VERSION: &str = "pycharter.io/v2";
const EXTENSION_SECTIONS: [&str; 5] =
    ["versions", "domain_schema", "ai_usage_policy", "extraction_policy", "kb_capture"];
#[rustfmt::skip]
const SECTIONS: [&str; 8] = [
    "json_schema", "strict_types", "coercion_rules", "validation_rules", "field_bindings", "data_quality",
    "sla_default_element", "sla_properties",
];
#[rustfmt::skip]
const METADATA: [&str; 21] = [
    "name", "version", "description", "owner", "title",
    "namespace", "status", "tags", "labels", "type", "domain", "created_at", "created_by", "updated_at", "updated_by",
    "lineage", "runtime", "lifecycle", "changelog", "ownership", "governance_rules",
];
#[rustfmt::skip]
const ROLES: [&str; 7] = [
    "contract_owner", "business_owner", "technical_owner", "data_steward", "business_sme", "technical_sme", "support_lead",
];

const VOCABULARY: Vocabulary = Vocabulary {
    own_keywords: &["coercion", "validations", "x-validators"],
    asserted_formats: Some(&["date", "date-time", "uuid", "email"]),
};

pub fn read(document: &Mapping, identity: Identity) -> Option<Contract> {
    let spec = spec_of(document)?;
    let metadata = document.inner("metadata");
    let written_schema = spec.require("json_schema").filter(|schema| schema.mapping().is_some());
    let name = match &metadata {
        Some(metadata) => identity.required_name(metadata, "name"),
        None => identity.chosen_name(
            document,
            written_schema.as_ref().and_then(|schema| Some(schema.node.get("title")?.spelling())),
        ),
    };
    metadata.iter().for_each(lint_metadata);
    let (written_schema, mut table) = (written_schema?, Table::new(&name, &spec.field));

    let stated = metadata
        .as_ref()
        .and_then(|metadata| metadata.require("version"))
        .or_else(|| written_schema.mapping()?.get("version"));
    let version = identity.version(document, stated);
    if version.is_none() && metadata.is_none() {
        document
            .field
            .report(document.field.key_error("the contract needs a version").suggest("add `metadata.version`"));
    }
    let required = schema::lower(&written_schema, spec.flag("strict_types", false), &mut table).unwrap_or_default();
    sections::coercions(&spec, &written_schema, &mut table);
    sections::validations(&spec, &written_schema, &mut table);
    spec.get("field_bindings").iter().for_each(|field| _ = bindings::read(field, &mut table));
    spec.inner("data_quality").iter().for_each(|section| quality::read(section, &required, &mut table));

    let default_element = spec.get("sla_default_element").map(|element| element.node.spelling());
    for level in spec.mappings("sla_properties") {
        service_levels::read(&level, default_element, std::slice::from_mut(&mut table), freshness);
    }
    for column in metadata.iter().flat_map(pii_fields) {
        table.meaning(&column).sensitive = true;
    }
    metadata.iter().for_each(|metadata| metadata.field.mark_used());
    let mut datasets = vec![table.finish(SchemaMatch::OPEN)];
    VOCABULARY.report_ignored_rules(&written_schema, &mut datasets);

    let mut governance = metadata.as_ref().map(|metadata| metadata.json_of(&METADATA[5..])).unwrap_or_default();
    governance.extend(spec.json_of(&["field_bindings", "sla_default_element"]));
    Some(Contract {
        name,
        version,
        owner: metadata.as_ref().and_then(owner),
        description: metadata.as_ref().and_then(|metadata| metadata.text("description")),
        datasets,
        governance,
        sla: spec.mappings("sla_properties").iter().filter_map(service_level).collect(),
        extensions: spec.json_of(&EXTENSION_SECTIONS),
        ..Contract::default()
    })
}

/// Returns the mapping that holds the sections: `spec` in the envelope layout, or else the document itself.
fn spec_of<'a>(document: &Mapping<'a>) -> Option<Mapping<'a>> {
    let sections = [&SECTIONS[..], &EXTENSION_SECTIONS].concat();
    if ["api_version", "kind", "spec"].iter().all(|key| document.written(key).is_none()) {
        document.refuse_unknown("key", &[&sections[..], &["metadata", "format_version"]].concat());
        return Some(document.clone());
    }
    document.refuse_unknown("key", &["api_version", "kind", "metadata", "spec"]);
    for (key, only) in [("api_version", API_VERSION), ("kind", "DataContract")] {
        document.require(key).and_then(|field| field.choice(&[(only, ())]));
    }
    let spec = document.require("spec")?.mapping()?;
    spec.refuse_unknown("section", &sections);
    Some(spec)
}

fn lint_metadata(metadata: &Mapping) {
    metadata.refuse_unknown("key", &METADATA);
    let is_slug = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c))
    };
    let is_semantic = |text: &str| {
        let numbers: Vec<_> = text.split(['-', '+']).next().unwrap_or_default().split('.').collect();
        numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok())
    };
    let require = |key: &str, is_right: &dyn Fn(&str) -> bool, wanted: &str| {
        let wrong = metadata.get(key).filter(|field| field.spelling().is_some_and(|text| !is_right(text)));
        wrong.iter().for_each(|field| field.report(field.expected(wanted)));
    };
    require("name", &is_slug, "lower-case letters, digits, `_` and `-`");
    require("namespace", &|text| text.split('/').all(is_slug), "lower-case names joined by `/`");
    require("version", &is_semantic, "a version such as 1.2.0");
    metadata.get("status").and_then(|field| field.choice(&[("active", ()), ("deprecated", ()), ("draft", ())]));
    roles(metadata).iter().for_each(|roles| roles.refuse_unknown("role", &ROLES));
}

fn roles<'a>(metadata: &Mapping<'a>) -> Option<Mapping<'a>> {
    metadata.inner("ownership")?.inner("roles")
}

fn owner(metadata: &Mapping) -> Option<String> {
    let by_role = || {
        ROLES[..3]
            .iter()
            .find_map(|role| Some(roles(metadata)?.get(role)?.names()?.join(", ")).filter(|names| !names.is_empty()))
    };
    metadata.spelled("owner").or_else(by_role)
}

/// Returns the fields listed under `governance_rules.pii_fields`.
fn pii_fields(metadata: &Mapping) -> Vec<String> {
    let listed = metadata.field.node.get("governance_rules").and_then(|rules| rules.get("pii_fields"));
    let names = listed.map_or(&[][..], |listed| listed.get("fields").unwrap_or(listed).items());
    names.iter().map(|name| name.spelling().trim_start_matches("$.").to_owned()).collect()
}

/// Builds the freshness rule as a SQL query, since a record holds its times as text and they must be cast.
fn freshness(table: &Table, column: String, max_age: chrono::TimeDelta) -> Option<Rule> {
    let is_time_format = |check: &crate::model::Check| check.method == "format" && check.column() == Some(&column);
    table.dataset.checks.iter().find(|check| is_time_format(check) && check.description().contains("iso_date"))?;
    let (name, seconds) = (quoted_name(&column), max_age.num_seconds());
    let query = format!("SELECT max(CAST({name} AS TIMESTAMPTZ)) >= now() - INTERVAL '{seconds} seconds' FROM {TABLE}");
    let (measure, _) = SqlQuery::parse(&query, &[TABLE], &[(&column, &column)]).ok()?.into_measure();
    Some(Rule::metric(measure, vec![Limit::Compare(Comparison::Equal, 1.into())]))
}

fn service_level(level: &Mapping) -> Option<serde_json::Value> {
    let (property, value) = (level.require("property"), level.require("value"));
    property.and(value).map(|_| level.field.node.to_json())
}

/// Strips the JSONPath prefix from a field name, so that `kg`, `$kg` and `$.kg` name the same field.
fn field_name(written: &str, field: &Field) -> Option<String> {
    let name = written.strip_prefix("$.").or(written.strip_prefix('$')).unwrap_or(written);
    Some(name.to_owned()).filter(|name| !name.is_empty()).or_else(|| field.refuse(field.error("the field has no name")))
}

fn field_name_in_value(field: &Field) -> Option<String> {
    field_name(field.spelling()?, field)
}

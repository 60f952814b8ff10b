//! Finds the coercions and validation rules, in each of the forms that they may be written in.

use super::rules::{self, Arguments};
use super::{field_name, field_name_in_value};
use crate::dialect::shared::Table;
use crate::model::document::field::{Field, Mapping};
use crate::model::{Coercion, Level};

enum Entry<'a> {
    /// An entry whose key is a field's name and whose value is the field's rules.
    Keyed(Field<'a>),
    Listed(Mapping<'a>),
}

/// Returns the entries of a section, which is `{version, rules: …}` or a plain mapping of fields. `is_rule` recognises
/// a field that is itself called `rules` or `version`.
fn entries<'a>(spec: &Mapping<'a>, key: &str, is_rule: fn(&Field) -> bool) -> Vec<Entry<'a>> {
    let Some(section) = spec.inner(key) else { return Vec::new() };
    section.documentation("version");
    let Some(wrapped) = section.written("rules").filter(|rules| !is_rule(rules)) else {
        return section.fields().filter(|field| field.name != "version" || is_rule(field)).map(Entry::Keyed).collect();
    };
    section.refuse_unknown("key", &["version", "title", "description", "rules"]);
    match wrapped.is_list() {
        true => section.mappings("rules").into_iter().map(Entry::Listed).collect(),
        false => wrapped.mapping().iter().flat_map(Mapping::fields).map(Entry::Keyed).collect(),
    }
}

/// Returns the schema's properties at any depth, each with its path.
fn properties<'a>(schema: &Mapping<'a>, prefix: &str) -> Vec<(String, Mapping<'a>)> {
    let own = schema.get("properties").filter(Field::is_mapping).and_then(|all| all.mapping());
    let described = own.iter().flat_map(Mapping::fields).filter(Field::is_mapping).filter_map(|field| field.mapping());
    let with_children = |property: Mapping<'a>| {
        let path = format!("{prefix}{}", property.field.name);
        let children = properties(&property, &format!("{path}."));
        std::iter::once((path, property)).chain(children)
    };
    described.flat_map(with_children).collect()
}

pub fn coercions(spec: &Mapping, schema: &Field, table: &mut Table) {
    let inline = schema.mapping().map(|schema| properties(&schema, "")).unwrap_or_default();
    let inline = inline.into_iter().filter_map(|(path, property)| Some((path, property.get("coercion")?)));
    let stated = entries(spec, "coercion_rules", |field| field.node.spelling().starts_with("coerce_"));
    let stated = stated.into_iter().filter_map(|entry| match entry {
        Entry::Keyed(field) => Some((field_name(field.name, &field)?, field)),
        Entry::Listed(rule) => {
            rule.refuse_unknown("key", &["id", "target", "operation", "description"]);
            rule.require("target").and_then(|target| field_name_in_value(&target)).zip(rule.require("operation"))
        }
    });
    for (column, field) in inline.chain(stated) {
        if column.contains('.') && table.kind(&column).is_none() {
            let partial = "a coercion within an object applies only to the rules on that path; the schema and valid rows see the object as it was sent";
            field.report(field.key_warning(partial));
        }
        table.meaning(&column).coerce = Coercion::read(&field);
    }
}

pub fn validations(spec: &Mapping, schema: &Field, table: &mut Table) {
    for (column, property) in schema.mapping().map(|schema| properties(&schema, "")).unwrap_or_default() {
        property.get("validations").iter().for_each(|rules| read_field_rules(&column, rules, table));
        for validator in property.mappings("x-validators") {
            validator
                .require("name")
                .and_then(|name| add(&column, (name.text()?, &name), validator.get("params"), None, table));
        }
    }
    let names_rules =
        |field: &Field| field.node.entries().first().is_some_and(|entry| rules::NAMES.contains(&entry.key.as_str()));
    for entry in entries(spec, "validation_rules", names_rules) {
        match entry {
            Entry::Keyed(field) => {
                field_name(field.name, &field).iter().for_each(|column| read_field_rules(column, &field, table))
            }
            Entry::Listed(rule) => _ = read_listed_rule(&rule, table),
        }
    }
}

fn read_field_rules(column: &str, rules: &Field, table: &mut Table) {
    rules.mark_used();
    for rule in rules.mapping().iter().flat_map(Mapping::fields) {
        add(column, (rule.name, &rule), Some(rule.clone()), None, table);
    }
}

fn read_listed_rule(rule: &Mapping, table: &mut Table) -> Option<()> {
    rule.refuse_unknown("key", &["id", "target", "assertion", "parameters", "severity", "description"]);
    let (target, assertion) = (rule.require("target"), rule.require("assertion"));
    let (column, assertion) = (field_name_in_value(&target?)?, assertion?);
    add(&column, (assertion.text()?, &assertion), rule.get("parameters"), Some(rule), table)
}

fn add(
    column: &str,
    (name, at): (&str, &Field),
    written: Option<Field>,
    listed: Option<&Mapping>,
    table: &mut Table,
) -> Option<()> {
    let arguments = Arguments { written, at: at.clone() };
    let severity = listed.and_then(|rule| rule.get("severity")).or_else(|| arguments.named("severity"));
    let severity =
        severity.and_then(|field| field.choice(&[("warning", Some(Level::Warning)), ("error", None)])).flatten();
    let rule = rules::lower(name, column, &arguments, false, table)?;
    let check = table.add(name, rule, at);
    (check.severity, check.subject) = (severity, Some(column.to_owned()));
    check.id = listed.and_then(|rule| rule.spelled("id")).unwrap_or_default();
    Some(())
}

//! Reads where and how a dataset is stored: location, format, catalog, lineage and partitioning.

use std::collections::HashSet;

use super::{flag, inner, required_text, texts, types};
use crate::model::Storage;
use crate::model::document::field::{Field, Mapping};

const FORMATS: &str = "parquet orc avro csv json text table delta iceberg hudi hive jdbc bigquery kafka";
const SAVE_MODES: &str = "append overwrite ignore error";
const TECHNOLOGIES: &str = "hive delta iceberg hudi jdbc glue bigquery in-memory";

pub fn read(keys: &Mapping, fields: &[Mapping]) -> Storage {
    for (key, known) in [("format", FORMATS), ("saveMode", SAVE_MODES)] {
        warn_unless_among(keys, key, known);
    }
    for (key, known) in [("type", "data_asset source control"), ("partitionOverwriteMode", "static dynamic")] {
        keys.get(key)
            .filter(|field| !is_among(field, known))
            .iter()
            .for_each(|field| field.report(field.expected(&format!("one of {}", known.replace(' ', ", ")))));
    }
    if let Some(field) = keys.get("csv").filter(|_| keys.get("format").is_some_and(|format| !is_among(&format, "csv")))
    {
        field.report(field.key_warning("`csv` is set on a dataset whose format is not CSV"));
    }
    inner(keys, "catalog").iter().for_each(lint_catalog);

    let mut details = keys.json_of(&["type", "catalog", "derivedFrom", "partitionOverwriteMode", "csv"]);
    let partition_keys = partition_keys(keys, fields);
    if !partition_keys.is_empty() {
        details.insert("partitionKeys".to_owned(), partition_keys.into());
    }
    Storage {
        location: required_text(keys, "location").map(str::to_owned),
        format: keys.spelled("format"),
        save_mode: keys.spelled("saveMode"),
        details,
    }
}

fn is_among(field: &Field, known: &str) -> bool {
    known.split(' ').any(|name| name.eq_ignore_ascii_case(field.node.spelling().trim()))
}

fn warn_unless_among(keys: &Mapping, key: &str, known: &str) {
    if let Some(field) = keys.get(key).filter(|field| !is_among(field, known)) {
        let unknown = field.warning(format!("`{}` is not a {key} that Invaract knows", field.node.spelling()));
        field.report(unknown.suggest_among(field.node.spelling(), &known.split(' ').collect::<Vec<_>>()));
    }
}

fn lint_catalog(catalog: &Mapping) {
    warn_unless_among(catalog, "technology", TECHNOLOGIES);
    catalog.written("namespace").and_then(|field| texts(&field));
    if catalog.require("required").and(flag(catalog, "required")) == Some(false) && catalog.fields().count() > 1 {
        catalog.field.report(catalog.field.key_warning("the catalog is not required, so its details have no effect"));
    }
}

/// Lints the partition keys and returns their names, ordered by `partitionKeyPosition`.
fn partition_keys(keys: &Mapping, fields: &[Mapping]) -> Vec<String> {
    let (mut found, mut positions) = (Vec::new(), HashSet::new());
    for field in fields {
        let is_key = flag(field, "partitioned") == Some(true);
        let position =
            field.get("partitionKeyPosition").and_then(|written| match written.node.spelling().parse::<i32>() {
                Err(_) => written.refuse(written.expected("a whole number")),
                Ok(-1) => None,
                Ok(_) if !is_key => {
                    written.refuse(written.key_warning("the position has no effect without `partitioned: true`"))
                }
                Ok(position) if position < 1 || !positions.insert(position) => {
                    written.refuse(written.error("positions must be 1 or greater, and unique"))
                }
                Ok(position) => Some(position),
            });
        let is_nested = field.get("properties").is_some()
            || field
                .spelled("type")
                .and_then(|name| types::parse(&name))
                .is_some_and(|types| types.iter().any(|kind| kind.is_nested()));
        if is_key && is_nested {
            field.field.report(field.field.key_error("a partition key must hold plain values"));
        }
        found.extend(field.spelled("name").filter(|_| is_key).map(|name| (position.unwrap_or(i32::MAX), name)));
    }
    if !found.is_empty() && found.len() == fields.len() {
        keys.field.report(keys.field.key_error("every field is a partition key, so the files would have no column"));
    }
    if let Some(mode) = keys.get("partitionOverwriteMode").filter(|_| found.is_empty()) {
        mode.report(mode.key_warning("the dataset has no partition keys, so the mode has no effect"));
    }
    found.sort_by_key(|(position, _)| *position);
    found.into_iter().map(|(_, name)| name).collect()
}

pub fn lint_outputs(inputs: &[Mapping], outputs: &[Mapping]) {
    let names: Vec<_> = inputs.iter().filter_map(|input| Some(input.get("name")?.node.spelling())).collect();
    let mut locations = HashSet::new();
    for output in outputs {
        if let Some(field) = output.written("derivedFrom") {
            for name in texts(&field).into_iter().flatten().filter(|name| !names.contains(name)) {
                field.report(field.error(format!("`{name}` is not an input")).suggest_among(name, &names));
            }
        }
        if let Some(field) = output.get("location").filter(|field| !locations.insert(field.node.spelling())) {
            field.report(field.warning("another output has this location"));
        }
        if let Some(field) = output.get("type").filter(|field| is_among(field, "source")) {
            field.report(field.warning("an output is not a SOURCE"));
        }
    }
}

//! Lints the keys of each type of server. Sluice receives the batch from its caller, so it never connects to a server.

use super::shape::Shape::{By, Integer, Text};
use super::shape::{Checker, is_text, mapping};
use super::standard::{CUSTOM, ID, ROLES};
use crate::model::document::field::Field;

/// Each entry lists server types and the keys that they take. A key that ends in `!` is required.
#[rustfmt::skip]
const TYPES: [(&str, &str); 31] = [
    ("api", "location!"),
    ("athena", "schema! stagingDir catalog regionName workgroup"),
    ("azure", "location! format! encoding delimiter"),
    ("bigquery", "project! dataset!"),
    ("btrieve zen hive impala informix ingres vectorwise", "host! port database!"),
    ("clickhouse mysql synapse", "host! port! database!"),
    ("cloudsql postgres postgresql vertica", "host! port! database! schema!"),
    ("custom", "account catalog database dataset delimiter endpointUrl format encoding host location path port \
        project region regionName schema serviceName stagingDir warehouse stream"),
    ("databricks", "host catalog! schema!"),
    ("db2", "host! port! database! schema"),
    ("denodo", "host! port! database"),
    ("dremio", "host! port! schema"),
    ("duckdb", "database! schema"),
    ("exasol", "host! port schema"),
    ("fastobjects poet versant", "database! host port"),
    ("glue", "account! database! location format encoding"),
    ("hana", "host! port database schema"),
    ("iceberg", "catalog! catalogUrl! namespace warehouse"),
    ("kafka", "host! format encoding"),
    ("kinesis", "region format encoding"),
    ("local", "path! format! encoding"),
    ("oracle", "host! port! serviceName!"),
    ("presto", "host! catalog schema"),
    ("pubsub", "project!"),
    ("redshift", "host database! schema! region account"),
    ("s3", "location! endpointUrl format encoding delimiter"),
    ("sftp", "location! format encoding delimiter"),
    ("snowflake", "host port account! database! schema! warehouse"),
    ("sqlserver", "host! port database! schema!"),
    ("teradata", "host! port database"),
    ("trino", "host! port! catalog! schema!"),
];

pub fn check(checker: &Checker, field: &Field) {
    let Some(keys) = mapping(field) else { return };
    let choices: Vec<_> = TYPES.iter().flat_map(|(types, own)| types.split(' ').map(|name| (name, *own))).collect();
    let Some(own) = keys.require("type").and_then(|kind| kind.choice(&choices)) else { return };
    let value =
        By(|checker, field| checker.check(field, if field.name == "port" && !is_text(field) { Integer } else { Text }));
    // Real contracts use keys from other types of server. No such key affects a verdict, so this is only a warning.
    let is_among = |names: &str, name: &str| names.split_whitespace().any(|known| known.trim_end_matches('!') == name);
    let borrowed = TYPES.iter().find(|(types, _)| *types == "custom").map_or("", |(_, names)| *names);
    for field in keys.fields().filter(|field| is_among(borrowed, field.name) && !is_among(own, field.name)) {
        field.report(
            field.key_warning(format!("the standard does not define `{}` for this type of server", field.name)),
        );
    }
    let common = ("server! type description environment", Text);
    checker.keys(&keys, &[&[common, (own, value), (borrowed, value), ID, ROLES, CUSTOM]], checker.allows_v30);
}

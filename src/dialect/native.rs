//! The native contract: Pointblank's, with more keys.

use indexmap::IndexMap;

use super::{Identity, steps};
use crate::contract::field::{Field, Mapping};
use crate::contract::version::LATEST;
use crate::contract::{
    Aggregate, Check, ColumnMeaning, Contract, Direction, Figure, OnViolation, Origin, ReadOptions, Rule, SchemaMatch,
    SchemaRule, Thresholds, closest, digest_of, label_problem, path,
};
use crate::limits::Limits;

const WRAPPER: &str = "contract";
#[rustfmt::skip]
const KEYS: [&str; 14] = [
    "name", "direction", "version", "owner", "consumers", "description", "on_violation", "schema", "steps",
    "thresholds", "columns", "schema_match", "read", "allow_empty",
];
/// Where other formats keep their rules. Taken for extensions, they would make a contract that passes everything.
#[rustfmt::skip]
const FOREIGN_RULE_KEYS: [&str; 14] = [
    "apiVersion", "spec", "json_schema", "properties", "fields", "models", "sources", "inputs", "outputs", "pipeline",
    "rules", "checks", "expectations", "validations",
];

pub fn read(root: &Field, source: &[u8], identity: Identity, limits: &Limits) -> Option<Contract> {
    let outer = root.mapping()?;
    let wrapped = match outer.written(WRAPPER) {
        Some(wrapper) => Some(wrapper.mapping()?),
        None => None,
    };
    let document = wrapped.as_ref().unwrap_or(&outer);
    let mut extensions = extensions(document, document);
    if wrapped.is_some() {
        extensions.extend(siblings_of_wrapper(&outer, document));
    }

    let columns = document.get("columns").and_then(|field| column_meanings(&field)).unwrap_or_default();
    let mut checks: Vec<_> = schema_check(document, &columns).into_iter().collect();
    let read = document.get("read").and_then(|field| ReadOptions::read(&field)).unwrap_or_default();
    checks.extend(document.get("read").iter().flat_map(|field| trailer_checks(field, &read)));
    if let Some(list) = document.get("steps") {
        checks.extend(steps::read(&list, Origin::Step, &checks, limits));
    }
    if document.get("schema").is_none() && document.get("steps").is_none_or(|list| list.one_or_many().is_empty()) {
        let toothless = document.field.key_warning("the contract has no checks, so any readable batch passes");
        document.field.report(toothless.suggest("add `schema` or `steps`"));
    }

    let directions = [("source", Direction::Source), ("target", Direction::Target)];
    let reactions = [("warn", OnViolation::Warn), ("raise", OnViolation::Raise), ("log", OnViolation::Log)];
    Some(Contract {
        name: name(document, identity.name).unwrap_or_default(),
        version: version(document, identity.version),
        source: source.into(),
        digest: digest_of(source),
        direction: document.written("direction").and_then(|field| field.choice(&directions)).unwrap_or_default(),
        owner: document.get("owner").and_then(|field| label(&field)),
        consumers: document
            .get("consumers")
            .iter()
            .flat_map(Field::one_or_many)
            .filter_map(|item| label(&item))
            .collect(),
        description: document.text("description"),
        on_violation: document.written("on_violation").and_then(|field| field.choice(&reactions)),
        allow_empty: document.flag("allow_empty", false),
        columns,
        read,
        thresholds: document.get("thresholds").and_then(|field| thresholds(&field)).unwrap_or_default(),
        checks,
        steps: document.get("steps").map_or_else(|| serde_json::json!([]), |list| list.node.to_json()),
        extensions,
    })
}

fn label(field: &Field) -> Option<String> {
    field.text().map(str::to_owned)
}

fn name(document: &Mapping, given: Option<&str>) -> Option<String> {
    identifier(document, "name", given).or_else(|| document.require("name").and(None))
}

fn version(document: &Mapping, given: Option<&str>) -> Option<String> {
    let version = identifier(document, "version", given)?;
    if version == LATEST {
        let field = document.get("version").unwrap_or_else(|| document.field.clone());
        return field.refuse(
            field.error("`latest` always means the newest version").suggest("write a version such as \"1.0.0\""),
        );
    }
    Some(version)
}

/// The name or the version: from the text or from the caller, who must agree.
fn identifier(document: &Mapping, key: &str, given: Option<&str>) -> Option<String> {
    let written = document.get(key);
    let value = written.as_ref().map_or(given, Field::text)?;
    let field = written.as_ref().unwrap_or(&document.field);
    if let Some(given) = given.filter(|given| *given != value) {
        let conflict = field.error(format!("the {key} is {value:?} here, but {given:?} in the request"));
        return field.refuse(conflict.suggest(format!("leave `{key}` out of one of them")));
    }
    if let Some(problem) = label_problem(value) {
        field.report(field.error(format!("the {key} {problem}")).suggest("use 1 to 255 printable characters"));
    }
    Some(value.to_owned())
}

fn thresholds(field: &Field) -> Option<Thresholds> {
    if !field.is_mapping() {
        return field.refuse(field.expected("a mapping").suggest("write {warning: 1, error: 0.1}"));
    }
    Some(Thresholds::read(field))
}

fn column_meanings(field: &Field) -> Option<IndexMap<String, ColumnMeaning>> {
    let meaning = |column: Field| {
        let keys = column.mapping()?;
        keys.refuse_unknown("key", &["description", "unit", "concept", "sensitive", "optional"]);
        let meaning = ColumnMeaning {
            description: keys.text("description"),
            unit: keys.text("unit"),
            concept: keys.text("concept"),
            sensitive: keys.flag("sensitive", false),
            optional: keys.flag("optional", false),
        };
        Some((column.name.to_owned(), meaning))
    };
    Some(field.mapping()?.fields().filter_map(meaning).collect())
}

fn schema_check(document: &Mapping, meanings: &IndexMap<String, ColumnMeaning>) -> Option<Check> {
    let flags = document.get("schema_match").and_then(|field| field.mapping());
    if let Some(flags) = &flags {
        flags.refuse_unknown("flag", &SchemaMatch::FLAGS);
    }
    let field = document.get("schema")?;
    let mut schema = SchemaRule::read(&field, SchemaMatch::read(flags.as_ref()))?;
    for column in &mut schema.columns {
        column.optional = meanings.get(&column.name).is_some_and(|meaning| meaning.optional);
    }
    fn inside(field: Field) -> Option<Mapping> {
        field.is_mapping().then(|| field.mapping()).flatten()
    }
    let of_read = document.get("read").and_then(inside).and_then(|read| read.get("columns"));
    for described in [document.get("columns"), of_read].into_iter().flatten().filter_map(inside) {
        warn_of_undeclared(&described, &schema);
    }
    let (path, at) = (field.path.clone(), field.key_at());
    Some(Check::plain("schema".to_owned(), "col_schema_match", Rule::Schema(schema), Origin::Schema, path, at))
}

fn trailer_checks(field: &Field, read: &ReadOptions) -> Vec<Check> {
    let check = |figure: &Figure| {
        let id = match figure {
            Figure::Count { plus: 0 } => "trailer:count".to_owned(),
            Figure::Count { plus } => format!("trailer:count+{plus}"),
            Figure::Sum(column) => format!("trailer:sum:{column}"),
        };
        let rule = Rule::Aggregate(Aggregate::Trailer(figure.clone()));
        let check = Check::plain(id, "trailer", rule, Origin::Trailer, field.path.clone(), field.key_at());
        Check { dimension: "completeness".to_owned(), ..check }
    };
    read.trailer.iter().flat_map(|trailer| &trailer.figures).map(check).collect()
}

/// A misspelled name under `columns` would leave a sensitive column unmasked.
fn warn_of_undeclared(described: &Mapping, schema: &SchemaRule) {
    let declared: indexmap::IndexSet<&str> = schema.columns.iter().map(|column| &*column.name).collect();
    let names: Vec<&str> = declared.iter().copied().collect();
    let is_declared =
        |name: &str| declared.contains(name) || path::roots(name).any(|(root, _)| declared.contains(root));
    for column in described.fields().filter(|column| schema.matching.complete && !is_declared(column.name)).take(100) {
        let unknown = column.key_warning(format!("column `{}` is not in the schema", column.name));
        column.report(unknown.suggest_among(column.name, &names));
    }
}

type Extensions = serde_json::Map<String, serde_json::Value>;

/// Keeps the keys of `mapping` that Sluice does not know, unless one looks like a slip.
fn extensions(mapping: &Mapping, contract: &Mapping) -> Extensions {
    let has_rules = contract.get("steps").is_some();
    let mut kept = Extensions::new();
    for field in mapping.fields().filter(|field| !KEYS.contains(&field.name) && field.name != WRAPPER) {
        let key = field.name;
        if let Some(meant) = closest(key, KEYS.into_iter().chain([WRAPPER])) {
            field.report(
                field.key_error(format!("`{key}` is not a contract key")).suggest(format!("did you mean `{meant}`?")),
            );
        } else if FOREIGN_RULE_KEYS.contains(&key) && !has_rules && !field.node.is_null() {
            let foreign =
                field.key_error(format!("`{key}` belongs to another contract format, and its rules would not run"));
            field.report(foreign.suggest("write the rules under `schema` and `steps`"));
        } else if !key.starts_with("x-") {
            let inert = field.key_warning(format!("`{key}` is kept under `extensions` and has no effect"));
            field.report(inert.suggest(format!("name it `x-{key}` to say that this is meant")));
        }
        kept.insert(key.to_owned(), field.node.to_json());
    }
    kept
}

/// Pointblank ignores whatever stands beside `contract:`, so one wrong indentation drops rules.
fn siblings_of_wrapper(outer: &Mapping, contract: &Mapping) -> Extensions {
    for field in outer.fields().filter(|field| KEYS.contains(&field.name)) {
        let message = format!("`{}` stands beside `contract`, where it is ignored", field.name);
        let drops_rules =
            matches!(field.name, "steps" | "schema" | "thresholds" | "columns") && contract.get(field.name).is_none();
        let problem = if drops_rules { field.key_error(message) } else { field.key_warning(message) };
        field.report(problem.suggest("indent it under `contract`"));
    }
    extensions(outer, contract)
}

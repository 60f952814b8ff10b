//! Reads the native contract format, which is Pointblank's, extended with more keys.

mod check_id;
mod dataset;
mod steps;
mod targets;

use std::sync::Arc;

use indexmap::IndexMap;

use super::Identity;
use crate::limits::Limits;
use crate::model::catalogue::Definition;
use crate::model::document::field::{Field, Mapping};
use crate::model::{Check, Contract, Dataset, Direction, JsonMap, OnViolation, Origin, closest};
use steps::Steps;

const WRAPPER: &str = "contract";
const OWN_KEYS: [&str; 9] =
    ["name", "direction", "version", "owner", "consumers", "description", "on_violation", "define", "datasets"];
const DIRECTIONS: [(&str, Direction); 2] = [("source", Direction::Source), ("target", Direction::Target)];
/// Other formats hold their rules under these keys.
/// Treating them as extensions would give a contract that passes everything.
#[rustfmt::skip]
const FOREIGN_RULE_KEYS: [&str; 14] = [
    "apiVersion", "spec", "json_schema", "properties", "fields", "models", "sources", "inputs", "outputs", "pipeline",
    "rules", "checks", "expectations", "validations",
];

/// These keys look like rules but have no effect. Each group is paired with the step to suggest instead.
const RULE_LOOKALIKES: [(&[&str], &str); 4] = [
    (&["primary_key", "unique", "unique_key"], "rows_distinct"),
    (&["required", "not_null"], "col_vals_not_null"),
    (&["min_rows", "max_rows", "row_count"], "row_count"),
    (&["freshness", "max_age"], "data_freshness"),
];

fn keys() -> impl Iterator<Item = &'static str> {
    OWN_KEYS.into_iter().chain(dataset::KEYS).chain(super::terms::KEYS).chain([super::terms::GATE])
}

pub fn read(outer: &Mapping, identity: Identity, limits: &Limits) -> Option<Contract> {
    let wrapped = match outer.written(WRAPPER) {
        Some(wrapper) => Some(wrapper.mapping()?),
        None => None,
    };
    let document = wrapped.as_ref().unwrap_or(outer);
    let mut extensions = extensions(document, document);
    if wrapped.is_some() {
        extensions.extend(siblings_of_wrapper(outer, document));
    }

    let defined = document.inner("define");
    let definitions = defined
        .iter()
        .flat_map(Mapping::fields)
        .filter_map(|field| Some((field.name.to_owned(), Definition::read(&field)?)));
    let definitions: IndexMap<_, _> = definitions.collect();
    // A bare 1.10 is a number, and other readers would make it 1.1.
    ["name", "version"].iter().for_each(|key| _ = document.text(key));
    let name = identity.required_name(document, "name");

    let mut datasets = datasets(document, &name, &Steps { definitions: &definitions, limits });
    let beside_wrapper = outer.fields().filter(|_| wrapped.is_some());
    for field in document.fields().filter(|field| keys().all(|key| key != field.name)).chain(beside_wrapper) {
        super::shared::unused::report_if_it_states_a_rule(&field, &mut datasets);
    }
    Some(Contract {
        datasets,
        name,
        version: identity.version(document, document.get("version")),
        direction: document.written("direction").and_then(|field| field.choice(&DIRECTIONS)).unwrap_or_default(),
        owner: document.get("owner").and_then(|field| label(&field)),
        consumers: document
            .get("consumers")
            .iter()
            .flat_map(Field::one_or_many)
            .filter_map(|item| label(&item))
            .collect(),
        description: document.text("description"),
        on_violation: document.written("on_violation").and_then(|field| field.choice(&OnViolation::NAMED)),
        steps: document.items("steps").iter().map(|step| step.node.to_json()).collect(),
        definitions,
        extensions,
        ..Contract::default()
    })
}

/// A suite of expectations is a native contract with at least one step.
pub fn read_suite(outer: &Mapping, identity: Identity, limits: &Limits) -> Option<Contract> {
    let contract = read(outer, identity, limits)?;
    if contract.steps.is_empty() {
        outer.field.report(outer.field.key_error("the suite has no expectations").suggest("list them under `steps`"));
    }
    Some(contract)
}

pub fn read_local_steps(root: &Field, contract: &Contract, dataset: &Dataset, limits: &Limits) -> Option<Vec<Check>> {
    let list = if root.is_mapping() {
        let document = root.mapping()?;
        document.refuse_unknown("key", &["steps"]);
        document.require("steps")?
    } else {
        root.clone()
    };
    Some(Steps { definitions: &contract.definitions, limits }.read(&list, Origin::Local, &dataset.checks))
}

fn datasets(document: &Mapping, name: &str, steps: &Steps) -> Vec<Arc<Dataset>> {
    let Some(several) = document.inner("datasets") else { return vec![dataset::read(name, document, steps).into()] };
    for stray in dataset::KEYS.iter().filter_map(|key| document.get(key)) {
        stray.report(
            stray
                .key_error(format!("`{}` cannot be at the same level as `datasets`", stray.name))
                .suggest("move it into a dataset"),
        );
    }
    // The checks of all datasets count towards one limit, so no more datasets are built once it is exceeded.
    let mut checks = 0;
    let one = |field: Field| {
        let keys = field.mapping().filter(|_| checks <= steps.limits.checks)?;
        let own = keys.fields().map(|field| field.name).filter(|key| key.starts_with("x-"));
        keys.refuse_unknown("key", &own.chain(dataset::KEYS).chain(["description", "direction"]).collect::<Vec<_>>());
        let direction = keys.get("direction").and_then(|field| field.choice(&DIRECTIONS));
        let dataset =
            Dataset { direction, description: keys.text("description"), ..dataset::read(field.name, &keys, steps) };
        checks += dataset.checks.len();
        Some(Arc::new(dataset))
    };
    several.fields().filter_map(one).collect()
}

fn label(field: &Field) -> Option<String> {
    field.text().map(str::to_owned)
}

fn is_pipeline(mapping: &Mapping) -> bool {
    let has = |keys: &[&str]| keys.iter().any(|key| mapping.get(key).is_some());
    has(&["source", "sources"]) && !has(&["name", "schema", "steps", "datasets"])
}

/// Returns the keys of `mapping` that Sluice does not know, and reports those that look like mistakes.
fn extensions(mapping: &Mapping, contract: &Mapping) -> JsonMap {
    let has_rules = contract.get("steps").is_some();
    let mut retained = JsonMap::new();
    if let Some(transform) = mapping.get("transform").or(mapping.get("target")).filter(|_| is_pipeline(mapping)) {
        let misplaced = transform.key_error("this is a pipeline, and not a contract");
        transform.report(misplaced.suggest("run it with `sluice pipeline`, or register it at /v1/pipelines"));
        return retained;
    }
    for field in mapping.fields().filter(|field| keys().all(|key| key != field.name) && field.name != WRAPPER) {
        let key = field.name;
        if let Some(meant) = closest(key, keys().chain([WRAPPER]))
            .filter(|meant| !matches!(*meant, "datasets" | "gate" | "targets" | "sla") || field.is_mapping())
        {
            field.report(
                field.key_error(format!("`{key}` is not a contract key")).suggest(format!("did you mean `{meant}`?")),
            );
        } else if FOREIGN_RULE_KEYS.contains(&key) && !has_rules && !field.node.is_null() {
            let foreign =
                field.key_error(format!("`{key}` belongs to another contract format, and its rules would not run"));
            field.report(foreign.suggest("write the rules under `schema` and `steps`"));
        } else if !(key.starts_with("x-") || key == "status" && matches!(field.node.spelling(), "draft" | "active")) {
            let inert = field.key_warning(format!("`{key}` is kept under `extensions` and has no effect"));
            field.report(inert.suggest(match RULE_LOOKALIKES.iter().find(|(keys, _)| keys.contains(&key)) {
                Some((_, step)) => format!("to have it checked, write a `{step}` step"),
                None => format!("name it `x-{key}` to mark it as intentional"),
            }));
        }
        retained.insert(key.to_owned(), field.node.to_json());
    }
    retained
}

/// Reports the keys next to `contract:` and returns the unknown ones as extensions. Pointblank ignores such keys, so
/// one wrong indentation would drop rules.
fn siblings_of_wrapper(outer: &Mapping, contract: &Mapping) -> JsonMap {
    for field in outer.fields().filter(|field| keys().any(|key| key == field.name)) {
        let message = format!("`{}` is at the same level as `contract`, where it is ignored", field.name);
        let drops_rules = matches!(field.name, "steps" | "schema" | "thresholds" | "columns" | "datasets" | "targets")
            && contract.get(field.name).is_none();
        let problem = if drops_rules { field.key_error(message) } else { field.key_warning(message) };
        field.report(problem.suggest("indent it under `contract`"));
    }
    extensions(outer, contract)
}

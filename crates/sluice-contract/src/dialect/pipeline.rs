//! Reads a pipeline file. The format is Pointblank's, extended with more keys.

use std::sync::Arc;

use super::{Identity, Linted, contract_from_mapping, lint_document, open_stored_contract, read_contract, syntax};
use crate::limits::Limits;
use crate::model::document::field::{Field, Mapping, all};
use crate::model::gate::Gate;
use crate::model::pipeline::{Expected, Pipeline, RunCheck, RunTest, SOURCE, Side, TARGET};
use crate::model::transform::Transform;
use crate::model::{Diagnostics, Dialect, OnViolation, Thresholds, digest_of, label_problem};

/// These keys may appear at the top level or under `pipeline`.
const ROOT_OR_PIPELINE_KEYS: [&str; 2] = ["transform", "quality_checks"];
/// A source or target that has only these keys refers to a contract in the registry.
const REFERENCE_KEYS: [&str; 6] = ["name", "contract", "version", "dataset", "gate", "on_violation"];
const MAX_SOURCES: usize = 32;

pub fn is_pipeline(source: &[u8], limits: &Limits) -> bool {
    let has_side =
        |node: &crate::model::document::node::Node| [SOURCE, TARGET].iter().any(|side| node.get(side).is_some());
    let is_contract = |node: &crate::model::document::node::Node| {
        ["name", "id", "contract", "schema", "steps"].iter().any(|key| node.get(key).is_some())
    };
    syntax::parse(source, limits)
        .is_ok_and(|node| !is_contract(&node) && (has_side(&node) || node.get("pipeline").is_some()))
}

/// Reads a pipeline file. If it states no name, it takes `given_name`, or else the name of its last contract.
pub fn read_pipeline(source: &[u8], given_name: Option<&str>, limits: &Limits) -> Linted<Pipeline> {
    lint_document(source, limits, |node, diagnostics| read(&node, (source, given_name), limits, diagnostics))
}

pub(super) fn read(
    node: &crate::model::document::node::Node,
    (source, given_name): (&[u8], Option<&str>),
    limits: &Limits,
    diagnostics: &Diagnostics,
) -> Option<Pipeline> {
    let root = Field::root(node, "pipeline file", diagnostics);
    syntax::refuse_repeated_keys(&root);
    let document = root.mapping()?;
    document.refuse_unknown("key", &[&["pipeline", SOURCE, "sources", TARGET], &ROOT_OR_PIPELINE_KEYS[..]].concat());
    let own = document.inner("pipeline");
    own.iter().for_each(|own| {
        own.refuse_unknown(
            "key",
            &[&["name", "label", "thresholds", "short_circuit"], &ROOT_OR_PIPELINE_KEYS[..]].concat(),
        )
    });
    let setting = |key: &str| match (own.as_ref().and_then(|own| own.get(key)), document.get(key)) {
        (Some(_), Some(again)) => {
            again.refuse(again.key_error(format!("`{key}` is set both at the top level and under `pipeline`")))
        }
        (inner, outer) => inner.or(outer),
    };

    let several = document.inner("sources");
    let written: Vec<_> = document.get(SOURCE).into_iter().chain(several.iter().flat_map(Mapping::fields)).collect();
    let misnamed = written.iter().skip(usize::from(document.get(SOURCE).is_some())).find(|field| {
        label_problem(field.name).is_some()
            || field.name == TARGET
            || document.get(SOURCE).is_some()
            || written.len() > MAX_SOURCES
    });
    if let Some(field) = misnamed {
        field.report(
            field.key_error(format!(
                "write one `source`, or up to {MAX_SOURCES} `sources`, none of them named `target`"
            )),
        );
    }
    let sources = all(written.iter().take(MAX_SOURCES).map(|field| read_side(field, limits, diagnostics)));
    let target = document.get(TARGET).map_or(Some(None), |field| read_side(&field, limits, diagnostics).map(Some));
    let (sources, target) = (sources?, target?);
    let last = target
        .as_ref()
        .or(sources.last())
        .or_else(|| root.refuse(root.error("a pipeline needs a `source` or a `target`")))?;
    for field in ROOT_OR_PIPELINE_KEYS
        .iter()
        .filter_map(|key| setting(key))
        .filter(|field| target.is_none() || sources.is_empty() && field.name == "transform")
    {
        field.report(field.key_error(format!("`{}` needs a source and a target", field.name)));
    }
    let name = Identity { name: given_name, fallback_name: None, ..Identity::default() }
        .name_or(own.as_ref().unwrap_or(&document), &last.contract);
    let checks = setting("quality_checks").and_then(|field| field.list()).unwrap_or_default();
    Some(Pipeline {
        name,
        label: setting("label").and_then(|field| field.text().map(str::to_owned)),
        thresholds: setting("thresholds").map(|field| Thresholds::read(&field)),
        short_circuit: setting("short_circuit").and_then(|field| field.boolean()).unwrap_or(true),
        transform: setting("transform").and_then(|field| read_transform(&field, &sources)),
        checks: checks.iter().filter_map(|field| read_quality_checks(&field.mapping()?, &sources)).flatten().collect(),
        digest: digest_of(source),
        sources,
        target,
        not_evaluated: Vec::new(),
    })
}

/// Reads a source or the target, which is a reference to a registered contract or an inline contract.
fn read_side(field: &Field, limits: &Limits, diagnostics: &Diagnostics) -> Option<Side> {
    let named = |contract: &str| Side {
        name: field.name.to_owned(),
        contract: contract.to_owned(),
        version: None,
        inline: None,
        dataset: None,
        switches: Default::default(),
        on_violation: None,
    };
    if !field.is_mapping() {
        return Some(named(field.spelling()?));
    }
    let keys = field.mapping()?;
    if keys.fields().all(|key| REFERENCE_KEYS.contains(&key.name) && (key.name == "gate" || !key.is_mapping())) {
        return Some(Side {
            version: keys.spelled("version"),
            dataset: keys.spelled("dataset"),
            switches: keys.inner("gate").map(|gate| Gate::read_switches(&gate)).unwrap_or_default(),
            on_violation: keys.get("on_violation").and_then(|field| field.choice(&OnViolation::NAMED)),
            ..named(keys.get("contract").or_else(|| keys.require("name"))?.spelling()?)
        });
    }
    // Read the inline contract twice: first in place, so that problems point into the pipeline file, and then from a
    // standalone text, which is what the registry stores.
    contract_from_mapping(&keys, Dialect::Native, Identity::default(), (limits, diagnostics))
        .filter(|_| !field.has_errors())?;
    let is_wrapped_or_directed = keys.get("direction").is_some() || keys.get("contract").is_some();
    let direction = if field.path == TARGET && !is_wrapped_or_directed { "direction: target\n" } else { "" };
    let text = syntax::write::as_written(field.node) + direction;
    let identity = Identity { dialect: Some(Dialect::Native), ..Identity::default() };
    let contract = read_contract(text.as_bytes(), identity, limits).value.unwrap_or_else(|| {
        field.report(
            field.error("the inline contract is not valid on its own").suggest("register it, and name it here"),
        );
        // The error rejects a new pipeline, but a stored pipeline still needs a contract for this side.
        open_stored_contract(text.as_bytes(), identity)
    });
    Some(Side { version: contract.version.clone(), inline: Some(Arc::new(contract.clone())), ..named(&contract.name) })
}

/// Parses the transform's SQL, which may refer to a source by its own name or by its contract's name.
fn read_transform(field: &Field, sources: &[Side]) -> Option<Transform> {
    let tables: Vec<_> = sources
        .iter()
        .map(|side| (&*side.name, &*side.name))
        .chain(sources.iter().map(|side| (&*side.contract, &*side.name)))
        .collect();
    Transform::parse(field.text()?, &tables)
        .map_err(|problem| field.report(field.error(problem.message).suggest(problem.suggestion)))
        .ok()
}

/// Reads one entry of PyCharter's `quality_checks`. Here `expected` may also name the row count of the inputs.
fn read_quality_checks(keys: &Mapping, sources: &[Side]) -> Option<Vec<RunCheck>> {
    let kinds: [(_, &[&str]); 3] = [
        ("row_count", &["min", "max", "exact", "expected", "tolerance_percent"]),
        ("null_rate", &["fields", "max_null_percent"]),
        ("uniqueness", &["fields"]),
    ];
    let (kind, arguments) = keys.require("type")?.choice(&kinds.map(|kind| (kind.0, kind)))?;
    keys.refuse_unknown("key", &[&["type", "name", "severity"], arguments].concat());
    let only_warns =
        keys.get("severity").and_then(|field| field.choice(&[("fatal", false), ("warning", true)])).unwrap_or(false);
    let percent = |key| keys.get(key).and_then(|field| field.non_negative().cloned()).unwrap_or_default();
    let tests = match kind {
        "row_count" => {
            let count = |key| keys.get(key)?.count();
            let rows_in =
                [("input", None)].into_iter().chain(sources.iter().map(|side| (&*side.name, Some(side.name.clone()))));
            let expected =
                keys.get("expected").and_then(|field| match field.literal().and_then(|literal| literal.number()) {
                    Some(_) => field.count().map(Expected::Rows),
                    None => field.choice(&rows_in.collect::<Vec<_>>()).map(Expected::RowsIn),
                });
            let (min, max) = (count("min").max(count("exact")), count("max").into_iter().chain(count("exact")).min());
            let is_bare = min.or(max).is_none() || keys.get("tolerance_percent").is_some();
            let expected = expected.or(is_bare.then_some(Expected::RowsIn(None)));
            vec![RunTest::RowCount { min, max, expected, tolerance_percent: percent("tolerance_percent") }]
        }
        "null_rate" => keys
            .require("fields")?
            .names()?
            .into_iter()
            .map(|column| RunTest::NullRate { column, max_percent: percent("max_null_percent") })
            .collect(),
        _ => keys.require("fields")?.names()?.into_iter().map(RunTest::Unique).collect(),
    };
    Some(tests.into_iter().map(|test| RunCheck { test, only_warns }).collect())
}

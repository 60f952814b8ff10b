//! Exports the model as a native contract.

use serde_json::{Value, json};

use super::step::{self, flag};
use super::{Omissions, merge, pruned};
use crate::dialect::syntax::write::fits_json;
use crate::model::{Check, Contract, Dataset, Direction, Origin, catalogue};

pub fn write(contract: &Contract, datasets: &[&Dataset], is_json: bool, omissions: &mut Omissions) -> Value {
    let mut document = identity(contract, datasets.first().filter(|_| datasets.len() == 1).copied());
    merge(&mut document, &sluice_keys(contract));
    let mut own_keys = |dataset| keys(dataset, is_json, omissions);
    match datasets {
        [only] if only.name == contract.name => _ = merge(&mut document, &own_keys(only)),
        several => {
            let described = several.iter().map(|dataset| {
                let mut described = pruned(json!({"description": dataset.description, "direction": dataset.direction}));
                merge(&mut described, &own_keys(dataset));
                (&dataset.name, described)
            });
            document["datasets"] = described.collect();
        }
    }
    merge(&mut document, &pruned(json!({"x-governance": contract.governance, "x-sla": contract.sla})));
    for (key, value) in &contract.extensions {
        document[format!("x-{}", key.trim_start_matches("x-"))] = value.clone();
    }
    document
}

/// Returns Sluice's own settings (the gate and versioning), omitting those that have their default values.
pub fn sluice_keys(contract: &Contract) -> Value {
    let mut gate = pruned(json!(contract.gate.policy.switches_from(Some(&Default::default()))));
    merge(
        &mut gate,
        &pruned(
            json!({"second_approver": flag(contract.gate.second_approver), "false_alarm_budget": contract.gate.false_alarm_budget}),
        ),
    );
    let chosen = Some(contract.versioning.compatibility).filter(|chosen| *chosen != Default::default());
    pruned(
        json!({"gate": gate, "compatibility": chosen, "sunset_notice": contract.versioning.sunset_notice.map(crate::model::values::duration::in_words)}),
    )
}

/// Returns the top-level keys that Pointblank also has.
pub fn identity(contract: &Contract, dataset: Option<&Dataset>) -> Value {
    let direction = dataset.and_then(|dataset| dataset.direction).unwrap_or(contract.direction);
    pruned(json!({
        "name": contract.name,
        "direction": Some(direction).filter(|direction| *direction != Direction::default()),
        "version": contract.version,
        "owner": contract.owner,
        "consumers": contract.consumers,
        "description": contract.description,
        "on_violation": contract.on_violation,
    }))
}

fn keys(dataset: &Dataset, is_json: bool, omissions: &mut Omissions) -> Value {
    let mut steps = Vec::new();
    // The trailer's checks need no steps, since reading the `read` options recreates them.
    omissions.try_each(dataset, |check| {
        if check.origin != Origin::Trailer {
            let step = step::from_rule(&check.rule, dataset)?;
            let options = options(check, &step.method);
            let mut step = step.with(options);
            // Write empty thresholds too, since they mean something different from having no `thresholds` key.
            check.thresholds.iter().for_each(|own| step.arguments["thresholds"] = pruned(json!(own)));
            let written = Some(step.into_value()).filter(|written| !is_json || fits_json(written));
            steps.push(written.ok_or("JSON has no infinity and no NaN")?);
        }
        Ok(())
    });
    let meaning = |meaning| {
        let mut keys = pruned(json!(meaning));
        keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| *value != false));
        keys
    };
    pruned(json!({
        "schema": dataset.schema().map(step::schema),
        "schema_match": dataset.schema().map(|schema| step::schema_flags(schema.matching)),
        "columns": dataset.columns.iter().map(|(name, described)| (name, meaning(described))).collect::<Value>(),
        "read": dataset.read,
        "allow_empty": flag(dataset.allow_empty),
        "as_records": flag(dataset.records),
        "violation_sample_limit": dataset.samples,
        "sla": dataset.sla.as_ref().map(|sla| sla.written.clone()),
        "steps": steps,
        "thresholds": pruned(json!(dataset.thresholds)),
        "x-storage": dataset.storage,
    }))
}

/// Returns the options of a check's step. They include its id, so that the check's history continues after an export.
fn options(check: &Check, method: &str) -> Value {
    let mut options = shared_options(check, method);
    let own = json!({
        "when": check.when.as_ref().map(|condition| &condition.text),
        "valid_rows_only": flag(check.on_valid_rows && !check.rule.checks_rows()),
        "mostly": check.mostly,
        "severity": check.severity,
        "tags": check.tags,
        "id": check.id,
    });
    merge(&mut options, &own);
    options
}

/// Returns the step options that Pointblank also has.
pub fn shared_options(check: &Check, method: &str) -> Value {
    json!({
        "segments": check.segment_by,
        "active": (!check.active).then_some(false),
        "brief": check.brief.as_ref().or(check.wording.as_ref()),
        "dimension": Some(&check.dimension).filter(|own| catalogue::find(method).is_none_or(|method| method.dimension != **own)),
    })
}

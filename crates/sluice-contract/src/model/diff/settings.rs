//! Changes to everything other than columns and rules: people, storage, service levels and read options.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::change::Changes;
use super::change::Impact::{self, Added, Cosmetic, Loosened, Replaced, Tightened};
use crate::model::calendar::Calendar;
use crate::model::rules::stateful::FeedRule;
use crate::model::sla::Sla;
use crate::model::values::duration;
use crate::model::{Contract, Dataset, Dialect, OnViolation, Rule};

pub fn compare_contracts(old: &Contract, new: &Contract, changes: &mut Changes) {
    let is_named = old.dialect.names_its_contracts();
    let mut compare = |subject: &str, of: &dyn Fn(&Contract) -> Value, impacts| {
        compare_json(subject, &of(old), &of(new), impacts, changes)
    };
    compare(
        "the contract's name",
        &|contract| json!(contract.name),
        [if is_named && old.dialect == new.dialect { Replaced } else { Cosmetic }; 3],
    );
    compare("the owner", &|contract| json!(contract.owner), [Cosmetic; 3]);
    compare(
        "the list of consumers",
        &|contract| json!(Some(contract.consumers.join(", ")).filter(|names| !names.is_empty())),
        [Cosmetic; 3],
    );
    compare("the description", &|contract| json!(contract.description), [Cosmetic; 3]);
    compare("the direction", &|contract| json!(contract.direction), [Cosmetic; 3]);
    compare("the extension", &|contract| json!(contract.extensions), [Cosmetic; 3]);
    let governance = |contract: &Contract| {
        contract.governance.iter().filter(|(key, _)| *key != "rules").map(|(key, value)| (key, value.clone())).collect()
    };
    compare("the governance entry", &governance, [Cosmetic; 3]);

    let by_strength = |order: std::cmp::Ordering, stronger| {
        [if order.is_lt() {
            Loosened
        } else if order.is_gt() {
            stronger
        } else {
            Cosmetic
        }; 3]
    };
    let stops = |contract: &Contract| contract.on_violation.is_none_or(|reaction| reaction == OnViolation::Raise);
    compare(
        "`on_violation`",
        &|contract| json!(contract.on_violation),
        by_strength(stops(new).cmp(&stops(old)), Tightened),
    );
    let (was, is) = (&old.gate.policy, &new.gate.policy);
    let switches = [
        ("coerce", [Replaced; 3]),
        ("validate", by_strength(is.validate.cmp(&was.validate), Tightened)),
        ("quality", by_strength(is.quality.cmp(&was.quality), Tightened)),
        ("annotate", by_strength(is.annotate.cmp(&was.annotate), Added)),
        ("on_error", by_strength(was.on_error.cmp(&is.on_error), Tightened)),
        ("dead_letters", [Cosmetic; 3]),
        ("false_alarm_budget", [Cosmetic; 3]),
        ("second_approver", by_strength(new.gate.second_approver.cmp(&old.gate.second_approver), Added)),
    ];
    for (key, impacts) in switches {
        compare(&format!("the gate's `{key}`"), &|contract| json!(contract.gate)[key].take(), impacts);
    }
    let (earlier, later) = (&old.versioning, &new.versioning);
    compare(
        "`compatibility`",
        &|contract| json!(contract.versioning.compatibility),
        by_strength(later.compatibility.cmp(&earlier.compatibility), Added),
    );
    let notice = |contract: &Contract| json!(contract.versioning.sunset_notice.map(duration::in_words));
    compare("the notice before a sunset", &notice, by_strength(later.sunset_notice.cmp(&earlier.sunset_notice), Added));
    compare("the service level", &service_levels, [Added, Loosened, Loosened]);
    compare("the rule for the job", &plan_rules, [Tightened, Replaced, Loosened]);
}

/// Returns the service levels that no check enforces, by name. An export to the native format stores them in the
/// `x-sla` extension.
fn service_levels(contract: &Contract) -> Value {
    let listed = contract.extensions.get("x-sla").and_then(Value::as_array).unwrap_or(&contract.sla);
    let is_checked = |level: &&Value| {
        let name = level["property"].as_str().unwrap_or_default().to_lowercase();
        contract.dialect != Dialect::Pycharter && matches!(&*name, "freshness" | "latency" | "ly")
    };
    let words =
        |level: &Value, keys: &[&str]| keys.iter().filter_map(|key| text(&level[key])).collect::<Vec<_>>().join(" ");
    listed
        .iter()
        .filter(|level| !is_checked(level))
        .map(|level| (words(level, &["property", "element"]), words(level, &["value", "valueExt", "unit"])))
        .collect()
}

/// Returns Invaract's rules about a job's plan, grouped by rule type.
fn plan_rules(contract: &Contract) -> Value {
    let mut by_type = IndexMap::<_, Vec<_>>::new();
    for rule in contract.governance.get("rules").and_then(Value::as_array).into_iter().flatten() {
        let mut rule = rule.clone();
        rule.sort_all_objects();
        by_type.entry(text(&rule["type"]).unwrap_or_default()).or_default().push(rule.to_string());
    }
    by_type.into_iter().map(|(kind, rules)| (kind, rules.join(", "))).collect()
}

pub fn compare_datasets(old: &Dataset, new: &Dataset, changes: &mut Changes) {
    let mut compare = |subject: &str, of: &dyn Fn(&Dataset) -> Value, impacts| {
        compare_json(subject, &of(old), &of(new), impacts, changes)
    };
    compare("the dataset's description", &|dataset| json!(dataset.description), [Cosmetic; 3]);
    compare("the dataset's direction", &|dataset| json!(dataset.direction), [Cosmetic, Replaced, Cosmetic]);
    compare("the sample limit", &|dataset| json!(dataset.samples), [Cosmetic; 3]);
    compare("`as_records`", &|dataset| json!(dataset.records), [Replaced; 3]);
    let storage = |dataset: &Dataset| {
        let mut all = json!({"location": dataset.storage.location, "format": dataset.storage.format, "save mode": dataset.storage.save_mode});
        dataset.storage.details.iter().for_each(|(key, detail)| all[key] = detail.clone());
        all
    };
    compare("the storage's", &storage, [Added, Loosened, Cosmetic]);

    let sla = |dataset: &Dataset| dataset.sla.as_ref().map_or(Value::Null, |sla| sla.written.clone());
    let (was, is) = (sla(old), sla(new));
    let grace = |sla: &Value| sla["grace"].as_str().and_then(duration::parse).unwrap_or_default();
    for key in Sla::KEYS.into_iter().chain(Calendar::KEYS) {
        let impact = match key {
            _ if was["due"].is_null() => Added,
            "holidays" => Added,
            "grace" if grace(&is) <= grace(&was) => Tightened,
            "min_rows" if is[key].as_u64() >= was[key].as_u64() => Tightened,
            _ => Loosened,
        };
        compare(&format!("the service level's `{key}`"), &|dataset| sla(dataset)[key].clone(), [impact; 3]);
    }
    let named_dates = |dataset: &Dataset| {
        let volumes = dataset.checks.iter().filter_map(|check| match &check.rule {
            Rule::Feed(FeedRule::Volume(volume)) => Some(&volume.dates),
            _ => None,
        });
        volumes.flatten().map(|(day, [low, high])| (day.to_string(), format!("{low} to {high}"))).collect()
    };
    compare("the volume's ratio on", &named_dates, [Added; 3]);

    // Setting one of these options only pins what Sluice would have detected. The other options can change how a cell
    // is read.
    #[rustfmt::skip]
    const PINNING: [&str; 10] = [
        "strict", "delimiter", "encoding", "bom", "line_end", "exact_header", "trailer", "sheet", "unzip",
        "skip_empty_files",
    ];
    let options = |dataset: &Dataset, pins: bool| {
        let mut options = json!(dataset.read);
        options
            .as_object_mut()
            .into_iter()
            .for_each(|options| options.retain(|key, _| PINNING.contains(&key.as_str()) == pins));
        options
    };
    compare("the read option", &|dataset| options(dataset, true), [Tightened, Replaced, Loosened]);
    compare("the read option", &|dataset| options(dataset, false), [Replaced; 3]);
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| (!value.is_null()).then(|| value.to_string()))
}

/// Records the differences between two JSON values. Objects are compared key by key.
fn compare_json(subject: &str, before: &Value, after: &Value, impacts: [Impact; 3], changes: &mut Changes) {
    if [before, after].iter().all(|value| value.is_object() || value.is_null()) {
        let keys: IndexSet<_> =
            [before, after].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys()).collect();
        keys.into_iter()
            .for_each(|key| compare_json(&format!("{subject} {key}"), &before[key], &after[key], impacts, changes));
    } else if before != after {
        changes.compare_value(subject, text(before).as_deref(), text(after).as_deref(), impacts);
    }
}

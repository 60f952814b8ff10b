//! Turns the keys that no reader has used into checks, so that no rule is dropped silently.

use std::sync::Arc;

use super::table::rule_text;
use crate::dialect::attribution::datasets_at;
use crate::model::document::field::{Field, UnusedKey};
use crate::model::document::key_usage::KeyRole;
use crate::model::{Check, Dataset, Level, Origin, Rule};

/// These keys state a rule in at least one format. They are reported even in formats that allow unknown keys.
#[rustfmt::skip]
const RULE_WORDS: [&str; 28] = [
    "unique", "uniquekey", "uniquekeys", "primarykey", "foreignkey", "foreignkeys", "required", "notnull", "min", "max",
    "regex", "minrows", "maxrows", "rowcount", "freshness", "maxage", "quality", "dataquality", "slaproperties",
    "constraints", "rules", "checks", "tests", "datatests", "expectations", "validations", "steps", "assertions",
];

pub fn is_rule_word(key: &str) -> bool {
    RULE_WORDS.contains(&&*key.to_lowercase().replace(['_', '-'], ""))
}

pub fn report_unused_keys(document: &Field, datasets: &mut [Arc<Dataset>]) {
    document.unused_keys().iter().for_each(|key| report(key, datasets));
}

/// Warns about an unused key. A misspelt rule becomes a check that is not evaluated, and a misspelt descriptive key
/// adds no check. Any other key may be meant for another program, and is listed as unenforced.
pub fn report(UnusedKey { field, intended }: &UnusedKey, datasets: &mut [Arc<Dataset>]) {
    let key = field.name;
    let intended = intended.as_ref().map(|(name, role)| (name.as_str(), *role));
    let (reason, for_another_engine, suggestion) = match intended {
        Some((name, role)) if name != key && (role == KeyRole::Documentation || name == "description") => {
            let harmless = field.key_warning(format!("`{key}` has no effect"));
            return field.report(harmless.suggest(format!("did you mean `{name}`?")));
        }
        Some((name, _)) if name != key => (
            format!("`{key}` is not a key here, and may be a misspelt `{name}`"),
            false,
            format!("did you mean `{name}`?"),
        ),
        _ => (
            format!("Sluice does not enforce `{key}` here"),
            true,
            format!("if it is only documentation, name it `x-{key}`"),
        ),
    };
    let consequence =
        if for_another_engine { "reports will list it as unenforced" } else { "the check will not be evaluated" };
    field.report(field.key_warning(format!("{reason}; {consequence}")).suggest(suggestion));

    let rule = Rule::Unrunnable { reason, for_another_engine, written: rule_text(field) };
    let check = Check {
        wording: Some(format!("the key `{}` of the contract", field.path)),
        severity: for_another_engine.then_some(Level::Warning),
        ..Check::plain(String::new(), key, rule, Origin::Step, field.path.clone(), field.key_at())
    };
    for index in datasets_at(datasets, &field.path) {
        let checks = &mut Arc::make_mut(&mut datasets[index]).checks;
        let id = match checks.iter().filter(|other| other.method == key && other.id.starts_with("key:")).count() {
            0 => format!("key:{key}"),
            earlier => format!("key:{key}~{}", earlier + 1),
        };
        checks.push(Check { id, ..check.clone() });
    }
}

/// Reports an unknown top-level key if it looks like a rule, for formats that retain unknown keys as extensions.
pub fn report_if_it_states_a_rule(field: &Field, datasets: &mut [Arc<Dataset>]) {
    if is_rule_word(field.name) && !field.node.is_empty() {
        report(&UnusedKey { field: field.clone(), intended: None }, datasets);
    }
}

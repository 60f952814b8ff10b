//! Builds the [`Request`] that gives the reader what it needs to know about a plan.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use sluice_contract::model::{CellTest, Check, Plan, ReadOptions, Rule, ValueKind};

use crate::Settings;
use crate::input::{Request, Scratch};

pub fn of<'a>(plan: &'a Plan, settings: &Settings, scratch: &'a Scratch) -> Request<'a> {
    let active = || plan.checks().filter(|check| plan.skip_reason(check).is_none());
    let (mut declared, mut named) = (IndexMap::new(), IndexSet::new());
    for check in active() {
        if let Rule::Schema(schema) = &check.rule {
            for column in &schema.columns {
                declared.entry(column.name.as_str()).or_insert_with(|| column.known_types().collect());
            }
        }
        named.extend(check.named_columns());
        named.extend(check.rule.named_headings());
    }
    // Even when the schema is not checked, it still names the columns of a file without a header.
    plan.dataset.headerless_columns().for_each(|name| _ = declared.entry(name).or_default());
    let policy = &plan.policy;
    let conversions = plan.dataset.columns.iter().map(|(name, meaning)| {
        (name.as_str(), (meaning.coerce.filter(|_| policy.coerce), meaning.lax.filter(|_| policy.validate)))
    });
    let conversions: IndexMap<_, _> = conversions.filter(|(_, ways)| *ways != (None, None)).collect();
    named.extend(conversions.keys().filter(|name| !declared.contains_key(*name)));
    // A column without a declared type is left out, since inferring its type could change the verdict.
    if settings.needs_profile(plan) {
        named.extend(declared.iter().filter(|(_, types)| !Vec::is_empty(types)).map(|(name, _)| *name));
    }
    let ignores_name_case = plan.dataset.ignores_name_case();
    if ignores_name_case {
        named = with_one_spelling_each(named, declared.keys().copied());
    }
    Request {
        declared,
        expected: expected_kinds(active().collect()),
        named,
        wants_all: active().any(|check| check.rule.reads_all_columns()),
        conversions: conversions.into_iter().collect(),
        records: plan.dataset.records,
        allows_other_widths: plan.dataset.schema().is_some_and(|schema| !schema.matching.exact_widths),
        ignores_name_case,
        preserves_records: active().any(|check| check.rule.distinguishes_absent_from_null()),
        ..without_columns(&plan.dataset.read, settings, scratch)
    }
}

/// Replaces each name that is not declared with the first spelling of it, which is the declared one if there is any.
fn with_one_spelling_each<'a>(named: IndexSet<&'a str>, declared: impl Iterator<Item = &'a str>) -> IndexSet<&'a str> {
    let (declared, mut first): (IndexSet<_>, _) = (declared.collect(), HashMap::new());
    declared.iter().chain(&named).for_each(|name| _ = first.entry(name.to_lowercase()).or_insert(*name));
    named.into_iter().map(|name| if declared.contains(name) { name } else { first[&name.to_lowercase()] }).collect()
}

pub fn without_columns<'a>(options: &'a ReadOptions, settings: &Settings, scratch: &'a Scratch) -> Request<'a> {
    Request::new(options, settings.limits, settings.block_bytes, scratch)
}

/// Returns the kind of value that the checks expect in each column. If they disagree about a column, it gets no entry
/// and its type is inferred from its values.
fn expected_kinds(checks: Vec<&Check>) -> HashMap<&str, ValueKind> {
    let (mut expected, mut as_sent) = (HashMap::<&str, Option<ValueKind>>::new(), HashMap::<&str, Option<bool>>::new());
    for check in checks {
        let rule = check.rule.innermost();
        if let Some((column, kind)) = rule.column().zip(rule.expected_kind()) {
            expected
                .entry(column)
                .and_modify(|so_far| *so_far = so_far.filter(|other| *other == kind))
                .or_insert(Some(kind));
        }
        // Only a JSON Schema can validate values of mixed types, and only null checks tolerate them. `Some(true)` means
        // that the rule wants such values, `Some(false)` that it tolerates them, and `None` that it cannot use them.
        let wants_json = match rule {
            Rule::Record(..) => Some(true),
            Rule::Cell { test, .. } if matches!(**test, CellTest::Conforms(_)) => Some(true),
            Rule::Cell { test, .. } if matches!(**test, CellTest::Always | CellTest::Never) => Some(false),
            _ => None,
        };
        for column in check.named_columns() {
            let so_far = as_sent.entry(column).or_insert(Some(false));
            *so_far = so_far
                .zip(wants_json.filter(|_| rule.named_columns().contains(&column)))
                .map(|(one, other)| one || other);
        }
    }
    let as_sent = as_sent
        .into_iter()
        .filter(|(_, wants_json)| *wants_json == Some(true))
        .map(|(column, _)| (column, ValueKind::Json));
    expected.into_iter().filter_map(|(column, kind)| Some((column, kind?))).chain(as_sent).collect()
}

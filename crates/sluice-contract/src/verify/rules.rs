//! Invaract's seven rules about the shape of a plan.

use std::collections::BTreeSet;

use PlanRule::*;
use serde::Deserialize;

use super::ViolationType::*;
use super::job::{Change, Job, Write};
use super::{Findings, Violation};
use crate::model::{Contract, closest};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PlanRule {
    MergeCondition,
    ForbidUnconditionalDelete,
    AllowedUpdateColumns,
    RequiredGroupBy,
    ForbidCrossJoin,
    RequiredJoinColumns,
    RequiredFilterColumns,
}

impl PlanRule {
    const NAMES: [&str; 7] = [
        "merge_condition",
        "forbid_unconditional_delete",
        "allowed_update_columns",
        "required_group_by",
        "forbid_cross_join",
        "required_join_columns",
        "required_filter_columns",
    ];
}

fn rules_of(contract: &Contract) -> impl Iterator<Item = &serde_json::Value> {
    contract.governance.get("rules").and_then(|rules| rules.as_array()).into_iter().flatten()
}

/// Whether the contract has a rule for this kind of in-place change, which shows that it expects one.
pub fn expects_change(contract: &Contract, change: &Change) -> bool {
    rules_of(contract).filter_map(|rule| PlanRule::deserialize(&rule["type"]).ok()).any(|rule| {
        matches!(
            (rule, change),
            (MergeCondition, Change::Merge { .. })
                | (ForbidUnconditionalDelete, Change::Delete { .. })
                | (AllowedUpdateColumns, Change::Update(_))
        )
    })
}

pub fn check(contract: &Contract, job: &Job, findings: &mut Findings) {
    for rule in rules_of(contract) {
        let name = rule["type"].as_str().unwrap_or_default();
        let columns = rule["columns"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|column| Some(column.as_str()?.to_lowercase()))
            .collect();
        let is_custom = contract.governance.get("customRuleTypes").is_some_and(|classes| classes.get(name).is_some());
        let is_hidden = !job.blockers.is_empty() || job.writes.iter().any(|write| write.is_opaque);
        let unverifiable = Violation::unproved(
            format!("the rule {name} can be checked only if all of the SQL can be analysed"),
            "send SQL that Sluice can analyse; in an event, as its `sql` facet",
        );
        let violations = match PlanRule::deserialize(&rule["type"]) {
            _ if is_custom => vec![Violation::unsupported(
                format!("the rule {name} is a JVM class, which Sluice cannot run"),
                "check it with Invaract, or take it out",
            )],
            // This rule is about the contract's versions, which the registry compares.
            Err(_) if name == "compatibility" => continue,
            Err(_) => {
                let remedy = closest(name, PlanRule::NAMES).map_or_else(
                    || "correct its type, or take it out".to_owned(),
                    |near| format!("did you mean {near}?"),
                );
                vec![Violation::unsupported(format!("the rule {name} is not known, so it was not checked"), remedy)]
            }
            Ok(MergeCondition | ForbidUnconditionalDelete | AllowedUpdateColumns) if is_hidden => {
                vec![Violation { kind: RuleUnverifiableDml, ..unverifiable }]
            }
            Ok(_) if is_hidden => vec![unverifiable],
            Ok(rule) => job.writes.iter().filter_map(|write| violation_of(rule, &columns, write)).collect(),
        };
        violations
            .into_iter()
            .for_each(|violation| findings.add(Violation { rule: Some(name.to_owned()), ..violation }));
    }
}

fn listed<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    names.into_iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}

fn violation_of(
    rule: PlanRule,
    columns: &BTreeSet<String>,
    Write { change, operations, .. }: &Write,
) -> Option<Violation> {
    let (all, adds_rows) =
        (listed(columns), matches!(change, Change::Rows | Change::RowsByPosition | Change::Merge { .. }));
    let none_has_all = |sets: &BTreeSet<BTreeSet<String>>| adds_rows && !sets.iter().any(|set| columns.is_subset(set));
    Some(match (rule, change) {
        (MergeCondition, Change::Merge { equated, .. }) if !columns.is_subset(equated) => {
            let message = format!("the MERGE does not match on {}", listed(columns.difference(equated)));
            Violation::new(
                RuleMergeConditionViolation,
                message,
                format!("equate {all} across its two sides, joined by AND"),
            )
        }
        (ForbidUnconditionalDelete, Change::Delete { has_condition: false }) => {
            Violation::new(RuleUnconditionalDelete, "it deletes every row", "add a WHERE that names a column")
        }
        (AllowedUpdateColumns, Change::Update(set) | Change::Merge { updated: set, .. }) if !set.is_subset(columns) => {
            Violation::new(
                RuleDisallowedUpdateColumn,
                format!("the UPDATE sets {}", listed(set.difference(columns))),
                format!("set only {all}"),
            )
        }
        (RequiredGroupBy, _) if none_has_all(&operations.groupings) => Violation::new(
            RuleRequiredGroupByViolation,
            format!("no aggregate groups by {all}"),
            format!("add GROUP BY {all}"),
        ),
        (ForbidCrossJoin, _) if operations.has_cross_join => Violation::new(
            RuleCrossJoinViolation,
            "a join is CROSS, or has no condition between its sides",
            "write JOIN … ON with the tables' keys",
        ),
        (RequiredJoinColumns, _) if none_has_all(&operations.joins) => Violation::new(
            RuleRequiredJoinColumnsViolation,
            format!("no join equates {all}"),
            format!("equate {all} across one join's two sides, joined by AND"),
        ),
        (RequiredFilterColumns, _) if adds_rows && !columns.is_subset(&operations.filtered) => {
            let missing = listed(columns.difference(&operations.filtered));
            Violation::new(
                RuleRequiredFilterColumnsViolation,
                format!("no filter names {missing}"),
                format!("add a WHERE on {missing}"),
            )
        }
        _ => return None,
    })
}

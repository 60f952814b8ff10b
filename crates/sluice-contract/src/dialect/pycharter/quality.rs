//! Reads `data_quality`: rules on the records that pass validation, and targets for the batch's score.

use serde_json::json;

use super::field_name_in_value;
use super::jsonata::{self, Untranslatable};
use super::rules::{self, Arguments};
use crate::dialect::shared::Table;
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::document::field::{Field, Mapping, all};
use crate::model::rules::json_schema::JsonSchema;
use crate::model::sql::SqlCondition;
use crate::model::{
    CellTest, Check, ColumnType, KeyCount, Level, Limit, Measure, NullPolicy, Rule, Score, Unit, closest,
};

const SEVERITIES: [(&str, Level); 4] =
    [("info", Level::Warning), ("warning", Level::Warning), ("error", Level::Error), ("fatal", Level::Critical)];
const COMPARISONS: [(&str, Comparison); 6] = [
    ("mustBe", Equal),
    ("mustNotBe", NotEqual),
    ("mustBeGreaterThan", Greater),
    ("mustBeGreaterOrEqualTo", AtLeast),
    ("mustBeLessThan", Less),
    ("mustBeLessOrEqualTo", AtMost),
];

pub fn read(section: &Mapping, required: &[String], table: &mut Table) {
    section.refuse_unknown(
        "key",
        &[
            "rules",
            "targets",
            "default_severity",
            "version",
            "monitoring_enabled",
            "default_schedule",
            "default_scheduler",
        ],
    );
    // Read the targets before the rules, so that a field's score covers only its validation checks.
    section.inner("targets").iter().for_each(|targets| read_targets(targets, required, table));
    let default = section.get("default_severity").and_then(|field| field.choice(&SEVERITIES)).unwrap_or(Level::Error);
    for rule in section.mappings("rules") {
        let name = rule.require("name").and_then(|name| name.spelling()).unwrap_or_default();
        let severity = rule.get("severity").and_then(|field| field.choice(&SEVERITIES)).unwrap_or(default);
        rule.documentation(
            "id description dimension tags unit schedule scheduler method business_impact businessImpact phase",
        );
        let first = table.dataset.checks.len();
        read_rule(&rule, table);
        for check in &mut table.dataset.checks[first..] {
            (check.id, check.brief) = (name.to_owned(), rule.text("description"));
            (check.severity, check.on_valid_rows) = (check.severity.or(Some(severity)), true);
            check.dimension = rule.text("dimension").unwrap_or(std::mem::take(&mut check.dimension));
            check.tags = rule.items("tags").iter().filter_map(|tag| tag.node.spelling().parse().ok()).collect();
        }
    }
}

/// Finds the operator `name` in a rule, where it may be written in camel case or snake case.
fn operator<'a>(rule: &Mapping<'a>, name: &str) -> Option<Field<'a>> {
    rule.fields().find(|field| field.name.replace('_', "").eq_ignore_ascii_case(name) && !field.node.is_null())
}

fn limits(rule: &Mapping) -> Option<Vec<Limit>> {
    let known: Vec<_> = COMPARISONS
        .map(|(name, _)| name)
        .into_iter()
        .chain(["mustBeBetween", "mustNotBeBetween", "mustMatch"])
        .collect();
    let is_known = |key: &str| known.iter().any(|name| key.replace('_', "").eq_ignore_ascii_case(name));
    for unknown in rule.fields().filter(|field| field.name.starts_with("must") && !is_known(field.name)) {
        unknown.report(
            unknown
                .key_error(format!("`{}` is not a comparison", unknown.name))
                .suggest_among(closest(unknown.name, known.clone()).unwrap_or(unknown.name), &known),
        );
    }
    let compared = COMPARISONS.iter().filter_map(|(name, comparison)| {
        Some(operator(rule, name)?.number().map(|value| Limit::Compare(*comparison, value.clone())))
    });
    let ranges = [("mustBeBetween", true), ("mustNotBeBetween", false)];
    let ranges = ranges.iter().filter_map(|(name, inside)| Some(Limit::read_range(&operator(rule, name)?, *inside)));
    all(compared.chain(ranges)).map(|limits| if limits.is_empty() { vec![Limit::exactly_zero()] } else { limits })
}

fn read_rule(rule: &Mapping, table: &mut Table) -> Option<()> {
    let is_elsewhere = |field: &Field| {
        matches!(field.name, "concept" | "fsm_state") || field.name == "phase" && field.node.spelling() != "inline"
    };
    for field in rule.fields().filter(|field| !field.node.is_null() && is_elsewhere(field)) {
        field.report(
            field.key_error(format!("`{}` is not supported: rules run on the batch as it arrives", field.name)),
        );
    }
    let (limits, field) = (limits(rule), &rule.field);
    let column = || field_name_in_value(&rule.require("column")?);
    let kinds = ["library", "expression", "custom"].map(|kind| (kind, kind));
    let (method, measure) = match rule.get("type").map_or(Some("library"), |kind| kind.choice(&kinds))? {
        "custom" => {
            field.mark_used();
            let function = format!("the Python function `{}`", rule.require("rule")?.text()?);
            table.add_unenforced("custom", rule.spelled("column").as_deref(), &function, field);
            return Some(());
        }
        "expression" => ("expression", expression(rule, table)?),
        _ => {
            let named = rule.require("rule")?;
            let measure = match named.text()? {
                "row_count" => Measure::Rows,
                "null_rate" => Measure::Failures(Box::new(non_empty_rule(&column()?, table)?), Unit::Share),
                "unique_check" => Measure::Keys {
                    columns: vec![column()?],
                    count: KeyCount::Surplus,
                    skips_nulls: true,
                    unit: Unit::Rows,
                },
                name => {
                    failures(name, &column()?, Arguments { written: rule.get("params"), at: named.clone() }, table)?
                }
            };
            (named.text()?, measure)
        }
    };
    table.add(method, Rule::metric(measure, limits?), field).subject =
        rule.get("column").and_then(|field| field_name_in_value(&field));
    let pattern = operator(rule, "mustMatch")?;
    let measure = failures(
        "matches_regex",
        &column()?,
        Arguments { written: Some(pattern.clone()), at: pattern.clone() },
        table,
    )?;
    table.add("mustMatch", Rule::metric(measure, vec![Limit::exactly_zero()]), &pattern);
    Some(())
}

/// Builds the measure that counts a validation rule's failures. If the rule passes every value of its column, the count
/// is zero, and is still checked against the limits.
fn failures(name: &str, column: &str, arguments: Arguments, table: &Table) -> Option<Measure> {
    let rule = rules::lower(name, column, &arguments, true, table)
        .unwrap_or_else(|| Rule::cell(column, CellTest::Always, NullPolicy::all(true)));
    Some(Measure::Failures(Box::new(rule), Unit::Rows))
}

/// Builds the rule that a value is neither absent, null nor an empty string.
fn non_empty_rule(column: &str, table: &Table) -> Option<Rule> {
    let test = match table.kind(column) {
        Some(ColumnType::String) => CellTest::Length { min: Some(1), max: None },
        Some(ColumnType::Json) | None => CellTest::Conforms(JsonSchema::new(json!({"minLength": 1}), false).ok()?),
        Some(_) => CellTest::Always,
    };
    Some(Rule::cell(column, test, NullPolicy::all(false)))
}

fn expression(rule: &Mapping, table: &mut Table) -> Option<Measure> {
    let listed: Vec<_> = rule.get("column").into_iter().chain(rule.items("columns")).collect();
    let columns =
        if listed.is_empty() { rule.require("columns").and(None) } else { all(listed.iter().map(field_name_in_value)) };
    let (field, columns) = (rule.require("expression")?, columns?);
    let too_long = |problem: crate::model::sql::SqlProblem| Untranslatable::Unsupported(problem.message);
    match jsonata::to_sql(field.spelling()?, &columns, table)
        .and_then(|sql| SqlCondition::parse(&sql).map_err(too_long))
    {
        Ok(condition) => {
            Some(Measure::Failures(Box::new(Rule::Conditions { all: vec![condition], nulls_pass: false }), Unit::Rows))
        }
        Err(Untranslatable::Malformed(cause)) => {
            field.refuse(field.error(format!("the expression is malformed: {cause}")))
        }
        Err(Untranslatable::Unsupported(what)) => {
            table.add_unrunnable(
                "expression",
                None,
                &format!("the expression uses JSONata that Sluice does not support: {what}"),
                &field,
            );
            None
        }
    }
}

fn read_targets(targets: &Mapping, required: &[String], table: &mut Table) {
    let batch = [
        ("min_overall_score", Score::Overall(required.to_vec()), AtLeast, "95"),
        ("max_violation_rate", Score::ViolationRate, AtMost, "0.05"),
        ("min_completeness", Score::Completeness(required.to_vec()), AtLeast, "0.95"),
        ("min_accuracy", Score::Accuracy, AtLeast, "0.95"),
    ];
    targets.refuse_unknown(
        "target",
        &batch.iter().map(|(name, ..)| *name).chain(["field_thresholds"]).collect::<Vec<_>>(),
    );
    let validations = table.dataset.checks.clone();
    let mut add = |name: &str, score, comparison, value, field: &Field| {
        table.add(name, Rule::metric(Measure::Score(score), vec![Limit::Compare(comparison, value)]), field);
    };
    for (name, score, comparison, default) in batch {
        let value = targets.get(name).and_then(|field| field.non_negative().cloned()).or_else(|| default.parse().ok());
        add(
            name,
            score,
            comparison,
            value.unwrap_or_default(),
            &targets.get(name).unwrap_or_else(|| targets.field.clone()),
        );
    }
    for field in targets.inner("field_thresholds").iter().flat_map(Mapping::fields) {
        let least = field.mapping().and_then(|keys| keys.require("min_score")?.non_negative().cloned());
        let Some((column, least)) = super::field_name(field.name, &field).zip(least) else { continue };
        let is_its_own = |check: &&Check| check.column() == Some(&column) && check.severity != Some(Level::Warning);
        let rules = validations.iter().filter(is_its_own).map(|check| check.rule.clone()).collect();
        add("min_score", Score::Field(column, rules), AtLeast, least, &field);
    }
}

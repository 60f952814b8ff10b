//! Reads ODCS quality rules: library metrics, SQL queries, and custom rules for other engines.

use std::sync::LazyLock;

use bigdecimal::BigDecimal;
use regex::{Captures, Regex};

use super::standard::OPERATORS;
use crate::dialect::shared::Table;
use crate::dialect::shared::values::ecma_pattern;
use crate::model::Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::document::field::{Field, Mapping};
use crate::model::rules::query::{SqlQuery, TABLE};
use crate::model::sql::{SqlCondition, quoted_name};
use crate::model::{CellTest, Columns, KeyCount, Level, Limit, Measure, NullPolicy, Number, Rule, Scalar, Unit};

const WARNING_SEVERITIES: [&str; 6] = ["info", "warning", "warn", "low", "minor", "trivial"];

/// The result of lowering a rule. The error says why the rule cannot run.
type Lowered<T> = Result<T, String>;

pub fn read(rule: &Mapping, column: Option<&str>, table: &mut Table) {
    rule.documentation("id name description dimension severity tags businessImpact method schedule scheduler");
    rule.documentation("authoritativeDefinitions customProperties");
    let (kind, metric) = (rule.text("type"), rule.text("metric").or(rule.text("rule")));
    let check = match (kind.as_deref(), metric) {
        (Some("custom"), _) => table.add_unenforced(
            "custom",
            column,
            &format!("the engine `{}`", rule.text("engine").unwrap_or_default()),
            &rule.field,
        ),
        (Some("sql"), _) => add("sql", sql(rule, column, table), rule, column, table),
        (_, Some(metric)) => add(
            &metric,
            library_measure(&metric, rule, column, table).map(|measure| (measure, None)),
            rule,
            column,
            table,
        ),
        _ => return rule.documentation("unit"),
    };
    let severity = match rule.text("severity").map(|severity| severity.trim().to_lowercase()).as_deref() {
        Some(mild) if WARNING_SEVERITIES.contains(&mild) => Some(Level::Warning),
        Some("critical" | "fatal" | "blocker") => Some(Level::Critical),
        other => other.map(|_| Level::Error),
    };
    check.severity = check.severity.or(severity);
    check.brief = rule.text("description").or_else(|| rule.text("name"));
    check.dimension = rule.text("dimension").unwrap_or(std::mem::take(&mut check.dimension));
    check.tags = rule.items("tags").iter().filter_map(|tag| tag.node.spelling().parse().ok()).collect();
    match rule.text("id") {
        Some(id) => check.id = id,
        None => Table::fingerprint(
            check,
            &rule.json_of(&[&OPERATORS[..], &["arguments", "unit", "query", "implementation"]].concat()).into(),
        ),
    }
}

fn add<'t>(
    method: &str,
    measured: Lowered<(Measure, Option<SqlCondition>)>,
    rule: &Mapping,
    column: Option<&str>,
    table: &'t mut Table,
) -> &'t mut crate::model::Check {
    let ((measure, when), limits) =
        match measured.and_then(|measured| Ok((measured, limits(rule)?, require_known_keys(rule)?))) {
            Ok((measured, limits, ())) => (measured, limits),
            Err(reason) => return table.add_unrunnable(method, column, &reason, &rule.field),
        };
    // If the limits allow no failures, use a row rule, so that each offending row is marked invalid.
    let rule_of = match measure {
        Measure::Failures(of_rows, _) if limits.iter().all(Limit::allows_only_zero) => *of_rows,
        Measure::Keys { columns, count: KeyCount::Repeated, skips_nulls, .. }
            if limits.iter().all(Limit::allows_only_zero) =>
        {
            Rule::Distinct { columns: Columns::Named(columns), skips_nulls }
        }
        measure => Rule::metric(measure, limits),
    };
    let check = table.add(method, rule_of, &rule.field);
    check.fails_on_sql_error = !check.rule.checks_rows();
    (check.when, check.subject) = (when, column.map(str::to_owned));
    check
}

/// Fails if the rule has an unused key, since a key that is not understood may change what the rule means.
fn require_known_keys(rule: &Mapping) -> Lowered<()> {
    rule.field
        .unused_keys()
        .first()
        .map_or(Ok(()), |key| Err(format!("the rule does not support `{}`", key.field.name)))
}

fn limits(rule: &Mapping) -> Lowered<Vec<Limit>> {
    let number = |field: &Field| {
        let literal = field.literal()?;
        match literal.scalar {
            Scalar::Boolean(truth) => Some(BigDecimal::from(u8::from(truth))),
            _ => literal.number().cloned().or_else(|| Number::parse(&literal.text))?.exact().cloned(),
        }
    };
    let limit = |(index, name): (usize, &&str)| {
        let field = rule.written(name)?;
        let limit = match [Equal, NotEqual, Greater, AtLeast, Less, AtMost].get(index) {
            Some(comparison) => number(&field).map(|value| Limit::Compare(*comparison, value)),
            None => Limit::read_range(&field, *name == "mustBeBetween"),
        };
        Some(limit.ok_or_else(|| format!("`{name}` is neither a number nor a boolean")))
    };
    let limits: Vec<_> = OPERATORS.iter().enumerate().filter_map(limit).collect::<Lowered<_>>()?;
    // In version 3.0, a rule that allows no failures may omit its operator.
    match rule.text("rule").or_else(|| rule.text("metric")) {
        _ if !limits.is_empty() => Ok(limits),
        Some(name) if name != "rowCount" => Ok(vec![Limit::exactly_zero()]),
        _ => Err("the rule has no operator".to_owned()),
    }
}

fn library_measure(metric: &str, rule: &Mapping, column: Option<&str>, table: &Table) -> Lowered<Measure> {
    let is_percent = match rule.text("unit").map(|unit| unit.trim().to_lowercase()).as_deref() {
        Some("percent" | "percentage" | "%") => true,
        None | Some("rows" | "row" | "records" | "record" | "count") => false,
        Some(other) => return Err(format!("the unit `{other}` is neither `rows` nor `percent`")),
    };
    let unit = if is_percent || metric.ends_with("Percent") { Unit::Percent } else { Unit::Rows };
    let argument =
        |name: &str| rule.inner("arguments").and_then(|arguments| arguments.get(name)).or_else(|| rule.get(name));
    let listed = |name: &str| {
        argument(name).map(|field| field.one_or_many().iter().filter_map(Field::literal).cloned().collect::<Vec<_>>())
    };
    let column = || column.ok_or_else(|| format!("`{metric}` applies to a property, but is set on an object"));
    let failures = |test, nulls| Ok(Measure::Failures(Box::new(Rule::cell(column()?, test, nulls)), unit));
    match metric {
        "rowCount" if is_percent => Err("a row count cannot be a percentage".to_owned()),
        "rowCount" => Ok(Measure::Rows),
        "nullValues" | "nullCheck" | "nullCount" | "nullPercent" => failures(CellTest::Always, NullPolicy::all(false)),
        "missingValues" | "missingCount" | "missingPercent" => failures(
            table.membership(column()?, &listed("missingValues").unwrap_or_default(), false),
            NullPolicy::all(false),
        ),
        "invalidValues" | "validValues" | "invalidCount" | "invalidPercent" => {
            let pattern = argument("pattern").map(|field| ecma_pattern(field.node.spelling())).transpose()?;
            let test = match (listed("validValues"), pattern) {
                (None, None) => {
                    return Err(format!("`{metric}` needs `validValues` or `pattern` among its `arguments`"));
                }
                (None, Some(pattern)) => pattern,
                (Some(mut members), pattern) => {
                    members.retain(|member| pattern.as_ref().is_none_or(|pattern| matches(pattern, &member.text)));
                    table.membership(column()?, &members, true)
                }
            };
            failures(test, NullPolicy::VALUES_ONLY)
        }
        "duplicateValues" | "duplicateCount" | "duplicatePercent" => {
            let columns = match (column(), listed("properties")) {
                (Ok(_), Some(_)) => return Err("`properties` applies only to a rule on an object".to_owned()),
                (Ok(column), None) => vec![column.to_owned()],
                (_, Some(listed)) if !listed.is_empty() => {
                    listed.into_iter().map(|name| table.resolve_column(&name.text).to_owned()).collect()
                }
                _ if !table.column_aliases.is_empty() => table.column_aliases.values().cloned().collect(),
                _ => return Err("the object has no properties to compare".to_owned()),
            };
            // When whole rows are compared, two rows are duplicates even if both hold a null.
            let skips_nulls = column().is_ok() || listed("properties").is_some_and(|listed| !listed.is_empty());
            Ok(Measure::Keys { columns, count: KeyCount::Repeated, skips_nulls, unit })
        }
        _ => Err(format!("`{metric}` is not a rule that Sluice knows")),
    }
}

fn matches(pattern: &CellTest, text: &str) -> bool {
    match pattern {
        CellTest::Pattern { regex, .. } => regex.is_match(text),
        CellTest::Conforms(schema) => schema.accepts(&mut text.into()),
        _ => false,
    }
}

/// Fills in the query's placeholders and lowers it to a measure with an optional row filter.
fn sql(rule: &Mapping, column: Option<&str>, table: &Table) -> Lowered<(Measure, Option<SqlCondition>)> {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        let names = "object|model|table|property|field|column|schema|dataset|project|catalog|database";
        Regex::new(&format!(r#"["'`]?\$?\{{({names})\}}["'`]?"#)).expect("the pattern is valid")
    });
    rule.documentation("unit");
    let mut is_column_missing = false;
    let written = rule.text("query").unwrap_or_default();
    let filled = PLACEHOLDER.replace_all(&written, |found: &Captures| match &found[1] {
        "property" | "field" | "column" => {
            is_column_missing |= column.is_none();
            quoted_name(column.unwrap_or_default())
        }
        _ => TABLE.to_owned(),
    });
    if is_column_missing {
        return Err("the query names `{property}`, but the rule is set on an object".to_owned());
    }
    let tables: Vec<_> = [TABLE, &table.dataset.name].into_iter().chain(table.dataset.alias.as_deref()).collect();
    let columns = table.columns.keys().map(|column| (column.as_str(), column.as_str()));
    let visible: Vec<_> = columns
        .chain(table.column_aliases.iter().map(|(name, column)| (name.as_str(), column.as_str())))
        .filter(|(_, column)| !column.contains("[]"))
        .collect();
    Ok(SqlQuery::parse(&filled, &tables, &visible).map_err(|problem| problem.message)?.into_measure())
}

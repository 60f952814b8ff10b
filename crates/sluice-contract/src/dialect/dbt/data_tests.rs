//! Turns a data test into checks, by the settings that every test has: its filter, severity and thresholds.

use super::test::{Subject, Test, Translation};
use super::{expectations, generic_tests, utils};
use crate::dialect::shared::Table;
use crate::dialect::shared::arguments::{Translated, unsupported};
use crate::dialect::shared::queries::conjunction;
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less, NotEqual};
use crate::model::document::field::Field;
use crate::model::sql::{SqlCondition, quoted_name, quoted_value};
use crate::model::{CellTest, Check, Columns, KeyCount, Level, Limit, Literal, Measure, Rule, Unit};

pub const KEYS: [&str; 2] = ["data_tests", "tests"];

/// One of the checks that a test becomes. There is one for each severity level that the test can reach.
struct LevelCheck {
    severity: Option<Level>,
    rule: Rule,
    filters: Vec<String>,
    wording: Option<String>,
}

pub fn read_test(item: &Field, subject: Option<&Subject>, table: &mut Table) {
    // A test with an unknown key is reported as unrunnable, so its keys need not be reported again as unused.
    item.mark_used();
    let test = match Test::read(item.node, subject) {
        Ok(test) => test,
        Err(problem) => {
            table.add_unrunnable(item.name, subject.map(Subject::text), problem.message(), item);
            return;
        }
    };
    let first = table.dataset.checks.len();
    match level_checks(&test, table) {
        Ok(levels) => {
            for LevelCheck { severity, rule, filters, wording } in levels {
                let check = add(test.name, rule, &filters, item, table);
                (check.severity, check.wording) = (severity, wording);
            }
        }
        Err(problem) => {
            let check = table.add_unrunnable(test.name, None, problem.message(), item);
            check.severity = only_warns(&test).then_some(Level::Warning);
        }
    }
    let tags = test.arguments.get("tags").into_iter().flat_map(|tags| tags.items().iter().chain([tags]));
    let tags: Vec<_> = tags.filter_map(|tag| tag.spelling().parse().ok()).collect();
    for (index, check) in table.dataset.checks[first..].iter_mut().enumerate() {
        // A Jinja value of `enabled` might be true, so such a test runs.
        check.active = test.arguments.flag("enabled", true).unwrap_or(true);
        (check.subject, check.tags) = (test.subject.as_ref().map(|subject| subject.text().to_owned()), tags.clone());
        let is_plain = check.when.is_none() && matches!(test.name, "not_null" | "unique" | "accepted_values");
        match test.arguments.get("name") {
            Some(name) => check.id = name.spelling().to_owned(),
            None if is_plain && index == 0 => {}
            None => Table::fingerprint(check, &check.description().into()),
        }
    }
}

/// Adds a check on the rows that match all `filters`, or an unrunnable check if the filters cannot be parsed.
pub fn add<'t>(method: &str, rule: Rule, filters: &[String], field: &Field, table: &'t mut Table) -> &'t mut Check {
    match conjunction(filters).map(|sql| SqlCondition::parse(&sql)).transpose() {
        Err(problem) => table.add_unrunnable(method, rule.column(), &problem.message, field),
        Ok(when) => {
            let check = table.add(method, rule, field);
            check.when = when;
            check
        }
    }
}

fn translate(test: &Test, table: &Table) -> Translated<Translation> {
    test.require_no_jinja()?;
    let translation = match test.name.split_once('.') {
        None => generic_tests::translate(test.name, test, table)?,
        Some(("dbt", name)) => generic_tests::translate(name, test, table)?,
        Some(("dbt_utils", name)) => utils::translate(name, test, table)?,
        Some(("dbt_expectations", name)) => expectations::translate(name, test, table)?,
        Some(_) => None,
    };
    translation.map_or_else(|| unsupported(format!("`{}` is not a test that Sluice knows", test.name)), Ok)
}

fn level_checks(test: &Test, table: &Table) -> Translated<Vec<LevelCheck>> {
    let (translation, arguments) = (translate(test, table)?, &test.arguments);
    let mut filters: Vec<_> = arguments.optional_text("where")?.into_iter().map(str::to_owned).collect();
    if test.name.starts_with("dbt_expectations.") {
        filters.extend(arguments.optional_text("row_condition")?.map(str::to_owned));
    }
    filters.extend(translation.filter.clone());
    filters.retain(|filter| !filter.is_empty() && !translation.rule.checks_shape());
    let (warn_if, error_if) = (failure_limit(test, "warn_if")?, failure_limit(test, "error_if")?);
    require_default_count(test)?;
    // An argument that is not understood may change what the test means.
    if let Some(key) = arguments.unknown_keys().first() {
        return unsupported(format!("`{key}` of `{}` is not supported", test.name));
    }
    let at = |severity, limit: Option<Limit>| {
        let (mut rule, mut filters, mut wording) =
            (translation.rule.clone(), filters.clone(), translation.wording.clone());
        if let Some(limit) = limit {
            let (measure, filter) = failures(&translation)?;
            wording = wording.map(|words| format!("the number of failures of \"{words}\" {limit}"));
            rule = Rule::metric(measure, vec![limit]);
            filters.extend(filter);
        }
        Translated::Ok(LevelCheck { severity, rule, filters, wording })
    };
    Ok(match (warn_if, error_if) {
        (warn_if, _) if only_warns(test) => vec![at(Some(Level::Warning), warn_if)?],
        (None, None) => vec![at(None, None)?],
        (warn_if, error_if) => vec![at(None, error_if)?, at(Some(Level::Warning), warn_if)?],
    })
}

fn only_warns(test: &Test) -> bool {
    test.arguments.get("severity").is_some_and(|severity| severity.spelling().eq_ignore_ascii_case("warn"))
}

/// Returns the limit within which the failure count does not trigger `key` (`warn_if` or `error_if`), or `None` if
/// any failure triggers it.
fn failure_limit(test: &Test, key: &'static str) -> Translated<Option<Limit>> {
    let Some(written) = test.arguments.optional_text(key)?.map(str::trim) else { return Ok(None) };
    let opposites: [(&str, Comparison); 7] =
        [(">=", Less), ("<=", Greater), ("!=", Equal), ("<>", Equal), (">", AtMost), ("<", AtLeast), ("=", NotEqual)];
    let limit = opposites.into_iter().find_map(|(sign, opposite)| {
        Some(Limit::Compare(opposite, written.strip_prefix(sign)?.trim().parse::<u64>().ok()?.into()))
    });
    match limit {
        Some(limit) => Ok(Some(limit).filter(|limit| !limit.allows_only_zero())),
        None => unsupported(format!("`{key}` is not a comparison with a count")),
    }
}

/// Fails if `fail_calc` or `limit` changes the count that the thresholds see.
fn require_default_count(test: &Test) -> Translated<()> {
    let arguments = &test.arguments;
    if arguments.optional_text("fail_calc")?.is_some_and(|sql| !sql.trim().eq_ignore_ascii_case("count(*)")) {
        return unsupported(format!("`fail_calc` of `{}` is not supported", test.name));
    }
    let count_in = |key| arguments.get(key)?.spelling().trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().ok();
    match arguments.count("limit")? {
        Some(limit) if limit <= count_in("warn_if").max(count_in("error_if")).unwrap_or(0) => {
            unsupported("`limit` is too low for the failures to be counted against the threshold")
        }
        _ => Ok(()),
    }
}

/// Returns the measure that dbt counts as failures, with an optional row filter. dbt counts the rows of a test's query,
/// which for some tests are distinct values.
fn failures(translation: &Translation) -> Translated<(Measure, Option<String>)> {
    let keys = |columns, count, skips_nulls| Measure::Keys { columns, count, skips_nulls, unit: Unit::Rows };
    Ok(match &translation.rule {
        Rule::Distinct { columns: Columns::Named(names), skips_nulls } => {
            (keys(names.clone(), KeyCount::Repeated, *skips_nulls), None)
        }
        Rule::Cell { column, test, .. }
            if translation.counts_values
                && let CellTest::Member { set, inside } = &**test =>
        {
            let in_sql = |member: &Literal| {
                if member.is_untyped { quoted_value(&Literal::of_text(&member.text)) } else { quoted_value(member) }
            };
            let listed = set.iter().filter_map(in_sql).collect::<Vec<_>>().join(", ");
            let failing = match (inside, listed.is_empty()) {
                (true, true) => None,
                (true, false) => Some(format!("{} NOT IN ({listed})", quoted_name(column))),
                (false, true) => Some("FALSE".to_owned()),
                (false, false) => Some(format!("{} IN ({listed})", quoted_name(column))),
            };
            (keys(vec![column.clone()], KeyCount::Distinct, true), failing)
        }
        Rule::Metric(metric) => (metric.measure.clone(), None),
        rule if rule.checks_rows() => (Measure::Failures(Box::new(rule.clone()), Unit::Rows), None),
        _ => return unsupported("a test of a model's columns takes no `warn_if` or `error_if`"),
    })
}

//! Exports a dbt properties file, with a model for each dataset.
//! It uses the tests of dbt, `dbt_utils` and `dbt_expectations`.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::omissions::NO_SUCH_RULE;
use super::source::{Constraint, SchemaParts, Source, severity};
use super::step::flag;
use super::values::value;
use super::{ExportResult, Omissions, patterns, pruned, push, sql};
use crate::dialect::shared::sql_type;
use crate::model::Comparison::{AtLeast, AtMost, Greater, Less};
use crate::model::{CellTest, Check, ColumnType, Contract, Dataset, Level, Operand, Rule};

struct Test<'a> {
    /// The column that is tested, or `None` for a model-level test.
    column: Option<&'a str>,
    name: &'static str,
    arguments: Value,
}

pub fn write(contract: &Contract, datasets: &[&Dataset], omissions: &mut Omissions) -> Value {
    json!({"version": 2, "models": datasets.iter().map(|dataset| model(contract, dataset, omissions)).collect::<Vec<_>>()})
}

/// Whether the text holds Jinja syntax. dbt renders every string in the file as a template, so such text is unsafe.
fn contains_jinja(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

fn is_bare_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn model(contract: &Contract, dataset: &Dataset, omissions: &mut Omissions) -> Value {
    let mut source = Source::new(dataset);
    let all_columns = source.columns.len();
    source.columns.retain(|name, _| !contains_jinja(name));
    let prose = |text: Option<&str>| text.filter(|text| !contains_jinja(text)).map(str::to_owned);
    let column = |(name, kind): (&&str, &Option<ColumnType>)| {
        let described = json!({
            "name": name,
            "quote": flag(!is_bare_name(name)),
            "description": prose(source.description(name)),
            "data_type": kind.as_ref().and_then(sql_type::name_of),
            "config": dataset.is_sensitive(name).then(|| json!({"meta": {"pii": true}})),
        });
        ((*name).to_owned(), pruned(described))
    };
    let (mut columns, mut of_model): (IndexMap<_, _>, _) = (source.columns.iter().map(column).collect(), Value::Null);
    omissions.try_each(dataset, |check| {
        for (column, test) in tests(check, &source)? {
            push(column.map_or(&mut of_model, |name| &mut columns[name]["data_tests"]), test);
        }
        Ok(())
    });

    let is_enforced = dataset.schema().is_some_and(|schema| schema.matching.complete)
        && columns.len() == all_columns
        && columns.values().all(|column| column.get("data_type").is_some())
        && !source.has_optional_columns();
    let expressed = SchemaParts { complete: is_enforced, order: false, presence: is_enforced };
    source.list_schema_omissions(expressed, |kind| is_enforced || *kind == ColumnType::Json, omissions);
    omissions.thresholds(dataset);
    omissions.native_settings(dataset);
    pruned(json!({
        "name": dataset.name.replace(['{', '}'], "_"),
        "description": prose(dataset.description.as_deref().or(contract.description.as_deref())),
        "config": pruned(json!({
            "contract": is_enforced.then(|| json!({"enforced": true})),
            "meta": pruned(json!({"owner": prose(contract.owner.as_deref())})),
        })),
        "columns": columns.into_values().collect::<Vec<_>>(),
        "data_tests": of_model,
    }))
}

fn tests<'a>(check: &'a Check, source: &'a Source) -> ExportResult<Vec<(Option<&'a str>, Value)>> {
    source.require_exportable(check)?;
    let of_model = |name, arguments| Test { column: None, name, arguments };
    let tests = match &check.rule {
        Rule::Distinct { columns, skips_nulls } => {
            let names = source.names(columns)?;
            match (&names[..], source.are_never_null(&names)) {
                ([only], never_null) if never_null || *skips_nulls => {
                    vec![Test { column: Some(only), name: "unique", arguments: Value::Null }]
                }
                (_, false) if *skips_nulls => return Err("dbt_utils treats two nulls as duplicates".to_owned()),
                _ => {
                    let quoted = flag(!names.iter().all(|name| is_bare_name(name)));
                    vec![of_model(
                        "dbt_utils.unique_combination_of_columns",
                        json!({"combination_of_columns": names, "quote_columns": quoted}),
                    )]
                }
            }
        }
        rule => {
            let named = source
                .constraints(rule)
                .transpose()?
                .map(|all| all.iter().map(|one| named_tests(one, source)).collect::<ExportResult<Option<Vec<_>>>>());
            match named.transpose()?.flatten() {
                Some(tests) => tests.into_iter().flatten().collect(),
                None => {
                    vec![of_model(
                        "dbt_utils.expression_is_true",
                        json!({"expression": sql::pass_condition(rule, source)?}),
                    )]
                }
            }
        }
    };
    let config = pruned(json!({
        "severity": (severity(check) == Some(Level::Warning)).then_some("warn"),
        "where": check.when.as_ref().map(|condition| sql::terminate_comment(&condition.text)),
        "tags": check.tags,
    }));
    let written = |test: Test<'a>| {
        let settings = pruned(json!({"arguments": pruned(test.arguments), "config": config}));
        if contains_jinja(&settings.to_string()) || test.column.is_some_and(contains_jinja) {
            return Err("dbt would interpret part of it as Jinja".to_owned());
        }
        Ok((test.column, if settings == json!({}) { test.name.into() } else { json!({test.name: settings}) }))
    };
    tests.into_iter().map(written).collect()
}

/// Returns the generic tests for a constraint, or `None` if it needs a SQL expression.
fn named_tests<'a>(constraint: &Constraint<'a>, source: &Source) -> ExportResult<Option<Vec<Test<'a>>>> {
    let kind = source.kind(constraint.column);
    let (is_number, is_text) = (kind.is_some_and(ColumnType::is_numeric), kind.is_some_and(ColumnType::is_text));
    let test = |name, arguments| Test { column: Some(constraint.column), name, arguments };
    let range = |low, high, is_inclusive: bool| {
        test(
            "dbt_utils.accepted_range",
            json!({"min_value": low, "max_value": high, "inclusive": (!is_inclusive).then_some(false)}),
        )
    };
    let of_values = match &constraint.test {
        None => None,
        // dbt puts quotes around each value and escapes nothing.
        Some(CellTest::Member { set, inside: true })
            if is_number || is_text && set.iter().all(|member| !member.text.contains(['\'', '\\'])) =>
        {
            let values = set.iter().map(|member| value(member, kind)).collect::<ExportResult<Vec<_>>>()?;
            Some(test("accepted_values", json!({"values": values, "quote": is_number.then_some(false)})))
        }
        Some(CellTest::Compare(side @ (Greater | AtLeast), Operand::Value(low))) if is_number => {
            Some(range(value(low, kind)?, Value::Null, *side == AtLeast))
        }
        Some(CellTest::Compare(side @ (Less | AtMost), Operand::Value(high))) if is_number => {
            Some(range(Value::Null, value(high, kind)?, *side == AtMost))
        }
        Some(CellTest::Range {
            left: Operand::Value(low),
            right: Operand::Value(high),
            inclusive: [from, to],
            inside: true,
        }) if is_number && from == to => Some(range(value(low, kind)?, value(high, kind)?, *from)),
        Some(CellTest::Pattern { regex, found: true }) => match patterns::portable(regex)? {
            pattern if pattern.contains(['\'', '\\']) => {
                return Err("warehouses differ in how they treat a quote or a backslash in a pattern".to_owned());
            }
            pattern => Some(test("dbt_expectations.expect_column_values_to_match_regex", json!({"regex": pattern}))),
        },
        Some(CellTest::Conforms(_) | CellTest::Text(_)) => return Err(NO_SUCH_RULE.to_owned()),
        Some(_) => return Ok(None),
    };
    Ok(Some(constraint.is_required.then(|| test("not_null", Value::Null)).into_iter().chain(of_values).collect()))
}

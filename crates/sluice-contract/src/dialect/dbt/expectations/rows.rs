//! The tests of `dbt_expectations` that each row passes or fails.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::dialect::dbt::test::{Subject, Test, Translation, sql_constraint, within};
use crate::dialect::dbt::{generic_tests, series};
use crate::dialect::shared::Table;
use crate::dialect::shared::arguments::{Translated, required};
use crate::dialect::shared::patterns::{MATCH_ON, from_like, regex_test};
use crate::dialect::shared::queries::{IgnoreRowIf, conditions_rule, pairwise};
use crate::model::{CellTest, NullPolicy, Rule};

pub fn translate(name: &str, test: &Test, table: &Table) -> Translated<Option<Translation>> {
    let arguments = &test.arguments;
    let pair = |sign: &str| {
        Translated::Ok(format!("{} {sign} {}", test.expression("column_A")?, test.expression("column_B")?))
    };
    Ok(Some(match name {
        "column_values_to_not_be_null" => generic_tests::not_null(test)?,
        "column_values_to_be_null" => test.cell(CellTest::Never)?,
        "column_values_to_be_unique" => generic_tests::unique(test)?,
        "column_values_to_be_between" => generic_tests::range(test, !arguments.flag("strictly", false)?, table)?,
        // The test joins the column with the set, and a null finds no partner there.
        "column_values_to_be_in_set" => {
            let listed = test.membership(&test.values("value_set", "quote_values")?, true, table)?;
            Rule::cell(test.column()?, listed, NullPolicy::all(false)).into()
        }
        "column_values_to_not_be_in_set" => {
            test.cell(test.membership(&test.values("value_set", "quote_values")?, false, table)?)?
        }
        "column_values_to_be_increasing" => series::monotonic(test, true)?,
        "column_values_to_be_decreasing" => series::monotonic(test, false)?,
        "column_value_lengths_to_be_between" => lengths(test)?,
        "column_value_lengths_to_equal" => {
            let length = Some(required("value", arguments.count("value")?)?);
            test.cell(CellTest::Length { min: length, max: length })?
        }
        "column_pair_values_to_be_equal" => sql_constraint(&pair("=")?)?.into(),
        "column_pair_values_A_to_be_greater_than_B" => {
            sql_constraint(&pair(if arguments.flag("or_equal", false)? { ">=" } else { ">" })?)?.into()
        }
        "column_pair_values_to_be_in_set" => {
            let (first, second) = (test.expression("column_A")?, test.expression("column_B")?);
            let pairs = arguments.pairs("value_pairs_set")?;
            let each = pairs.iter().map(|[one, other]| format!("{first} = {} AND {second} = {}", one.text, other.text));
            sql_constraint(&each.collect::<Vec<_>>().join(" OR "))?.into()
        }
        "compound_columns_to_be_unique" | "select_column_values_to_be_unique_within_record" => {
            let subjects = test.subjects("column_list")?;
            let columns: Vec<_> = subjects.iter().map(Subject::sql).collect();
            let translation = match name {
                "compound_columns_to_be_unique" => generic_tests::unique_combination(&subjects)?,
                // The test counts a row's distinct values, among which a null is none.
                _ => conditions_rule(&pairwise(&columns, "<>")?, false)?.into(),
            };
            Translation {
                filter: arguments.choice("ignore_row_if", &IgnoreRowIf::NAMED)?.filter(&columns),
                ..translation
            }
        }
        _ => return pattern_test(name, test),
    }))
}

fn lengths(test: &Test) -> Translated<Translation> {
    let (arguments, is_strict) = (&test.arguments, test.arguments.flag("strictly", false)?);
    let bounds = test.bounds(!is_strict)?;
    let (Ok(min), Ok(max), Ok(_)) = (arguments.count("min_value"), arguments.count("max_value"), test.column()) else {
        return Ok(sql_constraint(&within(&format!("length({})", test.subject_sql()?), &bounds))?.into());
    };
    let gap = u64::from(is_strict);
    let (min, shortened_max) = (min.map(|min| min.saturating_add(gap)), max.map(|max| max.saturating_sub(gap)));
    test.cell(if max.is_some_and(|max| max < gap) {
        CellTest::Never
    } else {
        CellTest::Length { min, max: shortened_max }
    })
}

/// Unlike in Great Expectations, `match_on: any` on patterns that must not match asks only that one of them does not.
fn pattern_test(name: &str, test: &Test) -> Translated<Option<Translation>> {
    let arguments = &test.arguments;
    let (found, syntax) = match name.strip_prefix("column_values_to_").and_then(|rest| rest.split_once("match_")) {
        Some((negation @ ("" | "not_"), syntax)) => (negation.is_empty(), syntax),
        _ => return Ok(None),
    };
    let (written, needs_all) = match syntax {
        "regex" => (vec![arguments.text("regex")?.to_owned()], true),
        "like_pattern" => (vec![arguments.text("like_pattern")?.to_owned()], true),
        "regex_list" => (arguments.texts("regex_list")?, arguments.choice("match_on", &MATCH_ON)?),
        "like_pattern_list" => (arguments.texts("like_pattern_list")?, arguments.choice("match_on", &MATCH_ON)?),
        _ => return Ok(None),
    };
    // dbt writes a pattern between single quotes, so a quote in it is doubled.
    let written: Vec<_> = written.iter().map(|pattern| pattern.replace("''", "'")).collect();
    let translate = |patterns: &[String]| test.cell(regex_test(patterns, found, needs_all)?);
    if syntax.starts_with("like") {
        return translate(&from_like(&written, None)?).map(Some);
    }
    arguments.ignore(&["is_raw"]);
    let flags = arguments.optional_text("flags")?.unwrap_or_default().replace('c', "");
    let prefix = if flags.is_empty() { flags } else { format!("(?{flags})") };
    let patterns: Vec<_> = written.iter().map(|pattern| format!("{prefix}{pattern}")).collect();
    let wording = Some(translate(&patterns)?.rule.to_string());
    let in_ascii: Vec<_> = patterns.iter().map(|pattern| with_ascii_classes(pattern)).collect();
    Ok(Some(Translation { wording: wording.filter(|_| in_ascii != patterns), ..translate(&in_ascii)? }))
}

/// In DuckDB, BigQuery and Spark, `\d`, `\w` and `\s` match only ASCII.
fn with_ascii_classes(pattern: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\.").expect("it is valid"));
    let in_ascii = |escape: &Captures| {
        match &escape[0] {
            r"\d" => "[0-9]",
            r"\D" => "[^0-9]",
            r"\w" => "[0-9A-Za-z_]",
            r"\W" => "[^0-9A-Za-z_]",
            r"\s" => r"[\t\n\f\r\x20]",
            r"\S" => r"[^\t\n\f\r\x20]",
            other => other,
        }
        .to_owned()
    };
    ESCAPE.replace_all(pattern, in_ascii).into_owned()
}

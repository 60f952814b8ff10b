//! The tests of `dbt_expectations` that each row passes or fails.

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
        _ => return pattern_test(name, test)?.map(|pattern| test.cell(pattern)).transpose(),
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
fn pattern_test(name: &str, test: &Test) -> Translated<Option<CellTest>> {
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
    let patterns = if syntax.starts_with("like") {
        from_like(&written, None)?
    } else {
        arguments.ignore(&["is_raw"]);
        let flags = arguments.optional_text("flags")?.unwrap_or_default().replace('c', "");
        let prefix = if flags.is_empty() { flags } else { format!("(?{flags})") };
        written.iter().map(|pattern| format!("{prefix}{pattern}")).collect()
    };
    regex_test(&patterns, found, needs_all).map(Some)
}

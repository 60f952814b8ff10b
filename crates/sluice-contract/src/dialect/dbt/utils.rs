//! The generic tests of the package `dbt_utils`.

use regex::Regex;

use super::test::{Subject, Test, Translation, sql_constraint};
use super::{generic_tests, series};
use crate::dialect::shared::Table;
use crate::dialect::shared::arguments::{Translated, unsupported};
use crate::model::CellTest;

/// Returns `None` for a test that Sluice does not know.
pub fn translate(name: &str, test: &Test, table: &Table) -> Translated<Option<Translation>> {
    let arguments = &test.arguments;
    let in_each_group = |condition: String| Translation::of_condition(&condition, &test.groups("group_by_columns")?);
    Ok(Some(match name {
        "not_null_where" => generic_tests::not_null(test)?,
        "unique_where" => generic_tests::unique(test)?,
        "unique_combination_of_columns" => {
            generic_tests::unique_combination(&test.subjects("combination_of_columns")?)?
        }
        "accepted_range" => generic_tests::range(test, arguments.flag("inclusive", true)?, table)?,
        "not_accepted_values" => generic_tests::accepted_values(test, false, table)?,
        "expression_is_true" => {
            let subject = test.subject.as_ref().map(Subject::sql).unwrap_or_default();
            let rule = sql_constraint(&format!("{subject} {}", arguments.text("expression")?))?;
            Translation { filter: arguments.optional_text("condition")?.map(str::to_owned), ..rule.into() }
        }
        "not_empty_string" if arguments.flag("trim_whitespace", true)? => {
            let rule = test.cell(CellTest::Pattern { regex: Regex::new("[^ ]").expect("it is valid"), found: true })?;
            Translation { wording: Some(format!("{} is not blank", test.column()?)), ..rule }
        }
        "not_empty_string" => test.cell(CellTest::Length { min: Some(1), max: None })?,
        "at_least_one" => in_each_group(format!("count({}) > 0", test.subject_sql()?))?,
        "not_constant" => in_each_group(format!("count(DISTINCT {}) <> 1", test.subject_sql()?))?,
        "not_null_proportion" => {
            let (least, most) =
                (arguments.number("at_least")?, arguments.optional_number("at_most")?.unwrap_or(1.into()));
            let [least, most] = [least, most].map(|share| share.to_plain_string());
            in_each_group(format!("count({}) / nullif(count(*), 0) BETWEEN {least} AND {most}", test.subject_sql()?))?
        }
        "functional_dependency" => {
            let condition = format!("count(DISTINCT {}) <= 1", test.expression("dependent")?);
            let determinants: Vec<_> = test.subjects("determinants")?.iter().map(Subject::sql).collect();
            let filter = arguments.optional_text("where_clause")?.map(str::to_owned);
            Translation { filter, ..Translation::of_condition(&condition, &determinants)? }
        }
        "recency" => series::recency(test)?,
        "sequential_values" => series::sequential_values(test)?,
        "mutually_exclusive_ranges" => series::mutually_exclusive_ranges(test)?,
        "relationships_where" => {
            if arguments.optional_text("to_condition")?.is_some_and(|sql| sql.replace(' ', "") != "1=1") {
                return unsupported("`to_condition` would have to filter the rows of a second model");
            }
            let filter = arguments.optional_text("from_condition")?.map(str::to_owned);
            Translation { filter, ..generic_tests::relationship(test, table)? }
        }
        "equality" | "equal_rowcount" | "fewer_rows_than" | "cardinality_equality" => {
            return unsupported("the test compares two models");
        }
        _ => return Ok(None),
    }))
}

//! The tests of `dbt_expectations` on aggregates. As in SQL, an aggregate that is null breaks no bound.

use crate::dialect::dbt::series;
use crate::dialect::dbt::test::{Subject, Test, Translation, limits, sql_constraint, untyped_sql, within};
use crate::dialect::shared::Table;
use crate::dialect::shared::arguments::{Translated, number_in, required, unsupported};
use crate::dialect::shared::queries::{count_missing, count_unlisted, value_counts};
use crate::model::Comparison::Equal;
use crate::model::{Measure, Rule};

pub fn translate(name: &str, test: &Test, _: &Table) -> Translated<Option<Translation>> {
    let arguments = &test.arguments;
    let in_each_group = |condition: String| Translation::of_condition(&condition, &test.groups("group_by")?);
    let bounds = || test.bounds(!arguments.flag("strictly", false)?);
    let distinct_count = |sign: &str| {
        arguments.ignore(&["quote_values"]);
        in_each_group(format!("count(DISTINCT {}) {sign} ({})", test.subject_sql()?, arguments.text("value")?))
    };
    if let Some(figure) = figure(name, test)? {
        return in_each_group(within(&figure, &bounds()?)).map(Some);
    }
    Ok(Some(match name {
        "table_row_count_to_be_between" | "table_row_count_to_equal" => {
            let value = || Translated::Ok(vec![(Equal, required("value", arguments.literal("value")?)?)]);
            let bounds = if name.ends_with("equal") { value()? } else { bounds()? };
            let has_thresholds = ["warn_if", "error_if"].into_iter().any(|key| arguments.get(key).is_some());
            match limits(&bounds) {
                // As a plain row count, it shows the count in the report, and can allow an empty batch.
                Some(limits) if test.groups("group_by")?.is_empty() && !has_thresholds => {
                    Rule::metric(Measure::Rows, limits).into()
                }
                _ => in_each_group(within("count(*)", &bounds))?,
            }
        }
        "column_distinct_count_to_equal" => distinct_count("=")?,
        "column_distinct_count_to_be_greater_than" => distinct_count(">")?,
        "column_distinct_count_to_be_less_than" => distinct_count("<")?,
        "column_distinct_values_to_be_in_set" => distinct_values(test, "has only values of", false, true)?,
        "column_distinct_values_to_contain_set" => distinct_values(test, "has each of", true, false)?,
        "column_distinct_values_to_equal_set" => distinct_values(test, "has exactly the values", true, true)?,
        "column_most_common_value_to_be_in_set" => most_common_value(test)?,
        "column_values_to_have_consistent_casing" => consistent_casing(test)?,
        "multicolumn_sum_to_equal" => {
            let sums: Vec<_> = test.subjects("column_list")?.iter().map(|it| format!("sum({})", it.sql())).collect();
            let total = required("sum_total", arguments.literal("sum_total")?)?;
            let total = number_in(total)
                .map_or_else(|| format!("sum({})", Subject::of(&total.text).sql()), |it| it.to_plain_string());
            in_each_group(format!("{} = {total}", sums.join(" + ")))?
        }
        "column_values_to_be_within_n_stdevs" => {
            let (total, most) =
                (format!("sum({})", test.subject_sql()?), arguments.optional_number("sigma_threshold")?);
            let most = most.unwrap_or(3.into()).to_plain_string();
            in_each_group(format!(
                "abs({total} - avg({total}) OVER ()) / nullif(stddev({total}) OVER (), 0) <= {most}"
            ))?
        }
        "column_values_to_be_within_n_moving_stdevs" => series::moving_deviations(test)?,
        "row_values_to_have_data_for_every_n_datepart" => series::data_in_every_period(test)?,
        "row_values_to_have_recent_data" => series::recent_data(test, &test.subject_sql()?, &[])?,
        "grouped_row_values_to_have_recent_data" => {
            series::recent_data(test, &test.expression("timestamp_column")?, &test.groups("group_by")?)?
        }
        "expression_between" => expression(test, &within(&format!("({})", arguments.text("expression")?), &bounds()?))?,
        "equal_expression" => equal_expression(test)?,
        "expression_is_true" => {
            let outcome = arguments.optional_text("test_condition")?.unwrap_or_default();
            expression(test, format!("({}) {outcome}", arguments.text("expression")?).trim_end())?
        }
        _ => return Ok(None),
    }))
}

/// Returns the aggregate of a test that is called `expect_column_…_to_be_between`.
fn figure(name: &str, test: &Test) -> Translated<Option<String>> {
    let Some(figure) = name.strip_prefix("column_").and_then(|rest| rest.strip_suffix("_to_be_between")) else {
        return Ok(None);
    };
    let column = test.subject_sql()?;
    Ok(Some(match figure {
        "min" | "max" | "sum" | "median" => format!("{figure}({column})"),
        "mean" => format!("avg({column})"),
        "stdev" => format!("stddev({column})"),
        "quantile_values" => {
            format!("quantile_cont({column}, {})", test.arguments.number("quantile")?.to_plain_string())
        }
        "unique_value_count" => format!("count(DISTINCT {column})"),
        "proportion_of_unique_values" => format!("coalesce(count(DISTINCT {column}) / nullif(count({column}), 0), 1)"),
        "proportion_of_non_null_values" => format!("count({column}) / nullif(count(*), 0)"),
        _ => return Ok(None),
    }))
}

/// The expression may be about each row, or hold aggregates.
fn expression(test: &Test, condition: &str) -> Translated<Translation> {
    let groups = test.groups("group_by_columns")?;
    match sql_constraint(condition) {
        Ok(rule) if groups.is_empty() => Ok(rule.into()),
        _ => Translation::of_condition(condition, &groups),
    }
}

/// Compares two aggregates of the batch. In spite of its name, `tolerance_percent` is a fraction.
fn equal_expression(test: &Test) -> Translated<Translation> {
    let (arguments, own) = (&test.arguments, test.arguments.text("expression")?);
    let other = arguments.optional_text("compare_expression")?.unwrap_or(own);
    let difference = format!("abs(coalesce({own}, 0) - coalesce({other}, 0))");
    let tolerance = arguments.optional_number("tolerance")?.unwrap_or_default();
    let condition = match arguments.optional_number("tolerance_percent")?.filter(|fraction| *fraction != 0) {
        Some(fraction) => format!("{difference} / nullif({own}, 0) <= {}", fraction.to_plain_string()),
        None => format!("{difference} <= {}", tolerance.to_plain_string()),
    };
    // dbt would compare every row with every other one.
    if sql_constraint(&condition).is_ok() {
        return unsupported("`equal_expression` runs only on aggregates");
    }
    Translation::of_condition(&condition, &[])
}

fn distinct_values(test: &Test, relation: &str, needs_all: bool, allows_no_others: bool) -> Translated<Translation> {
    let (column, values) = (test.subject_sql()?, untyped_sql(&test.values("value_set", "quote_values")?));
    let mut differences: Vec<_> = needs_all.then(|| count_missing(&column, &values)).into_iter().collect();
    if allows_no_others {
        // A null is one more value that is not in the set.
        differences.extend([count_unlisted(&column, &values), format!("sign(count(*) - count({column}))")]);
    }
    let wording = format!("{} {relation} [{}]", test.subject()?.text(), values.join(", "));
    Translation::of_query(&format!("SELECT {} FROM batch", differences.join(" + ")), wording)
}

/// Only the value at rank `top_n` is tested. A warehouse breaks ties at random, and Sluice puts unlisted values first.
fn most_common_value(test: &Test) -> Translated<Translation> {
    let counted = match (test.arguments.optional_text("data_type")?, test.arguments.flag("quote_values", true)?) {
        (Some(data_type), false) => format!("CAST({} AS {data_type})", test.subject_sql()?),
        _ => test.subject_sql()?,
    };
    let values = untyped_sql(&test.values("value_set", "quote_values")?);
    let rank = required("top_n", test.arguments.count("top_n")?)?.max(1);
    let sql = format!(
        "SELECT count(*)
         FROM (SELECT is_listed FROM ({}) AS counted ORDER BY copies DESC, is_listed LIMIT 1 OFFSET {}) AS ranked
         WHERE NOT is_listed",
        value_counts(&counted, &values),
        rank - 1
    );
    let subject = test.subject()?.text();
    Translation::of_query(
        &sql,
        format!("the value of {subject} at rank {rank} by count is one of [{}]", values.join(", ")),
    )
}

fn consistent_casing(test: &Test) -> Translated<Translation> {
    let column = test.subject_sql()?;
    if test.arguments.flag("display_inconsistent_columns", false)? {
        return Translation::of_condition(&format!("count(DISTINCT {column}) <= 1"), &[format!("lower({column})")]);
    }
    // In this form the test counts a null on one side of its comparison only, so a null fails it.
    let condition =
        format!("count(DISTINCT {column}) = count(DISTINCT lower({column})) AND count({column}) = count(*)");
    Translation::of_condition(&condition, &[])
}

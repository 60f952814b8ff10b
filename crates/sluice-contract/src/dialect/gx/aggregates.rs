//! The expectations on a figure of one column. They leave nulls out, and give one verdict for the batch.

use super::bounds::Bounds;
use super::expectation::{Expectation, Translation, value_sql, values_sql};
use crate::dialect::shared::arguments::{Translated, invalid, literals_in, number_in, pairs_in, required, unsupported};
use crate::dialect::shared::queries::{count_missing, count_unlisted, query_rule, value_counts};
use crate::model::Comparison::{AtLeast, AtMost, Equal};
use crate::model::{CellTest, KeyCount, Limit, Literal, Measure, NullPolicy, Rule, Summary, Unit};

/// Returns `None` for an expectation of another family.
pub fn translate(expectation: &Expectation) -> Translated<Option<Translation>> {
    let Some(kind) = expectation.kind.strip_prefix("expect_column_") else { return Ok(None) };
    if let Some(figure) = kind.strip_suffix("_to_be_between").filter(|figure| *figure != "quantile_values") {
        return figure_in_range(figure, expectation);
    }
    Ok(Some(match kind {
        "quantile_values_to_be_between" => quantiles(expectation)?,
        "distinct_values_to_be_in_set" if expectation.is_without("value_set") => return expectation.of_any_values(),
        "distinct_values_to_be_in_set" => {
            let test = CellTest::Member { set: expectation.members()?, inside: true };
            let rule = Rule::cell(expectation.column()?, test, NullPolicy::VALUES_ONLY);
            Rule::metric(Measure::Failures(rule.into(), Unit::Rows), vec![Limit::exactly_zero()]).into()
        }
        "distinct_values_to_contain_set" => distinct_values(expectation, true)?,
        "distinct_values_to_equal_set" => distinct_values(expectation, false)?,
        "most_common_value_to_be_in_set" => most_common_value(expectation)?,
        "kl_divergence_to_be_less_than" => return divergence(expectation),
        _ => return Ok(None),
    }))
}

/// Builds the rule that a query gives true.
fn true_query(sql: &str) -> Translated<Rule> {
    query_rule(sql, vec![Limit::Compare(Equal, 1.into())])
}

fn figure_in_range(figure: &str, expectation: &Expectation) -> Translated<Option<Translation>> {
    let summary = Summary::NAMED.into_iter().find(|(name, _)| *name == figure).map(|(_, summary)| summary);
    let column = quoted_column_or_empty(expectation);
    let (label, sql) = match figure {
        "min" => ("minimum", format!("min({column})")),
        "max" => ("maximum", format!("max({column})")),
        "sum" | "mean" | "median" | "unique_value_count" => (figure, String::new()),
        "stdev" => ("standard deviation", format!("stddev({column})")),
        "proportion_of_unique_values" => {
            ("share of distinct values", format!("coalesce(count(DISTINCT {column}) / nullif(count({column}), 0), 0)"))
        }
        "proportion_of_non_null_values" => {
            ("share of values that are not null", format!("coalesce(count({column}) / nullif(count(*), 0), 0)"))
        }
        _ => return Ok(None),
    };
    let (name, bounds) = (expectation.column()?.to_owned(), Bounds::read(expectation)?);
    let wording = format!("the {label} of {name} {}", bounds.in_words());
    Ok(Some(match summary {
        _ if bounds.0.is_empty() => Rule::ColumnExists(name).into(),
        Some(Summary::Min | Summary::Max) if !bounds.are_numbers() => {
            let within = bounds.conditions(&sql)?.join(" AND ");
            Translation::worded(true_query(&format!("SELECT {within} FROM batch"))?, wording)
        }
        Some(summary) => Rule::metric(Measure::Summary(name, summary), bounds.limits()?).into(),
        None if figure == "unique_value_count" => {
            let keys =
                Measure::Keys { columns: vec![name], count: KeyCount::Distinct, skips_nulls: true, unit: Unit::Rows };
            Rule::metric(keys, bounds.limits()?).into()
        }
        None => Translation::worded(query_rule(&format!("SELECT {sql} FROM batch"), bounds.limits()?)?, wording),
    }))
}

/// An unknown expectation need not have a column, so a missing one is reported only once the kind is known.
fn quoted_column_or_empty(expectation: &Expectation) -> String {
    expectation.column_sql().unwrap_or_default()
}

fn quantiles(expectation: &Expectation) -> Translated<Translation> {
    expectation.arguments.ignore(&["allow_relative_error"]);
    let (column, written) = (expectation.column_sql()?, expectation.arguments.require("quantile_ranges")?);
    let shares = literals_in("quantiles", required("quantiles", written.get("quantiles"))?)?;
    let ranges = pairs_in("value_ranges", required("value_ranges", written.get("value_ranges"))?)?;
    if shares.len() != ranges.len() {
        return invalid("`quantiles` and `value_ranges` differ in length");
    }
    let (mut conditions, mut words) = (vec![format!("count({column}) > 0")], Vec::new());
    for (share, ends) in shares.into_iter().zip(ranges) {
        let ends = [AtLeast, AtMost].into_iter().zip(ends).filter(|(_, end)| !end.is_null());
        let bounds = Bounds(ends.map(|(comparison, end)| (comparison, end.clone())).collect());
        conditions.extend(bounds.conditions(&format!("quantile_nearest({column}, {})", value_sql(share)?))?);
        words.extend((!bounds.0.is_empty()).then(|| format!("the {share} quantile {}", bounds.in_words())));
    }
    let rule = true_query(&format!("SELECT {} FROM batch", conditions.join(" AND ")))?;
    Ok(Translation::worded(rule, format!("in {}, {}", expectation.column()?, words.join(", "))))
}

fn distinct_values(expectation: &Expectation, allows_others: bool) -> Translated<Translation> {
    let (column, listed) = (expectation.column_sql()?, expectation.arguments.literals("value_set")?);
    let values = values_sql(listed.iter().copied())?;
    let mut differences = vec![count_missing(&column, &values)];
    differences.extend((!allows_others).then(|| count_unlisted(&column, &values)));
    // A null in the list is never found.
    differences.extend(listed.iter().any(|member| member.is_null()).then(|| "1".to_owned()));
    let rule = query_rule(&format!("SELECT {} FROM batch", differences.join(" + ")), vec![Limit::exactly_zero()])?;
    let others = if allows_others { "" } else { ", and no other value" };
    Ok(Translation::worded(rule, format!("{} has each of [{}]{others}", expectation.column()?, values.join(", "))))
}

fn most_common_value(expectation: &Expectation) -> Translated<Translation> {
    let (column, values) = (expectation.column_sql()?, values_sql(&expectation.members()?)?);
    let alone = if expectation.arguments.flag("ties_okay", false)? { "" } else { " AND count(*) = 1" };
    let rule = true_query(&format!(
        "SELECT count(*) FILTER (WHERE is_listed) > 0{alone}
         FROM ({}) AS counted
         GROUP BY copies
         ORDER BY copies DESC
         LIMIT 1",
        value_counts(&column, &values)
    ))?;
    let wording = format!("the most common {} is one of [{}]", expectation.column()?, values.join(", "));
    Ok(Translation { rule, units: Some(format!("{column} IS NOT NULL")), wording: Some(wording) })
}

/// The Kullback-Leibler divergence from listed values and their weights.
fn divergence(expectation: &Expectation) -> Translated<Option<Translation>> {
    let (arguments, column) = (&expectation.arguments, expectation.column_sql()?);
    arguments.ignore(&["bucketize_data"]);
    for key in ["tail_weight_holdout", "internal_weight_holdout"] {
        if arguments.optional_number(key)?.is_some_and(|weight| weight != 0) {
            return unsupported(format!("`{key}` is not supported"));
        }
    }
    let (Some(partition), Some(threshold)) =
        (arguments.get("partition_object"), arguments.optional_number("threshold")?)
    else {
        return expectation.of_any_values();
    };
    let (Some(values), Some(weights)) = (partition.get("values"), partition.get("weights")) else {
        return unsupported("only a partition of `values` and `weights` is supported, and not one of bins");
    };
    let (values, weights) = (literals_in("values", values)?, literals_in("weights", weights)?);
    if values.is_empty() || values.len() != weights.len() || weights.iter().any(|weight| number_in(weight).is_none()) {
        return invalid("the partition needs one number in `weights` for each of its `values`");
    }
    let case =
        |(value, weight): (&Literal, &Literal)| Ok(format!("WHEN {} THEN {}", value_sql(value)?, value_sql(weight)?));
    let cases = values.into_iter().zip(weights).map(case).collect::<Translated<Vec<_>>>()?.join(" ");
    // A value without a weight makes the divergence infinite. Here it divides by zero, which fails the check too.
    let sql = format!(
        "SELECT sum(observed_share * ln(observed_share / expected_share))
         FROM (
             SELECT CAST(count(*) / sum(count(*)) OVER () AS DOUBLE PRECISION) AS observed_share,
                    CASE {column} {cases} ELSE 0 END AS expected_share
             FROM batch
             GROUP BY {column}
         ) AS shares"
    );
    let wording = format!("the divergence of {} from its partition is at most {threshold}", expectation.column()?);
    let rule = query_rule(&sql, vec![Limit::Compare(AtMost, threshold)])?;
    Ok(Some(Translation { rule, units: Some(format!("{column} IS NOT NULL")), wording: Some(wording) }))
}

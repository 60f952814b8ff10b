//! The row expectations on one column.

use bigdecimal::{RoundingMode, ToPrimitive};

use super::bounds::Bounds;
use super::expectation::{Expectation, Translation};
use super::python_regex;
use crate::dialect::shared::arguments::{Translated, number_in, required, unsupported};
use crate::dialect::shared::patterns::{MATCH_ON, from_like, regex_test};
use crate::model::Comparison::{AtLeast, AtMost, Greater};
use crate::model::rules::json_schema::JsonSchema;
use crate::model::rules::outliers::{OutlierMethod, OutlierRule};
use crate::model::rules::text::TextTest;
use crate::model::values::strptime::Strptime;
use crate::model::{CellTest, Leeway, NullPolicy, OrderRule, Rule, nearest_f64};

/// Returns `None` for an expectation of another family.
pub fn translate(expectation: &Expectation) -> Translated<Option<Translation>> {
    let (arguments, column) = (&expectation.arguments, || expectation.column().map(str::to_owned));
    let Some(kind) = expectation.kind.strip_prefix("expect_column_") else { return Ok(None) };
    let rule = match kind {
        "values_to_not_be_null" => Rule::not_null(column()?),
        "values_to_be_unique" => Rule::unique(vec![column()?]),
        "values_to_be_in_set" if expectation.is_without("value_set") => return expectation.of_any_values(),
        "values_to_be_increasing" | "values_to_be_decreasing" => Rule::Order(OrderRule {
            column: column()?,
            increasing: kind.ends_with("increasing"),
            leeway: (!arguments.flag("strictly", false)?).then(|| Leeway::Amount(0.into())),
            order_by: Vec::new(),
            nulls_pass: true,
        }),
        "value_z_scores_to_be_less_than" => {
            let threshold = nearest_f64(&arguments.number("threshold")?);
            let (method, factor) = match arguments.flag("double_sided", true)? {
                true => (OutlierMethod::ZScore, threshold.abs()),
                false => (OutlierMethod::UpperZScore, threshold),
            };
            Rule::Outliers(OutlierRule { column: column()?, method, factor })
        }
        "values_to_not_be_outliers" => {
            let methods = [("iqr", OutlierMethod::InterquartileRange), ("std", OutlierMethod::ZScore)];
            let factor = arguments.optional_number("multiplier")?.as_ref().map_or(1.5, nearest_f64);
            Rule::Outliers(OutlierRule { column: column()?, method: arguments.choice("method", &methods)?, factor })
        }
        _ => match cell_test(kind, expectation)? {
            Some(test) => Rule::cell(column()?, test, NullPolicy::VALUES_ONLY),
            None => return Ok(None),
        },
    };
    Ok(Some(rule.into()))
}

fn cell_test(kind: &str, expectation: &Expectation) -> Translated<Option<CellTest>> {
    let (arguments, is_positive) = (&expectation.arguments, !kind.contains("_not_"));
    // A list of patterns that must not match has no `match_on`, and none may match.
    let needs_all = || if is_positive { arguments.choice("match_on", &MATCH_ON) } else { Ok(true) };
    let from_python = |patterns: &[String]| patterns.iter().map(|it| python_regex::translate(it)).collect::<Vec<_>>();
    Ok(Some(match kind {
        "values_to_be_null" => CellTest::Never,
        "values_to_be_between" => Bounds::read_some(expectation)?.cell_test()?,
        "values_to_be_in_set" | "values_to_not_be_in_set" => {
            CellTest::Member { set: expectation.members()?, inside: is_positive }
        }
        "value_lengths_to_be_between" => lengths(&Bounds::read_some(expectation)?)?,
        "value_lengths_to_equal" => {
            let length = Some(required("value", arguments.count("value")?)?);
            CellTest::Length { min: length, max: length }
        }
        "values_to_match_regex" | "values_to_not_match_regex" => {
            let pattern = arguments.optional_text("regex")?.or(is_positive.then_some(""));
            regex_test(&from_python(&[required("regex", pattern)?.to_owned()]), is_positive, true)?
        }
        "values_to_match_regex_list" | "values_to_not_match_regex_list" => {
            regex_test(&from_python(&arguments.texts("regex_list")?), is_positive, needs_all()?)?
        }
        "values_to_match_like_pattern" | "values_to_not_match_like_pattern" => {
            let patterns =
                from_like(&[arguments.text("like_pattern")?.to_owned()], arguments.optional_text("escape")?)?;
            regex_test(&patterns, is_positive, true)?
        }
        "values_to_match_like_pattern_list" | "values_to_not_match_like_pattern_list" => {
            let patterns = from_like(&arguments.texts("like_pattern_list")?, arguments.optional_text("escape")?)?;
            regex_test(&patterns, is_positive, needs_all()?)?
        }
        "values_to_match_strftime_format" => {
            CellTest::Text(TextTest::Strptime(Strptime::new(arguments.text("strftime_format")?)?))
        }
        "values_to_be_json_parseable" => CellTest::Text(TextTest::Json(None)),
        "values_to_match_json_schema" => {
            let schema = JsonSchema::new(arguments.require("json_schema")?.to_plain_json(), false)?;
            CellTest::Text(TextTest::Json(Some(schema)))
        }
        "values_to_be_dateutil_parseable" => {
            return unsupported(
                "what dateutil can guess has no specification; state the format with `strftime_format`",
            );
        }
        _ => return Ok(None),
    }))
}

fn lengths(bounds: &Bounds) -> Translated<CellTest> {
    let (mut min, mut max) = (None, None);
    for (comparison, end) in &bounds.0 {
        let rounding = if matches!(comparison, Greater | AtMost) { RoundingMode::Floor } else { RoundingMode::Ceiling };
        let Some(whole) = number_in(end).and_then(|number| number.with_scale_round(0, rounding).to_i64()) else {
            return unsupported("the bounds of a length must be numbers");
        };
        match comparison {
            AtLeast => min = Some(whole),
            Greater => min = Some(whole.saturating_add(1)),
            AtMost => max = Some(whole),
            _ => max = Some(whole.saturating_sub(1)),
        }
    }
    if max.is_some_and(|max| max < min.unwrap_or(0).max(0)) {
        return Ok(CellTest::Never);
    }
    let [min, max] = [min, max].map(|end| end.map(|end| end.max(0).unsigned_abs()));
    Ok(CellTest::Length { min, max })
}

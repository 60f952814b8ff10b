//! The expectations on a table's columns, their types and its size, and the one that is a query.

use super::bounds::Bounds;
use super::expectation::{Expectation, Translation};
use crate::dialect::shared::arguments::{Translated, unsupported};
use crate::dialect::shared::backend_types;
use crate::model::Comparison::Equal;
use crate::model::rules::layout::{LayoutRule, NameMatch};
use crate::model::rules::query::{SqlQuery, TABLE};
use crate::model::{Limit, Measure, Rule};

/// Returns `None` for an expectation of another family.
pub fn translate(expectation: &Expectation) -> Translated<Option<Translation>> {
    let (arguments, column) = (&expectation.arguments, || expectation.column().map(str::to_owned));
    let equal_to_value = || arguments.number("value").map(|count| vec![Limit::Compare(Equal, count)]);
    let typed = |names: &[String]| {
        Ok(Rule::Layout(LayoutRule::Type { column: column()?, types: backend_types::named(names)? }))
    };
    let named = |key, matching| {
        let names = arguments.literals(key)?.into_iter().map(|name| name.text.clone()).collect();
        Ok(Rule::Layout(LayoutRule::Names { names, matching }))
    };
    let rule: Translated<Rule> = match expectation.kind.trim_start_matches("expect_") {
        "column_to_exist" => Ok(match arguments.count("column_index")? {
            Some(index) => Rule::Layout(LayoutRule::Position { column: column()?, position: index.saturating_add(1) }),
            None => Rule::ColumnExists(column()?),
        }),
        "column_values_to_be_of_type" | "column_type_to_be" => typed(&[arguments.text("type_")?.to_owned()]),
        "column_values_to_be_in_type_list" if arguments.get("type_list").is_none() => {
            return expectation.of_any_values();
        }
        "column_values_to_be_in_type_list" => typed(&arguments.texts("type_list")?),
        "table_columns_to_match_ordered_list" => named("column_list", NameMatch::InOrder),
        "table_columns_to_match_set" => {
            let is_null = arguments.values.get("exact_match").is_some_and(|flag| flag.is_null());
            let is_exact = arguments.flag("exact_match", !(is_null && expectation.is_old))?;
            named("column_set", if is_exact { NameMatch::AnyOrder } else { NameMatch::Include })
        }
        "table_column_count_to_equal" => Ok(Rule::Layout(LayoutRule::Count(equal_to_value()?))),
        "table_column_count_to_be_between" => {
            Ok(Rule::Layout(LayoutRule::Count(Bounds::read(expectation)?.limits_of_count()?)))
        }
        "table_row_count_to_equal" => Ok(Rule::metric(Measure::Rows, equal_to_value()?)),
        "table_row_count_to_be_between" => {
            Ok(Rule::metric(Measure::Rows, Bounds::read(expectation)?.limits_of_count()?))
        }
        "table_row_count_to_equal_other_table" | "query_results_to_match_comparison" => {
            unsupported("the expectation needs a second table")
        }
        "unexpected_rows_expectation" => {
            let query =
                SqlQuery::counting_rows_of(&arguments.text("unexpected_rows_query")?.replace("{batch}", TABLE))?;
            let (measure, filter) = query.into_measure();
            let rule = Rule::metric(measure, vec![Limit::exactly_zero()]);
            return Ok(Some(Translation { rule, units: filter.map(|filter| filter.text), wording: None }));
        }
        _ => return Ok(None),
    };
    Ok(Some(rule?.into()))
}

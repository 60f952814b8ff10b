//! The tests of `dbt_expectations` on a model's columns and their types.

use crate::dialect::dbt::test::{Test, Translation, limits};
use crate::dialect::shared::arguments::{Translated, required};
use crate::dialect::shared::{Table, backend_types};
use crate::model::Comparison::Equal;
use crate::model::rules::layout::{LayoutRule, NameMatch};
use crate::model::{Limit, Rule};

pub fn translate(name: &str, test: &Test, _: &Table) -> Translated<Option<Translation>> {
    let (arguments, column) = (&test.arguments, || test.column().map(str::to_owned));
    let named = |matching| {
        arguments.ignore(&["transform"]);
        arguments.texts("column_list").map(|names| LayoutRule::Names { names, matching })
    };
    // A file seldom keeps the warehouse's widths, so they do not count, as in a model's contract.
    let typed = |names: &[String]| {
        let types = backend_types::in_any_width(backend_types::named(names)?);
        Translated::Ok(LayoutRule::Type { column: column()?, types })
    };
    let rule = match name {
        "column_to_exist" => {
            arguments.ignore(&["transform"]);
            match arguments.count("column_index")?.filter(|position| *position > 0) {
                Some(position) => LayoutRule::Position { column: column()?, position },
                None => return Ok(Some(Rule::ColumnExists(column()?).into())),
            }
        }
        "column_values_to_be_of_type" => typed(&[arguments.text("column_type")?.to_uppercase()])?,
        "column_values_to_be_in_type_list" => {
            typed(&arguments.texts("column_type_list")?.iter().map(|name| name.to_uppercase()).collect::<Vec<_>>())?
        }
        "table_columns_to_match_ordered_list" => named(NameMatch::InOrder)?,
        "table_columns_to_match_set" => named(NameMatch::AnyOrder)?,
        "table_columns_to_contain_set" => named(NameMatch::Include)?,
        "table_columns_to_not_contain_set" => named(NameMatch::Exclude)?,
        "table_column_count_to_equal" => LayoutRule::Count(vec![Limit::Compare(Equal, arguments.number("value")?)]),
        "table_column_count_to_be_between" => {
            LayoutRule::Count(required("a numeric bound", limits(&test.bounds(true)?))?)
        }
        _ => return Ok(None),
    };
    Ok(Some(Rule::Layout(rule).into()))
}

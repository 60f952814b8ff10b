//! The generic tests of the package `dbt_expectations`. They have the names of Great Expectations, and SQL's meanings.

mod aggregates;
mod rows;
mod table;

use super::test::{Test, Translation};
use crate::dialect::shared::Table;
use crate::dialect::shared::arguments::{Translated, unsupported};

/// Returns `None` for a test that Sluice does not know.
pub fn translate(name: &str, test: &Test, table: &Table) -> Translated<Option<Translation>> {
    if name.contains("other_table") || test.arguments.values.contains_key("compare_model") {
        return unsupported("the test compares two models");
    }
    let name = name.trim_start_matches("expect_");
    let families = [rows::translate, aggregates::translate, table::translate];
    families.iter().find_map(|family| family(name, test, table).transpose()).transpose()
}

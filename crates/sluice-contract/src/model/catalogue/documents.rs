//! Methods for records and nested values, in which a key can be absent and a value of any type.

use std::sync::Arc;

use super::rows::subset;
use super::{Lowered, METHOD_DEFAULTS, Method, NULLS_FOLLOW_NA_PASS, by_na_pass, per_column};
use crate::model::document::field::Mapping;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{CellTest, NullPolicy, Rule};

pub const METHODS: &[Method] = &[
    Method {
        name: "col_vals_present",
        summary: "The record has the key.",
        required: &["columns"],
        nulls: "Pass.",
        dimension: "completeness",
        example: ("columns: price", 0),
        lower: |_| {
            per_column(|column| {
                Rule::cell(column, CellTest::Always, NullPolicy { absent: false, ..NullPolicy::all(true) })
            })
        },
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_vals_conform",
        summary: "The value conforms to a JSON Schema.",
        required: &["columns", "schema"],
        optional: &["lax", "na_pass", "absent_pass"],
        nulls: NULLS_FOLLOW_NA_PASS,
        example: ("columns: bid, schema: {anyOf: [{maximum: 10}, {minimum: 30}]}", 1),
        lower: |arguments| by_na_pass(arguments, schema(arguments).map(CellTest::Conforms)),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "rows_conform",
        summary: "The row, as a JSON object, conforms to a JSON Schema.",
        required: &["schema"],
        optional: &["columns_subset", "lax"],
        nulls: "The schema decides. A table's row passes if it does with its nulls or without them.",
        dimension: "consistency",
        example: ("schema: {required: [ccy], properties: {ccy: {type: string}}}", 1),
        lower: |arguments| {
            let (columns, schema) = (subset(arguments), schema(arguments));
            Some(Lowered::Once(Rule::Record(columns?, Arc::new(schema?))))
        },
    },
    Method {
        name: "rows_have_only",
        summary: "The row has no key, or in a table no value, outside these columns.",
        required: &["columns_subset"],
        nulls: "Fail under another key of a record, and pass in another column of a table.",
        example: ("columns_subset: [id, price, bid, day]", 3),
        lower: |arguments| Some(Lowered::Once(Rule::OnlyColumns(arguments.require("columns_subset")?.names()?))),
        ..METHOD_DEFAULTS
    },
];

fn schema(arguments: &Mapping) -> Option<JsonSchema> {
    let is_lax = arguments.flag("lax", false);
    JsonSchema::read(&arguments.require("schema")?, is_lax)
}

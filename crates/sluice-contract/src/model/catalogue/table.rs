//! Methods about a batch's shape: its columns and how many rows and nulls it has.

use super::aggregates::tolerance;
use super::{Lowered, METHOD_DEFAULTS, Method, NULLS_IRRELEVANT, per_column};
use crate::model::document::field::{Field, Mapping, all};
use crate::model::rules::layout::{LayoutRule, NameMatch};
use crate::model::values::type_name::POLARS_NAMES;
use crate::model::{Aggregate, ColumnType, Rule, SchemaMatch, SchemaRule, nearest_f64};

pub const METHODS: &[Method] = &[
    Method {
        name: "col_exists",
        summary: "The batch has the column.",
        required: &["columns"],
        optional: &["position"],
        nulls: NULLS_IRRELEVANT,
        example: ("columns: venue", 1),
        lower: existence,
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_names",
        summary: "The batch's columns match a list of names.",
        required: &["names", "match"],
        nulls: NULLS_IRRELEVANT,
        example: ("names: [ssn, price], match: exclude", 1),
        lower: names,
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_type",
        summary: "The column has one of these types. A text format has no widths, and any CSV column counts as text.",
        required: &["columns", "types"],
        nulls: NULLS_IRRELEVANT,
        example: ("columns: price, types: [Int32, Int64]", 1),
        lower: types,
        ..METHOD_DEFAULTS
    },
    Method {
        name: "row_count_match",
        summary: "There are this many rows.",
        required: &["count"],
        optional: &["tol", "inverse"],
        nulls: NULLS_IRRELEVANT,
        dimension: "volume",
        example: ("count: 5, tol: 1", 0),
        lower: row_count,
    },
    Method {
        name: "col_count_match",
        summary: "There are this many columns.",
        required: &["count"],
        optional: &["inverse"],
        nulls: NULLS_IRRELEVANT,
        dimension: "volume",
        example: ("count: 5", 0),
        lower: column_count,
    },
    Method {
        name: "col_pct_null",
        summary: "The share of nulls is `p`, which is no ceiling.",
        required: &["columns", "p"],
        optional: &["tol"],
        nulls: "Are counted.",
        dimension: "completeness",
        example: ("columns: price, p: 0.25", 0),
        lower: null_share,
    },
    Method {
        name: "col_schema_match",
        summary: "The columns fit a schema.",
        required: &["schema"],
        optional: &SchemaMatch::FLAGS,
        nulls: NULLS_IRRELEVANT,
        example: ("schema: {id: Int64, day: Date}, complete: false", 0),
        lower: schema,
        ..METHOD_DEFAULTS
    },
];

fn existence(arguments: &Mapping) -> Option<Lowered> {
    let Some(field) = arguments.get("position") else { return per_column(Rule::ColumnExists) };
    let position = field.positive().and(field.count())?;
    per_column(move |column| Rule::Layout(LayoutRule::Position { column, position }))
}

fn names(arguments: &Mapping) -> Option<Lowered> {
    let matching = arguments.require("match").and_then(|field| field.choice(&NameMatch::NAMED));
    let names = arguments.require("names")?.names()?;
    Some(Lowered::Once(Rule::Layout(LayoutRule::Names { names, matching: matching? })))
}

fn types(arguments: &Mapping) -> Option<Lowered> {
    let named = |item: &Field| {
        let name = item.text()?;
        let unknown = || item.error(format!("`{name}` is not a type")).suggest_among(name, &POLARS_NAMES);
        ColumnType::named(name).or_else(|| item.refuse(unknown()))
    };
    let types = all(arguments.require("types")?.one_or_many().iter().map(named))?;
    per_column(move |column| Rule::Layout(LayoutRule::Type { column, types: types.clone() }))
}

fn row_count(arguments: &Mapping) -> Option<Lowered> {
    let (tolerance, inverse) = (tolerance(arguments), arguments.flag("inverse", false));
    let count = arguments.require("count")?.count()?;
    Some(Lowered::Once(Rule::Aggregate(Aggregate::RowCount { count, tolerance, inverse })))
}

fn column_count(arguments: &Mapping) -> Option<Lowered> {
    let inverse = arguments.flag("inverse", false);
    Some(Lowered::Once(Rule::ColumnCount { count: arguments.require("count")?.count()?, inverse }))
}

fn null_share(arguments: &Mapping) -> Option<Lowered> {
    let tolerance = tolerance(arguments);
    let field = arguments.require("p")?;
    let share = nearest_f64(field.non_negative()?);
    if share > 1.0 {
        field.report(
            field.warning("`p` is a fraction, so no batch can match a value above 1").suggest("write 0.05 for 5%"),
        );
    }
    per_column(move |column| Rule::Aggregate(Aggregate::NullShare { column, share, tolerance: tolerance.clone() }))
}

fn schema(arguments: &Mapping) -> Option<Lowered> {
    let matching = SchemaMatch::read(Some(arguments));
    let written = arguments.require("schema")?;
    // Pointblank's validation plans list the columns under a key of their own.
    let wrapped = written.is_mapping().then(|| written.mapping()).flatten().filter(|keys| keys.fields().count() == 1);
    let listed = wrapped
        .and_then(|keys| keys.get("columns"))
        .filter(|columns| columns.is_mapping() || columns.one_or_many().iter().any(|column| column.is_list()));
    Some(Lowered::Once(Rule::Schema(SchemaRule::read(&listed.unwrap_or(written), matching)?)))
}

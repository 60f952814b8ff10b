//! Methods that look at each value alone: nulls, sets, patterns, formats and lengths.

use regex::Regex;

use super::{Lowered, METHOD_DEFAULTS, Method, NULLS_FOLLOW_NA_PASS, by_na_pass, each_cell};
use crate::model::document::field::{Field, Mapping, all};
use crate::model::rules::json_schema::JsonSchema;
use crate::model::rules::text::TextTest;
use crate::model::spec::{self, Spec, SpecError};
use crate::model::values::strptime::Strptime;
use crate::model::{CellTest, Literal};

const NA_PASS_DEFAULTS: Method =
    Method { optional: &["na_pass", "absent_pass"], nulls: NULLS_FOLLOW_NA_PASS, ..METHOD_DEFAULTS };

pub const METHODS: &[Method] = &[
    Method {
        name: "col_vals_in_set",
        summary: "The value is a member.",
        required: &["columns", "set"],
        optional: &["absent_pass"],
        nulls: "Fail, unless the set holds `null`.",
        example: ("columns: ccy, set: [EUR, USD]", 2),
        lower: in_set,
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_vals_not_in_set",
        summary: "The value is no member.",
        required: &["columns", "set"],
        example: ("columns: ccy, set: [eur], na_pass: true", 1),
        lower: not_in_set,
        ..NA_PASS_DEFAULTS
    },
    Method {
        name: "col_vals_null",
        summary: "The value is null.",
        required: &["columns"],
        nulls: "Pass.",
        dimension: "completeness",
        example: ("columns: price", 3),
        lower: |arguments| each_cell(arguments, Some(CellTest::Never), true),
        ..METHOD_DEFAULTS
    },
    Method {
        name: "col_vals_not_null",
        summary: "The value is not null.",
        required: &["columns"],
        optional: &["absent_pass"],
        nulls: "Fail.",
        dimension: "completeness",
        example: ("columns: price", 1),
        lower: |arguments| each_cell(arguments, Some(CellTest::Always), false),
    },
    Method {
        name: "col_vals_regex",
        summary: "The text holds a match, anywhere unless the pattern is anchored.",
        required: &["columns", "pattern"],
        optional: &["inverse", "na_pass", "absent_pass"],
        example: ("columns: ccy, pattern: '^[A-Z]{3}$'", 2),
        lower: pattern,
        ..NA_PASS_DEFAULTS
    },
    Method {
        name: "col_vals_patterns",
        summary: "The text matches one of the patterns, or all. With `inverse`, a pattern must not match.",
        required: &["columns", "patterns"],
        optional: &["all", "inverse", "na_pass", "absent_pass"],
        example: ("columns: ccy, patterns: ['^(?!USD)', '^[A-Z]'], all: true, na_pass: true", 2),
        lower: |arguments| by_na_pass(arguments, patterns(arguments).map(CellTest::Text)),
        ..NA_PASS_DEFAULTS
    },
    Method {
        name: "col_vals_strptime",
        summary: "Python's `strptime` reads the text with this format.",
        required: &["columns", "format"],
        example: ("columns: day, format: '%Y-%d-%m'", 4),
        lower: |arguments| by_na_pass(arguments, strptime(arguments).map(CellTest::Text)),
        ..NA_PASS_DEFAULTS
    },
    Method {
        name: "col_vals_json",
        summary: "The text is JSON, and conforms to the schema if there is one. Without one, `NaN` counts as JSON.",
        required: &["columns"],
        optional: &["schema", "na_pass", "absent_pass"],
        example: ("columns: bid, schema: {maximum: 30}", 1),
        lower: |arguments| by_na_pass(arguments, json(arguments).map(CellTest::Text)),
        ..NA_PASS_DEFAULTS
    },
    Method {
        name: "col_vals_within_spec",
        summary: "The text has a named format.",
        required: &["columns", "spec"],
        example: ("columns: day, spec: iso_date", 0),
        lower: |arguments| by_na_pass(arguments, arguments.require("spec").and_then(|field| format(&field))),
        ..NA_PASS_DEFAULTS
    },
    Method {
        name: "col_vals_str_len",
        summary: "The text has that many code points.",
        required: &["columns"],
        optional: &["min_val", "max_val", "na_pass", "absent_pass"],
        example: ("columns: ccy, max_val: 3", 1),
        lower: |arguments| by_na_pass(arguments, length(arguments)),
        ..NA_PASS_DEFAULTS
    },
    Method {
        name: "col_vals_multiple_of",
        summary: "The number, as it is written, is a multiple of `value`.",
        required: &["columns", "value"],
        example: ("columns: price, value: 0.5, na_pass: true", 1),
        lower: |arguments| {
            by_na_pass(
                arguments,
                arguments.require("value").and_then(|field| field.positive()).cloned().map(CellTest::MultipleOf),
            )
        },
        ..NA_PASS_DEFAULTS
    },
];

fn in_set(arguments: &Mapping) -> Option<Lowered> {
    let (nulls, set): (Vec<_>, _) = members(arguments, true)?.into_iter().partition(Literal::is_null);
    each_cell(arguments, Some(CellTest::Member { set, inside: true }), !nulls.is_empty())
}

fn not_in_set(arguments: &Mapping) -> Option<Lowered> {
    by_na_pass(arguments, members(arguments, false).map(|set| CellTest::Member { set, inside: false }))
}

fn members(arguments: &Mapping, may_hold_null: bool) -> Option<Vec<Literal>> {
    let member = |item: &Field| match item.literal() {
        Some(literal) if literal.is_null() && !may_hold_null => {
            item.refuse(item.error("this set cannot hold null").suggest("nulls fail already, unless `na_pass` is true"))
        }
        Some(literal) => Some(literal.clone()),
        None => item.refuse(item.expected("a list of plain values")),
    };
    all(arguments.require("set")?.list()?.iter().map(member))
}

fn pattern(arguments: &Mapping) -> Option<Lowered> {
    let found = !arguments.flag("inverse", false);
    let regex = arguments.require("pattern").and_then(|field| read_regex(&field, field.spelling()?));
    by_na_pass(arguments, regex.map(|regex| CellTest::Pattern { regex, found }))
}

fn patterns(arguments: &Mapping) -> Option<TextTest> {
    let (field, found) = (arguments.require("patterns")?, !arguments.flag("inverse", false));
    let listed = Some(field.names()?).filter(|listed| !listed.is_empty());
    let listed = listed.or_else(|| field.refuse(field.error("`patterns` is empty")))?;
    let test = TextTest::of_patterns(&listed, found, arguments.flag("all", false));
    test.map_err(|problem| field.report(field.error(problem))).ok()
}

fn strptime(arguments: &Mapping) -> Option<TextTest> {
    let field = arguments.require("format")?;
    Strptime::new(field.text()?).map(TextTest::Strptime).map_err(|problem| field.report(field.error(problem))).ok()
}

fn json(arguments: &Mapping) -> Option<TextTest> {
    let Some(field) = arguments.get("schema") else { return Some(TextTest::Json(None)) };
    Some(TextTest::Json(Some(JsonSchema::read(&field, false)?)))
}

/// Compiles `pattern`, which was derived from `field`, and reports a syntax error at that field.
pub fn read_regex(field: &Field, pattern: &str) -> Option<Regex> {
    let malformed = |error: regex::Error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let malformed = field.error(format!("the pattern is malformed: {cause}"));
        field.report(malformed.suggest("use the syntax of Rust's regex crate, in single quotes"));
    };
    Regex::new(pattern).map_err(malformed).ok()
}

fn format(field: &Field) -> Option<CellTest> {
    let name = field.text()?;
    let problem = match Spec::parse(name) {
        Ok(spec) => {
            if let Some(country) = spec.unknown_postal_country() {
                let lax = field
                    .warning(format!("no postal code layout is known for `{country}`, so any letters and digits pass"));
                field.report(lax.suggest("check the ISO country code, or use col_vals_regex"));
            }
            return Some(CellTest::Format(spec));
        }
        Err(SpecError::Unknown) => field.error(format!("`{name}` is not a format")).suggest_among(name, &spec::NAMES),
        Err(SpecError::NeedsCountry) => {
            field.error("a postal code needs a country").suggest("write \"postal_code[US]\"")
        }
        Err(SpecError::TakesNoCountry) => field.error("this format takes no country").suggest("leave the brackets out"),
    };
    field.refuse(problem)
}

fn length(arguments: &Mapping) -> Option<CellTest> {
    let step = &arguments.field;
    let [min, max] = ["min_val", "max_val"].map(|name| arguments.get(name).map(|field| field.count()));
    match (min, max) {
        (None, None) => {
            step.refuse(step.key_error("`col_vals_str_len` needs a bound").suggest("add `min_val` or `max_val`"))
        }
        (Some(Some(min)), Some(Some(max))) if min > max => {
            step.refuse(step.key_error("`min_val` is above `max_val`").suggest("swap them"))
        }
        _ => Some(CellTest::Length { min: min.flatten(), max: max.flatten() }),
    }
}

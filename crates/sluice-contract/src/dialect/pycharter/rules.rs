//! Lowers PyCharter's 17 validation rules. Each applies only to values of some types, and passes all other values.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::dialect::shared::values::builtin_pattern;
use crate::dialect::shared::{Table, keywords};
use crate::model::Comparison::{AtLeast, AtMost, Greater};
use crate::model::catalogue::read_regex;
use crate::model::document::field::Field;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{CellTest, ColumnType, Columns, Literal, NullPolicy, Operand, Rule, literal_fits_type};

#[rustfmt::skip]
pub const NAMES: [&str; 17] = [
    "min_length", "max_length", "only_allow", "only_allow_if", "greater_than_or_equal_to", "less_than_or_equal_to",
    "between", "is_positive", "non_empty_string", "no_capital_characters", "no_special_characters", "is_alphanumeric",
    "is_numeric_string", "matches_regex", "is_email", "is_url", "is_unique",
];

pub struct Arguments<'a> {
    /// The arguments as written: a mapping, a bare value for the only argument, or `None`.
    pub written: Option<Field<'a>>,
    /// The field that names the rule, at which problems are reported.
    pub at: Field<'a>,
}

impl<'a> Arguments<'a> {
    pub fn named(&self, name: &str) -> Option<Field<'a>> {
        let arguments = self.written.as_ref().filter(|field| field.is_mapping())?.mapping()?;
        arguments
            .written(name)
            .or_else(|| arguments.get("condition").filter(Field::is_mapping)?.mapping()?.written(name))
    }

    fn require(&self, name: &str) -> Option<Field<'a>> {
        self.named(name).or_else(|| {
            self.at.refuse(
                self.at.key_error(format!("the rule needs `{name}`")).suggest(format!("add `{name}` with a value")),
            )
        })
    }

    /// Finds the argument of a one-argument rule, which may be a bare value, or be under `value` or `name`.
    fn single(&self, name: &str) -> Option<Field<'a>> {
        let bare = self.written.clone().filter(|field| !field.is_mapping() && !field.node.is_null());
        bare.or_else(|| self.named("value")).or_else(|| self.named(name))
    }

    fn require_single(&self, name: &str) -> Option<Field<'a>> {
        self.single(name).or_else(|| self.require(name))
    }

    fn refuse_unknown(&self, rule: &str) {
        let own: &[&str] = match rule {
            "only_allow" => &["allowed_values", "value"],
            "only_allow_if" => &["condition", "condition_field", "condition_value", "allowed_values"],
            "between" => &["min_value", "max_value"],
            "matches_regex" => &["pattern", "value"],
            _ if rule.ends_with("_length") || rule.ends_with("_equal_to") || rule == "is_positive" => {
                &["threshold", "value"]
            }
            _ => &[],
        };
        let arguments = self.written.as_ref().filter(|field| field.is_mapping()).and_then(Field::mapping);
        arguments.iter().for_each(|arguments| {
            arguments.refuse_unknown("argument", &[own, &["severity", "description", "message"]].concat())
        });
    }
}

fn operand(field: Option<Field>) -> Option<Operand> {
    Some(Operand::Value(Literal::of_number(field?.number()?)))
}

/// Lowers the validation rule `name`. Quality rules set `absent_is_null`, since they read an absent key as null.
pub fn lower(name: &str, column: &str, arguments: &Arguments, absent_is_null: bool, table: &Table) -> Option<Rule> {
    let at = &arguments.at;
    if !NAMES.contains(&name) {
        return at.refuse(at.key_error(format!("`{name}` is not a validation rule")).suggest_among(name, &NAMES));
    }
    arguments.refuse_unknown(name);
    arguments.written.iter().for_each(Field::mark_used);
    let kind = table.kind(column).filter(|kind| **kind != ColumnType::Json);
    let test = match name {
        "only_allow" => return only_allow(column, kind, &arguments.require_single("allowed_values")?, absent_is_null),
        "only_allow_if" => return only_allow_if(column, arguments, absent_is_null),
        "is_unique" => CellTest::Conforms(JsonSchema::new(json!({"uniqueItems": true}), false).ok()?),
        _ => plain_test(name, arguments)?,
    };
    let is_for_numbers = matches!(test, CellTest::Compare(..) | CellTest::Range { .. });
    let applies =
        |kind: &ColumnType| name != "is_unique" && if is_for_numbers { kind.is_numeric() } else { kind.is_text() };
    let test = match kind {
        Some(kind) if applies(kind) => test,
        Some(kind) => {
            return at.refuse(at.key_warning(format!(
                "`{name}` passes every value of `{column}`, which is {kind}, so no check is created"
            )));
        }
        None => {
            let mut schema = keywords::from_cell_test(&test)
                .or_else(|| at.refuse(at.key_error("the number has too many digits")))?;
            for (length, counts) in
                [("minLength", ["minItems", "minProperties"]), ("maxLength", ["maxItems", "maxProperties"])]
            {
                if let Some(bound) = schema.get(length).cloned() {
                    counts.into_iter().for_each(|count| schema[count] = bound.clone());
                }
            }
            CellTest::Conforms(compile(schema, at)?)
        }
    };
    Some(Rule::cell(column, test, NullPolicy::VALUES_ONLY))
}

fn plain_test(name: &str, arguments: &Arguments) -> Option<CellTest> {
    Some(match name {
        "min_length" => CellTest::Length { min: Some(arguments.require_single("threshold")?.count()?), max: None },
        "max_length" => CellTest::Length { min: None, max: Some(arguments.require_single("threshold")?.count()?) },
        "greater_than_or_equal_to" => CellTest::Compare(AtLeast, operand(arguments.require_single("threshold"))?),
        "less_than_or_equal_to" => CellTest::Compare(AtMost, operand(arguments.require_single("threshold"))?),
        "is_positive" => match arguments.single("threshold").filter(|field| !field.node.is_null()) {
            None => CellTest::Compare(Greater, Operand::Value(Literal::of_number(&0.into()))),
            threshold => CellTest::Compare(Greater, operand(threshold)?),
        },
        "between" => {
            let [left, right] = ["min_value", "max_value"].map(|end| operand(arguments.require(end)));
            CellTest::Range { left: left?, right: right?, inclusive: [true; 2], inside: true }
        }
        "matches_regex" => anchored_pattern(&arguments.require_single("pattern")?)?,
        "non_empty_string" => builtin_pattern(r"\S"),
        "no_capital_characters" => builtin_pattern(r"^\P{Uppercase}*$"),
        "no_special_characters" => builtin_pattern(r"^[a-zA-Z0-9\s]*$"),
        "is_alphanumeric" => builtin_pattern(r"^[\p{L}\p{N}]+$"),
        "is_numeric_string" => builtin_pattern(r"^-?\d+(\.\d+)?$"),
        "is_email" => builtin_pattern(r"^[a-zA-Z0-9._%+-]+@[a-zA-Z0-9.-]+\.[a-zA-Z]{2,}$"),
        _ => builtin_pattern(r"^https?://[^\s/$.?#].[^\s]*$"),
    })
}

/// Compiles a pattern anchored at the start of the value.
/// Python's look-around and back-references need the slower engine.
fn anchored_pattern(field: &Field) -> Option<CellTest> {
    let pattern = format!("^(?:{})", field.spelling()?.replace(r"\Z", "$"));
    let fancy = || JsonSchema::new(json!({"pattern": pattern}), false).ok().map(CellTest::Conforms);
    let plain = || read_regex(field, &pattern).map(|regex| CellTest::Pattern { regex, found: true });
    if regex::Regex::new(&pattern).is_ok() { plain() } else { fancy().or_else(plain) }
}

fn compile(schema: Value, at: &Field) -> Option<JsonSchema> {
    JsonSchema::new(schema, false)
        .map_err(|cause| at.report(at.key_error(format!("the rule is unusable: {cause}"))))
        .ok()
}

fn listed(field: &Field) -> Option<Vec<Value>> {
    Some(field.list()?.iter().map(|member| member.node.to_plain_json()).collect())
}

fn only_allow(column: &str, kind: Option<&ColumnType>, field: &Field, absent_is_null: bool) -> Option<Rule> {
    let allowed = listed(field)?;
    let null = allowed.contains(&Value::Null);
    let test = match kind {
        Some(kind) => {
            let members = field.one_or_many().into_iter().filter_map(|member| member.literal());
            CellTest::Member {
                set: members.filter(|member| literal_fits_type(member, kind)).cloned().collect(),
                inside: true,
            }
        }
        None => CellTest::Conforms(compile(json!({"enum": allowed}), field)?),
    };
    Some(Rule::cell(column, test, NullPolicy { null, absent: null || !absent_is_null, nan: false }))
}

fn only_allow_if(column: &str, arguments: &Arguments, absent_is_null: bool) -> Option<Rule> {
    let [other, value, allowed] =
        ["condition_field", "condition_value", "allowed_values"].map(|name| arguments.require(name));
    let (other, value, allowed) =
        (super::field_name_in_value(&other?)?, value?.node.to_plain_json(), listed(&allowed?)?);
    let required = |name: &str, is_required: bool| if is_required { json!([name]) } else { json!([]) };
    let schema = json!({
        "if": {"required": required(&other, !value.is_null()), "properties": {&other: {"const": value}}},
        "then": {"required": required(column, absent_is_null && !allowed.contains(&Value::Null)), "properties": {column: {"enum": allowed}}},
    });
    Some(Rule::Record(Columns::Named(vec![column.to_owned(), other]), Arc::new(compile(schema, &arguments.at)?)))
}

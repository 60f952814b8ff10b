//! Reads Invaract contracts, which describe a transformation. Each of its inputs and outputs is a dataset.

mod constraints;
mod csv;
mod fields;
mod storage;
mod types;

use std::sync::Arc;

use super::shared::{Identity, Table, unused};
use crate::model::document::field::{Field, Mapping};
use crate::model::{Contract, Dataset, Direction, JsonMap, SchemaMatch, closest};

pub use types::spark_type;

const KEYS: [&str; 8] = ["id", "version", "status", "inputs", "outputs", "rules", "extensions", "customRuleTypes"];
/// Invaract contracts often borrow these descriptive keys from ODCS.
const ODCS_DOCUMENTATION: &str = "id kind tags team roles owner price businessName physicalType logicalType examples \
    criticalDataElement customProperties authoritativeDefinitions comment";
#[rustfmt::skip]
const PLAN_RULES: [&str; 7] = [
    "merge_condition", "allowed_update_columns", "required_group_by", "required_join_columns", "required_filter_columns",
    "forbid_unconditional_delete", "forbid_cross_join",
];

pub fn read(document: &Mapping, identity: Identity) -> Option<Contract> {
    warn_of_misspelt_keys(document);
    let (name, version) =
        (identity.required_name(document, "id"), identity.version(document, document.require("version")));
    lint_identity(document);
    let [inputs, outputs] = ["inputs", "outputs"].map(|side| mappings(document, side));
    if outputs.is_empty() {
        document.field.report(
            document.field.key_error("the contract has no outputs").suggest("list at least one under `outputs`"),
        );
    }
    [&inputs, &outputs].into_iter().for_each(|side| refuse_repeated_names(side));
    storage::lint_outputs(&inputs, &outputs);
    lint_rules(document);

    let is_an_output = |name: &str| outputs.iter().any(|output| output.spelled("name").as_deref() == Some(name));
    let sides = inputs
        .iter()
        .map(|input| (input, Direction::Source))
        .chain(outputs.iter().map(|output| (output, Direction::Target)));
    let datasets = sides.filter_map(|(keys, direction)| {
        let name = required_text(keys, "name").unwrap_or_default();
        let qualified = format!("{}.{name}", keys.field.name);
        // A job may write the dataset that it reads. The unqualified name then refers to the output.
        let is_shadowed = direction == Direction::Source && is_an_output(name);
        dataset(keys, if is_shadowed { (qualified, None) } else { (name.to_owned(), Some(qualified)) }, direction)
    });
    let mut datasets: Vec<_> = datasets.collect();
    for field in document.fields().filter(|field| !matches!(field.name, "inputs" | "outputs")) {
        field.mark_used();
        if !KEYS.contains(&field.name) {
            unused::report_if_it_states_a_rule(&field, &mut datasets);
        }
    }

    let mut extensions: JsonMap = document
        .fields()
        .filter(|field| !KEYS.contains(&field.name))
        .map(|field| (field.name.to_owned(), field.node.to_json()))
        .collect();
    extensions.extend(
        inner(document, "extensions")
            .iter()
            .flat_map(Mapping::fields)
            .map(|field| (field.name.to_owned(), field.node.to_json())),
    );
    let mut governance = JsonMap::from_iter([(
        "status".to_owned(),
        document.spelled("status").unwrap_or_else(|| "active".to_owned()).into(),
    )]);
    governance.extend(document.json_of(&["rules", "customRuleTypes"]));
    let text = |key: &str| extensions.get(key)?.as_str().map(str::to_owned);
    let (owner, description) = (text("owner"), text("description"));
    // A duplicate name has already been reported at its own position, so return no contract after any error.
    let contract =
        Contract { name, version, owner, description, datasets, governance, extensions, ..Contract::default() };
    (!document.field.has_errors()).then_some(contract)
}

fn dataset(keys: &Mapping, (name, alias): (String, Option<String>), direction: Direction) -> Option<Arc<Dataset>> {
    keys.documentation(ODCS_DOCUMENTATION);
    // These keys can be checked only by verifying the job, and not by validating a batch.
    keys.documentation("catalog derivedFrom");
    let mut table = Table::new(name, &keys.field);
    (table.dataset.alias, table.dataset.direction, table.dataset.description) =
        (alias, Some(direction), keys.spelled("description"));
    let schema = inner(keys, "schema");
    let listed = schema
        .as_ref()
        .filter(|schema| schema.require("fields").is_some())
        .map(|schema| mappings(schema, "fields"))
        .unwrap_or_default();
    if listed.is_empty() && schema.is_none_or(|schema| schema.get("fields").is_some()) {
        keys.field.report(
            keys.field
                .key_error("the dataset has no fields, so there is nothing to check")
                .suggest("list them under `schema.fields`"),
        );
    }
    fields::read_all(&listed, None, &mut table);
    read_odcs_quality(keys, None, &mut table);
    table.dataset.storage = storage::read(keys, &listed);
    inner(keys, "csv").iter().for_each(|options| csv::read(options, &mut table));
    Some(table.finish(SchemaMatch { exact_widths: true, ..SchemaMatch::OPEN }))
}

fn lint_identity(document: &Mapping) {
    let is_plain = |id: &str| {
        id.starts_with(|c: char| c.is_ascii_alphabetic())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    if let Some(field) = document.get("id").filter(|id| !is_plain(id.node.spelling())) {
        field.report(
            field.warning("the id should start with a letter, and hold only letters, digits, `_`, `.` and `-`"),
        );
    }
    let Some(field) = document.get("version") else { return };
    let numbers: Vec<_> = field.node.spelling().split('.').collect();
    if !(2..=3).contains(&numbers.len())
        || numbers.iter().any(|number| number.is_empty() || !number.bytes().all(|digit| digit.is_ascii_digit()))
    {
        field.report(field.expected("MAJOR.MINOR or MAJOR.MINOR.PATCH").suggest("write \"1.0.0\""));
    } else if field
        .literal()
        .is_some_and(|literal| literal.number().is_some() && numbers[1].len() > 1 && literal.text.ends_with('0'))
    {
        field.report(
            field.warning("Invaract reads this as a number, and drops its last zero").suggest("put it in quotes"),
        );
    }
}

/// Lints `rules` and `customRuleTypes`. They constrain a job's query plan and not a batch, so they add no checks.
fn lint_rules(document: &Mapping) {
    for rule in mappings(document, "rules") {
        let needs_columns = required_text(&rule, "type").is_some_and(|kind| PLAN_RULES[..5].contains(&kind));
        if let Some(field) = needs_columns
            .then(|| rule.require("columns"))
            .flatten()
            .filter(|field| texts(field).is_some_and(|names| names.is_empty()))
        {
            field.report(field.error("`columns` is empty").suggest("list the columns that the rule is about"));
        }
    }
    for class in inner(document, "customRuleTypes").iter().flat_map(Mapping::fields) {
        if class.name.trim().is_empty() || class.spelling().is_some_and(|name| name.trim().is_empty()) {
            class.report(class.key_error("a custom rule type needs a name and a class"));
        } else if PLAN_RULES.contains(&class.name) {
            class.report(class.key_warning(format!("`{}` shadows a built-in rule", class.name)));
        }
    }
}

fn refuse_repeated_names(siblings: &[Mapping]) {
    let mut seen = std::collections::HashSet::new();
    for name in siblings.iter().filter_map(|keys| keys.get("name")).filter(|name| !seen.insert(name.node.spelling())) {
        name.report(
            name.error(format!("the name `{}` is used twice", name.node.spelling())).suggest("rename or remove one"),
        );
    }
}

/// Warns about top-level keys that look misspelt. This is no error, since unknown keys are retained as extensions.
fn warn_of_misspelt_keys(document: &Mapping) {
    for field in document.fields().filter(|field| !KEYS.contains(&field.name) && field.name != "roles") {
        if let Some(meant) = closest(field.name, KEYS) {
            field.report(
                field
                    .key_warning(format!("`{}` has no effect", field.name))
                    .suggest(format!("did you mean `{meant}`?")),
            );
        }
    }
}

/// Reads ODCS `quality` rules, which Invaract ignores but its contracts often include.
fn read_odcs_quality(keys: &Mapping, column: Option<&str>, table: &mut Table) {
    for rule in keys.get("quality").iter().flat_map(Field::one_or_many) {
        if !super::odcs::read_foreign_quality(&rule, column, table) {
            table.add_unenforced_because("quality", column, "the rule does not follow ODCS".to_owned(), &rule);
        }
    }
}

/// Returns the mappings listed under `key`. Like Invaract, it rejects null in place of a list or a mapping.
fn mappings<'a>(keys: &Mapping<'a>, key: &str) -> Vec<Mapping<'a>> {
    keys.written(key).and_then(|field| field.list()).iter().flatten().filter_map(strictly_mapping).collect()
}

fn inner<'a>(keys: &Mapping<'a>, key: &str) -> Option<Mapping<'a>> {
    strictly_mapping(&keys.written(key)?)
}

fn strictly_mapping<'a>(field: &Field<'a>) -> Option<Mapping<'a>> {
    if field.is_mapping() { field.mapping() } else { field.refuse(field.expected("a mapping")) }
}

fn required_text<'a>(keys: &Mapping<'a>, key: &str) -> Option<&'a str> {
    let field = keys.require(key)?;
    Some(field.spelling()?)
        .filter(|text| !text.trim().is_empty())
        .or_else(|| field.refuse(field.error(format!("`{key}` is blank"))))
}

fn texts<'a>(field: &Field<'a>) -> Option<Vec<&'a str>> {
    crate::model::document::field::all(field.list()?.iter().map(Field::text))
}

/// Reads a boolean. The quoted strings "true" and "false" are accepted too, in any letter case.
fn flag(keys: &Mapping, key: &str) -> Option<bool> {
    let field = keys.get(key)?;
    field.node.spelling().to_lowercase().parse().ok().or_else(|| field.boolean())
}

//! Reads the keys of a native contract that describe one dataset.

use indexmap::IndexMap;

use super::steps::Steps;
use crate::model::document::field::{Field, Mapping};
use crate::model::values::path;
use crate::model::{
    Aggregate, Check, Coercion, ColumnMeaning, Dataset, Figure, Lax, Origin, ReadOptions, Rule, SchemaMatch,
    SchemaRule, Thresholds,
};

#[rustfmt::skip]
pub const KEYS: [&str; 11] = [
    "schema", "steps", "thresholds", "columns", "schema_match", "read", "allow_empty", "as_records",
    "violation_sample_limit", "targets", "sla",
];

pub fn read(name: &str, keys: &Mapping, steps: &Steps) -> Dataset {
    let columns = keys.get("columns").and_then(|field| column_meanings(&field)).unwrap_or_default();
    let mut checks: Vec<_> = schema_check(keys, &columns).into_iter().collect();
    let read = keys.get("read").and_then(|field| ReadOptions::read(&field)).unwrap_or_default();
    checks.extend(keys.get("read").iter().flat_map(|field| trailer_checks(field, &read)));
    let (targets, first_step) =
        (keys.inner("targets").map(|targets| super::targets::read(&targets)).unwrap_or_default(), checks.len());
    checks.extend(targets);
    if let Some(list) = keys.get("steps") {
        checks.splice(first_step..first_step, steps.read(&list, Origin::Step, &checks));
    }
    Dataset {
        path: keys.field.path.clone(),
        allow_empty: keys.flag("allow_empty", false),
        records: keys.flag("as_records", false),
        samples: keys.get("violation_sample_limit").and_then(|field| field.count()?.try_into().ok()),
        sla: keys.get("sla").and_then(|field| crate::dialect::terms::sla(&field)),
        columns,
        read,
        thresholds: keys.get("thresholds").and_then(|field| thresholds(&field)).unwrap_or_default(),
        checks,
        ..Dataset::named(name)
    }
}

fn thresholds(field: &Field) -> Option<Thresholds> {
    if !field.is_mapping() {
        return field.refuse(field.expected("a mapping").suggest("write {warning: 1, error: 0.1}"));
    }
    Some(Thresholds::read(field))
}

fn column_meanings(field: &Field) -> Option<IndexMap<String, ColumnMeaning>> {
    let meaning = |column: Field| {
        let keys = column.mapping()?;
        keys.refuse_unknown("key", &["description", "unit", "concept", "sensitive", "optional", "coerce", "lax"]);
        let meaning = ColumnMeaning {
            description: keys.text("description"),
            unit: keys.text("unit"),
            concept: keys.text("concept"),
            sensitive: keys.flag("sensitive", false),
            optional: keys.flag("optional", false),
            coerce: keys.get("coerce").and_then(|field| Coercion::read(&field)),
            lax: keys.get("lax").and_then(|field| field.choice(&Lax::NAMED)),
        };
        Some((column.name.to_owned(), meaning))
    };
    Some(field.mapping()?.fields().filter_map(meaning).collect())
}

fn schema_check(document: &Mapping, meanings: &IndexMap<String, ColumnMeaning>) -> Option<Check> {
    let flags = document.get("schema_match").and_then(|field| field.mapping());
    if let Some(flags) = &flags {
        flags.refuse_unknown("flag", &SchemaMatch::FLAGS);
    }
    let field = document.get("schema")?;
    let mut schema = SchemaRule::read(&field, SchemaMatch::read(flags.as_ref()))?;
    for column in &mut schema.columns {
        column.optional = meanings.get(&column.name).is_some_and(|meaning| meaning.optional);
    }
    fn inside(field: Field) -> Option<Mapping> {
        field.is_mapping().then(|| field.mapping()).flatten()
    }
    let of_read = document.get("read").and_then(inside).and_then(|read| read.get("columns"));
    for described in [document.get("columns"), of_read].into_iter().flatten().filter_map(inside) {
        report_undeclared(&described, &schema);
    }
    let (path, at) = (field.path.clone(), field.key_at());
    Some(Check::plain("schema".to_owned(), "col_schema_match", Rule::Schema(schema), Origin::Schema, path, at))
}

/// Returns a check for each control total that the file's trailer states.
fn trailer_checks(field: &Field, read: &ReadOptions) -> Vec<Check> {
    let check = |figure: &Figure| {
        let id = match figure {
            Figure::Count { plus: 0 } => "trailer:count".to_owned(),
            Figure::Count { plus } => format!("trailer:count+{plus}"),
            Figure::Sum(column) => format!("trailer:sum:{column}"),
        };
        let rule = Rule::Aggregate(Aggregate::Trailer(figure.clone()));
        let check = Check::plain(id, "trailer", rule, Origin::Trailer, field.path.clone(), field.key_at());
        Check { dimension: "completeness".to_owned(), ..check }
    };
    read.trailer.iter().flat_map(|trailer| &trailer.figures).map(check).collect()
}

/// Reports described columns that are not in the schema. A misspelled name would leave a sensitive column unmasked.
fn report_undeclared(described: &Mapping, schema: &SchemaRule) {
    let declared: indexmap::IndexSet<&str> = schema.columns.iter().map(|column| &*column.name).collect();
    let names: Vec<&str> = declared.iter().copied().collect();
    let is_declared =
        |name: &str| declared.contains(name) || path::roots(name).any(|(root, _)| declared.contains(root));
    for column in described.fields().filter(|column| !is_declared(column.name)).take(100) {
        let is_sensitive = column.node.to_json()["sensitive"] == true;
        let message = format!("column `{}` is not in the schema", column.name);
        let unknown = match (schema.matching.complete, is_sensitive) {
            (true, true) => column.key_error(message + ", so nothing would be masked"),
            (true, false) => column.key_warning(message),
            (false, true) if crate::model::closest(column.name, names.iter().copied()).is_some() => {
                column.key_warning(message)
            }
            (false, _) => continue,
        };
        column.report(unknown.suggest_among(column.name, &names));
    }
}

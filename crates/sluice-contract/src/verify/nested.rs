//! Checks the nested fields of an output column against the contract. They are known only from a table definition, or
//! when the column is copied whole.

use super::job::{Column, Origin};
use super::relation::eq_ignore_case;
use super::{Findings, VerifyContext, Violation, ViolationType, types};
use crate::model::values::path;
use crate::model::{ColumnType, Dataset, SchemaColumn};

/// Returns the declared fields within `column`, each with its path relative to the column.
fn fields_within<'d>(dataset: &'d Dataset, column: &str) -> impl Iterator<Item = (&'d SchemaColumn, &'d str)> {
    dataset.schema().into_iter().flat_map(|schema| &schema.columns).filter_map(move |field| {
        path::roots(&field.name).find(|(root, _)| eq_ignore_case(root, column)).map(|(_, rest)| (field, rest))
    })
}

/// Whether `given` promises all that `wanted` does.
fn provides((input, given): (&Dataset, &SchemaColumn), (output, wanted): (&Dataset, &SchemaColumn)) -> bool {
    let is_optional = |dataset: &Dataset, name: &str| dataset.columns.get(name).is_some_and(|meaning| meaning.optional);
    let is_admitted = |kind: &ColumnType| wanted.known_types().any(|wanted| wanted.admits(kind));
    (wanted.known_types().next().is_none() || given.only_type().is_some_and(is_admitted))
        && (is_optional(output, &wanted.name) || !is_optional(input, &given.name))
        && (!output.forbids_nulls_within(&wanted.name) || input.forbids_nulls_within(&given.name))
}

pub fn check(context: &VerifyContext, output: &Dataset, column: &Column, findings: &mut Findings) {
    if column.kind == Some(ColumnType::Null) {
        return;
    }
    let is_copy = column.stored_name.is_some() && !column.has_unknown_origins && !column.origins.is_empty();
    for (wanted, rest) in fields_within(output, &column.name) {
        let has_it = |origin: &Origin| {
            let input = context.source(origin);
            fields_within(input, &origin.column)
                .any(|(given, own)| eq_ignore_case(own, rest) && provides((input, given), (output, wanted)))
        };
        if !is_copy || !column.origins.iter().all(has_it) {
            let message = format!("nothing shows that `{}` of {} is as the contract says", wanted.name, output.name);
            let remedy =
                "copy the column from an input that declares the field the same way, or declare only the column";
            findings.add(Violation::unproved(message, remedy).of_column(&wanted.name));
        }
    }
    // One sensitive field makes its whole column count as sensitive, which must not hide leaks into the other fields.
    for origin in column.origins.iter().filter(|_| is_copy && output.is_sensitive(&column.name)) {
        let input = context.source(origin);
        for (field, rest) in fields_within(input, &origin.column) {
            let copy = format!("{}{rest}", column.name);
            if input.is_sensitive(&field.name) && !output.is_sensitive(&copy) {
                findings.add(Violation::leak((input, &field.name), (output, &copy)));
            }
        }
    }
}

/// Checks the nested fields in a table definition, where the column's type shows them.
pub fn check_definition(output: &Dataset, column: &Column, findings: &mut Findings) {
    for (wanted, rest) in fields_within(output, &column.name) {
        let subject = format!("`{}` of {}", wanted.name, output.name);
        let fits = |actual: &ColumnType| {
            let is_same = |kind: &ColumnType| kind.admits(actual) || types::name(kind) == types::name(actual);
            wanted.known_types().next().is_none() || wanted.known_types().any(is_same)
        };
        let violation = match column.kind.as_ref().and_then(|kind| kind.at_path(rest)) {
            Some(actual) if fits(actual) => continue,
            Some(actual) => {
                let message =
                    format!("{subject} is {}, and the contract says {}", types::name(actual), wanted.type_names());
                Violation::new(ViolationType::OutputFieldTypeMismatch, message, "change its type, or the contract")
            }
            None => Violation::unproved(
                format!("the table's definition does not show {subject}"),
                "write the field into the column's type, as in STRUCT<name: STRING>",
            ),
        };
        findings.add(violation.of_column(&wanted.name));
    }
}

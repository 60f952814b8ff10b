//! Exports a Frictionless Table Schema, or a data package if there are several datasets.

use bigdecimal::RoundingMode;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::omissions::NO_SUCH_RULE;
use super::source::{SchemaParts, Source};
use super::values::{number, value};
use super::{ExportResult, Omissions, merge, patterns, pruned};
use crate::model::Comparison::{self, AtLeast, AtMost, Equal, Greater, Less};
use crate::model::{CellTest, Check, ColumnType, Contract, Dataset, Literal, Operand, Rule};

pub fn write(contract: &Contract, datasets: &[&Dataset], omissions: &mut Omissions) -> Value {
    let mut document =
        pruned(json!({"name": slug(&contract.name), "title": contract.name, "description": contract.description}));
    match datasets {
        [only] => _ = merge(&mut document, &schema(only, omissions)),
        several => {
            let resource = |dataset: &&Dataset| {
                let path = format!("{}.csv", slug(&dataset.name));
                json!({"name": slug(&dataset.name), "path": path, "schema": schema(dataset, omissions)})
            };
            document["resources"] = several.iter().map(resource).collect();
        }
    }
    document
}

/// Converts a name to the characters that the standard allows: lower-case letters, digits and `-_.`.
fn slug(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-")
}

fn schema(dataset: &Dataset, omissions: &mut Omissions) -> Value {
    let source = Source::new(dataset);
    let field = |(name, kind): (&&str, &Option<ColumnType>)| {
        let field = json!({"name": name, "type": kind.as_ref().and_then(type_of).unwrap_or("any"), "description": source.description(name)});
        ((*name).to_owned(), pruned(field))
    };
    let (mut fields, mut keys): (IndexMap<_, _>, _) = (source.columns.iter().map(field).collect(), json!({}));
    omissions.try_each(dataset, |check| add(check, &source, &mut fields, &mut keys));

    let (complete, order) =
        dataset.schema().map_or((false, false), |schema| (schema.matching.complete, schema.matching.in_order));
    let presence = !source.has_optional_columns() && !dataset.records;
    let fields_match = match (complete, presence) {
        (true, true) => {
            if order {
                "exact"
            } else {
                "equal"
            }
        }
        (true, false) => "superset",
        (false, true) => "subset",
        (false, false) => "partial",
    };
    source.list_schema_omissions(
        SchemaParts { complete, order: fields_match == "exact", presence },
        |kind| type_of(kind).is_some(),
        omissions,
    );
    omissions.thresholds(dataset);
    omissions.native_settings(dataset);
    omissions.masking(dataset);

    let mut schema = json!({"fields": fields.into_values().collect::<Vec<_>>()});
    merge(&mut schema, &keys);
    merge(
        &mut schema,
        &pruned(json!({"fieldsMatch": Some(fields_match).filter(|fields_match| *fields_match != "exact")})),
    );
    schema
}

fn type_of(kind: &ColumnType) -> Option<&'static str> {
    Some(match kind {
        ColumnType::Boolean => "boolean",
        ColumnType::Integer { .. } => "integer",
        ColumnType::Float { .. } | ColumnType::Decimal { .. } => "number",
        ColumnType::Date => "date",
        ColumnType::Time => "time",
        ColumnType::Datetime { .. } => "datetime",
        ColumnType::List(_) | ColumnType::Array(_) => "array",
        ColumnType::Struct(_) => "object",
        ColumnType::Json => "any",
        _ => return kind.is_text().then_some("string"),
    })
}

fn add(check: &Check, source: &Source, fields: &mut IndexMap<String, Value>, keys: &mut Value) -> ExportResult<()> {
    source.require_plain(check)?;
    match &check.rule {
        Rule::ColumnExists(_) if !source.has_optional_columns() && !source.dataset.records => {}
        Rule::Distinct { columns, skips_nulls } => {
            match (&source.names(columns)?[..], source.are_never_null(&source.names(columns)?)) {
                (_, false) if !skips_nulls => {
                    return Err("the format does not treat two nulls as duplicates".to_owned());
                }
                ([only], _) => fields[*only]["constraints"]["unique"] = true.into(),
                (names, true) if keys.get("primaryKey").is_none() => keys["primaryKey"] = names.into(),
                _ => {
                    return Err(
                        "the format's readers enforce a multi-field key only if it is the primary key".to_owned()
                    );
                }
            }
        }
        rule => {
            for constraint in source.constraints(rule).ok_or(NO_SUCH_RULE)?? {
                let field = &mut fields[constraint.column];
                if let Some(test) = &constraint.test {
                    let written = constraints(test, source.kind(constraint.column))?;
                    if !merge(&mut field["constraints"], &written) {
                        return Err("a field takes one constraint of each kind".to_owned());
                    }
                }
                if constraint.is_required {
                    field["constraints"]["required"] = true.into();
                }
            }
        }
    }
    Ok(())
}

fn constraints(test: &CellTest, kind: Option<&ColumnType>) -> ExportResult<Value> {
    Ok(match test {
        CellTest::Compare(Equal, Operand::Value(only)) => json!({"enum": [member(only, kind)?]}),
        CellTest::Compare(comparison, Operand::Value(end)) => bound(*comparison, end, kind)?,
        CellTest::Range {
            left: Operand::Value(left),
            right: Operand::Value(right),
            inclusive: [from, to],
            inside: true,
        } => {
            let mut ends = bound(if *from { AtLeast } else { Greater }, left, kind)?;
            merge(&mut ends, &bound(if *to { AtMost } else { Less }, right, kind)?);
            ends
        }
        CellTest::Member { set, inside: true } => {
            json!({"enum": set.iter().map(|one| member(one, kind)).collect::<ExportResult<Vec<_>>>()?})
        }
        CellTest::Pattern { regex, found: true } => json!({"pattern": patterns::full_match(regex)?}),
        CellTest::Length { min, max } => pruned(json!({"minLength": min, "maxLength": max})),
        _ => return Err(NO_SUCH_RULE.to_owned()),
    })
}

fn member(literal: &Literal, kind: Option<&ColumnType>) -> ExportResult<Value> {
    match (kind, literal.number().and_then(|number| number.exact())) {
        (Some(ColumnType::Integer { .. }), Some(exact)) if exact.is_integer() => Ok(number(&exact.with_scale(0))),
        (Some(ColumnType::Integer { .. }), _) => Err("an integer field takes only whole numbers".to_owned()),
        (Some(ColumnType::Datetime { .. }), _) => {
            Err("the format's readers cannot compare times with and without an offset".to_owned())
        }
        (Some(ColumnType::Time), _) => Ok(literal.time().ok_or(NO_SUCH_RULE)?.to_string().into()),
        _ => value(literal, kind),
    }
}

/// Writes a bound. Version 1, which most readers implement, has no exclusive bounds, so an exclusive bound on integers
/// or dates becomes an inclusive bound on the adjacent value.
fn bound(comparison: Comparison, end: &Literal, kind: Option<&ColumnType>) -> ExportResult<Value> {
    let (keyword, rounding, offset) = match comparison {
        AtLeast => ("minimum", RoundingMode::Ceiling, 0),
        Greater => ("minimum", RoundingMode::Floor, 1),
        AtMost => ("maximum", RoundingMode::Floor, 0),
        Less => ("maximum", RoundingMode::Ceiling, -1),
        _ => return Err(NO_SUCH_RULE.to_owned()),
    };
    let end = match (kind, end.number().and_then(|number| number.exact()), end.stamp()) {
        (Some(ColumnType::Integer { .. }), Some(exact), _) => number(&(exact.with_scale_round(0, rounding) + offset)),
        (Some(ColumnType::Date), _, Some(stamp)) => (stamp.date + chrono::TimeDelta::days(offset)).to_string().into(),
        (Some(ColumnType::Boolean), ..) => return Err(NO_SUCH_RULE.to_owned()),
        _ if offset == 0 => member(end, kind)?,
        _ => return Err("the format's readers do not support exclusive bounds".to_owned()),
    };
    Ok(json!({keyword: end}))
}

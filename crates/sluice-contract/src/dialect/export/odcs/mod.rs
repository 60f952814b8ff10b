//! Exports the Open Data Contract Standard, version 3.1.

mod quality;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::source::{SchemaParts, Source, is_plain, severity};
use super::values::{number, value};
use super::{ExportResult, Omissions, merge, patterns, pruned, push};
use crate::dialect::shared::{keywords, sql_type};
use crate::model::{
    Aggregate, CellTest, Check, ColumnType, Comparison, Contract, Dataset, Level, Literal, Operand, Rule,
};

struct Object<'a> {
    source: &'a Source<'a>,
    properties: IndexMap<String, Value>,
    quality: Value,
    service_levels: &'a mut Vec<Value>,
}

pub fn write(contract: &Contract, datasets: &[&Dataset], omissions: &mut Omissions) -> Value {
    let mut service_levels = Vec::new();
    let objects: Vec<_> = datasets.iter().map(|dataset| object(dataset, &mut service_levels, omissions)).collect();
    let mut own = super::native::sluice_keys(contract);
    merge(&mut own, &pruned(json!({"consumers": contract.consumers})));
    let custom: Vec<_> =
        own.as_object().into_iter().flatten().map(|(key, value)| json!({"property": key, "value": value})).collect();
    pruned(json!({
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": contract.name,
        "name": contract.name,
        "version": contract.version.as_deref().unwrap_or("1"),
        "status": "active",
        "description": pruned(json!({"purpose": contract.description})),
        "team": contract.owner.as_ref().map(|owner| json!({"name": owner})),
        "schema": objects,
        "slaProperties": service_levels,
        "customProperties": custom,
    }))
}

fn object(dataset: &Dataset, service_levels: &mut Vec<Value>, omissions: &mut Omissions) -> Value {
    let source = Source::new(dataset);
    let property = |(name, kind): (&&str, &Option<ColumnType>)| {
        let logical = kind.as_ref().and_then(logical_type);
        let described = json!({
            "name": name,
            "logicalType": logical,
            "physicalType": kind.as_ref().filter(|kind| matches!(kind, ColumnType::Decimal { .. })).and_then(sql_type::name_of),
            "description": source.description(name),
            "classification": dataset.is_sensitive(name).then_some("confidential"),
        });
        let mut described = pruned(described);
        if logical == Some("array") {
            described["items"] = json!({});
        }
        ((*name).to_owned(), described)
    };
    let mut object = Object {
        source: &source,
        properties: source.columns.iter().map(property).collect(),
        quality: Value::Null,
        service_levels,
    };
    omissions.try_each(dataset, |check| object.add(check));

    let expressed =
        SchemaParts { presence: !source.has_optional_columns() && !dataset.records, ..SchemaParts::default() };
    source.list_schema_omissions(
        expressed,
        |kind| *kind == ColumnType::Json || logical_type(kind).is_some(),
        omissions,
    );
    omissions.thresholds(dataset);
    omissions.native_settings(dataset);
    pruned(json!({
        "name": dataset.name,
        "physicalName": dataset.alias,
        "logicalType": "object",
        "description": dataset.description,
        "properties": object.properties.into_values().collect::<Vec<_>>(),
        "quality": object.quality,
    }))
}

fn logical_type(kind: &ColumnType) -> Option<&'static str> {
    Some(match kind {
        ColumnType::Boolean => "boolean",
        ColumnType::Integer { .. } => "integer",
        ColumnType::Float { .. } | ColumnType::Decimal { .. } => "number",
        ColumnType::Date => "date",
        ColumnType::Time => "time",
        ColumnType::Datetime { .. } => "timestamp",
        ColumnType::List(_) | ColumnType::Array(_) => "array",
        ColumnType::Struct(_) => "object",
        _ => return kind.is_text().then_some("string"),
    })
}

impl Object<'_> {
    /// Writes a check as property keys if possible, and otherwise as quality rules. Property keys have no severity.
    fn add(&mut self, check: &Check) -> ExportResult<()> {
        self.source.require_exportable(check)?;
        if is_plain(check) && severity(check) != Some(Level::Critical) && self.add_as_keys(&check.rule)? {
            return Ok(());
        }
        for (column, rule) in quality::rules(check, self.source)? {
            push(column.map_or(&mut self.quality, |name| &mut self.properties[name]["quality"]), rule);
        }
        Ok(())
    }

    /// Tries to write the rule as property keys or a service level. Returns false if it needs a quality rule.
    fn add_as_keys(&mut self, rule: &Rule) -> ExportResult<bool> {
        let source = self.source;
        match rule {
            Rule::ColumnExists(_) => {}
            Rule::Distinct { columns, skips_nulls } => match source.names(columns)?[..] {
                [only] if *skips_nulls || source.are_never_null(&[only]) => {
                    self.properties[only]["unique"] = true.into()
                }
                _ => return Ok(false),
            },
            Rule::Aggregate(Aggregate::Freshness { column, max_age, reference: None, zone: None }) => {
                let (element, seconds) = (format!("{}.{column}", source.dataset.name), max_age.num_seconds());
                if max_age.subsec_nanos() != 0 || element.contains(',') || element.trim() != element {
                    return Ok(false);
                }
                let (unit, length) = [("d", 86_400), ("h", 3_600), ("m", 60)]
                    .into_iter()
                    .find(|(_, length)| seconds % length == 0)
                    .unwrap_or(("s", 1));
                self.service_levels.push(
                    json!({"property": "freshness", "value": seconds / length, "unit": unit, "element": element}),
                );
            }
            rule => {
                let Some(constraints) = source.constraints(rule).transpose()? else { return Ok(false) };
                for constraint in constraints {
                    let property = &mut self.properties[constraint.column];
                    if let Some(test) = &constraint.test {
                        let Some(options) = options(test, source.kind(constraint.column)) else { return Ok(false) };
                        if !merge(&mut property["logicalTypeOptions"], &options) {
                            return Ok(false);
                        }
                    }
                    if constraint.is_required {
                        property["required"] = true.into();
                    }
                }
            }
        }
        Ok(true)
    }
}

fn options(test: &CellTest, kind: Option<&ColumnType>) -> Option<Value> {
    let kind = kind.filter(|kind| logical_type(kind).is_some())?;
    let bound = |comparison, end: &Literal| {
        Some(json!({keywords::bound_name(comparison)?: value(end, Some(kind)).ok().filter(|_| kind.is_ordered())?}))
    };
    match test {
        CellTest::Compare(comparison, Operand::Value(end)) => bound(*comparison, end),
        CellTest::Range {
            left: Operand::Value(left),
            right: Operand::Value(right),
            inclusive: [from, to],
            inside: true,
        } => {
            let mut ends = bound(if *from { Comparison::AtLeast } else { Comparison::Greater }, left)?;
            merge(&mut ends, &bound(if *to { Comparison::AtMost } else { Comparison::Less }, right)?);
            Some(ends)
        }
        CellTest::Pattern { regex, found: true } => Some(json!({"pattern": patterns::portable(regex).ok()?})),
        CellTest::Length { min, max } => Some(pruned(json!({"minLength": min, "maxLength": max}))),
        CellTest::MultipleOf(step) => Some(json!({"multipleOf": number(step)})),
        _ => None,
    }
}

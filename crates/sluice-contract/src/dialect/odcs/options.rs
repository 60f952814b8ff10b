//! Turns a property's `logicalTypeOptions` into checks and read options.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use serde_json::json;

use super::shape::is_flag;
use crate::dialect::shared::Table;
use crate::dialect::shared::values::{BASE64, BOUNDS, builtin_pattern, ecma_pattern, standard_format};
use crate::model::catalogue::time_zone;
use crate::model::document::field::{Field, Mapping};
use crate::model::{CellTest, ColumnType, Comparison, Literal, Operand};

const TIME_WITH_OFFSET: &str =
    r"^(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?(?:Z|[-+](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)$";

pub fn read(options: &Mapping, property: &Mapping, column: &str, table: &mut Table) {
    let kind = property.text("logicalType").unwrap_or_default();
    options.documentation("distanceMetric embeddingModel embeddingModelVersion");
    // The format comes first, since bounds may be written in it.
    options.get("format").and_then(|field| format(&field, &kind, column, table));
    for field in options.fields().filter(|_| !matches!(&*kind, "boolean" | "map")) {
        if let Some(test) = option_test(&field, options, column, table) {
            table.constrain(field.name, column, test, &field);
        }
    }
}

/// Returns the cell test for an option, or `None` if it has none. Some options are applied directly to `table` instead.
fn option_test(field: &Field, options: &Mapping, column: &str, table: &mut Table) -> Option<CellTest> {
    match field.name {
        "minLength" => return Some(CellTest::Length { min: field.count(), max: None }),
        "maxLength" => return Some(CellTest::Length { min: None, max: field.count() }),
        "multipleOf" => return field.positive().cloned().map(CellTest::MultipleOf),
        "pattern" => match ecma_pattern(field.text()?) {
            Ok(test) => return Some(test),
            Err(problem) => _ = table.add_unrunnable(field.name, Some(column), &problem, field),
        },
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" if !is_flag(field) => {
            return table.bound(column, comparison(field.name, options)?, field);
        }
        "timezone" if table.kind(column) == Some(&ColumnType::String) => {
            return field.boolean().map(|_| builtin_pattern(TIME_WITH_OFFSET));
        }
        "timezone" if table.kind(column) != Some(&ColumnType::Time) => {
            table.options(column).has_offset = field.boolean()
        }
        // A time of day is read without a zone, so these change nothing.
        "timezone" | "defaultTimezone" if !table.kind(column).is_some_and(ColumnType::is_dated) => field.mark_used(),
        "normalized" if field.node.spelling() == "false" => field.mark_used(),
        "defaultTimezone" if table.kind(column).is_some_and(ColumnType::is_dated) => {
            table.options(column).timezone =
                time_zone(field).filter(|zone| !matches!(&*zone.to_string(), "UTC" | "Etc/UTC"));
        }
        "minItems" | "maxItems" | "uniqueItems" | "minProperties" | "maxProperties" | "required" => {
            field.mark_used();
            table.constrain_by_schema(field.name, column, json!({field.name: field.node.to_plain_json()}), field);
        }
        "dimensions" => {
            _ = table.constrain_by_schema(field.name, column, vector_schema(field.count()?, options), field)
        }
        _ => {}
    }
    None
}

/// Returns the comparison for a bound.
/// In version 3.0, `exclusiveMinimum: true` makes `minimum` strict, and likewise for the maximum.
fn comparison(name: &str, options: &Mapping) -> Option<Comparison> {
    let index = BOUNDS.iter().position(|(known, _)| *known == name)?;
    let is_strict = options.get(BOUNDS[index | 1].0).filter(is_flag).is_some_and(|flag| flag.boolean() == Some(true));
    Some(BOUNDS[index | usize::from(is_strict)].1)
}

fn vector_schema(dimensions: u64, options: &Mapping) -> serde_json::Value {
    let items = match options.text("elementType").as_deref() {
        // Bits may be packed eight to a byte.
        Some("binary") => {
            let byte = json!({"type": ["integer", "boolean"], "minimum": i8::MIN, "maximum": u8::MAX});
            return json!({"minItems": dimensions.div_ceil(8), "maxItems": dimensions, "items": byte});
        }
        Some("int8") => json!({"type": "integer", "minimum": i8::MIN, "maximum": i8::MAX}),
        Some("uint8") => json!({"type": "integer", "minimum": 0, "maximum": u8::MAX}),
        Some("float16") => json!({"type": "number", "minimum": -65_504, "maximum": 65_504}),
        _ => json!({"type": "number"}),
    };
    json!({"minItems": dimensions, "maxItems": dimensions, "items": items})
}

/// Applies the `format` option, which is a check for strings and numbers and a parsing pattern for dates and times.
fn format(field: &Field, kind: &str, column: &str, table: &mut Table) -> Option<()> {
    let name = field.text()?;
    let within = |low: BigDecimal, high: BigDecimal| {
        let [left, right] = [low, high].map(|end| Operand::Value(Literal::of_number(&end)));
        CellTest::Range { left, right, inclusive: [true; 2], inside: true }
    };
    let test = match (kind, name) {
        ("string", "password" | "binary") | ("number", "f64") => return None,
        ("string", "byte") => builtin_pattern(BASE64),
        ("string", _) => standard_format(name).or_else(|| {
            table.add_unenforced_because(
                "format",
                Some(column),
                format!("`{name}` is not a format that Sluice knows"),
                field,
            );
            None
        })?,
        ("number", _) => within(BigDecimal::try_from(f32::MIN).ok()?, BigDecimal::try_from(f32::MAX).ok()?),
        ("integer", _) => {
            let (is_signed, bits) = (name.starts_with('i'), name[1..].parse::<u32>().ok()?);
            let span = BigDecimal::from(BigInt::from(1) << (bits - u32::from(is_signed)));
            within(if is_signed { -&span } else { 0.into() }, span - 1)
        }
        ("date" | "timestamp" | "time", _)
            if !matches!(&*name.to_lowercase(), "date" | "date-time" | "time" | "iso8601" | "iso 8601") =>
        {
            // The standard's own example leaves the T unquoted, which Java refuses.
            let pattern = crate::dialect::shared::java_time::to_strftime(&name.replace("dTH", "d'T'H")).ok();
            table.set_time_format(column, pattern, field);
            return None;
        }
        _ => return None,
    };
    table.constrain("format", column, test, field).wording =
        Some(format!("{column} has the format {name}, or is null"));
    Some(())
}

//! Adds the checks that a field's type and format imply beyond its column type.

use serde_json::json;

use crate::dialect::shared::Table;
use crate::dialect::shared::values::{BASE64, builtin_pattern, standard_format};
use crate::model::catalogue::read_regex;
use crate::model::document::field::Mapping;
use crate::model::rules::json_schema::JsonSchema;
use crate::model::{CellTest, Literal, Operand};

#[rustfmt::skip]
const GEOJSON_TYPES: [&str; 10] = [
    "Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon", "GeometryCollection", "Feature", "FeatureCollection", "Topology",
];
const LONGITUDE_LATITUDE: &str = r"^\s*[-+]?(?:180(?:\.0*)?|(?:1[0-7][0-9]|[0-9]{1,2})(?:\.[0-9]*)?)\s*,\s*[-+]?(?:90(?:\.0*)?|[0-8]?[0-9](?:\.[0-9]*)?)\s*$";

pub fn constrain(field: &Mapping, name: &str, (kind, format): (&str, &str), table: &mut Table) -> Option<()> {
    let degrees = |most: u8| json!({"type": "number", "minimum": -i16::from(most), "maximum": most});
    let conforms = |schema| JsonSchema::new(schema, false).ok().map(CellTest::Conforms);
    let test = match (kind, format) {
        ("string", "default") => return None,
        ("string", "binary") => builtin_pattern(BASE64),
        ("string", "email" | "uri" | "uuid") => standard_format(format)?,
        ("string", _) => {
            return field
                .get("format")?
                .choice(&["default", "email", "uri", "uuid", "binary"].map(|known| (known, ())));
        }
        ("year", _) => {
            let [left, right] = [0, 9999].map(|end| Operand::Value(Literal::of_number(&end.into())));
            CellTest::Range { left, right, inclusive: [true; 2], inside: true }
        }
        ("yearmonth", _) => builtin_pattern("^[0-9]{4}-(?:0[1-9]|1[0-2])$"),
        ("duration", _) => builtin_pattern(&duration_pattern()),
        ("object" | "array", _) => conforms(json!({"type": kind}))?,
        ("geojson", _) => {
            conforms(json!({"type": "object", "required": ["type"], "properties": {"type": {"enum": GEOJSON_TYPES}}}))?
        }
        ("geopoint", "array") => conforms(
            json!({"type": "array", "prefixItems": [degrees(180), degrees(90)], "minItems": 2, "maxItems": 2}),
        )?,
        ("geopoint", "object") => conforms(
            json!({"type": "object", "properties": {"lon": degrees(180), "lat": degrees(90)}, "required": ["lon", "lat"]}),
        )?,
        ("geopoint", _) => builtin_pattern(LONGITUDE_LATITUDE),
        ("list", _) => list(field)?,
        _ => return None,
    };
    let (method, what) = if kind == "string" { ("format", format) } else { ("type", kind) };
    table.constrain(method, name, test, &field.field).wording = Some(format!("{name} is a valid {what}, or is null"));
    Some(())
}

/// Builds the pattern of an ISO 8601 duration: the units come in order, and at least one follows a `P` or a `T`.
fn duration_pattern() -> String {
    let some_of = |units: &[&str]| {
        let part = |unit: &&str| format!("(?:[0-9]+(?:[.,][0-9]+)?{unit})");
        let from = |first: usize| {
            part(&units[first]) + &units[first + 1..].iter().map(|unit| part(unit) + "?").collect::<String>()
        };
        format!("(?:{})", (0..units.len()).map(from).collect::<Vec<_>>().join("|"))
    };
    let (date, time) = (some_of(&["Y", "M", "W", "D"]), some_of(&["H", "M", "S"]));
    format!("^-?P(?:{date}(?:T{time})?|T{time})$")
}

/// Builds the pattern test for a `list` field, which is delimited text whose items have the type `itemType`.
fn list(field: &Mapping) -> Option<CellTest> {
    // The alternatives match the days that every month has, the later days of the longer months, and the leap day.
    const DATE: &str = concat!(
        "(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])",
        "|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)",
        "|(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-02-29)",
    );
    const TIME: &str = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?";
    let instant = format!("{DATE}T{TIME}(?:Z|[-+][0-9]{{2}}:[0-9]{{2}})?");
    let items = [
        ("string", "(?s:.*)"),
        ("integer", "[-+]?[0-9]+"),
        ("number", r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|NaN|INF)"),
        ("boolean", "true|True|TRUE|1|false|False|FALSE|0"),
        ("date", DATE),
        ("time", TIME),
        ("datetime", &instant),
    ];
    let (item, gap) = (
        field.get("itemType")?.choice(&items)?,
        regex::escape(&field.text("delimiter").unwrap_or_else(|| ",".to_owned())),
    );
    read_regex(&field.field, &format!(r"^\s*(?:{item})\s*(?:{gap}\s*(?:{item})\s*)*$"))
        .map(|regex| CellTest::Pattern { regex, found: true })
}

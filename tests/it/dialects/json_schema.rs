//! JSON Schema.

use super::{error_paths, failures, validate};
use crate::support::engine::invalid_rows;

#[test]
fn absent_null_and_mistyped_values_fail_different_checks() {
    let schema = r#"{"type": "object", "required": ["a"], "additionalProperties": false,
        "properties": {"a": {"type": ["integer", "null"]}, "b": {"type": "string", "pattern": "^\\d+$"}}}"#;
    let batch = r#"{"a": null}
        {"b": "1"}
        {"a": 1, "b": null}
        {"a": "1"}
        {"a": 1.0, "b": "٣"}
        {"a": 1, "c": null}"#;
    assert_eq!(
        failures(&validate(schema, batch)),
        "read a 4; required a 2; type b 3; pattern b 5; additionalProperties 6"
    );
}

#[test]
fn csv_is_read_by_the_schemas_types() {
    let schema =
        r#"{"properties": {"zip": {"enum": ["007"]}, "n": {"type": "number", "maximum": 2}}, "required": ["zip"]}"#;
    assert_eq!(invalid_rows(&validate(schema, "zip,n\n007,\n7,1\n007,2.5\n,1\n")), [2, 3, 4]);
}

#[test]
fn an_array_schema_describes_the_batch() {
    let schema =
        r#"{"type": "array", "maxItems": 1, "uniqueItems": true, "items": {"properties": {"a": {"type": "integer"}}}}"#;
    assert_eq!(failures(&validate(schema, r#"[{"a": 1}, {"a": 1}]"#)), "maxItems; uniqueItems 1,2");
}

#[test]
fn a_malformed_schema_and_an_outside_reference_are_refused() {
    assert_eq!(
        error_paths(r#"{"properties": {"a": {"type": "int"}, "b": {"minimum": "1"}}}"#),
        ["properties.a.type", "properties.b.minimum"]
    );
    for target in ["http://127.0.0.1:1/schema.json", "file:///etc/passwd"] {
        assert_eq!(error_paths(&format!(r#"{{"properties": {{"a": {{"$ref": "{target}"}}}}}}"#)).len(), 1, "{target}");
    }
}

/// Keywords are lowered to columns and rules, which must still agree with a validator of the whole schema.
#[test]
fn each_record_gets_the_verdict_of_a_json_schema_validator() {
    use serde_json::{Value, json};
    let properties = json!([
        {}, true, false, {"type": "string", "minLength": 2}, {"type": ["integer", "null"], "exclusiveMaximum": 2},
        {"type": "number", "multipleOf": 0.5}, {"enum": ["ab", 1, null]}, {"enum": ["ab"]}, {"const": true}, {"minimum": 1},
        {"type": "array", "items": {"type": "integer"}, "minItems": 1}, {"$ref": "#/$defs/word"}, {"not": {"type": "string"}},
        {"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 1}]}, {"anyOf": [{"type": "null"}, {"type": "boolean"}]},
        {"type": "object", "required": ["x"]}, {"type": "string", "format": "date"}, {"$ref": "#/properties/k"},
    ]);
    let extras = json!([
        {}, {"required": ["a"]}, {"additionalProperties": false}, {"dependentRequired": {"a": ["b"]}}, {"maxProperties": 2},
        {"if": {"required": ["b"]}, "then": {"required": ["a"]}}, {"additionalProperties": {"type": "string"}},
    ]);
    let values = json!([null, true, 0, 1, 2, 1.5, 0.3, "", "ab", "1", "2026-01-31", [], [1], ["x"], {}, {"x": 1}]);
    let mut random = fastrand::Rng::with_seed(5);
    let mut pick = |choices: &Value| random.choice(choices.as_array().unwrap()).unwrap().clone();
    for _ in 0..120 {
        let mut schema = pick(&extras);
        schema["$defs"] = json!({"word": {"type": "string", "pattern": "^[a-z]"}});
        schema["properties"] = json!({"k": {"type": "integer"}, "a": pick(&properties), "b": pick(&properties)});
        let mut record = || -> Value {
            let keys = pick(&json!([["a"], ["b"], ["a"], ["b"], [], ["a", "b"], ["a", "other"]]));
            let members = keys.as_array().unwrap().iter().map(|key| (key.as_str().unwrap(), pick(&values)));
            members.chain([("k", json!(1))]).collect()
        };
        let records: Vec<_> = (0..40).map(|_| record()).collect();
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        let expected: Vec<u64> =
            (1..).zip(&records).filter(|(_, record)| !validator.is_valid(record)).map(|(row, _)| row).collect();
        let batch: String = records.iter().map(|record| format!("{record}\n")).collect();
        assert_eq!(invalid_rows(&validate(&schema.to_string(), &batch)), expected, "{schema}\n{batch}");
    }
}

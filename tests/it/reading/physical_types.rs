//! What an ODCS `physicalType` says of a column holds in every format.

use polars::prelude::{DataType, NamedFrom, Series};

use crate::support::engine::{invalid_rows, validate};
use crate::support::formats::plain_parquet;

fn odcs(logical: &str, physical: &str) -> String {
    format!(
        "apiVersion: v3.1.0\nkind: DataContract\nid: t\nname: t\nversion: 1.0.0\nstatus: active\nschema:\n  - name: t\n    properties:\n      \
         - {{name: x, logicalType: {logical}, physicalType: \"{physical}\", unique: true}}\n"
    )
}

#[test]
fn each_spelling_of_a_decimal_type_is_exact() {
    // As floats, the first two would be equal.
    let batch = "x\n900000000000000.01\n900000000000000.02\n1.005\n";
    for (physical, invalid) in [
        ("money", &[][..]),
        ("decimal", &[]),
        ("BIGNUMERIC(76,38)", &[]),
        ("NUMBER(*,2)", &[3]),
        ("Nullable(Decimal(20, 2))", &[3]),
        ("Decimal128(2)", &[3]),
        ("dec(10,3) unsigned", &[1, 2]),
    ] {
        assert_eq!(invalid_rows(&validate(&odcs("number", physical), batch)), invalid, "{physical}");
    }
    assert_eq!(validate(&odcs("integer", "NUMBER(38,0)"), "x\n123456789012345678901\n").rows.valid, 1);
}

#[test]
fn a_wider_stored_type_must_still_hold_only_declared_values() {
    let floats = Series::new("x".into(), [1.25, 1.005, 123_456.0]);
    let whole = Series::new("x".into(), [1_i64, 1000, -1000]);
    for stored in [floats.cast(&DataType::Decimal(18, 3)).unwrap(), floats, whole] {
        assert_eq!(invalid_rows(&validate(&odcs("number", "numeric(5,2)"), plain_parquet(&[stored]))), [2, 3]);
    }
}

#[test]
fn json_text_in_parquet_is_an_object_where_one_is_declared() {
    let batch = plain_parquet(&[Series::new("x".into(), [r#"{"a": 1}"#, "[1]"])]);
    assert_eq!(invalid_rows(&validate(&odcs("object", "json"), batch)), [2]);
}

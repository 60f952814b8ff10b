//! Values that are easily read as something that they are not.

use polars::prelude::*;
use serde_json::json;
use sluice_contract::report::Verdict;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::{invalid_rows, notice_kinds, plan, settings, split_rows, unreadable_reason, validate};
use crate::support::formats::plain_parquet;

#[test]
fn stripping_a_unit_keeps_the_sign() {
    let contract = plan("schema: {id: Int64, v: Float64}\nread: {columns: {v: {strip_units: true}}}");
    let read = |cell: &str| split_rows(&contract, format!("id,v\n1,\"{cell}\"\n").as_bytes(), &settings()).1[0].pop();
    for cell in ["(5.00)", "($5)", "$(5)", "(5 EUR)", "5-", "5- EUR", "5 EUR-", "−5", "€ −5", "–5 kg", "-$5", "<5>"]
    {
        assert_eq!(read(cell), Some(json!({"id": 1, "v": -5.0})), "{cell}");
    }
    for cell in ["$5", "5 (net)", "(EUR) 5", "Fr. 5.-", "5 kg-m"] {
        assert_eq!(read(cell), Some(json!({"id": 1, "v": 5.0})), "{cell}");
    }
    for cell in ["5 CR", "DR 5", "(-5)", "-5-", "5-EUR"] {
        assert_eq!(read(cell), None, "{cell}");
    }
}

#[test]
fn a_dumps_null_is_null_in_text_too_unless_it_is_quoted_or_ruled_out() {
    let (contract, batch) =
        ("schema: {n: Int64, s: String}\nsteps: [col_vals_not_null: {columns: s}]\n", "n,s\n1,\\N\n2,\"\\N\"\n");
    let validation_result = validate(contract, batch);
    assert_eq!((invalid_rows(&validation_result), notice_kinds(&validation_result)), (vec![1], vec!["null_values"]));
    assert_eq!(invalid_rows(&validate(&format!("{contract}columns: {{s: {{coerce: coerce_to_string}}}}"), batch)), [1]);
    for read in ["read: {strict: true}", "read: {null_values: [NULL_]}"] {
        assert_eq!(validate(&format!("{contract}{read}"), batch).verdict, Verdict::Passed, "{read}");
    }
    let workdir = Workdir::with_files(&[("c.yaml", &format!("name: t\n{contract}")), ("b.csv", batch)]);
    workdir.run("validate c.yaml b.csv --valid-out valid.csv");
    assert_eq!(std::fs::read_to_string(workdir.path("valid.csv")).unwrap(), "n,s\n2,\"\\N\"\n");
}

#[test]
fn nan_and_infinity_in_json_are_read_errors_in_any_column() {
    let values = ["1.5, \"more\": \"NaN\"", "NaN", "-Infinity", "1, \"more\": Infinity", "1, \"more\": {\"a\": [NaN]}"];
    let batch: String = values.iter().map(|value| format!("{{\"v\": {value}}}\n")).collect();
    let (validation_result, [valid, invalid]) =
        split_rows(&plan("schema: {v: Float64}\nschema_match: {complete: false}"), batch.as_bytes(), &settings());
    assert_eq!((invalid_rows(&validation_result), valid.len()), (vec![2, 3, 4, 5], 1));
    assert_eq!(invalid[0]["v"], "NaN");
    assert_eq!(invalid[0]["_reasons"], json!(["read:v: NaN or Infinity, which is not valid JSON"]));
}

#[test]
fn rows_with_nan_are_written_as_valid_json() {
    let floats = Series::new("v".into(), [f64::NAN, f64::NEG_INFINITY]);
    let lists = Series::new("l".into(), [floats.clone(), floats.slice(0, 0)]);
    let texts = Series::new("s".into(), ["\"NaN", "Infinity"]);
    let [valid, _] =
        split_rows(&plan("steps: [col_exists: {columns: v}]"), &plain_parquet(&[floats, lists, texts]), &settings()).1;
    assert_eq!(
        valid,
        [
            json!({"v": "NaN", "l": ["NaN", "-Infinity"], "s": "\"NaN"}),
            json!({"v": "-Infinity", "l": [], "s": "Infinity"})
        ]
    );
}

#[test]
fn text_that_is_not_utf8_is_read_in_its_own_encoding() {
    for (encoding, text) in [
        (encoding_rs::WINDOWS_1250, "Księgarnia pod żółtym słońcem w mieście Łódź"),
        (encoding_rs::WINDOWS_1251, "Книжный магазин на главной улице города"),
        (encoding_rs::WINDOWS_1252, "Bäckerei Müller an der Königstraße"),
        (encoding_rs::SHIFT_JIS, "これは東京にある小さな本屋です"),
    ] {
        let batch = encoding.encode(&format!("shop\n{text}\n")).0.into_owned();
        let (validation_result, [valid, _]) = split_rows(&plan("schema: {shop: String}"), &batch, &settings());
        assert_eq!((valid, notice_kinds(&validation_result)), (vec![json!({"shop": text})], vec!["encoding"]));
        assert_contains(
            &unreadable_reason("schema: {shop: String}", [&batch, "Zoë\n".as_bytes()].concat()),
            "though line 3 is",
        );
        assert_contains(
            &unreadable_reason("schema: {shop: String}\nread: {encoding: utf-8}", &batch),
            "line 2 is not UTF-8",
        );
    }
}

#[test]
fn a_decimal_past_its_precision_fails_its_row_or_in_a_list_the_batch() {
    let prices = Int128Chunked::from_slice("p".into(), &[12_345, 123_456]).into_decimal_unchecked(6, 2).into_series();
    let lists = Series::new("l".into(), [prices.clone(), prices.clone()]);
    // No writer makes such a file, so the Arrow schema's precision is lowered afterwards.
    let narrowed = |column: &Series| {
        let mut file = crate::support::formats::arrow_stream(std::slice::from_ref(column), 2);
        let scale_and_precision = [[2, 0, 0, 0, 6, 0, 0, 0], [6, 0, 0, 0, 2, 0, 0, 0]];
        let at = file.windows(8).position(|bytes| scale_and_precision.iter().any(|wanted| bytes == wanted)).unwrap();
        file[at..at + 8].iter_mut().filter(|byte| **byte == 6).for_each(|byte| *byte = 5);
        file
    };
    assert_eq!(invalid_rows(&validate("schema: {p: 'Decimal(5,2)'}", narrowed(&prices))), [2]);
    assert_contains(&unreadable_reason("schema: {l: List}", narrowed(&lists)), "damaged");
}

#[test]
fn a_frictionless_number_may_be_a_json_string_but_no_boolean() {
    let batch = r#"[{"n": "12"}, {"n": true}, {"n": 3}]"#;
    for kind in ["integer", "number"] {
        let contract = format!("fields: [{{name: n, type: {kind}}}]");
        assert_eq!(invalid_rows(&crate::dialects::validate(&contract, batch)), [2], "{kind}");
    }
}

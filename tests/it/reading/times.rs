//! Dates, times and workbook numbers as other programs write them.

use serde_json::{Value, json};
use sluice_contract::report::Verdict;
use sluice_engine::Settings;

use crate::support::engine::{failing_rows, invalid_rows, notice_kinds, plan, settings, split_rows, validate};
use crate::support::formats::workbook;

fn values(contract: &str, batch: &[u8]) -> Value {
    let [valid, _] = split_rows(&plan(contract), batch, &Settings { block_bytes: 40, ..settings() }).1;
    valid.iter().map(|row| row["x"].clone()).collect()
}

#[test]
fn each_format_is_detected_and_can_be_pinned() {
    for (kind, cells, expected) in [
        ("Time", "8:30:00 AM|12:15:00 am|4:45:10 PM", "08:30:00|00:15:00|16:45:10"),
        ("Time", "8:30pm|12:00\u{202f}PM", "20:30:00|12:00:00"),
        ("Time", "8 PM|11 AM", "20:00:00|11:00:00"),
        ("Time", "10:30|8:05", "10:30:00|08:05:00"),
        ("Time", "10:30:01|8:05:00.25", "10:30:01|08:05:00.250"),
        ("Date", "2026-10-11|2026-1-5", "2026-10-11|2026-01-05"),
        ("Date", "2026.04.02.|2026. 4. 21.", "2026-04-02|2026-04-21"),
        ("Date", "2.4.2026.|21.04.2026.", "2026-04-02|2026-04-21"),
        ("Datetime", "2026-01-05 10:30:00|2026-01-05 8:30:00", "2026-01-05T10:30:00|2026-01-05T08:30:00"),
        ("Datetime", "2026-01-05 08:30 PM|2026-1-6 12:05:00 AM", "2026-01-05T20:30:00|2026-01-06T00:05:00"),
        ("Datetime", "2026.04.02. 8:30", "2026-04-02T08:30:00"),
    ] {
        let (schema, batch) = (format!("schema: {{x: {kind}}}\n"), format!("x\n{}\n", cells.replace('|', "\n")));
        let (expected, result) = (json!(expected.split('|').collect::<Vec<_>>()), validate(&schema, &batch));
        assert_eq!(values(&schema, batch.as_bytes()), expected, "{cells}");
        assert_eq!(notice_kinds(&result), [if kind == "Time" { "time_format" } else { "date_format" }]);
        let pinned = format!("{schema}read: {}", json!({"strict": true, "columns": result.findings.read.columns}));
        assert_eq!(values(&pinned, batch.as_bytes()), expected, "{pinned}");
        assert_eq!(validate(&format!("{schema}read: {{strict: true}}"), &batch).verdict, Verdict::Failed, "{cells}");
    }
    assert_eq!(invalid_rows(&validate("schema: {x: Time}", "x\n8:30 AM\n13:00 PM\n9:15\n1:00 PM\n")), [2, 3]);
}

#[test]
fn the_end_of_time_keeps_all_seven_decimals() {
    let cells = [
        "2025-04-01T10:00:00.123456100",
        "9999-12-31T23:59:59.999999900",
        "9999-12-31T23:59:59.999999800",
        "0001-01-01T00:00:00",
    ];
    let batch = format!("x\n{}\n", cells.join("\n"));
    assert_eq!(values("schema: {x: Datetime}", batch.as_bytes()), json!(cells));
    for (step, rows) in [
        ("rows_distinct: {}", &[][..]),
        ("col_vals_lt: {columns: x, value: '9999-12-31 23:59:59.9999999'}", &[2]),
        ("col_vals_in_set: {columns: x, set: ['9999-12-31 23:59:59.9999998']}", &[1, 2, 4]),
        ("col_vals_increasing: {columns: x}", &[3, 4]),
        ("col_vals_expr: {expr: \"EXTRACT(year FROM x) = 9999\"}", &[1, 4]),
    ] {
        assert_eq!(failing_rows("{x: Datetime}", step, &batch), rows, "{step}");
    }
    // A unit that the contract states is never exceeded.
    assert_eq!(invalid_rows(&validate("schema: {x: \"Datetime('ns')\"}", &batch)), [2, 3, 4]);
}

#[test]
fn a_workbook_s_fractions_have_fifteen_digits() {
    let batch = workbook(&[("s", "x\n3.3000000000000003\n2.9999999999999996\n1234567890123456\n0.125\n1.005")]);
    let schema = "schema: {x: \"Decimal(20,2)\"}\n";
    let result = validate(schema, &batch);
    assert_eq!((invalid_rows(&result), notice_kinds(&result)), (vec![4, 5], vec!["round_sheet_numbers"]));
    assert_eq!(values("schema: {x: Float64}", &batch), json!([3.3, 3.0, 1_234_567_890_123_456.0, 0.125, 1.005]));
    for read in ["read: {strict: true}", "read: {round_sheet_numbers: false}"] {
        assert_eq!(invalid_rows(&validate(&format!("{schema}{read}"), &batch)), [1, 2, 4, 5]);
    }
}

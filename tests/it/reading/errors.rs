//! Each defect in a file gives a read error with its position, or an unreadable batch with its cause.

use serde_json::json;
use sluice_contract::limits::Limits;
use sluice_contract::report::{Status, Verdict};
use sluice_engine::Settings;
use sluice_engine::input::Label;

use crate::support::assert_contains;
use crate::support::engine::{invalid_rows, notice_kinds, plan, settings, unreadable_reason, validate, validate_with};
use crate::support::formats::{gzip, workbook, zstd};

const PAIRS: &str = "schema: {a: Int64, b: String}";

#[test]
fn a_bad_cell_is_named_with_row_line_column_and_raw_text() {
    for (kind, cell, reason) in [
        ("Int64", "17.5", "not a whole number"),
        ("Int64", "9223372036854775808", "beyond the range of its type"),
        ("UInt8", "-1", "beyond the range of its type"),
        ("Float64", "1e999", "beyond the range of its type"),
        ("Decimal(5,2)", "1.005", "has more decimal places than its type"),
        ("Date", "2026-02-30", "an impossible date or time"),
        ("Date", "2026-02-01 10:00", "has a time of day"),
        ("Boolean", "maybe", "not true or false"),
    ] {
        let validation_result =
            validate(&format!("schema: {{b: String, a: '{kind}'}}"), format!("b,a\n\"x\ny\",\nz,{cell}\n"));
        let errors = &validation_result.findings.read_errors[0];
        assert_eq!(
            (validation_result.verdict, errors.column.as_deref(), errors.failed),
            (Verdict::Failed, Some("a"), 1)
        );
        assert_eq!(json!(errors.samples), json!([{"row": 2, "line": 4, "values": {"a": cell}, "reason": reason}]));
    }
}

#[test]
fn a_row_that_cannot_be_split_is_one_read_error_with_its_text() {
    for (batch, raw, reason) in [
        ("a,b\n1,x\n2\n3,x\n", "2", "has 1 fields where the header has 2"),
        ("a,b\n1,x\n2,5,\n3,x\n", "2,5,", "has 3 fields where the header has 2"),
        ("a,b,\n1,x,\n2,x,y\n3,x,\n", "2,x,y", "has a value in column 3, which has no heading"),
        ("a,b\n1,x\n2,\"x\"y\n3,x\n", "2,\"x\"y", "has text after a closing quote"),
        ("{\"a\":1}\n{\"a\":2,\"a\":3}\n{\"b\":\"x\"}\n", "{\"a\":2,\"a\":3}", "has a key twice"),
        ("{\"a\":1}\n{\"a\":2,}\n{\"b\":\"x\"}\n", "{\"a\":2,}", "is not valid JSON: trailing comma"),
        ("[{\"a\":1}, 2, {\"b\":\"x\"}]", "2", "is not a JSON object"),
    ] {
        let validation_result = validate(PAIRS, batch);
        let sample = &validation_result.findings.read_errors[0].samples[0];
        assert_eq!((sample.row, sample.raw.as_deref(), sample.reason.as_deref()), (2, Some(raw), Some(reason)));
        assert_eq!((validation_result.rows.total, validation_result.rows.invalid), (3, 1));
    }
}

#[test]
fn a_broken_file_is_unreadable_with_its_cause() {
    let rows = (0..2000).fold("a,b\n".to_owned(), |rows, row| format!("{rows}{row},x\n"));
    let cut = |bytes: Vec<u8>, dropped: usize| bytes[..bytes.len() - dropped].to_vec();
    let mut wrong_checksum = gzip(&rows);
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    for (batch, cause) in [
        (b"".to_vec(), "the batch is empty"),
        (b"a,b\n1,x\n2,\"x\n3,x\n".to_vec(), "the quote opened on line 3 is never closed"),
        (b"a,b,a\n1,x,2\n".to_vec(), "the header repeats the name \"a\", in columns 1 and 3"),
        (b"x;y,z\n1;2,3\n".to_vec(), "by \",\" or by \";\"; set `read.delimiter`"),
        (cut(gzip(&rows), 4), "the gzip file is cut short"),
        (cut(gzip(&rows), 900), "the gzip file is cut short"),
        (wrong_checksum, "the gzip file is damaged"),
        (cut(zstd(&rows), 9), "the zstd file is cut short"),
        (cut(workbook(&[("a", "a|b\n1|x")]), 100), "workbook is damaged or cut short"),
        (b"[{\"a\": 1},\n{\"a\": 2}".to_vec(), "the JSON array is still open on line 2"),
        (b"{\"a\": 1}\n{\"a\": 2".to_vec(), "cut short in the record on line 2"),
        (b"[{\"a\": 1}] [{\"a\": 2}]".to_vec(), "text follows the array"),
        (b"<!DOCTYPE html><title>502</title>".to_vec(), "error page"),
        (b"%PDF-1.7".to_vec(), "a PDF document"),
    ] {
        assert_contains(&unreadable_reason(PAIRS, batch), cause);
    }
}

#[test]
fn a_renamed_column_is_one_finding_and_no_row_errors() {
    let contract = "schema: {id: Int64, price: Int64}\nsteps: [col_vals_not_null: {columns: price}]";
    for (batch, name) in [
        ("id,prize\n1,2\n", "prize"),
        ("id,px\n1,2\n", "px"),
        ("{\"id\": 1, \"Price\": 2}", "Price"),
        ("{\"id\": 1, \"px\": 2}", "px"),
    ] {
        let validation_result = validate(contract, batch);
        let checks = &validation_result.findings.checks;
        assert_eq!(checks[0].reason, Some(format!("column `price` is missing; was it renamed to `{name}`?")));
        assert_eq!((checks[1].status, validation_result.rows.invalid), (Status::NotEvaluated, 0));
    }
}

#[test]
fn in_json_an_absent_key_is_null_and_a_quoted_number_is_a_read_error() {
    let validation_result = validate(PAIRS, "{\"a\": 1}");
    assert_eq!((validation_result.verdict, notice_kinds(&validation_result)), (Verdict::Passed, vec!["columns"]));
    assert_eq!(
        invalid_rows(&validate(&format!("{PAIRS}\nsteps: [col_vals_not_null: {{columns: b}}]"), "{\"a\": 1}")),
        [1]
    );
    assert_eq!(invalid_rows(&validate(PAIRS, r#"[{"b": "x", "a": 17.0}, {"a": "42"}, {"b": 42}]"#)), [2, 3]);
}

/// Marks each part of a zip archive as written to a stream, which puts its size after its data.
fn with_data_descriptors(mut archive: Vec<u8>) -> Vec<u8> {
    const FLAGS_OFFSET: usize = 8;
    for entry in memchr::memmem::find_iter(&archive, b"PK\x01\x02").collect::<Vec<_>>() {
        archive[entry + FLAGS_OFFSET] |= 1 << 3;
    }
    archive
}

#[test]
fn a_workbook_that_was_written_as_a_stream_is_held_to_the_limit_too() {
    let batch = with_data_descriptors(workbook(&[("a", "a|b")]));
    let settings = Settings { limits: Limits { decompressed_bytes: 2000, ..Limits::DEFAULT }, ..settings() };
    let validation_result = validate_with(&plan(PAIRS), &batch, Label::Generic, &settings);
    assert_eq!(validation_result.verdict, Verdict::Unreadable);
    assert_contains(&validation_result.reasons[0], "SLUICE_MAX_DECOMPRESSED_BYTES");
}

#[test]
fn each_limit_is_refused_by_its_name() {
    let limits = Limits { record_bytes: 1000, columns: 10, nesting: 4, decompressed_bytes: 1 << 20, ..Limits::DEFAULT };
    let names: Vec<_> = (0..11).map(|column| format!("c{column}")).collect();
    for (batch, setting) in [
        (format!("a,b\n1,{}\n", "x".repeat(2000)).into_bytes(), "SLUICE_MAX_RECORD_BYTES"),
        (format!("[{{\"b\": \"{}\"}}]", "x".repeat(2000)).into_bytes(), "SLUICE_MAX_RECORD_BYTES"),
        // The record limit is reached long before the limit on decompressed size.
        (zstd("x".repeat(4 << 20)), "SLUICE_MAX_RECORD_BYTES"),
        (zstd(format!("a,b\n{}", format!("1,{}\n", "x".repeat(900)).repeat(2000))), "SLUICE_MAX_DECOMPRESSED_BYTES"),
        (names.join(",").into_bytes(), "SLUICE_MAX_COLUMNS"),
        (
            names.iter().map(|name| format!("{{\"{name}\": 1}}\n")).collect::<String>().into_bytes(),
            "SLUICE_MAX_COLUMNS",
        ),
        (workbook(&[("a", &names.join("|"))]), "SLUICE_MAX_COLUMNS"),
        (b"{\"c\": [[[[1]]]]}".to_vec(), "SLUICE_MAX_NESTING"),
    ] {
        let validation_result = validate_with(&plan(PAIRS), &batch, Label::Generic, &Settings { limits, ..settings() });
        assert_eq!(validation_result.verdict, Verdict::Unreadable);
        assert_contains(&validation_result.reasons[0], setting);
    }
}

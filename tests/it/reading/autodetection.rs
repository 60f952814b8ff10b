//! A file with another delimiter, encoding or layout gives the same result as the clean file, with a notice.

use sluice_contract::report::Verdict;

use crate::support::assert_contains;
use crate::support::engine::{invalid_rows, notice_kinds, plan, settings, split_rows, unreadable_reason, validate};
use crate::support::formats::{gzip, utf16, workbook, zip, zstd};

const CONTRACT: &str = "\
schema: {id: String, city: String, amount: Float64, due: Date}
steps: [col_vals_gt: {columns: amount, value: 0}]
";
const CLEAN: &str =
    "id,city,amount,due\n007,Zürich,1234.5,2026-01-31\n008,Besançon,-2,2026-02-01\n009,,0.25,2026-12-01\n";

/// Returns variants of [`CLEAN`], each with the kinds of notice that it must give.
fn cases() -> Vec<(Vec<u8>, &'static [&'static str])> {
    let text = |text: String| text.into_bytes();
    let padded = CLEAN.replace(',', ", ").replace("Zürich", "\"Zürich\" ");
    vec![
        (text(CLEAN.replace(',', ";")), &["delimiter"]),
        (text(CLEAN.replace(',', "\t")), &["delimiter"]),
        (text(CLEAN.replace(',', "|")), &["delimiter"]),
        (text(format!("sep=:\n{}", CLEAN.replace(',', ":"))), &["delimiter", "skip_lines"]),
        (
            text(CLEAN.replace(',', ";").replace('.', ",").replace("1234", "1.234")),
            &["decimal", "delimiter", "thousands"],
        ),
        (text(format!("\u{feff}{CLEAN}")), &["bom"]),
        (utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes), &["encoding"]),
        (utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes), &["encoding"]),
        (encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(), &["encoding"]),
        (text(CLEAN.replace('\n', "\r\n")), &["line_end"]),
        (text(CLEAN.replace('\n', "\r")), &["line_end"]),
        (text(CLEAN.replacen('\n', "\r\n", 2)), &["line_end"]),
        (text(format!("Invoices; March,,,\n,,,\n{CLEAN}")), &["skip_lines"]),
        (text(format!("# Exported: \"today\n# Source: ledger\n{CLEAN}")), &["skip_lines"]),
        (text(format!("{}\n  \n,,,\n", CLEAN.replacen("\n008", "\n\n008", 1))), &["skip_empty_rows"]),
        (text(CLEAN.replace('\n', ",,\n")), &["skip_empty_columns"]),
        (text(CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1)), &["skip_empty_columns"]),
        (text(CLEAN.replace("id,city", " ID,City ")), &["exact_header"]),
        (text(CLEAN.replace(",1234.5,", ", 1234.5\u{a0},")), &["trim"]),
        (text(padded), &["trim"]),
        (text(CLEAN.trim_end().to_owned()), &[]),
        (text(format!("Period,2026-01-01,to,now\n{CLEAN}")), &["skip_lines"]),
        (text(format!("{CLEAN}\n(3 rows affected)\n")), &["skip_footer"]),
        (text(CLEAN.replacen('\n', "\n--,----,------,---\n", 1)), &["skip_underline"]),
        (text(format!("{}\x1A", CLEAN.trim_end())), &["skip_end_mark"]),
        (text(CLEAN.replace(',', ",,")), &["skip_empty_columns"]),
        (zip(&[("march.csv", CLEAN.as_bytes())]), &["unzip"]),
        (gzip(CLEAN), &[]),
        ([gzip(&CLEAN[..30]), gzip(&CLEAN[30..])].concat(), &[]),
        (zstd(gzip(utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes))), &["encoding"]),
        (workbook(&[("Sheet1", &CLEAN.replace(',', "|").replace("\n0", "\n'0"))]), &[]),
    ]
}

#[test]
fn each_variant_gives_the_clean_files_rows_and_a_notice() {
    let read = |batch: &[u8]| {
        let (validation_result, [valid, _]) = split_rows(&plan(CONTRACT), batch, &settings());
        let outcome =
            (validation_result.reasons.clone(), validation_result.rows, invalid_rows(&validation_result), valid);
        (outcome, validation_result)
    };
    let (clean, validation_result) = read(CLEAN.as_bytes());
    assert_eq!(clean.3[0], serde_json::json!({"id": "007", "city": "Zürich", "amount": 1234.5, "due": "2026-01-31"}));
    assert_eq!(notice_kinds(&validation_result), [""; 0]);
    for (batch, notices) in cases() {
        let (outcome, validation_result) = read(&batch);
        assert_eq!(
            (&outcome, &notice_kinds(&validation_result)[..]),
            (&clean, notices),
            "{}",
            String::from_utf8_lossy(&batch)
        );
    }
}

#[test]
fn strict_mode_accepts_no_nonstandard_variant() {
    // CRLF is the line end of the CSV standard, so strict mode accepts it.
    let is_standard =
        |batch: &[u8], notices: &[&str]| notices.is_empty() || notices == ["line_end"] && batch.contains(&b'\n');
    for (batch, notices) in cases() {
        let validation_result =
            validate("read: {strict: true}\nschema: {id: String, city: String, amount: Float64, due: Date}", &batch);
        assert_eq!(
            validation_result.verdict == Verdict::Passed,
            is_standard(&batch, notices),
            "{}",
            String::from_utf8_lossy(&batch)
        );
        assert_eq!(notice_kinds(&validation_result), [""; 0]);
    }
}

#[test]
fn the_report_records_read_options_that_can_be_pinned() {
    for (batch, _) in cases() {
        let found = validate(CONTRACT, &batch);
        let is_mixed = batch.starts_with(CLEAN.replacen('\n', "\r\n", 2).as_bytes());
        let pinned = validate(&format!("{CONTRACT}read: {}", serde_json::json!(found.findings.read)), &batch);
        assert_eq!(pinned.rows == found.rows, !is_mixed, "{pinned:#?}");
    }
    let european = validate(CONTRACT, "Title\r\nid;city;amount;due\r\n1;;1,5;31.01.2026\r\n").findings.read;
    let expected = serde_json::json!({
        "encoding": "utf-8", "bom": false, "line_end": "crlf", "delimiter": ";", "quote": "\"", "skip_lines": 1, "header": true,
        "columns": {"amount": {"decimal": ","}, "due": {"date_format": "%d.%m.%Y"}},
    });
    assert_eq!(serde_json::json!(european), expected);
}

#[test]
fn line_numbers_refer_to_the_original_file() {
    let validation_result =
        validate(CONTRACT, format!("Title\r\r{}", CLEAN.replace("Zürich", "\"Zü\nrich\"").replace("\n008", "\n\n008")));
    let sample = &validation_result.findings.checks[1].samples[0];
    assert_eq!((sample.row, sample.line), (2, Some(7)));
}

#[test]
fn rows_that_could_be_data_are_never_taken_for_titles() {
    let rows = "001,Bern,-5,2026-01-01\n002,Bonn,-5,2026-01-01\n";
    for batch in [format!("{rows}{CLEAN}"), format!("{rows}\n{CLEAN}"), format!("001,,-5,2026-01-01\n{CLEAN}")] {
        let validation_result = validate("schema: {id: String, city: String, amount: Float64, due: Date}", &batch);
        assert!(validation_result.verdict >= Verdict::Failed, "{batch}");
    }
}

#[test]
fn no_row_of_a_narrow_or_nameless_table_is_dropped() {
    assert_eq!(validate("schema: {id: String, n: String}", "x,a\n\nid,n\n1,a\n").verdict, Verdict::Failed);
    for (batch, rows) in [
        (",name\n0,\n1,bob\n2,cy\n", 3),
        (",name,x\na,ann,b\nc,bob,d\n", 2),
        ("a,b\n1,2,3\n4,5,6\n", 2),
        ("Title\na,b\n1,2\n", 1),
    ] {
        assert_eq!(validate("steps: [rows_complete: {}]", batch).rows.total, rows, "{batch}");
    }
}

#[test]
fn a_single_column_may_have_decimal_commas_or_a_ragged_row() {
    let [valid, _] = split_rows(&plan("schema: {a: Float64}"), b"a\n1,5\n2,25\n3\n", &settings()).1;
    assert_eq!(valid[1]["a"], 2.25);
    assert_eq!(invalid_rows(&validate("schema: {a: Float64}", "a\n1\n2,25\n3\n")), [2]);
}

#[test]
fn an_encoding_is_detected_from_the_whole_file_or_not_at_all() {
    let ascii = format!("a\n{}", "plain\n".repeat(3000));
    let late = [ascii.as_bytes(), b"caf\xE9 \x80\n"].concat();
    let small_blocks = sluice_engine::Settings { block_bytes: 1000, ..settings() };
    assert_eq!(split_rows(&plan("schema: {a: String}"), &late, &small_blocks).1[0][3000]["a"], "café €");

    let refused = |tail: &[u8]| unreadable_reason("schema: {a: String}", [b"a\n", tail].concat());
    assert_contains(&refused(b"caf\xC3\xA9\ncaf\xE9\n"), "line 3 is not UTF-8 text, though line 2 is");
    let unmarked = utf16("a\nb\n", u16::to_le_bytes);
    assert_contains(&unreadable_reason("schema: {a: String}", &unmarked), "`read.encoding`");
    assert_eq!(validate("schema: {a: String}\nread: {encoding: utf-16le}", &unmarked).rows.valid, 1);
    let cyrillic = split_rows(
        &plan("schema: {a: String}\nread: {encoding: windows-1251}"),
        b"a\n\xCC\xEE\xF1\xEA\xE2\xE0\n",
        &settings(),
    );
    assert_eq!(cyrillic.1[0][0]["a"], "Москва");
}

//! `read` options are used, and enforced.

use serde_json::{Value, json};
use sluice_contract::report::{Status, Verdict};

use crate::support::assert_contains;
use crate::support::engine::{
    invalid_rows, lint, notice_kinds, plan, settings, split_rows, unreadable_reason, validate,
};
use crate::support::formats::{gzip, workbook};

fn contract(kind: &str, read: &str) -> String {
    format!("schema: {{a: \"{kind}\", b: String}}\nread: {{{read}}}")
}

#[test]
fn each_option_gives_its_reading_without_a_notice() {
    let cases: [(&str, &str, &str, Value); 13] = [
        ("String", "quote: \"'\"", "a,b\n'x,''y\"',z\n", json!("x,'y\"")),
        ("String", "quote: none", "a,b\n\"x,z\n", json!("\"x")),
        ("Int64", "header: false", "7,z\n", json!(7)),
        ("Int64", "skip_lines: 2", "a,b\n\"\na,b\n7,z\n", json!(7)),
        ("String", "null_values: [-, NA]", "a,b\nNA,z\n", json!(null)),
        ("String", "null_values: [NA]", "a,b\n\"NA\",z\n", json!("NA")),
        ("Int64", "null_values: [-999]", "a,b\n-999,z\n", json!(null)),
        ("String", "trim: true", "a,b\n x ,z\n", json!("x")),
        ("Int64", "skip_empty_rows: false", "a,b\n,\n", json!(null)),
        ("Boolean", "true_values: [X, yes], false_values: [-]", "a,b\nx,z\n", json!(true)),
        ("Date", "columns: {a: {date_format: '%j/%Y'}}", "a,b\n032/2026,z\n", json!("2026-02-01")),
        ("Datetime", "date_format: '%s'", "a,b\n1767225600,z\n", json!("2026-01-01T00:00:00Z")),
        ("Datetime", "timezone: Europe/Paris", "a,b\n2026-07-01 12:00,z\n", json!("2026-07-01T12:00:00+02:00")),
    ];
    for (kind, read, batch, expected) in cases {
        let (validation_result, [valid, _]) = split_rows(&plan(&contract(kind, read)), batch.as_bytes(), &settings());
        assert_eq!(
            (validation_result.verdict, notice_kinds(&validation_result)),
            (Verdict::Passed, vec![]),
            "{read}: {:?}",
            validation_result.reasons
        );
        assert_eq!(valid[0]["a"], expected, "{read}");
    }
}

#[test]
fn a_file_that_departs_from_an_option_is_unreadable() {
    for (read, batch, cause) in [
        ("delimiter: ';'", "a,b\n1,z\n", "separated by \",\", but `read.delimiter` is \";\""),
        ("delimiter: ';'", "sep=,\na,b\n1,z\n", "`read.delimiter`"),
        ("encoding: windows-1252", "a,b\n1,é\n", "line 2 is utf-8"),
        ("encoding: utf-16", "\u{feff}a,b\n1,z\n", "the batch is utf-8"),
        ("bom: true", "a,b\n1,z\n", "no byte order mark"),
        ("line_end: lf", "a,b\n1,z\n2,z\r\n", "line 3 ends in crlf"),
        ("skip_lines: 5", "a,b\n1,z\n", "`read.skip_lines`"),
    ] {
        assert_contains(&unreadable_reason(&contract("Int64", read), batch), cause);
    }
    assert_contains(&unreadable_reason(&contract("Int64", "encoding: utf-8"), b"a,b\n1,\xE9\n"), "line 2 is not UTF-8");
}

#[test]
fn a_cell_that_departs_from_an_option_is_a_read_error() {
    for (kind, read, cell) in [
        ("Float64", "decimal: ','", "1.5"),
        ("Float64", "decimal: '.'", "\"1,5\""),
        ("Int64", "thousands: none", "1 000"),
        ("Int64", "trim: false", " 1"),
        ("Int64", "null_values: [-]", "NA"),
        ("Date", "date_format: '%d/%m/%Y'", "2026-01-31"),
        ("Date", "date_format: iso", "31/01/2026"),
        ("Boolean", "true_values: Y, false_values: N", "true"),
        ("Datetime", "timezone: Europe/Paris", "2026-03-29 02:30"),
    ] {
        assert_eq!(invalid_rows(&validate(&contract(kind, read), format!("a,b\n{cell},z\n"))), [1], "{read}");
    }
    assert_eq!(validate(&contract("Int64", "exact_header: true"), "A,b\n1,z\n").verdict, Verdict::Failed);
}

#[test]
fn lint_refuses_options_that_cannot_work() {
    for read in [
        "date_format: dd/mm/yyyy",
        "date_format: '%d/%m'",
        "encoding: klingon",
        "decimal: ',', thousands: ','",
        "true_values: [Y]",
        "trailer: '{total}'",
        "delimeter: ';'",
    ] {
        assert_eq!(lint(&format!("name: a\n{}", contract("Int64", read))).errors.len(), 1, "{read}");
    }
}

#[test]
fn a_trailer_must_be_there_and_must_match() {
    let contract = contract("Float64", "trailer: 'END,{count},{sum:a}'");
    let outcomes = |batch: &[u8]| {
        let validation_result = validate(&contract, batch);
        assert_eq!(validation_result.rows.total, 2, "{:?}", validation_result.reasons);
        validation_result.findings.checks[1..].iter().map(|check| check.reason.clone()).collect::<Vec<_>>()
    };
    assert_eq!(outcomes(b"a,b\n0.1,x\n0.2,y\nEND,0002,0.30\n\n"), [None, None]);
    assert_eq!(outcomes(&gzip("a,b\r\n\"999,5\",x\r\n1,y\r\n\"END\",\"2\",\"1.000,5\"")), [None, None]);
    assert_eq!(outcomes(&workbook(&[("a", "a|b\n0.1|x\n0.2|y\nEND|2|0.3")])), [None, None]);
    let [count, sum] = ["there are 2 rows, and the trailer states 3", "the sum is 0.3, and the trailer states 0.31"];
    assert_eq!(outcomes(b"a,b\n0.1,x\n0.2,y\nEND,3,0.31\n"), [Some(count.to_owned()), Some(sum.to_owned())]);
    assert_eq!(
        validate(&format!("{contract}\nthresholds: {{error: 9}}"), "a,b\n1,x\nEND,2,1").verdict,
        Verdict::Failed
    );
    assert_contains(&unreadable_reason(&contract, "a,b\n0.1,x\n0.2,y\n"), "is the file cut short?");
    assert_eq!(validate(&contract, "{\"a\": 1, \"b\": \"x\"}").findings.checks[1].status, Status::Skipped);
    assert_eq!(
        validate("schema: {a: Int64}\nread: {trailer: 'T{count+2}{any}'}", "a\n1\nT003 of 31 March").verdict,
        Verdict::Passed
    );
}

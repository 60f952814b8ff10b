//! Each column has one number, date or boolean format, which is detected from all its values.

use serde_json::{Value, json};
use sluice_engine::Settings;

use crate::support::assert_contains;
use crate::support::engine::{plan, settings, split_rows, unreadable_reason};

fn batch(cells: &str) -> String {
    cells.split('|').fold("a,b\n".to_owned(), |batch, cell| format!("{batch}\"{cell}\",x\n"))
}

/// Returns the values of column `a`, with `"!"` for a read error. Blocks are small, so that the first has few cells.
#[track_caller]
fn values(contract: &str, batch: &str) -> Value {
    let (validation_result, [mut rows, invalid]) =
        split_rows(&plan(contract), batch.as_bytes(), &Settings { block_bytes: 24, ..settings() });
    assert!(validation_result.rows.total > 0, "{:?}", validation_result.reasons);
    assert_eq!(validation_result, split_rows(&plan(contract), batch.as_bytes(), &settings()).0);
    for row in invalid {
        rows.insert(row["_row"].as_u64().unwrap() as usize - 1, json!({"a": "!"}));
    }
    rows.iter().map(|row| row["a"].clone()).collect()
}

fn schema_with_type(kind: &str) -> String {
    format!("schema: {{a: '{kind}', b: String}}\n")
}

#[test]
fn the_only_format_that_fits_is_detected() {
    for (kind, cells, expected) in [
        ("Float64", "1,234|2,345|3,456|12,5", json!([1.234, 2.345, 3.456, 12.5])),
        ("Float64", "1,234|2,345|3,456|1,234.5", json!([1234.0, 2345.0, 3456.0, 1234.5])),
        ("Float64", "1.234|-1.234.567,5|7", json!([1234.0, -1234567.5, 7.0])),
        ("Float64", "1.234|2.345", json!([1.234, 2.345])),
        ("Float64", "1\u{202f}234,5|1 000|1,5e3", json!([1234.5, 1000.0, 1500.0])),
        ("Decimal(12,2)", "1'234.50|12", json!([1234.5, 12.0])),
        ("Float64", "(1.234,5)|2,5-|−3", json!([-1234.5, -2.5, -3.0])),
        ("Int64", "950|1,234|12,34,567", json!([950, 1234, 1234567])),
        ("Int64", "1,234|NA|n/a|\\N|NULL|", json!([1234, null, null, null, null, null])),
        (
            "Date",
            "01/02/2026|03/04/2026|05/06/2026|13/02/2026",
            json!(["2026-02-01", "2026-04-03", "2026-06-05", "2026-02-13"]),
        ),
        (
            "Date",
            "1/2/2026|3/4/2026|5/6/2026|2/13/2026",
            json!(["2026-01-02", "2026-03-04", "2026-05-06", "2026-02-13"]),
        ),
        ("Date", "01/01/2026|02/02/2026", json!(["2026-01-01", "2026-02-02"])),
        ("Date", "01.02.2026|31.12.9999", json!(["2026-02-01", "9999-12-31"])),
        ("Date", "20260201", json!(["2026-02-01"])),
        ("Date", "2026/02/01", json!(["2026-02-01"])),
        ("Date", "1 Feb 2026|2 February 2026", json!(["2026-02-01", "2026-02-02"])),
        ("Date", "Feb 1, 2026", json!(["2026-02-01"])),
        ("Datetime", "2/13/2026 1:05 PM|2/14/2026", json!(["2026-02-13T13:05:00", "2026-02-14T00:00:00"])),
        ("Datetime", "13.02.2026 13:05:07.5 +01:00", json!(["2026-02-13T12:05:07.500Z"])),
        ("Boolean", "Yes|no", json!([true, false])),
        ("Boolean", "0|1", json!([false, true])),
        ("Boolean", "WAHR|FALSCH", json!([true, false])),
        ("String", "1,234|NA| 007 |", json!(["1,234", "NA", " 007 ", ""])),
    ] {
        assert_eq!(values(&schema_with_type(kind), &batch(cells)), expected, "{cells}");
    }
}

#[test]
fn a_cell_in_another_format_than_its_column_is_a_read_error() {
    for (kind, cells, expected) in [
        ("Float64", "1,5|1.5|2.5|3.125", json!(["!", 1.5, 2.5, 3.125])),
        ("Float64", "1,5|2,5|3.5|1,23,4", json!([1.5, 2.5, "!", "!"])),
        ("Int64", "1|2|1.234|17,5", json!([1, 2, "!", "!"])),
        ("Date", "01/02/2026|2026-01-31|2026-02-01", json!(["!", "2026-01-31", "2026-02-01"])),
        ("Date", "31/01/2026|31/02/2026|46053", json!(["2026-01-31", "!", "!"])),
        ("Boolean", "true|false|1", json!([true, false, "!"])),
    ] {
        assert_eq!(values(&schema_with_type(kind), &batch(cells)), expected, "{cells}");
    }
}

#[test]
fn where_two_formats_fit_the_message_names_both_and_the_setting_to_use() {
    for (kind, cells, readings, setting, first) in [
        (
            "Date",
            "01/01/2026|01/02/2026",
            ["day first", "month first"],
            "date_format: \"%m/%d/%Y\"",
            json!("2026-01-01"),
        ),
        ("Date", "31/01/26", ["1900s", "2000s"], "date_format: \"%d/%m/%y\"", json!("2026-01-31")),
        ("Float64", "1,234|5", ["decimal point", "decimal comma"], "decimal: \".\"", json!(1234.0)),
        ("Float64", "1,234|5", ["decimal point", "decimal comma"], "decimal: \",\"", json!(1.234)),
        ("Int64", "1,000", ["decimal point", "decimal comma"], "decimal: \".\"", json!(1000)),
        ("Float64", "101.250|101.375|101,25", ["decimal point", "decimal comma"], "decimal: \".\"", json!(101.25)),
    ] {
        let cause = unreadable_reason(&schema_with_type(kind), batch(cells));
        ["column `a`", readings[0], readings[1], setting].iter().for_each(|part| assert_contains(&cause, part));
        for read in [format!("{{{setting}}}"), format!("{{columns: {{a: {{{setting}}}}}}}")] {
            assert_eq!(values(&format!("{}read: {read}", schema_with_type(kind)), &batch(cells))[0], first);
        }
    }
}

#[test]
fn the_rest_of_the_file_can_make_a_decimal_point_ambiguous() {
    let (whole, fraction) = ("schema: {a: Int64, b: Float64}", "schema: {a: Float64, b: Float64}");
    assert_eq!(values(whole, "a;b\n5;1\n6;1\n7;1\n8;1\n9;1\n1.234;1\n1.000;1\n"), json!([5, 6, 7, 8, 9, 1234, 1000]));
    assert_eq!(values(whole, "a;b\n5;1\n1.234;1.5\n"), json!([5, "!"]));
    assert_eq!(values(fraction, "a;b\n1.234;1.5\n"), json!([1.234]));
    assert_eq!(values(fraction, "a\tb\n1.234\t1\n"), json!([1.234]));
    for (contract, batch) in [
        (whole, "a\tb\n25.000\t1\n950\t1\n"),
        (whole, "a;b\n17;1\n2,500;1\n"),
        (fraction, "a;b\n1.500;1\n950;1\n"),
        (fraction, "a\tb\n1.234\t1,5\n"),
    ] {
        assert_contains(&unreadable_reason(contract, batch), "two ways");
    }
}

#[test]
fn undeclared_columns_get_a_format_too_and_are_text_where_ambiguous() {
    assert_eq!(
        values("steps: [col_vals_gt: {columns: a, value: 1}]", &batch("2|3|4|5|1,5|lots")),
        json!([2.0, 3.0, 4.0, 5.0, 1.5, "!"])
    );
    assert_eq!(values("steps: [col_vals_not_null: {columns: a}]", &batch("01/02/2026")), json!(["01/02/2026"]));
    assert_eq!(
        values("steps: [col_vals_not_null: {columns: a}]", &batch("01/02/2026|02/02/2026|13/02/2026"))[0],
        "2026-02-01"
    );
}

#[test]
fn an_undeclared_column_rounds_no_integer() {
    let contract = "steps: [col_vals_le: {columns: a, value: 9007199254740992}]";
    assert_eq!(values(contract, &batch("9007199254740993|1.5")), json!(["!", 1.5]));
}

#[test]
fn formats_apply_to_json_dates_but_not_to_json_numbers() {
    let contract = "schema: {a: Float64}\nread: {decimal: ','}";
    assert_eq!(values(contract, "{\"a\": 1.5}\n{\"a\": \"1,5\"}\n"), json!([1.5, "!"]));
    assert_eq!(values("schema: {a: Date}", "[{\"a\": \"31.01.2026\"}]"), json!(["2026-01-31"]));
}

#[test]
fn iso_times_are_not_ambiguous_in_a_file_with_semicolons() {
    for (kind, cells, expected) in [
        ("Datetime", "2026-03-31 08:30:00|2026-03-31 09:00", json!(["2026-03-31T08:30:00", "2026-03-31T09:00:00"])),
        ("Datetime", "2026-03-31T08:30:00.120000", json!(["2026-03-31T08:30:00.120"])),
        (
            "Datetime",
            "2026-03-31T08:30:00Z|2026-03-31T08:30:00+01",
            json!(["2026-03-31T08:30:00Z", "2026-03-31T07:30:00Z"]),
        ),
        ("Time", "08:30|09:15:00.5", json!(["08:30:00", "09:15:00.500"])),
    ] {
        for delimiter in [";", "\t"] {
            let batch = batch(cells).replace(',', delimiter);
            assert_eq!(values(&schema_with_type(kind), &batch), expected, "{batch}");
        }
    }
}

/// A space before a cell keeps it from the fast parsers.
#[test]
fn cells_in_a_local_format_are_read_alike_with_and_without_padding() {
    let mut random = fastrand::Rng::with_seed(26);
    for (kind, read, seeds) in [
        ("Float64", "decimal: ',', thousands: '.'", ["12,5", "-1.234,50", "1234567,891"]),
        ("Float64", "decimal: '.', thousands: ','", ["12.5", "-1,234.50", "999"]),
        ("Int16", "decimal: ',', thousands: '.', null_values: ['999']", ["999", "-1.234", "32767"]),
        ("Decimal(6, 2)", "decimal: ','", ["12,5", "-9999,99", "0,125"]),
        ("Date", "date_format: '%d.%m.%Y'", ["31.03.2026", "29.02.2024", "01.01.0999"]),
        ("Date", "date_format: '%m/%d/%Y'", ["03/31/2026", "02/28/1900", "12/01/2026"]),
    ] {
        let mut cell = |index: usize| {
            let mut bytes = seeds[index % 3].as_bytes().to_vec();
            let at = random.usize(..bytes.len() * 2);
            bytes.get_mut(at).into_iter().for_each(|byte| *byte = *random.choice(b"0123459,./-").unwrap());
            String::from_utf8(bytes).unwrap()
        };
        let (cells, contract) =
            (Vec::from_iter((0..300).map(&mut cell)), format!("{}read: {{{read}}}", schema_with_type(kind)));
        let [plain, padded] = ["", " "].map(|padding| {
            values(&contract, &batch(&Vec::from_iter(cells.iter().map(|cell| format!("{padding}{cell}"))).join("|")))
        });
        assert_eq!(plain, padded, "{kind} {read}");
        assert!(plain.as_array().unwrap().iter().filter(|value| **value != "!").count() > 100, "{kind} {read}");
    }
}

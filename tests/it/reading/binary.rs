//! Parquet, Arrow and workbooks.

use polars::prelude::*;
use polars_parquet::write::CompressionOptions;
use serde_json::json;
use sluice_contract::report::{Format, Verdict};

use crate::support::assert_contains;
use crate::support::engine::{invalid_rows, notice_kinds, plan, settings, split_rows, unreadable_reason, validate};
use crate::support::formats::{arrow_file, arrow_stream, gzip, parquet, plain_parquet, workbook};

fn columns() -> Vec<Series> {
    let price =
        Int128Chunked::from_slice("price".into(), &[123_456_789_012_345_678_901, -1]).into_decimal_unchecked(30, 10);
    let side =
        Series::new("side".into(), ["buy", "lend"]).cast(&DataType::from_categories(Categories::global())).unwrap();
    vec![price.into_series(), side, Series::new("until".into(), [2_932_896_i32, 0]).into_date()]
}

#[test]
fn every_codec_and_layout_keeps_decimals_categoricals_and_far_dates() {
    use CompressionOptions::{Brotli, Gzip, Lz4Raw, Snappy, Zstd};
    let contract = "\
schema: {price: 'Decimal(30,10)', side: Categorical, until: Date}
steps:
  - col_vals_eq: {columns: price, value: 12345678901.2345678901}
  - col_vals_in_set: {columns: side, set: [buy, sell]}
  - col_vals_eq: {columns: until, value: 9999-12-31}";
    let parquets = [Snappy, Gzip(None), Zstd(None), Lz4Raw, Brotli(None)].map(|codec| parquet(&columns(), 1, codec));
    for batch in parquets.into_iter().chain([
        gzip(plain_parquet(&columns())),
        arrow_file(&columns(), 2),
        arrow_stream(&columns(), 1),
    ]) {
        let validation_result = validate(contract, batch);
        let failed: Vec<_> = validation_result.findings.checks.iter().map(|check| check.failed).collect();
        assert_eq!(
            (failed, invalid_rows(&validation_result)),
            (vec![0, 1, 1, 1], vec![2]),
            "{:?}",
            validation_result.reasons
        );
        assert_eq!(validation_result.findings.checks[1].samples[0].values["price"].as_deref(), Some("-0.0000000001"));
    }
}

#[test]
fn a_file_cut_anywhere_is_unreadable() {
    let numbers = [Series::new("a".into(), [1_i64, 2, 3])];
    for whole in [plain_parquet(&numbers), arrow_file(&numbers, 1), arrow_stream(&numbers, 1)] {
        assert_eq!(validate("schema: {a: Int64}", &whole).verdict, Verdict::Passed);
        for length in (8..whole.len()).step_by(4) {
            assert_contains(&unreadable_reason("schema: {a: Int64}", &whole[..length]), "cut short");
        }
    }
}

#[test]
fn a_default_time_zone_holds_for_typed_columns_too() {
    let noon = Series::new("t".into(), [1_782_907_200_000_i64]).into_datetime(TimeUnit::Milliseconds, None);
    let contract = "read: {timezone: Europe/Paris}\nsteps: [col_vals_eq: {columns: t, value: 2026-07-01T10:00:00Z}]";
    assert_eq!(validate(contract, plain_parquet(&[noon])).verdict, Verdict::Passed);
}

const LEDGER: &str = "schema: {id: String, amount: 'Decimal(9,2)', day: Date, at: Datetime, open: Boolean}\n";
const SHEET: &str = "\
Ledger

|id|amount|day|at|open
|1001|12.5|2026-02-01|2026-02-01T09:30:15|TRUE
|'a,\"b\"\\nc|'1,5|'13/02/2026|2026-02-01

|1003|=1/0|46053|2026-02-01|FALSE";

#[test]
fn a_sheets_cells_keep_their_types_and_their_row_numbers() {
    let (validation_result, [valid, invalid]) = split_rows(&plan(LEDGER), &workbook(&[("March", SHEET)]), &settings());
    assert_eq!(validation_result.format, Some(Format::Xlsx));
    let first = json!({"id": "1001", "amount": 12.5, "day": "2026-02-01", "at": "2026-02-01T09:30:15", "open": true});
    let second =
        json!({"id": "a,\"b\"\nc", "amount": 1.5, "day": "2026-02-13", "at": "2026-02-01T00:00:00", "open": null});
    assert_eq!(valid, [first, second]);
    assert_eq!(
        (&invalid[0]["_row"], &invalid[0]["_line"], &invalid[0]["amount"]),
        (&json!(3), &json!(7), &json!("#DIV/0!"))
    );
    assert_eq!(
        invalid[0]["_reasons"],
        json!(["read:amount: a spreadsheet error", "read:day: not a date in this column's format"])
    );
}

#[test]
fn the_sheet_is_the_one_named_or_the_only_one_that_fits() {
    let one_fits = validate(LEDGER, workbook(&[("Notes", "Read me"), ("Empty", ""), ("March", SHEET)]));
    assert_eq!((one_fits.findings.read.sheet.as_deref(), one_fits.rows.total), (Some("March"), 3));
    assert!(notice_kinds(&one_fits).contains(&"sheet"));

    let months = workbook(&[("March", SHEET), ("April", "id|amount|day|at|open\n1")]);
    assert_contains(&unreadable_reason(LEDGER, &months), "[\"March\", \"April\"]; name one in `read.sheet`");
    assert_eq!(validate(&format!("{LEDGER}read: {{sheet: April}}"), &months).rows.total, 1);
    assert_contains(&unreadable_reason(&format!("{LEDGER}read: {{sheet: May}}"), &months), "no sheet \"May\"");
}

#[test]
fn a_sheet_that_could_be_the_real_table_is_not_passed_over() {
    let contract = "schema: {id: Int64, amount: Int64}";
    let beside_an_example = |other| workbook(&[("Example", "id|amount\n1|5\n2|6"), ("Other", other)]);
    for data in ["id|Amount (EUR)\n1|-5", "id|total|note\n1|-5\n2|-6\n3|-7"] {
        assert_contains(&unreadable_reason(contract, beside_an_example(data)), "name one in `read.sheet`");
    }
    assert_eq!(validate(contract, beside_an_example("Fill in the|first|sheet\namount")).verdict, Verdict::Passed);
}

//! `--valid-out` and `--invalid-out`, and folders of files.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::parse_ndjson;
use crate::support::formats::gzip;

const CONTRACT: &str = "\
name: rows
schema: {id: String, n: Int32, price: 'Decimal(20,2)'}
steps: [col_vals_gt: {id: positive, columns: price, value: 0}, rows_distinct: {id: unique, columns_subset: id}]
";
const BATCH: &str = "id;n;price\n=1+1;1;123456789012345678,9\n@cmd;x;-2,5\n\"\";;1\nshort\n";

fn read(workdir: &Workdir, name: &str) -> String {
    std::fs::read_to_string(workdir.path(name)).unwrap()
}

#[test]
fn valid_rows_hold_values_and_invalid_ones_what_was_sent_with_the_reasons() {
    let workdir = Workdir::with_files(&[("c.yaml", CONTRACT), ("b.csv", BATCH)]);
    assert_eq!(workdir.run("validate c.yaml b.csv --valid-out v.csv --invalid-out i.csv").status, 1);
    assert_eq!(read(&workdir, "v.csv"), "id,n,price\n=1+1,1,123456789012345678.90\n\"\",,1.00\n");
    let invalid = "\
id,n,price,_row,_line,_object,_reasons,_raw
'@cmd,x,\"-2,5\",2,3,,\"read:n: not a number | positive: expected: price is greater than 0\",
,,,4,5,,read: the row has 1 fields where the header has 3,short
";
    assert_eq!(read(&workdir, "i.csv"), invalid);

    workdir.run("validate c.yaml b.csv --valid-out v.csv --escape-formulas --invalid-out i.ndjson");
    assert_contains(&read(&workdir, "v.csv"), "\n'=1+1,");
    assert_eq!(parse_ndjson(&read(&workdir, "i.ndjson"))[0]["n"], "x");
}

#[test]
fn valid_rows_meet_their_contract_in_every_format() {
    let workdir = Workdir::with_files(&[
        ("c.yaml", CONTRACT),
        ("b.csv", BATCH),
        ("any.yaml", "name: any\nsteps: [col_vals_not_null: {columns: _reasons}]"),
    ]);
    for extension in ["csv", "ndjson", "parquet"] {
        workdir.run(&format!("validate c.yaml b.csv --valid-out v.{extension} --invalid-out i.{extension}"));
        for (contract, file) in [("c", "v"), ("any", "i")] {
            let report = workdir
                .run(&format!("validate {contract}.yaml {file}.{extension} --json --valid-out again.{extension}"))
                .json();
            assert_eq!(
                (&report["verdict"], &report["rows"]["total"]),
                (&json!("passed"), &json!(2)),
                "{file}.{extension}"
            );
        }
    }
}

#[test]
fn json_values_that_nothing_declares_go_through_untouched() {
    let record = r#"{"_row":1,"big":12345678901234567890.10,"text":"5","deep":{"z":[1,null]}}"#;
    let workdir = Workdir::with_files(&[
        ("c.yaml", "name: c\nsteps: [col_vals_gt: {columns: _row, value: 0}]"),
        ("b.json", &format!("[{record}, {{\"_row\": 0}}]")),
    ]);
    workdir.run("validate c.yaml b.json --valid-out v.ndjson --invalid-out i.ndjson");
    assert_eq!(read(&workdir, "v.ndjson").trim_end(), record);
    let invalid = &parse_ndjson(&read(&workdir, "i.ndjson"))[0];
    assert_eq!((&invalid["_row"], &invalid["__row"]), (&json!(0), &json!(2)));
}

#[test]
fn outputs_are_written_whatever_the_verdict_and_never_over_an_input() {
    let workdir = Workdir::with_files(&[("c.yaml", CONTRACT), ("b.csv", BATCH), ("v.csv", "yesterday's rows")]);
    assert_eq!(
        workdir.pipe(b"id,n,price\n\"", "validate c.yaml - --valid-out v.csv --invalid-out i.parquet").status,
        3
    );
    assert_eq!(read(&workdir, "v.csv"), "");
    workdir.pipe(b"id,n,price\n", "validate c.yaml - --valid-out v.csv");
    assert_eq!(read(&workdir, "v.csv"), "id,n,price\n");
    for flags in [
        "--valid-out ./b.csv",
        "--valid-out v.csv --invalid-out v.csv",
        "--valid-out v.txt",
        "--valid-out absent/v.csv",
    ] {
        assert_eq!(workdir.run(&format!("validate c.yaml b.csv {flags}")).status, 2, "{flags}");
    }
    assert_eq!(read(&workdir, "b.csv"), BATCH);
}

#[test]
fn a_folder_is_one_batch() {
    let workdir = Workdir::with_files(&[
        ("c.yaml", CONTRACT),
        ("in/a.csv", "id,n,price\nx,1,1\ny,1,1\n"),
        ("in/_SUCCESS", ""),
        ("in/.a.csv.crc", "?"),
    ]);
    workdir.write("in/late/b.csv.gz", gzip("ID,n,price\r\ny,1,1\r\n"));
    let report = workdir.run("validate c.yaml in --json").json();
    let samples = json!([
        {"row": 2, "object": "a.csv", "line": 3, "values": {"id": "y"}},
        {"row": 3, "object": "late/b.csv.gz", "line": 2, "values": {"id": "y"}},
    ]);
    assert_eq!(report["checks"][2]["samples"], samples);
    assert_eq!(report["objects"][0], json!({"name": "a.csv", "bytes": 23, "rows": 2}));

    for (third, cause) in [
        ("id,price\nz,1\n", "in \"z\": column 2 is `price`, but `n` in the first object"),
        ("\n\n", "in \"z\": column 1"),
        ("id;n;price\nz;1;1,250\n", "its delimiter"),
        ("[]", "its format is json"),
    ] {
        workdir.write("in/z", third);
        assert_contains(&workdir.run("validate c.yaml in").stdout, cause);
    }
}

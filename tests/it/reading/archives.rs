//! Zip archives, and empty files among a job's output.

use polars::prelude::{NamedFrom, Series};
use serde_json::json;
use sluice_contract::limits::Limits;
use sluice_contract::report::{Compression, Verdict};
use sluice_engine::Settings;
use sluice_engine::input::Label;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::{notice_kinds, plan, settings, unreadable_reason, validate, validate_with};
use crate::support::formats::{gzip, plain_parquet, workbook, zip};
use crate::support::server::{BAD, Server};

const CONTRACT: &str = "name: c\nschema: {n: Int64}\nsteps: [rows_distinct: {}]\n";

#[test]
fn the_files_of_an_archive_are_one_batch() {
    let files: [(&str, &[u8]); 5] = [
        ("d/b.csv.gz", &gzip("n\n3\n1\n")),
        ("d/a.csv", b"n\n1\n2\n"),
        ("d/c.csv", b""),
        ("__MACOSX/d/._a.csv", b"\0"),
        ("d/_SUCCESS", b""),
    ];
    let result = validate(CONTRACT, zip(&files));
    assert_eq!((result.rows.total, result.compression), (4, Some(Compression::Zip)));
    assert_eq!(notice_kinds(&result), ["skip_empty_files", "unzip"]);
    let objects: Vec<_> = result.findings.objects.iter().map(|object| (&*object.name, object.rows)).collect();
    assert_eq!(objects, [("d/a.csv", 2), ("d/b.csv.gz", 2), ("d/c.csv", 0)]);
    let places: Vec<_> =
        result.findings.checks[1].samples.iter().map(|sample| (sample.object.as_deref(), sample.line)).collect();
    assert_eq!(places, [(Some("d/a.csv"), Some(2)), (Some("d/b.csv.gz"), Some(3))]);

    let parquet = plain_parquet(&[Series::new("n".into(), [1_i64])]);
    for (name, bytes) in
        [("a.parquet", parquet), ("a.xlsx", workbook(&[("s", "n\n1")])), ("a.json", b"[{\"n\": 1}]".to_vec())]
    {
        assert_eq!(validate(CONTRACT, zip(&[(name, &bytes)])).verdict, Verdict::Passed, "{name}");
    }
}

#[test]
fn an_archive_that_is_damaged_or_over_a_limit_is_unreadable() {
    let rows = format!("n\n{}", "1\n".repeat(1000));
    let archive = zip(&[("a.csv", rows.as_bytes()), ("b.csv", rows.as_bytes())]);
    let mut changed = archive.clone();
    changed[45] ^= 1;
    for (batch, cause) in [
        (changed, "damaged"),
        (archive[..archive.len() - 30].to_vec(), "cut short"),
        (zip(&[]), "has no data file"),
        (zip(&[("inner.zip", &archive)]), "hold no other"),
        (zip(&[("a.csv", b"n\n1\n"), ("README.txt", b"Read me\n")]), "column 1"),
        (zip(&[("_delta_log/0.json", b"{}"), ("a.csv", b"n\n1\n")]), "Delta"),
    ] {
        assert_contains(&unreadable_reason(CONTRACT, batch), cause);
    }
    for (limits, setting) in [
        (Limits { decompressed_bytes: 3000, ..Limits::DEFAULT }, "SLUICE_MAX_DECOMPRESSED_BYTES"),
        (Limits { objects: 1, ..Limits::DEFAULT }, "SLUICE_MAX_OBJECTS"),
    ] {
        let result = validate_with(&plan(CONTRACT), &archive, Label::Generic, &Settings { limits, ..settings() });
        assert_contains(&result.reasons.concat(), setting);
    }
}

#[test]
fn empty_part_files_are_skipped_unless_all_are_empty() {
    let parquet = plain_parquet(&[Series::new("n".into(), [1_i64])]);
    for (ending, bytes, empty) in
        [("csv", &b"n\n1\n"[..], Vec::new()), ("csv.gz", &gzip("n\n1\n"), gzip("")), ("parquet", &parquet, Vec::new())]
    {
        let workdir =
            Workdir::with_files(&[("c.yaml", CONTRACT), ("strict.yaml", &format!("{CONTRACT}read: {{strict: true}}"))]);
        workdir.write(&format!("out/part-0.{ending}"), &empty);
        workdir.write(&format!("out/part-2.{ending}"), &empty);
        assert_eq!(workdir.run("validate c.yaml out").status, 3);
        workdir.write(&format!("out/part-1.{ending}"), bytes);
        assert_eq!(
            ["c", "strict"].map(|contract| workdir.run(&format!("validate {contract}.yaml out")).status),
            [0, 3]
        );
    }
}

#[tokio::test]
async fn an_uploaded_archive_gives_its_rows_and_is_searched_by_an_erasure() {
    let server = Server::with_trades(&[]).await;
    let plain = server.upload("", zip(&[("a.csv", format!("{BAD}ada,1\n").as_bytes())])).await.expect(201);
    assert_contains(&server.get(&format!("{}/rows?kind=valid&format=csv", plain.location())).await.text(), "ada,1");
    let hidden = server.upload("", zip(&[("a.csv", BAD.as_bytes()), ("_notes.txt", b"ada")])).await.expect(201);
    server.upload("", zip(&[("a.csv", BAD.as_bytes())])).await.expect(201);
    let erasure = server.call("POST /v1/erasures", json!({"value": "ada", "reason": "Request 4"})).await.expect(201);
    assert_eq!(erasure.json["validations"], json!([plain.json["id"], hidden.json["id"]]));
}

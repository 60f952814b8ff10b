//! Avro container files as uploads and samples.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::{plan, settings, validate_with};
use crate::support::formats::{avro_file, gzip};
use crate::support::server::{ADMIN, BAD, Server, TRADES};

const ROWS: [(&str, f64); 3] = [("a", 1.5), ("b", -2.5), ("c", 3.0)];

#[tokio::test]
async fn an_upload_gets_the_verdict_of_its_rows_and_can_be_erased() {
    let server = Server::with_trades(&[ADMIN]).await;
    let as_csv = server.upload("", BAD).await.json;
    for file in [avro_file(&ROWS), gzip(avro_file(&ROWS))] {
        let report = server.upload("", file).await.expect(201).json;
        assert_eq!(json!([report["batch"]["format"], report["rows"]]), json!(["avro", as_csv["rows"]]));
    }
    let with_name = server.upload("", avro_file(&[("Ada Lovelace", 1.0)])).await.location();
    let erasure = json!({"contract": "trades", "value": "ada lovelace", "reason": "Request 12"});
    assert!(server.call("POST /v1/erasures", erasure).await.status < 300);
    server.post(&format!("{with_name}/rerun"), "").await.problem(410);
}

#[test]
fn a_draft_has_the_types_of_the_schema() {
    let workdir = Workdir::with_files(&[]);
    workdir.write("trades.avro", avro_file(&ROWS));
    assert_contains(&workdir.run("infer trades.avro").stdout, "price: Float64");
}

#[test]
fn the_limit_on_decompressed_bytes_counts_each_block_once() {
    let (rows, mut settings) = (vec![("a", -1.0); 1000], settings());
    let verdict = |settings: &_| validate_with(&plan(TRADES), &avro_file(&rows), Default::default(), settings).verdict;
    // A row takes ten bytes.
    settings.limits.decompressed_bytes = 10_000;
    assert_eq!(verdict(&settings).to_string(), "failed");
    settings.limits.decompressed_bytes = 9_999;
    assert_eq!(verdict(&settings).to_string(), "unreadable");
}

//! Encodings, damaged files, rows and drafts over HTTP.

use futures::future::join;
use polars::prelude::{NamedFrom, Series};
use reqwest::Method;
use reqwest::multipart::Form;
use serde_json::json;
use sluice_contract::model::digest_of;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::parse_ndjson;
use crate::support::formats::{arrow_file, gzip, plain_parquet, zstd};
use crate::support::server::{BAD, GOOD, Reply, Server, TRADES, VALIDATIONS, eventually};

fn trades() -> [Series; 2] {
    [Series::new("id".into(), ["a", "b", "c"]), Series::new("price".into(), [1.5, -2.5, 3.0])]
}

#[tokio::test]
async fn a_body_may_have_a_content_encoding() {
    let server = Server::start(&[]).await;
    let send = async |route: &str, encoding: &str, media_type: &str, body: Vec<u8>| {
        let request = server.request(Method::POST, route).header("content-encoding", encoding);
        Reply::send(request.header("content-type", media_type).body(body)).await
    };
    send("/v1/contracts", "gzip", "application/yaml", gzip(TRADES)).await.expect(201);
    let form = format!("--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n{BAD}\r\n--b--\r\n");
    for (encoding, media_type, body) in [
        ("gzip", "text/csv", gzip(BAD)),
        ("zstd", "application/gzip", zstd(gzip(BAD))),
        ("gzip", "application/vnd.apache.parquet", gzip(plain_parquet(&trades()))),
        ("zstd", "multipart/form-data; boundary=b", zstd(form)),
    ] {
        let report = send(VALIDATIONS, encoding, media_type, body).await.expect(201).json;
        assert_eq!(report["rows"], json!({"total": 3, "valid": 2, "invalid": 1}), "{media_type}");
    }
    assert_contains(send(VALIDATIONS, "gzip", "text/csv", gzip(BAD)[..20].to_vec()).await.problem(422), "cut short");
    send(VALIDATIONS, "br", "text/csv", BAD.into()).await.problem(415);
}

/// Builds a Parquet file whose schema is 300,000 nested groups, which overflows the decoder's stack.
fn stack_overflow_parquet() -> Vec<u8> {
    let footer = [
        b"\x15\x02\x19\xFC\xE0\xA7\x12",
        &b"\x35\x00\x18\x01a\x15\x02\x00".repeat(300_000)[..],
        b"\x16\x00\x19\x0C\x00",
    ]
    .concat();
    [b"PAR1\x15", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[tokio::test]
async fn a_file_that_crashes_its_decoder_is_unreadable_and_affects_no_other_request() {
    let server = Server::with_trades(&[]).await;
    let (crashed, other) =
        join(server.upload("", stack_overflow_parquet()), server.upload("", arrow_file(&trades(), 2))).await;
    assert_eq!(crashed.problem(422), "the file is damaged: it made its decoder crash");
    assert_eq!(other.expect(201).json["rows"]["total"], 3);
    server.post("/v1/infer", gzip(stack_overflow_parquet())).await.problem(422);
    assert_eq!(server.upload("", GOOD).await.json["verdict"], "passed");
    assert_eq!(
        Workdir::with_files(&[("c.yaml", TRADES)]).pipe(&stack_overflow_parquet(), "validate c.yaml -").status,
        3
    );
}

#[test]
fn a_decoder_has_a_memory_limit() {
    let workdir = Workdir::with_files(&[("c.yaml", TRADES)]);
    let refused = workdir.pipe(&plain_parquet(&trades()), "validate c.yaml - --max-decoder-bytes 1KiB");
    assert_eq!(refused.stdout.contains("SLUICE_MAX_DECODER_BYTES"), cfg!(target_os = "linux"));
}

#[tokio::test]
async fn a_reports_rows_can_be_downloaded_whole_or_for_one_check() {
    let mut server = Server::with_trades(&[]).await;
    let form = Form::new()
        .text("file", "id,price\n=a,1\nb,-1\n=a,2\nc,oops\nd,9\ne,3\n")
        .text("steps", "[col_vals_lt: {id: cap, columns: price, value: 5}]");
    let route = Reply::send(server.request(Method::POST, VALIDATIONS).multipart(form)).await.location();
    let ids = async |query: &str| {
        let rows = server.get(&format!("{route}/rows?format=ndjson&{query}")).await.expect(200).text();
        parse_ndjson(&rows).iter().map(|row| row["id"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!((ids("kind=valid").await, ids("kind=invalid").await), ("e".into(), "=a b =a c d".into()));
    assert_eq!((ids("check=cap").await, ids("check=read:price").await), ("d".into(), "c".into()));
    server.get(&format!("{route}/rows?check=cap&kind=valid")).await.problem(400);
    server.get(&format!("{route}/rows?check=absent")).await.problem(404);

    let csv = server.get(&format!("{route}/rows")).await;
    assert_eq!(csv.header("content-type"), "text/csv; charset=utf-8");
    assert_contains(&csv.text(), "\n'=a,1,1,2,");

    let of_parquet = server.upload("", plain_parquet(&trades())).await.location();
    let valid = server.get(&format!("{of_parquet}/rows?kind=valid&format=parquet")).await.expect(200).bytes;
    assert_eq!(server.upload("", valid).await.json["rows"], json!({"total": 2, "valid": 2, "invalid": 0}));
    server.get(&format!("{}/rows", server.upload("", "\"").await.location())).await.problem(409);

    server.signal(nix::sys::signal::Signal::SIGTERM);
    server.restart(&[("SLUICE_KEEP_BATCHES_DAYS", "0")]).await;
    eventually(async || (server.get(&format!("{route}/rows")).await.status == 410).then_some(())).await;
    server.get(&route).await.expect(200);
}

#[tokio::test]
async fn a_prefix_is_one_batch_whose_rows_outlive_its_objects() {
    let workdir = Workdir::with_files(&[
        ("feeds/day/1.csv", "id,price\na,1\nb,2\n"),
        ("feeds/day/2.csv", "id,price\nb,1.5\n"),
        ("feeds/day/_SUCCESS", ""),
        ("other.csv", GOOD),
    ]);
    let prefix = format!("file://{}", workdir.path("feeds").display());
    let server = Server::with_trades(&[("SLUICE_SOURCES", &prefix), ("SLUICE_MAX_OBJECTS", "3")]).await;
    let reply = server.submit_url("", &format!("{prefix}/day/")).await.expect(201);
    assert_eq!(reply.json["batch"]["digest"], digest_of(b"id,price\na,1\nb,2\nid,price\nb,1.5\n"));
    assert_eq!(
        reply.json["checks"][2]["samples"][1],
        json!({"row": 3, "object": "2.csv", "line": 2, "values": {"id": "b"}})
    );

    workdir.write("feeds/day/2.csv", GOOD);
    let invalid = parse_ndjson(&server.get(&format!("{}/rows?format=ndjson", reply.location())).await.text());
    assert_eq!((&invalid[1]["_object"], &invalid[1]["price"]), (&json!("2.csv"), &json!(1.5)));

    std::os::unix::fs::symlink(workdir.path("other.csv"), workdir.path("feeds/day/3.csv")).unwrap();
    assert_contains(server.submit_url("", &format!("{prefix}/day")).await.problem(422), "SLUICE_SOURCES");
    workdir.write("feeds/day/4.csv", GOOD);
    assert_contains(server.submit_url("", &format!("{prefix}/day")).await.problem(422), "SLUICE_MAX_OBJECTS");
}

#[tokio::test]
async fn a_draft_can_be_registered_and_passes_its_sample() {
    let server = Server::start(&[]).await;
    let draft = server.post("/v1/infer?name=trades", plain_parquet(&trades())).await.expect(200);
    assert_eq!(server.get("/v1/contracts").await.json["items"], json!([]));
    server.post("/v1/contracts", draft.bytes).await.expect(201);
    assert_eq!(server.upload("", BAD).await.json["verdict"], "passed");
    assert_contains(server.post("/v1/infer", "a,a\n").await.problem(422), "repeats");
}

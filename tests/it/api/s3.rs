//! Tests against a real S3 server, which `make test-all` starts.

use crate::support::assert_contains;
use crate::support::s3::{self, KEY, SECRET, bucket, endpoint};
use crate::support::server::{BAD, GOOD, Server};
use nix::sys::signal::Signal;
use object_store::ObjectStoreExt;
use serde_json::json;

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn an_object_gives_the_report_of_its_upload() {
    bucket().put(&"in/a b.csv".into(), BAD.into()).await.unwrap();
    let (endpoint, sources) = (("AWS_ENDPOINT", &*endpoint()), ("SLUICE_SOURCES", "s3://batches/in/"));
    let mut server = Server::with_trades(&[endpoint, sources, KEY, SECRET]).await;
    let fetched = server.submit_url("", "s3://batches/in/a b.csv").await.expect(201).json;
    let uploaded = server.upload("", BAD).await.json;
    assert_eq!((&fetched["checks"], &fetched["batch"]["digest"]), (&uploaded["checks"], &uploaded["batch"]["digest"]));
    assert_contains(server.submit_url("", "s3://batches/in/absent.csv").await.problem(422), "no object");
    server.submit_url("", "s3://batches/in/../out/a.csv").await.problem(403);

    server.signal(Signal::SIGTERM);
    server.restart(&[endpoint, sources]).await;
    assert_contains(server.submit_url("", "s3://batches/in/a b.csv").await.problem(422), "denied access");
}

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn replicas_share_uploads_through_the_object_store() {
    let shared = [("AWS_ENDPOINT", &*endpoint()), ("SLUICE_STORE_URL", "s3://batches/kept"), KEY, SECRET];
    let front = Server::with_trades(&[&shared[..], &[("SLUICE_WORKERS", "0")]].concat()).await;
    let _replica = Server::start(&[&shared[..], &[("DATABASE_URL", &front.database_url())]].concat()).await;
    assert_eq!(front.upload("wait=100", BAD).await.expect(201).json["rows"]["invalid"], 1);
}

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn a_prefix_is_one_batch() {
    for (name, rows) in
        [("day/b/1.csv", "id,price\na,2\n"), ("day/a.csv", BAD), ("day/_SUCCESS", ""), ("day2/a.csv", BAD)]
    {
        bucket().put(&format!("many/{name}").into(), rows.into()).await.unwrap();
    }
    let server =
        Server::with_trades(&[("AWS_ENDPOINT", &*endpoint()), ("SLUICE_SOURCES", "s3://batches/many"), KEY, SECRET])
            .await;
    for url in ["s3://batches/many/day/", "s3://batches/many/day"] {
        let report = server.submit_url("", url).await.expect(201).json;
        assert_eq!(
            (&report["rows"]["total"], &report["checks"][2]["samples"][1]["object"]),
            (&4.into(), &"b/1.csv".into())
        );
    }
}

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn dead_letters_go_to_an_allowed_prefix() {
    let settings = [("AWS_ENDPOINT", &*endpoint()), ("SLUICE_SINKS", "s3://batches/dead/"), KEY, SECRET];
    let server = Server::with_trades(&settings).await;
    let report = server.upload("on_error=quarantine&dead_letters=s3://batches/dead/night", BAD).await.expect(201).json;
    let key = report["dead_letters"]["location"].as_str().unwrap().strip_prefix("s3://batches/").unwrap();
    let letters = bucket().get(&key.into()).await.unwrap().bytes().await.unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&letters).unwrap()["record"]["price"], "-2.50");
    server.upload("on_error=quarantine&dead_letters=s3://batches/in/", BAD).await.problem(403);
}

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn a_prefix_follows_the_rules_of_a_folder() {
    let names = "delta/day=1/a.csv delta/_delta_log/0.json job/a.csv job/_temporary/0/b.csv late/a.csv late/_late.csv";
    for name in names.split(' ') {
        bucket().put(&format!("folders/{name}").into(), GOOD.into()).await.unwrap();
    }
    let server =
        Server::with_trades(&[("AWS_ENDPOINT", &*endpoint()), ("SLUICE_SOURCES", "s3://batches/folders"), KEY, SECRET])
            .await;
    for (folder, status, expected) in [
        ("delta/", 422, "Delta table"),
        ("delta/day=1", 422, "Delta table"),
        ("job/", 422, "still writing"),
        ("late/", 201, "_late.csv"),
    ] {
        assert_contains(
            &server.submit_url("", &format!("s3://batches/folders/{folder}")).await.expect(status).text(),
            expected,
        );
    }
}

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn the_version_that_a_url_names_is_validated_and_recorded() {
    s3::make_versioned_bucket("sources");
    [BAD, GOOD].iter().for_each(|batch| drop(s3::request("PUT", "sources/a.csv", batch)));
    let server =
        Server::with_trades(&[("AWS_ENDPOINT", &*endpoint()), ("SLUICE_SOURCES", "s3://sources/"), KEY, SECRET]).await;
    let url = format!("s3://sources/a.csv?versionId={}", s3::versions("sources", "a.csv")[1]);
    let report = server.submit_url("", &url).await.expect(201).json;
    assert_eq!(
        json!([report["verdict"], report["batch"]["source"], report["batch"]["via"]]),
        json!(["failed", url, "url"])
    );
    assert_eq!(server.submit_url("", "s3://sources/a.csv").await.json["verdict"], "passed");
    server.submit_url("", &format!("s3://sources/a.csv?versionId={}", uuid::Uuid::now_v7())).await.problem(422);
}

#[tokio::test]
#[ignore = "needs an S3 server: run `make test-all`"]
async fn an_erasure_removes_every_version_or_says_what_remains() {
    s3::make_versioned_bucket("erasable");
    let (endpoint, store) = (("AWS_ENDPOINT", &*endpoint()), ("SLUICE_STORE_URL", "s3://erasable"));
    let mut server = Server::with_trades(&[endpoint, store, s3::SMALL_BATCHES_TOO, KEY, SECRET]).await;
    let id = server.upload("wait=100", BAD).await.expect(201).json["id"].as_str().unwrap().to_owned();
    s3::request("PUT", &format!("erasable/{id}"), BAD);
    assert_eq!(s3::versions("erasable", &id).len(), 2);
    let erasure =
        server.call("POST /v1/erasures", json!({"value": "-2.50", "reason": "Request 12"})).await.expect(201).json;
    assert_eq!((&erasure["exempt"], s3::versions("erasable", &id)), (&json!([]), Vec::new()));

    // Without credentials Sluice cannot delete object versions, which stands in for credentials that lack that right.
    let id = server.upload("wait=100", BAD).await.expect(201).json["id"].as_str().unwrap().to_owned();
    let statement = json!({"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], "Resource": "arn:aws:s3:::erasable/*"});
    s3::request("PUT", "erasable?policy=", &json!({"Version": "2012-10-17", "Statement": [statement]}).to_string());
    server.signal(Signal::SIGTERM);
    server.restart(&[endpoint, store]).await;
    let kept = s3::versions("erasable", &id).remove(0);
    let erasure =
        server.call("POST /v1/erasures", json!({"validation": id, "reason": "Request 13"})).await.expect(201).json;
    assert_eq!(erasure["exempt"][0]["subject"], id);
    assert_contains(&erasure["exempt"][0]["reason"].to_string(), &kept);
    let later = server.call("POST /v1/erasures", json!({"value": "-2.50", "reason": "Request 14"})).await.json;
    assert_contains(&later["exempt"].to_string(), "keeps versions of 1 deleted files");
}

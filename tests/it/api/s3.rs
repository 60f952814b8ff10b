//! Against a real S3 server, which `make test-all` starts.

use crate::support::assert_contains;
use crate::support::s3::{KEY, SECRET, bucket, endpoint};
use crate::support::server::{BAD, Server};
use nix::sys::signal::Signal;
use object_store::ObjectStoreExt;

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
    server.resume(&[endpoint, sources]).await;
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

//! One bad batch from start to finish: the hold, the alert, the release and the redelivery.

use nix::sys::signal::Signal;
use serde_json::json;
use standardwebhooks::Webhook;

use super::{decide, list_items, partition, pluck};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::server::{GOOD, Server, eventually};

const NEGATIVE: &str = "id,price\na,-1\nb,-2.50\nc,3\nd,-4\ne,-5\n";

#[tokio::test]
async fn a_bad_batch_is_held_alerted_released_and_redelivered() {
    let settings =
        [crate::support::server::ADMIN, LOOPBACK_ALLOWED, ("SLUICE_PUBLIC_URL", "https://sluice.example.org/")];
    let (mut server, mut pager) = (Server::with_trades(&settings).await, Receiver::down());
    let (webhook, secret) = pager.subscribe(&server, json!({"owner": "market-data"})).await;
    let (deliveries, verifier) = (format!("{webhook}/alerts"), Webhook::new(&secret).unwrap());
    let gate = |server: &Server| server.run_cli(&Workdir::with_files(&[]), "gate trades tuesday");
    let monday = server.upload("partition=monday&enforce=true", GOOD).await.expect(201);
    assert_eq!((gate(&server).status, &partition(&server, "tuesday").await["status"]), (1, &json!("missing")));

    // The bad batch holds its partition, and the alert cannot be delivered.
    let bad = server.upload("partition=tuesday", NEGATIVE).await.expect(201);
    let held = partition(&server, "tuesday").await;
    assert_eq!((&held["status"], &held["digest"]), (&json!("held"), &bad.json["batch"]["digest"]));
    assert_eq!(pluck(&list_items(&server, "/v1/holds").await, "/partition"), json!(["tuesday"]));
    let stopped = gate(&server);
    assert_eq!(stopped.status, 1);
    assert_contains(&stopped.stdout, "held: trades tuesday");
    let attempt =
        eventually(async || list_items(&server, &deliveries).await.pop().filter(|it| it["last_error"].is_string()));
    let attempt = attempt.await;
    assert_eq!(attempt["state"], "pending");

    // The pending alert survives a crash.
    server.signal(Signal::SIGKILL);
    pager.start_listening();
    server.restart(&settings).await;
    let page = pager.messages(1).await.remove(0);
    verifier.verify(&page.bytes, &page.headers).unwrap();
    assert!(verifier.verify(&page.bytes[1..], &page.headers).is_err());
    assert_eq!(
        (&page.json["type"], &attempt["id"]),
        (&json!("partition.held"), &json!(page.headers["webhook-id"].to_str().unwrap()))
    );
    let (payload, check) = (&page.json["data"], &page.json["data"]["checks"][0]);
    assert_eq!(json!([check["assertion"], check["failed"], check["units"]]), json!(["price is greater than 0", 4, 5]));
    assert_eq!(pluck(check["samples"].as_array().unwrap(), "/values/price"), json!(["-1", "-2.50", "-4"]));
    assert_eq!(payload["last_good"]["validation"], monday.json["id"]);
    assert_eq!(payload["link"], bad.location().replace("/v1", "https://sluice.example.org"));

    // The owner releases it, and the consumer who was waiting goes on.
    let (waited, released) = tokio::join!(partition(&server, "tuesday?wait=100"), decide(&server, &bad, "release"));
    assert_eq!(released.expect(201).json["decided_by"], "admin");
    assert_eq!((&waited["status"], &waited["validation"]), (&json!("degraded"), &bad.json["id"]));
    assert_eq!((gate(&server).status, list_items(&server, "/v1/holds").await.len()), (0, 0));
    let report = server.get(&bad.location()).await.json;
    assert_eq!((&report["verdict"], &report["decisions"][0]["action"]), (&json!("failed"), &json!("release")));

    // The producer redelivers. Both batches stay on record, and so does the partition's earlier status.
    let redelivered = server.upload("partition=tuesday", GOOD).await.expect(201).json;
    let clear = partition(&server, "tuesday").await;
    assert_eq!((&clear["status"], &clear["digest"]), (&json!("clear"), &redelivered["batch"]["digest"]));
    assert_eq!(pluck(clear["deliveries"].as_array().unwrap(), "/verdict"), json!(["passed", "failed"]));
    assert_eq!(partition(&server, &format!("tuesday?as_of={}", bad.json["finished_at"].as_str().unwrap())).await, held);

    let received = pager.messages(2).await;
    verifier.verify(&received[1].bytes, &received[1].headers).unwrap();
    assert_eq!(
        (received.len(), &received[1].json["data"]["decision"]["reason"]),
        (2, &json!("The desk has looked at it."))
    );
    assert_eq!(
        pluck(&list_items(&server, &deliveries).await, "/event"),
        json!(["partition.released", "partition.held"])
    );
}

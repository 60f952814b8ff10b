//! The list of a feed's partitions.

use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::file_server::FileServer;
use crate::support::replica::Replicas;
use crate::support::requests::{decide, list_items, pluck};
use crate::support::server::{BAD, GOOD, Server, TRADES};

const PARTITIONS: &str = "/v1/contracts/trades/partitions";

/// Returns each listed partition with its status, and checks that asking for it by name gives the same.
async fn listed(server: &Server, query: &str) -> String {
    let (mut words, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("{PARTITIONS}?limit=3&{query}{cursor}")).await.expect(200).json;
        for item in page["items"].as_array().unwrap() {
            let name = item["partition"].as_str().unwrap();
            let version = query.split('&').find(|pair| pair.starts_with("version=")).unwrap_or_default();
            let asked = server.get(&format!("{PARTITIONS}/{}?{version}", name.replace('/', "%2F"))).await.json;
            for member in ["status", "validation", "digest", "batch", "line"] {
                assert_eq!(item[member], asked[member], "{name}");
            }
            words.push(format!("{name} {}", item["status"].as_str().unwrap()));
        }
        let Value::String(next) = &page["next"] else { return words.join(", ").replace("2026-", "") };
        cursor = format!("&cursor={next}");
    }
}

#[tokio::test]
async fn partitions_are_listed_by_date_with_the_days_that_an_sla_expects() {
    let replicas = Replicas::at("2026-03-02T08:00:00Z").await;
    let server = &replicas.server;
    let contract = format!("{TRADES}sla: {{due: '18:00', partition: '%Y-%m-%d', holidays: [2026-03-04]}}");
    server.post("/v1/contracts", contract).await.expect(201);
    assert_eq!(listed(server, "").await, "");
    replicas.advance_to("2026-03-11T12:00:00Z").await;
    let deliver = async |partition: &str, batch| server.upload(&format!("partition=2026-03-{partition}"), batch).await;
    deliver("09/eu", GOOD).await.expect(201);
    decide(server, &deliver("05", BAD).await, "release").await.expect(201);
    decide(server, &deliver("02", GOOD).await, "recall").await.expect(201);
    deliver("06", BAD).await.expect(201);

    let all = "03-10 missing, 03-09/eu clear, 03-06 held, 03-05 degraded, 03-03 missing, 03-02 held";
    assert_eq!(listed(server, "").await, all);
    assert_eq!(listed(server, "status=held&status=degraded").await, "03-06 held, 03-05 degraded, 03-02 held");
    assert_eq!(listed(server, "status=missing&from=2026-02-27&to=2026-03-03").await, "03-03 missing, 02-27 missing");
    let page = server.get("/contracts/trades/partitions?partition=2026-03-09").await.text();
    assert_contains(&page, "2026-03-09/eu</a>: Yes.");
    assert_contains(server.get(&format!("{PARTITIONS}?from=2026-03-05&to=2026-03-04")).await.problem(400), "after");
    server.get(&format!("{PARTITIONS}?from=0000-01-01&to=9999-12-31")).await.expect(200);
    server.get(&format!("{PARTITIONS}?from=-262143-01-01&to=%2B262142-12-31")).await.expect(200);
}

#[tokio::test]
async fn without_an_sla_the_missing_days_follow_from_the_delivered_ones() {
    let replicas = Replicas::at("2026-06-01T08:00:00Z").await;
    let server = &replicas.server;
    let cases = [
        ("new", "2026-03-06 2026-03-09", json!(["2026-03-08", "2026-03-07"])),
        ("old", "2013-01-02 2013-01-04", json!(["2013-01-03"])),
        ("compact", "dt=20260302 dt=20260304", json!(["dt=20260303"])),
        ("regions", "2026-03-02/eu 2026-03-02/us 2026-03-04/eu", json!(["2026-03-03"])),
        ("weekly", "2026-03-02 2026-03-09 2026-03-16 2026-03-30", json!(["2026-03-23"])),
        ("monthly", "2026-01-31 2026-02-28 2026-03-31", json!([])),
        ("undated", "first second", json!([])),
    ];
    for (name, delivered, missing) in cases {
        server.post("/v1/contracts", TRADES.replace("trades", name)).await.expect(201);
        for partition in delivered.split(' ') {
            server.post(&format!("/v1/contracts/{name}/validations?partition={partition}"), GOOD).await.expect(201);
        }
        let list = async |status| list_items(server, &format!("/v1/contracts/{name}/partitions?status={status}")).await;
        assert_eq!(pluck(&list("missing").await, "/partition"), missing, "{name}");
        assert_eq!(list("clear").await.len(), delivered.split(' ').count(), "{name}");
    }
}

#[tokio::test]
async fn the_list_has_pending_partitions_and_those_of_the_major_version_before() {
    let files = FileServer::start().await;
    let server = Server::with_trades(&[("SLUICE_SOURCES", &files.url_prefix())]).await;
    server.upload("partition=2026-03-02", GOOD).await.expect(201);
    server.upload("partition=2026-03-03", GOOD).await.expect(201);
    server.post("/v1/contracts", TRADES.replace("1.0.0", "2.0.0")).await.expect(201);
    server.upload("partition=2026-03-03", BAD).await.expect(201);
    server.submit_url("partition=2026-03-04&wait=0", &(files.url_prefix() + "held")).await.expect(202);
    assert_eq!(listed(&server, "").await, "03-04 pending, 03-03 held, 03-02 clear");
    assert_eq!(listed(&server, "version=2").await, "03-04 pending, 03-03 held");
    assert_eq!(listed(&server, "version=1&status=clear").await, "03-03 clear, 03-02 clear");
    files.release();
}

#[tokio::test]
async fn a_hold_dates_from_the_first_failure_since_the_last_accepted_batch() {
    let replicas = Replicas::at("2026-03-02T08:00:00Z").await;
    let server = &replicas.server;
    server.post("/v1/contracts", TRADES).await.expect(201);
    for (hour, batch) in [(10, BAD), (11, GOOD), (12, BAD), (13, BAD)] {
        replicas.advance_to(&format!("2026-03-02T{hour}:00:00Z")).await;
        server.upload("partition=2026-03-02", batch).await.expect(201);
    }
    let hold = &list_items(server, "/v1/holds").await[0];
    let hours = ["held_since", "submitted_at"].map(|member| &hold[member].as_str().unwrap()[11..16]);
    assert_eq!(hours, ["12:00", "13:00"]);
}

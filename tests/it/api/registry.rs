//! Contracts and their versions.

use futures::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::server::{Reply, Server, TRADES};

fn trades(version: &str) -> String {
    TRADES.replace("1.0.0", version)
}

#[tokio::test]
async fn a_version_is_stored_byte_for_byte_and_never_changes() {
    let server = Server::start(&[]).await;
    let text = format!("\u{feff}# Prices in €\r\n{TRADES}");
    let created = server.post("/v1/contracts", text.clone()).await.expect(201);
    assert_eq!(created.location(), "/v1/contracts/trades/versions/1.0.0");
    assert_eq!(created.json["digest"], sluice_contract::model::digest_of(text.as_bytes()));
    let mut repeated = server.post("/v1/contracts", text.clone()).await.expect(200).json;
    assert_eq!(std::mem::replace(&mut repeated["is_new"], true.into()), false);
    assert_eq!(repeated, created.json);
    server.post("/v1/contracts", TRADES).await.problem(409);
    assert_eq!(server.get("/v1/contracts/trades/versions/1.0.0/source").await.text(), text);

    let change = sqlx::query("UPDATE contract_versions SET source = ''").execute(&mut server.database().await).await;
    assert!(change.unwrap_err().to_string().contains("cannot be changed"));
}

#[tokio::test]
async fn latest_and_partial_versions_resolve_and_etags_follow_them() {
    let server = Server::with_trades(&[]).await;
    let latest = "/v1/contracts/trades/versions/latest";
    let tag = server.get(latest).await.header("etag").to_owned();
    let revalidate =
        async || Reply::send(server.request(Method::GET, latest).header("if-none-match", &tag)).await.status;
    assert_eq!(revalidate().await, 304);

    let tightened = server.post("/v1/contracts", trades("2.0.0").replace("Float64", "Int64")).await.expect(201);
    let change = &tightened.json["changes"][0];
    assert_eq!([&change["subject"], &change["before"], &change["after"]], ["column price", "Float64", "Int64"]);
    for version in ["1.10.0", "1.9.0"] {
        server.post("/v1/contracts", trades(version)).await.expect(201);
    }
    assert_eq!(revalidate().await, 200);
    for (wanted, found) in [("latest", "2.0.0"), ("1", "1.10.0"), ("1.9", "1.9.0"), ("1.0.0", "1.0.0")] {
        assert_eq!(server.get(&format!("/v1/contracts/trades/versions/{wanted}")).await.json["version"], found);
    }
    server.get("/v1/contracts/trades/versions/3").await.problem(404);

    let first = server.get("/v1/contracts/trades/versions?limit=3").await.json;
    let rest =
        server.get(&format!("/v1/contracts/trades/versions?cursor={}", first["next"].as_str().unwrap())).await.json;
    assert_eq!((&first["items"][0]["version"], &rest["items"][0]["version"]), (&json!("1.9.0"), &json!("1.0.0")));
    assert!(rest["next"].is_null());
}

#[tokio::test]
async fn racing_registrations_of_one_version_have_one_winner() {
    let server = Server::start(&[]).await;
    let racers = (0..24).map(|racer| server.post("/v1/contracts", format!("{TRADES}# {racer}\n")));
    let replies = join_all(racers).await;
    let (winners, losers): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 201);
    assert_eq!(winners.len(), 1);
    assert!(losers.iter().all(|reply| reply.status == 409));
    assert_eq!(server.get("/v1/contracts/trades").await.json["digest"], winners[0].json["digest"]);
}

#[tokio::test]
async fn any_printable_name_works_and_a_missing_version_is_numbered() {
    let server = Server::start(&[]).await;
    for (kind, version) in [("Int64", "1"), ("String", "2")] {
        let created = server.post("/v1/contracts", format!("name: \"fx/€ '; --\"\nschema: {{a: {kind}}}")).await;
        assert_eq!(created.location(), format!("/v1/contracts/fx%2F%E2%82%AC%20%27%3B%20--/versions/{version}"));
        assert_eq!(server.get(&created.location()).await.json["schema"]["a"], kind);
    }
    assert_eq!(server.get("/v1/contracts").await.json["items"][0]["versions"], json!(["2", "1"]));
    server.get("/v1/contracts/%00").await.problem(404);
}

#[tokio::test]
async fn an_unusable_contract_gets_all_its_errors_and_lint_stores_nothing() {
    let server = Server::start(&[]).await;
    let broken = "name: a\nstpes: []\nschema: {a: Flaot64}\n";
    let refused = server.post("/v1/contracts", broken).await;
    refused.problem(422);
    let linted = server.post("/v1/lint", broken).await.expect(200).json;
    assert_eq!(linted["errors"].as_array().unwrap().len(), 2);
    assert_eq!((&linted["valid"], &linted["errors"]), (&json!(false), &refused.json["errors"]));
    assert_eq!(server.post("/v1/lint", TRADES).await.json["valid"], true);
    assert_eq!(server.get("/v1/contracts").await.json, json!({"items": [], "next": null}));
}

#[tokio::test]
async fn a_label_among_numbered_versions_gets_a_warning() {
    let server = Server::with_trades(&[]).await;
    let labelled =
        server.post("/v1/contracts", crate::support::server::TRADES.replace("1.0.0", "1.0.1b")).await.expect(201);
    crate::support::assert_contains(&labelled.json["warnings"].to_string(), "never `latest`");
}

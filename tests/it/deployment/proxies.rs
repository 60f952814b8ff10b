//! Reverse proxies, and the protocols that other systems speak with Sluice.

use regex::Regex;
use reqwest::Method;
use serde_json::json;

use crate::support::command::Workdir;
use crate::support::fixtures::seed_feed;
use crate::support::nginx::Nginx;
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::requests::{list_items, pluck};
use crate::support::server::{ADMIN, BAD, Reply, Server, TRADES, eventually, large_batch};
use crate::support::{assert_contains, free_port};

/// Checks a server whose `url` ends in `/tools/sluice`.
async fn assert_every_link_has_the_path(server: &Server) {
    let (origin, receiver) = (server.url.trim_end_matches("/tools/sluice"), Receiver::up());
    let feed = seed_feed(server, "trades", &receiver).await.held;
    let link = Regex::new(r#"\b(?:href|action|formaction)="(/[^"]*)""#).unwrap();
    for page in [
        "/",
        "/holds?owner=x",
        "/validations?limit=1",
        "/check-results?limit=1",
        "/references",
        "/contracts/trades/partitions?partition=1",
        "/try",
        "/contracts/trades",
        &format!("/validations/{feed}"),
        "/contracts/none",
    ] {
        let html = Reply::send(server.request(Method::GET, page).header("accept", "text/html")).await.text();
        let links: Vec<_> = link.captures_iter(&html).map(|found| found[1].to_owned()).collect();
        assert!(links.len() > 4, "{page}");
        assert!(!html.contains("\"/try/"), "a script on {page} has a route without the path");
        for link in links {
            assert!(link.starts_with("/tools/sluice/") && link.matches("/tools").count() == 1, "{page}: {link}");
        }
    }
    let form = server.request_as(None, Method::POST, "/sign-in").header("origin", origin);
    let signed_in = Reply::send(form.body(format!("key={}&next=/holds", ADMIN.1))).await.expect(303);
    assert_eq!(signed_in.location(), "/tools/sluice/holds");
    assert_contains(signed_in.header("set-cookie"), "Path=/tools/sluice;");
    assert_eq!(server.get("/openapi.json").await.json["servers"], json!([{"url": "/tools/sluice"}]));
    assert_eq!(server.get("/docs").await.location(), "/tools/sluice/docs/");
    assert_contains(&server.get("/docs/swagger-initializer.js").await.text(), "\"/tools/sluice/openapi.json\"");
    let version = server.get("/v1/contracts/trades/versions/1").await;
    assert_eq!(version.header("content-location"), "/tools/sluice/v1/contracts/trades/versions/1.0.0");
    assert_eq!(server.get("/v1/contracts/none").await.json["instance"], "/tools/sluice/v1/contracts/none");
}

#[tokio::test]
async fn a_path_in_the_public_url_is_in_every_link_and_may_be_in_a_request() {
    let mut server =
        Server::start(&[ADMIN, LOOPBACK_ALLOWED, ("SLUICE_PUBLIC_URL", "http://localhost/tools/sluice/")]).await;
    server.get("/readyz").await.expect(200);
    server.url += "/tools/sluice";
    assert_every_link_has_the_path(&server).await;
}

#[tokio::test]
#[ignore = "needs nginx; `make test-all` runs it"]
async fn nginx_serves_it_under_a_path_and_its_413_is_the_caller_s_mistake() {
    let port = free_port();
    let public_url = format!("http://127.0.0.1:{port}/tools/sluice");
    let mut server = Server::start(&[ADMIN, LOOPBACK_ALLOWED, ("SLUICE_PUBLIC_URL", &public_url)]).await;
    let directives = format!(
        "client_max_body_size 100k; location /tools/sluice/ {{ proxy_pass {}/; proxy_redirect off; }}",
        server.url
    );
    let _nginx = Nginx::start(port, &directives).await;
    server.url = public_url;
    assert_every_link_has_the_path(&server).await;

    let refused = server.run_cli(&Workdir::with_files(&[("large.csv", &large_batch())]), "submit trades large.csv");
    assert_contains(&refused.stderr, "a proxy at");
    assert_eq!(refused.status, 2);
}

#[tokio::test]
async fn retry_after_holds_back_every_message_of_its_webhook() {
    let (server, busy, other) = (Server::with_trades(&[LOOPBACK_ALLOWED]).await, Receiver::up(), Receiver::up());
    let alerts = busy.subscribe(&server, json!({})).await.0 + "/alerts";
    other.subscribe(&server, json!({})).await;
    busy.respond_with(429);
    server.upload("", BAD).await.expect(201);
    eventually(async || list_items(&server, &alerts).await.pop().filter(|first| first["last_status"] == 429)).await;
    busy.respond_with(204);
    server.upload("", BAD).await.expect(201);
    other.messages(2).await;
    server.await_count("SELECT count(*) FROM jobs WHERE available_at > now() + interval '5 minutes'", 2).await;
    assert_eq!(pluck(&list_items(&server, &alerts).await, "/attempts"), json!([0, 1]));
    assert_eq!(busy.messages(1).await.len(), 1);
}

#[tokio::test]
async fn lineage_calls_only_the_failures_that_stop_a_batch_errors() {
    let (server, receiver) = (Server::start(&[LOOPBACK_ALLOWED]).await, Receiver::up());
    let steps = "  - col_vals_lt: {columns: price, value: 2, thresholds: {error: 0.9}}\n  \
                   - col_vals_lt: {columns: price, value: 3, severity: warning}\n";
    server.post("/v1/contracts", format!("{TRADES}{steps}")).await.expect(201);
    receiver.subscribe(&server, json!({"format": "openlineage"})).await;
    for (sent, (query, severities)) in (1..).zip([("", ["error", "warn", "warn"]), ("on_error=warn", ["warn"; 3])]) {
        server.upload(query, BAD).await.expect(201);
        let event = receiver.messages(2 * sent).await.pop().unwrap().json;
        let assertions = event["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"].as_array().unwrap();
        let failed: Vec<_> = assertions.iter().filter(|assertion| assertion["success"] == false).cloned().collect();
        assert_eq!(pluck(&failed, "/severity"), json!(severities), "{query}");
    }
}

#[tokio::test]
async fn metrics_are_labelled_as_openmetrics() {
    let server = Server::start(&[]).await;
    let plain = Reply::send(server.request(Method::GET, "/metrics").header("accept", "text/plain")).await;
    assert_eq!(plain.header("content-type"), "text/plain; charset=utf-8");
    let metrics = server.get("/metrics").await;
    assert_eq!(metrics.header("content-type"), "application/openmetrics-text; version=1.0.0; charset=utf-8");
    assert!(metrics.text().ends_with("# EOF\n"));
}

//! The web pages: their access rules over plain HTTP, and their flows in Chromium.

use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::command::Workdir;
use crate::support::file_server::FileServer;
use crate::support::fixtures::{self, SECRET_CELLS};
use crate::support::formats::workbook;
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::replica::Replicas;
use crate::support::server::{ADMIN, BAD, Reply, Server, TRADES};
use crate::support::{assert_contains, stdout_of, tool_path};

pub fn browser_request(server: &Server, cookie: &str, method: Method, route: &str) -> RequestBuilder {
    server.request_as(None, method, route).header("accept", "text/html").header("cookie", format!("other=1; {cookie}"))
}

pub async fn get_page(server: &Server, cookie: &str, route: &str) -> Reply {
    Reply::send(browser_request(server, cookie, Method::GET, route)).await
}

/// Signs in with an API key, and returns the session cookie.
pub async fn sign_in(server: &Server, key: &str) -> String {
    let form = server.request_as(None, Method::POST, "/sign-in").form(&[("key", key), ("next", "//example.org")]);
    let reply = Reply::send(form.header("origin", &server.url)).await.expect(303);
    assert_eq!(reply.location(), "/");
    assert!(reply.header("set-cookie").contains("HttpOnly; SameSite=Lax") && !reply.header("set-cookie").contains(key));
    reply.header("set-cookie").split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn a_page_shows_and_allows_no_more_than_the_api() {
    let (server, receiver) = (Server::start(&[ADMIN, LOOPBACK_ALLOWED]).await, Receiver::up());
    let report = format!("/validations/{}", fixtures::seed_feed(&server, "trades", &receiver).await.held);
    let reader = sign_in(&server, &server.create_key(json!({"name": "reader", "role": "reader"})).await).await;
    let outsider =
        sign_in(&server, &server.create_key(json!({"name": "fx", "role": "owner", "contracts": ["fx"]})).await).await;
    let admin = sign_in(&server, ADMIN.1).await;
    for (route, of_outsider) in [
        ("/", 200),
        ("/holds", 200),
        ("/validations", 200),
        ("/check-results", 200),
        ("/references", 200),
        ("/references?name=trades-venues", 403),
        ("/try?contract=trades", 403),
        ("/contracts/trades/partitions?partition=2026-03-05", 403),
        ("/contracts/trades", 403),
        (&report, 404),
        (&format!("{report}/report.html"), 404),
    ] {
        assert_contains(&get_page(&server, "sluice_session=made-up", route).await.expect(401).text(), "API key");
        let seen = get_page(&server, &outsider, route).await.expect(of_outsider).text();
        assert!(!seen.contains("trades-desk") && (of_outsider != 200 || !seen.contains(">trades")), "{route}");
        let page = get_page(&server, &reader, route).await.expect(200);
        assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
        assert!(
            page.text().contains("trades") && SECRET_CELLS.iter().all(|cell| !page.text().contains(cell)),
            "{route}"
        );
    }
    assert_contains(
        &get_page(&server, &admin, &report).await.text(),
        &format!("<mark><code>{}</code></mark>", SECRET_CELLS[1]),
    );

    let decision = [("action", "release"), ("reason", "Fine."), ("next", "/holds")];
    let decide =
        |cookie: &str| browser_request(&server, cookie, Method::POST, &format!("{report}/decisions")).form(&decision);
    Reply::send(decide(&reader).header("origin", &server.url)).await.expect(403);
    for (name, value) in
        [("origin", "https://example.org"), ("origin", "null"), ("sec-fetch-site", "same-site"), ("neither", "")]
    {
        Reply::send(decide(&admin).header(name, value)).await.expect(403);
        Reply::send(browser_request(&server, &admin, Method::POST, "/v1/keys").header(name, value)).await.problem(403);
        Reply::send(
            browser_request(&server, "", Method::POST, "/sign-in").form(&[("key", ADMIN.1)]).header(name, value),
        )
        .await
        .expect(403);
    }
    Reply::send(decide(&admin).header("sec-fetch-site", "same-origin")).await.expect(303);
}

#[tokio::test]
async fn a_session_ends_on_sign_out_key_revocation_or_expiry() {
    let mut replicas = Replicas::at("2030-01-01T00:00:00Z").await;
    let root = replicas.server.create_key(json!({"name": "root", "role": "admin"})).await;
    replicas.server.key = Some(root.clone());
    let server = &replicas.server;
    let passing = server.call("POST /v1/keys", json!({"name": "passing", "role": "reader"})).await;
    let cookies = [
        sign_in(server, &root).await,
        sign_in(server, passing.json["key"].as_str().unwrap()).await,
        sign_in(server, &root).await,
    ];
    let statuses = async || {
        futures::future::join_all(cookies.iter().map(async |cookie| get_page(server, cookie, "/").await.status)).await
    };
    assert_eq!(statuses().await, [200; 3]);
    Reply::send(browser_request(server, &cookies[0], Method::POST, "/sign-out").header("origin", &server.url))
        .await
        .expect(303);
    server.call(&format!("DELETE {}", passing.location()), "").await.expect(200);
    assert_eq!(statuses().await, [401, 401, 200]);
    replicas.advance_to("2030-01-01T12:01:00Z").await;
    assert_eq!(statuses().await, [401; 3]);
}

#[tokio::test]
async fn a_late_delivery_shows_beside_its_feed() {
    let replicas = Replicas::at("2030-01-07T08:00:00Z").await;
    let contract = format!("{TRADES}sla: {{due: '09:00', partition: '%Y-%m-%d'}}");
    replicas.server.post("/v1/contracts", contract).await.expect(201);
    replicas.advance_to("2030-01-08T10:00:00Z").await;
    assert_contains(&replicas.server.get("/").await.text(), "2 late");
    assert_contains(&replicas.server.get("/contracts/trades").await.text(), "2030-01-08 09:00 UTC");
}

#[test]
fn the_command_line_writes_the_report_as_one_file() {
    let workdir = Workdir::with_files(&[("trades.yaml", TRADES), ("bad.csv", BAD)]);
    assert_eq!(workdir.run("validate trades.yaml bad.csv --html report.html").status, 1);
    let page = std::fs::read_to_string(workdir.path("report.html")).unwrap();
    assert_contains(&page, "<mark><code>-2.50</code></mark>");
    assert!(!["href=", "src=", "<script"].iter().any(|outside| page.contains(outside)), "{page}");
    assert_eq!(workdir.run("validate trades.yaml bad.csv --html bad.csv").status, 2);
}

/// If `SLUICE_SCREENSHOTS` names a folder, a screenshot of each page is saved there.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium: run `make test-all`"]
async fn the_flows_work_in_a_browser() {
    let file_server = FileServer::start().await;
    let server = Server::start(&[ADMIN, ("SLUICE_SOURCES", &file_server.url_prefix())]).await;
    let workdir = Workdir::with_files(&[]);
    workdir.write("book.xlsx", workbook(&[("Spot", "pair|rate\nEURUSD|1.1"), ("Forward", "pair|points\nEURUSD|12")]));
    stdout_of(
        server
            .client_command(tool_path("tsx"))
            .args(["--test", "tests/node/pages.ts"])
            .env("WORKBOOK", workdir.path("book.xlsx"))
            .env("SLOW_URL", file_server.url_prefix() + "held"),
    );
}

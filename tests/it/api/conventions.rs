//! Errors, request ids, logs, metrics, documentation and access.

use reqwest::Method;

use crate::support::command::Workdir;
use crate::support::server::{BAD, Reply, Server, VALIDATIONS};
use crate::support::{assert_contains, project_file};

#[tokio::test]
async fn every_error_is_a_problem_json_response() {
    let server = Server::with_trades(&[("SLUICE_MAX_CONTRACT_BYTES", "1KiB")]).await;
    server.get("/nowhere").await.problem(404);
    server.get("/v1/validations/7").await.problem(404);
    server.get("/v1/contracts/%FF").await.problem(400);
    server.get("/v1/validations?verdict=good").await.problem(400);
    server.post("/healthz", "").await.problem(405);
    server.post("/v1/contracts/absent/validations", BAD).await.problem(404);
    server.post(&format!("{VALIDATIONS}/from-url"), "{").await.problem(400);
    assert_contains(server.post("/v1/contracts", "#".repeat(2000)).await.problem(413), "SLUICE_MAX_CONTRACT_BYTES");
    assert_contains(server.upload("samples=1001", BAD).await.problem(400), "SLUICE_MAX_SAMPLES");
    let no_form = server.request(Method::POST, VALIDATIONS).header("content-type", "multipart/form-data; boundary=b");
    Reply::send(no_form.body(BAD)).await.problem(400);
}

#[tokio::test]
async fn a_request_shows_in_the_log_and_the_metrics() {
    let server = Server::with_trades(&[]).await;
    let reply = Reply::send(server.request(Method::POST, VALIDATIONS).header("x-request-id", "job-7").body(BAD)).await;
    assert_eq!(reply.header("x-request-id"), "job-7");
    assert!(server.log_lines().iter().any(|line| line["span"]["request_id"] == "job-7" && line["status"] == 201));
    assert_eq!(server.log_lines().len(), server.log().lines().count());

    let metrics = server.get("/metrics").await.text();
    assert_contains(&metrics, r#"sluice_validations_total{state="finished",verdict="failed"} 1"#);
    assert_contains(&metrics, r#"route="/v1/contracts/{name}/validations",status="201"} 1"#);
}

#[tokio::test]
async fn the_documentation_needs_no_other_host() {
    let server = Server::start(&[]).await;
    let committed: serde_json::Value = serde_json::from_str(&project_file("openapi/openapi.json")).unwrap();
    assert_eq!(server.get("/openapi.json").await.json, committed);
    let page = server.get("/docs/").await.expect(200).text();
    let assets: Vec<_> = regex::Regex::new(r#"(?:src|href)="([^"]+)""#).unwrap().captures_iter(&page).collect();
    assert!(assets.len() > 2);
    for asset in assets {
        server.get(&format!("/docs/{}", asset[1].trim_start_matches("./"))).await.expect(200);
    }
    assert_contains(&server.get("/docs/swagger-initializer.js").await.text(), r#""validatorUrl": "none""#);
}

#[tokio::test]
async fn without_a_key_only_this_machine_is_served() {
    let server = Server::start(&[]).await;
    for (header, value) in [("host", "rebound.example"), ("origin", "https://elsewhere.example")] {
        Reply::send(server.request(Method::GET, "/v1/contracts").header(header, value)).await.problem(403);
    }
    let refused = Workdir::with_files(&[]).run("serve --listen 0.0.0.0:0");
    assert_eq!(refused.status, 2);
    assert_contains(&refused.stderr, "SLUICE_ADMIN_KEY");
}

#[tokio::test]
async fn with_a_key_only_the_health_checks_are_open() {
    let mut server = Server::start(&[("SLUICE_ADMIN_KEY", "sesame")]).await;
    server.key = None;
    for route in ["/v1/contracts", "/metrics", "/openapi.json"] {
        server.get(route).await.problem(401);
        Reply::send(server.request(Method::GET, route).bearer_auth("wrong")).await.problem(401);
        Reply::send(server.request(Method::GET, route).bearer_auth("sesame")).await.expect(200);
    }
    server.get("/healthz").await.expect(200);
    server.get("/readyz").await.expect(200);
}

#[tokio::test]
async fn without_a_key_nothing_is_served_through_a_proxy() {
    let server = Server::start(&[]).await;
    let request = || server.request(Method::GET, "/v1/contracts");
    for header in ["forwarded", "x-forwarded-for", "x-forwarded-proto", "x-real-ip", "via", "cf-connecting-ip"] {
        assert_contains(Reply::send(request().header(header, "203.0.113.7")).await.problem(403), "proxy");
    }
    Reply::send(request().version(reqwest::Version::HTTP_10)).await.problem(403);
    let key = server.create_key(serde_json::json!({"name": "operator", "role": "admin"})).await;
    Reply::send(request().header("via", "1.1 proxy").bearer_auth(key)).await.expect(200);
}

#[test]
fn a_public_url_needs_an_admin_key_and_placeholder_keys_are_refused() {
    for (flag, cause) in [
        ("--public-url=https://sluice.example", "SLUICE_PUBLIC_URL can be reached"),
        ("--admin-key=change-me", "placeholder"),
        ("--admin-key=CHANGE_ME_PLEASE", "placeholder"),
        ("--admin-key=<key>", "placeholder"),
    ] {
        let refused = Workdir::with_files(&[]).run(&format!("serve --listen 127.0.0.1:0 {flag}"));
        assert_eq!(refused.status, 2, "{flag}");
        assert_contains(&refused.stderr, cause);
    }
}

#[test]
fn the_compose_file_has_no_default_secret() {
    let (compose, secret) =
        (project_file("docker-compose.yml"), regex::Regex::new(r"\$\{\w*(?:PASSWORD|ADMIN_KEY)(..)").unwrap());
    let operators: Vec<_> = secret.captures_iter(&compose).map(|found| found[1].to_owned()).collect();
    assert_eq!(operators, [":?"; 5]);
}

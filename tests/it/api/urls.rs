//! Batches at URLs.

use serde_json::json;
use sluice_contract::model::digest_of;

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::file_server::FileServer;
use crate::support::server::{BAD, GOOD, Server, VALIDATIONS};

#[tokio::test]
async fn a_signed_url_is_fetched_whole_and_its_secrets_are_never_stored() {
    let file_server = FileServer::start().await;
    let server = Server::with_trades(&[("SLUICE_SOURCES", &file_server.url_prefix()), ("SLUICE_LOG", "trace")]).await;
    let signed =
        |name: &str| format!("{}{name}?signature=hush%2B1", file_server.url_prefix().replace("://", "://me:hush@"));

    let body = json!({"url": signed("a.csv"), "steps": [{"row_count_match": {"count": 3}}]});
    let report = server.post(&format!("{VALIDATIONS}/from-url"), body.to_string()).await.expect(201).json;
    assert_eq!(file_server.requested(), ["/feeds/a.csv?signature=hush%2B1"]);
    assert_eq!(report["batch"]["source"], format!("{}a.csv", file_server.url_prefix()));
    assert_eq!(report["batch"]["digest"], digest_of(BAD.as_bytes()));
    assert_eq!(report["checks"][3]["local"], true);

    assert_contains(server.submit_url("", &signed("missing")).await.problem(422), "no object");
    assert_contains(server.submit_url("wait=100", &signed("broken")).await.problem(500), "status 502 (3 attempts)");
    let seen = server.log() + &server.get("/v1/validations").await.text();
    assert!(!seen.contains("hush"), "{seen}");
}

#[tokio::test]
async fn nothing_outside_the_prefixes_is_fetched_and_no_redirect_is_followed() {
    let file_server = FileServer::start().await;
    let server = Server::with_trades(&[("SLUICE_SOURCES", &file_server.url_prefix())]).await;
    for path in ["/other/a.csv", "/feeds/../other/a.csv", "/feeds/..%2Fother/a.csv", "/feeds-private/a.csv"] {
        server.submit_url("", &format!("{}{path}", file_server.url)).await.problem(403);
    }
    assert_contains(
        server.submit_url("", &format!("{}moved", file_server.url_prefix())).await.problem(422),
        "redirect",
    );
    assert_eq!(file_server.requested(), ["/feeds/moved"]);
}

#[tokio::test]
async fn by_default_no_url_is_read() {
    let (server, workdir) = (Server::with_trades(&[]).await, Workdir::with_files(&[("a.csv", GOOD)]));
    let refused = server.submit_url("", &format!("file://{}", workdir.path("a.csv").display())).await;
    assert_contains(refused.problem(403), "SLUICE_SOURCES");
}

#[tokio::test]
async fn a_link_does_not_lead_out_of_a_file_prefix() {
    let workdir = Workdir::with_files(&[("feeds/a b.csv", GOOD), ("private.csv", GOOD)]);
    std::os::unix::fs::symlink(workdir.path("private.csv"), workdir.path("feeds/link.csv")).unwrap();
    let prefix = format!("file://{}", workdir.path("feeds").display());
    let server = Server::with_trades(&[("SLUICE_SOURCES", &prefix)]).await;
    assert_eq!(server.submit_url("", &format!("{prefix}/a%20b.csv")).await.json["verdict"], "passed");
    server.submit_url("", &format!("{prefix}/link.csv")).await.problem(403);
}

/// The file server stands in for each cloud's endpoint, and records the request that the cloud would get.
#[tokio::test]
async fn cloud_urls_go_to_their_endpoint_without_looking_for_credentials() {
    let file_server = FileServer::start().await;
    let google = json!({"gcs_base_url": file_server.url, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
    let server = Server::with_trades(&[
        ("SLUICE_SOURCES", "s3://amazon/in/, gs://google/in/, az://azure/in/"),
        ("AWS_ENDPOINT", &file_server.url),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &google.to_string()),
        ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
        ("AZURE_STORAGE_ENDPOINT", &file_server.url),
    ])
    .await;
    for url in ["s3://amazon/in/a", "gs://google/in/a", "az://azure/in/a"] {
        assert_eq!(server.submit_url("", url).await.expect(201).json["rows"]["total"], 3, "{url}");
    }
    assert_eq!(file_server.requested(), ["/amazon/in/a", "/google/in%2Fa", "/azure/in/a"]);
}

#[tokio::test]
async fn an_idempotency_key_repeats_an_answer_only_for_the_same_bytes() {
    let workdir = Workdir::with_files(&[("a.csv", GOOD)]);
    let url = format!("file://{}", workdir.path("a.csv").display());
    let server = Server::with_trades(&[("SLUICE_SOURCES", &format!("file://{}", workdir.path("").display()))]).await;
    let submit = async || {
        let request = server.request(reqwest::Method::POST, &format!("{VALIDATIONS}/from-url"));
        crate::support::server::Reply::send(
            request.header("idempotency-key", "k").body(json!({"url": url}).to_string()),
        )
        .await
    };
    let first = submit().await.expect(201).json;
    assert_eq!(submit().await.json["id"], first["id"]);
    workdir.write("a.csv", BAD);
    assert_contains(submit().await.problem(422), "content has changed");
    std::fs::remove_file(workdir.path("a.csv")).unwrap();
    submit().await.problem(422);
}

#[tokio::test]
async fn a_version_in_a_url_is_asked_for_and_never_dropped() {
    let file_server = FileServer::start().await;
    let google = json!({"gcs_base_url": file_server.url, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
    let server = Server::with_trades(&[
        ("SLUICE_SOURCES", &format!("gs://google/, az://azure/, {}", file_server.url_prefix())),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &google.to_string()),
        ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
        ("AZURE_STORAGE_ENDPOINT", &file_server.url),
    ])
    .await;
    for url in ["gs://google/a#7", "gs://google/a?generation=7", "az://azure/a?versionid=7"] {
        assert_eq!(server.submit_url("", url).await.expect(201).json["batch"]["source"], url);
    }
    assert_eq!(file_server.requested(), ["/google/a?generation=7", "/google/a?generation=7", "/azure/a?versionid=7"]);
    assert_contains(server.submit_url("", "gs://google/a#8").await.problem(422), "did not send the version");
    for url in
        ["gs://google/a#b", "az://azure/a#7", "az://azure/a?snapshot=7", "az://azure/a?version=7", "gs://google/a/#7"]
    {
        server.submit_url("", url).await.problem(400);
    }
    let signed = server.submit_url("", &format!("{}a?versionId=7&signature=hush", file_server.url_prefix())).await.json;
    assert_eq!(signed["batch"]["source"], format!("{}a?versionId=7", file_server.url_prefix()));
}

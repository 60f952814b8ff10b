//! Schemathesis generates requests from the OpenAPI document, and checks the responses against it.

use std::process::Command;

use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::server::{ADMIN, Server};
use crate::support::{accessible_tempdir, fixtures, tool_path};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Schemathesis: run `make test-all`"]
async fn no_request_gets_a_5xx_or_an_answer_that_the_document_does_not_describe() {
    // The receiver's URL is the only webhook URL that is ever sent, so no generated host is looked up or called.
    let (server, receiver, folder) =
        (Server::start(&[ADMIN, LOOPBACK_ALLOWED]).await, Receiver::up(), accessible_tempdir());
    let feed = fixtures::seed_feed(&server, "trades", &receiver).await;
    let mut document = server.get("/openapi.json").await.json;
    document["components"]["schemas"]["NewWebhook"]["properties"]["url"] = serde_json::json!({"const": receiver.url});

    std::fs::write(folder.path().join("openapi.json"), document.to_string()).unwrap();
    let known = [
        ("validations", &feed.held),
        ("replays", &feed.replay),
        ("webhooks", &feed.webhook),
        ("contracts", &feed.waiver),
        ("verifications", &feed.verification),
        ("pipelines", &feed.run),
        ("pipeline-runs", &feed.run),
    ];
    // POST requests wait for the batch, since `enforce` answers 504 by design while there is no verdict.
    let configuration = known.map(|(collection, id)| {
        let entry = |(methods, wait)| {
            format!(
                "[[operations]]\ninclude-name-regex = '^({methods}) /v1/{collection}/'\n\
                 parameters = {{ 'path.id' = '{id}', 'path.name' = 'trades', 'query.wait' = {wait} }}\n"
            )
        };
        [("POST", 60), ("GET|PUT|DELETE", 0)].map(entry).concat()
    });
    let webhooks = "[[operations]]\ninclude-operation-id = 'add_webhook'\ngeneration.mode = 'positive'\nphases.coverage.enabled = false\n";
    std::fs::write(folder.path().join("schemathesis.toml"), configuration.concat() + webhooks).unwrap();

    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance";
    let examples = std::env::var("SLUICE_FUZZ_ROUNDS").unwrap_or("25".to_owned());
    let run = Command::new(tool_path("schemathesis"))
        .args(["run", "openapi.json", "--url", &server.url, "--header", &format!("Authorization: Bearer {}", ADMIN.1)])
        .args(["--checks", checks, "--phases", "examples,coverage,fuzzing", "--max-examples", &examples, "--seed", "9"])
        .args(["--suppress-health-check", "all", "--continue-on-failure", "--no-color"])
        .env("NO_PROXY", "127.0.0.1")
        .current_dir(&folder)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&run.stdout);
    let faults = server.log().lines().filter(|line| line.contains("\"ERROR\"")).take(20).collect::<Vec<_>>().join("\n");
    assert!(run.status.success(), "{said}{}\n{faults}", String::from_utf8_lossy(&run.stderr));
    super::print_uncaptured(&format!(
        "Schemathesis: {}",
        said.lines().rfind(|line| line.contains(" generated")).unwrap().trim()
    ));
}

//! Quarantine, over HTTP and on the command line.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{list_items, pluck};
use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::engine::parse_ndjson;
use crate::support::file_server::FileServer;
use crate::support::server::{BAD, Server, TRADES};

#[tokio::test]
async fn a_dead_letter_holds_the_record_as_sent() {
    let server = Server::with_trades(&[]).await;
    let batch = "id,price\na,1\nb,-2.50\nc,oops\nd,1,2\n";
    let report = server.upload("on_error=quarantine&dead_letters=sluice&partition=p", batch).await.expect(201).json;
    assert_eq!((&report["verdict"], &report["dead_letters"]["rows"]), (&json!("degraded"), &json!(3)));
    let letters =
        parse_ndjson(&server.get(report["dead_letters"]["location"].as_str().unwrap()).await.expect(200).text());
    assert_eq!(pluck(&letters, "/record"), json!([{"id": "b", "price": "-2.50"}, {"id": "c", "price": "oops"}, null]));
    assert_eq!((pluck(&letters, "/row"), &letters[2]["raw"]), (json!([2, 3, 4]), &json!("d,1,2")));
    let first = &letters[0];
    assert_eq!(
        json!([first["validation"], first["version"], first["reasons"][0]["check"]]),
        json!([report["id"], "1.0.0", report["checks"][1]["id"]])
    );
    server.get(&format!("{}/dead-letters", server.upload("", BAD).await.location())).await.problem(404);
}

#[tokio::test]
async fn quarantine_without_a_destination_is_refused_before_anything_is_read() {
    let file_server = FileServer::start().await;
    let server = Server::with_trades(&[("SLUICE_SOURCES", &file_server.url_prefix())]).await;
    let url = format!("{}a.csv", file_server.url_prefix());
    assert_contains(server.submit_url("on_error=quarantine", &url).await.problem(400), "`dead_letters`");
    assert_contains(
        server.submit_url("on_error=quarantine&dead_letters=file:///tmp/", &url).await.problem(403),
        "SLUICE_SINKS",
    );
    assert_contains(server.upload("on_error=quarantine", BAD).await.problem(400), "`dead_letters`");
    let form = reqwest::multipart::Form::new()
        .text("contract", format!("{TRADES}gate: {{on_error: quarantine}}"))
        .text("file", BAD);
    let preview = server.request(reqwest::Method::POST, "/v1/previews").multipart(form);
    assert_contains(crate::support::server::Reply::send(preview).await.problem(400), "`dead_letters`");
    assert_eq!((file_server.requested().len(), list_items(&server, "/v1/validations").await.len()), (0, 0));
}

#[tokio::test]
async fn a_retried_job_writes_its_dead_letters_once() {
    let lake = Workdir::with_files(&[("dead/.keep", "")]);
    let prefix = format!("file://{}/", lake.path("dead").display());
    let mut server = Server::with_trades(&[("SLUICE_SINKS", &prefix), ("SLUICE_WORKERS", "0")]).await;
    let job = server.upload(&format!("on_error=quarantine&dead_letters={prefix}&wait=0"), BAD).await.expect(202);
    // This is the file that an attempt leaves if it dies before it stores its report.
    let name = format!("dead/trades/{}.ndjson", job.json["id"].as_str().unwrap());
    lake.write(&name, "{\"row\": 2}\n");
    sqlx::query("UPDATE jobs SET attempts = 1").execute(&mut server.database().await).await.unwrap();
    server.signal(Signal::SIGTERM);
    server.restart(&[("SLUICE_SINKS", &prefix)]).await;

    let report = server.await_state(&job.location(), "finished").await;
    assert_eq!(report["dead_letters"]["location"], format!("file://{}", lake.path(&name).display()));
    assert_eq!(pluck(&parse_ndjson(&std::fs::read_to_string(lake.path(&name)).unwrap()), "/record/id"), json!(["b"]));
    assert_eq!(std::fs::read_dir(lake.path("dead/trades")).unwrap().count(), 1);
}

#[tokio::test]
async fn the_command_line_sets_the_same_switches() {
    let workdir = Workdir::with_files(&[("trades.yaml", TRADES), ("bad.csv", BAD)]);
    let refused = workdir.run("validate trades.yaml bad.csv --on-error quarantine");
    assert_eq!(refused.status, 2);
    assert_contains(&refused.stderr, "--dead-letters");
    let run =
        workdir.run("validate trades.yaml bad.csv --on-error quarantine --dead-letters dead.ndjson --valid-out ok.csv");
    let read = |name| std::fs::read_to_string(workdir.path(name)).unwrap();
    assert_eq!((run.status, read("ok.csv").lines().count()), (0, 3));
    assert_eq!(pluck(&parse_ndjson(&read("dead.ndjson")), "/record/price"), json!(["-2.50"]));

    let server = Server::with_trades(&[]).await;
    let switches = "--on-error quarantine --dead-letters sluice --quality=false --annotate";
    let report = workdir.run(&format!("submit trades bad.csv --json {switches} --url {}", server.url)).json();
    let gate = json!({"coerce": true, "validate": true, "quality": false, "annotate": true, "on_error": "quarantine", "dead_letters": "sluice"});
    assert_eq!((&report["gate"], &report["dead_letters"]["rows"]), (&gate, &json!(1)));
}

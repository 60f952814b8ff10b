//! A restored backup gives the same responses as before, both for a new backup and for those of every released format.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::command::Workdir;
use crate::support::engine::parse_ndjson;
use crate::support::fixtures::{self, CLEAN};
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::requests::decide;
use crate::support::server::{ADMIN, Server, eventually};
use crate::support::{accessible_tempdir, project_file, project_path, stdout_of};

/// Retention is long, so that nothing has expired however old a backup is.
const SETTINGS: [(&str, &str); 4] =
    [ADMIN, LOOPBACK_ALLOWED, ("SLUICE_KEEP_BATCHES_DAYS", "36500"), ("SLUICE_KEEP_ALERTS_DAYS", "36500")];

fn run(program: &str, arguments: &[&str]) -> String {
    let in_folder = std::env::var_os("SLUICE_POSTGRES_BIN").map(|folder| Path::new(&folder).join(program));
    stdout_of(Command::new(in_folder.filter(|path| path.exists()).unwrap_or(program.into())).args(arguments))
}

async fn record_response(server: &Server, key: &str, route: &str) -> Value {
    let reply = server.call_as(key, &format!("GET {route}"), "").await;
    json!({"route": route, "key": key, "status": reply.status, "body": if reply.json.is_null() { reply.text().into() } else { reply.json }})
}

/// Backfills a feed whose checks store profiles and each day's values, recalls its last delivery, and has the next one
/// fail against that history. Returns the route of the failed report.
async fn seed_history(server: &Server) -> String {
    let example = |name: &str| project_file(&format!("examples/closing-prices/{name}"));
    let step = "    - col_vals_change: {key: instrument, columns: price, max_change: 0.1}\n";
    server.post("/v1/contracts", example("contract.yaml") + step).await.expect(201);
    let deliver = async |day: u8, file: &str| {
        let route = format!("/v1/contracts/closing-prices/validations?partition=2026-03-{day:02}&backfill=true");
        server.post(&route, example(file)).await.expect(201)
    };
    for day in [2, 3, 4, 5, 6, 9, 10, 11, 12, 13] {
        let delivery = deliver(day, &format!("history/2026-03-{day:02}.csv")).await;
        assert_eq!(delivery.json["verdict"], "passed");
        if day == 13 {
            decide(server, &delivery, "recall").await.expect(201);
        }
    }
    let failed = deliver(16, "in-cents.csv").await;
    assert_eq!(failed.json["verdict"], "failed");
    failed.location()
}

/// Seeds a server, and writes its database dump, its files and its responses into `backup`.
async fn record_backup(backup: &Path) {
    let (server, receiver) = (Server::start(&SETTINGS).await, Receiver::up());
    let feed = fixtures::seed_feed(&server, "trades", &receiver).await;
    let large = server.upload("wait=0", CLEAN).await.location();
    server.await_state(&large, "finished").await;
    let erased = server.upload("", fixtures::BROKEN).await;
    server
        .call("POST /v1/erasures", json!({"validation": erased.json["id"], "reason": "Request 12"}))
        .await
        .expect(201);
    server.call("POST /v1/legal-holds", json!({"validation": feed.held, "reason": "Case 4"})).await.expect(201);
    server.post("/v1/contracts?status=draft", fixtures::contract("trades").replace("1.0.0", "2.0.0")).await.expect(201);
    let reader = server.create_key(json!({"name": "risk", "role": "reader", "contracts": ["trades"]})).await;
    let unlike_history = seed_history(&server).await;
    let deliveries = format!("/v1/webhooks/{}/alerts", feed.webhook);
    eventually(async || (!server.get(&deliveries).await.text().contains("\"pending\"")).then_some(())).await;

    let of_contract = "/versions /versions/1 /versions/1/source /versions/1/checks /lines /verifications /events /waivers /partitions/2026-03-02 \
        /partitions/2026-03-03 /partitions/2026-03-05 /trend?since=2026-01-01 /history?column=price /values?column=price&key=a";
    let lists = "contracts validations holds references webhooks keys legal-holds pipelines pipelines/trades pipelines/trades/runs audit audit/checkpoint";
    let mut routes: Vec<_> = of_contract.split_whitespace().map(|rest| format!("/v1/contracts/trades{rest}")).collect();
    routes.extend(lists.split(' ').map(|list| format!("/v1/{list}")));
    routes.extend(
        ["", "/rows", "/rows?kind=valid", "/dead-letters"].map(|rest| format!("/v1/validations/{}{rest}", feed.held)),
    );
    routes.extend(["", "/batches"].map(|rest| format!("/v1/replays/{}{rest}", feed.replay)));
    routes.extend([format!("{large}/rows?kind=valid"), erased.location(), deliveries]);
    routes.extend([unlike_history, "/v1/check-results".to_owned()]);
    routes.extend(["/partitions", "/partitions/2026-03-13"].map(|rest| format!("/v1/contracts/closing-prices{rest}")));
    // Downloads add to the log, so it is recorded last.
    routes.sort_by_key(|route| route.starts_with("/v1/audit"));
    let mut transcript = vec![record_response(&server, &reader, &format!("/v1/validations/{}", feed.held)).await];
    for route in routes {
        transcript.push(record_response(&server, ADMIN.1, &route).await);
    }
    assert!(transcript.iter().all(|answer| answer["status"] == 200), "{transcript:#?}");

    let dump = run("pg_dump", &["--no-owner", "--no-privileges", "--no-comments", &server.database_url()]);
    // These lines depend on the version of `pg_dump`, not on Sluice's format.
    let is_portable = |line: &&str| {
        !["--", "\\restrict", "\\unrestrict", "SET transaction_timeout"].iter().any(|start| line.starts_with(start))
    };
    let dump: String =
        dump.lines().filter(|line| !line.is_empty()).filter(is_portable).map(|line| format!("{line}\n")).collect();
    std::fs::create_dir_all(backup).unwrap();
    std::fs::write(backup.join("database.sql"), dump).unwrap();
    std::fs::write(
        backup.join("transcript.jsonl"),
        transcript.iter().map(|answer| format!("{answer}\n")).collect::<String>(),
    )
    .unwrap();
    copy(&server.data_folder().join("batches"), &backup.join("batches"));
}

fn copy(folder: &Path, to: &Path) {
    run("cp", &["-R", folder.to_str().unwrap(), to.to_str().unwrap()]);
}

/// Removes the members that `old` does not have. A later version may add members, but may change nothing else.
fn without_additions(new: &Value, old: &Value) -> Value {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            new.iter().filter_map(|(key, value)| Some((key.clone(), without_additions(value, old.get(key)?)))).collect()
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).map(|(new, old)| without_additions(new, old)).collect()
        }
        _ => new.clone(),
    }
}

/// A server on a restored backup, with what must outlive it.
struct Restored {
    server: Server,
    database_url: String,
    _host: Server,
    _store: tempfile::TempDir,
}

/// Runs the SQL `changes` on the restored database before the server migrates it.
async fn restore(backup: &Path, changes: &str) -> Restored {
    let (host, store) = (Server::start(&[]).await, accessible_tempdir());
    let database = host.new_database("restored").await;
    run(
        "psql",
        &[
            "--quiet",
            "--no-psqlrc",
            "--set=ON_ERROR_STOP=1",
            "--file",
            backup.join("database.sql").to_str().unwrap(),
            &database,
        ],
    );
    run("psql", &["--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--command", changes, &database]);
    copy(&backup.join("batches"), store.path());
    let store_url = format!("file://{}/batches", store.path().display());
    let server =
        Server::start(&[&SETTINGS[..], &[("DATABASE_URL", &database), ("SLUICE_STORE_URL", &store_url)]].concat())
            .await;

    Restored { server, database_url: database, _host: host, _store: store }
}

async fn restore_and_compare(backup: &Path) {
    let Restored { server, .. } = &restore(backup, "").await;
    let transcript = parse_ndjson(&std::fs::read_to_string(backup.join("transcript.jsonl")).unwrap());
    // Downloads add to the log, so it is compared first.
    let (of_the_log, others): (Vec<_>, Vec<_>) =
        transcript.iter().partition(|old| old["route"].as_str().unwrap().starts_with("/v1/audit"));
    for old in of_the_log.into_iter().chain(others) {
        let new = record_response(server, old["key"].as_str().unwrap(), old["route"].as_str().unwrap()).await;
        assert_eq!(without_additions(&new, old), *old);
    }
    // A rerun reads the stored batch, and the references, profiles and values that its report was validated against.
    let failed: Vec<_> = transcript.iter().filter(|old| old["body"]["verdict"] == "failed").collect();
    let stored: Vec<_> = failed.iter().filter(|old| old["body"]["erased_at"].is_null()).collect();
    assert!(!stored.is_empty());
    for report in stored {
        let rerun = server.post(&format!("{}/rerun", report["route"].as_str().unwrap()), "").await;
        assert_eq!(rerun.json["matches"], true, "{}", rerun.text());
    }
    let restated = server.upload("partition=2026-03-09", CLEAN.replace("1.5", "1.6")).await.json;
    assert_eq!(crate::support::requests::verdict_and_failures(&restated), "degraded kept");
    let checkpoint = transcript.iter().find_map(|answer| answer["body"]["checkpoint"].as_str()).unwrap();
    let verified = server.run_cli(&Workdir::with_files(&[("kept", checkpoint)]), "audit verify --checkpoint kept");
    assert_eq!(verified.status, 0, "{}", verified.stdout);
}

/// If `SLUICE_RECORD_FORMAT` names a new folder, the backup is saved there.
#[tokio::test]
async fn a_backup_restores() {
    let folder = accessible_tempdir();
    let backup = std::env::var_os("SLUICE_RECORD_FORMAT").map_or(folder.path().join("backup"), PathBuf::from);
    record_backup(&backup).await;
    restore_and_compare(&backup).await;
}

#[tokio::test]
async fn every_released_format_opens_and_answers_alike() {
    let entries = std::fs::read_dir(project_path("tests/formats")).unwrap().map(|entry| entry.unwrap().path());
    let formats: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!formats.is_empty());
    for format in formats {
        restore_and_compare(&format).await;
    }
}

#[tokio::test]
async fn replicas_that_start_together_migrate_once() {
    let host = Server::start(&[]).await;
    let settings = [("DATABASE_URL", &*host.new_database("raced").await)];
    for replica in futures::future::join_all([(); 4].map(|()| Server::start(&settings))).await {
        replica.get("/v1/contracts").await.expect(200);
    }
}

#[tokio::test]
async fn work_that_waits_in_the_queues_of_format_1_is_done_after_the_upgrade() {
    let receiver = Receiver::up();
    let unfinish = project_file("tests/it/trust/waiting_work.sql").replace("RECEIVER_URL", &receiver.url);
    let restored = restore(&project_path("tests/formats/1"), &unfinish).await;

    let unfinished = "SELECT (SELECT count(*) FROM jobs)
                           + (SELECT count(*) FROM validations WHERE state <> 'finished')
                           + (SELECT count(*) FROM replays WHERE state <> 'finished')
                           + (SELECT count(*) FROM pipeline_runs WHERE state <> 'finished')
                           + (SELECT count(*) FROM webhook_messages WHERE state <> 'delivered')";
    let mut database = <sqlx::PgConnection as sqlx::Connection>::connect(&restored.database_url).await.unwrap();
    let mut count =
        async |query: &'static str| sqlx::query_scalar::<_, i64>(query).fetch_one(&mut database).await.unwrap();
    eventually(async || (count(unfinished).await == 0).then_some(())).await;

    assert_eq!(count("SELECT count(*) FROM made_to_wait").await, 4);
    assert_eq!(
        count("SELECT count(*) FROM made_to_wait JOIN validations USING (id) WHERE verdict = 'passed'").await,
        1
    );
    assert_eq!(count("SELECT count(*) FROM replayed_batches WHERE outcome IS NULL").await, 0);
    assert_eq!(count("SELECT count(*) FROM made_to_wait JOIN webhook_messages USING (id) WHERE attempts = 6").await, 1);
    receiver.messages(1).await;
}

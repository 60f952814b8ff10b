//! What a job leaves behind when it is interrupted, and erasures as jobs.

use std::process::Command;

use nix::sys::signal::Signal;
use polars::prelude::*;
use serde_json::json;
use sqlx::Executor;

use crate::support::command::Workdir;
use crate::support::file_server::FileServer;
use crate::support::formats::plain_parquet;
use crate::support::requests::{list_items, pluck};
use crate::support::server::{ADMIN, BAD, Server, eventually, large_batch};
use crate::support::{assert_contains, files_under, stdout_of};

const WAITING_FOR_LOCKS: &str = "SELECT count(*) FROM pg_locks WHERE NOT granted";

#[tokio::test]
async fn a_lost_file_is_listed_and_stops_no_erasure() {
    let server = Server::with_trades(&[]).await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(server.upload("wait=100", large_batch() + "ada,1\n").await.json["id"].take());
    }
    let file = |index: usize| server.data_folder().join("batches").join(ids[index].as_str().unwrap());
    std::fs::remove_file(file(0)).unwrap();
    std::fs::write(file(1), "damaged").unwrap();
    let erasure =
        server.call("POST /v1/erasures", json!({"value": "ada", "reason": "Request 8"})).await.expect(201).json;
    assert_eq!((&erasure["validations"], &erasure["state"]), (&json!(ids[1..]), &json!("finished")));
    assert_eq!(pluck(erasure["exempt"].as_array().unwrap(), "/subject"), json!([ids[0]]));
    assert!(!file(1).exists() && !file(2).exists());
}

#[tokio::test]
async fn a_slow_erasure_answers_202_and_outlives_its_server() {
    let mut server = Server::with_trades(&[ADMIN, ("SLUICE_LEASE_SECONDS", "1")]).await;
    let batch = server.upload("", format!("{BAD}ada@example.org,1\n")).await;
    let owner = async |name| server.create_key(json!({"name": name, "role": "owner", "values": true})).await;
    let (asker, other) = (owner("asker").await, owner("other").await);
    let mut blocker = server.database().await;
    blocker.execute("BEGIN; LOCK remembered_files").await.unwrap();
    let request = json!({"value": "ada@example.org", "reason": "Request 9"});
    let accepted = server.call_as(&asker, "POST /v1/erasures?wait=0.1", request).await.expect(202);
    assert_eq!(accepted.json, json!({"id": accepted.json["id"], "state": "running", "dry_run": false}));
    let poll = format!("GET {}", accepted.location());
    assert_eq!(server.call_as(&asker, &poll, "").await.json, accepted.json);
    server.call_as(&other, &poll, "").await.problem(404);

    server.await_count(WAITING_FOR_LOCKS, 1).await;
    server.signal(Signal::SIGKILL);
    server.restart(&[ADMIN]).await;
    let erasure = server.call_as(&asker, &format!("{poll}?wait=100"), "").await.expect(200).json;
    assert_eq!((&erasure["state"], &erasure["validations"]), (&json!("finished"), &json!([batch.json["id"]])));
    server.get(&format!("{}/rows", batch.location())).await.problem(410);
    server.await_count("SELECT count(*) FROM jobs", 0).await;
    server.await_count("SELECT count(*) FROM erasures WHERE position('ada@' IN record) > 0", 0).await;
}

#[tokio::test]
async fn a_cancelled_job_leaves_no_dead_letters_in_the_sink() {
    let (lake, file_server) = (Workdir::with_files(&[]), FileServer::start().await);
    std::fs::create_dir(lake.path("dead")).unwrap();
    let (sink, sources) = (format!("file://{}/", lake.path("dead").display()), file_server.url_prefix());
    let server = Server::with_trades(&[("SLUICE_SINKS", &sink), ("SLUICE_SOURCES", &sources)]).await;
    let (query, letters) =
        (format!("on_error=quarantine&dead_letters={sink}&wait=0"), || files_under(&lake.path("dead"), ""));

    // The lease is lost before the write, and the worker has not noticed yet.
    let route = server.submit_url(&query, &format!("{sources}held")).await.location();
    eventually(async || file_server.requested().pop()).await;
    let mut taker = server.database().await;
    taker.execute("BEGIN; UPDATE jobs SET claims = claims + 1, available_at = 'infinity'").await.unwrap();
    file_server.release();
    // Both the renewal of the lease and the check before the write now wait for that row.
    server.await_count(WAITING_FOR_LOCKS, 2).await;
    taker.execute("COMMIT").await.unwrap();
    eventually(async || server.log().contains("cancelled or taken over").then_some(())).await;
    assert_eq!(letters().len(), 0);
    server.post(&format!("{route}/cancel"), "").await.expect(200);

    // The letters are written, the report cannot be stored, and the job is then cancelled.
    server.sql("ALTER TABLE validations ADD CONSTRAINT no_reports CHECK (state <> 'finished')").await;
    let route = server.upload(&query, BAD).await.location();
    eventually(async || server.log().contains("cannot record a job's end").then_some(())).await;
    assert_eq!(letters().len(), 1);
    server.post(&format!("{route}/cancel"), "").await.expect(200);
    eventually(async || letters().is_empty().then_some(())).await;

    server.sql("ALTER TABLE validations DROP CONSTRAINT no_reports").await;
    server.await_state(&server.upload(&query, BAD).await.location(), "finished").await;
    server.await_count("SELECT count(*) FROM unconfirmed_dead_letters", 0).await;
    assert_eq!(letters().len(), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_batch_that_cannot_be_synced_gets_no_job() {
    const FAILING_SYNC: &str = "#include <errno.h>\nint fsync(int file) { errno = EIO; return -1; }\n";
    let workdir = Workdir::with_files(&[("sync.c", FAILING_SYNC)]);
    let library = workdir.path("sync.so");
    stdout_of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(workdir.path("sync.c")));
    let server =
        Server::with_trades(&[("LD_PRELOAD", library.to_str().unwrap()), ("SLUICE_AUDIT_KEY", "a secret")]).await;
    assert_contains(server.upload("wait=0", large_batch()).await.problem(503), "could not be stored");
    assert_eq!(list_items(&server, "/v1/validations").await.len(), 0);
}

#[test]
fn a_mistake_has_the_same_exit_status_whether_or_not_a_child_process_finds_it() {
    let contract = "name: counts\nschema: {n: Int64}\ncolumns: {n: {coerce: coerce_to_integer}}";
    let workdir = Workdir::with_files(&[("counts.yaml", contract), ("batch.csv", "n\n1\nmany\n")]);
    workdir.write("batch.parquet", plain_parquet(&[Series::new("n".into(), ["1", "many"])]));
    for batch in ["batch.csv", "batch.parquet"] {
        let output = workdir.run(&format!("validate counts.yaml {batch} --on-error warn --valid-out out.parquet"));
        assert_contains(&output.stderr, "which Parquet cannot store");
        assert_eq!(output.status, 2, "{batch}");
    }
}

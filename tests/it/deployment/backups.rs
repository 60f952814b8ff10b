//! `sluice backup` and `sluice restore`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::json;
use sqlx::Executor;

use crate::support::command::{Workdir, sluice};
use crate::support::fixtures::{BROKEN, CLEAN, seed_feed};
use crate::support::receiver::{LOOPBACK_ALLOWED, Receiver};
use crate::support::server::{BAD, Server};
use crate::support::{accessible_tempdir, assert_contains, files_under, stdout_of};

fn stored_files(server: &Server) -> Vec<String> {
    let store = server.data_folder().join("batches");
    let name = |file: &Path| file.strip_prefix(&store).unwrap().display().to_string();
    let mut names: Vec<_> = files_under(&store, "").iter().map(|file| name(file)).collect();
    names.sort();
    names
}

async fn restored(archive: &Path, settings: &[(&str, &str)]) -> Server {
    let folder = accessible_tempdir();
    stdout_of(
        sluice()
            .envs(settings.iter().copied())
            .arg("restore")
            .arg(archive)
            .arg("--data-dir")
            .arg(folder.path().join("data")),
    );
    Server::launch(folder, sluice().envs(settings.iter().copied())).await
}

async fn back_up_and_restore(settings: &[(&str, &str)]) -> Server {
    let (server, receiver, workdir) =
        (Server::start(&[LOOPBACK_ALLOWED]).await, Receiver::up(), Workdir::with_files(&[]));
    let held = format!("/v1/validations/{}", seed_feed(&server, "trades", &receiver).await.held);
    workdir.write("checkpoint", server.run_cli(&workdir, "audit checkpoint").stdout);
    let backup = workdir.run(&format!("backup saved --data-dir {}", server.data_folder().display()));
    assert_eq!((backup.status, &*backup.stderr), (0, ""));
    assert_eq!(workdir.path("saved").metadata().unwrap().permissions().mode() & 0o077, 0);

    let copy = restored(&workdir.path("saved"), settings).await;
    assert_eq!(stored_files(&copy), stored_files(&server));
    for route in ["", "/rows", "/dead-letters"].map(|rest| format!("{held}{rest}")) {
        assert_eq!(copy.get(&route).await.expect(200).text(), server.get(&route).await.text());
    }
    assert_eq!(copy.upload("partition=2026-03-09", CLEAN.replace("1.5", "1.6")).await.json["verdict"], "degraded");
    copy.upload("", BROKEN).await.expect(201);
    assert_eq!(copy.run_cli(&workdir, "audit verify --checkpoint checkpoint").status, 0);
    copy
}

#[tokio::test]
async fn a_running_server_is_backed_up_with_its_files() {
    back_up_and_restore(&[]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL 18; `make test-all` runs it"]
async fn a_restore_moves_the_database_to_a_new_major_version() {
    let tools = std::env::var("SLUICE_TEST_TOOLS").unwrap();
    let programs = Path::new(&tools).join("newer-postgres/bin").canonicalize().unwrap();
    let copy = back_up_and_restore(&[("SLUICE_POSTGRES_BIN", programs.to_str().unwrap())]).await;
    assert_eq!(std::fs::read_to_string(copy.data_folder().join("postgres/PG_VERSION")).unwrap(), "18\n");
}

#[tokio::test]
async fn an_erasure_during_a_backup_takes_no_file_from_it() {
    let (server, workdir) = (Server::with_trades(&[]).await, Workdir::with_files(&[]));
    let batch = server.upload("wait=0", BAD).await.location();
    server.await_state(&batch, "finished").await;
    // This lock stops `pg_dump` after the snapshot has been taken, and no erasure needs the table.
    let mut blocker = server.database().await;
    blocker.execute("BEGIN; LOCK sessions").await.unwrap();
    let mut backup = sluice();
    let mut backup = backup
        .stdout(std::process::Stdio::null())
        .arg("backup")
        .arg(workdir.path("saved"))
        .arg("--data-dir")
        .arg(server.data_folder())
        .spawn()
        .unwrap();
    server.await_count("SELECT count(*) FROM pg_locks WHERE NOT granted", 1).await;
    let erasure =
        server.call("POST /v1/erasures?wait=0", json!({"value": "b", "reason": "Request 5"})).await.location();
    crate::support::server::eventually(async || server.log().contains("a backup is running").then_some(())).await;
    drop(blocker);
    assert!(backup.wait().unwrap().success());

    server.await_state(&erasure, "finished").await;
    assert_eq!(stored_files(&server), ["audit-key"]);
    restored(&workdir.path("saved"), &[]).await.get(&format!("{batch}/rows")).await.expect(200);
}

#[tokio::test]
async fn a_stopped_server_is_backed_up_and_a_bad_restore_changes_nothing() {
    let (mut server, workdir) = (Server::with_trades(&[]).await, Workdir::with_files(&[("notes", "not a backup")]));
    assert_eq!(server.run_cli(&workdir, "audit checkpoint").status, 0);
    server.signal(Signal::SIGTERM);
    let data = server.data_folder().display().to_string();
    assert_eq!(workdir.run(&format!("backup saved --data-dir {data}")).status, 0);
    let archive = std::fs::read(workdir.path("saved")).unwrap();
    workdir.write("cut", &archive[..archive.len() - 3]);
    for (command, complaint) in [
        (format!("restore saved --data-dir {data}"), "already has a database"),
        (
            format!("backup other --data-dir {data} --store-url file://{}", workdir.path("elsewhere").display()),
            "SLUICE_STORE_URL",
        ),
        ("restore cut --data-dir new".to_owned(), "not a complete backup"),
        ("restore notes --data-dir new".to_owned(), "not a complete backup"),
        ("backup other --data-dir new".to_owned(), "has no database"),
        (format!("backup other --data-dir {data} --database-url postgres://elsewhere"), "DATABASE_URL"),
    ] {
        let refused = workdir.run(&command);
        assert_eq!(refused.status, 2, "{command}: {}", refused.stderr);
        assert_contains(&refused.stderr, complaint);
    }
    restored(&workdir.path("saved"), &[]).await.get("/v1/contracts/trades").await.expect(200);
}

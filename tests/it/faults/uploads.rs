//! Uploads that cannot be finished.

use std::path::Path;
use std::process::Command;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::large_batch;
use crate::support::command::sluice;
use crate::support::requests::list_items;
use crate::support::server::{BAD, Server, TRADES, VALIDATIONS, eventually};
use crate::support::{accessible_tempdir, assert_contains, files_under};

/// Counts the files that hold a batch, or part of one.
fn batch_files(data: &Path) -> usize {
    let files = ["spool", "batches"].into_iter().flat_map(|folder| files_under(&data.join(folder), ""));
    files.filter(|file| !file.ends_with("lock") && !file.ends_with("audit-key")).count()
}

/// Sends half of an upload, and returns once the server is writing it to disk.
async fn half_an_upload(server: &Server) -> TcpStream {
    let (mut connection, batch) =
        (TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap(), large_batch());
    let head = format!(
        "POST {VALIDATIONS} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        2 * batch.len()
    );
    connection.write_all((head + &batch).as_bytes()).await.unwrap();
    eventually(async || (batch_files(&server.data_folder()) == 1).then_some(())).await;
    connection
}

async fn assert_nothing_is_left(server: &Server) {
    eventually(async || (batch_files(&server.data_folder()) == 0).then_some(())).await;
    assert_eq!(list_items(server, "/v1/validations").await.len(), 0);
}

#[tokio::test]
async fn a_client_that_hangs_up_or_a_server_that_dies_leaves_no_file() {
    let mut server = Server::with_trades(&[]).await;
    drop(half_an_upload(&server).await);
    assert_nothing_is_left(&server).await;
    let _connection = half_an_upload(&server).await;
    server.signal(nix::sys::signal::Signal::SIGKILL);
    server.restart(&[]).await;
    assert_nothing_is_left(&server).await;
}

#[tokio::test]
#[ignore = "waits a minute: run `make test-all`"]
async fn a_stalled_upload_times_out() {
    let (server, mut answer) = (Server::with_trades(&[]).await, String::new());
    let mut connection = half_an_upload(&server).await;
    let _ = connection.read_to_string(&mut answer).await;
    assert_contains(&answer, "HTTP/1.1 400");
    assert_nothing_is_left(&server).await;
}

#[tokio::test]
#[ignore = "needs Linux's namespaces: run `make test-all`"]
async fn a_full_disk_refuses_the_batch_and_nothing_else() {
    let (host, folder) = (Server::start(&[]).await, accessible_tempdir());
    let mount = format!(
        "mkdir {0} && mount -t tmpfs -o size=1m small {0} && exec \"$@\"",
        folder.path().join("data").display()
    );
    let namespaces = if nix::unistd::geteuid().is_root() { "-m" } else { "-rm" };
    if !Command::new("unshare").args([namespaces, "true"]).status().is_ok_and(|status| status.success()) {
        return super::print_uncaptured("SKIPPED, since `unshare` does not work here: the full disk");
    }
    let mut command = Command::new("unshare");
    command
        .env("DATABASE_URL", host.new_database("full_disk").await)
        .args([namespaces, "sh", "-c", &mount, "sh"])
        .arg(sluice().get_program());
    let server = Server::launch(folder, &mut command).await;
    server.post("/v1/contracts", TRADES).await.expect(201);

    assert_contains(server.upload("", large_batch().repeat(4)).await.problem(503), "disk is full");
    // These batches fit on the disk only if the refused one left no file behind.
    let mut kept = Vec::new();
    for _ in 0..3 {
        kept.push(server.upload("wait=100", large_batch()).await.expect(201).json["id"].clone());
    }
    assert_contains(server.upload("", large_batch()).await.problem(503), "disk is full");
    server.upload("", BAD).await.expect(201);
    assert_eq!(list_items(&server, "/v1/validations").await.len(), 4);
    server.call("POST /v1/erasures", serde_json::json!({"validation": kept[0], "reason": "Room."})).await.expect(201);
    server.upload("wait=100", large_batch()).await.expect(201);
}

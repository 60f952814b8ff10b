//! The private PostgreSQL that the server starts when it is given no database.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::{User, geteuid};

use crate::support::command::{Workdir, sluice};
use crate::support::server::{BAD, Server, TRADES, eventually};
use crate::support::{accessible_tempdir, assert_contains};

#[tokio::test]
async fn the_private_postgres_stops_with_sluice_and_keeps_the_reports() {
    let mut server = Server::with_trades(&[]).await;
    let reply = server.upload("", BAD).await;
    let pid_file = server.data_folder().join("postgres/postmaster.pid");
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        assert!(pid_file.exists());
        server.signal(signal);
        eventually(async || (!pid_file.exists()).then_some(())).await;
        server.restart(&[]).await;
        assert_eq!(server.get(&reply.location()).await.json, reply.json);
    }
}

#[tokio::test]
async fn a_second_sluice_leaves_the_folder_alone() {
    let server = Server::start(&[]).await;
    let second = Workdir::with_files(&[])
        .run(&format!("serve --listen 127.0.0.1:0 --data-dir {}", server.data_folder().display()));
    assert_contains(&second.stderr, "another Sluice is using");
    server.get("/readyz").await.expect(200);
}

#[test]
fn missing_postgres_programs_give_an_install_hint() {
    let refused = Workdir::with_files(&[]).run("serve --listen 127.0.0.1:0 --postgres-bin nowhere");
    assert_contains(&refused.stderr, "apt-get install postgresql");
}

#[tokio::test]
#[ignore = "needs root: run `make test-all` as root"]
async fn the_cluster_moves_when_postgres_cannot_enter_the_data_folder() {
    assert!(geteuid().is_root(), "this test needs root");
    let folder = accessible_tempdir();
    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
    let mut server = Server::launch(folder, &mut sluice()).await;
    server.post("/v1/contracts", TRADES).await.expect(201);
    server.signal(Signal::SIGKILL);
    server.restart(&[]).await;
    let found = server.get("/v1/contracts/trades").await;
    server.signal(Signal::SIGTERM);
    let cluster = fs::read_to_string(server.data_folder().join("postgres.location")).unwrap();
    fs::remove_dir_all(Path::new(cluster.trim()).parent().unwrap()).unwrap();
    found.expect(200);
    assert_contains(&server.log(), &format!("the database is in {}", cluster.trim()));
}

#[tokio::test]
#[ignore = "needs root: run `make test-all` as root"]
async fn root_can_hand_the_service_to_an_ordinary_user() {
    assert!(geteuid().is_root(), "this test needs root");
    let (folder, user) = (accessible_tempdir(), User::from_name("nobody").unwrap().unwrap());
    chown(&folder, Some(user.uid.as_raw()), None).unwrap();
    // That user may not be able to read the build folder, so the binary is copied. A child process makes the copy, so
    // that no thread here holds the file open.
    let binary = folder.path().join("sluice");
    assert!(Command::new("cp").arg(sluice().get_program()).arg(&binary).status().unwrap().success());
    let mut command = Command::new(binary);
    command.env_clear().envs(sluice().get_envs().filter_map(|(name, value)| Some((name, value?))));
    let server = Server::launch(folder, command.current_dir("/").uid(user.uid.as_raw()).gid(user.gid.as_raw())).await;
    server.post("/v1/contracts", TRADES).await.expect(201);
    server.upload("", BAD).await.expect(201);
}

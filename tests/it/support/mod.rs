//! Helpers that the integration tests and the benchmarks share.

#[cfg(feature = "kafka")]
pub mod broker;
pub mod command;
pub mod delta;
pub mod engine;
pub mod file_server;
pub mod fixtures;
pub mod formats;
pub mod nginx;
pub mod postgres;
pub mod receiver;
pub mod relay;
pub mod replica;
pub mod requests;
pub mod s3;
pub mod server;
#[cfg(feature = "spark")]
pub mod spark;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn project_file(relative: &str) -> String {
    std::fs::read_to_string(project_path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

/// Finds a program that `scripts/install-test-tools` has installed, or else leaves it to be looked up in `PATH`.
pub fn tool_path(name: &str) -> PathBuf {
    let folder = std::env::var("SLUICE_TEST_TOOLS").expect("SLUICE_TEST_TOOLS is not set; `make test-all` sets it");
    let folders = [
        Path::new(&folder).join("python/bin"),
        Path::new(&folder).join(name).join("bin"),
        project_path("tests/node/node_modules/.bin"),
    ];
    folders.into_iter().map(|tools_folder| tools_folder.join(name)).find(|path| path.exists()).unwrap_or(name.into())
}

/// Runs a command, asserts that it succeeds, and returns its standard output.
#[track_caller]
pub fn stdout_of(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [said, complained] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{:?} failed:\n{said}{complained}", command.get_program());
    said
}

/// Creates a temporary folder that PostgreSQL's user can enter when the tests run as root.
pub fn accessible_tempdir() -> TempDir {
    let folder = TempDir::new().unwrap();
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

/// Lists every file below `folder` whose name ends in `suffix`.
pub fn files_under(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = entries.flat_map(|path| if path.is_dir() { files_under(&path, suffix) } else { vec![path] });
    found.filter(|path| path.to_string_lossy().ends_with(suffix)).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

/// A program that is killed, as by `kill -9`, when this is dropped.
pub struct KillOnDrop(pub std::process::Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Finds an unused loopback port, for a server that cannot pick one itself.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

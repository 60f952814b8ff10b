//! Runs the `sluice` binary.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Returns a command for the `sluice` binary that inherits none of the developer's own settings.
pub fn sluice() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluice"));
    command.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH" || name == "SLUICE_POSTGRES_BIN"));
    command
}

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in:\n{}{}", self.stdout, self.stderr))
    }
}

/// A temporary working directory in which `sluice` commands run.
pub struct Workdir(TempDir);

impl Workdir {
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let workdir = Self(super::accessible_tempdir());
        files.iter().for_each(|(name, text)| workdir.write(name, text));
        workdir
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// Runs `sluice` with `arguments`, which are split at spaces.
    pub fn run(&self, arguments: &str) -> Output {
        self.pipe(b"", arguments)
    }

    /// Like [`Self::run`], but writes `input` to the command's standard input.
    pub fn pipe(&self, input: &[u8], arguments: &str) -> Output {
        let mut command = sluice();
        command.args(arguments.split(' ')).current_dir(&self.0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

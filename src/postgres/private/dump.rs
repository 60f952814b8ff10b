//! Dumps and restores the private cluster with PostgreSQL's own programs.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use sqlx::{ConnectOptions, PgConnection};

use super::paths::ClusterPaths;
use super::programs::{Account, Programs};
use super::{DATABASE, PrivatePostgres, ROLE, connect_options};

/// A running private cluster. It is either that of a Sluice server, or was started for the purpose.
pub struct Cluster {
    paths: ClusterPaths,
    programs: Programs,
    _started: Option<PrivatePostgres>,
}

impl Cluster {
    /// Creates the cluster if the data folder has none.
    pub async fn open(data_folder: &Path, program_folder: Option<&Path>) -> anyhow::Result<Self> {
        let account = Account::for_postgres()?;
        let paths = ClusterPaths::find(data_folder, account)?;
        let started = match connect_options(&paths).connect().await {
            Ok(_) => None,
            Err(_) => Some(PrivatePostgres::start(data_folder, program_folder).await?),
        };
        let programs = Programs::find(program_folder, paths.major_version().as_deref(), account)?;
        Ok(Self { paths, programs, _started: started })
    }

    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        connect_options(&self.paths).connect().await
    }

    /// Dumps the database as it is in a snapshot that an open transaction has exported.
    pub fn dump(&self, snapshot: &str, to: File) -> anyhow::Result<()> {
        let mut command = self.client("pg_dump");
        run(command.args(["--format=custom", "--compress=0", "--snapshot", snapshot]).stdout(to), "pg_dump")
    }

    pub fn restore(&self, dump: File) -> anyhow::Result<()> {
        let mut command = self.client("pg_restore");
        run(command.args(["--single-transaction", "--no-owner", "--no-privileges"]).stdin(dump), "pg_restore")
    }

    fn client(&self, program: &str) -> Command {
        let mut command = self.programs.command(program);
        command.arg("--host").arg(&self.paths.sockets).args(["--port=5432", "--username", ROLE, "--dbname", DATABASE]);
        command
    }
}

fn run(command: &mut Command, name: &str) -> anyhow::Result<()> {
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

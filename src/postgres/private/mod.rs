//! Runs a private PostgreSQL server when no `DATABASE_URL` is set.
//!
//! It listens on a Unix socket in a folder that only its user can enter, and on no port.

pub mod dump;
mod paths;
pub mod programs;
mod supervisor;

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tokio::time::Instant;

use paths::ClusterPaths;
pub use paths::cluster_entry;
use programs::Programs;
use supervisor::Supervisor;

const ROLE: &str = "sluice";
const DATABASE: &str = "postgres";
/// The timeout is long because, after a crash, the server first replays its write-ahead log.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A running private server, which stops when this value is dropped.
pub struct PrivatePostgres {
    pub options: PgConnectOptions,
    _supervisor: Supervisor,
    _lock: File,
}

impl PrivatePostgres {
    pub async fn start(data_folder: &Path, program_folder: Option<&Path>) -> anyhow::Result<Self> {
        let lock = lock(data_folder)?;
        let account = programs::Account::for_postgres()?;
        let paths = ClusterPaths::find(data_folder, account)?;
        let programs = Programs::find(program_folder, paths.major_version().as_deref(), account)?;
        if paths.major_version().is_none() {
            initialise(&paths, &programs)?;
        }
        supervisor::clear_leftovers(&paths)?;

        let options = connect_options(&paths);
        let supervisor = Supervisor::start(&paths, &programs)?;
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            match options.connect().await {
                Ok(connection) => break connection.close().await?,
                Err(_) if !supervisor.has_given_up() && Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(25)).await
                }
                Err(_) => bail!("PostgreSQL did not start; {} ends:\n{}", paths.log.display(), tail(&paths.log)),
            }
        }
        tracing::info!(cluster = %paths.cluster.display(), socket = %paths.sockets.display(), "started a private PostgreSQL");
        Ok(Self { options, _supervisor: supervisor, _lock: lock })
    }
}

fn connect_options(paths: &ClusterPaths) -> PgConnectOptions {
    let options = PgConnectOptions::new_without_pgpass().socket(&paths.sockets).port(5432);
    options.username(ROLE).database(DATABASE).ssl_mode(sqlx::postgres::PgSslMode::Disable)
}

/// Locks the data folder against other Sluice processes. The system releases the lock however the process ends.
pub fn lock(data_folder: &Path) -> anyhow::Result<File> {
    let path = data_folder.join("postgres.lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    // A process that has just been killed may hold it a moment longer.
    for _ in 0..40 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
            locked => return Ok(locked.map(|()| file)?),
        }
    }
    bail!(
        "another Sluice is using {}; stop it, choose another --data-dir, or give both a DATABASE_URL",
        data_folder.display()
    )
}

/// Creates the cluster under a temporary name and then renames it, so that a crash leaves no partial cluster.
fn initialise(paths: &ClusterPaths, programs: &Programs) -> anyhow::Result<()> {
    let temporary = paths.cluster.with_extension("new");
    if temporary.exists() {
        fs::remove_dir_all(&temporary)?;
    }
    programs.account.create_private_folder(&temporary)?;
    let mut initdb = programs.command("initdb");
    initdb.arg("-D").arg(&temporary).args(["-U", ROLE, "-A", "trust", "-E", "UTF8", "--no-locale"]);
    let output = initdb.output().context("cannot run initdb")?;
    ensure!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(fs::rename(temporary, &paths.cluster)?)
}

fn tail(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(8)..].join("\n")
}

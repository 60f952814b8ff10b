//! PostgreSQL servers on loopback ports: a primary, its standby, and PgBouncer.

use std::process::{Command, Stdio};

use sluice::postgres::private::programs::{Account, Programs};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

use super::server::eventually;
use super::{KillOnDrop, accessible_tempdir, free_port, stdout_of, tool_path};

pub fn database_url(address: &str) -> String {
    format!("postgres://sluice@{address}/postgres")
}

pub struct Postgres {
    pub address: String,
    folder: TempDir,
    programs: Programs,
}

impl Postgres {
    pub fn primary() -> Self {
        Self::start("initdb", &["--username=sluice", "--auth=trust", "--encoding=UTF8", "--no-locale"])
    }

    /// Starts a standby, for which every commit on this server then waits.
    pub async fn synchronous_standby(&self) -> Self {
        let source = format!("--dbname={}", database_url(&self.address));
        let standby = Self::start("pg_basebackup", &[&source, "--write-recovery-conf", "--checkpoint=fast"]);
        self.configure("synchronous_standby_names", "*").await;
        let (mut connection, query) =
            (self.connect().await, "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'");
        eventually(async || sqlx::query(query).fetch_optional(&mut connection).await.unwrap()).await;
        standby
    }

    fn start(creator: &str, arguments: &[&str]) -> Self {
        let (account, configured) = (Account::for_postgres().unwrap(), std::env::var_os("SLUICE_POSTGRES_BIN"));
        let programs = Programs::find(configured.as_ref().map(AsRef::as_ref), None, account).unwrap();
        let port = free_port();
        let server = Self { address: format!("127.0.0.1:{port}"), folder: accessible_tempdir(), programs };
        let cluster = server.folder.path().join("cluster");
        account.create_private_folder(&cluster).unwrap();
        stdout_of(server.command(creator).arg("--no-sync").args(arguments));
        let options = format!("-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off");
        stdout_of(server.command("pg_ctl").args(["start", "-o", &options, "--log"]).arg(cluster.join("log")));
        server
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.programs.command(program);
        command.arg("--pgdata").arg(self.folder.path().join("cluster"));
        command
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&database_url(&self.address)).await.unwrap()
    }

    /// Changes a setting for all sessions, including the open ones.
    pub async fn configure(&self, name: &str, value: &str) {
        let mut connection = self.connect().await;
        let change = format!("ALTER SYSTEM SET {name} = '{value}'");
        for statement in ["SET default_transaction_read_only = off", &change, "SELECT pg_reload_conf()"] {
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
        }
        eventually(async || {
            let query = sqlx::query_scalar::<_, String>("SELECT current_setting($1)").bind(name);
            (query.fetch_one(&mut self.connect().await).await.unwrap() == value).then_some(())
        })
        .await;
    }

    pub fn promote(&self) {
        stdout_of(self.command("pg_ctl").arg("promote"));
    }

    /// Starts PgBouncer in transaction mode in front of this server, and returns it with its address.
    pub async fn pooler(&self) -> (KillOnDrop, String) {
        let (port, file) = (free_port(), self.folder.path().join("pgbouncer.ini"));
        let user = if nix::unistd::geteuid().is_root() { "user = nobody" } else { "" };
        let settings = format!(
            "[databases]\npostgres = user=sluice host={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 4\n{user}\n",
            self.address.replace(':', " port=")
        );
        std::fs::write(&file, settings).unwrap();
        let process = KillOnDrop(Command::new(tool_path("pgbouncer")).arg(file).stderr(Stdio::null()).spawn().unwrap());
        let address = format!("127.0.0.1:{port}");
        eventually(async || std::net::TcpStream::connect(&address).ok()).await;
        (process, address)
    }
}

/// Stops the server at once, as in a crash.
impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

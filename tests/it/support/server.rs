//! Runs the real binary as a server, with a PostgreSQL of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::header::HeaderMap;
use reqwest::{Body, Client, Method, RequestBuilder};
use serde_json::Value;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use tempfile::TempDir;

use super::accessible_tempdir;
use super::command::sluice;

pub const TRADES: &str = "\
name: trades
version: 1.0.0
owner: market-data
consumers: [risk, finance]
schema: {id: String, price: Float64}
steps:
  - col_vals_gt: {columns: price, value: 0, tags: ['priority:high']}
  - rows_distinct: {columns_subset: id}
";
/// A batch that passes [`TRADES`].
pub const GOOD: &str = "id,price\na,1.5\nb,2\n";
/// A batch whose second row fails [`TRADES`] with a negative price.
pub const BAD: &str = "id,price\na,1.5\nb,-2.50\nc,3\n";
pub const VALIDATIONS: &str = "/v1/contracts/trades/validations";

pub const ADMIN: (&str, &str) = ("SLUICE_ADMIN_KEY", "the-key-of-the-tests");

/// Returns a failing batch that is too large to be stored in the database or validated without the queue.
pub fn large_batch() -> String {
    (0..300).fold(BAD.to_owned(), |batch, row| format!("{batch}{row:01000},1\n"))
}

pub struct Server {
    process: Child,
    pub url: String,
    pub folder: TempDir,
    /// The API key that requests send, unless they name another.
    pub key: Option<String>,
    client: Client,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    /// The parsed body, or null if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub async fn send(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let bytes = response.bytes().await.unwrap().to_vec();
        Self { status, headers, json: serde_json::from_slice(&bytes).unwrap_or_default(), bytes }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} header")).to_str().unwrap()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    /// Asserts that the response is a well-formed `application/problem+json` with this status, and returns its
    /// `detail`.
    #[track_caller]
    pub fn problem(&self, status: u16) -> &str {
        assert_eq!((self.status, self.header("content-type")), (status, "application/problem+json"), "{}", self.text());
        assert_eq!(self.json["status"], status);
        assert_eq!(self.json["request_id"], self.header("x-request-id"));
        assert!(self.json["type"].is_string() && self.json["title"].is_string());
        self.json["detail"].as_str().unwrap()
    }

    /// Returns the `Location` header, such as the route of the validation that the request created.
    pub fn location(&self) -> String {
        self.header("location").to_owned()
    }
}

impl Server {
    pub async fn start(settings: &[(&str, &str)]) -> Self {
        Self::launch(accessible_tempdir(), sluice().envs(settings.iter().copied())).await
    }

    /// Starts a server and registers [`TRADES`].
    pub async fn with_trades(settings: &[(&str, &str)]) -> Self {
        let server = Self::start(settings).await;
        server.post("/v1/contracts", TRADES).await.expect(201);
        server
    }

    pub async fn launch(folder: TempDir, command: &mut Command) -> Self {
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let key =
            command.get_envs().find(|(name, _)| *name == ADMIN.0).and_then(|(_, key)| Some(key?.to_str()?.to_owned()));
        let mut server = Self { process: spawn(&folder, command), url: String::new(), folder, key, client };
        server.await_address().await;
        server
    }

    /// Starts the server again on the same data, after [`Self::signal`].
    pub async fn restart(&mut self, settings: &[(&str, &str)]) {
        self.process = spawn(&self.folder, sluice().envs(settings.iter().copied()));
        self.await_address().await;
    }

    /// Like [`Self::restart`], but keeps the address, for clients that cannot be given a new one.
    #[cfg(feature = "kafka")]
    pub async fn restart_at_same_address(&mut self) {
        self.process = spawn_at(self.url.trim_start_matches("http://"), &self.folder, &mut sluice());
        self.await_address().await;
    }

    async fn await_address(&mut self) {
        self.url = eventually(async || {
            assert!(self.process.try_wait().unwrap().is_none(), "the server ended:\n{}", self.log());
            let mut lines = self.log_lines().into_iter();
            lines.find_map(|line| Some(format!("http://{}", line["address"].as_str()?)))
        })
        .await;
    }

    /// Sends a signal that does not end the server, such as `SIGSTOP`.
    pub fn send(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().cast_signed()), signal).unwrap();
    }

    /// Sends a signal to the server, and waits for it to exit.
    pub fn signal(&mut self, signal: Signal) -> ExitStatus {
        self.send(signal);
        self.process.wait().unwrap()
    }

    pub fn data_folder(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn log_lines(&self) -> Vec<Value> {
        self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Returns the URL with which a second process can share this server's database.
    pub fn database_url(&self) -> String {
        let lines = self.log_lines();
        let socket = lines.iter().find_map(|line| line["socket"].as_str()).unwrap();
        format!("postgres://sluice@localhost/postgres?host={socket}")
    }

    pub async fn database(&self) -> PgConnection {
        self.database_url().parse::<PgConnectOptions>().unwrap().connect().await.unwrap()
    }

    /// Creates an empty database in this server's PostgreSQL, and returns its URL. This server never uses it.
    pub async fn new_database(&self, name: &str) -> String {
        sqlx::query(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .execute(&mut self.database().await)
            .await
            .unwrap();
        self.database_url().replace("/postgres?", &format!("/{name}?"))
    }

    /// Runs SQL directly on the database, as someone with its password could.
    pub async fn sql(&self, statements: &str) {
        sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(&mut self.database().await).await.unwrap();
    }

    /// Waits until a query that counts something in the server's own database gives `wanted`.
    pub async fn await_count(&self, query: &'static str, wanted: i64) {
        let mut database = self.database().await;
        eventually(async || {
            (sqlx::query_scalar::<_, i64>(query).fetch_one(&mut database).await.unwrap() == wanted).then_some(())
        })
        .await;
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.request_as(self.key.as_deref(), method, route)
    }

    pub fn request_as(&self, key: Option<&str>, method: Method, route: &str) -> RequestBuilder {
        // A `Location` already starts with the path that the server's URL may end in.
        let base = url::Url::parse(&self.url).unwrap();
        let route = route.strip_prefix(base.path().trim_end_matches('/')).unwrap_or(route);
        let request = self.client.request(method, format!("{}{route}", self.url));
        key.into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Sends a request with the given API key. `call` is a method and a route, such as `GET /v1/holds`.
    pub async fn call_as(&self, key: &str, call: &str, body: impl ToString) -> Reply {
        let (method, route) = call.split_once(' ').unwrap();
        Reply::send(self.request_as(Some(key), method.parse().unwrap(), route).body(body.to_string())).await
    }

    pub async fn call(&self, call: &str, body: impl ToString) -> Reply {
        self.call_as(self.key.as_deref().unwrap_or("none"), call, body).await
    }

    /// Creates an API key, and returns its secret.
    pub async fn create_key(&self, options: Value) -> String {
        self.call("POST /v1/keys", options).await.expect(201).json["key"].as_str().unwrap().to_owned()
    }

    /// Returns a command that runs `program` in the project's folder, with `SLUICE_URL` and `SLUICE_KEY` set for this
    /// server.
    pub fn client_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(super::project_path("")).env("NO_PROXY", "127.0.0.1").env("PYTHONDONTWRITEBYTECODE", "1");
        command.env("SLUICE_URL", &self.url).env("SLUICE_KEY", self.key.as_deref().unwrap_or_default());
        command
    }

    /// Runs a `sluice` client command against this server.
    pub fn run_cli(&self, workdir: &super::command::Workdir, arguments: &str) -> super::command::Output {
        workdir.run(&format!("{arguments} --url {} --key={}", self.url, self.key.as_deref().unwrap_or_default()))
    }

    pub async fn get(&self, route: &str) -> Reply {
        Reply::send(self.request(Method::GET, route)).await
    }

    pub async fn post(&self, route: &str, body: impl Into<Body>) -> Reply {
        Reply::send(self.request(Method::POST, route).body(body)).await
    }

    /// Uploads a batch to the contract `trades`.
    pub async fn upload(&self, query: &str, batch: impl Into<Body>) -> Reply {
        self.post(&format!("{VALIDATIONS}?{query}"), batch).await
    }

    /// Submits the batch at `url` to the contract `trades`.
    pub async fn submit_url(&self, query: &str, url: &str) -> Reply {
        self.post(&format!("{VALIDATIONS}/from-url?{query}"), serde_json::json!({"url": url}).to_string()).await
    }

    pub async fn await_state(&self, route: &str, state: &str) -> Value {
        eventually(async || Some(self.get(route).await.json).filter(|report| report["state"] == state)).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if matches!(self.process.try_wait(), Ok(None)) {
            self.signal(Signal::SIGTERM);
        }
    }
}

fn spawn(folder: &TempDir, command: &mut Command) -> Child {
    spawn_at("127.0.0.1:0", folder, command)
}

fn spawn_at(address: &str, folder: &TempDir, command: &mut Command) -> Child {
    command.args(["serve", "--listen", address, "--shutdown-seconds", "0", "--data-dir"]);
    let log = File::create(folder.path().join("log")).unwrap();
    command.arg(folder.path().join("data")).stderr(log).spawn().unwrap()
}

/// Polls until it gets a value. The deadline only keeps a broken test from hanging.
pub async fn eventually<T>(mut poll: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(answer) = poll().await {
            return answer;
        }
        assert!(Instant::now() < deadline, "what the test waited for never happened");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

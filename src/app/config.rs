//! The settings of a server or worker. [`App::start`](super::App::start) passes each feature the ones that it needs.

use std::path::PathBuf;
use std::time::Duration;

use sluice_contract::limits::Limits;

use crate::auth::AuthConfig;
use crate::blob::objects::Credentials;
use crate::clock::Clock;
use crate::compliance::retention::Retention;
use crate::runner::spark::SparkSettings;

/// The settings of one process. This type does not derive `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct Config {
    pub clock: Clock,
    pub data_folder: PathBuf,
    pub database_url: Option<String>,
    pub database_connections: u32,
    pub database_timeout: Duration,
    pub postgres_programs: Option<PathBuf>,
    pub store_url: Option<String>,
    pub stores_small_batches: bool,
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
    pub spark: SparkSettings,
    pub webhook_hosts: Vec<String>,
    /// The URL at which users reach the server.
    pub public_url: String,
    pub credentials: Credentials,
    pub limits: Limits,
    /// How many batches are validated at once.
    pub workers: usize,
    pub queue_length: u64,
    /// How many bytes of documents may be in the requests that are being parsed or previewed.
    pub pending_bytes: u64,
    pub time_limit: Duration,
    pub lease: Duration,
    pub retention: Retention,
    pub auth: AuthConfig,
    pub audit_key: Option<String>,
    pub retired_audit_keys: Vec<String>,
    pub shutdown_grace: Duration,
}

//! The settings of `sluice serve` and `sluice worker`. Each is a flag and an environment variable.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use sluice_contract::limits::Limits;

use super::limits::AllLimits;
use super::logging::LogArgs;
use crate::app::config::Config;
use crate::blob::objects::Credentials;
use crate::clock::Clock;
use crate::compliance::retention::Retention;
use crate::runner::spark::SparkSettings;

pub fn in_range<T: TryFrom<u64> + Clone + Send + Sync>(
    range: std::ops::RangeInclusive<u64>,
) -> RangedU64ValueParser<T> {
    RangedU64ValueParser::new().range(range)
}

/// Where the database and the stored files are.
#[derive(Args)]
pub struct StorageArgs {
    /// Where batches and the private database are stored
    #[arg(long, env = "SLUICE_DATA_DIR", value_name = "DIR", default_value = "./sluice-data")]
    pub data_dir: PathBuf,
    /// The PostgreSQL to use. Without it, Sluice runs a private one in the data folder
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<String>,
    /// The folder with `initdb` and `postgres`, if they are not in a standard location
    #[arg(long, env = "SLUICE_POSTGRES_BIN", value_name = "DIR")]
    pub postgres_bin: Option<PathBuf>,
    /// Where to store batches instead of the data folder, such as s3://bucket/sluice
    #[arg(long, env = "SLUICE_STORE_URL", value_name = "URL", hide_env_values = true)]
    pub store_url: Option<String>,
    /// Ask the cloud's metadata service for credentials where the environment has none
    #[arg(long, env = "SLUICE_INSTANCE_CREDENTIALS", value_parser = BoolishValueParser::new())]
    instance_credentials: bool,
}

impl StorageArgs {
    pub fn credentials(&self) -> Credentials {
        if self.instance_credentials { Credentials::Instance } else { Credentials::EnvironmentOnly }
    }
}

#[derive(Args)]
pub struct ServiceArgs {
    #[command(flatten)]
    storage: StorageArgs,
    /// The most connections to PostgreSQL
    #[arg(long, env = "SLUICE_DATABASE_CONNECTIONS", value_name = "N", default_value_t = 16, value_parser = in_range::<u32>(1..=10_000))]
    database_connections: u32,
    /// Seconds that PostgreSQL gets to answer a statement, after which the connection is dropped
    #[arg(long, env = "SLUICE_DATABASE_TIMEOUT_SECONDS", value_name = "SECONDS", default_value_t = 15, value_parser = in_range::<u64>(1..=3600))]
    database_timeout_seconds: u64,
    /// Put small uploads in the batch store too, and not in the database with their reports. They then take longer
    #[arg(long, env = "SLUICE_STORE_SMALL_BATCHES", value_parser = BoolishValueParser::new())]
    store_small_batches: bool,
    /// Days to keep a batch, during which its rows can be downloaded. Its report is not deleted
    #[arg(long, env = "SLUICE_KEEP_BATCHES_DAYS", value_name = "DAYS", default_value_t = 35, value_parser = in_range::<u64>(0..=36_500))]
    keep_batches_days: u64,
    /// Days to keep a report's samples [default: for ever]
    #[arg(long, env = "SLUICE_KEEP_SAMPLES_DAYS", value_name = "DAYS", value_parser = in_range::<u64>(0..=36_500))]
    keep_samples_days: Option<u64>,
    /// Days to keep dead letters in Sluice's own store [default: for ever]
    #[arg(long, env = "SLUICE_KEEP_DEAD_LETTERS_DAYS", value_name = "DAYS", value_parser = in_range::<u64>(0..=36_500))]
    keep_dead_letters_days: Option<u64>,
    /// Days to keep the alerts that were sent
    #[arg(long, env = "SLUICE_KEEP_ALERTS_DAYS", value_name = "DAYS", default_value_t = 35, value_parser = in_range::<u64>(0..=36_500))]
    keep_alerts_days: u64,
    /// A long random secret that signs the audit log [default: one that is generated and saved in the batch store]
    #[arg(long, env = "SLUICE_AUDIT_KEY", value_name = "SECRET", hide_env_values = true)]
    audit_key: Option<String>,
    /// The public keys that signed the audit log in the past, comma-separated
    #[arg(long, env = "SLUICE_RETIRED_AUDIT_KEYS", value_name = "KEYS", value_delimiter = ',')]
    retired_audit_keys: Vec<String>,
    /// The URL prefixes that callers may name, comma-separated. Nothing else is fetched
    #[arg(long, env = "SLUICE_SOURCES", value_name = "PREFIXES", value_delimiter = ',', hide_env_values = true)]
    sources: Vec<String>,
    /// The URL prefixes that dead letters and pipeline outputs may be written under, comma-separated
    #[arg(long, env = "SLUICE_SINKS", value_name = "PREFIXES", value_delimiter = ',', hide_env_values = true)]
    sinks: Vec<String>,
    /// The Spark Connect endpoint for `engine=spark`: sc://host:15002, with /;use_ssl=true for TLS
    #[arg(long, env = "SLUICE_SPARK_URL", value_name = "URL", hide_env_values = true)]
    spark_url: Option<String>,
    /// The bearer token for Spark
    #[arg(long, env = "SLUICE_SPARK_TOKEN", value_name = "SECRET", hide_env_values = true)]
    spark_token: Option<String>,
    /// The tables, namespaces and Parquet prefixes that callers may name on Spark, comma-separated
    #[arg(long, env = "SLUICE_SPARK_SOURCES", value_name = "SOURCES", value_delimiter = ',')]
    spark_sources: Vec<String>,
    /// The loopback or private hosts that webhooks may go to, each with or without a port
    #[arg(long, env = "SLUICE_WEBHOOK_HOSTS", value_name = "HOSTS", value_delimiter = ',')]
    webhook_hosts: Vec<String>,
    /// The URL at which users reach the server, with any path that a proxy adds [default: the listen address]
    #[arg(long, env = "SLUICE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// How many batches to validate at once; 0 leaves the queue to other processes [default: the number of cores]
    #[arg(long, env = "SLUICE_WORKERS", value_name = "N", value_parser = in_range::<usize>(0..=256))]
    workers: Option<usize>,
    /// Seconds after which an unresponsive worker's job is given to another worker
    #[arg(long, env = "SLUICE_LEASE_SECONDS", value_name = "SECONDS", default_value_t = 10, value_parser = in_range::<u64>(1..=3600))]
    lease_seconds: u64,
    /// Seconds that running work gets to finish at shutdown before it goes back to the queue
    #[arg(long, env = "SLUICE_SHUTDOWN_SECONDS", value_name = "SECONDS", default_value_t = 5, value_parser = in_range::<u64>(0..=86_400))]
    shutdown_seconds: u64,
    #[command(flatten)]
    limits: AllLimits,
    /// The largest batch, uploaded or at a URL
    #[arg(long, env = "SLUICE_MAX_UPLOAD_BYTES", value_name = "SIZE", default_value_t = ByteSize(Limits::DEFAULT.upload_bytes))]
    max_upload_bytes: ByteSize,
    /// The most validations that may be queued or running
    #[arg(long, env = "SLUICE_MAX_QUEUE", value_name = "N", default_value_t = 1000)]
    max_queue: u64,
    /// The most bytes of contracts and SQL in requests that are being answered; previews may have as many again
    #[arg(long, env = "SLUICE_MAX_PENDING_BYTES", value_name = "SIZE", default_value_t = ByteSize::mib(16))]
    max_pending_bytes: ByteSize,
    /// The longest that one validation may run
    #[arg(long, env = "SLUICE_MAX_VALIDATION_SECONDS", value_name = "SECONDS", default_value_t = 3600, value_parser = in_range::<u64>(1..=2_592_000))]
    max_validation_seconds: u64,
    #[command(flatten)]
    pub log: LogArgs,
}

/// Treats an empty setting as unset, because Compose files and shells often leave a variable empty to mean that.
pub fn unless_empty(setting: Option<&String>) -> Option<String> {
    setting.filter(|text| !text.is_empty()).cloned()
}

impl ServiceArgs {
    /// `address` is where the API can be reached, as far as this process knows.
    pub fn config(&self, address: &str) -> Config {
        let days = |days: u64| Duration::from_secs(days * 86_400);
        Config {
            clock: Clock::system(),
            sinks: self.sinks.clone(),
            spark: SparkSettings {
                url: unless_empty(self.spark_url.as_ref()),
                token: unless_empty(self.spark_token.as_ref()),
                sources: self.spark_sources.iter().filter(|source| !source.is_empty()).cloned().collect(),
            },
            webhook_hosts: self.webhook_hosts.clone(),
            public_url: unless_empty(self.public_url.as_ref()).unwrap_or_else(|| format!("http://{address}")),
            data_folder: self.storage.data_dir.clone(),
            database_url: unless_empty(self.storage.database_url.as_ref()),
            database_connections: self.database_connections,
            database_timeout: Duration::from_secs(self.database_timeout_seconds),
            postgres_programs: self.storage.postgres_bin.clone(),
            store_url: unless_empty(self.storage.store_url.as_ref()),
            stores_small_batches: self.store_small_batches,
            sources: self.sources.clone(),
            credentials: self.storage.credentials(),
            limits: Limits { upload_bytes: self.max_upload_bytes.0, ..self.limits.limits() },
            workers: self.workers.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
            queue_length: self.max_queue,
            pending_bytes: self.max_pending_bytes.0,
            time_limit: Duration::from_secs(self.max_validation_seconds),
            lease: Duration::from_secs(self.lease_seconds),
            retention: Retention {
                batches: days(self.keep_batches_days),
                samples: self.keep_samples_days.map(days),
                dead_letters: self.keep_dead_letters_days.map(days),
                alerts: days(self.keep_alerts_days),
            },
            auth: Default::default(),
            audit_key: unless_empty(self.audit_key.as_ref()),
            retired_audit_keys: self.retired_audit_keys.iter().filter(|key| !key.is_empty()).cloned().collect(),
            shutdown_grace: Duration::from_secs(self.shutdown_seconds),
        }
    }
}

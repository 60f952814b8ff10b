//! The use cases, free of HTTP.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use sluice_contract::limits::Limits;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::alerts::client::WebhookClient;
use crate::alerts::webhooks;
use crate::auth::{authentication, keys, scope, sessions};
use crate::blob::batches::BatchStore;
use crate::blob::cache::Cache;
use crate::blob::sources::Sources;
use crate::blob::spool::Spool;
use crate::blob::{files, upload};
use crate::clock::Clock;
use crate::compliance::{erasure, evidence, legal_holds, rerun, retention, sealing, subject_search};
use crate::feeds::{
    check_history, inheritance, prior_state as recall, references, value_history as remembering, windows,
};
use crate::gate::{partitions as gate, waivers};
use crate::http::page;
use crate::net::Credentials;
use crate::pipelines::{
    dry_run as pipeline_trial, registration as pipelines, runs as pipeline_runs, steps as pipeline_steps, verifications,
};
use crate::postgres::Database;
use crate::postgres::private::PrivatePostgres;
use crate::registry::{lifecycle, lines, registration, versions as registry};
use crate::replays::{batch as replaying, requests as replays};
use crate::runner::{draft, execution, inference, isolation, options as run, pool, transform as transforming};
use crate::ui::overview;
use crate::validations::submission::{idempotency, inline as at_once, secondary_runs as companions, spark};
use crate::validations::{
    completion as consequences, dead_letters, decisions as partitions, downloads, previews, reports, rows,
    stored_runs as kept, submission,
};
use crate::{error, metrics};

pub use crate::blob::upload::Upload;
pub use crate::compliance::retention::Retention;
pub use crate::error::ServiceError;
pub use crate::runner::pool::{Pool, Slot};
pub use crate::validations::submission::{Admission, BatchRef, Submission, Submitted};

pub use crate::compliance::store::log::AuditFilter;
pub use crate::validations::store::history::Filter;
pub use crate::validations::store::trend::{Bucket, BucketSize, TrendFilter};

pub type Result<T> = std::result::Result<T, ServiceError>;

/// Not `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Config {
    pub clock: Clock,
    pub data_folder: PathBuf,
    pub database_url: Option<String>,
    pub database_connections: u32,
    pub postgres_programs: Option<PathBuf>,
    pub store_url: Option<String>,
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
    pub spark: crate::runner::spark::SparkSettings,
    pub webhook_hosts: Vec<String>,
    /// What links in alerts start with.
    pub public_url: String,
    pub credentials: Credentials,
    pub limits: Limits,
    /// How many batches are judged at once.
    pub workers: usize,
    pub queue_length: u64,
    pub time_limit: Duration,
    pub lease: Duration,
    pub retention: Retention,
    pub admin_key: Option<String>,
    pub oidc: Option<crate::auth::oidc::OidcSettings>,
    /// Requests a minute, for a caller whose key names no rate.
    pub rate_limit: Option<u32>,
    pub audit_key: Option<String>,
    pub retired_audit_keys: Vec<String>,
    pub shutdown_grace: Duration,
}

pub struct Service {
    pub config: Config,
    pub database: Database,
    pub sources: Sources,
    pub sinks: Sources,
    pub batches: BatchStore,
    pub dead_letters: BatchStore,
    pub references: BatchStore,
    pub remembered: BatchStore,
    pub cache: Cache,
    pub webhook_client: WebhookClient,
    pub spool: Spool,
    pub pool: Pool,
    pub metrics: metrics::Metrics,
    /// Only hurries this process's workers along; they poll as well.
    pub work_arrived: Notify,
    pub replay_arrived: Notify,
    pub run_arrived: Notify,
    pub message_arrived: Notify,
    /// The validations and replays that end in this process. Those of other replicas are found by polling.
    pub ended: broadcast::Sender<Uuid>,
    pub stopping: CancellationToken,
    pub compiled: registry::Compiled,
    pub door: authentication::Authenticator,
    pub notary: sealing::AuditSigner,
}

/// Keeps the private database, if there is one, running until it is dropped.
pub struct DatabaseGuard(#[expect(dead_code, reason = "held for its drop")] Option<PrivatePostgres>);

impl Service {
    pub async fn start(config: Config) -> anyhow::Result<(Self, DatabaseGuard)> {
        let (folder, door) = (&config.data_folder, authentication::Authenticator::new(&config)?);
        crate::compliance::log::checkpoint::Trust::of(&config.retired_audit_keys)
            .map_err(|problem| anyhow::anyhow!("in SLUICE_RETIRED_AUDIT_KEYS, {problem}"))?;
        config.spark.check()?;
        let sources = Sources::new(&config.sources, config.credentials)?;
        let (sinks, webhook_client) =
            (Sources::of_sinks(&config.sinks, config.credentials)?, WebhookClient::new(&config.webhook_hosts)?);
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the data folder {}", folder.display()))?;
        let spool =
            Spool::open(folder).with_context(|| format!("cannot write in the data folder {}", folder.display()))?;
        let batches = BatchStore::open(folder, config.store_url.as_deref(), config.credentials)?;
        let (options, private) = match &config.database_url {
            Some(url) => (Database::parse_url(url)?, None),
            None => {
                let private = PrivatePostgres::start(folder, config.postgres_programs.as_deref()).await?;
                (private.options.clone(), Some(private))
            }
        };
        let service = Self {
            database: Database::open(options, config.database_connections).await?,
            sources,
            sinks,
            webhook_client,
            dead_letters: batches.below("dead-letters")?,
            references: batches.below("references")?,
            remembered: batches.below("remembered")?,
            cache: Cache::open(folder)?,
            batches,
            spool,
            pool: Pool::new(config.workers.max(1), config.queue_length as usize),
            metrics: metrics::Metrics::default(),
            work_arrived: Notify::new(),
            replay_arrived: Notify::new(),
            run_arrived: Notify::new(),
            message_arrived: Notify::new(),
            ended: broadcast::Sender::new(1024),
            stopping: CancellationToken::new(),
            compiled: registry::Compiled::default(),
            door,
            notary: sealing::AuditSigner::default(),
            config,
        };
        service.drop_stale_cache().await?;
        Ok((service, DatabaseGuard(private)))
    }

    pub fn now(&self) -> chrono::DateTime<chrono::Utc> {
        self.config.clock.now()
    }

    /// Whether requests can be served: the database answers, and no shutdown has begun.
    pub async fn readiness(&self) -> Result<()> {
        const PATIENCE: Duration = Duration::from_secs(2);
        if self.stopping.is_cancelled() {
            return Err(ServiceError::Unavailable("the server is shutting down"));
        }
        match tokio::time::timeout(PATIENCE, self.database.ping()).await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(ServiceError::Unavailable("the database does not answer")),
        }
    }
}

/// PostgreSQL would refuse the others, and that is no fault of the server's.
pub fn require_storable(times: &[Option<chrono::DateTime<chrono::Utc>>], texts: &[&Option<String>]) -> Result<()> {
    use chrono::Datelike;
    if times.iter().flatten().any(|time| !(1..=9999).contains(&time.year()))
        || texts.iter().copied().flatten().any(|text| text.contains('\0'))
    {
        return Err(ServiceError::Invalid("a filter holds a NUL character, or a year outside 1 to 9999".to_owned()));
    }
    Ok(())
}

/// Runs short CPU-bound work, such as reading a contract, away from the request threads.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| ServiceError::Internal(panic.into()))
}

//! Opens the database and the batch store, and builds the features in dependency order.

use std::sync::Arc;

use anyhow::Context;

use super::App;
use super::config::Config;
use crate::alerts::client::WebhookClient;
use crate::alerts::{self, Alerts};
use crate::auth::Auth;
use crate::blob::Blobs;
use crate::blob::batches::BatchStore;
use crate::blob::cache::Cache;
use crate::blob::sources::Sources;
use crate::blob::spool::Spool;
use crate::blob::store::loose_files::BlobKind;
use crate::compliance::Compliance;
use crate::compliance::log::checkpoint::Trust;
use crate::compliance::sealing::AuditSigner;
use crate::feeds::Feeds;
use crate::feeds::profile_cache::ProfileCache;
use crate::feeds::standing_cache::StandingCache;
use crate::gate::{self, Gate};
use crate::http::base_path::BasePath;
use crate::http::pending::PendingBytes;
use crate::metrics::Metrics;
use crate::pipelines::Pipelines;
use crate::pipelines::verifications::Verifications;
use crate::postgres;
use crate::postgres::batcher::QueryBatcher;
use crate::postgres::keyed_batcher::KeyedBatcher;
use crate::postgres::private::PrivatePostgres;
use crate::queue::Queue;
use crate::registry::{self, Registry};
use crate::replays::Replays;
use crate::runner::Runner;
use crate::ui::Pages;
use crate::validations::Validations;
use crate::validations::store::reports::store_reports;

impl App {
    /// Builds the app. Also returns the private PostgreSQL server, if one was started, which runs until it is dropped.
    pub async fn start(config: &Config) -> anyhow::Result<(Self, Option<PrivatePostgres>)> {
        // Settings are checked first, so that a mistake in one starts no database.
        Trust::of(&config.retired_audit_keys)
            .map_err(|problem| anyhow::anyhow!("in SLUICE_RETIRED_AUDIT_KEYS, {problem}"))?;
        config.spark.check()?;
        let (sources, sinks) = (
            Sources::new(&config.sources, config.credentials)?,
            Sources::for_sinks(&config.sinks, config.credentials)?,
        );
        let webhook_client = WebhookClient::new(&config.webhook_hosts)?;

        let folder = &config.data_folder;
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the data folder {}", folder.display()))?;
        let spool =
            Spool::open(folder).with_context(|| format!("cannot write in the data folder {}", folder.display()))?;
        let batches = BatchStore::open(folder, config.store_url.as_deref(), config.credentials)?;
        let (options, private) = match &config.database_url {
            Some(url) => (postgres::parse_url(url)?, None),
            None => {
                let private = PrivatePostgres::start(folder, config.postgres_programs.as_deref()).await?;
                (private.options.clone(), Some(private))
            }
        };
        let blobs = Blobs {
            database: postgres::Database::open(options, config.database_connections, config.database_timeout).await?,
            limits: config.limits,
            time_limit: config.time_limit,
            sources,
            sinks,
            spool,
            cache: Cache::open(folder)?,
            dead_letters: batches.substore(BlobKind::DeadLetters)?,
            references: batches.substore(BlobKind::References)?,
            remembered: batches.substore(BlobKind::Remembered)?,
            batches,
        };
        blobs.drop_stale_cache().await?;
        Ok((Self::with_features(config, blobs.into(), webhook_client)?, private))
    }

    fn with_features(config: &Config, blobs: Arc<Blobs>, webhook_client: WebhookClient) -> anyhow::Result<Self> {
        let (database, clock, metrics) = (blobs.database.clone(), &config.clock, Arc::new(Metrics::default()));
        let queue = Arc::new(Queue::new(database.clone(), config.lease, config.shutdown_grace));
        let runner = Arc::new(Runner::new(
            config.workers,
            config.queue_length,
            config.time_limit,
            config.limits,
            config.spark.clone(),
            blobs.spool.folder().to_owned(),
        ));
        let auth = Arc::new(Auth::new(
            &config.auth,
            &config.public_url,
            database.clone(),
            clock.clone(),
            blobs.clone(),
            runner.clone(),
        )?);
        let alerts = Arc::new(Alerts {
            database: database.clone(),
            clock: clock.clone(),
            queue: queue.clone(),
            webhook_client,
            public_url: config.public_url.clone(),
            webhook_lookups: QueryBatcher::start(&database, |on, audiences| {
                Box::pin(alerts::store::webhooks::webhooks_covering(on, audiences))
            }),
        });
        let registry = Arc::new(Registry {
            database: database.clone(),
            clock: clock.clone(),
            blobs: blobs.clone(),
            runner: runner.clone(),
            alerts: alerts.clone(),
            version_keys: QueryBatcher::start(&database, |on, names| {
                Box::pin(registry::store::contracts::version_keys_of_all(on, names))
            }),
            parsed: registry::version_cache(),
        });
        let gate = Arc::new(Gate {
            database: database.clone(),
            clock: clock.clone(),
            queue: queue.clone(),
            registry: registry.clone(),
            waiver_lookups: QueryBatcher::start(&database, |on, requests| {
                Box::pin(gate::store::waivers::unended(on, requests))
            }),
        });
        let feeds = Arc::new(Feeds {
            standing_cache: StandingCache::default(),
            profile_cache: ProfileCache::default(),
            database: database.clone(),
            clock: clock.clone(),
            queue: queue.clone(),
            blobs: blobs.clone(),
            runner: runner.clone(),
            alerts: alerts.clone(),
            registry: registry.clone(),
        });
        let validations = Arc::new(Validations {
            database: database.clone(),
            clock: clock.clone(),
            metrics: metrics.clone(),
            queue: queue.clone(),
            blobs: blobs.clone(),
            runner: runner.clone(),
            alerts: alerts.clone(),
            registry: registry.clone(),
            gate: gate.clone(),
            feeds: feeds.clone(),
            report_writer: QueryBatcher::start(&database, |on, reports| {
                Box::pin(async move { store_reports(on, &reports.iter().collect::<Vec<_>>()).await })
            }),
            completions: KeyedBatcher::default(),
            queue_length: config.queue_length,
            allows_inline: config.workers > 0 && !config.stores_small_batches,
            keeps_batches: !config.retention.batches.is_zero(),
        });
        let replays = Arc::new(Replays {
            database: database.clone(),
            clock: clock.clone(),
            queue: queue.clone(),
            blobs: blobs.clone(),
            runner: runner.clone(),
            registry: registry.clone(),
            feeds: feeds.clone(),
            validations: validations.clone(),
            queue_length: config.queue_length,
        });
        let pipelines = Arc::new(Pipelines {
            database: database.clone(),
            clock: clock.clone(),
            queue: queue.clone(),
            blobs: blobs.clone(),
            runner: runner.clone(),
            registry: registry.clone(),
            validations: validations.clone(),
        });
        let verifications =
            Arc::new(Verifications { database: database.clone(), clock: clock.clone(), registry: registry.clone() });
        let compliance = Arc::new(Compliance {
            database: database.clone(),
            clock: clock.clone(),
            metrics: metrics.clone(),
            queue: queue.clone(),
            blobs: blobs.clone(),
            runner: runner.clone(),
            registry: registry.clone(),
            validations: validations.clone(),
            audit_signer: AuditSigner::default(),
            audit_key: config.audit_key.clone(),
            retired_audit_keys: config.retired_audit_keys.clone(),
            retention: config.retention,
        });
        let pages = Arc::new(Pages {
            database: database.clone(),
            clock: clock.clone(),
            auth: auth.clone(),
            gate: gate.clone(),
            registry: registry.clone(),
            feeds: feeds.clone(),
            validations: validations.clone(),
            public_url: config.public_url.clone(),
        });
        Ok(Self {
            database,
            pending_bytes: PendingBytes::new(config.pending_bytes, config.limits.contract_bytes).into(),
            base_path: BasePath::of(&config.public_url),
            metrics,
            queue,
            blobs,
            runner,
            auth,
            alerts,
            registry,
            gate,
            feeds,
            validations,
            replays,
            pipelines,
            verifications,
            compliance,
            pages,
        })
    }
}

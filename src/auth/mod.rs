//! Authentication and authorisation: keys, tokens, sessions and rights.

pub mod authentication;
pub mod code_flow;
pub mod guard;
pub mod key;
pub mod keys;
pub mod middleware;
pub mod oidc;
pub mod ownership;
pub mod person;
pub mod rights;
pub mod routes;
pub mod sessions;
pub mod store;

use std::num::NonZeroU32;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use governor::DefaultDirectRateLimiter;

use crate::blob::Blobs;
use crate::clock::Clock;
use crate::postgres::Database;
use crate::postgres::batcher::QueryBatcher;
use crate::runner::Runner;
use authentication::{Identity, secret_digest};
use oidc::{Issuer, OidcSettings};
use store::keys::SecretDigest;

/// The authentication settings. The type does not implement `Debug`, since it holds the admin key.
#[derive(Clone, Default)]
pub struct AuthConfig {
    pub admin_key: Option<String>,
    pub oidc: Option<OidcSettings>,
    /// The limit in requests a minute for a caller whose key sets none.
    pub rate_limit: Option<u32>,
}

/// Identifies callers, limits their rates, and manages keys and sessions.
pub struct Auth {
    database: Database,
    clock: Clock,
    blobs: Arc<Blobs>,
    runner: Arc<Runner>,
    public_url: String,
    admin_key: Option<SecretDigest>,
    pub issuer: Option<Issuer>,
    default_rate_limit: Option<u32>,
    /// Keys are never cached, so that a revocation takes effect on every replica at once.
    key_lookups: QueryBatcher<Option<SecretDigest>, store::keys::KeyLookup>,
    /// Whether every request needs a key. Once true, it stays true.
    requires_key: AtomicBool,
    /// The credential and identity of the last request for the metrics that was accepted.
    last_scraper: Mutex<Option<(Option<SecretDigest>, Identity)>>,
    /// The rate limiters by name and rate, so that a key and its successor share one.
    limiters: moka::sync::Cache<(String, NonZeroU32), Arc<DefaultDirectRateLimiter>>,
}

impl Auth {
    pub fn new(
        config: &AuthConfig,
        public_url: &str,
        database: Database,
        clock: Clock,
        blobs: Arc<Blobs>,
        runner: Arc<Runner>,
    ) -> anyhow::Result<Self> {
        const MAX_CALLERS: u64 = 100_000;
        Ok(Self {
            admin_key: config.admin_key.as_deref().map(secret_digest),
            issuer: config.oidc.clone().map(Issuer::new).transpose()?,
            default_rate_limit: config.rate_limit,
            key_lookups: QueryBatcher::start(&database, |on, digests| Box::pin(store::keys::look_up_all(on, digests))),
            requires_key: (config.admin_key.is_some() || config.oidc.is_some()).into(),
            last_scraper: Mutex::default(),
            // The default eviction policy may reject a new entry, and that caller would then have no limit.
            limiters: moka::sync::Cache::builder()
                .max_capacity(MAX_CALLERS)
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .build(),
            public_url: public_url.to_owned(),
            database,
            clock,
            blobs,
            runner,
        })
    }
}

//! From what a request bears to who made it.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use sha2::{Digest, Sha256};

use super::oidc::Issuer;
use super::rights::Caller;
use super::store::keys::SecretDigest;
use crate::app::service::{Config, Result, Service, ServiceError};

#[derive(Clone)]
pub enum Identity {
    /// No key exists, so whoever is on this machine may do anything.
    Keyless,
    Known(Caller),
    Unknown,
}

pub struct Authenticator {
    admin_key: Option<SecretDigest>,
    issuer: Option<Issuer>,
    /// Once true, it stays so.
    is_locked: AtomicBool,
    /// What the last accepted request for the metrics bore.
    scraper: Mutex<Option<(Option<SecretDigest>, Identity)>>,
    /// By name and rate, so that a key and its successor share one.
    limiters: Mutex<HashMap<(String, NonZeroU32), DefaultDirectRateLimiter>>,
}

/// Digests are compared, so the time that takes says nothing about a secret.
pub fn secret_digest(secret: &str) -> SecretDigest {
    Sha256::digest(secret).into()
}

impl Authenticator {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        Ok(Self {
            admin_key: config.admin_key.as_deref().map(secret_digest),
            issuer: config.oidc.clone().map(Issuer::new).transpose()?,
            is_locked: (config.admin_key.is_some() || config.oidc.is_some()).into(),
            scraper: Mutex::default(),
            limiters: Mutex::default(),
        })
    }
}

impl Service {
    pub async fn identify(&self, secret: Option<&str>) -> Result<Identity> {
        let digest = secret.map(secret_digest);
        let token = secret.filter(|secret| secret.contains('.') && digest != self.door.admin_key);
        let Some((issuer, token)) = self.door.issuer.as_ref().zip(token) else { return self.holder_of(digest).await };
        let bearer =
            issuer.bearer_of(token).await.or(Err(ServiceError::Unavailable("the token's issuer does not answer")))?;
        Ok(bearer.map_or(Identity::Unknown, Identity::Known))
    }

    pub async fn holder_of(&self, digest: Option<SecretDigest>) -> Result<Identity> {
        let door = &self.door;
        if digest.is_some() && digest == door.admin_key {
            return Ok(Identity::Known(Caller::administrator(Caller::ADMIN)));
        }
        if digest.is_none() && door.is_locked.load(Ordering::Relaxed) {
            return Ok(Identity::Unknown);
        }
        let (key, has_keys) = self.database.look_up_key(digest).await?;
        let is_locked = door.is_locked.fetch_or(has_keys, Ordering::Relaxed) || has_keys;
        Ok(match key.filter(|key| key.is_valid_at(self.now())) {
            Some(key) => Identity::Known(key.holder()),
            None if is_locked => Identity::Unknown,
            None => Identity::Keyless,
        })
    }

    /// Metrics matter most while the database is down, and then whoever was let in last is let in again.
    pub async fn identify_scraper(&self, secret: Option<&str>) -> Result<Identity> {
        let found = tokio::time::timeout(std::time::Duration::from_secs(1), self.identify(secret)).await;
        let (digest, mut last) =
            (secret.map(secret_digest), self.door.scraper.lock().unwrap_or_else(PoisonError::into_inner));
        match found.unwrap_or(Err(ServiceError::Unavailable("the database does not answer"))) {
            Ok(Identity::Unknown) => {
                last.take_if(|(known, _)| *known == digest);
                Ok(Identity::Unknown)
            }
            Ok(identity) => Ok(last.insert((digest, identity)).1.clone()),
            Err(error) => last.clone().filter(|(known, _)| *known == digest).map(|(_, identity)| identity).ok_or(error),
        }
    }

    /// Counts one request against the caller's rate.
    pub fn check_rate_limit(&self, caller: &Caller) -> Result<()> {
        const MAX_CALLERS: usize = 100_000;
        let is_operator = [Caller::ADMIN, Caller::LOCAL].contains(&caller.name.as_str());
        let rate = caller.rate_limit.or(self.config.rate_limit).and_then(NonZeroU32::new).filter(|_| !is_operator);
        let Some(rate) = rate else { return Ok(()) };
        let mut limiters = self.door.limiters.lock().unwrap_or_else(PoisonError::into_inner);
        if limiters.len() > MAX_CALLERS {
            limiters.clear();
        }
        let limiter =
            limiters.entry((caller.name.clone(), rate)).or_insert_with(|| RateLimiter::direct(Quota::per_minute(rate)));
        limiter.check().map_err(|refused| ServiceError::RateLimited {
            rate: rate.get(),
            wait: refused.wait_time_from(limiter.clock().now()),
        })
    }
}

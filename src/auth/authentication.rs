//! Identifies a caller from a key or token, and enforces rate limits.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use governor::clock::Clock;
use governor::{Quota, RateLimiter};
use sha2::{Digest, Sha256};

use super::Auth;
use super::oidc::TokenError;
use super::rights::Caller;
use super::store::keys::SecretDigest;
use crate::error::{Result, ServiceError};

const NO_CREDENTIAL: &str = "send a valid key or token as `Authorization: Bearer …`";

#[derive(Clone)]
pub enum Identity {
    /// No key exists, so any caller on this machine has all rights.
    Keyless,
    Known(Caller),
    /// Says what is wrong with the credential.
    Unknown(&'static str),
}

/// Hashes a secret. Only digests are compared, so the time that a comparison takes reveals nothing about a secret.
pub fn secret_digest(secret: &str) -> SecretDigest {
    Sha256::digest(secret).into()
}

impl Auth {
    /// Identifies the caller from a bearer credential. If an issuer is configured, a credential with a dot is taken for
    /// an OIDC token, unless it is the admin key.
    pub async fn identify(&self, secret: Option<&str>) -> Result<Identity> {
        let digest = secret.map(secret_digest);
        let token = secret.filter(|secret| secret.contains('.') && digest != self.admin_key);
        let Some((issuer, token)) = self.issuer.as_ref().zip(token) else { return self.identify_key(digest).await };
        match issuer.verify_token(token).await {
            Ok(caller) => Ok(Identity::Known(caller)),
            Err(TokenError::Refused(cause)) => Ok(Identity::Unknown(cause)),
            Err(TokenError::IssuerUnavailable) => Err(ServiceError::Unavailable("the token's issuer does not answer")),
        }
    }

    /// Identifies the caller from the digest of a key's secret, which is None if the request has no key.
    pub async fn identify_key(&self, digest: Option<SecretDigest>) -> Result<Identity> {
        if digest.is_some() && digest == self.admin_key {
            return Ok(Identity::Known(Caller::administrator(Caller::ADMIN)));
        }
        if digest.is_none() && self.requires_key.load(Ordering::Relaxed) {
            return Ok(Identity::Unknown(NO_CREDENTIAL));
        }
        let (key, has_keys) = self.key_lookups.ask(digest).await?;
        let requires_key = self.requires_key.fetch_or(has_keys, Ordering::Relaxed) || has_keys;
        Ok(match key.filter(|key| key.is_valid_at(self.clock.now())) {
            Some(key) => Identity::Known(key.to_caller()),
            None if requires_key && digest.is_none() => Identity::Unknown(NO_CREDENTIAL),
            None if requires_key => Identity::Unknown("the key is unknown, expired or revoked"),
            None => Identity::Keyless,
        })
    }

    pub async fn needs_no_key(&self) -> Result<bool> {
        Ok(matches!(self.identify_key(None).await?, Identity::Keyless))
    }

    /// Identifies a caller of `/metrics`. Metrics matter most while the database is down, so the last accepted
    /// credential is accepted again if the lookup fails.
    pub async fn identify_scraper(&self, secret: Option<&str>) -> Result<Identity> {
        let found = tokio::time::timeout(Duration::from_secs(1), self.identify(secret)).await;
        let (digest, mut last) =
            (secret.map(secret_digest), self.last_scraper.lock().unwrap_or_else(PoisonError::into_inner));
        match found.unwrap_or(Err(ServiceError::Unavailable("the database does not answer"))) {
            Ok(unknown @ Identity::Unknown(_)) => {
                last.take_if(|(known, _)| *known == digest);
                Ok(unknown)
            }
            Ok(identity) => Ok(last.insert((digest, identity)).1.clone()),
            Err(error) => last.clone().filter(|(known, _)| *known == digest).map(|(_, identity)| identity).ok_or(error),
        }
    }

    /// Counts one request against the caller's rate limit.
    pub fn check_rate_limit(&self, caller: &Caller) -> Result<()> {
        let is_operator = [Caller::ADMIN, Caller::LOCAL].contains(&caller.name.as_str());
        let rate = caller.rate_limit.or(self.default_rate_limit).and_then(NonZeroU32::new).filter(|_| !is_operator);
        let Some(rate) = rate else { return Ok(()) };
        let new_limiter = || Arc::new(RateLimiter::direct(Quota::per_minute(rate)));
        let limiter = self.limiters.get_with((caller.name.clone(), rate), new_limiter);
        limiter.check().map_err(|refused| ServiceError::RateLimited {
            rate: rate.get(),
            wait: refused.wait_time_from(limiter.clock().now()),
        })
    }
}

//! Verifies the bearer tokens of one OpenID Connect issuer against the keys that it publishes.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Host, Url};

use super::person::Person;
use super::rights::Caller;
use crate::net::guard;

/// How long fetched keys are cached. It is limited so that a key which the issuer withdraws stops being accepted.
const KEYS_TTL: Duration = Duration::from_secs(600);
/// The least time between fetches, so that tokens with made-up key ids cannot make Sluice flood the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(2);
/// How long cached keys are still used while the issuer is unreachable.
const KEYS_TTL_IN_OUTAGE: Duration = Duration::from_secs(3600);

/// The type does not implement `Debug`, since it holds the client secret.
#[derive(Clone)]
pub struct OidcSettings {
    pub issuer: String,
    pub audience: String,
    /// The name of the claim that holds the roles, or a dotted path to it.
    pub roles_claim: String,
    /// The client as which the pages sign people in.
    pub client_id: String,
    /// A public client has none.
    pub client_secret: Option<String>,
    /// The scopes to ask for, separated by spaces.
    pub scopes: String,
}

pub struct Issuer {
    pub(super) settings: OidcSettings,
    pub(super) client: reqwest::Client,
    /// The discovery document, for people who sign in.
    pub(super) discovery: moka::sync::Cache<(), Arc<Value>>,
    cached: RwLock<Option<(Instant, Arc<[Jwk]>)>>,
    last_fetch: Mutex<Option<Instant>>,
}

#[derive(Debug)]
pub enum TokenError {
    /// The cause never quotes the token, so it is safe in a header and in the log.
    Refused(&'static str),
    IssuerUnavailable,
}

pub(super) const UNUSABLE_SUBJECT: &str = "the token's subject is not a usable name";
const MALFORMED: &str = "the token is not a signed JWT";

/// Describes an error that is found after the signature has been verified.
fn claim_problem(error: &ErrorKind) -> Option<&'static str> {
    Some(match error {
        ErrorKind::ExpiredSignature => "the token has expired",
        ErrorKind::ImmatureSignature => "the token is not valid yet",
        ErrorKind::InvalidIssuer => "the token is from another issuer than SLUICE_OIDC_ISSUER",
        ErrorKind::InvalidAudience => "the token's audience does not include SLUICE_OIDC_AUDIENCE",
        ErrorKind::MissingRequiredClaim(_) => "the token lacks one of the claims exp, iss, aud and sub",
        ErrorKind::InvalidClaimFormat(_) | ErrorKind::Json(_) => "the token's claims are malformed",
        _ => return None,
    })
}

pub(super) fn secure_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text)?;
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    ensure!(
        url.scheme() == "https" || url.scheme() == "http" && is_loopback,
        "it must use https, unless it is on loopback"
    );
    Ok(url)
}

impl Issuer {
    pub fn new(settings: OidcSettings) -> anyhow::Result<Self> {
        secure_url(&settings.issuer).context("SLUICE_OIDC_ISSUER is unusable")?;
        ensure!(
            !settings.audience.is_empty(),
            "SLUICE_OIDC_ISSUER needs SLUICE_OIDC_AUDIENCE, or tokens meant for any service would be accepted"
        );
        let client = guard::client_builder().timeout(Duration::from_secs(5)).build()?;
        let discovery = moka::sync::Cache::builder().time_to_live(KEYS_TTL).build();
        Ok(Self { settings, client, discovery, cached: Default::default(), last_fetch: Mutex::default() })
    }

    /// Returns the token's caller, if the token is valid for this issuer and audience.
    pub async fn verify_token(&self, token: &str) -> Result<Caller, TokenError> {
        let claims = self.verified_claims(token, &self.settings.audience).await?;
        Ok(self.person(&claims).ok_or(TokenError::Refused(UNUSABLE_SUBJECT))?.to_caller())
    }

    pub(super) fn person(&self, claims: &Value) -> Option<Person> {
        Person::from_claims(&self.settings.issuer, claims, &self.settings.roles_claim)
    }

    /// Returns a token's claims, if it is valid for this issuer and for `audience`.
    pub(super) async fn verified_claims(&self, token: &str, audience: &str) -> Result<Value, TokenError> {
        let header = jsonwebtoken::decode_header(token).or(Err(TokenError::Refused(MALFORMED)))?;
        let is_candidate = |key: &Jwk| header.kid.is_none() || key.common.key_id == header.kid;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (validation.validate_nbf, validation.leeway) = (true, 30);
        let keys = self.keys(is_candidate).await?;
        // HMAC keys are skipped, since anyone could sign tokens with a published shared secret.
        let usable = |key: &Jwk| DecodingKey::from_jwk(key).ok().filter(|key| key.family() != AlgorithmFamily::Hmac);
        let mut cause = "the issuer publishes no usable key with the token's key id";
        for key in keys.iter().filter(|key| is_candidate(key)).filter_map(usable) {
            match jsonwebtoken::decode::<Value>(token, &key, &validation) {
                Ok(token) => return Ok(token.claims),
                Err(error) => match claim_problem(error.kind()) {
                    Some(problem) => return Err(TokenError::Refused(problem)),
                    None => cause = "the token's signature does not match the issuer's key",
                },
            }
        }
        Err(TokenError::Refused(cause))
    }

    /// Returns the issuer's keys, and fetches them first if the cache is stale or holds no candidate for the token.
    async fn keys(&self, is_candidate: impl Fn(&Jwk) -> bool) -> Result<Arc<[Jwk]>, TokenError> {
        let younger_than = |age| {
            let cached = self.cached.read().unwrap_or_else(PoisonError::into_inner).clone();
            cached.filter(|(fetched, _)| fetched.elapsed() < age).map(|(_, keys)| keys)
        };
        if let Some(keys) = younger_than(KEYS_TTL).filter(|keys| keys.iter().any(&is_candidate)) {
            return Ok(keys);
        }
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_none_or(|time| time.elapsed() > MIN_FETCH_INTERVAL) {
            *last_fetch = Some(Instant::now());
            match self.fetch_keys().await {
                Ok(keys) => *self.cached.write().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), keys)),
                Err(cause) => tracing::warn!(cause = format!("{cause:#}"), "cannot fetch the issuer's keys"),
            }
            *last_fetch = Some(Instant::now());
        }
        younger_than(KEYS_TTL_IN_OUTAGE).ok_or(TokenError::IssuerUnavailable)
    }

    async fn get(&self, url: Url) -> reqwest::Result<Value> {
        self.client.get(url).send().await?.error_for_status()?.json().await
    }

    /// Fetches the document in which the issuer lists its endpoints.
    pub(super) async fn discover(&self) -> anyhow::Result<Value> {
        let issuer = self.settings.issuer.as_str();
        let url = secure_url(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))?;
        let discovery = self.get(url).await?;
        ensure!(
            discovery["issuer"] == issuer,
            "it calls itself {}, which is not SLUICE_OIDC_ISSUER",
            discovery["issuer"]
        );
        Ok(discovery)
    }

    async fn fetch_keys(&self) -> anyhow::Result<Arc<[Jwk]>> {
        let discovery = self.discover().await?;
        let url = secure_url(discovery["jwks_uri"].as_str().unwrap_or_default()).context("its jwks_uri is unusable")?;
        let published = self.get(url).await?;
        // A key that cannot be parsed is skipped, so that the others remain usable.
        let keys = published["keys"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|key| serde_json::from_value::<Jwk>(key.clone()).ok());
        Ok(keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption)).collect())
    }
}

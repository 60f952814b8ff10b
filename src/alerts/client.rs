//! The HTTP client that sends webhook messages, signed as the Standard Webhooks specification requires.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::net::guard::{self, Hosts};
use crate::random::random_bytes;

pub const TIMEOUT: Duration = Duration::from_secs(15);
const SECRET_PREFIX: &str = "whsec_";

/// A webhook's full URL and credentials. It does not implement `Debug`, so that they cannot end up in a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub secret: String,
    pub bearer_token: Option<String>,
}

pub fn new_secret() -> String {
    format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(random_bytes::<32>()))
}

/// Decodes a secret into its HMAC key. Returns None unless the secret is `whsec_` and the base64 of 24 to 64 bytes.
pub fn signing_key(secret: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret.strip_prefix(SECRET_PREFIX)?).ok().filter(|key| (24..=64).contains(&key.len()))
}

fn signature(secret: &str, id: &str, timestamp: i64, body: &[u8]) -> Option<String> {
    let mac = Hmac::<Sha256>::new_from_slice(&signing_key(secret)?)
        .ok()?
        .chain_update(format!("{id}.{timestamp}."))
        .chain_update(body);
    Some(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}

/// The result of one attempt to send a message.
#[derive(Debug, Default)]
pub struct SendOutcome {
    pub status: Option<u16>,
    /// Why the attempt failed, or None if the message was delivered.
    pub error: Option<String>,
    pub retry_after: Option<Duration>,
}

pub struct WebhookClient {
    pub hosts: Hosts,
    public_client: reqwest::Client,
    allowlisted_client: reqwest::Client,
}

impl WebhookClient {
    pub fn new(private_hosts: &[String]) -> anyhow::Result<Self> {
        Ok(Self {
            hosts: Hosts::new(private_hosts)?,
            public_client: guard::public_client_builder().build()?,
            allowlisted_client: guard::client_builder().build()?,
        })
    }

    /// Makes one attempt to send a message. The response's body is never read, so that no caller can use a webhook to
    /// read from the receiver.
    pub async fn send(&self, address: &Address, id: &str, body: Vec<u8>) -> SendOutcome {
        let failed = |error: String| SendOutcome { error: Some(error), ..SendOutcome::default() };
        // The URL is checked on every attempt, since the operator may have removed its host from the allowlist.
        let (url, is_allowlisted) = match self.hosts.admit(&address.url) {
            Ok(admitted) => admitted,
            Err(refusal) => return failed(refusal.to_string()),
        };
        let timestamp = chrono::Utc::now().timestamp();
        let request = if is_allowlisted { &self.allowlisted_client } else { &self.public_client }
            .post(url)
            .timeout(TIMEOUT)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature(&address.secret, id, timestamp, &body).unwrap_or_default());
        match address
            .bearer_token
            .iter()
            .fold(request, |request, token| request.bearer_auth(token))
            .body(body)
            .send()
            .await
        {
            Ok(response) => SendOutcome {
                status: Some(response.status().as_u16()),
                error: (!response.status().is_success())
                    .then(|| format!("the receiver answered {}", response.status())),
                retry_after: response.headers().get(RETRY_AFTER).and_then(|wait| retry_after(wait.to_str().ok()?)),
            },
            Err(error) => failed(anyhow::Error::from(error.without_url()).root_cause().to_string()),
        }
    }
}

/// Parses a `Retry-After` header, which holds seconds or an HTTP date.
fn retry_after(text: &str) -> Option<Duration> {
    let until = || (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_the_id_the_time_and_the_body() {
        let secret = format!("whsec_{}", BASE64_STANDARD.encode((0..32).collect::<Vec<u8>>()));
        let signed = signature(&secret, "evt_1", 1_700_000_000, br#"{"type":"run.failed"}"#);
        assert_eq!(signed.unwrap(), "v1,+GPj03gI8TM9FQhm0DBDCLcZUz2YjHEnIbv6pa1o1Ag=");
    }
}

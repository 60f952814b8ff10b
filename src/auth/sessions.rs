//! Browser sessions, which are opened with a key. A session has the key's rights, and ends when the key stops being
//! valid.

use chrono::TimeDelta;

use super::authentication::{Identity, secret_digest};
use super::store::keys::SecretDigest;
use super::{Auth, store};
use crate::error::Result;
use crate::random::random_bytes;

pub const SESSION_LENGTH: TimeDelta = TimeDelta::hours(12);

/// Masks or unmasks a key's digest with a hash of the cookie. Only masked digests are stored, so that someone who reads
/// the database cannot test guesses of `SLUICE_ADMIN_KEY`.
fn xor_mask(key: SecretDigest, cookie: &str) -> SecretDigest {
    let mask = secret_digest(&format!("mask {cookie}"));
    std::array::from_fn(|index| key[index] ^ mask[index])
}

impl Auth {
    /// Opens a session and returns the value of its cookie, or None if the key is invalid.
    pub async fn sign_in(&self, key: &str) -> Result<Option<String>> {
        let key = secret_digest(key.trim());
        let Identity::Known(_) = self.identify_key(Some(key)).await? else { return Ok(None) };
        let (cookie, now) = (hex::encode(random_bytes::<32>()), self.clock.now());
        store::sessions::add_session(
            &self.database,
            secret_digest(&cookie),
            xor_mask(key, &cookie),
            now,
            now + SESSION_LENGTH,
        )
        .await?;
        Ok(Some(cookie))
    }

    pub async fn identify_browser(&self, cookie: &str) -> Result<Identity> {
        let key = store::sessions::masked_key_of(&self.database, secret_digest(cookie), self.clock.now()).await?;
        self.identify_key(key.map(|key| xor_mask(key, cookie))).await
    }

    pub async fn sign_out(&self, cookie: &str) -> Result<()> {
        Ok(store::sessions::delete_session(&self.database, secret_digest(cookie)).await?)
    }
}

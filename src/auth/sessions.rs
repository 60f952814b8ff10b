//! Browser sessions. One that is opened with a key has the key's rights, and ends when the key stops being valid. A
//! person's has the roles that the issuer gave them when they signed in.

use chrono::TimeDelta;

use super::authentication::{Identity, secret_digest};
use super::person::Person;
use super::store::keys::SecretDigest;
use super::store::sessions::SessionOwner;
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
        Ok(Some(self.open_session(|cookie| SessionOwner::Key(xor_mask(key, cookie))).await?))
    }

    /// Opens a session and returns the value of its cookie.
    pub async fn sign_in_person(&self, person: Person) -> Result<String> {
        tracing::info!(caller = person.to_caller().name, "a person signed in");
        self.open_session(|_| SessionOwner::Person(person)).await
    }

    async fn open_session(&self, owner: impl FnOnce(&str) -> SessionOwner) -> Result<String> {
        let (cookie, now) = (hex::encode(random_bytes::<32>()), self.clock.now());
        let owner = owner(&cookie);
        store::sessions::add_session(&self.database, secret_digest(&cookie), owner, now, now + SESSION_LENGTH).await?;
        Ok(cookie)
    }

    pub async fn identify_browser(&self, cookie: &str) -> Result<Identity> {
        let is_trusted = |person: &Person| self.issuer.as_ref().is_some_and(|it| it.settings.issuer == person.issuer);
        match store::sessions::owner_of(&self.database, secret_digest(cookie), self.clock.now()).await? {
            Some(SessionOwner::Key(masked)) => self.identify_key(Some(xor_mask(masked, cookie))).await,
            Some(SessionOwner::Person(person)) if is_trusted(&person) => Ok(Identity::Known(person.to_caller())),
            _ => self.identify_key(None).await,
        }
    }

    pub async fn sign_out(&self, cookie: &str) -> Result<()> {
        Ok(store::sessions::delete_session(&self.database, secret_digest(cookie)).await?)
    }
}

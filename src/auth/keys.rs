//! Creates, rotates and revokes API keys.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use sluice_contract::model::values::duration;
use utoipa::ToSchema;
use uuid::Uuid;

use super::authentication::secret_digest;
use super::key::{Key, KeyTerms};
use super::rights::{ALL_NAMES, Role};
use super::{Auth, store};
use crate::audit::Attribution;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::parse_expiry;
use crate::postgres::Tx;
use crate::random::random_bytes;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// The name under which its user's actions are recorded. No other valid key may have it.
    #[schema(example = "risk-loader")]
    pub name: String,
    pub role: Role,
    /// Names of contracts and references, or their starts with a `*`. By default, all.
    #[schema(example = json!(["trades", "fx-*"]))]
    pub contracts: Option<Vec<String>>,
    /// Whether it may see cell values. By default, only an admin's may.
    pub values: Option<bool>,
    /// The only URL prefixes that it may name. By default, all that the server allows.
    pub sources: Option<Vec<String>>,
    /// Requests a minute.
    #[schema(minimum = 1)]
    pub rate_limit: Option<u32>,
    /// A time, or a length of time from now. By default, never.
    #[schema(example = "90 days")]
    pub expires_at: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// How long the old key stays valid; by default a day.
    #[schema(example = "2 hours")]
    pub overlap: Option<String>,
    /// Of the new key. By default, it lasts as long as the old one was meant to.
    pub expires_at: Option<String>,
}

/// Not `Debug`, since it holds the secret.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct IssuedKey {
    #[serde(flatten)]
    pub details: Key,
    /// What to send as the bearer token. It is shown this once.
    #[schema(example = "sluice_…")]
    pub key: String,
}

impl Auth {
    pub async fn add_key(&self, new: NewKey, caller: &str) -> Result<IssuedKey> {
        let NewKey { name, role, contracts, values, sources, rate_limit, expires_at } = new;
        let contracts = contracts.unwrap_or_else(|| vec![ALL_NAMES.to_owned()]);
        let terms =
            KeyTerms { name, role, contracts, values: values.unwrap_or(role == Role::Admin), sources, rate_limit };
        let invalid_source = || {
            let mut fetched = terms.sources.iter().flatten().filter(|prefix| !self.runner.spark.allows(prefix));
            fetched.find_map(|prefix| self.blobs.sources.allow(prefix).err())
        };
        if let Some(problem) = terms.problem().or_else(|| Some(format!("under `sources`, {}", invalid_source()?))) {
            return Err(ServiceError::Invalid(problem));
        }
        let (expires_at, mut tx) =
            (expires_at.map(|text| parse_expiry(&text, self.clock.now())).transpose()?, self.database.begin().await?);
        if store::keys::lock_keys(&mut tx, &terms.name).await?.iter().any(|key| key.is_valid_at(self.clock.now())) {
            return Err(ServiceError::NameTaken(format!("a valid key is named {:?}; rotate or revoke it", terms.name)));
        }
        let issued = self.issue(&mut tx, terms, expires_at, caller).await?;
        tx.commit().await?;
        Ok(issued)
    }

    async fn issue(
        &self,
        tx: &mut Tx,
        terms: KeyTerms,
        expires_at: Option<DateTime<Utc>>,
        caller: &str,
    ) -> Result<IssuedKey> {
        let secret = format!("sluice_{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()));
        let (id, created_by, created_at) = (Uuid::now_v7(), caller.to_owned(), self.clock.now());
        let key =
            Key { id, terms, created_by, created_at, expires_at, successor: None, revoked_by: None, revoked_at: None };
        store::keys::put_key(tx, &key, Some(secret_digest(&secret)), Attribution { at: created_at, by: caller })
            .await?;
        Ok(IssuedKey { details: key, key: secret })
    }

    /// Replaces a key. The new key has the same name, so that its holder cannot be their own second approver.
    pub async fn rotate_key(&self, id: Uuid, rotation: Rotation, caller: &str) -> Result<IssuedKey> {
        let overlap = rotation.overlap.as_deref().map_or(Some(TimeDelta::days(1)), duration::parse);
        let overlap = overlap.filter(|overlap| (0..=366).contains(&overlap.num_days()));
        let overlap = overlap.ok_or_else(|| {
            ServiceError::Invalid("`overlap` must be a length such as `2 hours`, of at most a year".to_owned())
        })?;
        let ((mut tx, mut old), now) = (self.lock_key(id).await?, self.clock.now());
        if !old.is_valid_at(now) || old.successor.is_some() {
            return Err(ServiceError::WrongStatus("the key has expired, is revoked, or has a successor".to_owned()));
        }
        let default_expiry = old.expires_at.map(|expiry| now + (expiry - old.created_at));
        let issued = self
            .issue(
                &mut tx,
                old.terms.clone(),
                rotation.expires_at.map(|text| parse_expiry(&text, now)).transpose()?.or(default_expiry),
                caller,
            )
            .await?;
        old.successor = Some(issued.details.id);
        old.expires_at = old.expires_at.into_iter().chain([now + overlap]).min();
        store::keys::put_key(&mut tx, &old, None, Attribution { at: now, by: caller }).await?;
        tx.commit().await?;
        Ok(issued)
    }

    pub async fn revoke_key(&self, id: Uuid, caller: &str) -> Result<Key> {
        let ((mut tx, mut key), now) = (self.lock_key(id).await?, self.clock.now());
        if key.revoked_at.is_none() {
            (key.revoked_at, key.revoked_by) = (Some(now), Some(caller.to_owned()));
            store::keys::put_key(&mut tx, &key, None, Attribution { at: now, by: caller }).await?;
            tx.commit().await?;
        }
        Ok(key)
    }

    /// Begins a transaction that locks all keys of this key's name, and reads the key again under that lock.
    async fn lock_key(&self, id: Uuid) -> Result<(Tx, Key)> {
        let (seen, mut tx) = (self.key(id).await?, self.database.begin().await?);
        let current = store::keys::lock_keys(&mut tx, &seen.terms.name).await?.into_iter().find(|key| key.id == id);
        Ok((tx, current.unwrap_or(seen)))
    }

    pub async fn key(&self, id: Uuid) -> Result<Key> {
        store::keys::list_keys(&self.database, Some(id), None, 1)
            .await?
            .pop()
            .ok_or_else(|| ServiceError::no_such("key", id))
    }

    pub async fn list_keys(&self, request: &PageRequest) -> Result<Page<Key>> {
        let keys = store::keys::list_keys(&self.database, None, request.after()?, request.rows_to_fetch()?).await?;
        Ok(request.page(keys.into_iter().map(|key| (key.id, key)).collect()))
    }
}

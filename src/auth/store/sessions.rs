//! Signed-in browsers.

use chrono::{DateTime, Utc};

use super::keys::SecretDigest;
use crate::postgres::{Database, Result};

impl Database {
    pub async fn add_session(
        &self,
        cookie: SecretDigest,
        masked_key: SecretDigest,
        (now, expiry): (DateTime<Utc>, DateTime<Utc>),
    ) -> Result<()> {
        let query = sqlx::query(
            "WITH expired AS (
                 DELETE FROM sessions WHERE expires_at < $3
             )
             INSERT INTO sessions (cookie_digest, masked_key_digest, expires_at) VALUES ($1, $2, $4)",
        );
        query.bind(cookie).bind(masked_key).bind(now).bind(expiry).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn masked_key_of(&self, cookie: SecretDigest, now: DateTime<Utc>) -> Result<Option<SecretDigest>> {
        let query =
            sqlx::query_scalar("SELECT masked_key_digest FROM sessions WHERE cookie_digest = $1 AND expires_at > $2");
        Ok(query.bind(cookie).bind(now).fetch_optional(&self.pool).await?)
    }

    pub async fn delete_session(&self, cookie: SecretDigest) -> Result<()> {
        sqlx::query("DELETE FROM sessions WHERE cookie_digest = $1").bind(cookie).execute(&self.pool).await?;
        Ok(())
    }
}

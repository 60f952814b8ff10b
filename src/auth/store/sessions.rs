//! Stores browser sessions.

use chrono::{DateTime, Utc};

use super::keys::SecretDigest;
use crate::postgres::{Database, Result};

/// Stores a session, and deletes those that have expired.
pub async fn add_session(
    database: &Database,
    cookie: SecretDigest,
    masked_key: SecretDigest,
    now: DateTime<Utc>,
    expiry: DateTime<Utc>,
) -> Result<()> {
    let query = sqlx::query!(
        "WITH expired AS (
             DELETE FROM sessions WHERE expires_at < $3
         )
         INSERT INTO sessions (cookie_digest, masked_key_digest, expires_at) VALUES ($1, $2, $4)",
        &cookie,
        &masked_key,
        now,
        expiry
    );
    query.execute(database).await?;
    Ok(())
}

pub async fn masked_key_of(
    database: &Database,
    cookie: SecretDigest,
    now: DateTime<Utc>,
) -> Result<Option<SecretDigest>> {
    let query = sqlx::query_scalar!(
        r#"SELECT masked_key_digest AS "digest: SecretDigest" FROM sessions WHERE cookie_digest = $1 AND expires_at > $2"#,
        &cookie,
        now
    );
    Ok(query.fetch_optional(database).await?)
}

pub async fn delete_session(database: &Database, cookie: SecretDigest) -> Result<()> {
    sqlx::query!("DELETE FROM sessions WHERE cookie_digest = $1", &cookie).execute(database).await?;
    Ok(())
}

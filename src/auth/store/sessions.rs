//! Stores browser sessions.

use chrono::{DateTime, Utc};

use super::keys::SecretDigest;
use crate::auth::person::Person;
use crate::postgres::{Database, Result, from_bytes, to_bytes};

pub enum SessionOwner {
    /// The key's digest, masked with the cookie.
    Key(SecretDigest),
    Person(Person),
}

/// Stores a session, and deletes those that have expired.
pub async fn add_session(
    database: &Database,
    cookie: SecretDigest,
    owner: SessionOwner,
    now: DateTime<Utc>,
    expiry: DateTime<Utc>,
) -> Result<()> {
    let (masked_key, person) = match owner {
        SessionOwner::Key(masked) => (Some(masked.to_vec()), None),
        SessionOwner::Person(person) => (None, Some(to_bytes(&person)?)),
    };
    let query = sqlx::query!(
        "WITH expired AS (
             DELETE FROM sessions WHERE expires_at < $3
         )
         INSERT INTO sessions (cookie_digest, masked_key_digest, expires_at, person) VALUES ($1, $2, $4, $5)",
        &cookie,
        masked_key,
        now,
        expiry,
        person
    );
    query.execute(database).await?;
    Ok(())
}

pub async fn owner_of(database: &Database, cookie: SecretDigest, now: DateTime<Utc>) -> Result<Option<SessionOwner>> {
    let query = sqlx::query!(
        r#"SELECT masked_key_digest AS "key: SecretDigest", person FROM sessions
           WHERE cookie_digest = $1 AND expires_at > $2"#,
        &cookie,
        now
    );
    let Some(row) = query.fetch_optional(database).await? else { return Ok(None) };
    let person = row.person.as_deref().map(from_bytes).transpose()?;
    Ok(row.key.map(SessionOwner::Key).or(person.map(SessionOwner::Person)))
}

pub async fn delete_session(database: &Database, cookie: SecretDigest) -> Result<()> {
    sqlx::query!("DELETE FROM sessions WHERE cookie_digest = $1", &cookie).execute(database).await?;
    Ok(())
}

//! API keys. Only the digests of their secrets are stored.

use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind};
use crate::auth::key::Key;
use crate::postgres::{self, Connection, Database, Result, from_bytes, to_bytes};

pub type SecretDigest = [u8; 32];

/// The key with the requested digest, if there is one, and whether any key exists at all.
pub type KeyLookup = (Option<Key>, bool);

pub async fn look_up_all(connection: &mut Connection, digests: Vec<Option<SecretDigest>>) -> Result<Vec<KeyLookup>> {
    let query = sqlx::query!(
        r#"SELECT secret_digest AS "secret_digest!", record AS "record!" FROM api_keys WHERE secret_digest = ANY($1)
           UNION ALL
           (SELECT '', '' FROM api_keys LIMIT 1)"#,
        digests.iter().flatten().map(|digest| &digest[..]).collect::<Vec<_>>() as _
    )
    .map(|row| (row.secret_digest, row.record));
    let rows = query.fetch_all(connection).await?;
    let look_up = |digest: &Option<SecretDigest>| {
        let row = rows.iter().find(|(known, _)| digest.is_some_and(|digest| *known == digest));
        Ok((row.map(|(_, record)| from_bytes(record)).transpose()?, !rows.is_empty()))
    };
    digests.iter().map(look_up).collect()
}

/// Lists the keys that are older than the key `before`, newest first, or just the key `only`.
pub async fn list_keys(
    database: &Database,
    only: Option<Uuid>,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Key>> {
    let query = sqlx::query_scalar!(
        "SELECT record FROM api_keys WHERE id = coalesce($1, id) AND id < $2 ORDER BY id DESC LIMIT $3",
        only,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );
    let rows = query.fetch_all(database).await?;
    rows.iter().map(|record| from_bytes(record)).collect()
}

/// Returns the keys named `name`, and locks that name until the transaction ends.
pub async fn lock_keys(tx: &mut Connection, name: &str) -> Result<Vec<Key>> {
    postgres::lock(tx, &("keys", name)).await?;

    let query = sqlx::query_scalar!("SELECT record FROM api_keys WHERE name = $1", name);
    query.fetch_all(&mut *tx).await?.iter().map(|record| from_bytes(record)).collect()
}

/// Inserts or updates a key, and records that in the audit log. Only a new key needs the `digest` of its secret.
pub async fn put_key(
    tx: &mut Connection,
    key: &Key,
    digest: Option<SecretDigest>,
    attribution: Attribution<'_>,
) -> Result<()> {
    let record = to_bytes(key)?;
    let query = sqlx::query_scalar!(
        "INSERT INTO api_keys (id, name, secret_digest, record) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE SET record = excluded.record
         RETURNING secret_digest",
        key.id,
        key.terms.name,
        digest.unwrap_or_default().to_vec(),
        record
    );

    let digest = query.fetch_one(&mut *tx).await?;
    audit::log(
        tx,
        &Event::new(Kind::Key, key.id, attribution, key)
            .with_document("record", &record)
            .with_document("secret", &digest),
    )
    .await
}

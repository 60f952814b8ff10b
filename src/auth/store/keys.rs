//! API keys. Only the digests of their secrets are stored.

use sqlx::PgConnection;
use uuid::Uuid;

use crate::audit::{Event, Kind};
use crate::auth::rights::Key;
use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

pub type SecretDigest = [u8; 32];

/// The key that has a secret, if any; and whether there is any key at all.
pub type Lookup = (Option<Key>, bool);

pub async fn look_up_all(connection: &mut PgConnection, digests: Vec<Option<SecretDigest>>) -> Result<Vec<Lookup>> {
    let query = sqlx::query_as::<_, (Vec<u8>, Vec<u8>)>(
        "SELECT secret_digest, record FROM api_keys WHERE secret_digest = ANY($1)
         UNION ALL
         (SELECT '', '' FROM api_keys LIMIT 1)",
    );
    let rows = query
        .bind(digests.iter().flatten().map(|digest| &digest[..]).collect::<Vec<_>>())
        .fetch_all(connection)
        .await?;
    let look_up = |digest: &Option<SecretDigest>| {
        let row = rows.iter().find(|(known, _)| digest.is_some_and(|digest| *known == digest));
        Ok((row.map(|(_, record)| from_bytes(record)).transpose()?, !rows.is_empty()))
    };
    digests.iter().map(look_up).collect()
}

impl Database {
    /// Never cached, so that a revocation holds on every replica at once.
    pub async fn look_up_key(&self, digest: Option<SecretDigest>) -> Result<Lookup> {
        self.keys.ask(digest).await
    }

    /// Newest first; with `only`, just that one.
    pub async fn keys(&self, only: Option<Uuid>, before: Option<Uuid>, limit: usize) -> Result<Vec<Key>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT record FROM api_keys WHERE id = coalesce($1, id) AND id < $2 ORDER BY id DESC LIMIT $3",
        );
        let rows =
            query.bind(only).bind(before.unwrap_or(Uuid::max())).bind(limit as i64).fetch_all(&self.pool).await?;
        rows.iter().map(|record| from_bytes(record)).collect()
    }
}

impl Tx {
    /// Changes to the keys of one name take turns from here on.
    pub async fn lock_keys(&mut self, name: &str) -> Result<Vec<Key>> {
        self.lock(&("keys", name)).await?;
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT record FROM api_keys WHERE name = $1");
        query.bind(name).fetch_all(&mut *self.0).await?.iter().map(|record| from_bytes(record)).collect()
    }

    /// A new key comes with the `digest` of its secret.
    pub async fn put_key(
        &mut self,
        key: &Key,
        digest: Option<SecretDigest>,
        attribution: crate::compliance::store::log::Attribution<'_>,
    ) -> Result<()> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "INSERT INTO api_keys (id, name, secret_digest, record) VALUES ($1, $2, $3, $4)
             ON CONFLICT (id) DO UPDATE SET record = excluded.record
             RETURNING secret_digest",
        );
        let record = to_bytes(key)?;
        let query = query.bind(key.id).bind(&key.terms.name).bind(digest.unwrap_or_default().to_vec()).bind(&record);
        let digest = query.fetch_one(&mut *self.0).await?;
        self.log(
            &Event::new(Kind::Key, key.id, attribution, key)
                .with_document("record", &record)
                .with_document("secret", &digest),
        )
        .await
    }
}

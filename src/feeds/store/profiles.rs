//! The profiles of deliveries.

use std::sync::Arc;

use sluice_contract::history::profile::Profile;
use sluice_contract::report::Summary;
use sluice_contract::report::state::HistoryEntry;
use uuid::Uuid;

use crate::postgres::{Connection, Database, Result, from_bytes, to_bytes};

pub async fn add_profiles(tx: &mut Connection, entries: &[(&Summary, &HistoryEntry)]) -> Result<()> {
    let (mut ids, mut without_values, mut with_values) = (Vec::new(), Vec::new(), Vec::new());
    for (summary, entry) in entries {
        let Some(profile) = &entry.profile else { continue };
        let erased = profile.without_values();
        ids.push(summary.id);
        without_values.push(to_bytes(&erased)?);
        with_values.push((*profile != erased).then(|| to_bytes(profile)).transpose()?);
    }
    let query = sqlx::query!(
        "INSERT INTO delivery_profiles (version, validation_id, without_values, with_values)
         SELECT $1, * FROM unnest($2::uuid[], $3::bytea[], $4::bytea[])",
        Profile::VERSION,
        &ids,
        &without_values,
        with_values as _
    );
    query.execute(tx).await?;
    Ok(())
}

#[derive(Clone)]
pub struct StoredProfile {
    pub profile: Arc<Profile>,
    /// Whether its delivery was held, and someone then released it.
    pub is_released: bool,
    /// The row's `xmin`, which is the id of the transaction that last wrote it. An erasure therefore changes it.
    pub revision: i64,
    /// The size of the profile as it is stored.
    pub bytes: usize,
}

/// Returns the profiles of the `deliveries` that the caller lacks, or has in an older revision. `known_revisions` has one
/// entry for each delivery.
pub async fn changed_profiles(
    database: &Database,
    deliveries: &[Uuid],
    known_revisions: &[Option<i64>],
) -> Result<Vec<(Uuid, StoredProfile)>> {
    let query = sqlx::query!(
        r#"SELECT known.id AS "id!", stored.revision AS "revision!", stored.profile AS "profile!",
                  (SELECT NOT accepted FROM deliveries WHERE validation_id = known.id) AS "is_released!"
           FROM unnest($1::uuid[], $2::bigint[]) AS known (id, revision)
           CROSS JOIN LATERAL (
               SELECT xmin::text::bigint AS revision, coalesce(with_values, without_values) AS profile
               FROM delivery_profiles
               WHERE validation_id = known.id AND version = $3
               -- This keeps it a lookup by key, also while the table has no statistics.
               OFFSET 0
           ) AS stored
           WHERE stored.revision IS DISTINCT FROM known.revision"#,
        deliveries,
        known_revisions as _,
        Profile::VERSION
    );
    let mut changed = Vec::new();
    for row in query.fetch_all(database).await? {
        let (profile, bytes) = (from_bytes(&row.profile)?, row.profile.len());
        changed.push((row.id, StoredProfile { profile, is_released: row.is_released, revision: row.revision, bytes }));
    }
    Ok(changed)
}

/// Returns the next page of the contract's profiles that still have their values.
pub async fn profiles_with_values(database: &Database, contract: &str, after: Uuid) -> Result<Vec<(Uuid, Profile)>> {
    let query = sqlx::query!(
        r#"SELECT validation_id, with_values AS "profile!"
           FROM delivery_profiles
           JOIN deliveries USING (validation_id)
           WHERE contract = $1 AND validation_id > $2 AND with_values IS NOT NULL
           ORDER BY validation_id
           LIMIT 200"#,
        contract,
        after
    );
    query.fetch_all(database).await?.into_iter().map(|row| Ok((row.validation_id, from_bytes(&row.profile)?))).collect()
}

pub async fn erase_values(tx: &mut Connection, validations: &[Uuid]) -> Result<()> {
    let query =
        sqlx::query!("UPDATE delivery_profiles SET with_values = NULL WHERE validation_id = ANY($1)", validations);
    query.execute(tx).await?;
    Ok(())
}

/// Erases the values of some columns of one profile.
pub async fn erase_columns(tx: &mut Connection, validation: Uuid, columns: &[String]) -> Result<()> {
    let query = sqlx::query_scalar!(
        "SELECT with_values FROM delivery_profiles WHERE validation_id = $1 FOR UPDATE",
        validation
    );
    let Some(stored) = query.fetch_optional(&mut *tx).await?.flatten() else { return Ok(()) };
    let mut profile: Profile = from_bytes(&stored)?;
    columns.iter().for_each(|column| profile.erase_values_of(column));
    let query = sqlx::query!(
        "UPDATE delivery_profiles SET with_values = $2 WHERE validation_id = $1",
        validation,
        to_bytes(&profile)?
    );
    query.execute(tx).await?;
    Ok(())
}

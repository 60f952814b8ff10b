//! Finds contracts by their owner.

use indexmap::IndexMap;
use sluice_contract::model::versions::lifecycle::{Standing, VersionKey, Versions};

use crate::postgres::{Database, Result, from_name};

/// Returns the ids and names of the contracts whose latest version names `owner`, newest first.
pub async fn contracts_of_owner(database: &Database, owner: &str) -> Result<Vec<(i64, String)>> {
    // A summary may hold a NUL, so PostgreSQL cannot parse it. Quotes within a JSON string are escaped, so this text
    // can only be the member itself.
    let member = format!(r#","owner":{},"#, serde_json::json!(owner));
    let query = sqlx::query!(
        r#"SELECT c.id AS contract_id, c.name, v.id, v.version, s.status, position($1 IN v.summary) > 0 AS "is_owned!"
           FROM contracts c
           JOIN contract_versions v ON v.contract_id = c.id
           JOIN version_standings s ON s.version_id = v.id
           WHERE c.id IN (SELECT contract_id FROM contract_versions WHERE position($1::bytea IN summary) > 0)
           ORDER BY c.id DESC, v.id"#,
        member.as_bytes()
    );
    let mut contracts = IndexMap::<_, (Vec<VersionKey>, Vec<i64>)>::new();
    for row in query.fetch_all(database).await? {
        let (keys, owned) = contracts.entry((row.contract_id, row.name)).or_default();
        let standing = Standing { status: from_name(&row.status)?, ..Standing::DRAFT };
        keys.push(VersionKey { id: row.id, version: row.version, digest: String::new(), standing });
        owned.extend(row.is_owned.then_some(row.id));
    }
    contracts.retain(|_, (keys, owned)| Versions(keys).current().is_some_and(|key| owned.contains(&key.id)));
    Ok(contracts.into_keys().collect())
}

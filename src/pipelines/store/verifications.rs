//! Verifications, with the text of what each verified.

use sluice_contract::verify::Verification;
use uuid::Uuid;

use crate::audit::{self, Attribution, Event, Kind};
use crate::postgres::{Connection, Database, Result, from_bytes, to_bytes};

pub async fn add_verification(tx: &mut Connection, verification: &Verification, text: &str) -> Result<()> {
    let (Verification { id, contract, version, verdict, digest, submitted_at, submitted_by, .. }, record) =
        (verification, to_bytes(verification)?);

    let query = sqlx::query!(
        "INSERT INTO verifications (id, contract, record, source) VALUES ($1, $2, $3, $4)",
        id,
        contract,
        record,
        text.as_bytes()
    );
    query.execute(&mut *tx).await?;
    let details = serde_json::json!({"version": version, "verdict": verdict, "digest": digest});
    let event = Event::new(Kind::Verification, id, Attribution { at: *submitted_at, by: submitted_by }, &details)
        .of_contract(contract);
    audit::log(tx, &event.with_document("record", &record).with_document("text", text.as_bytes())).await
}

pub async fn verification(database: &Database, id: Uuid) -> Result<Option<Verification>> {
    let query = sqlx::query_scalar!("SELECT record FROM verifications WHERE id = $1", id);
    query.fetch_optional(database).await?.map(|record| from_bytes(&record)).transpose()
}

/// Returns a page of a contract's verifications, newest first.
pub async fn verifications(
    database: &Database,
    contract: &str,
    before: Option<Uuid>,
    limit: usize,
) -> Result<Vec<Verification>> {
    let query = sqlx::query_scalar!(
        "SELECT record FROM verifications WHERE contract = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        contract,
        before.unwrap_or(Uuid::max()),
        limit as i64
    );

    query.fetch_all(database).await?.iter().map(|record| from_bytes(record)).collect()
}

//! Verifications, with the text of what each verified.

use sluice_contract::verify::Verification;
use uuid::Uuid;

use crate::audit::{Event, Kind};
use crate::postgres::{Database, Result, Tx, from_bytes, to_bytes};

impl Tx {
    pub async fn add_verification(&mut self, verification: &Verification, text: &str) -> Result<()> {
        let (Verification { id, contract, version, verdict, digest, submitted_at, submitted_by, .. }, record) =
            (verification, to_bytes(verification)?);
        let query = sqlx::query("INSERT INTO verifications (id, contract, record, source) VALUES ($1, $2, $3, $4)");
        query.bind(id).bind(contract).bind(&record).bind(text.as_bytes()).execute(&mut *self.0).await?;
        let details = serde_json::json!({"version": version, "verdict": verdict, "digest": digest});
        let event = Event::new(Kind::Verification, id, (*submitted_at, submitted_by), &details).of_contract(contract);
        self.log(&event.with_document("record", &record).with_document("text", text.as_bytes())).await
    }
}

impl Database {
    pub async fn verification(&self, id: Uuid) -> Result<Option<Verification>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>("SELECT record FROM verifications WHERE id = $1");
        query.bind(id).fetch_optional(&self.pool).await?.map(|record| from_bytes(&record)).transpose()
    }

    /// Newest first.
    pub async fn verifications(&self, contract: &str, before: Option<Uuid>, limit: usize) -> Result<Vec<Verification>> {
        let query = sqlx::query_scalar::<_, Vec<u8>>(
            "SELECT record FROM verifications WHERE contract = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        );
        let query = query.bind(contract).bind(before.unwrap_or(Uuid::max())).bind(limit as i64);
        query.fetch_all(&self.pool).await?.iter().map(|record| from_bytes(record)).collect()
    }
}

//! Which uploads the batch store still holds.

use std::time::Duration;

use uuid::Uuid;

use super::{Database, Result};

impl Database {
    /// Some of the batches that are older than `age` and that no job needs.
    pub async fn expired_batches(&self, age: Duration) -> Result<Vec<Uuid>> {
        let query = sqlx::query_scalar(
            "SELECT validation_id
             FROM kept_batches b
             WHERE kept_at < now() - make_interval(secs => $1)
               AND NOT EXISTS (SELECT FROM jobs j WHERE j.validation_id = b.validation_id)
             LIMIT 1000",
        );
        Ok(query.bind(age.as_secs_f64()).fetch_all(&self.pool).await?)
    }

    pub async fn forget_batches(&self, ids: &[Uuid]) -> Result<()> {
        sqlx::query("DELETE FROM kept_batches WHERE validation_id = ANY($1)").bind(ids).execute(&self.pool).await?;
        Ok(())
    }
}

//! Verifying a transformation against a registered contract, on the record.

use sluice_contract::verify::{self, Options, Verification};
use uuid::Uuid;

use crate::app::service::{Result, Service, ServiceError, off_thread};
use crate::http::page::{Page, PageRequest};

impl Service {
    pub async fn verify(
        &self,
        (name, version): (&str, &str),
        text: String,
        options: Options,
        caller: &str,
    ) -> Result<Verification> {
        let contract = self.find_version(name, version).await?.stored.contract.clone();
        let (now, caller) = (self.now(), caller.to_owned());
        let (verification, text) =
            off_thread(move || (verify::verify(&contract, &text, options, (now, &caller)), text)).await?;
        let (verification, mut tx) = (verification?, self.database.begin().await?);
        tx.add_verification(&verification, &text).await?;
        tx.commit().await?;
        Ok(verification)
    }

    pub async fn verification(&self, id: Uuid) -> Result<Verification> {
        self.database.verification(id).await?.ok_or_else(|| ServiceError::no_such("verification", id))
    }

    pub async fn list_verifications(&self, name: &str, request: &PageRequest) -> Result<Page<Verification>> {
        self.known_versions(name).await?;
        let found = self.database.verifications(name, request.after()?, request.rows_to_fetch()?).await?;
        Ok(request.page(found.into_iter().map(|one| (one.id, one)).collect()))
    }
}

//! Verifies a transformation against a registered contract, and stores the result.

use std::sync::Arc;

use futures::future::BoxFuture;
use sluice_contract::verify::{self, Options, Verification};
use uuid::Uuid;

use super::store;
use crate::auth::ownership::{FindOwner, OwnerLookup};
use crate::auth::rights::Caller;
use crate::blocking::run_parser;
use crate::clock::Clock;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::postgres::Database;
use crate::registry::Registry;

pub struct Verifications {
    pub database: Database,
    pub clock: Clock,
    pub registry: Arc<Registry>,
}

impl Verifications {
    pub async fn verify(
        &self,
        name: &str,
        version: &str,
        text: String,
        options: Options,
        caller: &str,
    ) -> Result<Verification> {
        let contract = self.registry.find_version(name, version).await?.stored.contract.clone();
        let (now, caller) = (self.clock.now(), caller.to_owned());
        let (verification, text) =
            run_parser(move || (verify::verify(&contract, &text, options, (now, &caller)), text)).await?;
        let (verification, mut tx) = (verification?, self.database.begin().await?);
        store::verifications::add_verification(&mut tx, &verification, &text).await?;
        tx.commit().await?;
        Ok(verification)
    }

    pub async fn verification(&self, id: Uuid) -> Result<Verification> {
        store::verifications::verification(&self.database, id)
            .await?
            .ok_or_else(|| ServiceError::no_such("verification", id))
    }

    pub async fn list_verifications(&self, name: &str, request: &PageRequest) -> Result<Page<Verification>> {
        self.registry.known_versions(name).await?;
        let found =
            store::verifications::verifications(&self.database, name, request.after()?, request.rows_to_fetch()?)
                .await?;
        Ok(request.page(found.into_iter().map(|one| (one.id, one)).collect()))
    }

    pub fn owner_lookup(self: &Arc<Self>) -> OwnerLookup {
        OwnerLookup { collection: "verifications", noun: "verification", feature: self.clone() }
    }
}

impl FindOwner for Verifications {
    fn owner_of<'a>(&'a self, id: Uuid, _: &'a Caller) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move { Ok(Some(self.verification(id).await?.contract)) })
    }
}

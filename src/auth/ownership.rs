//! Checks rights on a record that a route names by its id, through the contract that the record belongs to.

use std::sync::Arc;

use futures::future::BoxFuture;
use uuid::Uuid;

use super::rights::{Caller, Right};
use crate::error::{Result, ServiceError};

/// A feature whose records belong to contracts or pipelines.
pub trait FindOwner: Send + Sync {
    /// Returns the name of the contract or pipeline that owns the record `id`. Returns None if the record must be
    /// hidden from the caller.
    fn owner_of<'a>(&'a self, id: Uuid, caller: &'a Caller) -> BoxFuture<'a, Result<Option<String>>>;
}

/// The route guards find these among the extensions of each request.
pub type OwnerLookups = Arc<[OwnerLookup]>;

pub struct OwnerLookup {
    /// The segment of the path before the id, such as `validations`.
    pub collection: &'static str,
    /// The word for one record in error messages.
    pub noun: &'static str,
    pub feature: Arc<dyn FindOwner>,
}

impl OwnerLookup {
    /// Requires `rights` on the record's owner. A record outside the caller's scope is reported as not found, just like
    /// one that does not exist.
    pub async fn require(&self, caller: &Caller, rights: &[Right], id: Uuid) -> Result<()> {
        if rights.iter().all(|right| caller.may_everywhere(*right)) {
            return Ok(());
        }
        let owner = self.feature.owner_of(id, caller).await?.filter(|name| caller.may(Right::Read, name));
        let owner = owner.ok_or_else(|| ServiceError::no_such(self.noun, id))?;
        Ok(rights.iter().try_for_each(|right| caller.require(*right, Some(&owner)))?)
    }
}

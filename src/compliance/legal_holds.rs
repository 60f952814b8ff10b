//! Places, lifts and lists legal holds.

use serde::Deserialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::store::legal_holds::LegalHold;
use super::{Compliance, store};
use crate::audit::Attribution;
use crate::error::{Result, ServiceError};
use crate::http::page::{Page, PageRequest};
use crate::parameters::{optional_time, require_reason, require_storable};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLegalHold {
    /// Either this or `validation`.
    #[schema(example = "trades")]
    contract: Option<String>,
    validation: Option<Uuid>,
    /// Only what was submitted from then on.
    #[schema(format = DateTime)]
    since: Option<String>,
    /// Only what was submitted before then.
    #[schema(format = DateTime)]
    until: Option<String>,
    #[schema(example = "Case 2026-114")]
    reason: String,
}

impl Compliance {
    pub async fn place_legal_hold(&self, new: NewLegalHold, caller: &str) -> Result<LegalHold> {
        require_reason(&new.reason)?;
        let (since, until) =
            (optional_time("since", new.since.as_deref())?, optional_time("until", new.until.as_deref())?);
        require_storable(&[since, until], &[])?;
        let (contract, validation) = match (new.contract, new.validation) {
            (Some(name), None) if since.zip(until).is_none_or(|(since, until)| since < until) => {
                (self.registry.known_versions(&name).await.map(|_| name)?, None)
            }
            (None, Some(id)) if since.or(until).is_none() => {
                let summary = self.validations.report(id).await?.summary;
                (summary.contract.name, Some(summary.primary.unwrap_or(id)))
            }
            _ => {
                return Err(ServiceError::Invalid(
                    "name a `validation`, or a `contract` with any `since` before `until`".to_owned(),
                ));
            }
        };
        let (id, reason, placed_by, placed_at) = (Uuid::now_v7(), new.reason, caller.to_owned(), self.clock.now());
        let hold = LegalHold {
            id,
            contract,
            validation,
            since,
            until,
            reason,
            placed_by,
            placed_at,
            lifted_by: None,
            lifted_at: None,
        };
        self.put_legal_hold(hold, caller).await
    }

    pub async fn lift_legal_hold(&self, id: Uuid, caller: &str) -> Result<LegalHold> {
        match self.legal_hold(id).await? {
            lifted @ LegalHold { lifted_at: Some(_), .. } => Ok(lifted),
            hold => {
                self.put_legal_hold(
                    LegalHold { lifted_at: Some(self.clock.now()), lifted_by: Some(caller.to_owned()), ..hold },
                    caller,
                )
                .await
            }
        }
    }

    async fn put_legal_hold(&self, hold: LegalHold, caller: &str) -> Result<LegalHold> {
        let mut tx = self.database.begin().await?;
        store::legal_holds::put_legal_hold(&mut tx, &hold, Attribution { at: self.clock.now(), by: caller }).await?;
        tx.commit().await?;
        Ok(hold)
    }

    pub async fn legal_hold(&self, id: Uuid) -> Result<LegalHold> {
        store::legal_holds::legal_holds(&self.database, Some(id), None, None, 1)
            .await?
            .pop()
            .ok_or_else(|| ServiceError::no_such("legal hold", id))
    }

    pub async fn list_legal_holds(
        &self,
        contracts: Option<&[String]>,
        request: &PageRequest,
    ) -> Result<Page<LegalHold>> {
        let holds = store::legal_holds::legal_holds(
            &self.database,
            None,
            contracts,
            request.after()?,
            request.rows_to_fetch()?,
        )
        .await?;
        Ok(request.page(holds.into_iter().map(|hold| (hold.id, hold)).collect()))
    }
}

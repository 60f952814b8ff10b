//! The form that releases, rejects or recalls a batch.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::response::Redirect;
use serde::Deserialize;
use sluice_contract::report::partition::{Action, Decision};
use uuid::Uuid;

use super::page::{self, local_route};
use crate::auth::middleware::Authenticated;
use crate::auth::rights::{Caller, Right};
use crate::blob::Blobs;
use crate::error::ServiceError;
use crate::http::extract::{IdPath, Path};
use crate::http::problem::Answer;
use crate::validations::Validations;

#[derive(Template)]
#[template(path = "parts/decision.html")]
pub struct DecisionForm {
    id: Uuid,
    is_allowed: bool,
    /// Whether it recalls an accepted batch. Otherwise it releases or rejects one.
    pub is_recall: bool,
    next: String,
}

impl DecisionForm {
    pub fn new(caller: &Caller, contract: &str, id: Uuid, next: String) -> Self {
        Self { id, is_allowed: caller.may(Right::Manage, contract), is_recall: false, next }
    }

    pub fn into_recall(self) -> Option<Self> {
        self.is_allowed.then_some(Self { is_recall: true, ..self })
    }
}

pub async fn decide(
    State(validations): State<Arc<Validations>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    request: Request,
) -> Answer<Redirect> {
    #[derive(Deserialize)]
    struct DecisionFields {
        action: Action,
        reason: String,
        #[serde(default)]
        false_alarm: bool,
        next: String,
    }
    let DecisionFields { action, reason, false_alarm, next } = page::form(&blobs, request).await?;
    let id = path.of("validation")?;
    match validations.decide(id, action, reason, false_alarm, &caller).await {
        // A double click sends the form twice, and the browser shows the second answer.
        Err(refusal @ ServiceError::NotHeld(_)) => {
            let is_repeat = |last: &Decision| {
                (last.action, last.false_alarm) == (action, false_alarm) && last.decided_by == caller.name
            };
            if !validations.report(id).await?.decisions.last().is_some_and(is_repeat) {
                return Err(refusal.into());
            }
        }
        decided => _ = decided?,
    }
    Ok(Redirect::to(local_route(&next)))
}

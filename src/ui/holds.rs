//! The page of the holds that wait for a decision, and the form that decides on one.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::response::Redirect;
use serde::Deserialize;
use sluice_contract::report::partition::Action;
use sluice_contract::report::segment;
use uuid::Uuid;

use super::html::{self, Badge};
use super::page::{self, local_route, page};
use crate::auth::middleware::Authenticated;
use crate::auth::rights::{Caller, Right};
use crate::blob::Blobs;
use crate::gate::Gate;
use crate::gate::store::partitions::Hold;
use crate::http::extract::{ContractFilter, IdPath, Path, Query};
use crate::http::page::PageRequest;
use crate::http::problem::Answer;
use crate::registry::Registry;
use crate::validations::Validations;

#[derive(Template)]
#[template(path = "parts/decision.html")]
pub struct DecisionForm {
    id: Uuid,
    is_allowed: bool,
    next: String,
}

impl DecisionForm {
    pub fn new(caller: &Caller, contract: &str, id: Uuid, next: String) -> Self {
        Self { id, is_allowed: caller.may(Right::Manage, contract), next }
    }
}

#[derive(Template)]
#[template(path = "holds.html")]
struct Holds {
    holds: Vec<(DecisionForm, Hold)>,
    next: Option<String>,
}

pub async fn show(
    State(registry): State<Arc<Registry>>,
    State(gate): State<Arc<Gate>>,
    Authenticated(caller): Authenticated,
    Query(ContractFilter { contract, limit, cursor }): Query<ContractFilter>,
) -> Answer {
    let here =
        format!("/holds?{}", contract.as_ref().map(|name| format!("contract={}", segment(name))).unwrap_or_default());
    let contracts = registry.permitted_contracts(&caller, Right::Read, contract).await?;
    let found = gate.open_holds(contracts.as_deref(), &PageRequest { limit, cursor }).await?;
    let with_form =
        |hold: Hold| (DecisionForm::new(&caller, &hold.key.contract, hold.delivery.validation, here.clone()), hold);
    let next = found.next.map(|cursor| format!("{here}&cursor={cursor}"));
    page("Holds", "/holds", Some(&caller), &Holds { holds: found.items.into_iter().map(with_form).collect(), next })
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
    validations.decide(path.of("validation")?, action, reason, false_alarm, &caller.name).await?;
    Ok(Redirect::to(local_route(&next)))
}

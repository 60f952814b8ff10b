//! The forms that add, approve and revoke a waiver.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::response::Redirect;
use indexmap::IndexMap;
use serde::Deserialize;
use sluice_contract::report::Report;

use super::html;
use super::page;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::{Caller, Right};
use crate::blob::Blobs;
use crate::gate::Gate;
use crate::gate::waivers::NewWaiver;
use crate::http::extract::{ContractPath, Path, id_of};
use crate::http::problem::Answer;

#[derive(Template)]
#[template(path = "parts/waive.html")]
pub struct WaiverForm<'r> {
    contract: &'r str,
    dataset: &'r str,
    /// The id and description of each failing check.
    checks: IndexMap<&'r str, &'r str>,
    owner: &'r str,
}

impl<'r> WaiverForm<'r> {
    /// Returns None if the caller may not waive a check, or the report has none that could be waived.
    pub fn of(report: &'r Report, caller: &Caller) -> Option<Self> {
        let contract = &report.summary.contract;
        let failing = report.findings.checks.iter().filter(|check| check.status.is_failing() && !check.local);
        let mut checks: IndexMap<_, _> =
            failing.map(|check| (check.id_without_segment(), check.description.as_str())).collect();
        checks.retain(|id, _| report.summary.waivers.iter().all(|waiver| waiver.check != *id));
        let owner = contract.owner.as_deref().unwrap_or_default();
        (caller.may(Right::Manage, &contract.name) && !checks.is_empty()).then_some(Self {
            contract: &contract.name,
            dataset: &contract.dataset,
            checks,
            owner,
        })
    }
}

fn to_waivers(contract: &str) -> Redirect {
    Redirect::to(&format!("{}#waivers", html::contract_page(contract)))
}

pub async fn add(
    State(gate): State<Arc<Gate>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(ContractPath { name }): Path<ContractPath>,
    request: Request,
) -> Answer<Redirect> {
    gate.add_waiver(&name, page::form::<NewWaiver>(&blobs, request).await?, &caller.name).await?;
    Ok(to_waivers(&name))
}

pub async fn change(
    State(gate): State<Arc<Gate>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path((name, id)): Path<(String, String)>,
    request: Request,
) -> Answer<Redirect> {
    #[derive(Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Change {
        Approve,
        Revoke,
    }
    #[derive(Deserialize)]
    struct ChangeFields {
        action: Change,
    }
    let id = id_of("waiver", &id)?;
    match page::form::<ChangeFields>(&blobs, request).await?.action {
        Change::Approve => gate.approve_waiver(&name, id, &caller.name).await?,
        Change::Revoke => gate.revoke_waiver(&name, id, &caller.name).await?,
    };
    Ok(to_waivers(&name))
}

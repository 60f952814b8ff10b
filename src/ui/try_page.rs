//! The Try page, on which a user drafts a contract from a file, edits it, previews it and registers it.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, Request, State};
use serde::Deserialize;
use sluice_contract::dialect;
use sluice_contract::model::{Diagnostic, Scope};
use sluice_contract::report::Report;

use super::html::report::ReportView;
use super::html::{self, Badge, Tone};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::{Caller, Right};
use crate::blob::Blobs;
use crate::blob::upload::Upload;
use crate::error::ServiceError;
use crate::http::body;
use crate::http::pending::PreviewPermit;
use crate::http::problem::{Answer, Failure, Problem};
use crate::registry::Registry;
use crate::registry::registration::{Registration, Text};
use crate::runner::inference::Inference;
use crate::runner::options::RunOptions;
use crate::validations::Validations;

#[derive(Template, Default)]
#[template(path = "try.html")]
struct Trial {
    contract: String,
    /// The name for a contract that states none.
    name: Option<String>,
    /// The sheet to draft from, if the file is a workbook with several.
    sheet: Option<String>,
    /// The dataset to preview, if the contract has several.
    dataset: Option<String>,
    /// The contract's errors, followed by its warnings.
    diagnostics: Vec<Diagnostic>,
    outcome: Option<Outcome>,
}

enum Outcome {
    Usable,
    /// A draft was asked for, and would replace the text in the editor.
    WouldReplace,
    Previewed {
        report: Box<Report>,
        /// Whether the caller could deliver the file to a registered contract of this name.
        may_deliver: bool,
    },
    Registered(Box<Registration>),
    Refused(Failure),
}

impl Trial {
    /// Reads the submitted form. Also returns the uploaded file, or an error if none was chosen.
    async fn from_form(blobs: &Blobs, request: Request) -> Answer<(Self, Result<Upload, ServiceError>)> {
        let form = body::batch(blobs, request, &["contract", "name", "sheet", "dataset", "file"]).await?;
        let [name, sheet, dataset] = ["name", "sheet", "dataset"].map(|field| form.field(field));
        // A browser sends every line end as CRLF.
        let contract = String::from_utf8_lossy(&form.contract.unwrap_or_default()).replace("\r\n", "\n");
        let file = Some(form.upload).filter(|upload| upload.file_name.as_ref().is_some_and(|name| !name.is_empty()));
        Ok((
            Self { contract, name, sheet, dataset, ..Self::default() },
            file.ok_or_else(|| ServiceError::Invalid("choose a file first".to_owned())),
        ))
    }

    fn text(&self) -> Text {
        Text { source: self.contract.clone().into(), name: self.name.clone(), ..Text::default() }
    }

    async fn lint(&mut self, registry: &Registry) -> Result<Outcome, ServiceError> {
        self.diagnostics = ServiceError::require_valid("contract", registry.lint(self.text()).await?)?.1;
        Ok(Outcome::Usable)
    }

    /// Says which field of this page solves a problem whose own message names an option of the API or of the contract.
    fn hint(&self) -> Option<&'static str> {
        let causes = match &self.outcome {
            Some(Outcome::Previewed { report, .. }) => report.summary.reasons.join(" "),
            Some(Outcome::Refused(problem)) => problem.detail.clone(),
            _ => String::new(),
        };
        let lacks_name = |it: &Diagnostic| it.message.contains("no name") || it.message.contains("`name`");
        if causes.contains("`read.sheet`") && matches!(self.outcome, Some(Outcome::Refused(_))) {
            Some("Enter one of the sheets under “Sheet”, and draft again.")
        } else if causes.contains("`read.sheet`") {
            Some(
                "A delivery is read by its contract alone. Add `read: {sheet: NAME}` to the contract, or enter the sheet under “Sheet” and draft again.",
            )
        } else if self.name.is_none() && self.diagnostics.iter().any(lacks_name) {
            Some("Enter a name for the contract under “Name”.")
        } else {
            None
        }
    }

    /// Renders the page. An error is shown beside the contract's text, so that no edit is lost.
    fn show(mut self, caller: &Caller, outcome: Result<Outcome, ServiceError>) -> Answer {
        self.outcome = Some(outcome.unwrap_or_else(|error| {
            let (detail, problem) = (error.to_string(), Failure::from(error));
            self.diagnostics = [&problem.errors[..], &problem.warnings].concat();
            Outcome::Refused(if problem.errors.is_empty() { problem } else { Problem::invalid(detail) })
        }));
        page("Try", "/try", Some(caller), &self)
    }
}

#[derive(Deserialize)]
pub struct Start {
    /// A registered contract whose text fills the editor.
    contract: Option<String>,
}

pub async fn show(
    State(registry): State<Arc<Registry>>,
    Authenticated(caller): Authenticated,
    Query(Start { contract }): Query<Start>,
) -> Answer {
    let mut trial = Trial::default();
    if let Some(name) = contract {
        caller.require(Right::Read, Some(&name))?;
        let latest = registry.contract_overview(&name).await?.latest.summary.version;
        let source = registry.find_version(&name, &latest).await?.stored.source.clone();
        trial.contract = dialect::decode(&source).map(Into::into).unwrap_or_default();
        let stated = registry.lint(trial.text()).await?.value.map(|contract| contract.name);
        trial.name = Some(name).filter(|name| stated.as_ref() != Some(name));
    }
    page("Try", "/try", Some(&caller), &trial)
}

#[derive(Deserialize)]
pub struct DraftQuery {
    /// Whether the visitor has agreed that the draft replaces their text.
    #[serde(default)]
    replace: bool,
}

pub async fn draft(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Query(DraftQuery { replace }): Query<DraftQuery>,
    _permit: PreviewPermit,
    request: Request,
) -> Answer {
    let (mut trial, file) = Trial::from_form(&blobs, request).await?;
    let outcome = async {
        let file = file?;
        if !replace && !trial.contract.trim().is_empty() {
            return Ok(Outcome::WouldReplace);
        }
        let inference = Inference::new(trial.name.clone(), file.file_name.as_deref(), trial.sheet.clone())?;
        trial.contract = registry.infer(inference, vec![file]).await?;
        trial.lint(&registry).await
    }
    .await;
    trial.show(&caller, outcome)
}

pub async fn lint(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    _permit: PreviewPermit,
    request: Request,
) -> Answer {
    let (mut trial, _) = Trial::from_form(&blobs, request).await?;
    let outcome = trial.lint(&registry).await;
    trial.show(&caller, outcome)
}

pub async fn preview(
    State(registry): State<Arc<Registry>>,
    State(validations): State<Arc<Validations>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    _permit: PreviewPermit,
    request: Request,
) -> Answer {
    let (mut trial, file) = Trial::from_form(&blobs, request).await?;
    let outcome = async {
        trial.lint(&registry).await?;
        let scope = Scope { dataset: trial.dataset.clone(), ..Scope::default() };
        let options = RunOptions { scope, ..RunOptions::default() };
        let report = Box::new(validations.preview(trial.text(), file?, None, options, &caller).await?);
        let name = &report.summary.contract.name;
        let may_deliver = caller.may(Right::Submit, name) && registry.known_versions(name).await.is_ok();
        Ok(Outcome::Previewed { report, may_deliver })
    }
    .await;
    trial.show(&caller, outcome)
}

pub async fn register(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    _permit: PreviewPermit,
    request: Request,
) -> Answer {
    let (mut trial, _) = Trial::from_form(&blobs, request).await?;
    let registered = registry.register(trial.text(), Default::default(), &caller).await;
    registered.iter().for_each(|registration| trial.diagnostics.clone_from(&registration.warnings));
    trial.show(&caller, registered.map(|registration| Outcome::Registered(registration.into())))
}

//! The Try page, on which a user drafts a contract from a file, edits it, previews it and registers it.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use sluice_contract::model::Diagnostic;
use sluice_contract::report::Report;

use super::html::report::ReportView;
use super::html::{self, Badge, Tone};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::Caller;
use crate::blob::Blobs;
use crate::blob::upload::Upload;
use crate::error::ServiceError;
use crate::http::body;
use crate::http::pending::PreviewPermit;
use crate::http::problem::{Answer, Failure, Problem};
use crate::registry::Registry;
use crate::registry::registration::{Registration, Text};
use crate::runner::inference::Inference;
use crate::validations::Validations;

#[derive(Template, Default)]
#[template(path = "try.html")]
struct Trial {
    contract: String,
    /// The contract's errors, followed by its warnings.
    diagnostics: Vec<Diagnostic>,
    outcome: Option<Outcome>,
}

enum Outcome {
    Usable,
    Previewed(Box<Report>),
    Registered(Box<Registration>),
    Refused(Failure),
}

impl Trial {
    /// Reads the submitted form. Also returns the uploaded file, or an error if none was chosen.
    async fn from_form(blobs: &Blobs, request: Request) -> Answer<(Self, Result<Upload, ServiceError>)> {
        let form = body::batch(blobs, request, &["contract", "file"]).await?;
        // A browser sends every line end as CRLF.
        let contract = String::from_utf8_lossy(&form.contract.unwrap_or_default()).replace("\r\n", "\n");
        let file = Some(form.upload).filter(|upload| upload.file_name.as_ref().is_some_and(|name| !name.is_empty()));
        Ok((
            Self { contract, ..Self::default() },
            file.ok_or_else(|| ServiceError::Invalid("choose a file first".to_owned())),
        ))
    }

    fn text(&self) -> Text {
        Text { source: self.contract.clone().into(), ..Text::default() }
    }

    async fn lint(&mut self, registry: &Registry) -> Result<Outcome, ServiceError> {
        self.diagnostics = ServiceError::require_valid("contract", registry.lint(self.text()).await?)?.1;
        Ok(Outcome::Usable)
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

pub async fn show(Authenticated(caller): Authenticated) -> Answer {
    page("Try", "/try", Some(&caller), &Trial::default())
}

pub async fn draft(
    State(registry): State<Arc<Registry>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    _permit: PreviewPermit,
    request: Request,
) -> Answer {
    let (mut trial, file) = Trial::from_form(&blobs, request).await?;
    let outcome = async {
        let file = file?;
        trial.contract = registry.infer(Inference::new(None, file.file_name.as_deref(), None)?, vec![file]).await?;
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
        Ok(Outcome::Previewed(
            validations.preview(trial.text(), file?, None, Default::default(), &caller).await?.into(),
        ))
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

//! The page of one validation, and the download of its report as HTML.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY};
use axum::response::{Html, IntoResponse};
use sluice_contract::report::DeadLetters;

use super::Pages;
use super::holds::DecisionForm;
use super::html::report::ReportView;
use super::html::{self, Badge};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::http::extract::{IdPath, Path};
use crate::http::problem::{Answer, Problem};
use crate::validations::Validations;
use crate::validations::reports::shown_to;

#[derive(Template)]
#[template(path = "validation.html")]
struct Validation<'v> {
    view: ReportView<'v>,
    /// The form to release or reject the batch, if it is held.
    decision: Option<DecisionForm>,
    has_rows: bool,
    has_dead_letters: bool,
}

pub async fn show(
    State(validations): State<Arc<Validations>>,
    State(pages): State<Arc<Pages>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer {
    let report = shown_to(&caller, validations.report(path.of("validation")?).await?);
    let summary = &report.summary;
    let sees_rows =
        caller.may(Right::Values, &summary.contract.name) && summary.was_read() && report.erased_at.is_none();
    let decision =
        DecisionForm::new(&caller, &summary.contract.name, summary.id, format!("/validations/{}", summary.id));
    let content = Validation {
        view: ReportView::of(&report, true),
        decision: pages.waits_for_decision(summary).await?.then_some(decision),
        has_rows: sees_rows,
        has_dead_letters: sees_rows && summary.dead_letters.as_ref().is_some_and(DeadLetters::are_in_own_store),
    };
    page(&format!("{}: {}", summary.contract.name, content.view.badge.word), "/", Some(&caller), &content)
}

pub async fn download(
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer {
    let report = shown_to(&caller, validations.report(path.of("validation")?).await?);
    let file = html::standalone(&report).map_err(|error| Problem::internal(&error.to_string()))?;
    let name = format!("attachment; filename=\"{}.html\"", report.summary.id);
    Ok(([(CONTENT_DISPOSITION, name), (CONTENT_SECURITY_POLICY, html::policy(None))], Html(file)).into_response())
}

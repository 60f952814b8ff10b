//! The page of one validation, and the download of its report as HTML.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY};
use axum::response::{Html, IntoResponse};
use sluice_contract::report::DeadLetters;
use sluice_contract::report::partition::{Action, Delivery, Partition};

use super::Pages;
use super::decisions::DecisionForm;
use super::html::report::ReportView;
use super::html::{self, Badge};
use super::page::page;
use super::waivers::WaiverForm;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::error::ServiceError;
use crate::feeds::recalls::Dependents;
use crate::gate;
use crate::http::extract::{IdPath, Path};
use crate::http::problem::{Answer, Problem};
use crate::validations::Validations;
use crate::validations::reports::shown_to;

#[derive(Template)]
#[template(path = "validation.html")]
struct Validation<'v> {
    view: ReportView<'v>,
    /// The partition as it is now, if the validation is a delivery that has ended.
    partition: Option<Partition>,
    decision: Option<DecisionForm>,
    waiver: Option<WaiverForm<'v>>,
    /// The validations that relied on the batch, if it was recalled.
    dependents: Option<Dependents>,
    has_rows: bool,
    has_dead_letters: bool,
}

pub async fn show(
    State(pages): State<Arc<Pages>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer {
    let report = shown_to(&caller, pages.validations.report(path.of("validation")?).await?);
    let (summary, contract) = (&report.summary, &report.summary.contract.name);
    let sees_rows = caller.may(Right::Values, contract) && summary.was_read() && report.erased_at.is_none();
    let mut content = Validation {
        view: ReportView::served(&report, pages.feeds.failure_streaks(&report).await?, &caller),
        partition: None,
        decision: None,
        waiver: WaiverForm::of(&report, &caller),
        dependents: None,
        has_rows: sees_rows,
        has_dead_letters: sees_rows && summary.dead_letters.as_ref().is_some_and(DeadLetters::are_in_own_store),
    };
    if let Some((key, delivery)) = Delivery::of(summary) {
        let partition = gate::store::partitions::partition(&pages.database, &key).await.map_err(ServiceError::from)?;
        let delivery = Delivery { decisions: report.decisions.clone(), ..delivery };
        let form = DecisionForm::new(&caller, contract, summary.id, format!("/validations/{}", summary.id));
        if partition.open_hold() == Some(summary.id) {
            content.decision = Some(form);
        } else if delivery.is_accepted() {
            content.decision = form.into_recall();
        } else if delivery.decision().is_some_and(|it| it.action == Action::Recall)
            && caller.may(Right::Manage, contract)
        {
            content.dependents = Some(pages.feeds.dependents_of(std::slice::from_ref(summary), &caller).await?);
        }
        content.partition = Some(partition);
    }
    page(&format!("{contract}: {}", content.view.badge.word), "/validations", Some(&caller), &content)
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

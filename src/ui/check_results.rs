//! The page that lists the results of single checks across feeds.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use sluice_contract::report::Status;

use super::filters::{Field, FilterForm, Filters, Pager};
use super::html::{self, Badge};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::http::problem::Answer;
use crate::validations::Validations;
use crate::validations::check_results::ListedCheckResult;
use crate::validations::routes::check_results::CheckResultQuery;

#[derive(Template)]
#[template(path = "check-results.html")]
struct CheckResults {
    form: FilterForm,
    items: Vec<ListedCheckResult>,
    pager: Pager,
}

pub async fn show(
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    filters: Filters,
) -> Answer {
    let found = filters.parse::<CheckResultQuery>()?.run(&validations, &caller).await?;
    let fields = [
        Field::text("owner", "Owner"),
        Field::text("contract", "Contract"),
        Field::text("column", "Column"),
        Field::choice("status", "Status", Status::ALL),
    ];
    let form = filters.form(fields.into_iter().chain(Field::period()), &[]);
    let content = CheckResults { form, items: found.items, pager: filters.pager(found.next) };
    page("Check results", "/check-results", Some(&caller), &content)
}

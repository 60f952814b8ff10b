//! The page that lists validations.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use sluice_contract::report::{self, Summary, Verdict};

use super::filters::{Field, FilterForm, Filters, Pager};
use super::html::{self, Badge};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::http::problem::Answer;
use crate::validations::Validations;
use crate::validations::routes::reports::ListQuery;

#[derive(Template)]
#[template(path = "validations.html")]
struct ValidationList {
    form: FilterForm,
    items: Vec<Summary>,
    pager: Pager,
}

pub async fn show(
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    filters: Filters,
) -> Answer {
    use report::State::{Cancelled, Errored, Finished, Queued, Running};
    let found = filters.parse::<ListQuery>()?.run(&validations, &caller).await?;
    let fields = [
        Field::text("contract", "Contract"),
        Field::text("owner", "Owner"),
        Field::text("version", "Version"),
        Field::text("partition", "Partition"),
        Field::choice("verdict", "Verdict", [Verdict::Passed, Verdict::Degraded, Verdict::Failed, Verdict::Unreadable]),
        Field::choice("state", "State", [Queued, Running, Finished, Errored, Cancelled]),
    ];
    let fields = fields.into_iter().chain(Field::period()).chain([Field::checkbox("shadow", "Shadow runs")]);
    let content =
        ValidationList { form: filters.form(fields, &[]), items: found.items, pager: filters.pager(found.next) };
    page("Validations", "/validations", Some(&caller), &content)
}

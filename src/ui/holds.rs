//! The page of the holds that wait for a decision.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use futures::{StreamExt, TryStreamExt, stream};
use sluice_contract::report::partition::{Decision, Partition, PartitionKey};

use super::Pages;
use super::decisions::DecisionForm;
use super::filters::{Field, FilterForm, Filters, Pager};
use super::html::{self, Badge};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::{Caller, Right};
use crate::error::Result;
use crate::gate::routes::partitions::HoldQuery;
use crate::gate::store::holds::Hold;
use crate::http::problem::Answer;
use crate::{gate, validations};

#[derive(Template)]
#[template(path = "holds.html")]
struct Holds {
    /// The decision that has just been made, and what it made of its partition.
    decided: Option<(Decision, Partition)>,
    form: FilterForm,
    holds: Vec<HoldCard>,
    pager: Pager,
}

struct HoldCard {
    hold: Hold,
    /// The description of each check that was failing before this delivery too, and the partition in which that began.
    older_failures: Vec<(String, String)>,
    form: DecisionForm,
}

pub async fn show(
    State(pages): State<Arc<Pages>>,
    Authenticated(caller): Authenticated,
    mut filters: Filters,
) -> Answer {
    let decided = last_decision(&pages, filters.take("decided"), &caller).await?;
    let found = filters.parse::<HoldQuery>()?.run(&pages.gate, &caller).await?;
    let here = filters.first_page();
    let cards = found.items.into_iter().map(|hold| card(&pages, hold, &caller, &here));
    let content = Holds {
        decided,
        form: filters.form([Field::text("contract", "Contract"), Field::text("owner", "Owner")], &[]),
        holds: stream::iter(cards.collect::<Vec<_>>()).buffered(4).try_collect().await?,
        pager: filters.pager(found.next),
    };
    page("Holds", "/holds", Some(&caller), &content)
}

async fn card(pages: &Pages, hold: Hold, caller: &Caller, here: &str) -> Result<HoldCard> {
    const MAX_LISTED: usize = 5;
    let id = hold.delivery.validation;
    let report = pages.validations.report(id).await?.without_values();
    let mut streaks = pages.feeds.failure_streaks(&report).await?;
    let of_checks = report.findings.checks.iter().map(|check| (check.id_without_segment(), &check.description));
    let of_errors = report.findings.read_errors.iter().map(|errors| (errors.id.as_str(), &errors.description));
    let older_failures = of_errors.chain(of_checks).filter_map(|(check, description)| {
        let streak = streaks.remove(check).filter(|streak| streak.start.partition != hold.key.partition)?;
        Some((description.clone(), streak.start.partition))
    });
    let next = format!("{here}{}decided={id}", if here.contains('?') { '&' } else { '?' });
    Ok(HoldCard {
        older_failures: older_failures.take(MAX_LISTED).collect(),
        form: DecisionForm::new(caller, &hold.key.contract, id, next),
        hold,
    })
}

async fn last_decision(pages: &Pages, id: Option<String>, caller: &Caller) -> Result<Option<(Decision, Partition)>> {
    let Some(id) = id.and_then(|id| id.parse().ok()) else { return Ok(None) };
    let Some(mut report) = validations::store::validations::report(&pages.database, id).await? else { return Ok(None) };
    let key = PartitionKey::of(&report.summary).filter(|key| caller.may(Right::Read, &key.contract));
    let Some((key, decision)) = key.zip(report.decisions.pop()) else { return Ok(None) };
    Ok(Some((decision, gate::store::partitions::partition(&pages.database, &key).await?)))
}

//! The page that lists all feeds.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use sluice_contract::report::segment;

use super::Pages;
use super::filters::{Field, FilterForm, Filters, Pager};
use super::html::chart::Sparkline;
use super::html::{self, Badge, Tone};
use super::overview::{FeedOverview, LATE_DAYS};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::http::problem::Answer;

const PAGE_LENGTH: usize = 50;

#[derive(Deserialize, Default)]
#[serde(default)]
struct Search {
    q: String,
    owner: Option<String>,
    /// How many feeds come before this page.
    cursor: usize,
}

#[derive(Template)]
#[template(path = "feeds.html")]
struct Feeds<'f> {
    form: FilterForm,
    feeds: Vec<FeedOverview>,
    pager: Pager,
    address: &'f str,
}

pub async fn show(State(pages): State<Arc<Pages>>, Authenticated(caller): Authenticated, filters: Filters) -> Answer {
    let Search { q, owner, cursor } = filters.parse()?;
    let all = pages.find_feeds(&caller, &q, owner).await?;
    let next = Some(cursor.saturating_add(PAGE_LENGTH)).filter(|end| *end < all.len());
    let content = Feeds {
        form: filters.form([Field::text("q", "Search feeds"), Field::text("owner", "Owner")], &[]),
        feeds: pages.feed_overviews(all.into_iter().skip(cursor).take(PAGE_LENGTH).collect(), 20).await?,
        pager: filters.pager(next.map(|end| end.to_string())),
        address: &pages.public_url,
    };
    page("Feeds", "/", Some(&caller), &content)
}

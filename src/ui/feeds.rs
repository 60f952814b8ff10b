//! The page that lists all feeds.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;
use sluice_contract::report::segment;

use super::Pages;
use super::html::chart::Sparkline;
use super::html::{self, Badge, Tone};
use super::overview::{FeedOverview, LATE_DAYS};
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::http::problem::Answer;

const PAGE_LENGTH: usize = 50;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Search {
    q: String,
    skip: usize,
}

#[derive(Template)]
#[template(path = "feeds.html")]
struct Feeds<'f> {
    search: &'f str,
    found: usize,
    feeds: Vec<FeedOverview>,
    next: Option<String>,
    address: &'f str,
}

pub async fn show(
    State(pages): State<Arc<Pages>>,
    Authenticated(caller): Authenticated,
    Query(Search { q, skip }): Query<Search>,
) -> Answer {
    let all = pages.find_feeds(&caller, &q).await?;
    let (found, end) = (all.len(), skip.saturating_add(PAGE_LENGTH));
    let feeds = pages.feed_overviews(all.into_iter().skip(skip).take(PAGE_LENGTH).collect(), 20).await?;
    let next = (found > end).then(|| format!("/?q={}&skip={end}", segment(&q)));
    page("Feeds", "/", Some(&caller), &Feeds { search: &q, found, feeds, next, address: &pages.public_url })
}

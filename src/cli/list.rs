//! What the commands that list a server's records share: paging, and printing as a table or as JSON.

use clap::Args;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::render::table::{self, Row};
use super::{print, print_json};
use crate::client::{Client, ServerArgs};
use crate::exit::{Exit, Failure, Outcome};

const MAX_PAGE_LENGTH: usize = 500;
/// How many items a list of history shows by default.
pub const RECENT: Option<usize> = Some(50);

#[derive(Args)]
pub struct ListArgs {
    /// List at most this many [default: 50 of a history, and otherwise all]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// List them all
    #[arg(long, global = true, conflicts_with = "limit")]
    all: bool,
    /// Go on from an earlier list's `next`
    #[arg(long, global = true)]
    cursor: Option<String>,
    /// Print the answer as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub server: ServerArgs,
}

#[derive(Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    next: Option<String>,
}

/// A list route, and how its items are shown.
pub struct Listing<'l, T> {
    pub route: String,
    pub headings: &'l [&'l str],
    pub row: fn(T) -> Row,
    /// What to say if there is no item.
    pub if_empty: &'l str,
    /// None means all.
    pub default_limit: Option<usize>,
}

/// Returns a route with the `filter`'s fields as its query.
pub fn with_query(route: &str, filter: &impl Serialize) -> Result<String, Failure> {
    Ok(format!("{route}?{}", serde_html_form::to_string(filter).map_err(anyhow::Error::from)?))
}

/// Fetches pages until there are `limit` items, or no more.
pub async fn fetch<T: DeserializeOwned>(
    client: &Client,
    route: &str,
    cursor: Option<String>,
    limit: Option<usize>,
) -> Result<Page<T>, Failure> {
    let mut all = Page { items: Vec::new(), next: cursor };
    loop {
        let wanted = limit.map_or(MAX_PAGE_LENGTH, |limit| MAX_PAGE_LENGTH.min(limit - all.items.len()));
        let request = client.request(Method::GET, route).query(&[("limit", wanted)]).query(&[("cursor", &all.next)]);
        let page: Page<T> = client.ask(request).await?;
        all.items.extend(page.items);
        all.next = page.next;
        if all.next.is_none() || limit.is_some_and(|limit| all.items.len() >= limit) {
            return Ok(all);
        }
    }
}

impl ListArgs {
    pub async fn show<T: DeserializeOwned>(self, listing: Listing<'_, T>) -> Outcome {
        let limit = self.limit.map(|limit| limit as usize).or(listing.default_limit).filter(|_| !self.all);
        let client = Client::new(self.server)?;
        if self.json {
            print_json(&fetch::<Value>(&client, &listing.route, self.cursor, limit).await?)?;
            return Ok(Exit::Success);
        }
        let page = fetch(&client, &listing.route, self.cursor, limit).await?;
        let rows: Vec<_> = page.items.into_iter().map(listing.row).collect();
        print(&if rows.is_empty() { format!("{}\n", listing.if_empty) } else { table::text(listing.headings, &rows) })?;
        if page.next.is_some() {
            anstream::eprintln!("These are the first {}; --limit or --all lists more.", rows.len());
        }
        Ok(Exit::Success)
    }
}

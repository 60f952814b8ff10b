//! The page that lists the reference tables, and the form that stores a new version of one.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Request, State};
use axum::response::Redirect;
use serde::Deserialize;
use sluice_contract::report::segment;

use super::filters::{Filters, Pager};
use super::html;
use super::page::page;
use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::blob::Blobs;
use crate::feeds::Feeds;
use crate::feeds::store::references::Reference;
use crate::http::body;
use crate::http::page::PageRequest;
use crate::http::problem::Answer;

#[derive(Template)]
#[template(path = "references.html")]
struct References {
    /// The reference whose versions are listed. Without it, the latest version of each is.
    name: Option<String>,
    items: Vec<Reference>,
    pager: Pager,
    may_store: bool,
}

pub async fn show(State(feeds): State<Arc<Feeds>>, Authenticated(caller): Authenticated, filters: Filters) -> Answer {
    #[derive(Deserialize)]
    struct Selection {
        name: Option<String>,
        cursor: Option<String>,
    }
    let Selection { name, cursor } = filters.parse()?;
    let request = PageRequest { limit: None, cursor };
    let (found, may_store) = match &name {
        Some(name) => {
            caller.require(Right::Read, Some(name))?;
            (feeds.reference_versions(name, &request).await?, caller.may(Right::Manage, name))
        }
        None => (feeds.list_references(&caller, &request).await?, caller.may_somewhere(Right::Manage)),
    };
    let content = References { name, items: found.items, pager: filters.pager(found.next), may_store };
    page("References", "/references", Some(&caller), &content)
}

pub async fn store(
    State(feeds): State<Arc<Feeds>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    request: Request,
) -> Answer<Redirect> {
    let form = body::batch(&blobs, request, &["name", "sheet", "file"]).await?;
    let (name, sheet) = (form.field("name").unwrap_or_default(), form.field("sheet"));
    caller.require(Right::Manage, Some(&name))?;
    let (stored, _) = feeds.put_reference(name, form.upload, sheet, &caller.name).await?;
    Ok(Redirect::to(&format!("/references?name={}", segment(&stored.name))))
}

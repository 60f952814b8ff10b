//! The web pages. They are thin handlers over the features, with the same access rules as the API.

pub mod contract;
pub mod feeds;
pub mod holds;
pub mod html;
pub mod overview;
pub mod page;
pub mod session;
pub mod store;
pub mod try_page;
pub mod validation;

use std::sync::Arc;

use crate::clock::Clock;
use crate::feeds::Feeds;
use crate::postgres::Database;
use crate::registry::Registry;
use crate::validations::Validations;

/// The dependencies that the pages read their data from.
pub struct Pages {
    pub database: Database,
    pub clock: Clock,
    pub registry: Arc<Registry>,
    pub feeds: Arc<Feeds>,
    pub validations: Arc<Validations>,
    pub public_url: String,
}

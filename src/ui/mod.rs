//! The web pages. They are thin handlers over the features, with the same access rules as the API.

pub mod check_results;
pub mod contract;
pub mod decisions;
pub mod feeds;
pub mod filters;
pub mod holds;
pub mod html;
pub mod overview;
pub mod page;
pub mod partitions;
pub mod references;
pub mod session;
pub mod store;
pub mod try_page;
pub mod upload;
pub mod validation;
pub mod validations;
pub mod waivers;

use std::sync::Arc;

use crate::auth::Auth;
use crate::clock::Clock;
use crate::feeds::Feeds;
use crate::gate::Gate;
use crate::postgres::Database;
use crate::registry::Registry;
use crate::validations::Validations;

/// The dependencies that the pages read their data from.
pub struct Pages {
    pub database: Database,
    pub clock: Clock,
    pub auth: Arc<Auth>,
    pub registry: Arc<Registry>,
    pub gate: Arc<Gate>,
    pub feeds: Arc<Feeds>,
    pub validations: Arc<Validations>,
    pub public_url: String,
}

//! The HTTP API: thin handlers over the service.

mod access;
mod body;
mod catalogue;
mod contracts;
mod diffs;
mod encoded;
mod exports;
mod extract;
mod feeds;
mod inference;
mod layers;
mod lifecycle;
mod lines;
mod openapi;
mod operations;
mod partitions;
mod previews;
mod problem;
mod references;
mod replays;
mod reports;
mod rows;
mod run_query;
mod trend;
mod validations;
mod version_view;
mod versions;
mod waivers;
mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use access::Access;
pub use catalogue::{Catalogue, CheckSelection};
pub use contracts::{LintResult, Registered};
pub use openapi::document as openapi_document;
pub use problem::Problem;

use crate::service::Service;

type App = Arc<Service>;

/// Every route, with its part of the OpenAPI document.
fn api() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(openapi::base())
        .routes(routes!(contracts::register_contract, contracts::list_contracts))
        .routes(routes!(contracts::get_contract))
        .routes(routes!(versions::list_versions))
        .routes(routes!(versions::get_version))
        .routes(routes!(versions::get_version_source))
        .routes(routes!(exports::export_version))
        .routes(routes!(catalogue::list_version_checks))
        .routes(routes!(catalogue::list_checks))
        .routes(routes!(contracts::lint_contract))
        .routes(routes!(diffs::diff_contracts))
        .routes(routes!(diffs::diff_versions))
        .routes(routes!(lifecycle::change_status))
        .routes(routes!(lifecycle::list_events))
        .routes(routes!(lines::list_lines))
        .routes(routes!(lines::subscribe, lines::unsubscribe))
        .routes(routes!(lines::agree_to_retirement))
        .routes(routes!(replays::start_replay))
        .routes(routes!(replays::get_replay))
        .routes(routes!(replays::list_replayed_batches))
        .routes(routes!(replays::cancel_replay))
        .routes(routes!(inference::infer_contract))
        .routes(routes!(validations::validate_upload))
        .routes(routes!(validations::validate_url))
        .routes(routes!(reports::list_validations))
        .routes(routes!(reports::get_validation))
        .routes(routes!(rows::get_validation_rows))
        .routes(routes!(reports::cancel_validation))
        .routes(routes!(previews::preview_validation))
        .routes(routes!(rows::get_dead_letters))
        .routes(routes!(trend::get_trend))
        .routes(routes!(partitions::get_partition))
        .routes(routes!(partitions::decide))
        .routes(routes!(partitions::list_holds))
        .routes(routes!(waivers::add_waiver, waivers::list_waivers))
        .routes(routes!(waivers::approve_waiver))
        .routes(routes!(waivers::revoke_waiver))
        .routes(routes!(feeds::list_windows))
        .routes(routes!(feeds::get_field_history))
        .routes(routes!(feeds::get_alarms))
        .routes(routes!(feeds::get_values))
        .routes(routes!(references::list_references))
        .routes(routes!(references::put_reference, references::get_reference))
        .routes(routes!(references::list_reference_versions))
        .routes(routes!(webhooks::add_webhook, webhooks::list_webhooks))
        .routes(routes!(webhooks::get_webhook, webhooks::delete_webhook))
        .routes(routes!(webhooks::list_webhook_deliveries))
        .routes(routes!(webhooks::retry_webhook_delivery))
        .routes(routes!(operations::get_health))
        .routes(routes!(operations::get_readiness))
        .routes(routes!(operations::get_metrics))
}

pub fn router(service: App, access: Access) -> Router {
    let routes = Router::from(api())
        .merge(openapi::pages())
        .fallback(async || Problem::plain(StatusCode::NOT_FOUND, "there is no such route; /docs lists them"))
        .with_state(service.clone());
    layers::wrap(routes, service, access)
}

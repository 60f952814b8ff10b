//! The HTTP API: thin handlers over the service.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::service::Service;
use super::{openapi, operations};
use crate::alerts::routes as webhooks;
use crate::auth::guard::Need::{Everywhere, Here, Key, Somewhere};
use crate::auth::rights::Right::{Administer, Audit, Manage, Read, Submit, Subscribe, Values};
use crate::auth::{guard, middleware as access, routes as keys};
use crate::compliance::routes::{audit, erasure};
use crate::feeds::routes::{history as feeds, references};
use crate::gate::routes::{partitions, waivers};
use crate::http::{body, encoded, extract, layers, problem, queries};
use crate::pipelines::routes::{pipelines, runs as pipeline_runs, verifications};
use crate::registry::routes::{
    catalogue, contracts, diffs, exports, inference, lifecycle, lines, version_view, versions,
};
use crate::replays::routes as replays;
use crate::validations::routes::{previews, reports, rows, run_query, submission as validations, trend};

pub use super::openapi::document as openapi_document;
pub use crate::compliance::routes::audit::Checkpoint;
pub use crate::http::problem::Problem;
pub use crate::registry::routes::catalogue::{Catalogue, CheckSelection};
pub use crate::registry::routes::contracts::{LintResult, Registered};

pub type App = Arc<Service>;

/// A page of a list, under a name of its own in the OpenAPI document.
macro_rules! page_of {
    ($name:ident, $item:ty) => {
        #[derive(Debug, serde::Serialize, utoipa::ToSchema)]
        pub struct $name {
            items: Vec<$item>,
            /// The `cursor` for the next page; null on the last.
            next: Option<String>,
        }

        impl<T: Into<$item>> From<crate::http::page::Page<T>> for $name {
            fn from(page: crate::http::page::Page<T>) -> Self {
                Self { items: page.items.into_iter().map(Into::into).collect(), next: page.next }
            }
        }
    };
}
pub(crate) use page_of;

/// Every route, with what it asks of its caller and its part of the OpenAPI document.
pub fn api() -> OpenApiRouter<App> {
    let guarded = [
        (Somewhere(Manage), routes!(contracts::register_contract)),
        (Somewhere(Read), routes!(contracts::list_contracts)),
        (Here(&[Read]), routes!(contracts::get_contract)),
        (Here(&[Read]), routes!(versions::list_versions)),
        (Here(&[Read]), routes!(versions::get_version)),
        (Here(&[Read]), routes!(versions::get_version_source)),
        (Here(&[Read]), routes!(exports::export_version)),
        (Here(&[Read]), routes!(catalogue::list_version_checks)),
        (Key, routes!(catalogue::list_checks)),
        (Key, routes!(contracts::lint_contract)),
        (Key, routes!(diffs::diff_contracts)),
        (Here(&[Read]), routes!(diffs::diff_versions)),
        (Here(&[Manage]), routes!(lifecycle::change_status)),
        (Here(&[Read]), routes!(lifecycle::list_events)),
        (Here(&[Read]), routes!(lines::list_lines)),
        (Here(&[Subscribe]), routes!(lines::subscribe, lines::unsubscribe)),
        (Here(&[Subscribe]), routes!(lines::agree_to_retirement)),
        (Here(&[Manage]), routes!(replays::start_replay)),
        (Here(&[Read]), routes!(replays::get_replay)),
        (Here(&[Read]), routes!(replays::list_replayed_batches)),
        (Here(&[Manage]), routes!(replays::cancel_replay)),
        (Somewhere(Submit), routes!(inference::infer_contract)),
        (Here(&[Submit]), routes!(validations::validate_upload)),
        (Here(&[Submit]), routes!(validations::validate_url)),
        (Somewhere(Read), routes!(reports::list_validations)),
        (Here(&[Read]), routes!(reports::get_validation)),
        (Here(&[Read, Values]), routes!(rows::get_validation_rows)),
        (Here(&[Submit]), routes!(reports::cancel_validation)),
        (Somewhere(Submit), routes!(previews::preview_validation)),
        (Here(&[Read, Values]), routes!(rows::get_dead_letters)),
        (Here(&[Read]), routes!(trend::get_trend)),
        (Here(&[Read]), routes!(partitions::get_partition)),
        (Here(&[Manage]), routes!(partitions::decide)),
        (Somewhere(Read), routes!(partitions::list_holds)),
        (Here(&[Manage]), routes!(waivers::add_waiver)),
        (Here(&[Read]), routes!(waivers::list_waivers)),
        (Here(&[Manage]), routes!(waivers::approve_waiver)),
        (Here(&[Manage]), routes!(waivers::revoke_waiver)),
        (Here(&[Read]), routes!(feeds::list_windows)),
        (Here(&[Read]), routes!(feeds::get_field_history)),
        (Here(&[Read]), routes!(feeds::get_alarms)),
        (Here(&[Read, Values]), routes!(feeds::get_values)),
        (Somewhere(Read), routes!(references::list_references)),
        (Here(&[Manage]), routes!(references::put_reference)),
        (Here(&[Read]), routes!(references::get_reference)),
        (Here(&[Read]), routes!(references::list_reference_versions)),
        (Somewhere(Manage), routes!(webhooks::add_webhook, webhooks::list_webhooks)),
        (Here(&[Manage]), routes!(webhooks::get_webhook, webhooks::delete_webhook)),
        (Here(&[Manage]), routes!(webhooks::list_webhook_alerts)),
        (Here(&[Manage]), routes!(webhooks::retry_webhook_alert)),
        (Here(&[Submit]), routes!(verifications::verify_transformation)),
        (Here(&[Read]), routes!(verifications::list_verifications)),
        (Here(&[Read]), routes!(verifications::get_verification)),
        (Somewhere(Manage), routes!(pipelines::register_pipeline)),
        (Somewhere(Read), routes!(pipelines::list_pipelines)),
        (Here(&[Read]), routes!(pipelines::get_pipeline)),
        (Here(&[Submit]), routes!(pipeline_runs::run_pipeline)),
        (Here(&[Submit]), routes!(pipeline_runs::run_pipeline_on_urls)),
        (Here(&[Read]), routes!(pipeline_runs::list_pipeline_runs)),
        (Here(&[Read]), routes!(pipeline_runs::get_pipeline_run)),
        (Here(&[Submit]), routes!(pipeline_runs::submit_target)),
        (Here(&[Submit]), routes!(pipeline_runs::submit_target_url)),
        (Here(&[Read, Values]), routes!(pipeline_runs::get_pipeline_output)),
        (Everywhere(Administer), routes!(keys::add_key, keys::list_keys)),
        (Everywhere(Administer), routes!(keys::get_key, keys::revoke_key)),
        (Everywhere(Administer), routes!(keys::rotate_key)),
        (Somewhere(Audit), routes!(audit::list_audit_entries)),
        (Somewhere(Audit), routes!(audit::get_audit_checkpoint)),
        (Somewhere(Audit), routes!(audit::export_evidence)),
        (Here(&[Audit]), routes!(audit::rerun_validation)),
        (Somewhere(Manage), routes!(erasure::erase)),
        (Everywhere(Administer), routes!(erasure::place_legal_hold)),
        (Somewhere(Audit), routes!(erasure::list_legal_holds)),
        (Everywhere(Administer), routes!(erasure::lift_legal_hold)),
        (Everywhere(Read), routes!(operations::get_metrics)),
    ];
    let api = OpenApiRouter::with_openapi(openapi::base());
    let api = guarded.into_iter().fold(api, |api, (need, route)| api.routes(need.guard(route)));
    api.routes(routes!(operations::get_health)).routes(routes!(operations::get_readiness))
}

/// What is served to browsers beside the API.
pub struct Pages {
    pub routes: Router<App>,
    pub of_problem: ProblemPage,
}

/// Takes the address that was asked for.
pub type ProblemPage = fn(&Problem, &str) -> axum::response::Response;

pub fn router(service: App, pages: Pages) -> Router {
    let routes = Router::from(api())
        .merge(openapi::pages())
        .merge(pages.routes)
        .fallback(async || Problem::plain(StatusCode::NOT_FOUND, "there is no such route; /docs lists them"))
        .with_state(service.clone());
    layers::wrap(routes, service, pages.of_problem)
}

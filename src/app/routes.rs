//! The table of routes: each handler with the right that it needs.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::{Extension, Router};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{App, openapi, operations};
use crate::alerts::routes as webhooks;
use crate::auth::guard::Requirement::{Everywhere, Here, Key, Somewhere};
use crate::auth::middleware::{SIGN_IN, SIGN_IN_CALLBACK, SIGN_IN_WITH_ISSUER, identify_caller};
use crate::auth::ownership::OwnerLookups;
use crate::auth::rights::Right::{Administer, Audit, Manage, Read, Submit, Subscribe, Values};
use crate::auth::routes as keys;
use crate::compliance::routes::{audit, erasure};
use crate::feeds::routes::{history as feeds, references};
use crate::gate::routes::{partitions, waivers};
use crate::http::layers;
use crate::http::problem::Problem;
use crate::pipelines::routes::{pipelines, runs as pipeline_runs, verifications};
use crate::registry::routes::{catalogue, contracts, diffs, dry_runs, exports, inference, lifecycle, lines, versions};
use crate::replays::routes as replays;
use crate::ui;
use crate::validations::routes::{check_results, decisions, previews, reports, rows, submission as validations, trend};

/// Returns every API route, with the rights that it requires and its part of the OpenAPI document.
pub fn api() -> OpenApiRouter<App> {
    let guarded = [
        (Somewhere(Manage), routes!(contracts::register_contract)),
        (Somewhere(Manage), routes!(dry_runs::dry_run_registrations)),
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
        (Somewhere(Read), routes!(check_results::list_check_results)),
        (Here(&[Read]), routes!(reports::get_validation)),
        (Here(&[Read, Values]), routes!(rows::get_validation_rows)),
        (Here(&[Submit]), routes!(reports::cancel_validation)),
        (Somewhere(Submit), routes!(previews::preview_validation)),
        (Here(&[Read, Values]), routes!(rows::get_dead_letters)),
        (Here(&[Read]), routes!(trend::get_trend)),
        (Here(&[Read]), routes!(partitions::list_partitions)),
        (Here(&[Read]), routes!(partitions::get_partition)),
        (Here(&[Manage]), routes!(decisions::decide)),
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
        (Somewhere(Manage), routes!(erasure::get_erasure)),
        (Everywhere(Administer), routes!(erasure::place_legal_hold)),
        (Somewhere(Audit), routes!(erasure::list_legal_holds)),
        (Everywhere(Administer), routes!(erasure::lift_legal_hold)),
        (Everywhere(Read), routes!(operations::get_metrics)),
    ];
    let api = OpenApiRouter::with_openapi(openapi::base());
    let api = guarded.into_iter().fold(api, |api, (need, route)| api.routes(need.guard(route)));
    api.routes(routes!(operations::get_health)).routes(routes!(operations::get_readiness))
}

pub fn router(app: App) -> Router {
    let owner_lookups: OwnerLookups = Arc::new([
        app.alerts.owner_lookup(),
        app.validations.owner_lookup(),
        app.replays.owner_lookup(),
        app.pipelines.owner_lookup(),
        app.verifications.owner_lookup(),
    ]);
    let routes = Router::from(api())
        .merge(openapi::pages(&app.base_path))
        .merge(pages())
        .fallback(async || Problem::plain(StatusCode::NOT_FOUND, "there is no such route; /docs lists them"))
        .layer((from_fn_with_state(app.auth.clone(), identify_caller), Extension(owner_lookups)))
        .with_state(app.clone());
    let problem_page =
        Arc::new(move |problem: &Problem, wanted: &str| ui::page::problem_page(&app.pages, problem, wanted));
    app.base_path.wrap(layers::wrap(routes, app.metrics, problem_page))
}

/// Returns the routes of the web pages, which require the same rights as the API.
fn pages() -> Router<App> {
    let guarded = [
        ("/", Somewhere(Read), get(ui::feeds::show)),
        ("/contracts/{name}", Here(&[Read]), get(ui::contract::show)),
        ("/contracts/{name}/partitions", Here(&[Read]), get(ui::partitions::show)),
        ("/contracts/{name}/validations", Here(&[Submit]), post(ui::upload::deliver)),
        ("/contracts/{name}/waivers", Here(&[Manage]), post(ui::waivers::add)),
        ("/contracts/{name}/waivers/{id}", Here(&[Manage]), post(ui::waivers::change)),
        ("/check-results", Somewhere(Read), get(ui::check_results::show)),
        ("/references", Somewhere(Read), get(ui::references::show)),
        ("/references", Somewhere(Manage), post(ui::references::store)),
        ("/validations", Somewhere(Read), get(ui::validations::show)),
        ("/validations/{id}", Here(&[Read]), get(ui::validation::show)),
        ("/validations/{id}/report.html", Here(&[Read]), get(ui::validation::download)),
        ("/validations/{id}/decisions", Here(&[Manage]), post(ui::decisions::decide)),
        ("/holds", Somewhere(Read), get(ui::holds::show)),
        ("/try", Key, get(ui::try_page::show)),
        ("/try/draft", Somewhere(Submit), post(ui::try_page::draft)),
        ("/try/lint", Key, post(ui::try_page::lint)),
        ("/try/preview", Somewhere(Submit), post(ui::try_page::preview)),
        ("/try/register", Somewhere(Manage), post(ui::try_page::register)),
        ("/sign-out", Key, post(ui::session::sign_out)),
    ];
    let open = Router::new()
        .route(SIGN_IN, get(ui::session::show).post(ui::session::sign_in))
        .route(SIGN_IN_WITH_ISSUER, get(ui::session::go_to_issuer))
        .route(SIGN_IN_CALLBACK, get(ui::session::return_from_issuer));
    guarded.into_iter().fold(open, |router, (path, need, route)| router.route(path, need.around(route)))
}

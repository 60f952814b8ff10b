//! The OpenAPI document, and the pages that show it.

use axum::Router;
use sluice_contract::dialect::export::Target;
use sluice_contract::model::{Tag, TagMatch};
use sluice_engine::output::{RowFormat, RowKind};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, Response};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::App;
use crate::http::base_path::BasePath;
use crate::http::problem::{self, Problem};
use crate::http::schemas::operations;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Sluice",
        description = "Sluice validates batches against versioned data contracts, and stores the reports.\n\n\
            Errors are RFC 9457 problems. Lists are newest first, and are paged with `limit` and `cursor`. \
            Times are RFC 3339 in UTC.",
    ),
    tags(
        (name = "contracts", description = "The registry of contract versions"),
        (name = "lifecycle", description = "Drafts, deprecation, subscribers and replays"),
        (name = "validations", description = "Validating batches, and their reports"),
        (name = "gate", description = "Whether a partition may be loaded; holds and decisions"),
        (name = "feeds", description = "References, and what a feed's history tells"),
        (name = "webhooks", description = "Alerts and lineage events"),
        (name = "pipelines", description = "Contracts around a transformation"),
        (name = "access", description = "API keys"),
        (name = "audit", description = "The evidence log, erasure and legal holds"),
        (name = "operations", description = "Health and metrics"),
    ),
    components(schemas(Problem, RowFormat, RowKind, Tag, TagMatch, Target, crate::validations::routes::run_query::Lines, crate::runner::options::Engine, crate::alerts::payload::Alert, crate::compliance::log::bundle::Header)),
    security(("key" = []), ()),
)]
struct Base;

/// Returns the parts of the document that do not come from a route.
pub fn base() -> openapi::OpenApi {
    let mut base = Base::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    base.components.get_or_insert_default().add_security_scheme("key", bearer);
    base
}

/// Returns the complete OpenAPI document.
pub fn document() -> openapi::OpenApi {
    let mut document = super::routes::api().into_openapi();
    for operation in operations(&mut document.paths) {
        // These operations share their parameter type with validation by URL, but reject the ones listed here.
        let refused: &[_] = match operation.operation_id.as_deref() {
            Some("preview_validation") => &["engine", "lines", "shadow_version"],
            Some("validate_upload") => &["engine"],
            _ => &[],
        };
        if let Some(parameters) = &mut operation.parameters {
            parameters.retain(|parameter| !matches!(parameter, RefOr::T(it) if refused.contains(&it.name.as_str())));
        }
        let responses = &mut operation.responses.responses;
        let any_other = Response::new(
            "Another problem: a malformed request (400), no access (401, 403), too many requests (429), or a fault or outage (500, 503)",
        );
        responses.insert("default".to_owned(), any_other.into());
        // Handlers list only the statuses of their errors, because every error has the same body.
        for (_, response) in responses.iter_mut().filter(|(status, _)| !status.starts_with(['2', '3'])) {
            if let RefOr::T(response) = response {
                response.content.insert(
                    problem::MEDIA_TYPE.to_owned(),
                    Content::new(Some(Ref::from_schema_name("Problem"))).into(),
                );
            }
        }
    }
    document
}

/// Serves Swagger UI from assets in the binary, with its call to an external validator turned off.
pub fn pages(base_path: &BasePath) -> Router<App> {
    let mut document = document();
    document.servers = (!base_path.is_empty()).then(|| vec![openapi::Server::new(base_path.to_string())]);
    let config = Config::new([format!("{base_path}/openapi.json")]).validator_url("none");
    SwaggerUi::new("/docs").url("/openapi.json", document).config(config).into()
}

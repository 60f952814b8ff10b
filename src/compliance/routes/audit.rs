//! Handlers for the audit log, its exports, and reruns.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};

use crate::audit::{Entry, Kind};
use crate::auth::middleware::Authenticated;
use crate::auth::rights::Right;
use crate::compliance::Compliance;
use crate::compliance::evidence::{Bundle, FeedExportRequest};
use crate::compliance::rerun::Rerun;
use crate::compliance::store::log::AuditFilter;
use crate::http::extract::{IdPath, Path, Query};
use crate::http::page::{PageRequest, page_of};
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::BatchBytes;
use crate::registry::Registry;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// A contract's name.
    contract: Option<String>,
    kind: Option<Kind>,
    /// The id of what the entries are about, such as a validation.
    subject: Option<String>,
    /// The most items on a page.
    #[param(minimum = 1, maximum = 500, default = 50)]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

page_of!(AuditPage, Entry);

/// List the log's entries
#[utoipa::path(
    get, path = "/v1/audit", tag = "audit", params(AuditQuery),
    responses((status = 200, description = "Newest first", body = AuditPage)),
)]
pub async fn list_audit_entries(
    State(registry): State<Arc<Registry>>,
    State(compliance): State<Arc<Compliance>>,
    Authenticated(caller): Authenticated,
    Query(AuditQuery { contract, kind, subject, limit, cursor }): Query<AuditQuery>,
) -> Answer<Json<AuditPage>> {
    let filter =
        AuditFilter { kind, subject, contracts: registry.permitted_contracts(&caller, Right::Audit, contract).await? };
    Ok(Json(compliance.audit_entries(&filter, &PageRequest { limit, cursor }).await?.into()))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    /// A signed note with the log's size and root. Keep it where Sluice's operators cannot change it.
    pub checkpoint: String,
    /// The public key that signs, and then those that did before.
    pub keys: Vec<String>,
}

/// Get the latest checkpoint
#[utoipa::path(
    get, path = "/v1/audit/checkpoint", tag = "audit",
    responses((status = 200, description = "It covers all that was acknowledged before the request", body = Checkpoint)),
)]
pub async fn get_audit_checkpoint(State(compliance): State<Arc<Compliance>>) -> Answer<Json<Checkpoint>> {
    Ok(Json(Checkpoint { checkpoint: compliance.checkpoint().await?, keys: compliance.audit_keys().await? }))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// For one feed's evidence. Without it, the whole log is exported.
    contract: Option<String>,
    /// The feed's first day. By default, the first day that the log has for it.
    from: Option<NaiveDate>,
    /// Its last day. By default, today.
    to: Option<NaiveDate>,
    /// For a feed: the size of a checkpoint that you have kept, to get the proof that the log still includes it.
    extends: Option<u64>,
    /// If false, each stored document is replaced by its digest.
    #[param(default = true)]
    documents: Option<bool>,
}

/// Export evidence
///
/// The first line is an `EvidenceHeader`, and each other one an entry with what it vouches for. It holds no cell value.
/// `sluice audit verify` checks it offline. The whole log is for those who may audit every contract.
#[utoipa::path(
    get, path = "/v1/audit/export", tag = "audit", params(ExportQuery),
    responses(
        (status = 200, description = "The bundle", content((BatchBytes = "application/x-ndjson"))),
        (status = 404, description = "No such contract"),
    ),
)]
pub async fn export_evidence(
    State(compliance): State<Arc<Compliance>>,
    Authenticated(caller): Authenticated,
    Query(query): Query<ExportQuery>,
) -> Answer {
    caller.require(Right::Audit, query.contract.as_deref())?;
    let feed = match (query.contract, query.from, query.to, query.extends) {
        (Some(contract), from, to, extends) => Some(FeedExportRequest { contract, from, to, extends }),
        (None, None, None, None) => None,
        _ => return Err(Problem::invalid("`from`, `to` and `extends` are for one feed: give its `contract`")),
    };
    let Bundle { header, records } = compliance.evidence(feed, query.documents.unwrap_or(true)).await?;
    let lines = std::io::Cursor::new(format!("{}\n", serde_json::json!(header))).chain(records);
    let headers =
        [(CONTENT_TYPE, "application/x-ndjson"), (CONTENT_DISPOSITION, "attachment; filename=\"evidence.ndjson\"")];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(lines, 256 << 10))).into_response())
}

/// Validate a stored batch again
///
/// It is validated with the same references and history as then, and compared with its report. Nothing is stored.
#[utoipa::path(
    post, path = "/v1/validations/{id}/rerun", tag = "audit", params(IdPath),
    responses(
        (status = 200, description = "The comparison", body = Rerun),
        (status = 404, description = "No such validation"),
        (status = 409, description = "The validation has no verdict"),
        (status = 410, description = "The batch is no longer stored"),
    ),
)]
pub async fn rerun_validation(
    State(compliance): State<Arc<Compliance>>,
    Path(path): Path<IdPath>,
) -> Answer<Json<Rerun>> {
    Ok(Json(compliance.rerun(path.of("validation")?).await?))
}

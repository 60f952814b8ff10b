//! Handlers that download a validation's rows and dead letters.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::IntoResponse;
use serde::Deserialize;
use sluice_engine::output::{RowFormat, RowKind, Selection};
use tokio_util::io::ReaderStream;
use utoipa::IntoParams;

use crate::auth::middleware::Authenticated;
use crate::http::extract::{IdPath, Path, Query};
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::BatchBytes;
use crate::validations::Validations;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RowsQuery {
    /// By default the invalid ones.
    kind: Option<RowKind>,
    /// By default CSV.
    format: Option<RowFormat>,
    /// The id of a check or read error. The invalid rows are then those that fail it.
    check: Option<String>,
    /// Put an apostrophe before CSV cells that a spreadsheet would run. By default, in invalid rows only.
    escape_formulas: Option<bool>,
}

/// Get a validation's rows
///
/// Valid rows hold their columns' values. Invalid ones are as they were sent, with `_row`, `_line`,
/// `_object`, `_reasons` and `_raw`. Together they are the batch.
#[utoipa::path(
    get, path = "/v1/validations/{id}/rows", tag = "validations", params(IdPath, RowsQuery),
    responses(
        (status = 200, description = "The rows", content(
            (BatchBytes = "text/csv"), (BatchBytes = "application/x-ndjson"), (BatchBytes = "application/vnd.apache.parquet"),
        )),
        (status = 404, description = "No such validation or check"),
        (status = 409, description = "The validation has no verdict, or its batch is unreadable"),
        (status = 410, description = "The batch is no longer stored"),
        (status = 429, description = "Too much is waiting for a worker", headers(("Retry-After" = u32))),
    ),
)]
pub async fn get_validation_rows(
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    Query(query): Query<RowsQuery>,
) -> Answer {
    let (id, kind, format) =
        (path.of("validation")?, query.kind.unwrap_or(RowKind::Invalid), query.format.unwrap_or(RowFormat::Csv));
    let file = validations
        .download_rows(
            id,
            Selection { kind, format, check: query.check, escape_formulas: query.escape_formulas },
            &caller,
        )
        .await?;
    download(file.into_file(), &format!("{id}-{}", if kind == RowKind::Valid { "valid" } else { "invalid" }), format)
        .await
}

/// Get a validation's dead letters
///
/// Those in Sluice's own store. Each line has the record as it was sent, its row and reasons, and whose it is.
#[utoipa::path(
    get, path = "/v1/validations/{id}/dead-letters", tag = "gate", params(IdPath),
    responses(
        (status = 200, description = "The dead letters", content((BatchBytes = "application/x-ndjson"))),
        (status = 404, description = "No such validation, or it has none here"),
    ),
)]
pub async fn get_dead_letters(
    State(validations): State<Arc<Validations>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
) -> Answer {
    let id = path.of("validation")?;
    let letters = validations.download_dead_letters(id, &caller).await?;
    let file = std::fs::File::open(letters.path()).map_err(|error| Problem::internal(&error.to_string()))?;
    download(file, &format!("{id}-dead-letters"), RowFormat::Ndjson).await
}

/// Streams a file as an attachment.
pub async fn download(file: std::fs::File, name: &str, format: RowFormat) -> Answer {
    let (file, (extension, media_type)) = (tokio::fs::File::from_std(file), format.extension_and_media_type());
    let length = file.metadata().await.map_err(|error| Problem::internal(&error.to_string()))?.len();
    let headers = [
        (CONTENT_TYPE, media_type.to_owned()),
        (CONTENT_LENGTH, length.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.{extension}\"")),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))).into_response())
}

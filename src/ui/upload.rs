//! The form on a contract's page that delivers a batch.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Request, State};
use axum::response::Redirect;
use sluice_contract::model::{Scope, digest_of};
use uuid::Uuid;

use super::html;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{ContractPath, Path};
use crate::http::problem::{Answer, Problem};
use crate::runner::options::RunOptions;
use crate::validations::Validations;
use crate::validations::submission::{BatchRef, Submission};

/// A small batch has its report within this time. For a larger one, the validation's page shows the progress.
const WAIT: Duration = Duration::from_secs(2);

#[derive(Template)]
#[template(path = "parts/upload.html")]
pub struct UploadForm {
    pub contract: String,
    /// The version that the visitor chose. Otherwise the batch goes to the latest.
    pub version: Option<String>,
    /// It is empty if the contract has only one dataset.
    pub datasets: Vec<String>,
    pub dataset: String,
    /// A partition of this feed, if it has any. A batch must then name one, since otherwise it would deliver nothing.
    pub example_partition: Option<String>,
    /// It differs each time the form is shown, so that sending one form twice can be told from sending a file again.
    pub form_id: Uuid,
}

pub async fn deliver(
    State(validations): State<Arc<Validations>>,
    State(blobs): State<Arc<Blobs>>,
    Authenticated(caller): Authenticated,
    Path(ContractPath { name }): Path<ContractPath>,
    request: Request,
) -> Answer<Redirect> {
    let form = body::batch(&blobs, request, &["form_id", "version", "dataset", "partition", "file"]).await?;
    if form.upload.file_name.as_ref().is_none_or(String::is_empty) {
        return Err(Problem::invalid("choose a file first"));
    }
    let [form_id, version, dataset, partition] =
        ["form_id", "version", "dataset", "partition"].map(|it| form.field(it));
    let content = serde_json::json!([form_id, dataset, partition, form.upload.info().digest, form.upload.label]);
    let submission = Submission {
        contract: name,
        version,
        all_lines: false,
        shadow: None,
        options: RunOptions { partition, scope: Scope { dataset, ..Scope::default() }, ..RunOptions::default() },
        caller,
        idempotency_key: form_id.map(|_| digest_of(content.to_string().as_bytes())),
        wait: WAIT,
    };
    let admission = validations.admit(submission, None).await?;
    let submitted = validations.submit(admission, BatchRef::Upload(form.upload), None).await?;
    Ok(Redirect::to(&format!("/validations/{}", submitted.report.summary.id)))
}

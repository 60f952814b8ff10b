//! Handlers for pipeline runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::IntoResponse;
use serde::Deserialize;
use sluice_contract::report::pipeline::{PipelineRun, RunState};
use sluice_engine::output::RowFormat;
use utoipa::{IntoParams, IntoResponses, ToSchema};
use uuid::Uuid;

use super::pipelines::PipelinePath;
use crate::auth::middleware::Authenticated;
use crate::blob::Blobs;
use crate::http::body;
use crate::http::extract::{IdPath, PageQuery, Path, Query};
use crate::http::page::page_of;
use crate::http::problem::{Answer, Problem};
use crate::http::schemas::{BatchBytes, SampleForm, SidesForm};
use crate::http::wait::{self, WaitQuery};
use crate::parameters::optional_time;
use crate::pipelines::Pipelines;
use crate::pipelines::runs::RunRequest;
use crate::runner::options::{RunOptions, add_context};
use crate::validations::routes::rows;
use crate::validations::submission::BatchRef;

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StartQuery {
    /// Makes each side's batch a delivery.
    partition: Option<String>,
    /// The moment at which freshness and `now()` are evaluated.
    #[param(value_type = Option<String>, format = DateTime)]
    as_of: Option<String>,
    /// Notes to copy into the run and its reports: `key=value`, or a JSON object.
    #[serde(default)]
    #[param(required = false)]
    context: Vec<String>,
    /// A prefix that the operator allows. The output is written there as Parquet, if the target passes.
    output: Option<String>,
    /// Answer 2xx only if the run has passed, or its sources have and it waits for its target.
    #[param(default = false)]
    enforce: Option<bool>,
    /// Seconds to wait before answering 202.
    #[param(default = 30, minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TargetQuery {
    /// Answer 2xx only if the run has passed.
    #[param(default = false)]
    enforce: Option<bool>,
    /// Seconds to wait before answering 202.
    #[param(default = 30, minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "only describes the answers")]
enum Answers {
    /// The run, which has ended or waits for its target
    #[response(status = 201, headers(("Location" = String)))]
    Done(PipelineRun),
    /// Accepted and stored, but not done within `wait`
    #[response(status = 202, headers(("Location" = String)))]
    Pending(PipelineRun),
    /// No such pipeline or run
    #[response(status = 404)]
    NotFound,
    /// With `enforce`, a stage failed; see `run`
    #[response(status = 422)]
    Violated,
    /// With `enforce`, it was not done within `wait`
    #[response(status = 504)]
    NoVerdict,
}

/// Waits for the run, and builds the HTTP response for its state.
async fn answer(pipelines: &Arc<Pipelines>, id: Uuid, wait: Duration, enforce: Option<bool>) -> Answer {
    let (run, enforce) = (pipelines.await_run(id, wait).await?, enforce.unwrap_or(false));
    let location = [(LOCATION, format!("/v1/pipeline-runs/{id}"))];
    let (status, name) = match run.state {
        RunState::Running if enforce => (StatusCode::GATEWAY_TIMEOUT, "no-verdict-yet"),
        RunState::Running => return Ok((StatusCode::ACCEPTED, location, Json(run)).into_response()),
        RunState::Errored => (StatusCode::INTERNAL_SERVER_ERROR, "validation-errored"),
        _ if enforce && (!run.is_tolerated() || !run.skipped.is_empty()) => {
            (StatusCode::UNPROCESSABLE_ENTITY, "contract-violated")
        }
        _ => return Ok((StatusCode::CREATED, location, Json(run)).into_response()),
    };
    let problem = Problem::new(
        status,
        name,
        if run.reasons.is_empty() {
            "the run has not ended; poll the URL in the Location header".to_owned()
        } else {
            run.reasons.join("; ")
        },
    );
    Ok((location, Box::new(Problem { run: Some(run.into()), ..*problem })).into_response())
}

impl StartQuery {
    async fn start(
        self,
        pipelines: &Arc<Pipelines>,
        name: &str,
        batches: Vec<(Option<String>, BatchRef)>,
        Authenticated(caller): Authenticated,
    ) -> Answer {
        let wait = wait::wait(self.wait.unwrap_or(wait::DEFAULT_WAIT_SECONDS))?;
        let mut options = RunOptions {
            partition: self.partition,
            as_of: optional_time("as_of", self.as_of.as_deref())?,
            ..RunOptions::default()
        };
        self.context.iter().try_for_each(|text| add_context(&mut options.context, text))?;
        let id = pipelines.start_run(name, RunRequest { batches, options, output_prefix: self.output }, caller).await?;
        answer(pipelines, id, wait, self.enforce).await
    }
}

impl TargetQuery {
    async fn submit(
        self,
        pipelines: &Arc<Pipelines>,
        id: Uuid,
        batch: BatchRef,
        Authenticated(caller): Authenticated,
    ) -> Answer {
        let wait = wait::wait(self.wait.unwrap_or(wait::DEFAULT_WAIT_SECONDS))?;
        pipelines.submit_target(id, batch, caller).await?;
        answer(pipelines, id, wait, self.enforce).await
    }
}

/// Run a pipeline on uploads
///
/// The body is the only source's batch, or a form with a part under each source's name. Without a transform, the
/// form may have the `target` too. It also needs `submit` on each of the pipeline's contracts.
#[utoipa::path(
    post, path = "/v1/pipelines/{name}/runs", tag = "pipelines", params(PipelinePath, StartQuery),
    request_body(content((BatchBytes = "application/octet-stream"), (SidesForm = "multipart/form-data"))),
    responses(Answers),
)]
pub async fn run_pipeline(
    State(pipelines): State<Arc<Pipelines>>,
    State(blobs): State<Arc<Blobs>>,
    caller: Authenticated,
    Path(path): Path<PipelinePath>,
    Query(query): Query<StartQuery>,
    request: Request,
) -> Answer {
    let sides = pipelines.pipeline_version(&path.name, None).await?.0.sides;
    let uploads =
        body::batches(&blobs, request, &sides.iter().map(|side| side.name.as_str()).collect::<Vec<_>>()).await?;
    query
        .start(
            &pipelines,
            &path.name,
            uploads.into_iter().map(|(name, upload)| (name, BatchRef::Upload(upload))).collect(),
            caller,
        )
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SideUrls {
    /// By the name of each side.
    #[schema(example = json!({"source": "s3://feeds/orders/2026-03-31.csv"}))]
    urls: BTreeMap<String, String>,
}

/// Run a pipeline on URLs
#[utoipa::path(
    post, path = "/v1/pipelines/{name}/runs/from-url", tag = "pipelines", params(PipelinePath, StartQuery),
    request_body = SideUrls, responses(Answers),
)]
pub async fn run_pipeline_on_urls(
    State(pipelines): State<Arc<Pipelines>>,
    State(blobs): State<Arc<Blobs>>,
    caller: Authenticated,
    Path(path): Path<PipelinePath>,
    Query(query): Query<StartQuery>,
    request: Request,
) -> Answer {
    let SideUrls { urls } = body::sensitive_json(&blobs, request, "`urls`, an object of them by side").await?;
    query
        .start(
            &pipelines,
            &path.name,
            urls.into_iter().map(|(name, url)| (Some(name), BatchRef::Url(url))).collect(),
            caller,
        )
        .await
}

/// Send a waiting run its target
#[utoipa::path(
    post, path = "/v1/pipeline-runs/{id}/target", tag = "pipelines", params(IdPath, TargetQuery),
    request_body(content((BatchBytes = "application/octet-stream"), (SampleForm = "multipart/form-data"))),
    responses(Answers, (status = 409, description = "The run is not waiting")),
)]
pub async fn submit_target(
    State(pipelines): State<Arc<Pipelines>>,
    State(blobs): State<Arc<Blobs>>,
    caller: Authenticated,
    Path(path): Path<IdPath>,
    Query(query): Query<TargetQuery>,
    request: Request,
) -> Answer {
    let upload = body::batch(&blobs, request, &["file"]).await?.upload;
    query.submit(&pipelines, path.of("pipeline run")?, BatchRef::Upload(upload), caller).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetUrl {
    #[schema(example = "s3://lake/orders/2026-03-31.parquet")]
    url: String,
}

/// Name a waiting run's target
#[utoipa::path(
    post, path = "/v1/pipeline-runs/{id}/target/from-url", tag = "pipelines", params(IdPath, TargetQuery),
    request_body = TargetUrl, responses(Answers, (status = 409, description = "The run is not waiting")),
)]
pub async fn submit_target_url(
    State(pipelines): State<Arc<Pipelines>>,
    State(blobs): State<Arc<Blobs>>,
    caller: Authenticated,
    Path(path): Path<IdPath>,
    Query(query): Query<TargetQuery>,
    request: Request,
) -> Answer {
    let TargetUrl { url } = body::sensitive_json(&blobs, request, "`url`").await?;
    query.submit(&pipelines, path.of("pipeline run")?, BatchRef::Url(url), caller).await
}

page_of!(PipelineRunPage, PipelineRun);

/// List a pipeline's runs
#[utoipa::path(
    get, path = "/v1/pipelines/{name}/runs", tag = "pipelines", params(PipelinePath, PageQuery),
    responses((status = 200, description = "Newest first", body = PipelineRunPage), (status = 404, description = "No such pipeline")),
)]
pub async fn list_pipeline_runs(
    State(pipelines): State<Arc<Pipelines>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<PipelinePath>,
    Query(page): Query<PageQuery>,
) -> Answer<Json<PipelineRunPage>> {
    Ok(Json(pipelines.list_runs(&path.name, &caller, &page.into()).await?.into()))
}

/// Get a pipeline's run
#[utoipa::path(
    get, path = "/v1/pipeline-runs/{id}", tag = "pipelines", params(IdPath, WaitQuery),
    responses((status = 200, description = "The run, as far as it has got", body = PipelineRun), (status = 404, description = "No such run")),
)]
pub async fn get_pipeline_run(
    State(pipelines): State<Arc<Pipelines>>,
    Path(path): Path<IdPath>,
    Query(query): Query<WaitQuery>,
) -> Answer<Json<PipelineRun>> {
    Ok(Json(pipelines.await_run(path.of("pipeline run")?, query.length()?).await?))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OutputQuery {
    /// By default Parquet.
    format: Option<RowFormat>,
}

/// Get a run's output
#[utoipa::path(
    get, path = "/v1/pipeline-runs/{id}/output", tag = "pipelines", params(IdPath, OutputQuery),
    responses(
        (status = 200, description = "The rows that the target hands on", content(
            (BatchBytes = "application/vnd.apache.parquet"), (BatchBytes = "text/csv"), (BatchBytes = "application/x-ndjson"),
        )),
        (status = 404, description = "No such run"),
        (status = 409, description = "Its target has not passed"),
        (status = 410, description = "The target's batch is no longer stored"),
    ),
)]
pub async fn get_pipeline_output(
    State(pipelines): State<Arc<Pipelines>>,
    Authenticated(caller): Authenticated,
    Path(path): Path<IdPath>,
    Query(query): Query<OutputQuery>,
) -> Answer {
    let (id, format) = (path.of("pipeline run")?, query.format.unwrap_or(RowFormat::Parquet));
    rows::download(pipelines.download_output(id, format, &caller).await?.into_file(), &id.to_string(), format).await
}

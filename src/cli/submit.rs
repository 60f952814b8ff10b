//! `sluice submit`.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method, RequestBuilder};
use tokio::time::Instant;
use tokio_util::io::ReaderStream;

use super::client::{self, Client, ServerArgs};
use super::exit::{Exit, Failure, Outcome};

use super::run_args::{Bar, RunArgs};

use crate::http::segment;
use crate::render::diagnostics;
use crate::report::Report;
use crate::service::run::RunOptions;

/// How long the server may be away, say for a restart, before the wait is given up.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct SubmitArgs {
    /// The contract's name
    name: String,
    /// A file to upload, - for standard input, or a URL for the server to read
    #[arg(value_name = "BATCH_OR_URL")]
    batch: String,
    /// An exact version, or a line such as 1 or 1.2 [default: latest]
    #[arg(long)]
    version: Option<String>,
    /// Submitting again with the same key gives the first run's report
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn run(arguments: SubmitArgs) -> Outcome {
    let client = Client::new(arguments.server)?;
    let steps = arguments.run.read_steps()?;
    let route = format!("/v1/contracts/{}/validations", segment(&arguments.name));
    let mut request = if arguments.batch.contains("://") {
        client
            .request(Method::POST, &format!("{route}/from-url"))
            .json(&serde_json::json!({"url": arguments.batch, "steps": steps}))
    } else {
        let form = Form::new().part("file", file_part(Path::new(&arguments.batch)).await?);
        client
            .request(Method::POST, &route)
            .multipart(steps.into_iter().fold(form, |form, steps| form.text("steps", steps)))
    };
    request = with_options(request, &arguments.run.options()?)
        .query(&[("version", arguments.version.as_deref()), ("wait", Some("1"))]);
    if let Some(key) = &arguments.idempotency_key {
        request = request.header("idempotency-key", key);
    }

    let report = match client.send(request).await? {
        Ok(response) => client::body(response).await?,
        Err(mut problem) => match problem.report.take() {
            Some(report) => *report,
            None => {
                let file = arguments.run.steps.unwrap_or_default();
                anstream::eprint!(
                    "{}",
                    diagnostics::text(&file.display().to_string(), &problem.errors, &problem.warnings)
                );
                return Err(problem.into());
            }
        },
    };
    let report = follow(&client, report).await?;
    anstream::eprintln!("stored as /v1/validations/{}", report.summary.id);
    arguments.run.conclude(&report)
}

async fn file_part(path: &Path) -> Result<Part, Failure> {
    let opened = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let file = tokio::fs::File::open(opened).await.map_err(|error| Failure::cannot_read(path, &error))?;
    if file.metadata().await?.is_dir() {
        return Err(Failure::cannot_read(path, &std::io::ErrorKind::IsADirectory.into()));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Part::stream(Body::wrap_stream(ReaderStream::with_capacity(file, 256 << 10))).file_name(name))
}

fn with_options(request: RequestBuilder, options: &RunOptions) -> RequestBuilder {
    let request = request
        .query(&[("partition", &options.partition), ("dataset", &options.scope.dataset)])
        .query(&[("coerce", options.scope.coerce)])
        .query(&[("samples", options.samples)])
        .query(&[("as_of", options.as_of)])
        .query(&[("context", serde_json::json!(options.context).to_string())]);
    let Some(filter) = &options.scope.tag_filter else { return request };
    filter.tags.iter().fold(request.query(&[("tag_match", filter.tag_match)]), |request, tag| {
        request.query(&[("tag", tag.to_string())])
    })
}

/// Asks until the validation has ended. The job is durable, so an outage is waited out.
async fn follow(client: &Client, mut report: Report) -> Result<Report, Failure> {
    let (bar, route) = (Bar::new(), format!("/v1/validations/{}", report.summary.id));
    let mut last_heard = Instant::now();
    while !report.summary.state.is_final() {
        bar.show(report.summary.progress.unwrap_or_default());
        let request = client.request(Method::GET, &route).query(&[("wait", 0.5)]).timeout(OUTAGE_PATIENCE);
        match async { client::body(client.send(request).await??).await }.await {
            Ok(newer) => (report, last_heard) = (newer, Instant::now()),
            Err(Failure { exit: Exit::Fault, .. }) if last_heard.elapsed() < OUTAGE_PATIENCE => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            Err(failure) => {
                return Err(Failure::new(failure.exit, format!("{}; the report will be at {route}", failure.message)));
            }
        }
    }
    Ok(report)
}

//! `sluice submit`: sends a batch to a server, and waits for its report.

use std::path::Path;

use clap::Args;
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method, RequestBuilder};
use sluice_contract::report::text::printable;
use sluice_contract::report::{Report, segment};
use tokio_util::io::ReaderStream;

use crate::cli::contract_file::parse_enum;
use crate::cli::render::diagnostics;
use crate::cli::run_args::{Bar, RunArgs};
use crate::client::{self, Client, ServerArgs};
use crate::exit::{Failure, Outcome};
use crate::runner::options::{Engine, RunOptions};

#[derive(Args)]
pub struct SubmitArgs {
    /// The contract's name
    name: String,
    /// A file to upload, - for standard input, or a URL for the server to read
    #[arg(value_name = "BATCH_OR_URL")]
    batch: String,
    /// An exact version, or a version prefix such as 1 or 1.2 [default: latest]
    #[arg(long)]
    version: Option<String>,
    /// Also validate the batch against every other live major version; the exit status is that of the worst result
    #[arg(long)]
    all_lines: bool,
    /// local, or spark to validate a table (table:NAME) or Parquet files in place [default: local]
    #[arg(long, value_parser = parse_enum::<Engine>)]
    engine: Option<Engine>,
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
    let mut request = if arguments.batch.contains("://") || arguments.engine == Some(Engine::Spark) {
        client
            .request(Method::POST, &format!("{route}/from-url"))
            .json(&serde_json::json!({"url": arguments.batch, "steps": steps}))
    } else {
        let form = Form::new().part("file", file_part(Path::new(&arguments.batch)).await?);
        client
            .request(Method::POST, &route)
            .multipart(steps.into_iter().fold(form, |form, steps| form.text("steps", steps)))
    };
    request = with_options(request, &arguments.run.options()?).query(&[
        ("version", arguments.version.as_deref()),
        ("lines", arguments.all_lines.then_some("all")),
        ("wait", Some("1")),
    ]);
    request = request.query(&[("engine", arguments.engine)]);
    if let Some(key) = &arguments.idempotency_key {
        request = request.header("idempotency-key", key);
    }

    let report = match client.send(request).await? {
        Ok(response) => {
            if let Some(sunset) = response.headers().get("sunset").and_then(|time| time.to_str().ok()) {
                anstream::eprintln!("warning: this version is deprecated, and its sunset is {}", printable(sunset));
            }
            client::body(response).await?
        }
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
    arguments.run.output.print(&report)
}

pub async fn file_part(path: &Path) -> Result<Part, Failure> {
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
        .query(&options.scope.switches)
        .query(&options.selection)
        .query(&[("backfill", options.backfill.then_some(true))])
        .query(&[("samples", options.samples)])
        .query(&[("as_of", options.as_of)])
        .query(&[("context", serde_json::json!(options.context).to_string())]);
    let Some(filter) = &options.scope.tag_filter else { return request };
    filter.tags.iter().fold(request.query(&[("tag_match", filter.tag_match)]), |request, tag| {
        request.query(&[("tag", tag.to_string())])
    })
}

/// Polls the server until the report is complete, and shows its progress.
pub async fn follow(client: &Client, report: Report) -> Result<Report, Failure> {
    let (bar, route) = (Bar::new(), format!("/v1/validations/{}", report.summary.id));
    let has_ended = |report: &Report| {
        bar.show(report.lines().find_map(|line| line.progress).unwrap_or_default());
        report.is_complete()
    };
    client.follow(&route, report, has_ended).await
}

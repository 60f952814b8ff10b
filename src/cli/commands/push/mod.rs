//! `sluice push`: registers contracts with a server.

mod files;

use std::path::PathBuf;

use clap::Args;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use sluice_contract::dialect::Identity;
use sluice_contract::report::text::printable;

use crate::cli::contract_file::DialectArg;
use crate::cli::render::{changes, diagnostics};
use crate::cli::{print, print_json};
use crate::client::{self, Client, ServerArgs};
use crate::exit::{Exit, Failure, Outcome};
use crate::registry::routes::dry_runs::{DryRun, RegistrationOutcome};
use files::ContractFile;

#[derive(Args)]
#[command(after_help = "Of several contracts, none is registered if the server would refuse one.")]
pub struct PushArgs {
    /// Contracts in YAML or JSON, or folders of them
    #[arg(required = true, value_name = "FILE_OR_FOLDER")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Show what the server would answer, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(Args)]
struct Options {
    /// The name, for a single contract that states none [default: for several, their files' names]
    #[arg(long)]
    name: Option<String>,
    /// The version, for contracts that state none
    #[arg(long)]
    version: Option<String>,
    /// Register them as drafts, which are never the latest version
    #[arg(long)]
    draft: bool,
    /// Register them as drafts that also validate each batch submitted to their contract
    #[arg(long)]
    shadow: bool,
    #[command(flatten)]
    dialect: DialectArg,
}

#[derive(Serialize)]
struct FileOutcome {
    file: String,
    #[serde(flatten)]
    outcome: RegistrationOutcome,
}

struct Pusher {
    client: Client,
    options: Options,
}

pub async fn run(PushArgs { paths, options, dry_run, json, server }: PushArgs) -> Outcome {
    let is_single = matches!(&paths[..], [only] if !only.is_dir());
    if !is_single && options.name.is_some() {
        return Err(Failure::usage_error("--name is for a single file"));
    }
    let (name, version) = (options.name.as_deref(), options.version.as_deref());
    let identity = Identity { dialect: options.dialect.dialect, name, version, fallback_name: None };
    let contracts = files::in_order(&paths, identity, !is_single)?;
    let pusher = Pusher { client: Client::new(server)?, options };
    if is_single {
        return show_single(pusher.register(&contracts[0][0], dry_run).await?, json);
    }

    let mut outcomes = Vec::new();
    for versions in &contracts {
        outcomes.extend(pusher.try_versions(versions).await?);
    }
    let is_tried_only = dry_run || outcomes.iter().any(FileOutcome::is_refused);
    if !is_tried_only {
        outcomes.clear();
        for file in contracts.iter().flatten() {
            let interrupted = |failure: Failure| Failure {
                message: format!("{}; push again to register the rest", failure.message),
                ..failure
            };
            // Someone else may have registered a version since the dry run.
            if outcomes.push_mut(pusher.register(file, false).await.map_err(interrupted)?).is_refused() {
                break;
            }
        }
    }
    show_several(&outcomes, is_tried_only, json)
}

impl Pusher {
    fn request(&self, route: &str, name: Option<&String>) -> RequestBuilder {
        let Options { version, draft, shadow, dialect, .. } = &self.options;
        self.client
            .request(Method::POST, route)
            .query(&[("name", name), ("version", version.as_ref())])
            .query(&[("dialect", dialect.dialect)])
            .query(&[("status", draft.then_some("draft"))])
            .query(&[("shadow", shadow)])
    }

    async fn register(&self, file: &ContractFile, dry_run: bool) -> Result<FileOutcome, Failure> {
        let request = self.request("/v1/contracts", file.given_name.as_ref()).query(&[("dry_run", dry_run)]);
        let outcome = match self.client.send(request.body(file.source.clone())).await? {
            Ok(response) => RegistrationOutcome { registered: Some(client::body(response).await?), problem: None },
            Err(problem) => RegistrationOutcome { registered: None, problem: Some(problem) },
        };
        Ok(FileOutcome::of(file, outcome))
    }

    /// Asks what registering the versions of one contract in turn would do.
    async fn try_versions(&self, versions: &[ContractFile]) -> Result<Vec<FileOutcome>, Failure> {
        let parts = versions.iter().map(|file| Part::bytes(file.source.clone()));
        let form = parts.fold(Form::new(), |form, part| form.part("contract", part));
        let request = self.request("/v1/dry-runs", versions.iter().find_map(|file| file.given_name.as_ref()));
        let in_file = |failure: Failure| match failure.exit {
            Exit::Fault => failure,
            _ => Failure { message: format!("{}: {}", versions[0].path.display(), failure.message), ..failure },
        };
        let answer: DryRun = self.client.ask(request.multipart(form)).await.map_err(in_file)?;
        Ok(versions.iter().zip(answer.items).map(|(file, outcome)| FileOutcome::of(file, outcome)).collect())
    }
}

impl FileOutcome {
    fn of(file: &ContractFile, outcome: RegistrationOutcome) -> Self {
        Self { file: file.path.display().to_string(), outcome }
    }

    fn is_refused(&self) -> bool {
        self.outcome.problem.is_some()
    }

    fn print_diagnostics(&self) {
        if let Some(problem) = &self.outcome.problem {
            anstream::eprint!("{}", diagnostics::text(&self.file, &problem.errors, &problem.warnings));
            anstream::eprint!("{}", changes::changes(&problem.changes));
        }
        if let Some(registered) = &self.outcome.registered {
            anstream::eprint!("{}", diagnostics::text(&self.file, &[], &registered.warnings));
        }
    }

    /// Prints the version and its changes, unless the file was refused.
    fn print_version(&self) -> Result<(), Failure> {
        let Some(registered) = &self.outcome.registered else { return Ok(()) };
        let (outcome, changes) = match (registered.is_new, registered.dry_run) {
            (true, true) => ("would be registered", &registered.changes[..]),
            (true, false) => ("registered", &registered.changes[..]),
            (false, _) => ("already registered", &[][..]),
        };
        let (summary, status) = (&registered.version.summary, registered.version.standing.status);
        let headline = format!("{outcome}: {} {} ({status}, {})", summary.name, summary.version, summary.digest);
        print(&format!("{}\n{}", printable(&headline), changes::changes(changes)))
    }
}

fn show_single(single: FileOutcome, as_json: bool) -> Outcome {
    single.print_diagnostics();
    match (&single.outcome.problem, as_json) {
        (Some(problem), true) => print_json(problem),
        (None, true) => print_json(&single.outcome.registered),
        (_, false) => single.print_version(),
    }?;
    single.outcome.problem.map_or(Ok(Exit::Success), |problem| Err(problem.into()))
}

fn show_several(outcomes: &[FileOutcome], is_tried_only: bool, as_json: bool) -> Outcome {
    for one in outcomes {
        if let Some(problem) = &one.outcome.problem {
            anstream::eprintln!("refused: {}", printable(&format!("{}: {}", one.file, problem.detail)));
        }
        one.print_diagnostics();
        if !as_json {
            one.print_version()?;
        }
    }
    if as_json {
        print_json(&serde_json::json!({"items": outcomes}))?;
    }
    let refused: Vec<_> = outcomes.iter().filter_map(|one| one.outcome.problem.as_ref()).collect();
    let Some(first) = refused.first() else { return Ok(Exit::Success) };
    let message = match is_tried_only {
        true => {
            format!("the registry refuses {} of the {} files, and none was registered", refused.len(), outcomes.len())
        }
        false => "a file was refused after its dry run, and those after it were not registered".to_owned(),
    };
    Err(Failure::new(Failure::from((*first).clone()).exit, message))
}

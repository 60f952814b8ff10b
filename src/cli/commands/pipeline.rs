//! `sluice pipeline`: runs a pipeline on local files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use clap::Args;
use serde::Serialize;
use sluice_contract::dialect::read_pipeline;
use sluice_contract::model::Contract;
use sluice_contract::model::gate::OnError;
use sluice_contract::model::pipeline::{Pipeline, Side, TARGET};
use sluice_contract::model::versions::version;
use sluice_contract::report::pipeline::{Output, PipelineRun};
use sluice_contract::report::{self, Report, Verdict, segment};
use sluice_engine::Settings;
use tempfile::NamedTempFile;

use crate::blob::spool::size_and_digest;
use crate::cli::contract_file::{DialectArg, require_usable};
use crate::cli::limits::AllLimits;
use crate::cli::local::{LocalRun, user_name, with_progress};
use crate::cli::references::ReferenceArgs;
use crate::cli::render::{terminal, transformations};
use crate::cli::row_files::{PendingFiles, RowArgs};
use crate::cli::{print, print_json, read_file};
use crate::exit::{Exit, Failure, Outcome};
use crate::parameters::parse_time;
use crate::pipelines::dry_run::DryRun;
use crate::pipelines::runs::{assign_batches, options_of};
use crate::runner::plan::prepare;
use crate::runner::task::Task;
use crate::runner::transform::{Source, TransformTask};

#[derive(Args)]
pub struct PipelineArgs {
    /// The pipeline's file
    pipeline: PathBuf,
    /// The only source's file, or NAME=FILE for each source. Without a transform, also target=FILE
    #[arg(required = true, value_name = "BATCH")]
    batches: Vec<String>,
    /// The file of a contract that the pipeline refers to by name; may be repeated
    #[arg(long = "contract", value_name = "FILE")]
    contracts: Vec<PathBuf>,
    /// Where the output goes if the target passes: a .parquet, .csv or .ndjson file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The folder for the quarantined rows of each source and the target
    #[arg(long, value_name = "DIR")]
    dead_letters: Option<PathBuf>,
    /// The partition to record in the reports
    #[arg(long, value_name = "KEY")]
    partition: Option<String>,
    /// The time at which freshness and now() are evaluated [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    as_of: Option<DateTime<Utc>>,
    /// Print the run as JSON, with its reports
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    references: ReferenceArgs,
    #[command(flatten)]
    limits: AllLimits,
}

#[derive(Serialize)]
struct Progress {
    #[serde(flatten)]
    run: PipelineRun,
    reports: Vec<Report>,
    /// The input files, which no output may overwrite.
    #[serde(skip)]
    inputs: Vec<PathBuf>,
}

pub fn run(arguments: &PipelineArgs) -> Outcome {
    let limits = arguments.limits.limits();
    let linted = read_pipeline(&read_file(&arguments.pipeline)?, None, &limits);
    let pipeline = require_usable(&arguments.pipeline, "pipeline", linted, arguments.json)?;
    let contracts = arguments.contracts_of(&pipeline)?;
    let named = |text: &String| match text
        .split_once('=')
        .filter(|(name, _)| pipeline.sides().any(|side| side.name == *name))
    {
        Some((name, file)) => (Some(name.to_owned()), PathBuf::from(file)),
        None => (None, text.into()),
    };
    let (files, given_target) = assign_batches(&pipeline, arguments.batches.iter().map(named).collect())?;
    if pipeline.target.is_some() && pipeline.transform.is_none() && given_target.is_none() {
        return Err(Failure::usage_error("the pipeline has no transform, so give its result too, as target=FILE"));
    }
    let run = PipelineRun::new(&pipeline, &contracts, (crate::clock::now(), &user_name()));
    let run =
        PipelineRun { partition: arguments.partition.clone(), as_of: arguments.as_of.unwrap_or(run.as_of), ..run };
    let settings = Settings { limits, ..Settings::at(run.as_of) };
    let dry_run = DryRun { pipeline: pipeline.clone(), contracts: contracts.clone(), settings };
    if let Some(problem) = with_progress(|control| dry_run.run(control))? {
        return Err(Failure::usage_error(problem));
    }

    let inputs =
        files.iter().chain(&given_target).chain(&arguments.contracts).chain([&arguments.pipeline]).cloned().collect();
    let (mut progress, mut validated) = (Progress { run, reports: Vec::new(), inputs }, Vec::new());
    for ((side, contract), file) in pipeline.sources.iter().zip(&contracts).zip(&files) {
        validated.push(arguments.validate(&pipeline, side, contract, file, &mut progress)?.0);
    }
    if let Some((side, contract)) =
        pipeline.target.as_ref().zip(contracts.last()).filter(|_| progress.run.goes_on(&pipeline))
    {
        let transformed = NamedTempFile::with_prefix("transform-")?;
        if let Some(query) = &pipeline.transform {
            let source = |(side, run): (&Side, &LocalRun)| Source::new(&side.name, run.to_run());
            let (sources, dataset) = (
                pipeline.sources.iter().zip(&validated).map(source).collect::<Result<_, _>>()?,
                contract.dataset(side.dataset.as_deref())?,
            );
            progress.run.record_transform(
                with_progress(|control| TransformTask::new(query, sources, dataset, transformed.path()).run(control))?
                    .err(),
            );
        }
        if progress.run.transform != Some(report::pipeline::StageStatus::Failed) {
            let (_, output) = arguments.validate(
                &pipeline,
                side,
                contract,
                given_target.as_deref().unwrap_or(transformed.path()),
                &mut progress,
            )?;
            if let Some((rows, path)) =
                progress.run.released().and_then(|target| target.rows_handed_on).zip(arguments.out.as_ref())
            {
                output.publish()?;
                progress.run.output = Some(Output {
                    rows,
                    location: path.display().to_string(),
                    digest: Some(size_and_digest([path.as_path()])?.1),
                });
            }
        }
    }
    progress.run.finish(crate::clock::now());
    if arguments.json {
        print_json(&progress)?;
    } else {
        print(
            &(progress.reports.iter().map(|report| terminal::text(report) + "\n").collect::<String>()
                + &transformations::run(&progress.run)),
        )?;
    }
    let is_unreadable = progress.run.sides().any(|side| side.verdict == Some(Verdict::Unreadable));
    Ok(if progress.run.passed {
        Exit::Success
    } else if is_unreadable {
        Exit::Unreadable
    } else {
        Exit::Failed
    })
}

impl PipelineArgs {
    /// Finds the contract of each source and of the target, either inline or among the `--contract` files.
    fn contracts_of(&self, pipeline: &Pipeline) -> Result<Vec<Arc<Contract>>, Failure> {
        let read =
            |path: &PathBuf| DialectArg { dialect: None }.read(path, &self.limits.limits(), self.json).map(Arc::new);
        let given = self.contracts.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let of_side = |side: &Side| {
            let wanted = side.version.as_deref().unwrap_or(version::LATEST);
            let fits = |contract: &&Arc<Contract>| {
                contract.name == side.contract
                    && contract.version.as_deref().is_none_or(|own| version::resolve(wanted, &[own]).is_some())
            };
            let missing = || {
                Failure::usage_error(format!(
                    "{} is version {wanted} of {}; give its file with --contract",
                    side.name, side.contract
                ))
            };
            side.inline.as_ref().or_else(|| given.iter().find(fits)).cloned().ok_or_else(missing)
        };
        pipeline.sides().map(of_side).collect()
    }

    /// Validates one source or the target. Also returns the target's output, which is still in a temporary file.
    fn validate(
        &self,
        pipeline: &Pipeline,
        side: &Side,
        contract: &Arc<Contract>,
        file: &Path,
        progress: &mut Progress,
    ) -> Result<(LocalRun, PendingFiles), Failure> {
        let (limits, options, is_target) =
            (self.limits.limits(), options_of(pipeline, side, &progress.run), side.name == TARGET);
        options.check(contract, &limits)?;
        let steps = pipeline.steps(|source| progress.run.rows_in(source)).filter(|_| is_target);
        let mut run = LocalRun::new(
            prepare(contract.clone(), steps, options.scope.clone(), &limits)?,
            &options,
            file,
            &self.references,
            limits,
        )?;
        if is_target && pipeline.transform.is_some() {
            run.summary.batch.source = format!("transform of {}", pipeline.name);
        }
        let dead_letters_path = match (&self.dead_letters, run.prepared.plan.policy.on_error == OnError::Quarantine) {
            (None, true) => {
                return Err(Failure::usage_error(format!("{} quarantines rows; add --dead-letters DIR", side.name)));
            }
            (Some(folder), true) => {
                std::fs::create_dir_all(folder)
                    .map_err(|error| Failure::usage_error(format!("cannot write {}: {error}", folder.display())))?;
                Some(folder.join(format!("{}.ndjson", segment(&side.name))))
            }
            (_, false) => None,
        };
        let inputs = || progress.inputs.iter().map(PathBuf::as_path);
        let output = RowArgs::of_valid(self.out.clone().filter(|_| is_target)).prepare(inputs(), None)?;
        let dead_letter_files = RowArgs::of_valid(None)
            .prepare(inputs(), dead_letters_path.clone().map(|path| (path, (&run.summary).into())))?;
        let report = run.validate(&output.exports, dead_letter_files, dead_letters_path)?;
        progress.run.record(&side.name, &report);
        progress.reports.push(report);
        Ok((run, output))
    }
}

//! `sluice infer`: drafts a contract from a sample.

use std::path::PathBuf;

use clap::Args;
use sluice_engine::Settings;

use crate::cli::limits::BatchLimits;
use crate::cli::local::{LocalBatch, with_progress};
use crate::cli::print_verbatim;
use crate::exit::{Exit, Failure, Outcome};
use crate::runner::execution::InferTask;
use crate::runner::inference::Inference;
use crate::runner::task::Task;

#[derive(Debug, Args)]
pub struct InferArgs {
    /// The sample: a file, a folder of files, or - for standard input
    batch: PathBuf,
    /// The contract's name [default: the sample's file name]
    #[arg(long)]
    name: Option<String>,
    /// The sheet of a workbook that has several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    #[command(flatten)]
    limits: BatchLimits,
}

pub fn run(arguments: InferArgs) -> Outcome {
    let settings = Settings { samples: 0, limits: arguments.limits.limits(), ..Settings::at(crate::clock::now()) };
    let file_name = arguments.batch.file_name().and_then(|name| name.to_str());
    let inference = Inference::new(arguments.name, file_name, arguments.sheet)?;
    let batch = LocalBatch::at(&arguments.batch, &settings.limits)?;
    let task = InferTask { inference, input: batch.parts.clone(), settings };
    let drafted = with_progress(|control| task.run(control))?;
    print_verbatim(
        &drafted.map_err(|cause| Failure::new(Exit::Unreadable, format!("the sample is unreadable: {cause}")))?,
    )?;
    Ok(Exit::Success)
}

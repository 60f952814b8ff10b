//! `sluice infer`: drafts a contract from samples.

use std::path::PathBuf;

use clap::Args;
use sluice_engine::Settings;
use sluice_engine::input::Part;

use crate::cli::batch::LocalBatch;
use crate::cli::limits::BatchLimits;
use crate::cli::local::with_progress;
use crate::cli::print_verbatim;
use crate::exit::{Exit, Failure, Outcome};
use crate::runner::execution::InferTask;
use crate::runner::inference::Inference;
use crate::runner::task::Task;

#[derive(Debug, Args)]
pub struct InferArgs {
    /// The samples: files, folders of files, tables, or - for standard input. Each file is one day's batch, except that the `part-…` files
    /// in a folder are one batch together
    #[arg(required = true, value_name = "SAMPLE")]
    samples: Vec<PathBuf>,
    /// The contract's name [default: the first sample's file name]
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
    let file_name = arguments.samples[0].file_name().and_then(|name| name.to_str());
    let inference = Inference::new(arguments.name, file_name, arguments.sheet)?;
    let open = |path: &PathBuf| LocalBatch::at(path, &settings.limits);
    let batches = arguments.samples.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    let mut samples = Vec::new();
    for (path, batch) in arguments.samples.iter().zip(&batches) {
        let mut parts = batch.parts.clone();
        for part in parts.iter_mut().filter(|part| part.name.is_none() && batches.len() > 1) {
            part.name = Some(path.display().to_string());
        }
        samples.extend(
            parts.chunk_by(|one, other| batch.table.is_some() || are_of_one_job(one, other)).map(<[Part]>::to_vec),
        );
    }
    let task = InferTask { inference, samples, settings };
    let drafted = with_progress(|control| task.run(control))?;
    print_verbatim(
        &drafted.map_err(|cause| Failure::new(Exit::Unreadable, format!("the sample is unreadable: {cause}")))?,
    )?;
    Ok(Exit::Success)
}

/// Whether two files lie in one folder, and are named as Spark, Hadoop or Hive name the pieces of one result.
fn are_of_one_job(one: &Part, other: &Part) -> bool {
    let is_piece = |part: &Part| {
        let name = part.path.file_name().unwrap_or_default().to_string_lossy();
        ["part-", "part_", "part.", "0000"].iter().any(|start| name.starts_with(start))
    };
    is_piece(one) && is_piece(other) && one.path.parent() == other.path.parent()
}

//! `sluice infer`: drafts a contract from samples.

use std::path::{Path, PathBuf};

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
    /// The contract's name [default: that of the first sample]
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
    let open = |path: &PathBuf| LocalBatch::at(path, &settings.limits);
    let batches = arguments.samples.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    let file_name = name_of_sample(&arguments.samples[0], &batches[0]);
    let inference = Inference::new(arguments.name, file_name.as_deref(), arguments.sheet)?;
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

/// An Iceberg table that is given by a file in its `metadata` folder has the name of the folder above that.
fn name_of_sample(path: &Path, batch: &LocalBatch) -> Option<String> {
    let path = std::path::absolute(path).ok()?;
    let named = if batch.table.is_some() && path.is_file() { path.ancestors().nth(2)? } else { &path };
    Some(named.file_name()?.to_str()?.to_owned())
}

/// Whether two files lie in one folder, and are named as Spark, Hadoop or Hive name the pieces of one result.
fn are_of_one_job(one: &Part, other: &Part) -> bool {
    let is_piece = |part: &Part| {
        let name = part.path.file_name().unwrap_or_default().to_string_lossy();
        ["part-", "part_", "part.", "0000"].iter().any(|start| name.starts_with(start))
    };
    is_piece(one) && is_piece(other) && one.path.parent() == other.path.parent()
}

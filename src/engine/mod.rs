//! Runs a plan over a batch: one pass over bounded chunks, shared by all checks.
//!
//! Each chunk is decoded and judged on its own, on any thread, and the partial results are merged
//! in the order of the file. However the batch is cut, the report is the same.

mod bind;
mod conclude;
mod constant;
mod frame;
mod kernel;
mod keys;
mod pass;
mod samples;
mod spill;
mod sql;
mod tally;
mod totals;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use indexmap::IndexMap;

use crate::contract::{Plan, Rule, ValueKind};
use crate::input::{Batch, Label, Request, Stop};
use crate::limits::Limits;
use crate::report::{DEFAULT_SAMPLES, Judgement, Progress};

/// Everything beside the plan and the batch that a run depends on.
#[derive(Debug, Clone)]
pub struct Settings {
    pub as_of: DateTime<Utc>,
    pub samples: usize,
    pub limits: Limits,
    pub threads: usize,
    pub block_bytes: usize,
    /// Memory for the keys of uniqueness and order checks. Beyond it they go to `spill_folder`.
    pub key_bytes: usize,
    pub spill_folder: PathBuf,
}

impl Settings {
    pub fn at(as_of: DateTime<Utc>) -> Self {
        Self {
            as_of,
            samples: DEFAULT_SAMPLES,
            limits: Limits::DEFAULT,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            block_bytes: 1 << 20,
            key_bytes: 128 << 20,
            spill_folder: std::env::temp_dir(),
        }
    }
}

/// Lets another thread watch a run and stop it.
#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    rows: AtomicU64,
    fraction_bits: AtomicU64,
}

impl Control {
    /// The run stops before its next chunk.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn progress(&self) -> Progress {
        Progress {
            rows: self.rows.load(Ordering::Relaxed),
            fraction: f64::from_bits(self.fraction_bits.load(Ordering::Relaxed)),
        }
    }

    fn advance(&self, rows: u64, fraction: f64) {
        self.rows.store(rows, Ordering::Relaxed);
        self.fraction_bits.store(fraction.to_bits(), Ordering::Relaxed);
    }

    fn go_on(&self) -> Result<(), Stop> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Stop::Cancelled) } else { Ok(()) }
    }
}

/// Sluice could not do the work. Bad data is never a fault: it is a verdict.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the validation was cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn judge(
    plan: &Plan,
    path: &Path,
    label: Label,
    settings: &Settings,
    control: &Control,
) -> Result<Judgement, Fault> {
    let batch = Batch::open(path, label);
    let format = batch.as_ref().ok().map(|batch| batch.format);
    match batch.and_then(|batch| judge_batch(plan, batch, label, settings, control)) {
        Ok(judgement) => Ok(judgement),
        Err(Stop::Unreadable(cause)) => Ok(Judgement::unreadable(format, cause)),
        Err(Stop::Cancelled) => Err(Fault::Cancelled),
        Err(Stop::Io(error)) => Err(Fault::Io(error)),
        Err(Stop::Unsettled) => Err(Fault::Io(io::Error::other("the batch changed while it was being read"))),
    }
}

fn judge_batch(
    plan: &Plan,
    batch: Batch,
    label: Label,
    settings: &Settings,
    control: &Control,
) -> Result<Judgement, Stop> {
    let format = batch.format;
    let mut reader = batch.reader(request(plan, label, settings, control))?;
    let mut given_up = HashMap::new();
    let mut is_surveyed = false;
    loop {
        let checks = bind::bind(plan, reader.layout(), settings, &given_up);
        match pass::run(&*reader, &checks, settings, control) {
            Err(Stop::Unsettled) if !is_surveyed => {
                reader.survey()?;
                (is_surveyed, given_up) = (true, HashMap::new());
            }
            // Rows that a check failed before it broke down must not count, or the chunking would show.
            Ok(totals) if totals.is_tainted() => given_up.extend(totals.breakdowns()),
            totals => return conclude::conclude(plan, &checks, totals?, &*reader, format, control),
        }
    }
}

/// What the reader needs to know of the plan.
fn request<'a>(plan: &'a Plan, label: Label, settings: &Settings, control: &'a Control) -> Request<'a> {
    let active = || plan.checks().filter(|check| check.active);
    let mut declared = IndexMap::new();
    let mut expected: HashMap<&str, Option<ValueKind>> = HashMap::new();
    let mut wanted = HashSet::new();
    for check in active() {
        if let Rule::Schema(schema) = &check.rule {
            for column in &schema.columns {
                declared.entry(column.name.as_str()).or_insert_with(|| column.known_types().collect());
            }
        }
        if let Some((column, kind)) = check.rule.column().zip(check.rule.expected_kind()) {
            // Checks that disagree about a column leave it to its values.
            expected
                .entry(column)
                .and_modify(|so_far| *so_far = so_far.filter(|other| *other == kind))
                .or_insert(Some(kind));
        }
        wanted.extend(check.named_columns());
    }
    Request {
        label,
        options: &plan.contract.read,
        declared,
        expected: expected.into_iter().filter_map(|(column, kind)| Some((column, kind?))).collect(),
        wanted: (!active().any(|check| check.rule.reads_all_columns())).then_some(wanted),
        limits: settings.limits,
        block_bytes: settings.block_bytes,
        cancelled: &control.cancelled,
    }
}

//! What `validate` and `submit` share: a run's options and its progress bar.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use sluice_contract::dialect;
use sluice_contract::model::gate::{OnError, Switches};
use sluice_contract::model::{Scope, ScopeError, Tag, TagFilter, TagMatch};
use sluice_contract::report::{Context, Progress};

use super::contract_file::parse_enum;
use super::read_file;
use super::report_output::ReportOutput;
use crate::exit::Failure;
use crate::parameters::parse_time;
use crate::runner::options::{Engine, RunOptions, add_context};
use crate::tables::Selection;

#[derive(Debug, Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub output: ReportOutput,
    /// How many failing rows to show for each check [default: the contract's limit, or 5]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    gate: GateArgs,
    /// The partition that the batch belongs to, such as its business date
    #[arg(long, value_name = "KEY")]
    partition: Option<String>,
    /// Validate the batch as of its partition's own deadline, to load a feed's past
    #[arg(long, requires = "partition", conflicts_with = "as_of")]
    backfill: bool,
    /// A Delta table's version, or an Iceberg snapshot's id, branch or tag [default: the current one]
    #[arg(long, value_name = "VERSION")]
    table_version: Option<String>,
    /// Validate only the files of a table or folder whose partition columns meet this SQL condition
    #[arg(long = "where", value_name = "SQL")]
    condition: Option<String>,
    /// The time at which freshness is evaluated [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    as_of: Option<DateTime<Utc>>,
    /// A note to copy into the report, as key=value or a JSON object; may be repeated
    #[arg(long, value_name = "K=V")]
    context: Vec<String>,
    /// A YAML or JSON list of further steps, for this run alone
    #[arg(long, value_name = "FILE")]
    pub steps: Option<PathBuf>,
}

/// Each of these flags defaults to the setting in the contract's `gate`.
#[derive(Debug, Args)]
struct GateArgs {
    /// Whether coercions are applied
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    coerce: Option<bool>,
    /// Whether the schema and the row rules are checked
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    validate: Option<bool>,
    /// Whether the batch rules are checked
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    quality: Option<bool>,
    /// Whether valid rows are annotated with their columns' concepts
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    annotate: Option<bool>,
    /// What to do with a failing row: fail, warn, skip or quarantine
    #[arg(long, value_name = "MODE", value_parser = parse_enum::<OnError>)]
    on_error: Option<OnError>,
    /// Where quarantined rows go: for `validate` a file; for `submit`, `sluice` or a URL prefix
    #[arg(long, value_name = "TARGET")]
    dead_letters: Option<String>,
}

#[derive(Debug, Args)]
pub struct ScopeArgs {
    /// Run only the steps with this tag; may be repeated
    #[arg(long, value_name = "K:V")]
    tag: Vec<Tag>,
    /// Whether a step needs any or all of the tags
    #[arg(long, value_name = "MODE")]
    #[arg(value_parser = PossibleValuesParser::new(["any", "all"]).map(|mode| if mode == "any" { TagMatch::Any } else { TagMatch::All }))]
    tag_match: Option<TagMatch>,
    /// Which of the contract's datasets, if it has several
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
}

impl ScopeArgs {
    pub fn scope(&self) -> Result<Scope, Failure> {
        let tag_filter = TagFilter::new(self.tag.clone(), self.tag_match).map_err(ScopeError::from)?;
        Ok(Scope { dataset: self.dataset.clone(), tag_filter, ..Scope::default() })
    }
}

impl RunArgs {
    pub fn options(&self) -> Result<RunOptions, Failure> {
        let GateArgs { coerce, validate, quality, annotate, on_error, .. } = self.gate;
        let switches =
            Switches { coerce, validate, quality, annotate, on_error, dead_letters: self.gate.dead_letters.clone() };
        let mut context = Context::new();
        self.context.iter().try_for_each(|text| add_context(&mut context, text))?;
        Ok(RunOptions {
            engine: Engine::Local,
            label: None,
            backfill: self.backfill,
            selection: Selection {
                table_version: self.table_version.clone(),
                condition: self.condition.clone(),
                schema_id: None,
            },
            partition: self.partition.clone(),
            scope: Scope { switches, ..self.scope.scope()? },
            samples: self.samples,
            as_of: self.as_of,
            context,
        })
    }

    pub fn read_steps(&self) -> Result<Option<String>, Failure> {
        let Some(path) = &self.steps else { return Ok(None) };
        let text = dialect::decode(&read_file(path)?).map(Into::into);
        text.map(Some).map_err(|problem| Failure::usage_error(format!("{}: {problem}", path.display())))
    }
}

/// A progress bar. It is drawn on standard error if that is a terminal, and cleared when dropped.
pub struct Bar(ProgressBar);

impl Bar {
    const STEPS: u64 = 1000;

    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:40.cyan} {percent:>3}%  {msg}  {elapsed}")
            .expect("the template is valid");
        Self(ProgressBar::new(Self::STEPS).with_style(style))
    }

    pub fn show(&self, progress: Progress) {
        self.set(progress.fraction, format!("{} rows", HumanCount(progress.rows)));
    }

    pub fn set(&self, fraction: f64, message: String) {
        self.0.set_position((fraction * Self::STEPS as f64) as u64);
        self.0.set_message(message);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

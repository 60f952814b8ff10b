//! The options of a run, which the command line, previews and the queue share.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sluice_contract::limits::Limits;
use sluice_contract::model::{Contract, Plan, Scope, label_problem};
use sluice_contract::report::{BatchInfo, Context, DEFAULT_SAMPLES, Summary};

use crate::error::{Result, ServiceError};
use crate::tables::Selection;

/// A caller's choices for one run.
#[derive(Debug, Clone, Default, Serialize)]
pub struct RunOptions {
    pub partition: Option<String>,
    pub scope: Scope,
    /// Overrides the contract's label.
    pub label: Option<String>,
    pub samples: Option<usize>,
    pub as_of: Option<DateTime<Utc>>,
    pub context: Context,
    pub engine: Engine,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub backfill: bool,
    #[serde(flatten)]
    pub selection: Selection,
}

/// Where a batch is validated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    #[default]
    Local,
    Spark,
}

impl RunOptions {
    pub fn samples(&self, plan: &Plan, limits: &Limits) -> usize {
        self.samples.unwrap_or(plan.dataset.samples.unwrap_or(DEFAULT_SAMPLES).min(limits.samples))
    }

    /// Rejects invalid options before any data is read.
    pub fn check(&self, contract: &Contract, limits: &Limits) -> Result<()> {
        let dataset = contract.dataset(self.scope.dataset.as_deref())?;
        let date = self.partition.as_deref().map_or(Ok(None), |partition| dataset.partition_date(partition));
        let problem = if self.samples.is_some_and(|samples| samples > limits.samples) {
            format!("at most {} samples are kept for a check (SLUICE_MAX_SAMPLES)", limits.samples)
        } else if let Some(problem) = self.partition.as_deref().and_then(label_problem) {
            format!("the partition {problem}")
        } else if let Err(problem) = &date {
            format!("the partition {problem}")
        } else if self.backfill && date == Ok(None) {
            "a backfill needs a partition whose name has a date".to_owned()
        } else if self.backfill && self.as_of.is_some() {
            "a backfill is validated as of its partition's deadline; leave out `as_of`".to_owned()
        } else if let Some(problem) = self.scope.stream.as_deref().and_then(label_problem) {
            format!("the stream's name {problem}")
        } else if self.scope.stream.is_some() && self.partition.is_some() {
            "a window of a stream cannot be delivered to a partition; leave out `stream` or `partition`".to_owned()
        } else if let Err(problem) = self.selection.filter(DateTime::UNIX_EPOCH) {
            problem
        } else if let Some(problem) = self.selection.table_version.as_deref().and_then(label_problem) {
            format!("`table_version` {problem}")
        } else if self.engine == Engine::Spark && self.selection != Selection::default() {
            "`engine=spark` cannot be combined with `table_version` or `where`".to_owned()
        } else {
            return Ok(());
        };
        Err(ServiceError::Invalid(problem))
    }

    pub fn check_for_upload(&self) -> Result<()> {
        let problem = match self.engine {
            Engine::Spark => "`engine=spark` is for a table or URL; send it to `validations/from-url`",
            _ if self.selection != Selection::default() => {
                "`table_version` and `where` are for a table or folder; send its URL to `validations/from-url`"
            }
            Engine::Local => return Ok(()),
        };
        Err(ServiceError::Invalid(problem.to_owned()))
    }

    /// Builds the summary of a run that has not started yet.
    pub fn summary(&self, plan: &Plan, batch: BatchInfo, caller: &str, now: DateTime<Utc>) -> Summary {
        let source = self.scope.stream.as_ref().map_or(batch.source, |stream| format!("stream {stream}"));
        let batch = BatchInfo {
            partition: self.partition.clone(),
            partition_date: self
                .partition
                .as_deref()
                .and_then(|partition| plan.dataset.partition_date(partition).ok()?),
            condition: self.selection.condition.clone(),
            source,
            ..batch
        };
        let queued = Summary::queued(plan, batch, caller.to_owned(), now, self.as_of.unwrap_or(now));
        let queued = if self.backfill { queued.into_backfill(plan) } else { queued };
        Summary { context: self.context.clone(), label: self.label.clone().unwrap_or(queued.label.clone()), ..queued }
    }
}

/// Reads `key=value`, or a whole JSON object, into a run's context.
pub fn add_context(context: &mut Context, text: &str) -> Result<()> {
    let invalid = || ServiceError::Invalid("a context is a JSON object, or key=value".to_owned());
    if text.trim_start().starts_with('{') {
        context.extend(serde_json::from_str::<Context>(text).map_err(|_| invalid())?);
    } else {
        let (key, value) = text.split_once(['=', ':']).ok_or_else(invalid)?;
        context.insert(key.to_owned(), value.into());
    }
    // A report nests the context more deeply, and must stay within the JSON parser's depth limit.
    const MAX_DEPTH: usize = 32;
    fn depth(value: &serde_json::Value) -> usize {
        let items =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()));
        1 + items.map(depth).max().unwrap_or(0)
    }
    if context.values().any(|value| depth(value) > MAX_DEPTH) {
        return Err(ServiceError::Invalid(format!("the context is nested more than {MAX_DEPTH} deep")));
    }
    Ok(())
}

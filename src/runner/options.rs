//! What the command line, previews and the queue share: from a contract and options to a plan.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use sluice_contract::dialect;
use sluice_contract::limits::Limits;
use sluice_contract::model::values::iso8601;
use sluice_contract::model::{Contract, Plan, Scope, label_problem};
use sluice_contract::report::{BatchInfo, Context, DEFAULT_SAMPLES, Summary};
use sluice_engine::{Control, Fault, Settings};

use crate::app::service::{Result, Service, ServiceError};

/// A caller's choices for one run.
#[derive(Debug, Clone, Default, Serialize)]
pub struct RunOptions {
    pub partition: Option<String>,
    pub scope: Scope,
    /// In place of the contract's.
    pub label: Option<String>,
    pub samples: Option<usize>,
    pub as_of: Option<DateTime<Utc>>,
    pub context: Context,
    pub engine: Engine,
}

/// Where a batch is judged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    #[default]
    Local,
    Spark,
}

impl Engine {
    pub const NEEDS_URL: &str = "`engine=spark` is for a table or URL; send it to `validations/from-url`";
}

impl RunOptions {
    pub fn samples(&self, plan: &Plan, limits: &Limits) -> usize {
        self.samples.unwrap_or(plan.dataset.samples.unwrap_or(DEFAULT_SAMPLES).min(limits.samples))
    }

    /// Refuses what is wrong with the options before any data is read.
    pub fn check(&self, contract: &Contract, limits: &Limits) -> Result<()> {
        contract.dataset(self.scope.dataset.as_deref())?;
        let problem = if self.samples.is_some_and(|samples| samples > limits.samples) {
            format!("at most {} samples are kept for a check (SLUICE_MAX_SAMPLES)", limits.samples)
        } else if let Some(problem) = self.partition.as_deref().and_then(label_problem) {
            format!("the partition {problem}")
        } else if let Some(problem) = self.scope.stream.as_deref().and_then(label_problem) {
            format!("the stream's name {problem}")
        } else if self.scope.stream.is_some() && self.partition.is_some() {
            "a window of a stream is no partition's delivery; leave out `stream` or `partition`".to_owned()
        } else {
            return Ok(());
        };
        Err(ServiceError::Invalid(problem))
    }

    pub fn summary(&self, plan: &Plan, batch: BatchInfo, caller: &str, now: DateTime<Utc>) -> Summary {
        let source = self.scope.stream.as_ref().map_or(batch.source, |stream| format!("stream {stream}"));
        let batch = BatchInfo { partition: self.partition.clone(), source, ..batch };
        let queued = Summary::queued(plan, batch, caller.to_owned(), now, self.as_of.unwrap_or(now));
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
    // A report nests the context further, and must still be readable.
    const DEEPEST: usize = 32;
    fn depth(value: &serde_json::Value) -> usize {
        let items =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()));
        1 + items.map(depth).max().unwrap_or(0)
    }
    if context.values().any(|value| depth(value) > DEEPEST) {
        return Err(ServiceError::Invalid(format!("the context is nested more than {DEEPEST} deep")));
    }
    Ok(())
}

/// A plan, with the text of the checks that its run adds for itself.
pub struct Prepared {
    pub plan: Plan,
    pub steps: Option<String>,
}

pub fn prepare(contract: Arc<Contract>, steps: Option<String>, scope: Scope, limits: &Limits) -> Result<Prepared> {
    let local = match &steps {
        Some(text) => {
            let dataset = contract.dataset(scope.dataset.as_deref())?;
            ServiceError::unless_clean("steps", dialect::read_local_steps(text.as_bytes(), &contract, dataset, limits))?
                .0
        }
        None => Vec::new(),
    };
    Ok(Prepared { plan: Plan::new(contract, local, scope)?, steps })
}

/// For `steps` that were accepted with an earlier submission.
pub fn prepare_stored(contract: Arc<Contract>, steps: Option<String>, scope: Scope) -> Result<Prepared> {
    let dataset = contract.dataset(scope.dataset.as_deref())?;
    let local = steps.as_ref().map(|text| dialect::open_stored_steps(text.as_bytes(), &contract, dataset));
    Ok(Prepared { plan: Plan::new(contract, local.unwrap_or_default(), scope)?, steps })
}

impl Service {
    /// As [`RunOptions::check`], and also where this server may write.
    pub fn check_options(&self, options: &RunOptions, contract: &Contract) -> Result<()> {
        options.check(contract, &self.config.limits)?;
        self.require_dead_letter_target(&contract.gate.policy.with(&options.scope.switches))
    }

    pub async fn prepare(&self, contract: Arc<Contract>, steps: Option<String>, scope: Scope) -> Result<Prepared> {
        let limits = self.config.limits;
        match steps {
            Some(_) => crate::app::service::off_thread(move || prepare(contract, steps, scope, &limits)).await?,
            None => prepare(contract, None, scope, &limits),
        }
    }

    /// As [`prepare_stored`], away from the request threads.
    pub async fn prepare_again(
        &self,
        contract: Arc<Contract>,
        steps: Option<String>,
        scope: Scope,
    ) -> Result<Prepared> {
        match steps {
            Some(_) => crate::app::service::off_thread(move || prepare_stored(contract, steps, scope)).await?,
            None => prepare_stored(contract, None, scope),
        }
    }

    /// Work whose caller waits for it. It takes a worker's slot, but no place in the durable queue.
    pub async fn run_unqueued<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Control) -> std::result::Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        let slot = self.pool.slot_unless_crowded().await.ok_or(ServiceError::QueueFull(self.config.queue_length))?;
        let done = tokio::time::timeout(self.config.time_limit, slot.run(Arc::default(), work)).await;
        Ok(done.or(Err(ServiceError::OutOfTime(self.config.time_limit.as_secs())))?.map_err(anyhow::Error::from)?)
    }

    pub fn engine_settings(&self, as_of: DateTime<Utc>, samples: usize) -> Settings {
        Settings {
            samples,
            limits: self.config.limits,
            spill_folder: self.spool.folder().to_owned(),
            ..Settings::at(as_of)
        }
    }
}

pub fn optional_time(name: &str, text: Option<&str>) -> Result<Option<DateTime<Utc>>> {
    text.map(parse_time).transpose().map_err(|problem| ServiceError::Invalid(format!("`{name}`: {problem}")))
}

/// Reads an RFC 3339 time. Without an offset it is in UTC, and a bare date is its midnight.
pub fn parse_time(text: &str) -> std::result::Result<DateTime<Utc>, &'static str> {
    let read = |text: &str| iso8601::stamp(text.as_bytes()).ok();
    // In a query string, the plus of an offset arrives as a space unless it was encoded.
    let stamp =
        read(text).or_else(|| text.rsplit_once(' ').and_then(|(time, offset)| read(&format!("{time}+{offset}"))));
    let stamp = stamp.ok_or("write a time such as 2026-03-31T16:00:00Z")?;
    let offset = TimeDelta::seconds(stamp.offset.map_or(0, |offset| offset.local_minus_utc().into()));
    Ok(stamp.wall_clock().and_utc() - offset)
}

//! The query parameters of a validation or preview.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use utoipa::IntoParams;

use super::problem::{Answer, Problem};
use crate::contract::{Scope, Tag, TagFilter, TagMatch};
use crate::report::Context;
use crate::service::ServiceError;
use crate::service::run::{RunOptions, add_context, parse_time};

pub const DEFAULT_WAIT_SECONDS: f64 = 30.0;
const LONGEST_WAIT_SECONDS: f64 = 3600.0;

#[derive(Debug, Clone, Copy, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = LineChoice)]
pub enum Lines {
    All,
}

/// An unknown parameter is refused: ignoring a misspelled `enforce` would let a failed batch through.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// An exact version, `latest`, or a line such as `1` or `1.2`.
    #[param(default = "latest")]
    pub version: Option<String>,
    /// `all`: each other live line judges the batch too, under `beside`.
    pub lines: Option<Lines>,
    /// A draft to run in shadow beside this validation.
    pub shadow: Option<String>,
    /// Which part of the feed the batch is, such as its business date.
    #[param(example = "2026-03-31")]
    partition: Option<String>,
    /// Which of the contract's datasets the batch is. Needed if it has several.
    dataset: Option<String>,
    /// Whether the contract's coercions are applied.
    #[param(default = true)]
    coerce: Option<bool>,
    /// Run only the steps with these tags. Needs `tag_match`.
    #[serde(default)]
    #[param(required = false)]
    tag: Vec<Tag>,
    tag_match: Option<TagMatch>,
    /// How many failing rows to keep for each check; by default the contract's limit, or 5.
    #[param(maximum = 1000)]
    samples: Option<usize>,
    /// The moment that freshness is judged at; by default, that of the request.
    #[param(value_type = Option<String>, format = DateTime)]
    as_of: Option<String>,
    /// Notes to copy into the report: `key=value`, or a JSON object.
    #[serde(default)]
    #[param(required = false, example = json!(["job=nightly-4711"]))]
    context: Vec<String>,
    /// Answer 2xx only with a verdict that lets the batch through.
    #[param(default = false)]
    pub enforce: Option<bool>,
    /// Seconds to wait for the report before answering 202.
    #[param(default = 30, minimum = 0, maximum = 3600)]
    pub wait: Option<f64>,
}

impl RunQuery {
    pub fn options(&self) -> Answer<RunOptions> {
        let mut context = Context::new();
        self.context.iter().try_for_each(|text| add_context(&mut context, text))?;
        Ok(RunOptions {
            partition: self.partition.clone(),
            scope: Scope {
                dataset: self.dataset.clone(),
                tag_filter: TagFilter::new(self.tag.clone(), self.tag_match).map_err(ServiceError::from)?,
                coerce: self.coerce.unwrap_or(true),
            },
            samples: self.samples,
            as_of: time("as_of", self.as_of.as_deref())?,
            context,
        })
    }
}

pub fn time(name: &str, text: Option<&str>) -> Answer<Option<DateTime<Utc>>> {
    text.map(parse_time).transpose().map_err(|problem| Problem::invalid(format!("`{name}`: {problem}")))
}

pub fn wait(seconds: f64) -> Answer<Duration> {
    if !(0.0..=LONGEST_WAIT_SECONDS).contains(&seconds) {
        return Err(Problem::invalid(format!("`wait` must be from 0 to {LONGEST_WAIT_SECONDS} seconds")));
    }
    Ok(Duration::from_secs_f64(seconds))
}

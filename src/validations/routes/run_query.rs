//! The query parameters of a validation or preview.

use serde::Deserialize;
use sluice_contract::model::gate::{OnError, RowPolicy, Switches};
use sluice_contract::model::{Scope, Tag, TagFilter, TagMatch};
use sluice_contract::report::Context;
use utoipa::IntoParams;

use crate::error::ServiceError;
use crate::http::problem::{Answer, Problem};
use crate::parameters::optional_time;
use crate::runner::options::{Engine, RunOptions, add_context};
use crate::tables::Selection;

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
    /// An exact version, `latest`, or a prefix such as `1` or `1.2`.
    #[param(default = "latest")]
    pub version: Option<String>,
    /// `all`: each other live major version validates the batch too, under `beside`.
    pub lines: Option<Lines>,
    /// A draft to run in shadow beside this validation.
    pub shadow_version: Option<String>,
    /// Which part of the feed the batch is, such as `2026-03-31`. With it, the batch is a delivery, and consumers see its verdict.
    partition: Option<String>,
    /// Validate the batch as of its partition's own deadline, against the partitions before it, and alert nobody. It needs the
    /// right to decide on holds.
    #[param(default = false)]
    backfill: Option<bool>,
    /// The stream of which the batch is a window. Each record must then have the schema's keys by itself.
    stream: Option<String>,
    /// `spark` validates a table or Parquet files where they are. Only for a batch at a URL.
    pub engine: Option<Engine>,
    /// For a table at a URL: a Delta version, or an Iceberg snapshot's id, branch or tag. By default, the current one.
    table_version: Option<String>,
    /// For a table or folder at a URL: a SQL condition on partition columns, such as `day = '2026-03-31'`, which picks
    /// the files to validate.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// Which of the contract's datasets the batch is. Needed if it has several.
    dataset: Option<String>,
    /// Whether coercions are applied. This and the next five are by default as the contract's `gate` says.
    coerce: Option<bool>,
    /// Whether the schema and the row rules are checked.
    validate: Option<bool>,
    /// Whether the batch rules are checked.
    quality: Option<bool>,
    /// Whether valid rows carry their columns' concepts.
    annotate: Option<bool>,
    on_error: Option<OnError>,
    /// Where quarantined rows go: `sluice` for its own store, or a prefix that the operator allows.
    dead_letters: Option<String>,
    /// Run only the steps with these tags. Needs `tag_match`.
    #[serde(default)]
    #[param(required = false)]
    tag: Vec<Tag>,
    tag_match: Option<TagMatch>,
    /// How many failing rows to keep for each check; by default the contract's limit, or 5.
    #[param(maximum = 1000)]
    samples: Option<usize>,
    /// The moment at which freshness is evaluated; by default, that of the request.
    #[param(value_type = Option<String>, format = DateTime)]
    as_of: Option<String>,
    /// Notes to copy into the report: `key=value`, or a JSON object.
    #[serde(default)]
    #[param(required = false)]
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
        if let Some(problem) = self.dead_letters.as_deref().and_then(RowPolicy::target_problem) {
            return Err(Problem::invalid(format!("`dead_letters` {problem}")));
        }
        let Self { coerce, validate, quality, annotate, on_error, .. } = *self;
        let mut context = Context::new();
        self.context.iter().try_for_each(|text| add_context(&mut context, text))?;
        Ok(RunOptions {
            partition: self.partition.clone(),
            scope: Scope {
                dataset: self.dataset.clone(),
                stream: self.stream.clone(),
                tag_filter: TagFilter::new(self.tag.clone(), self.tag_match).map_err(ServiceError::from)?,
                switches: Switches {
                    coerce,
                    validate,
                    quality,
                    annotate,
                    on_error,
                    dead_letters: self.dead_letters.clone(),
                },
                ..Scope::default()
            },
            engine: self.engine.unwrap_or_default(),
            label: None,
            backfill: self.backfill.unwrap_or(false),
            selection: Selection {
                table_version: self.table_version.clone(),
                condition: self.condition.clone(),
                schema_id: None,
            },
            samples: self.samples,
            as_of: optional_time("as_of", self.as_of.as_deref())?,
            context,
        })
    }
}

//! Checks of one measured value, a metric, against limits.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::BigDecimal;
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::{KeyCount, Measure, Metric, Unit, nearest_f64};
use sluice_contract::report::Outcome;

use super::query::QueryKernel;
use super::score::ScoreKernel;
use super::summary::SummaryKernel;
use super::{Kernel, PartialResult, State};
use crate::columns::Columns;
use crate::history::lookups::RunInputs;
use crate::spill::Budget;
use crate::tally::Segments;
use crate::values::frame::Frame;

pub struct MetricKernel<'a> {
    metric: &'a Metric,
    source: MetricSource<'a>,
}

/// What computes a metric's value.
enum MetricSource<'a> {
    Rows,
    /// A row check, whose failures or keys are counted.
    Counting(Kernel<'a>),
    Summary(SummaryKernel<'a>),
    Query(QueryKernel),
    Score(ScoreKernel<'a>),
}

/// What was measured.
#[derive(Clone)]
pub enum MetricValue {
    Exact(BigDecimal),
    /// A float is compared with the float that is nearest to the limit.
    Float(f64),
}

/// Why a metric has no value.
#[derive(Clone)]
pub enum MetricError {
    /// The batch yields no value, which fails the check.
    NoValue(&'static str),
    /// The query raised an error, which also fails the check.
    SqlError(String),
    /// The value cannot be computed, so the check is reported as not evaluated.
    CannotMeasure(String),
}

impl<'a> MetricKernel<'a> {
    pub fn bind(metric: &'a Metric, read: &[usize], columns: &Columns, inputs: &RunInputs) -> Result<Self, String> {
        let source = match &metric.measure {
            Measure::Rows => MetricSource::Rows,
            Measure::Failures(rule, _) => MetricSource::Counting(Kernel::bind(rule, read, columns, inputs)?),
            Measure::Keys { skips_nulls, .. } => {
                MetricSource::Counting(Kernel::Distinct { columns: read.to_vec(), skips_nulls: *skips_nulls })
            }
            Measure::Summary(_, summary) => {
                MetricSource::Summary(SummaryKernel::bind(summary, read[0], columns.kind(read[0])))
            }
            Measure::Query(query) => {
                MetricSource::Query(QueryKernel::bind(query, read, columns, inputs.times(), inputs.limits.query_bytes)?)
            }
            Measure::Score(score) => MetricSource::Score(ScoreKernel::bind(score, read, columns, inputs)?),
        };
        Ok(Self { metric, source })
    }

    pub fn stores_keys(&self) -> bool {
        match &self.source {
            MetricSource::Counting(kernel) => kernel.stores_keys(),
            MetricSource::Summary(kernel) => kernel.sorts(),
            MetricSource::Query(kernel) => kernel.stores_keys(),
            MetricSource::Rows | MetricSource::Score(_) => false,
        }
    }

    /// Returns the row check whose failures or keys the metric counts.
    pub fn counted(&self) -> Option<&Kernel<'a>> {
        if let MetricSource::Counting(kernel) = &self.source { Some(kernel) } else { None }
    }

    pub fn supports_lists(&self) -> bool {
        match &self.source {
            MetricSource::Counting(kernel) => kernel.supports_lists(),
            other => matches!(other, MetricSource::Summary(_)),
        }
    }

    pub fn start(&self, budget: &Budget) -> State {
        match &self.source {
            MetricSource::Rows => State::Nothing,
            MetricSource::Counting(kernel) => kernel.start(budget),
            MetricSource::Summary(kernel) => State::Accumulator(kernel.start(budget).into()),
            MetricSource::Query(kernel) => State::Query(kernel.start(budget).into()),
            MetricSource::Score(_) => State::Score(Default::default()),
        }
    }

    pub fn evaluate(&self, frame: &Frame, rows: &Bitmap, segments: &Segments) -> PolarsResult<PartialResult> {
        Ok(match &self.source {
            MetricSource::Rows => PartialResult::Nothing,
            MetricSource::Counting(kernel) => kernel.evaluate(frame, rows, segments)?,
            MetricSource::Summary(kernel) => PartialResult::Accumulator(kernel.accumulate(frame, rows)?),
            MetricSource::Query(kernel) => PartialResult::Rows(kernel.rows(frame, rows)?),
            MetricSource::Score(kernel) => PartialResult::Score(kernel.counts(frame, rows, segments)?),
        })
    }

    /// Checks the metric against its limits. A value that is computed from a sensitive column's values is not reported.
    pub fn outcome(&self, state: &State, (rows, failed): (u64, u64), is_sensitive: bool) -> Outcome {
        let metric_value = match self.metric_value(state, rows, failed) {
            Ok(metric_value) => metric_value,
            Err(MetricError::NoValue(reason)) => return Outcome::of_table(Some(reason.to_owned())),
            Err(MetricError::SqlError(reason)) => return Outcome::of_table(Some(reason)),
            Err(MetricError::CannotMeasure(reason)) => return Outcome::NotEvaluated(reason),
        };
        let holds = self.metric.limits.iter().all(|limit| limit.holds(|bound| metric_value.order(bound)));
        let is_secret = is_sensitive && matches!(self.source, MetricSource::Summary(_) | MetricSource::Query(_));
        let observed = (!is_secret).then(|| metric_value.to_string());
        let what = if matches!(self.source, MetricSource::Query(_)) {
            "the result".to_owned()
        } else {
            self.metric.measure.to_string()
        };
        let failure = (!holds).then(|| format!("{what} is {}", observed.as_deref().unwrap_or("beyond the limit")));
        Outcome::Measured { observed, failure }
    }

    fn metric_value(&self, state: &State, rows: u64, failed: u64) -> Result<MetricValue, MetricError> {
        let in_unit = |count: u64, unit: &Unit| {
            MetricValue::Exact(match unit {
                Unit::Rows => count.into(),
                Unit::Share => share(count, rows),
                Unit::Percent => share(count * 100, rows),
            })
        };
        match (&self.source, &self.metric.measure, state) {
            (MetricSource::Summary(kernel), _, State::Accumulator(batch)) => {
                kernel.metric_value(&batch.total).map_err(MetricError::NoValue)
            }
            (MetricSource::Query(_), _, State::Query(query)) => query.metric_value.clone(),
            (MetricSource::Score(kernel), _, State::Score(counts)) => {
                Ok(MetricValue::Exact(kernel.metric_value(counts)))
            }
            (_, Measure::Keys { count, unit, .. }, State::Distinct(store)) => {
                let (keys, distinct) = store.counts();
                let count = match count {
                    KeyCount::Distinct => distinct,
                    KeyCount::Repeated => distinct - (keys - failed),
                    KeyCount::Surplus => keys - distinct,
                };
                Ok(in_unit(count, unit))
            }
            // Without a key store, the keys were counted on Spark and `failed` holds that count.
            (_, Measure::Failures(_, unit) | Measure::Keys { unit, .. }, _) => Ok(in_unit(failed, unit)),
            _ => Ok(MetricValue::Exact(rows.into())),
        }
    }
}

/// Divides `count` by `all`, or returns zero if `all` is zero. The quotient has a hundred digits, so a share that can
/// be written in a contract comes out exact.
pub fn share(count: impl Into<BigDecimal>, all: impl Into<BigDecimal>) -> BigDecimal {
    let all = all.into();
    if all == 0 { all } else { count.into() / all }
}

impl MetricValue {
    fn order(&self, bound: &BigDecimal) -> Ordering {
        match self {
            Self::Exact(value) => value.cmp(bound),
            Self::Float(value) => (value + 0.0).total_cmp(&(nearest_f64(bound) + 0.0)),
        }
    }
}

impl fmt::Display for MetricValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(value) if value.normalized().digits() <= 40 => {
                f.write_str(&value.normalized().to_plain_string())
            }
            Self::Exact(value) => nearest_f64(value).fmt(f),
            Self::Float(value) => value.fmt(f),
        }
    }
}

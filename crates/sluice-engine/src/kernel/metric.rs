//! Checks of one figure against limits.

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
use super::{Kernel, Part, State};
use crate::columns::Columns;
use crate::history::lookups::RunInputs;
use crate::spill::Budget;
use crate::tally::Segments;
use crate::values::frame::Frame;

pub struct MetricKernel<'a> {
    metric: &'a Metric,
    gauge: Gauge<'a>,
}

enum Gauge<'a> {
    Rows,
    /// A row check, whose failures or keys are counted.
    Counting(Kernel<'a>),
    Summary(SummaryKernel<'a>),
    Query(QueryKernel),
    Score(ScoreKernel<'a>),
}

/// What was measured.
#[derive(Clone)]
pub enum Figure {
    Exact(BigDecimal),
    /// It meets a limit as the float nearest to that.
    Float(f64),
}

/// Why there is no figure.
#[derive(Clone)]
pub enum Lack {
    /// The batch has none to give, which fails the check.
    NoValue(&'static str),
    /// That fails the check too.
    SqlError(String),
    CannotMeasure(String),
}

impl<'a> MetricKernel<'a> {
    pub fn bind(metric: &'a Metric, read: &[usize], columns: &Columns, settings: &RunInputs) -> Result<Self, String> {
        let gauge = match &metric.measure {
            Measure::Rows => Gauge::Rows,
            Measure::Failures(rule, _) => Gauge::Counting(Kernel::bind(rule, read, columns, settings)?),
            Measure::Keys { skips_nulls, .. } => {
                Gauge::Counting(Kernel::Distinct { columns: read.to_vec(), skips_nulls: *skips_nulls })
            }
            Measure::Summary(_, summary) => {
                Gauge::Summary(SummaryKernel::bind(summary, read[0], columns.kind(read[0])))
            }
            Measure::Query(query) => {
                Gauge::Query(QueryKernel::bind(query, read, columns, settings.as_of, settings.limits.query_bytes)?)
            }
            Measure::Score(score) => Gauge::Score(ScoreKernel::bind(score, read, columns, settings)?),
        };
        Ok(Self { metric, gauge })
    }

    pub fn keeps_keys(&self) -> bool {
        match &self.gauge {
            Gauge::Counting(kernel) => kernel.keeps_keys(),
            Gauge::Summary(kernel) => kernel.sorts(),
            Gauge::Query(kernel) => kernel.keeps_keys(),
            Gauge::Rows | Gauge::Score(_) => false,
        }
    }

    /// The row check whose failures or keys it counts.
    pub fn counted(&self) -> Option<&Kernel<'a>> {
        if let Gauge::Counting(kernel) = &self.gauge { Some(kernel) } else { None }
    }

    pub fn takes_lists(&self) -> bool {
        match &self.gauge {
            Gauge::Counting(kernel) => kernel.takes_lists(),
            other => matches!(other, Gauge::Summary(_)),
        }
    }

    pub fn start(&self, budget: &Budget) -> State {
        match &self.gauge {
            Gauge::Rows => State::Nothing,
            Gauge::Counting(kernel) => kernel.start(budget),
            Gauge::Summary(kernel) => State::Accumulator(kernel.start(budget).into()),
            Gauge::Query(kernel) => State::Query(kernel.start(budget).into()),
            Gauge::Score(_) => State::Score(Default::default()),
        }
    }

    pub fn evaluate(&self, frame: &Frame, rows: &Bitmap, segments: &Segments) -> PolarsResult<Part> {
        Ok(match &self.gauge {
            Gauge::Rows => Part::Nothing,
            Gauge::Counting(kernel) => kernel.evaluate(frame, rows, segments)?,
            Gauge::Summary(kernel) => Part::Accumulator(kernel.accumulate(frame, rows)?),
            Gauge::Query(kernel) => Part::Rows(kernel.rows(frame, rows)?),
            Gauge::Score(kernel) => Part::Score(kernel.counts(frame, rows, segments)?),
        })
    }

    /// A figure drawn from a sensitive column's values is not told.
    pub fn outcome(&self, state: &State, (rows, failed): (u64, u64), is_sensitive: bool) -> Outcome {
        let figure = match self.figure(state, rows, failed) {
            Ok(figure) => figure,
            Err(Lack::NoValue(reason)) => return Outcome::of_table(Some(reason.to_owned())),
            Err(Lack::SqlError(reason)) => return Outcome::of_table(Some(reason)),
            Err(Lack::CannotMeasure(reason)) => return Outcome::NotEvaluated(reason),
        };
        let holds = self.metric.limits.iter().all(|limit| limit.holds(|bound| figure.order(bound)));
        let is_secret = is_sensitive && matches!(self.gauge, Gauge::Summary(_) | Gauge::Query(_));
        let observed = (!is_secret).then(|| figure.to_string());
        let what = if matches!(self.gauge, Gauge::Query(_)) {
            "the result".to_owned()
        } else {
            self.metric.measure.to_string()
        };
        let failure = (!holds).then(|| format!("{what} is {}", observed.as_deref().unwrap_or("beyond the limit")));
        Outcome::Measured { observed, failure }
    }

    fn figure(&self, state: &State, rows: u64, failed: u64) -> Result<Figure, Lack> {
        let in_unit = |count: u64, unit: &Unit| {
            Figure::Exact(match unit {
                Unit::Rows => count.into(),
                Unit::Share => share(count, rows),
                Unit::Percent => share(count * 100, rows),
            })
        };
        match (&self.gauge, &self.metric.measure, state) {
            (Gauge::Summary(kernel), _, State::Accumulator(batch)) => {
                kernel.figure(&batch.total).map_err(Lack::NoValue)
            }
            (Gauge::Query(_), _, State::Query(query)) => query.figure.clone(),
            (Gauge::Score(kernel), _, State::Score(counts)) => Ok(Figure::Exact(kernel.figure(counts))),
            (_, Measure::Keys { count, unit, .. }, State::Distinct(store)) => {
                let (keys, distinct) = store.counts();
                let count = match count {
                    KeyCount::Distinct => distinct,
                    KeyCount::Repeated => distinct - (keys - failed),
                    KeyCount::Surplus => keys - distinct,
                };
                Ok(in_unit(count, unit))
            }
            // Without a store, the keys were counted elsewhere.
            (_, Measure::Failures(_, unit) | Measure::Keys { unit, .. }, _) => Ok(in_unit(failed, unit)),
            _ => Ok(Figure::Exact(rows.into())),
        }
    }
}

/// Zero of none. A hundred digits are worked out, so a share that can be written in a contract comes out exact.
pub fn share(count: impl Into<BigDecimal>, all: impl Into<BigDecimal>) -> BigDecimal {
    let all = all.into();
    if all == 0 { all } else { count.into() / all }
}

impl Figure {
    fn order(&self, bound: &BigDecimal) -> Ordering {
        match self {
            Self::Exact(value) => value.cmp(bound),
            Self::Float(value) => (value + 0.0).total_cmp(&(nearest_f64(bound) + 0.0)),
        }
    }
}

impl fmt::Display for Figure {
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

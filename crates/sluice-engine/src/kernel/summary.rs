//! The metrics that summarise a column: its extremes, sum, mean and quantiles.

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::{ColumnType, Statistic, Summary, nearest_f64};

use super::accumulator::{Accumulator, BatchAccumulator, NO_VALUE, Position, Tracked};
use super::metric::MetricValue;
use crate::spill::Budget;
use crate::values::frame::Frame;

pub struct SummaryKernel<'a> {
    summary: &'a Summary,
    column: usize,
    kind: ColumnType,
}

impl<'a> SummaryKernel<'a> {
    pub fn bind(summary: &'a Summary, column: usize, kind: &ColumnType) -> Self {
        Self { summary, column, kind: kind.clone() }
    }

    pub fn sorts(&self) -> bool {
        self.tracked() == Tracked::Values
    }

    fn tracked(&self) -> Tracked {
        match self.summary {
            Summary::Min | Summary::Max => Tracked::Extremes,
            Summary::Sum | Summary::Mean => Tracked::Sum,
            Summary::Median | Summary::Quantile(_) => Tracked::Values,
        }
    }

    pub fn start(&self, budget: &Budget) -> BatchAccumulator {
        match self.summary {
            Summary::Median => BatchAccumulator::sorting_for(Position::Median, budget),
            Summary::Quantile(share) => BatchAccumulator::sorting_for(Position::Quantile(share.clone()), budget),
            _ => BatchAccumulator::default(),
        }
    }

    pub fn accumulate(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<Accumulator> {
        Accumulator::of_chunk(frame, self.column, &self.kind, rows, self.tracked())
    }

    /// Returns the metric's value. The error says why it has none.
    pub fn metric_value(&self, total: &Accumulator) -> Result<MetricValue, &'static str> {
        let value = match self.summary {
            // A metric follows SQL, in which the sum of no values is null. Pointblank's steps take it for zero.
            _ if total.count == 0 && !total.has_non_finite => return Err(NO_VALUE),
            Summary::Min | Summary::Quantile(_) => total.extreme_values(&self.kind)?.0,
            Summary::Max => total.extreme_values(&self.kind)?.1,
            Summary::Median => total.extreme_values(&self.kind).map(|(low, high)| (low + high).half())?,
            Summary::Sum => total.statistic(Statistic::Sum, &self.kind)?,
            Summary::Mean => total.statistic(Statistic::Mean, &self.kind)?,
        };
        Ok(match self.kind {
            ColumnType::Decimal { .. } => MetricValue::Exact(value),
            ColumnType::Integer { .. } if value.is_integer() => MetricValue::Exact(value),
            // A 32-bit float is widened through its shortest decimal form. Otherwise its 0.1 would be greater than 0.1.
            ColumnType::Float { bits: ..64 } => {
                MetricValue::Float((nearest_f64(&value) as f32).to_string().parse().unwrap_or(f64::NAN))
            }
            _ => MetricValue::Float(nearest_f64(&value)),
        })
    }
}

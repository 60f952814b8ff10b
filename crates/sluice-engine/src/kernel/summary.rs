//! A column's extremes, sum, mean and quantiles, all exact. Quantiles are sorted for, on disk if need be.

use std::io;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::{ColumnType, Summary, nearest_f64};

use super::exact_sum::{ExactSum, Term};
use super::metric::{Figure, Lack};
use super::sorter::Sorter;
use crate::Control;
use crate::input::Stop;
use crate::spill::{Budget, Record};
use crate::values::constant::scale_of;
use crate::values::frame::{Frame, Value};
use crate::values::keys::float_bits;

pub struct SummaryKernel<'a> {
    summary: &'a Summary,
    column: usize,
    kind: ColumnType,
}

/// Values by their rank: an exact one's ticks, or bits that sort as the float does.
#[derive(Default)]
pub struct Numbers {
    count: u64,
    has_non_finite: bool,
    sum: ExactSum,
    /// The extremes; once sorted, the one or two values at the quantile.
    ends: Option<(i128, i128)>,
    unsorted: Vec<i128>,
}

pub struct Gathered {
    numbers: Numbers,
    sorting: Option<(Sorter, Summary)>,
}

impl<'a> SummaryKernel<'a> {
    pub fn bind(summary: &'a Summary, column: usize, kind: &ColumnType) -> Self {
        Self { summary, column, kind: kind.clone() }
    }

    pub fn sorts(&self) -> bool {
        matches!(self.summary, Summary::Median | Summary::Quantile(_))
    }

    pub fn start(&self, budget: &Budget) -> Gathered {
        Gathered {
            numbers: Numbers::default(),
            sorting: self.sorts().then(|| (Sorter::new(budget.clone()), self.summary.clone())),
        }
    }

    pub fn numbers(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<Numbers> {
        let (values, mut numbers) = (frame.values(self.column)?, Numbers::default());
        for row in (rows & &frame.present(self.column)?).true_idx_iter() {
            let (rank, term) = match values.at(row) {
                Value::Exact(mantissa) => (mantissa, Term { mantissa, exponent: 0 }),
                Value::Float(value) if value.is_finite() => (float_bits(value).into(), Term::of_float(value)),
                _ => {
                    numbers.has_non_finite = true;
                    continue;
                }
            };
            numbers.count += 1;
            match self.summary {
                Summary::Min | Summary::Max => numbers.widen((rank, rank)),
                Summary::Sum | Summary::Mean => numbers.sum.add(term),
                Summary::Median | Summary::Quantile(_) => numbers.unsorted.push(rank),
            }
        }
        Ok(numbers)
    }

    pub fn figure(&self, Gathered { numbers, .. }: &Gathered) -> Result<Figure, Lack> {
        let (low, high) = numbers.ends.unwrap_or_default();
        let in_ticks = match self.summary {
            _ if numbers.has_non_finite => return Err(Lack::NoValue("the column holds NaN or an infinity")),
            _ if numbers.count == 0 => return Err(Lack::NoValue("the column has no value")),
            Summary::Min | Summary::Quantile(_) => self.of_rank(low),
            Summary::Max => self.of_rank(high),
            Summary::Median => (self.of_rank(low) + self.of_rank(high)).half(),
            Summary::Sum => numbers.sum.total(),
            Summary::Mean => numbers.sum.total() / BigDecimal::from(numbers.count),
        };
        let value = in_ticks * BigDecimal::new(1.into(), scale_of(&self.kind).into());
        Ok(match self.kind {
            ColumnType::Decimal { .. } => Figure::Exact(value),
            ColumnType::Integer { .. } if value.is_integer() => Figure::Exact(value),
            // By its shortest spelling, or 0.1 would lie above 0.1.
            ColumnType::Float { bits: ..64 } => {
                Figure::Float((nearest_f64(&value) as f32).to_string().parse().unwrap_or(f64::NAN))
            }
            _ => Figure::Float(nearest_f64(&value)),
        })
    }

    fn of_rank(&self, rank: i128) -> BigDecimal {
        if !matches!(self.kind, ColumnType::Float { .. }) {
            return rank.into();
        }
        let bits = rank as u64;
        BigDecimal::try_from(f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })).unwrap_or_default()
    }
}

impl Numbers {
    fn widen(&mut self, (low, high): (i128, i128)) {
        self.ends = Some(self.ends.map_or((low, high), |ends| (ends.0.min(low), ends.1.max(high))));
    }
}

impl From<super::Digest> for Gathered {
    fn from(super::Digest { count, has_non_finite, sum, ends, .. }: super::Digest) -> Self {
        let numbers = Numbers { count, has_non_finite, sum: sum.into_iter().collect(), ends, unsorted: Vec::new() };
        Self { numbers, sorting: None }
    }
}

impl Gathered {
    pub fn add(&mut self, more: Numbers) -> io::Result<()> {
        self.numbers.count += more.count;
        self.numbers.has_non_finite |= more.has_non_finite;
        self.numbers.sum.merge(more.sum);
        more.ends.into_iter().for_each(|ends| self.numbers.widen(ends));
        let Some((sorter, _)) = &mut self.sorting else { return Ok(()) };
        let mut keys = more.unsorted.into_iter().map(|rank| (rank ^ i128::MIN).to_be_bytes());
        keys.try_for_each(|key| sorter.add(Record { key: &key, row: 0, segment_length: 0 }))
    }

    pub fn finish(&mut self, control: &Control) -> Result<(), Stop> {
        let Some(((sorter, summary), last)) = self.sorting.take().zip(self.numbers.count.checked_sub(1)) else {
            return Ok(());
        };
        let wanted = match summary {
            Summary::Quantile(share) => {
                [(share * last).with_scale_round(0, RoundingMode::HalfUp).to_u64().unwrap_or(last); 2]
            }
            _ => [last / 2, last.div_ceil(2)],
        };
        let mut place = 0;
        let visit = |record: Record| {
            if let Some(key) = record.key.first_chunk().filter(|_| wanted.contains(&place)) {
                let rank = i128::from_be_bytes(*key) ^ i128::MIN;
                self.numbers.widen((rank, rank));
            }
            place += 1;
        };
        sorter.drain(visit, control)
    }
}

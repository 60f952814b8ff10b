//! The one accumulator behind every count, sum, extreme and quantile of a column. All of its arithmetic is exact.
//!
//! Each chunk updates an accumulator of its own, and those are merged. A check applies its bound to the finished value.

use std::io;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::{ColumnType, Statistic};

use super::exact_sum::{ExactSum, Term};
use super::sorter::Sorter;
use crate::Control;
use crate::input::Stop;
use crate::spill::{Budget, Record};
use crate::values::constant::scale_of;
use crate::values::frame::{Frame, Value};
use crate::values::keys::{float_bits, float_of_bits};

pub const NO_VALUE: &str = "the column has no value";
pub const NON_FINITE: &str = "the column holds NaN or an infinity";

/// What an accumulator tracks in addition to the count of values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tracked {
    Count,
    Extremes,
    Sum,
    SumAndSquares,
    /// A sum that converts each float to its shortest decimal form, which is the number that the sender added up.
    DecimalSum,
    /// Every value, to be sorted for a quantile.
    Values,
}

/// Accumulates one column. Values are stored as sort keys: the ticks of an exact value, or bits that sort as the float
/// does.
#[derive(Debug, Default)]
pub struct Accumulator {
    /// How many values are not null.
    pub count: u64,
    pub has_non_finite: bool,
    pub sum: ExactSum,
    pub squares: ExactSum,
    /// The least and the greatest sort key. For a quantile, the one or two values at its position.
    pub extremes: Option<(i128, i128)>,
    /// The sum of the floats under [`Tracked::DecimalSum`].
    pub decimal_sum: BigDecimal,
    pub unsorted: Vec<i128>,
}

impl Accumulator {
    /// Accumulates the `rows` of one column of a chunk.
    pub fn of_chunk(
        frame: &Frame,
        column: usize,
        kind: &ColumnType,
        rows: &Bitmap,
        tracked: Tracked,
    ) -> PolarsResult<Self> {
        let present = rows & &frame.present(column)?;
        let mut accumulator = Self { count: present.set_bits() as u64, ..Self::default() };
        if tracked != Tracked::Count {
            let values = frame.values(column)?;
            present.true_idx_iter().for_each(|row| accumulator.update(values.at(row), kind, tracked));
        }
        Ok(accumulator)
    }

    #[inline]
    fn update(&mut self, value: Value, kind: &ColumnType, tracked: Tracked) {
        let (key, term) = match value {
            Value::Exact(mantissa) => (mantissa, Term { mantissa, exponent: 0 }),
            Value::Float(value) if value.is_finite() => (float_bits(value).into(), Term::of_float(value)),
            _ => {
                self.has_non_finite = true;
                return;
            }
        };
        match (tracked, value, kind) {
            (Tracked::Count, ..) => {}
            (Tracked::Extremes, ..) => self.extend_extremes((key, key)),
            (Tracked::DecimalSum, Value::Float(value), ColumnType::Float { bits: 64 }) => {
                self.decimal_sum += shortest_decimal(value)
            }
            (Tracked::DecimalSum, Value::Float(value), _) => self.decimal_sum += shortest_decimal(value as f32),
            (Tracked::Sum | Tracked::DecimalSum, ..) => self.sum.add(term),
            (Tracked::SumAndSquares, ..) => {
                self.sum.add(term);
                self.squares.add_square(term);
            }
            (Tracked::Values, ..) => self.unsorted.push(key),
        }
    }

    fn extend_extremes(&mut self, (low, high): (i128, i128)) {
        self.extremes = Some(self.extremes.map_or((low, high), |known| (known.0.min(low), known.1.max(high))));
    }

    /// Computes a statistic. The sum of no values is zero. The error says why the statistic has no value.
    pub fn statistic(&self, statistic: Statistic, kind: &ColumnType) -> Result<BigDecimal, &'static str> {
        /// Division and roots are computed to 100 digits. Rounding to fewer makes an exact result come out exact.
        const DIGITS_KEPT: u64 = 80;
        let (count, sum) = (BigDecimal::from(self.count), self.sum.total());
        let in_ticks = match statistic {
            _ if self.has_non_finite => return Err(NON_FINITE),
            Statistic::Sum => sum + &self.decimal_sum,
            Statistic::Mean if self.count == 0 => return Err(NO_VALUE),
            Statistic::Mean => (sum / count).with_prec(DIGITS_KEPT),
            Statistic::StandardDeviation if self.count < 2 => return Err("the column has fewer than two values"),
            Statistic::StandardDeviation => {
                let variance = (&count * self.squares.total() - sum.square()) / (count.square() - &count);
                variance.sqrt().unwrap_or_default().with_prec(DIGITS_KEPT)
            }
        };
        Ok(scaled(in_ticks, kind))
    }

    /// The numbers that [`Self::extremes`] stand for. The error says why there are none.
    pub fn extreme_values(&self, kind: &ColumnType) -> Result<(BigDecimal, BigDecimal), &'static str> {
        if self.has_non_finite {
            return Err(NON_FINITE);
        }
        let (low, high) = self.extremes.ok_or(NO_VALUE)?;
        Ok((value_of_key(low, kind), value_of_key(high, kind)))
    }
}

/// Which of a column's sorted values are wanted.
pub enum Position {
    Median,
    Quantile(BigDecimal),
}

/// The accumulator of a whole batch. For a quantile it sorts the values, on disk if they exceed the budget.
#[derive(Default)]
pub struct BatchAccumulator {
    pub total: Accumulator,
    sorting: Option<(Sorter, Position)>,
}

impl From<Accumulator> for BatchAccumulator {
    fn from(total: Accumulator) -> Self {
        Self { total, sorting: None }
    }
}

impl BatchAccumulator {
    pub fn sorting_for(position: Position, budget: &Budget) -> Self {
        Self { total: Accumulator::default(), sorting: Some((Sorter::new(budget.clone()), position)) }
    }

    pub fn merge(&mut self, chunk: Accumulator) -> io::Result<()> {
        let total = &mut self.total;
        total.count += chunk.count;
        total.has_non_finite |= chunk.has_non_finite;
        total.sum.merge(chunk.sum);
        total.squares.merge(chunk.squares);
        total.decimal_sum += chunk.decimal_sum;
        chunk.extremes.into_iter().for_each(|extremes| total.extend_extremes(extremes));
        let Some((sorter, _)) = &mut self.sorting else { return Ok(()) };
        let mut keys = chunk.unsorted.into_iter().map(|key| (key ^ i128::MIN).to_be_bytes());
        keys.try_for_each(|key| sorter.add(Record { key: &key, row: 0, segment_length: 0 }))
    }

    /// Finds the values at the quantile, if there is one.
    pub fn finish(&mut self, control: &Control) -> Result<(), Stop> {
        let Some(((sorter, position), last)) = self.sorting.take().zip(self.total.count.checked_sub(1)) else {
            return Ok(());
        };
        let wanted = match position {
            Position::Quantile(share) => {
                [(share * last).with_scale_round(0, RoundingMode::HalfUp).to_u64().unwrap_or(last); 2]
            }
            Position::Median => [last / 2, last.div_ceil(2)],
        };
        let mut index = 0;
        let visit = |record: Record| {
            if let Some(key) = record.key.first_chunk().filter(|_| wanted.contains(&index)) {
                let key = i128::from_be_bytes(*key) ^ i128::MIN;
                self.total.extend_extremes((key, key));
            }
            index += 1;
        };
        sorter.drain(visit, control)
    }
}

/// Converts a number of the column's ticks to the number that it represents.
fn scaled(ticks: BigDecimal, kind: &ColumnType) -> BigDecimal {
    ticks * BigDecimal::new(1.into(), scale_of(kind).into())
}

fn value_of_key(key: i128, kind: &ColumnType) -> BigDecimal {
    if !matches!(kind, ColumnType::Float { .. }) {
        return scaled(key.into(), kind);
    }
    BigDecimal::try_from(float_of_bits(key as u64)).unwrap_or_default()
}

fn shortest_decimal(finite: impl std::fmt::LowerExp) -> BigDecimal {
    format!("{finite:e}").parse().unwrap_or_default()
}

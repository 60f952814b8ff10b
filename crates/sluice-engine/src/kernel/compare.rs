//! Compares a column with a constant or with another column.

use std::cmp::Ordering;

use polars::prelude::*;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::{ColumnType, Comparison, Number, Operand, Zone};

use crate::columns::Columns;
use crate::values::bits::bits_of;
use crate::values::constant::{Constant, NANOS_PER_DAY, scale_of, tick_nanos, wall_clock_nanos};
use crate::values::frame::{Frame, Value, Values};

pub struct Bound {
    column: usize,
    comparison: Comparison,
    against: Against,
}

enum Against {
    Constant(Constant),
    Column(usize, Box<TypePair>),
}

impl Bound {
    pub fn bind(column: usize, comparison: Comparison, operand: &Operand, columns: &Columns) -> Result<Self, String> {
        let kind = columns.kind(column);
        let against = match operand {
            Operand::Value(literal) => Against::Constant(match (kind, literal.number()) {
                // As in Pointblank, an integer against a float compares as floats.
                (ColumnType::Integer { .. }, Some(number @ Number::Fraction(_))) => Constant::Float(number.to_f64()),
                _ => Constant::of(literal, kind)?,
            }),
            Operand::Column(name) => {
                let other = columns.require(name)?;
                Against::Column(other, Box::new(TypePair { left: kind.clone(), right: columns.kind(other).clone() }))
            }
        };
        Ok(Self { column, comparison, against })
    }

    /// The rows in which both sides have a value that is not NaN.
    pub fn comparable(&self, frame: &Frame) -> PolarsResult<Bitmap> {
        let own = frame.comparable(self.column)?;
        match self.against {
            Against::Constant(_) => Ok(own),
            Against::Column(other, _) => Ok(&own & &frame.comparable(other)?),
        }
    }

    /// Returns the rows in which the comparison holds. The result is meaningful only in the comparable rows.
    pub fn holds(&self, frame: &Frame) -> PolarsResult<Bitmap> {
        let (values, comparison) = (frame.values(self.column)?, self.comparison);
        match &self.against {
            Against::Constant(constant) => against_constant(values, comparison, constant, frame),
            Against::Column(other, types) => {
                let others = frame.values(*other)?;
                let holds =
                    |row| types.order(values.at(row), others.at(row)).is_some_and(|order| comparison.holds(order));
                Ok((0..frame.rows()).map(holds).collect())
            }
        }
    }
}

fn against_constant(
    values: &Values,
    comparison: Comparison,
    constant: &Constant,
    frame: &Frame,
) -> PolarsResult<Bitmap> {
    use Comparison::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
    Ok(match (values, constant) {
        (Values::Text(texts), Constant::Text(text)) => {
            texts.downcast_as_array().values_iter().map(|cell| comparison.holds(cell.cmp(text))).collect()
        }
        (Values::Float(floats), Constant::Float(value)) => compare(floats, comparison, *value),
        (Values::Narrow(ticks), Constant::Float(value)) => {
            compare(ticks.cast(&DataType::Float64)?.f64()?, comparison, *value)
        }
        (Values::Wide(ticks), Constant::Float(value)) => {
            compare(ticks.cast(&DataType::Float64)?.f64()?, comparison, *value)
        }
        (_, &Constant::Ticks { floor, is_exact: false }) => {
            let on_the_tick = Constant::Ticks { floor, is_exact: true };
            match comparison {
                Greater | AtLeast => against_constant(values, Greater, &on_the_tick, frame)?,
                Less | AtMost => against_constant(values, AtMost, &on_the_tick, frame)?,
                Equal | NotEqual => frame.every_row(comparison == NotEqual),
            }
        }
        (Values::Wide(ticks), Constant::Ticks { floor, .. }) => compare(ticks, comparison, *floor),
        (Values::Narrow(ticks), Constant::Ticks { floor, .. }) => match i64::try_from(*floor) {
            Ok(floor) => compare(ticks, comparison, floor),
            Err(_) => frame.every_row(comparison.holds(0.cmp(floor))),
        },
        _ => polars_bail!(ComputeError: "the constant does not fit the column"),
    })
}

fn compare<T: PolarsNumericType>(column: &ChunkedArray<T>, comparison: Comparison, constant: T::Native) -> Bitmap {
    let values = column.downcast_as_array().values();
    match comparison {
        Comparison::Greater => bits_of(values, |value| *value > constant),
        Comparison::AtLeast => bits_of(values, |value| *value >= constant),
        Comparison::Less => bits_of(values, |value| *value < constant),
        Comparison::AtMost => bits_of(values, |value| *value <= constant),
        Comparison::Equal => bits_of(values, |value| *value == constant),
        Comparison::NotEqual => bits_of(values, |value| *value != constant),
    }
}

/// The types of two compared columns. The right value is interpreted in the left column's type, just as a literal is.
struct TypePair {
    left: ColumnType,
    right: ColumnType,
}

impl TypePair {
    fn order(&self, left: Value, right: Value) -> Option<Ordering> {
        let as_float = |ticks: i128, kind| ticks as f64 / 10_f64.powi(scale_of(kind).into());
        match (left, right) {
            (Value::Exact(left), Value::Exact(right)) => Some(self.exact_order(left, right)),
            (Value::Exact(left), Value::Float(right)) => as_float(left, &self.left).partial_cmp(&right),
            (Value::Float(left), Value::Exact(right)) => left.partial_cmp(&as_float(right, &self.right)),
            (left, right) => left.partial_cmp(&right),
        }
    }

    fn exact_order(&self, left: i128, right: i128) -> Ordering {
        let Some((left_tick, right_tick)) = tick_nanos(&self.left).zip(tick_nanos(&self.right)) else {
            // A product that overflows is larger in magnitude than every decimal, and saturation preserves that order.
            let (left_scale, right_scale) = (scale_of(&self.left), scale_of(&self.right));
            let raised = |ticks: i128, by: u8| ticks.saturating_mul(10_i128.pow(by.into()));
            return raised(left, right_scale.saturating_sub(left_scale))
                .cmp(&raised(right, left_scale.saturating_sub(right_scale)));
        };
        let (left_nanos, right_nanos) = (left * i128::from(left_tick), right * i128::from(right_tick));
        let on_the_clock = |nanos, zone: &Zone| wall_clock_nanos(nanos, *zone);
        match (&self.left, &self.right) {
            (ColumnType::Date, ColumnType::Datetime { zone, .. }) => {
                left.cmp(&on_the_clock(right_nanos, zone).div_euclid(NANOS_PER_DAY.into()))
            }
            (ColumnType::Datetime { zone, .. }, ColumnType::Date) => on_the_clock(left_nanos, zone).cmp(&right_nanos),
            _ => left_nanos.cmp(&right_nanos),
        }
    }
}

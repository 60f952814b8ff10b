//! Computes a column's exact sum and extremes with Spark SQL aggregates. The local kernels then check the results
//! against their limits.

use bigdecimal::{BigDecimal, ToPrimitive};
use sluice_contract::model::ColumnType;

use super::table::{Column, Translated, untranslatable};
use crate::kernel::{Accumulator, Term};
use crate::values::constant::scale_of;
use crate::values::keys::float_bits;

/// A float is split into an integer part and two fractional parts of this many bits, whose sums are exact in any order.
const LIMB_BITS: i32 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AggregateKind {
    Count,
    Extremes,
    Sum,
    Squares,
}

pub struct ColumnAggregates {
    column: Column,
    wanted: AggregateKind,
    pub expressions: Vec<String>,
}

impl ColumnAggregates {
    pub fn of(column: &Column, wanted: AggregateKind, picked: &str) -> Translated<Self> {
        let value = if wanted == AggregateKind::Count { column.sql.clone() } else { column.value()? };
        let is_finite =
            if column.is_float() { format!("abs({value}) < double('Infinity')") } else { "true".to_owned() };
        let of_finite = |aggregate: String| format!("{aggregate} FILTER (WHERE {picked} AND {is_finite})");
        let sum = |term: &str| of_finite(format!("try_sum(CAST({term} AS DECIMAL(38, {})))", scale_of(&column.kind)));
        let mut expressions =
            vec![format!("count({value}) FILTER (WHERE {picked})"), of_finite(format!("count({value})"))];
        match (wanted, &column.kind) {
            (AggregateKind::Count, _) => {}
            (AggregateKind::Extremes, _) => {
                expressions.extend(["min", "max"].map(|end| of_finite(format!("{end}({value})"))))
            }
            (AggregateKind::Sum, ColumnType::Float { .. }) => {
                let mut rest = value.clone();
                for _ in 0..3 {
                    let limb = format!("try_cast({rest} AS BIGINT)");
                    expressions.push(sum(&limb));
                    rest = format!("(({rest} - {limb}) * {}D)", 1_u64 << LIMB_BITS);
                }
                expressions.push(of_finite(format!(
                    "count_if(abs({value}) > 9e18D OR NOT ({rest} <=> 0D) AND {value} IS NOT NULL)"
                )));
            }
            (AggregateKind::Sum, _) => expressions.push(sum(&value)),
            (AggregateKind::Squares, ColumnType::Integer { .. }) => {
                expressions.extend([
                    sum(&value),
                    sum(&format!("CAST({value} AS DECIMAL(19, 0)) * CAST({value} AS DECIMAL(19, 0))")),
                ]);
            }
            (AggregateKind::Squares, _) => return untranslatable("an exact standard deviation of fractions"),
        }
        Ok(Self { column: column.clone(), wanted, expressions })
    }

    /// Builds an accumulator from `results`, which has one entry for each expression. Returns `None` if Spark could not
    /// add up the values exactly.
    pub fn accumulator(&self, results: &[Option<String>]) -> Option<Accumulator> {
        let count = |index: usize| results.get(index)?.as_ref()?.parse::<u64>().ok();
        let mut accumulator =
            Accumulator { count: count(0)?, has_non_finite: count(0)? != count(1)?, ..Accumulator::default() };
        let ticks = |index: usize| {
            let number: BigDecimal = results.get(index)?.as_ref()?.parse().ok()?;
            number.with_scale(scale_of(&self.column.kind).into()).into_bigint_and_scale().0.to_i128()
        };
        let term = |index, exponent| Some(Term { mantissa: ticks(index)?, exponent });
        let sort_key = |index: usize| match self.column.is_float() {
            true => Some(float_bits(results.get(index)?.as_ref()?.parse().ok()?).into()),
            false => ticks(index),
        };
        match self.wanted {
            _ if accumulator.count == 0 || accumulator.has_non_finite => {}
            AggregateKind::Count => {}
            AggregateKind::Extremes => accumulator.extremes = Some((sort_key(2)?, sort_key(3)?)),
            AggregateKind::Sum if self.column.is_float() => {
                count(5).filter(|lost| *lost == 0)?;
                accumulator.sum = [term(2, 0)?, term(3, -LIMB_BITS)?, term(4, -2 * LIMB_BITS)?].into_iter().collect();
            }
            AggregateKind::Sum => accumulator.sum.add(term(2, 0)?),
            AggregateKind::Squares => {
                accumulator.sum.add(term(2, 0)?);
                accumulator.squares.add(term(3, 0)?);
            }
        }
        Some(accumulator)
    }
}

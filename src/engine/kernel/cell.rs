//! Tests of one cell at a time.

use hashbrown::HashSet;
use polars::prelude::PolarsResult;
use polars_arrow::array::Utf8ViewArray;
use polars_arrow::bitmap::Bitmap;

use super::compare::Bound;
use super::text::{Pattern, TextSet, once_a_value};
use crate::engine::bits::bits_of;

use crate::contract::{CellTest, ColumnType, Comparison, Literal};
use crate::engine::columns::Columns;
use crate::engine::constant::Constant;
use crate::engine::frame::{Frame, Values};
use crate::engine::keys::float_bits;

pub struct CellKernel<'a> {
    column: usize,
    test: Test<'a>,
    nulls_pass: bool,
}

enum Test<'a> {
    Fixed(bool),
    /// Every bound holds, or with `false`, at least one does not.
    Bounds(Vec<Bound>, bool),
    Member(Members, bool),
    Pattern(Pattern<'a>, bool),
    /// The format's shape, and what a value of that shape must pass too.
    Format(Option<Pattern<'a>>, Option<fn(&str) -> bool>),
    Length(std::ops::RangeInclusive<u64>),
}

#[derive(Default)]
struct Members {
    ticks: HashSet<i128>,
    floats: HashSet<u64>,
    texts: TextSet,
}

impl<'a> CellKernel<'a> {
    pub fn bind(column: usize, test: &'a CellTest, nulls_pass: bool, columns: &Columns) -> Result<Self, String> {
        let bound = |comparison, operand| Bound::bind(column, comparison, operand, columns);
        let test = match test {
            CellTest::Always => Test::Fixed(true),
            CellTest::Never => Test::Fixed(false),
            CellTest::Compare(comparison, operand) => Test::Bounds(vec![bound(*comparison, operand)?], true),
            CellTest::Range { left, right, inclusive: [from, to], inside } => {
                let lower = bound(if *from { Comparison::AtLeast } else { Comparison::Greater }, left)?;
                let upper = bound(if *to { Comparison::AtMost } else { Comparison::Less }, right)?;
                Test::Bounds(vec![lower, upper], *inside)
            }
            CellTest::Member { set, inside } => Test::Member(Members::bind(set, columns.kind(column))?, *inside),
            CellTest::Pattern { regex, found } => Test::Pattern(Pattern::new(regex), *found),
            CellTest::Format(spec) => Test::Format(spec.shape.as_ref().map(Pattern::new), spec.test),
            CellTest::Length { min, max } => Test::Length(min.unwrap_or(0)..=max.unwrap_or(u64::MAX)),
        };
        Ok(Self { column, test, nulls_pass })
    }

    pub fn passing(&self, frame: &Frame) -> PolarsResult<Bitmap> {
        let mut judged = frame.present(self.column)?;
        let passing = match &self.test {
            Test::Fixed(passes) => frame.every_row(*passes),
            Test::Bounds(bounds, inside) => {
                let mut within = frame.every_row(true);
                for bound in bounds {
                    judged = &judged & &bound.comparable(frame)?;
                    within = &within & &bound.holds(frame)?;
                }
                if *inside { within } else { !&within }
            }
            Test::Member(members, true) => members.contain(frame.values(self.column)?),
            Test::Member(members, false) => !&members.contain(frame.values(self.column)?),
            Test::Pattern(pattern, true) => self.on_texts(frame, |texts| pattern.is_found_in(texts))?,
            Test::Pattern(pattern, false) => self.on_texts(frame, |texts| !&pattern.is_found_in(texts))?,
            Test::Format(shape, test) => self.on_texts(frame, |texts| {
                let shaped = shape
                    .as_ref()
                    .map_or_else(|| Bitmap::new_with_value(true, texts.len()), |shape| shape.is_found_in(texts));
                let Some(test) = test else { return shaped };
                shaped.iter().zip(texts.values_iter()).map(|(is_shaped, text)| is_shaped && test(text)).collect()
            })?,
            Test::Length(range) => self.on_texts(frame, |texts| {
                texts.values_iter().map(|text| range.contains(&(text.chars().count() as u64))).collect()
            })?,
        };
        Ok(judged.select_constant(&passing, self.nulls_pass))
    }

    fn on_texts(&self, frame: &Frame, judge: impl Fn(&Utf8ViewArray) -> Bitmap) -> PolarsResult<Bitmap> {
        Ok(match frame.values(self.column)? {
            Values::Text(texts) => once_a_value(texts.downcast_as_array(), judge),
            // Only a column of nulls gets here.
            _ => frame.every_row(false),
        })
    }
}

impl Members {
    fn bind(set: &[Literal], kind: &ColumnType) -> Result<Self, String> {
        let mut members = Self::default();
        for literal in set {
            match Constant::of(literal, kind)? {
                Constant::Ticks { floor, is_exact } => members.ticks.extend(is_exact.then_some(floor)),
                Constant::Float(value) => members.floats.extend([float_bits(value)]),
                Constant::Text(text) => members.texts.insert(text),
            }
        }
        Ok(members)
    }

    fn contain(&self, values: &Values) -> Bitmap {
        match values {
            Values::Narrow(values) => {
                bits_of(values.downcast_as_array().values(), |value| self.ticks.contains(&i128::from(*value)))
            }
            Values::Wide(values) => bits_of(values.downcast_as_array().values(), |value| self.ticks.contains(value)),
            Values::Float(values) => {
                bits_of(values.downcast_as_array().values(), |value| self.floats.contains(&float_bits(*value)))
            }
            Values::Text(values) => self.texts.contains(values.downcast_as_array()),
        }
    }
}

//! Tests of one cell at a time.

use hashbrown::HashSet;
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use regex::Regex;

use super::compare::Bound;
use crate::contract::spec::Spec;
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
    Pattern(&'a Regex, bool),
    Format(&'a Spec),
    Length(std::ops::RangeInclusive<u64>),
}

#[derive(Default)]
struct Members {
    ticks: HashSet<i128>,
    floats: HashSet<u64>,
    texts: HashSet<String>,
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
            CellTest::Pattern { regex, found } => Test::Pattern(regex, *found),
            CellTest::Format(spec) => Test::Format(spec),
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
            Test::Pattern(regex, found) => self.each_text(frame, |text| regex.is_match(text) == *found)?,
            Test::Format(spec) => self.each_text(frame, |text| spec.admits(text))?,
            Test::Length(range) => self.each_text(frame, |text| range.contains(&(text.chars().count() as u64)))?,
        };
        Ok(judged.select_constant(&passing, self.nulls_pass))
    }

    fn each_text(&self, frame: &Frame, test: impl Fn(&str) -> bool) -> PolarsResult<Bitmap> {
        Ok(match frame.values(self.column)? {
            Values::Text(texts) => texts.downcast_as_array().values_iter().map(test).collect(),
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
                Constant::Text(text) => members.texts.extend([text]),
            }
        }
        Ok(members)
    }

    fn contain(&self, values: &Values) -> Bitmap {
        match values {
            Values::Narrow(values) => {
                values.downcast_as_array().values_iter().map(|value| self.ticks.contains(&i128::from(*value))).collect()
            }
            Values::Wide(values) => {
                values.downcast_as_array().values_iter().map(|value| self.ticks.contains(value)).collect()
            }
            Values::Float(values) => values
                .downcast_as_array()
                .values_iter()
                .map(|value| self.floats.contains(&float_bits(*value)))
                .collect(),
            Values::Text(values) => {
                values.downcast_as_array().values_iter().map(|text| self.texts.contains(text)).collect()
            }
        }
    }
}

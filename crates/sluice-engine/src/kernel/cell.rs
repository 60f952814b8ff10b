//! Tests of one cell at a time.

use bigdecimal::BigDecimal;
use hashbrown::HashSet;
use polars::prelude::PolarsResult;
use polars_arrow::array::Utf8ViewArray;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::rules::json_schema::JsonSchema;
use sluice_contract::model::rules::text::TextTest;
use sluice_contract::model::{CellTest, ColumnType, Comparison, Literal, NullPolicy};

use super::compare::Bound;
use super::document::DocumentColumn;
use super::text::{Pattern, TextSet, once_per_value};
use crate::columns::Columns;
use crate::values::bits::bits_of;
use crate::values::constant::{Constant, scale_of};
use crate::values::frame::{Frame, Values};
use crate::values::keys::float_bits;

pub struct CellKernel<'a> {
    column: usize,
    /// The other columns with which `column` is compared.
    others: Vec<usize>,
    test: Test<'a>,
    nulls: NullPolicy,
}

enum Test<'a> {
    Fixed(bool),
    /// With `true`, every bound must hold. With `false`, at least one must not.
    Bounds(Vec<Bound>, bool),
    Member(Members, bool),
    Pattern(Pattern<'a>, bool),
    /// The pattern of a format, and a further test that a matching value must pass.
    Format(Option<Pattern<'a>>, Option<fn(&str) -> bool>),
    Text(&'a TextTest),
    Length(std::ops::RangeInclusive<u64>),
    MultipleOf(Multiples),
    Conforms(&'a JsonSchema, DocumentColumn),
}

#[derive(Default)]
struct Members {
    ticks: HashSet<i128>,
    floats: HashSet<u64>,
    texts: TextSet,
}

impl<'a> CellKernel<'a> {
    pub fn bind(read: &[usize], test: &'a CellTest, nulls: NullPolicy, columns: &Columns) -> Result<Self, String> {
        let column = read[0];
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
            CellTest::Text(test) => Test::Text(test),
            CellTest::MultipleOf(step) => Test::MultipleOf(Multiples::of(step, columns.kind(column))),
            CellTest::Conforms(schema) => Test::Conforms(schema, DocumentColumn::at(column, columns)),
        };
        Ok(Self { column, others: read[1..].to_vec(), test, nulls })
    }

    pub fn passing(&self, frame: &Frame) -> PolarsResult<Bitmap> {
        let mut validated = frame.present(self.column)?;
        let passing = match &self.test {
            Test::Fixed(passes) => frame.every_row(*passes),
            Test::Bounds(bounds, inside) => {
                let mut within = frame.every_row(true);
                for bound in bounds {
                    validated = &validated & &bound.comparable(frame)?;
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
            Test::Text(test) => {
                self.on_texts(frame, |texts| texts.values_iter().map(|text| test.accepts(text)).collect())?
            }
            Test::MultipleOf(multiples) => multiples.contain(frame.values(self.column)?),
            Test::Conforms(schema, column) => column.conforming(schema, frame)?,
        };
        if self.nulls == NullPolicy::all(self.nulls.null) {
            return Ok(validated.select_constant(&passing, self.nulls.null));
        }
        Ok(&(&validated & &passing) | &(&!&validated & &self.passing_without_value(frame)?))
    }

    /// Among the rows whose value is null, absent or NaN, returns those that the null policy lets pass.
    fn passing_without_value(&self, frame: &Frame) -> PolarsResult<Bitmap> {
        let NullPolicy { null, absent, nan } = self.nulls;
        let blank = match frame.absent(self.column)? {
            Some(is_absent) => is_absent.select_constant(&frame.every_row(absent), null),
            None => frame.every_row(null || absent),
        };
        let mut filled = frame.present(self.column)?;
        for other in &self.others {
            filled = &filled & &frame.present(*other)?;
        }
        Ok((!&filled).select_constant(&blank, nan))
    }

    fn on_texts(&self, frame: &Frame, validate: impl Fn(&Utf8ViewArray) -> Bitmap) -> PolarsResult<Bitmap> {
        Ok(match frame.values(self.column)? {
            Values::Text(texts) => once_per_value(texts.downcast_as_array(), validate),
            // Only a column of nulls gets here.
            _ => frame.every_row(false),
        })
    }
}

struct Multiples {
    step: BigDecimal,
    kind: ColumnType,
    /// The step in the column's ticks, if it is a whole number of them.
    ticks: Option<i128>,
}

impl Multiples {
    fn of(step: &BigDecimal, kind: &ColumnType) -> Self {
        let ticks = match Constant::scaled(step, scale_of(kind)) {
            Constant::Ticks { floor, is_exact: true } => Some(floor),
            _ => None,
        };
        Self { step: step.clone(), kind: kind.clone(), ticks }
    }

    fn contain(&self, values: &Values) -> Bitmap {
        let holds = |value: BigDecimal| value % &self.step == 0;
        let of_ticks = |value: i128| match self.ticks {
            Some(step) => value % step == 0,
            None => holds(BigDecimal::new(value.into(), scale_of(&self.kind).into())),
        };
        let of_float = |value: &f64| {
            let is_wide = self.kind == ColumnType::FLOAT64;
            if is_wide { format!("{value:e}") } else { format!("{:e}", *value as f32) }.parse().is_ok_and(holds)
        };
        match values {
            Values::Narrow(values) => bits_of(values.downcast_as_array().values(), |value| of_ticks((*value).into())),
            Values::Wide(values) => bits_of(values.downcast_as_array().values(), |value| of_ticks(*value)),
            Values::Float(values) => bits_of(values.downcast_as_array().values(), of_float),
            Values::Text(values) => Bitmap::new_zeroed(values.len()),
        }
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

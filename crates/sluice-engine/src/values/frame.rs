//! A chunk's columns in the few physical forms that the kernels work on.

use std::cell::{Cell, OnceCell};

use polars::prelude::*;
use polars_arrow::bitmap::{Bitmap, MutableBitmap};
use sluice_contract::model::sql::value::SqlErrors;

use super::bits::bits_of;
use crate::input::{Cells, Chunk, cell_text};

/// One column's values. Integers also represent decimals, dates, times and booleans, each in its type's own ticks.
#[derive(Debug, Clone)]
pub enum Values {
    Narrow(Int64Chunked),
    Wide(Int128Chunked),
    Float(Float64Chunked),
    /// Text, and also binary and nested values formatted as text.
    Text(StringChunked),
}

impl Values {
    fn of(series: &Series) -> PolarsResult<Self> {
        let series = series.rechunk();
        let physical = series.to_physical_repr();
        Ok(match series.dtype() {
            DataType::Decimal(..) | DataType::Int128 | DataType::UInt64 => {
                Self::Wide(physical.cast(&DataType::Int128)?.i128()?.clone())
            }
            kind if kind.is_float() => Self::Float(series.cast(&DataType::Float64)?.f64()?.clone()),
            kind if kind.is_integer() || kind.is_temporal() || kind.is_bool() || kind.is_null() => {
                Self::Narrow(physical.cast(&DataType::Int64)?.i64()?.clone())
            }
            DataType::String | DataType::Categorical(..) | DataType::Enum(..) => {
                Self::Text(series.cast(&DataType::String)?.str()?.rechunk().into_owned())
            }
            _ => Self::Text(
                (0..series.len()).map(|row| cell_text(&series, row)).collect::<StringChunked>().rechunk().into_owned(),
            ),
        })
    }

    /// The value in `row`, which must not be null.
    #[inline]
    pub fn at(&self, row: usize) -> Value<'_> {
        match self {
            Self::Narrow(values) => Value::Exact(values.downcast_as_array().value(row).into()),
            Self::Wide(values) => Value::Exact(values.downcast_as_array().value(row)),
            Self::Float(values) => Value::Float(values.downcast_as_array().value(row)),
            Self::Text(values) => Value::Text(values.downcast_as_array().value(row)),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Value<'a> {
    Exact(i128),
    Float(f64),
    Text(&'a str),
}

/// A view of a chunk that converts a column when a check first asks for it and shares the result with the other checks.
pub struct Frame<'a> {
    chunk: &'a Chunk,
    values: Vec<OnceCell<Values>>,
    readable: Vec<OnceCell<Bitmap>>,
    unbroken_rows: Bitmap,
    /// Whether the batch cannot distinguish null from an absent key.
    pub is_table: bool,
    /// The rows that an earlier pass found valid. Without such a pass, every row is assumed to be valid.
    pub valid: Option<Bitmap>,
    /// The kinds of error that the conditions of the current check have met.
    sql_errors: Cell<SqlErrors>,
}

impl<'a> Frame<'a> {
    pub fn new(chunk: &'a Chunk, is_table: bool) -> Self {
        let width = chunk.columns.len();
        let unbroken_rows = all_but(chunk.rows, chunk.broken.iter().map(|(row, _)| *row));
        Self {
            chunk,
            values: vec![OnceCell::new(); width],
            readable: vec![OnceCell::new(); width],
            unbroken_rows,
            is_table,
            valid: None,
            sql_errors: Cell::default(),
        }
    }

    pub fn record_sql_errors(&self, errors: SqlErrors) {
        self.sql_errors.set(self.sql_errors.get() | errors);
    }

    pub fn take_sql_errors(&self) -> SqlErrors {
        self.sql_errors.take()
    }

    pub fn valid_rows(&self) -> Bitmap {
        self.valid.clone().unwrap_or_else(|| self.every_row(true))
    }

    /// Returns the rows in which the column's key is absent, or `None` if that cannot be distinguished from null.
    pub fn absent(&self, column: usize) -> PolarsResult<Option<Bitmap>> {
        let stated = self.chunk.columns[column].as_ref().and_then(|cells| cells.explicit_nulls.as_ref());
        stated.map(|stated| Ok(&all_but(self.rows(), stated.iter().copied()) & &!&self.present(column)?)).transpose()
    }

    /// For a column with several values per row, returns the row of each value.
    pub fn owners(&self, column: usize) -> Option<&'a [usize]> {
        self.chunk.columns[column].as_ref()?.owners.as_deref()
    }

    /// Returns a chunk with only this column, and with one row for each of its values.
    pub fn explode(&self, column: usize) -> PolarsResult<Chunk> {
        let series = self.series(column)?;
        let own = self.chunk.columns[column].as_ref().map(|cells| Cells {
            explicit_nulls: cells.explicit_nulls.clone(),
            wide_ticks: cells.wide_ticks.clone(),
            ..Cells::of(series.clone())
        });
        let cells = |index| own.clone().filter(|_| index == column);
        Ok(Chunk { rows: series.len(), columns: (0..=column).map(cells).collect(), ..Chunk::default() })
    }

    pub fn rows(&self) -> usize {
        self.chunk.rows
    }

    pub fn series(&self, column: usize) -> PolarsResult<&'a Series> {
        let cells = self.chunk.columns[column].as_ref();
        cells.map(|cells| &cells.series).ok_or_else(|| polars_err!(ComputeError: "the column was not read"))
    }

    /// Like [`Self::series`], but in the form to compute with, which differs for [`Cells::wide_ticks`].
    pub fn operand(&self, column: usize) -> PolarsResult<&'a Series> {
        let wide = self.chunk.columns[column].as_ref().and_then(|cells| cells.wide_ticks.as_ref());
        wide.map_or_else(|| self.series(column), Ok)
    }

    pub fn values(&self, column: usize) -> PolarsResult<&Values> {
        match self.values[column].get() {
            Some(values) => Ok(values),
            None => Values::of(self.operand(column)?).map(|values| self.values[column].get_or_init(|| values)),
        }
    }

    /// The rows in which the column is not null.
    pub fn present(&self, column: usize) -> PolarsResult<Bitmap> {
        let series = self.series(column)?;
        Ok(if series.has_nulls() { truths(&series.is_not_null()) } else { self.every_row(true) })
    }

    /// The rows in which the column is neither null nor NaN.
    pub fn comparable(&self, column: usize) -> PolarsResult<Bitmap> {
        match self.values(column)? {
            Values::Float(values) => {
                Ok(&bits_of(values.downcast_as_array().values(), |value| !value.is_nan()) & &self.present(column)?)
            }
            _ => self.present(column),
        }
    }

    /// The rows in which every one of `columns` could be read.
    pub fn readable(&self, columns: &[usize]) -> Bitmap {
        let with_errors = columns.iter().filter_map(|&column| {
            let cells = self.chunk.columns[column].as_ref().filter(|cells| !cells.unreadable.is_empty())?;
            Some(
                self.readable[column]
                    .get_or_init(|| all_but(self.rows(), cells.unreadable.iter().map(|(row, _)| *row))),
            )
        });
        with_errors.fold(self.unbroken_rows.clone(), |rows, readable| &rows & readable)
    }

    pub fn every_row(&self, value: bool) -> Bitmap {
        Bitmap::new_with_value(value, self.rows())
    }
}

fn all_but(rows: usize, excepted: impl Iterator<Item = usize>) -> Bitmap {
    let mut bits = MutableBitmap::from_len_set(rows);
    excepted.for_each(|row| bits.set(row, false));
    bits.freeze()
}

/// Returns the rows in which `answers` is true. A null counts as false.
pub fn truths(answers: &BooleanChunked) -> Bitmap {
    let answers = answers.rechunk();
    let array = answers.downcast_as_array();
    match answers.rechunk_validity() {
        Some(known) => array.values() & &known,
        None => array.values().clone(),
    }
}

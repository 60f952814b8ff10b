//! Finds the values that are far from the rest of their column. They are stored until the column's spread is known.

use std::io;

use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::ColumnType;
use sluice_contract::model::rules::outliers::{OutlierMethod, OutlierRule};

use super::sorter::Sorter;
use crate::Control;
use crate::input::Stop;
use crate::spill::{Budget, Record};
use crate::tally::Failures;
use crate::values::constant::scale_of;
use crate::values::frame::{Frame, Value};
use crate::values::keys::{float_bits, float_of_bits};

pub struct OutlierKernel<'a> {
    rule: &'a OutlierRule,
    column: usize,
    ticks_per_unit: f64,
}

impl<'a> OutlierKernel<'a> {
    pub fn bind(rule: &'a OutlierRule, column: usize, kind: &ColumnType) -> Self {
        Self { rule, column, ticks_per_unit: 10_f64.powi(scale_of(kind).into()) }
    }

    pub fn start(&self, budget: &Budget) -> OutlierState {
        let sorter = || Sorter::new(Budget { bytes: budget.bytes / 2, ..budget.clone() });
        OutlierState {
            method: self.rule.method,
            factor: self.rule.factor,
            values: Some(sorter()),
            for_quartiles: (self.rule.method == OutlierMethod::InterquartileRange).then(sorter),
            count: 0,
            mean: 0.0,
            squared_deviations: 0.0,
        }
    }

    pub fn numbers(&self, frame: &Frame, rows: &Bitmap) -> PolarsResult<Vec<(usize, f64)>> {
        let (values, present) = (frame.values(self.column)?, rows & &frame.present(self.column)?);
        let number = |row| match values.at(row) {
            Value::Exact(ticks) => ticks as f64 / self.ticks_per_unit,
            Value::Float(value) => value,
            Value::Text(_) => f64::NAN,
        };
        Ok(present.true_idx_iter().map(|row| (row, number(row))).collect())
    }
}

pub struct OutlierState {
    method: OutlierMethod,
    factor: f64,
    values: Option<Sorter>,
    /// A second copy of the values, since a sorter can be read only once.
    for_quartiles: Option<Sorter>,
    count: u64,
    mean: f64,
    squared_deviations: f64,
}

impl OutlierState {
    /// Adds a chunk's numbers. Chunks arrive in file order, so the rounding does not depend on their size.
    pub fn add(&mut self, numbers: &[(usize, f64)], first_row: u64, failures: &mut Failures) -> io::Result<()> {
        for &(row, value) in numbers {
            let row = first_row + row as u64;
            if !value.is_finite() {
                failures.add(&[], row);
                continue;
            }
            // This is Welford's update, which stays accurate when the mean is large and the spread is small.
            self.count += 1;
            let deviation = value - self.mean;
            self.mean += deviation / self.count as f64;
            self.squared_deviations += deviation * (value - self.mean);
            let record = Record { key: &float_bits(value).to_be_bytes(), row, segment_length: 0 };
            self.values.iter_mut().chain(&mut self.for_quartiles).try_for_each(|sorter| sorter.add(record))?;
        }
        Ok(())
    }

    pub fn finish(&mut self, failures: &mut Failures, control: &Control) -> Result<(), Stop> {
        let Some(values) = self.values.take().filter(|_| self.count > 1) else { return Ok(()) };
        let [low, high] = self.quartiles(control)?;
        let (margin, deviation) =
            (self.factor * (high - low), (self.squared_deviations / (self.count - 1) as f64).sqrt());
        let passes = |value: f64| match self.method {
            OutlierMethod::InterquartileRange => (low - margin..=high + margin).contains(&value),
            _ if deviation == 0.0 => true,
            // The squares overflowed, and every z-score would come out as zero.
            _ if deviation.is_infinite() => false,
            OutlierMethod::ZScore => ((value - self.mean) / deviation).abs() < self.factor,
            OutlierMethod::UpperZScore => (value - self.mean) / deviation < self.factor,
        };
        let check = |record: Record| {
            if !passes(value_of(record)) {
                failures.add(&[], record.row);
            }
        };
        values.drain(check, control)
    }

    /// Returns the first and the third quartile, or zeros if the method does not use them.
    fn quartiles(&mut self, control: &Control) -> Result<[f64; 2], Stop> {
        let Some(sorter) = self.for_quartiles.take() else { return Ok([0.0; 2]) };
        let positions = [0.25, 0.75].map(|share| share * (self.count - 1) as f64);
        let (mut quartiles, mut index) = ([0.0; 2], 0.0);
        let visit = |record: Record| {
            for (quartile, position) in quartiles.iter_mut().zip(positions) {
                if index == position.floor() {
                    *quartile = value_of(record);
                } else if index == position.ceil() {
                    *quartile += (value_of(record) - *quartile) * position.fract();
                }
            }
            index += 1.0;
        };
        sorter.drain(visit, control)?;
        Ok(quartiles)
    }
}

fn value_of(record: Record) -> f64 {
    record.key.first_chunk().map_or(f64::NAN, |bits| float_of_bits(u64::from_be_bytes(*bits)))
}

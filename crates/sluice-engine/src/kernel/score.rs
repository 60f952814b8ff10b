//! Scores of how well the rows meet the other checks.

use bigdecimal::BigDecimal;
use polars::prelude::PolarsResult;
use polars_arrow::bitmap::Bitmap;
use sluice_contract::model::Score;

use super::metric::share;
use super::{Kernel, PartialResult};
use crate::columns::Columns;
use crate::history::lookups::RunInputs;
use crate::tally::Segments;
use crate::values::frame::Frame;

pub struct ScoreKernel<'a> {
    score: &'a Score,
    columns: Vec<usize>,
    /// For a field score, the kernels of the field's rules.
    rules: Vec<Kernel<'a>>,
}

#[derive(Debug, Default)]
pub struct Counts {
    rows: u64,
    valid: u64,
    /// The number of rows that are missing a required key or that break a rule of the field.
    faulty: u64,
    valid_and_null: u64,
}

impl Counts {
    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.valid += other.valid;
        self.faulty += other.faulty;
        self.valid_and_null += other.valid_and_null;
    }
}

impl<'a> ScoreKernel<'a> {
    pub fn bind(score: &'a Score, read: &[usize], columns: &Columns, inputs: &RunInputs) -> Result<Self, String> {
        let rules = if let Score::Field(_, rules) = score { &rules[..] } else { &[] };
        let bind = |rule: &'a sluice_contract::model::Rule| {
            Kernel::bind(rule, &columns.require_all(rule.named_columns())?, columns, inputs)
        };
        Ok(Self { score, columns: read.to_vec(), rules: rules.iter().map(bind).collect::<Result<_, _>>()? })
    }

    pub fn counts(&self, frame: &Frame, rows: &Bitmap, segments: &Segments) -> PolarsResult<Counts> {
        let (valid, mut faulty, mut valid_and_null) = (rows & &frame.valid_rows(), frame.every_row(false), 0);
        if matches!(self.score, Score::Field(..)) {
            faulty = !&frame.readable(&self.columns[..1]);
            for rule in &self.rules {
                if let PartialResult::Failing(failing) = rule.evaluate(frame, &!&faulty, segments)? {
                    faulty = &faulty | &failing;
                }
            }
            valid_and_null = (&valid & &!&frame.present(self.columns[0])?).set_bits() as u64;
        } else {
            for column in &self.columns {
                if let Some(absent) = frame.absent(*column)? {
                    faulty = &faulty | &(&absent & &frame.readable(&[*column]));
                }
            }
        }
        let [rows, valid, faulty] = [rows, &valid, &(&faulty & rows)].map(|bits| bits.set_bits() as u64);
        Ok(Counts { rows, valid, faulty, valid_and_null })
    }

    pub fn metric_value(&self, &Counts { rows, valid, faulty, valid_and_null }: &Counts) -> BigDecimal {
        let sound = rows - faulty;
        match self.score {
            Score::ViolationRate if rows == 0 => 1.into(),
            Score::ViolationRate => share(rows - valid, rows),
            Score::Accuracy => share(valid, rows),
            Score::Completeness(_) => share(sound, rows),
            Score::Overall(_) => share(50 * (valid + sound), rows),
            Score::Field(..) => {
                share(100 * u128::from(sound) * u128::from(rows - valid_and_null), u128::from(rows).pow(2))
            }
        }
    }
}

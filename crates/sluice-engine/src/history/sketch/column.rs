//! Gathers the profile of one column.

use std::collections::BTreeMap;

use chrono::{Datelike, NaiveDate};
use polars::prelude::PolarsResult;
use sluice_contract::history::figure::Figure;
use sluice_contract::history::profile::ColumnProfile;
use sluice_contract::model::ColumnType;
use xxhash_rust::xxh3::xxh3_64;

use super::histogram::Histogram;
use super::sample::HashSample;
use crate::values::constant::{NANOS_PER_DAY, scale_of, tick_nanos};
use crate::values::frame::{Frame, Values};

/// A column with at most this many values has them all in its profile. Otherwise it has only the commonest.
const MAX_CODES: usize = 64;
const MAX_COMMONEST: usize = 10;
/// A column of numbers is taken for one of codes only if it has very few.
const MAX_NUMERIC_CODES: usize = 3;
const MAX_LABEL_BYTES: usize = 200;

#[derive(Clone)]
pub struct ColumnSketch {
    kind: ColumnType,
    count: u64,
    digest: u64,
    sample: HashSample,
    histogram: Histogram,
    fractions: u64,
    lower_case: u64,
    bytes: u64,
    /// The lowest and the highest number, or tick of a date.
    extremes: (f64, f64),
}

/// Digests are stored, so this must not change. A whole number has the same hash in every numeric type.
#[inline(always)]
fn hash_of_whole(number: i128) -> u64 {
    xxh3_64(&number.to_le_bytes())
}

impl ColumnSketch {
    pub fn new(kind: ColumnType) -> Self {
        let (sample, histogram, extremes) = (HashSample::default(), Histogram::default(), (f64::MAX, f64::MIN));
        Self { kind, count: 0, digest: 0, sample, histogram, fractions: 0, lower_case: 0, bytes: 0, extremes }
    }

    /// Adds a chunk's cells, and mixes their hashes into those of their rows. NaN and the infinities count as null.
    pub fn add(&mut self, frame: &Frame, column: usize, row_hashes: &mut [u64]) -> PolarsResult<()> {
        let unit = 10_f64.powi(scale_of(&self.kind).into());
        match frame.values(column)? {
            Values::Text(values) => mix(row_hashes, values.downcast_as_array().iter(), |text| self.add_text(text)),
            Values::Float(values) => {
                let finite = values.downcast_as_array().iter().map(|cell| cell.filter(|number| number.is_finite()));
                mix(row_hashes, finite, |number| self.add_number(*number));
            }
            Values::Narrow(values) => {
                mix(row_hashes, values.downcast_as_array().iter(), |ticks| {
                    self.add_whole((*ticks).into(), *ticks as f64)
                });
            }
            Values::Wide(values) => mix(row_hashes, values.downcast_as_array().iter(), |ticks| match unit {
                1.0 => self.add_whole(*ticks, *ticks as f64),
                _ => {
                    self.add_number(i64::try_from(*ticks).map_or_else(|_| *ticks as f64, |narrow| narrow as f64) / unit)
                }
            }),
        }
        Ok(())
    }

    #[inline(always)]
    fn add_text(&mut self, text: &str) -> u64 {
        self.bytes += text.len() as u64;
        self.lower_case += u64::from(text.as_bytes().first().is_some_and(u8::is_ascii_lowercase));
        let hash = xxh3_64(text.as_bytes());
        // An erasure would not find the start of a long value, so none of it is kept.
        self.add_hash(hash, || {
            if text.len() > MAX_LABEL_BYTES { format!("a long text ({hash:x})") } else { text.to_owned() }
        })
    }

    #[inline(always)]
    fn add_number(&mut self, number: f64) -> u64 {
        let whole = number as i64;
        if whole as f64 == number {
            return self.add_whole(whole.into(), number);
        }
        self.fractions += 1;
        self.add_size(number);
        self.add_hash(xxh3_64(&number.to_le_bytes()), || number.to_string())
    }

    #[inline(always)]
    fn add_whole(&mut self, whole: i128, number: f64) -> u64 {
        self.add_size(number);
        let is_boolean = matches!(self.kind, ColumnType::Boolean);
        self.add_hash(hash_of_whole(whole), || if is_boolean { (whole != 0).to_string() } else { whole.to_string() })
    }

    #[inline(always)]
    fn add_size(&mut self, number: f64) {
        self.histogram.add(number);
        self.extremes = (self.extremes.0.min(number), self.extremes.1.max(number));
    }

    #[inline(always)]
    fn add_hash(&mut self, hash: u64, label: impl FnOnce() -> String) -> u64 {
        self.count += 1;
        self.digest = self.digest.wrapping_add(hash);
        self.sample.add(hash, 1, label);
        hash
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.digest = self.digest.wrapping_add(other.digest);
        self.sample.merge(other.sample);
        self.histogram.merge(&other.histogram);
        self.fractions += other.fractions;
        self.lower_case += other.lower_case;
        self.bytes += other.bytes;
        self.extremes = (self.extremes.0.min(other.extremes.0), self.extremes.1.max(other.extremes.1));
    }

    /// `rows` is not zero.
    pub fn finish(self, rows: u64) -> ColumnProfile {
        let count = self.count;
        let mut figures = BTreeMap::from([(Figure::Nulls, (rows - count) as f64 / rows as f64)]);
        if count == 0 {
            return ColumnProfile { figures, ..ColumnProfile::default() };
        }
        figures.insert(Figure::Distinct, self.sample.distinct().min(count as f64));
        figures.insert(Figure::Repeats, 1.0 - self.sample.distinct_share(count));
        figures.extend(self.figures_of_its_type());
        let mut commonest = self.sample.by_frequency();
        if self.kind.is_numeric() && commonest.len() > MAX_NUMERIC_CODES || tick_nanos(&self.kind).is_some() {
            commonest.clear();
        } else if commonest.len() > MAX_CODES {
            commonest.truncate(MAX_COMMONEST);
            commonest.retain(|(_, count)| *count > 1);
        }
        ColumnProfile { count, figures, commonest, digest: Some(self.digest) }
    }

    fn figures_of_its_type(&self) -> Vec<(Figure, f64)> {
        let (per_value, (lowest, highest)) = (|part: u64| part as f64 / self.count as f64, self.extremes);
        let quantile = |share: f64| {
            let middle = self.histogram.at_rank((share * (self.count - 1) as f64) as u64).unwrap_or(0.0);
            if self.fractions == 0 { middle.round() } else { middle }.clamp(lowest, highest)
        };
        match (&self.kind, tick_nanos(&self.kind)) {
            (ColumnType::Date | ColumnType::Datetime { .. }, Some(nanos)) if lowest <= highest => {
                let days = (highest / (NANOS_PER_DAY / nanos) as f64).floor();
                vec![(Figure::LatestDate, days + f64::from(NaiveDate::default().num_days_from_ce()))]
            }
            (ColumnType::String, _) => {
                vec![(Figure::LowerCase, per_value(self.lower_case)), (Figure::Length, per_value(self.bytes))]
            }
            (kind, _) if kind.is_numeric() && lowest <= highest => {
                let always = [
                    (Figure::Zeros, per_value(self.histogram.zeros)),
                    (Figure::Negatives, per_value(self.histogram.negatives())),
                    (Figure::Fractions, per_value(self.fractions)),
                    (Figure::LowDecile, quantile(0.1)),
                    (Figure::Median, quantile(0.5)),
                    (Figure::HighDecile, quantile(0.9)),
                ];
                always.into_iter().chain(self.histogram.scale().map(|scale| (Figure::Scale, scale))).collect()
            }
            _ => Vec::new(),
        }
    }
}

#[inline(always)]
fn mix<T>(row_hashes: &mut [u64], cells: impl Iterator<Item = Option<T>>, mut add: impl FnMut(T) -> u64) {
    /// Any odd number with well-spread bits makes the order of the columns count.
    const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
    for (row_hash, cell) in row_hashes.iter_mut().zip(cells) {
        let hash = if let Some(value) = cell { add(value) } else { 1 };
        *row_hash = (row_hash.rotate_left(23) ^ hash).wrapping_mul(MULTIPLIER);
    }
}

//! Finds the sets of up to three columns whose values no two rows of a sample share, and how surprising that is.

use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;
use num_integer::Integer;
use polars::prelude::PolarsResult;
use sluice_contract::model::ColumnType;

use super::ColumnProfile;
use crate::values::frame::{Frame, Value};

/// These bound the search. The draft is validated against every row afterwards.
const MAX_COLUMNS: usize = 24;
const MAX_ROWS: usize = 100_000;

#[derive(Debug, Clone)]
pub struct UniqueSet {
    pub columns: Vec<String>,
    /// How many pairs of rows would be equal by chance, if the columns were independent of each other. For a single
    /// column, its values are taken to be spread evenly over their range, which text does not have.
    pub expected_repeats: f64,
    /// How many sets of this size were tried.
    pub tried: usize,
    /// Whether these are the first columns that could be part of such a set. Keys tend to come first.
    pub is_leading: bool,
}

/// The values of each candidate column in one sample. Text is replaced by its hash.
type SampleValues = Vec<Vec<i64>>;

pub struct KeyFinder {
    /// The layout index of each candidate column.
    candidates: Vec<usize>,
    samples: Vec<SampleValues>,
}

impl KeyFinder {
    pub fn new(columns: &[ColumnProfile], samples: usize) -> Self {
        let could_identify = |index: &usize| match &columns[*index].kind {
            ColumnType::Integer { .. }
            | ColumnType::Decimal { scale: Some(0), .. }
            | ColumnType::Time
            | ColumnType::Binary => true,
            other => other.is_text() || other.is_dated(),
        };
        let candidates: Vec<_> = (0..columns.len()).filter(could_identify).take(MAX_COLUMNS).collect();
        Self { samples: vec![vec![Vec::new(); candidates.len()]; samples], candidates }
    }

    pub fn add(&mut self, frame: &Frame, sample: usize) -> PolarsResult<()> {
        let (max_rows, readable) = (MAX_ROWS / self.samples.len(), frame.readable(&self.candidates));
        for (index, kept) in self.candidates.iter().zip(&mut self.samples[sample]) {
            let room = max_rows.saturating_sub(kept.len());
            if room > 0 {
                let (values, present) = (frame.values(*index)?, frame.present(*index)?);
                let rows = readable.true_idx_iter().take(room);
                kept.extend(rows.map(|row| match present.get_bit(row).then(|| values.at(row)) {
                    Some(Value::Exact(value)) => value as i64,
                    Some(Value::Text(text)) => xxhash_rust::xxh3::xxh3_64(text.as_bytes()).cast_signed(),
                    _ => 0,
                }));
            }
        }
        Ok(())
    }

    pub fn unique_sets(&self, columns: &[ColumnProfile]) -> Vec<UniqueSet> {
        let column = |candidate: usize| &columns[self.candidates[candidate]];
        // For each candidate and sample, the chance that two rows have the same value.
        let chances: Vec<Vec<_>> = (0..self.candidates.len())
            .map(|candidate| self.samples.iter().map(|sample| chance_of_equal(&sample[candidate])).collect())
            .collect();
        let varies = |candidate: &usize| chances[*candidate].iter().flatten().any(|chance| *chance < 1.0);
        let usable: Vec<_> =
            (0..chances.len()).filter(|candidate| column(*candidate).nulls == 0).filter(varies).collect();
        let (unique, repeating): (Vec<usize>, Vec<usize>) =
            usable.iter().partition(|candidate| chances[**candidate].iter().flatten().all(|chance| *chance == 0.0));
        let names = |set: &[usize]| set.iter().map(|candidate| column(*candidate).name.clone()).collect();

        // A row number before the table's own first column does not take that column's place.
        let first = usable.iter().find(|candidate| !self.is_row_number(**candidate));
        let mut found = Vec::from_iter(unique.iter().map(|candidate| UniqueSet {
            columns: names(&[*candidate]),
            expected_repeats: if column(*candidate).kind.is_ordered() {
                self.repeats_in_range(*candidate)
            } else {
                0.0
            },
            tried: usable.len(),
            is_leading: first.is_none_or(|first| candidate <= first),
        }));
        let pairs = extended(&Vec::from_iter(repeating.iter().map(|one| vec![*one])), &repeating);
        for sets in [&pairs, &extended(&pairs, &repeating)] {
            for set in sets {
                let in_sample = |(index, sample): (usize, &SampleValues)| {
                    pairs_of(sample[0].len())
                        * set.iter().map(|one| chances[*one][index].unwrap_or(0.0)).product::<f64>()
                };
                let expected_repeats = self.samples.iter().enumerate().map(in_sample).sum();
                if expected_repeats >= 1.0 && self.samples.iter().all(|sample| is_unique(sample, set)) {
                    let is_leading = repeating.starts_with(set);
                    found.push(UniqueSet { columns: names(set), expected_repeats, tried: sets.len(), is_leading });
                }
            }
        }
        found
    }

    fn is_row_number(&self, candidate: usize) -> bool {
        self.samples
            .iter()
            .all(|sample| sample[candidate].windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])))
    }

    /// Takes the possible values to be those between a sample's least and greatest, in the steps that all values share.
    fn repeats_in_range(&self, candidate: usize) -> f64 {
        let samples = || self.samples.iter().map(|sample| &sample[candidate]);
        let differences = samples().flat_map(|values| values.windows(2)).map(|pair| pair[0].abs_diff(pair[1]));
        let step = differences.fold(0, |step: u64, difference| step.gcd(&difference)).max(1);
        let in_sample = |values: &Vec<i64>| {
            let span = values.iter().max()?.abs_diff(*values.iter().min()?);
            Some(pairs_of(values.len()) / ((span / step) as f64 + 1.0))
        };
        samples().filter_map(in_sample).sum()
    }
}

fn pairs_of(count: usize) -> f64 {
    (count * count.saturating_sub(1) / 2) as f64
}

/// Returns `None` if there are no two values.
fn chance_of_equal(values: &[i64]) -> Option<f64> {
    let mut counts = HashMap::with_hasher(FixedState::default());
    values.iter().for_each(|value| *counts.entry(value).or_default() += 1);
    (values.len() > 1).then(|| counts.into_values().map(pairs_of).sum::<f64>() / pairs_of(values.len()))
}

/// Returns each of the sets with each later candidate added.
fn extended(sets: &[Vec<usize>], candidates: &[usize]) -> Vec<Vec<usize>> {
    let with_one_more = |set: &Vec<usize>| {
        let later = candidates.iter().filter(|candidate| set.last() < Some(candidate));
        later.map(|candidate| [&set[..], &[*candidate]].concat()).collect::<Vec<_>>()
    };
    sets.iter().flat_map(with_one_more).collect()
}

fn is_unique(sample: &SampleValues, set: &[usize]) -> bool {
    let mut seen = HashSet::with_hasher(FixedState::default());
    (0..sample[0].len())
        .all(|row| seen.insert([0, 1, 2].map(|at| set.get(at).map(|candidate| sample[*candidate][row]))))
}

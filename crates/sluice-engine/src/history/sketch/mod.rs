//! Gathers a batch's profile during the pass, in memory that does not grow with its rows.
//!
//! Each thread fills a sketch of its own. Merging them gives the same result however the rows were shared out.

mod column;
mod histogram;
mod sample;

use polars::prelude::PolarsResult;
use sluice_contract::history::profile::Profile;
use sluice_contract::model::Plan;

use crate::input::{Layout, Presence, Request};
use crate::values::frame::Frame;
use column::ColumnSketch;
use sample::HashSample;

/// This keeps a profile small enough to load sixty of them for each delivery.
const MAX_COLUMNS: usize = 500;

#[derive(Clone)]
pub struct BatchSketch {
    /// Each column's index in the layout, and its sketch.
    columns: Vec<(usize, ColumnSketch)>,
    rows: u64,
    row_sample: HashSample,
}

impl BatchSketch {
    /// Profiles the columns whose values the request asks for, first those that a `like_history` step names.
    pub fn new(plan: &Plan, layout: &Layout, request: &Request) -> Self {
        let is_named =
            |name: &String| plan.like_history_rules().any(|rule| rule.columns.iter().flatten().any(|own| own == name));
        let mut chosen: Vec<_> = layout.columns.iter().enumerate().collect();
        chosen.retain(|(index, heading)| {
            (heading.presence == Presence::Own || is_named(&heading.name))
                && (request.wants_all || request.named.contains(heading.name.as_str()))
                && !layout.unsupported.contains_key(index)
        });
        chosen.sort_by_cached_key(|(_, heading)| !is_named(&heading.name));
        let sketches = chosen.into_iter().map(|(index, heading)| (index, ColumnSketch::new(heading.kind.clone())));
        Self { columns: sketches.take(MAX_COLUMNS).collect(), rows: 0, row_sample: HashSample::default() }
    }

    pub fn add(&mut self, frame: &Frame) -> PolarsResult<()> {
        let mut row_hashes = vec![0; frame.rows()];
        for (column, sketch) in &mut self.columns {
            // A check that names a path through lists is not evaluated.
            if frame.owners(*column).is_none() && frame.series(*column).is_ok() {
                sketch.add(frame, *column, &mut row_hashes)?;
            }
        }
        row_hashes.into_iter().for_each(|hash| self.row_sample.add(hash, 1, String::new));
        self.rows += frame.rows() as u64;
        Ok(())
    }

    pub fn merge(&mut self, other: Self) {
        self.columns.iter_mut().zip(other.columns).for_each(|((_, own), (_, more))| own.merge(more));
        self.rows += other.rows;
        self.row_sample.merge(other.row_sample);
    }

    pub fn finish(self, plan: &Plan, layout: &Layout) -> Profile {
        let (rows, known, dataset) = (self.rows, plan.known_columns(), &plan.dataset);
        if rows == 0 || self.columns.is_empty() {
            return Profile { rows, ..Profile::default() };
        }
        let column = |(index, sketch): (usize, ColumnSketch)| {
            let (name, profile) = (layout.columns[index].name.clone(), sketch.finish(rows));
            // A column that the contract does not know may be a sensitive one under another name.
            let is_sensitive = dataset.is_sensitive(&name) || dataset.has_sensitive_columns() && !known.contains(&name);
            (name, if is_sensitive { profile.without_values() } else { profile })
        };
        let duplicates = 1.0 - self.row_sample.unique_share(rows);
        Profile { rows, duplicates, columns: self.columns.into_iter().map(column).collect(), ..Profile::default() }
    }
}

//! A small summary of one delivery. It is stored as JSON, so a change of meaning needs a new [`Profile::VERSION`].

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::figure::Figure;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub rows: u64,
    /// The share of rows that equal another one in all profiled columns.
    pub duplicates: f64,
    /// A heading that the contract does not know is stored as its digest.
    pub columns: BTreeMap<String, ColumnProfile>,
    /// For each column by which `row_count_vs_history` is segmented, the rows of each segment.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub segments: BTreeMap<String, Vec<(Option<String>, u64)>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnProfile {
    /// How many cells are not null.
    pub count: u64,
    pub figures: BTreeMap<Figure, f64>,
    /// The commonest values with their counts, the commonest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commonest: Vec<(String, u64)>,
    /// The sum of the values' hashes, which does not depend on their order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<u64>,
}

/// A delivery as `like_history` sees it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ProfiledDelivery {
    pub partition: String,
    pub date: Option<NaiveDate>,
    /// Whether it was held, and someone then released it.
    pub is_released: bool,
    pub profile: Arc<Profile>,
}

impl Profile {
    pub const VERSION: i16 = 1;

    /// Returns the profile as it is after an erasure.
    pub fn without_values(&self) -> Self {
        let columns = self.columns.iter().map(|(name, column)| (name.clone(), column.without_values())).collect();
        Self { columns, segments: BTreeMap::new(), ..*self }
    }

    pub fn rename_columns(&mut self, names: &HashMap<String, String>) {
        for (old, new) in names {
            let moved = self.columns.remove(old);
            self.columns.extend(moved.map(|column| (new.clone(), column)));
        }
    }

    /// Returns the columns of which the profile has a value that `matches`.
    pub fn columns_with(&self, matches: impl Fn(&str) -> bool) -> Vec<String> {
        let has_match = |column: &ColumnProfile| {
            let mut figures = column.figures.iter().filter(|(figure, _)| figure.reveals_values());
            column.commonest.iter().any(|(value, _)| matches(value))
                || figures.any(|(figure, value)| matches(&figure.as_cell(*value)))
        };
        let of_figures = self.columns.iter().filter(|(_, column)| has_match(column)).map(|(name, _)| name);
        let of_segments =
            self.segments.iter().filter(|(_, all)| all.iter().flat_map(|(value, _)| value).any(|it| matches(it)));
        of_figures.chain(of_segments.map(|(name, _)| name)).cloned().collect()
    }

    pub fn erase_values_of(&mut self, column: &str) {
        self.columns.get_mut(column).into_iter().for_each(|own| *own = own.without_values());
        self.segments.remove(column);
    }
}

impl ColumnProfile {
    pub fn without_values(&self) -> Self {
        let mut figures = self.figures.clone();
        figures.retain(|figure, _| !figure.reveals_values());
        Self { count: self.count, figures, commonest: Vec::new(), digest: None }
    }

    /// Whether `commonest` has every value of the column.
    pub(super) fn lists_all_values(&self) -> bool {
        self.count > 0 && self.commonest.iter().map(|(_, count)| count).sum::<u64>() == self.count
    }

    pub(super) fn count_of(&self, value: &str) -> Option<u64> {
        let listed = self.commonest.iter().find(|(own, _)| own == value).map(|(_, count)| *count);
        listed.or(self.lists_all_values().then_some(0))
    }

    pub(super) fn distinct(&self) -> f64 {
        self.figures.get(&Figure::Distinct).copied().unwrap_or(0.0)
    }
}

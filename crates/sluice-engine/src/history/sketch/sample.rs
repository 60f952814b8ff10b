//! Counts the values whose hash is below a threshold, which halves whenever there are too many of them.
//!
//! Each value is thus counted in full or not at all, and the result does not depend on the order of the rows.

use hashbrown::HashTable;

const CAPACITY: usize = 1024;

#[derive(Clone, Default)]
pub struct HashSample {
    halvings: u32,
    entries: HashTable<Entry>,
}

#[derive(Clone)]
struct Entry {
    hash: u64,
    count: u64,
    /// The value as text. It is empty once the sample no longer has every value.
    label: String,
}

/// The table tells entries apart by a hash's top bits, which in the sample are all zero.
fn slot(hash: u64) -> u64 {
    hash.rotate_left(32)
}

impl HashSample {
    #[inline(always)]
    pub fn add(&mut self, hash: u64, count: u64, label: impl FnOnce() -> String) {
        if hash > u64::MAX.unbounded_shr(self.halvings) {
            return;
        }
        match self.entries.find_mut(slot(hash), |entry| entry.hash == hash) {
            Some(entry) => entry.count += count,
            None => self.insert(Entry { hash, count, label: if self.halvings == 0 { label() } else { String::new() } }),
        }
    }

    #[cold]
    fn insert(&mut self, entry: Entry) {
        self.entries.insert_unique(slot(entry.hash), entry, |entry| slot(entry.hash));
        while self.entries.len() > CAPACITY {
            self.raise_to(self.halvings + 1);
        }
    }

    fn raise_to(&mut self, halvings: u32) {
        self.halvings = halvings;
        self.entries.retain(|entry| entry.hash.leading_zeros() >= halvings);
    }

    pub fn merge(&mut self, other: Self) {
        self.raise_to(self.halvings.max(other.halvings));
        other.entries.into_iter().for_each(|entry| self.add(entry.hash, entry.count, || entry.label));
    }

    /// Estimates the number of distinct values. It is exact for up to [`CAPACITY`] of them.
    pub fn distinct(&self) -> f64 {
        self.entries.len() as f64 * f64::from(self.halvings).exp2()
    }

    /// Estimates the share of the `total` values that occur once.
    pub fn unique_share(&self, total: u64) -> f64 {
        let once = self.entries.iter().filter(|entry| entry.count == 1).count();
        self.scaled(once, total)
    }

    /// Estimates the number of distinct values as a share of the `total`.
    pub fn distinct_share(&self, total: u64) -> f64 {
        self.scaled(self.entries.len(), total)
    }

    /// A sample without repeats gives exactly 1, which an estimate from the threshold alone would miss by some percent.
    fn scaled(&self, entries: usize, total: u64) -> f64 {
        match self.entries.iter().all(|entry| entry.count == 1) {
            true => 1.0,
            false => (entries as f64 * f64::from(self.halvings).exp2() / total as f64).min(1.0),
        }
    }

    /// Returns every value with its count, the commonest first, or nothing if the sample does not have them all.
    pub fn by_frequency(self) -> Vec<(String, u64)> {
        let entries = self.entries.into_iter().filter(|_| self.halvings == 0);
        let mut values: Vec<_> = entries.map(|entry| (entry.label, entry.count)).collect();
        values.sort_by(|one, other| other.1.cmp(&one.1).then_with(|| one.0.cmp(&other.0)));
        values
    }
}

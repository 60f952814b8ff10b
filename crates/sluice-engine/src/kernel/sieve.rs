//! Sets aside the keys that are certainly alone, so that only a few need a table, which would outgrow the cache.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use crate::spill::Record;

/// About one lone key in this many goes on with the copies.
const SLOTS_FOR_A_KEY: usize = 16;
const MOST_AT_ONCE: usize = 1024;

/// Without the step for its length that hashing a slice would add.
#[inline(always)]
pub fn hash_of(key: &[u8], seed: &RandomState) -> u64 {
    let mut hasher = seed.build_hasher();
    hasher.write(key);
    hasher.finish()
}

#[derive(Default)]
pub struct DuplicateFilter {
    hashes: Vec<u32>,
    /// For each 64 slots, those that were hit, and those that were hit again.
    slots: Vec<(u64, u64)>,
    hasher: RandomState,
}

impl DuplicateFilter {
    /// Hands `suspects` every record whose key may have a copy, in order. Returns how many others there were.
    pub fn sift(&mut self, pages: &[&[u8]], suspects: &mut impl FnMut(&mut dyn Iterator<Item = Record>)) -> usize {
        let Self { hashes, slots, hasher } = self;
        hashes.clear();
        for page in pages {
            hashes.extend(Record::all(page).map(|record| hash_of(record.key, hasher) as u32));
        }
        slots.clear();
        slots.resize((hashes.len() * SLOTS_FOR_A_KEY).div_ceil(64).next_power_of_two(), (0, 0));
        let last_word = slots.len() - 1;
        let place = |hash: u32| ((hash >> 6) as usize & last_word, 1_u64 << (hash & 63));
        for (word, bit) in hashes.iter().copied().map(place) {
            let (hit, hit_again) = &mut slots[word];
            *hit_again |= *hit & bit;
            *hit |= bit;
        }

        let (mut places, mut shared, mut alone) = (hashes.iter().copied().map(place), Vec::new(), hashes.len());
        for page in pages {
            for (record, (word, bit)) in Record::all(page).zip(&mut places) {
                if slots[word].1 & bit != 0 {
                    alone -= 1;
                    shared.push(record);
                    if shared.len() == MOST_AT_ONCE {
                        suspects(&mut shared.drain(..));
                    }
                }
            }
        }
        suspects(&mut shared.into_iter());
        alone
    }
}

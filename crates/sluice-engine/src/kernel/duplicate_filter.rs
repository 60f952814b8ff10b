//! Filters out the keys that are certainly unique. Only the few others need a hash table, which would outgrow the
//! processor's cache if it held all keys.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use crate::spill::Record;

/// About one unique key in this many is a false positive and is passed on with the duplicates.
const SLOTS_PER_KEY: usize = 16;
const MAX_CANDIDATES_PER_CALL: usize = 1024;

/// Hashes a key without the length prefix that hashing a slice would add.
#[inline(always)]
pub fn hash_of(key: &[u8], seed: &RandomState) -> u64 {
    let mut hasher = seed.build_hasher();
    hasher.write(key);
    hasher.finish()
}

#[derive(Default)]
pub struct DuplicateFilter {
    hashes: Vec<u32>,
    /// For each group of 64 slots, a bitmask of those hit at least once and a bitmask of those hit again.
    slots: Vec<(u64, u64)>,
    hasher: RandomState,
}

impl DuplicateFilter {
    /// Passes every record whose key may be duplicated to `on_candidates`, in order. Returns the number of other
    /// records.
    pub fn find_candidates(
        &mut self,
        pages: &[&[u8]],
        on_candidates: &mut impl FnMut(&mut dyn Iterator<Item = Record>),
    ) -> usize {
        let Self { hashes, slots, hasher } = self;
        hashes.clear();
        for page in pages {
            hashes.extend(Record::all(page).map(|record| hash_of(record.key, hasher) as u32));
        }
        slots.clear();
        slots.resize((hashes.len() * SLOTS_PER_KEY).div_ceil(64).next_power_of_two(), (0, 0));
        let last_word = slots.len() - 1;
        let slot_of = |hash: u32| ((hash >> 6) as usize & last_word, 1_u64 << (hash & 63));
        for (word, bit) in hashes.iter().copied().map(slot_of) {
            let (hit, hit_again) = &mut slots[word];
            *hit_again |= *hit & bit;
            *hit |= bit;
        }

        let (mut key_slots, mut candidates, mut unique) =
            (hashes.iter().copied().map(slot_of), Vec::new(), hashes.len());
        for page in pages {
            for (record, (word, bit)) in Record::all(page).zip(&mut key_slots) {
                if slots[word].1 & bit != 0 {
                    unique -= 1;
                    candidates.push(record);
                    if candidates.len() == MAX_CANDIDATES_PER_CALL {
                        on_candidates(&mut candidates.drain(..));
                    }
                }
            }
        }
        on_candidates(&mut candidates.into_iter());
        unique
    }
}

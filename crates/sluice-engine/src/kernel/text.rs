//! Fast set membership and pattern matching for text columns.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use hashbrown::{HashMap, HashSet};
use polars_arrow::array::{Utf8ViewArray, View};
use polars_arrow::bitmap::Bitmap;
use regex::Regex;

use super::automaton::Automaton;
use crate::values::bits::bits_of;

/// A set of texts. A short text is stored entirely in its Arrow view, so it is looked up as one integer.
#[derive(Default)]
pub struct TextSet {
    short: HashSet<u128>,
    long: HashSet<String>,
    slots: OnceLock<Option<PerfectHashSet>>,
}

/// A few short texts, each in a slot of its own, so that a lookup is one comparison and no branch.
struct PerfectHashSet {
    factor: u64,
    members: Box<[u128; 256]>,
}

impl PerfectHashSet {
    fn of(members: &HashSet<u128>) -> Option<Self> {
        const MAX_MEMBERS: usize = 32;
        let any = *members.iter().next().filter(|_| members.len() <= MAX_MEMBERS)?;
        (1..100_u64).find_map(|attempt| {
            // An unused slot holds a member that hashes to another slot, so it never matches.
            let mut slots =
                Self { factor: attempt.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1, members: Box::new([any; 256]) };
            members.iter().for_each(|member| slots.members[slots.slot(*member)] = *member);
            members.iter().all(|member| slots.holds(*member)).then_some(slots)
        })
    }

    #[inline]
    fn slot(&self, view: u128) -> usize {
        ((view as u64 ^ (view >> 64) as u64).wrapping_mul(self.factor) >> 56) as usize
    }

    #[inline]
    fn holds(&self, view: u128) -> bool {
        self.members[self.slot(view)] == view
    }
}

impl TextSet {
    pub fn insert(&mut self, text: String) {
        if text.len() <= View::MAX_INLINE_SIZE as usize {
            self.short.insert(View::new_inline(text.as_bytes()).as_u128());
        } else {
            self.long.insert(text);
        }
    }

    pub fn contains(&self, texts: &Utf8ViewArray) -> Bitmap {
        if let Some(slots) =
            self.slots.get_or_init(|| self.long.is_empty().then(|| PerfectHashSet::of(&self.short)).flatten())
        {
            return bits_of(texts.views(), |view| slots.holds(view.as_u128()));
        }
        let mut row = 0;
        bits_of(texts.views(), |view| {
            row += 1;
            if view.is_inline() {
                self.short.contains(&view.as_u128())
            } else {
                self.long.contains(texts.value(row - 1))
            }
        })
    }
}

/// A regular expression that switches to a faster automaton once it has been applied to many cells.
pub struct Pattern<'a> {
    pub regex: Cow<'a, Regex>,
    /// The automaton is built only after enough cells have been seen to repay the cost.
    automaton: OnceLock<Option<Automaton>>,
    cells_seen: AtomicUsize,
}

impl<'a> Pattern<'a> {
    pub fn new(regex: &'a Regex) -> Self {
        Self { regex: Cow::Borrowed(regex), automaton: OnceLock::new(), cells_seen: AtomicUsize::new(0) }
    }

    pub fn owning(regex: Regex) -> Self {
        Self { regex: Cow::Owned(regex), automaton: OnceLock::new(), cells_seen: AtomicUsize::new(0) }
    }

    pub fn is_found_in(&self, texts: &Utf8ViewArray) -> Bitmap {
        const MIN_CELLS_FOR_AUTOMATON: usize = 20_000;
        let is_worth_it =
            self.cells_seen.fetch_add(texts.len(), Ordering::Relaxed) + texts.len() >= MIN_CELLS_FOR_AUTOMATON;
        let Some(automaton) =
            is_worth_it.then(|| self.automaton.get_or_init(|| Automaton::of(self.regex.as_str())).as_ref()).flatten()
        else {
            return texts.values_iter().map(|text| self.regex.is_match(text)).collect();
        };
        const LANES: usize = 8;
        let (mut cells, mut found) = (texts.values_iter(), Vec::with_capacity(texts.len() + LANES));
        while found.len() < texts.len() {
            let mut lanes: [&[u8]; LANES] = [&[]; LANES];
            lanes.iter_mut().zip(&mut cells).for_each(|(lane, cell)| *lane = cell.as_bytes());
            found.extend(automaton.finds(lanes));
        }
        found.truncate(texts.len());
        if found.contains(&None) {
            let undecided = found.iter_mut().zip(texts.values_iter()).filter(|(found, _)| found.is_none());
            undecided.for_each(|(found, cell)| *found = Some(self.regex.is_match(cell)));
        }
        bits_of(&found, |found| *found == Some(true))
    }
}

/// Applies `validate` only once to each distinct value if values repeat often. Repeats are recognised by their views,
/// which are equal for values that come from one dictionary.
pub fn once_per_value(texts: &Utf8ViewArray, validate: impl Fn(&Utf8ViewArray) -> Bitmap) -> Bitmap {
    const MIN_ROWS: usize = 1 << 14;
    // If the first rows are nearly all distinct, the attempt stops there, so it costs little on such columns.
    const SAMPLE_ROWS: usize = 1 << 10;
    if texts.len() < MIN_ROWS {
        return validate(texts);
    }
    let (mut indices, mut distinct) = (HashMap::<u128, u32>::with_capacity(4 * SAMPLE_ROWS), Vec::new());
    let mut of_row = Vec::with_capacity(texts.len());
    for (row, view) in texts.views().iter().enumerate() {
        of_row.push(*indices.entry(view.as_u128()).or_insert_with(|| {
            distinct.push(*view);
            distinct.len() as u32 - 1
        }));
        if distinct.len() > texts.len() / 4 || row == SAMPLE_ROWS && distinct.len() > SAMPLE_ROWS - 16 {
            return validate(texts);
        }
    }
    // SAFETY: the views are this array's own, with the same buffers.
    let distinct = unsafe {
        Utf8ViewArray::new_unchecked(
            polars::prelude::ArrowDataType::Utf8View,
            distinct.into(),
            texts.data_buffers().clone(),
            None,
            None,
            texts.total_buffer_len(),
        )
    };
    let answers: Vec<bool> = validate(&distinct).iter().collect();
    bits_of(&of_row, |index| answers[*index as usize])
}

//! The positions of a text's delimiters, line ends and quotes, found before the text is split.
//!
//! With these, a record without quotes is split with no branch that depends on its fields' lengths.

use wide::u8x16;

use super::records::CsvDialect;
use crate::input::text::table::Cell;

/// For each set of bytes in `kinds`, returns a bit mask of where they occur in the 64 bytes from `base`. Bytes past the
/// end of the text count as line feeds.
#[inline(always)]
pub fn byte_masks<const KINDS: usize>(bytes: &[u8], base: usize, kinds: [&[u8]; KINDS]) -> [u64; KINDS] {
    let rest = &bytes[base.min(bytes.len())..];
    let padded: [u8; 64];
    let block = match rest.first_chunk() {
        Some(block) => block,
        None => {
            padded = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'\n'));
            &padded
        }
    };
    let mut found = [0; KINDS];
    for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
        for (found, kind) in found.iter_mut().zip(kinds) {
            let equal =
                kind.iter().fold(u8x16::ZERO, |equal, byte| equal | u8x16::from(*lane).simd_eq(u8x16::splat(*byte)));
            *found |= u64::from(equal.to_bitmask()) << (16 * index);
        }
    }
    found
}

/// Appends the position of each set bit to `list`. It writes `USUAL` positions at a time and then truncates the excess,
/// which is cheaper than a branch for each bit.
#[inline(always)]
fn push_positions<const USUAL: usize>(mut bits: u64, base: u32, list: &mut Vec<u32>) {
    let length = list.len() + bits.count_ones() as usize;
    loop {
        let mut next = [0; USUAL];
        for position in &mut next {
            *position = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        list.extend_from_slice(&next);
        if bits == 0 {
            return list.truncate(length);
        }
    }
}

pub struct Index<'a> {
    bytes: &'a [u8],
    dialect: CsvDialect,
    delimiters: Vec<u32>,
    /// The positions of line ends and quotes.
    breaks: Vec<u32>,
    /// How many delimiters and how many breaks lie before the current record.
    passed: (usize, usize),
}

impl<'a> Index<'a> {
    pub fn of(bytes: &'a [u8], dialect: CsvDialect) -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") {
            // SAFETY: these processor features were detected just above.
            return unsafe { Self::with_bit_instructions(bytes, dialect) };
        }
        Self::build(bytes, dialect)
    }

    /// Compiles [`Self::build`] for newer processors. Counting bits takes one instruction on those, and a dozen on the
    /// oldest.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,popcnt")]
    fn with_bit_instructions(bytes: &'a [u8], dialect: CsvDialect) -> Self {
        Self::build(bytes, dialect)
    }

    #[inline(always)]
    fn build(bytes: &'a [u8], dialect: CsvDialect) -> Self {
        let (mut delimiters, mut breaks) = (Vec::with_capacity(bytes.len() / 4), Vec::with_capacity(bytes.len() / 32));
        for base in (0..=bytes.len()).step_by(64) {
            let [delimiter_bits, break_bits] =
                byte_masks(bytes, base, [&[dialect.delimiter], &[b'\n', b'\r', dialect.special_byte()]]);
            push_positions::<8>(delimiter_bits, base as u32, &mut delimiters);
            push_positions::<2>(break_bits, base as u32, &mut breaks);
        }
        delimiters.push(u32::MAX);
        Self { bytes, dialect, delimiters, breaks, passed: (0, 0) }
    }

    /// Pushes the cells of the record at `start` and returns its end, if it has `width` fields and no quote.
    #[inline]
    pub fn plain_record(&mut self, start: usize, width: usize, cells: &mut Vec<Cell>) -> Option<usize> {
        let (delimiters, breaks) = &mut self.passed;
        *delimiters += self.delimiters[*delimiters..].iter().take_while(|at| (**at as usize) < start).count();
        *breaks += self.breaks[*breaks..].iter().take_while(|at| (**at as usize) < start).count();
        let end = self.breaks[*breaks];
        let (beyond, within) = self.delimiters.get(*delimiters..*delimiters + width)?.split_last()?;
        let is_plain = *beyond > end && within.last().is_none_or(|last| *last < end);
        if !is_plain || self.dialect.is_padded || self.bytes.get(end as usize) == Some(&self.dialect.special_byte()) {
            return None;
        }
        *delimiters += within.len();
        let mut from = start;
        cells.extend(within.iter().map(|at| Cell::bare(std::mem::replace(&mut from, *at as usize + 1)..*at as usize)));
        cells.push(Cell::bare(from..end as usize));
        Some(end as usize)
    }
}

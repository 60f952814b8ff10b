//! Counts numbers in buckets that are under 1% wide, from which quantiles follow. Its size does not grow with the rows.

/// A bucket is a float's exponent and the first 7 bits of its fraction.
const DROPPED_BITS: u32 = 45;
/// Sizes beyond these share the outermost buckets, which bounds the histogram's length.
const SIZES: (f64, f64) = (1e-12, 1e19);

#[derive(Clone, Default)]
pub struct Histogram {
    negative: Buckets,
    pub zeros: u64,
    positive: Buckets,
}

/// The counts of consecutive buckets.
#[derive(Clone, Default)]
struct Buckets {
    first: usize,
    counts: Vec<u64>,
}

impl Buckets {
    #[inline(always)]
    fn add(&mut self, bucket: usize, count: u64) {
        match self.counts.get_mut(bucket.wrapping_sub(self.first)) {
            Some(own) => *own += count,
            None => self.grow_to(bucket, count),
        }
    }

    #[cold]
    fn grow_to(&mut self, bucket: usize, count: u64) {
        let first = if self.counts.is_empty() { bucket } else { self.first.min(bucket) };
        let added = if self.counts.is_empty() { 0 } else { self.first - first };
        self.counts.splice(..0, std::iter::repeat_n(0, added));
        self.counts.resize(self.counts.len().max(bucket - first + 1), 0);
        self.first = first;
        self.counts[bucket - first] += count;
    }

    fn merge(&mut self, other: &Self) {
        (other.first..).zip(&other.counts).for_each(|(bucket, count)| self.add(bucket, *count));
    }

    /// Returns the middle of each bucket that has a number, with its count, in ascending order.
    fn sizes(&self) -> impl DoubleEndedIterator<Item = (f64, u64)> {
        let middle = |bucket: usize| f64::from_bits((bucket as u64) << DROPPED_BITS | 1 << (DROPPED_BITS - 1));
        let used = self.counts.iter().enumerate().filter(|(_, count)| **count > 0);
        used.map(move |(index, count)| (middle(self.first + index), *count))
    }
}

impl Histogram {
    /// `number` must not be NaN.
    #[inline(always)]
    pub fn add(&mut self, number: f64) {
        let bucket = (number.abs().clamp(SIZES.0, SIZES.1).to_bits() >> DROPPED_BITS) as usize;
        match number {
            0.0 => self.zeros += 1,
            ..0.0 => self.negative.add(bucket, 1),
            _ => self.positive.add(bucket, 1),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.negative.merge(&other.negative);
        self.zeros += other.zeros;
        self.positive.merge(&other.positive);
    }

    pub fn negatives(&self) -> u64 {
        self.negative.counts.iter().sum()
    }

    /// Returns the number that has `rank` numbers before it.
    pub fn at_rank(&self, rank: u64) -> Option<f64> {
        let negative = self.negative.sizes().rev().map(|(size, count)| (-size, count));
        let (mut all, mut seen) = (negative.chain([(0.0, self.zeros)]).chain(self.positive.sizes()), 0);
        all.find_map(|(number, count)| {
            seen += count;
            (seen > rank).then_some(number)
        })
    }

    /// Returns the geometric mean of the sizes of the numbers that are not zero.
    pub fn scale(&self) -> Option<f64> {
        let sizes = || self.negative.sizes().chain(self.positive.sizes());
        let count = sizes().map(|(_, count)| count).sum::<u64>();
        (count > 0).then(|| (sizes().map(|(size, count)| size.ln() * count as f64).sum::<f64>() / count as f64).exp())
    }
}

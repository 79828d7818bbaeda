//! The links that wait to be settled, roughly in order of their levels. Any order gives the same rates in the end.

const BUCKETS: usize = u64::BITS as usize;
const NONE: u32 = u32::MAX;

/// A list of links for each range of levels. The bits of a number rise about as its logarithm does.
pub struct Waiting {
    lowest_bits: u64,
    shift: u32,
    heads: [u32; BUCKETS],
    filled: u64,
    /// By link.
    next: Vec<u32>,
}

impl Waiting {
    /// A link has at most `most_flows`.
    pub fn new(capacities: impl ExactSizeIterator<Item = f64> + Clone, most_flows: usize) -> Self {
        let lowest_bits = (capacities.clone().fold(f64::MAX, f64::min) / most_flows as f64).to_bits();
        let span = capacities.clone().fold(0.0, f64::max).to_bits().saturating_sub(lowest_bits);
        let shift = (span / BUCKETS as u64).next_power_of_two().trailing_zeros();
        Self { lowest_bits, shift, heads: [NONE; _], filled: 0, next: vec![NONE; capacities.len()] }
    }

    #[inline(always)]
    pub fn push(&mut self, link: u32, level_bits: u64) {
        let bucket = ((level_bits.saturating_sub(self.lowest_bits) >> self.shift) as usize).min(BUCKETS - 1);
        self.next[link as usize] = std::mem::replace(&mut self.heads[bucket], link);
        self.filled |= 1 << bucket;
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<usize> {
        let bucket = self.filled.trailing_zeros();
        let head = self.heads.get_mut(bucket as usize)?;
        let link = std::mem::replace(head, self.next[*head as usize]);
        self.filled &= !(u64::from(*head == NONE) << bucket);
        Some(link as usize)
    }
}

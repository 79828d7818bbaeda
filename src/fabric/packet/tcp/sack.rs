//! The SACK option (RFC 2018) in 64 bits.

use std::ops::Range;

/// The low bits hold the number of blocks.
const COUNT_BITS: u32 = 2;

/// Up to three blocks, as distances from the first missing segment. The bits are shared equally among their edges, so
/// a wide window leaves room for fewer: three blocks reach 511 segments, and two 16,383.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sack(pub u64);

impl Sack {
    pub const MOST_BLOCKS: usize = 3;

    fn edge_bits(count: usize) -> u32 {
        (u64::BITS - COUNT_BITS) / (2 * count.max(1) as u32)
    }

    /// As many of `blocks` as fit, from the first on.
    pub fn new(next: u64, blocks: &[Range<u64>]) -> Self {
        let packed = |count: usize| {
            let bits = Self::edge_bits(count);
            let mut edges = blocks[..count].iter().flat_map(|block| [block.start, block.end]).rev();
            let all = edges.try_fold(0, |all: u64, edge| {
                let biased = (edge + (1 << (bits - 1))).checked_sub(next).filter(|biased| biased >> bits == 0)?;
                Some(all << bits | biased)
            })?;
            Some(Self(all << COUNT_BITS | count as u64))
        };
        (1..=blocks.len().min(Self::MOST_BLOCKS)).rev().find_map(packed).unwrap_or_default()
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn blocks(self, next: u64) -> impl Iterator<Item = Range<u64>> {
        let count = (self.0 % (1 << COUNT_BITS)) as u32;
        let bits = Self::edge_bits(count as usize);
        let edge = move |index: u32| next + (self.0 >> (COUNT_BITS + index * bits)) % (1 << bits) - (1 << (bits - 1));
        (0..count).map(move |block| edge(2 * block)..edge(2 * block + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_blocks_that_fit_come_back_whole() {
        for (far, fitting) in [(511, 3), (512, 2), (16_383, 2), (16_384, 1), ((1 << 30) - 1, 1)] {
            let blocks = [9000 + far - 1..9000 + far, 8990..8991, 9002..9007];
            assert_eq!(Vec::from_iter(Sack::new(9000, &blocks).blocks(9000)), blocks[..fitting]);
        }
        assert!(Sack::new(7, &[]).is_empty());
    }
}

//! Many values in bounded memory, for their percentiles.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

/// Up to this many are kept as they are.
const MOST_EXACT: usize = 1 << 20;
/// Beyond that, values that differ only in these low bits are counted together, which is within 0.007% of each.
const BLURRED_BITS: u32 = 39;

/// None may be negative.
#[derive(Clone, Default)]
pub struct Samples {
    exact: Vec<f64>,
    /// How many values have each pattern of high bits. Once it has any, `exact` stays empty.
    bins: FxHashMap<u64, u64>,
    count: u64,
    max: f64,
}

impl Samples {
    #[inline]
    pub fn add(&mut self, value: f64) {
        (self.count, self.max) = (self.count + 1, self.max.max(value));
        if self.count <= MOST_EXACT as u64 {
            self.exact.push(value);
        } else {
            self.bin(value);
        }
    }

    fn bin(&mut self, value: f64) {
        for value in std::mem::take(&mut self.exact).into_iter().chain([value]) {
            *self.bins.entry(value.to_bits() >> BLURRED_BITS).or_default() += 1;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.exact.iter().for_each(|&value| self.add(value));
        other.bins.iter().for_each(|(&bin, count)| *self.bins.entry(bin).or_default() += count);
        (self.count, self.max) = (self.count + other.count - other.exact.len() as u64, self.max.max(other.max));
        if !self.bins.is_empty()
            && let Some(value) = self.exact.pop()
        {
            self.bin(value);
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn max(&self) -> Option<f64> {
        (self.count > 0).then_some(self.max)
    }

    /// The value that `share` of them lie below, interpolated between neighbours.
    pub fn percentile(&mut self, share: f64) -> Option<f64> {
        let rank = share * self.count.checked_sub(1)? as f64;
        if self.bins.is_empty() {
            let (_, &mut below, higher) = self.exact.select_nth_unstable_by(rank as usize, f64::total_cmp);
            let above = higher.iter().copied().reduce(f64::min).unwrap_or(below);
            return Some(below + (above - below) * rank.fract());
        }
        let mut passed = 0;
        let (&bin, _) = self.bins.iter().collect::<BTreeMap<_, _>>().into_iter().find(|&(_, count)| {
            passed += count;
            passed > rank as u64
        })?;
        let middle = if bin == 0 { 0.0 } else { f64::from_bits((2 * bin + 1) << (BLURRED_BITS - 1)) };
        Some(middle.min(self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn up_to(count: u32) -> Samples {
        let mut samples = Samples::default();
        (1..=count).rev().for_each(|value| samples.add(value.into()));
        samples
    }

    #[test]
    fn few_values_are_exact_and_many_are_near_in_little_memory() {
        assert_eq!((up_to(4).percentile(0.5), up_to(0).percentile(0.5)), (Some(2.5), None));
        let mut many = up_to(10);
        many.merge(&up_to(3_000_000));
        assert!((many.percentile(0.99).unwrap() / 2_970_000.0 - 1.0).abs() < 7e-5);
        assert_eq!((many.count(), many.max()), (3_000_010, Some(3e6)));
        assert!(many.exact.is_empty() && many.bins.len() < 100_000);
    }
}

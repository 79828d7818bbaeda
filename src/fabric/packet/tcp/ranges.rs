//! A set of segment numbers, kept as runs.

use std::collections::VecDeque;
use std::ops::Range;

#[derive(Debug, Default)]
pub struct Ranges {
    /// Rising, and no two touch.
    runs: VecDeque<Range<u64>>,
    len: u64,
}

impl Ranges {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds `new`, which is not empty, and returns the run that now holds it.
    #[inline]
    pub fn insert(&mut self, new: Range<u64>) -> Range<u64> {
        if let Some(last) = self.runs.back_mut().filter(|last| (last.start..=last.end).contains(&new.start)) {
            self.len += new.end.saturating_sub(last.end);
            last.end = last.end.max(new.end);
            return last.clone();
        }
        self.merge(new)
    }

    fn merge(&mut self, new: Range<u64>) -> Range<u64> {
        let first = self.runs.partition_point(|run| run.end < new.start);
        let beyond = self.runs.partition_point(|run| run.start <= new.end);
        let mut merged = new;
        for run in self.runs.drain(first..beyond) {
            self.len -= run.end - run.start;
            merged = merged.start.min(run.start)..merged.end.max(run.end);
        }
        self.len += merged.end - merged.start;
        self.runs.insert(first, merged.clone());
        merged
    }

    pub fn highest_first(&self) -> impl Iterator<Item = Range<u64>> {
        self.runs.iter().rev().cloned()
    }

    pub fn remove_below(&mut self, floor: u64) {
        while let Some(run) = self.runs.front_mut().filter(|run| run.start < floor) {
            self.len -= run.end.min(floor) - run.start;
            run.start = floor;
            if run.is_empty() {
                self.runs.pop_front();
            }
        }
    }

    fn runs_from(&self, seq: u64) -> impl Iterator<Item = &Range<u64>> {
        self.runs.range(self.runs.partition_point(|run| run.end <= seq)..)
    }

    /// The lowest number from `seq` on that is not in the set.
    pub fn next_gap(&self, seq: u64) -> u64 {
        self.runs_from(seq).next().filter(|run| run.start <= seq).map_or(seq, |run| run.end)
    }

    pub fn contains(&self, seq: u64) -> bool {
        self.next_gap(seq) != seq
    }

    /// How many numbers of `span` are not in the set.
    pub fn gaps_in(&self, span: Range<u64>) -> u64 {
        if span.is_empty() {
            return 0;
        }
        let inside = self.runs_from(span.start).take_while(|run| run.start < span.end);
        span.end - span.start - inside.map(|run| run.end.min(span.end) - run.start.max(span.start)).sum::<u64>()
    }

    /// The highest number that has `above` members above it, not counting itself.
    pub fn nth_highest(&self, above: usize) -> Option<u64> {
        self.runs.iter().rev().flat_map(|run| run.clone().rev()).nth(above)
    }

    /// The highest number below `end` that is not in the set, which has nothing from `end` on.
    pub fn last_gap_below(&self, end: u64) -> u64 {
        self.runs.back().filter(|run| run.end == end).map_or(end, |run| run.start).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn behaves_as_a_set(steps in prop::collection::vec((0..60u64, 1..6u64, 0..20u64), 1..30)) {
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for (start, len, floor) in steps {
                let run = ranges.insert(start..start + len);
                set.extend(start..start + len);
                prop_assert!(run.clone().all(|seq| set.contains(&seq)) && !set.contains(&run.end));
                ranges.remove_below(floor);
                set.retain(|&seq| seq >= floor);
                prop_assert_eq!(ranges.len(), set.len() as u64);
                prop_assert_eq!(ranges.nth_highest(2), set.iter().rev().nth(2).copied());
                prop_assert_eq!(Some(ranges.next_gap(start)), (start..).find(|seq| !set.contains(seq)));
                prop_assert_eq!(ranges.gaps_in(floor..start), (floor..start).filter(|seq| !set.contains(seq)).count() as u64);
            }
        }
    }
}

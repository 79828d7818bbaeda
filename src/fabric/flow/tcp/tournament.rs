//! Which of many things is due first, where nearly every change concerns that one.

use std::hint::select_unpredictable;

use crate::fabric::flow::moment::Moment;

/// The bits of a time, which are ordered as times are, and its item.
type Entry = (u64, usize);

const NEVER: u64 = Moment::INFINITY.to_bits();

/// Each node has the earlier of its two children. The root is node 1, and the items are the second half.
pub struct Tournament(Vec<Entry>);

impl Default for Tournament {
    fn default() -> Self {
        Self(vec![(NEVER, 0); 2])
    }
}

impl Tournament {
    #[inline]
    pub fn first(&self) -> (Moment, usize) {
        (Moment::from_bits(self.0[1].0), self.0[1].1)
    }

    #[inline]
    pub fn set(&mut self, item: usize, due: Moment) {
        if item >= self.0.len() / 2 {
            self.grow(item + 1);
        }
        let (mut node, mut winner) = (self.0.len() / 2 + item, (due.to_bits(), item));
        if self.0[node].0 == winner.0 {
            return;
        }
        while node > 1 {
            self.0[node] = winner;
            let rival = self.0[node ^ 1];
            let loses = rival.0 < winner.0;
            winner = (select_unpredictable(loses, rival.0, winner.0), select_unpredictable(loses, rival.1, winner.1));
            node /= 2;
        }
        self.0[1] = winner;
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        let old = std::mem::replace(&mut self.0, vec![(NEVER, 0); 2 * count.next_power_of_two()]);
        for (item, &(due, _)) in old[old.len() / 2..].iter().enumerate() {
            self.set(item, Moment::from_bits(due));
        }
    }
}

//! When each of many things is next due, where times change far more often than they come.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::Time;

/// Only the soonest items are kept in order, so changing the time of any other is a single store.
#[derive(Default)]
pub struct Agenda {
    due: Vec<Time>,
    /// Every item due before `horizon`, among entries that have since been superseded.
    soon: BinaryHeap<Reverse<(Time, u32)>>,
    horizon: Time,
    /// With this many entries, starting afresh is cheaper than keeping order.
    crowded: usize,
}

impl Agenda {
    /// About one item in this many is kept in order.
    const ORDERED_ONE_IN: usize = 64;
    const SAMPLES: usize = 256;

    #[inline]
    pub fn set(&mut self, item: usize, due: Time) {
        if item >= self.due.len() {
            self.grow(item);
        }
        if std::mem::replace(&mut self.due[item], due) != due && due < self.horizon {
            self.enter(item, due);
        }
    }

    #[cold]
    fn grow(&mut self, item: usize) {
        self.due.resize(item + 1, Time::NEVER);
    }

    fn enter(&mut self, item: usize, due: Time) {
        self.soon.push(Reverse((due, item as u32)));
        if self.soon.len() > self.crowded {
            self.forget_order();
        }
    }

    /// Says that about `count` times are going to change.
    pub fn expect_changes(&mut self, count: usize) {
        if count * Self::ORDERED_ONE_IN > self.due.len() {
            self.forget_order();
        }
    }

    fn forget_order(&mut self) {
        self.soon.clear();
        self.horizon = Time::ZERO;
    }

    /// The earliest time, or `NEVER`.
    pub fn next(&mut self) -> Time {
        loop {
            match self.soon.peek() {
                Some(&Reverse((due, item))) if self.due[item as usize] == due => return due,
                Some(_) => drop(self.soon.pop()),
                None if self.horizon == Time::NEVER => return Time::NEVER,
                None => self.order_soonest(),
            }
        }
    }

    /// Removes the earliest item if it is due by `time`. Ties go to the lowest item.
    pub fn pop_due(&mut self, time: Time) -> Option<usize> {
        if self.next() > time {
            return None;
        }
        let Reverse((_, item)) = self.soon.pop()?;
        self.due[item as usize] = Time::NEVER;
        Some(item as usize)
    }

    fn order_soonest(&mut self) {
        let mut sample: Vec<Time> = self.due.iter().copied().step_by(self.due.len() / Self::SAMPLES + 1).collect();
        let rank = sample.len() / Self::ORDERED_ONE_IN;
        let last = if sample.len() == self.due.len() { Time::NEVER } else { *sample.select_nth_unstable(rank).1 };
        let horizon = last + Time::from_picos(1);
        let soonest = self.due.iter().zip(0..).filter(|&(&due, _)| due < horizon);
        self.soon.extend(soonest.map(|(&due, item)| Reverse((due, item))));
        self.horizon = horizon;
        self.crowded = 2 * self.soon.len() + self.due.len() / 16 + Self::SAMPLES;
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::random;

    #[test]
    fn items_come_in_order_of_their_latest_times() {
        let mut random = random::stream(1, "agenda");
        let (mut agenda, mut plain) = (Agenda::default(), vec![Time::NEVER; 700]);
        for round in 0..3000 {
            for _ in 0..if round % 500 == 0 { 2000 } else { random.random_range(0..2) } {
                let item = random.random_range(0..plain.len());
                plain[item] = Time::from_picos(random.random_range(0..300));
                agenda.set(item, plain[item]);
            }
            let (due, first) = plain.iter().copied().zip(0..).min().unwrap();
            assert_eq!(agenda.next(), due);
            assert_eq!(agenda.pop_due(Time::from_picos(300)), (due != Time::NEVER).then_some(first));
            plain[first] = Time::NEVER;
        }
    }
}

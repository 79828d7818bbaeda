//! When each of many things is next due, where times change far more often than they come.

use super::moment::{Moment, moment, rounded};
use crate::model::Time;
use crate::model::numbers::smaller;

pub const FAN_OUT: usize = 16;
pub type Block = [Moment; FAN_OUT];

/// A tree of minima that is mended only when it is read, so changing a time is little more than a store.
pub struct Agenda {
    /// The first level is the items, each later one has the least of each block below, and the last is one block.
    levels: Vec<Vec<Block>>,
    /// Blocks of items that have changed, perhaps more than once.
    stale: Vec<u32>,
    all_stale: bool,
    earliest: Moment,
}

impl Default for Agenda {
    fn default() -> Self {
        Self {
            levels: vec![vec![[Moment::INFINITY; _]]],
            stale: Vec::new(),
            all_stale: false,
            earliest: Moment::INFINITY,
        }
    }
}

impl Agenda {
    #[inline]
    pub fn set(&mut self, item: usize, due: Moment) {
        let block = item / FAN_OUT;
        if block >= self.levels[0].len() {
            self.resize(item + 1);
        }
        self.levels[0][block][item % FAN_OUT] = due;
        if self.stale.last() != Some(&(block as u32)) {
            self.stale.push(block as u32);
        }
    }

    /// Leaves `count` items, at least one, and returns their times, which must all be set.
    pub fn renew(&mut self, count: usize) -> &mut [Moment] {
        self.resize(count);
        self.stale.clear();
        self.all_stale = true;
        self.levels.iter_mut().flat_map(|level| level.last_mut()).for_each(|last| last.fill(Moment::INFINITY));
        &mut self.levels[0].as_flattened_mut()[..count]
    }

    #[cold]
    fn resize(&mut self, count: usize) {
        let mut blocks = count.div_ceil(FAN_OUT);
        for level in 0.. {
            if level == self.levels.len() {
                let mut top = [Moment::INFINITY; _];
                top[0] = least(&self.levels[level - 1][0]);
                self.levels.push(vec![top]);
            }
            self.levels[level].resize(blocks, [Moment::INFINITY; _]);
            if blocks == 1 {
                return self.levels.truncate(level + 1);
            }
            blocks = blocks.div_ceil(FAN_OUT);
        }
    }

    /// The earliest time, or `NEVER`.
    #[inline]
    pub fn next(&mut self) -> Time {
        rounded(self.earliest())
    }

    #[inline]
    pub fn earliest(&mut self) -> Moment {
        if self.all_stale || !self.stale.is_empty() {
            self.mend();
        }
        self.earliest
    }

    fn mend(&mut self) {
        for level in 1..self.levels.len() {
            let [.., below, above] = &mut self.levels[..=level] else { continue };
            let (above, mut last_stale) = (above.as_flattened_mut(), None);
            if self.all_stale {
                above.iter_mut().zip(below).for_each(|(due, block)| *due = least(block));
                continue;
            }
            self.stale.retain_mut(|block| {
                let now_least = least(&below[*block as usize]);
                let has_changed = std::mem::replace(&mut above[*block as usize], now_least) != now_least;
                *block /= FAN_OUT as u32;
                has_changed && last_stale.replace(*block) != Some(*block)
            });
        }
        self.all_stale = false;
        self.stale.clear();
        self.earliest = least(&self.levels[self.levels.len() - 1][0]);
    }

    /// Removes the items that are due by `time`, and adds them to `taken` from the lowest up.
    #[inline]
    pub fn take_due(&mut self, time: Time, taken: &mut Vec<usize>) {
        let last = moment(time) + 0.5;
        if self.earliest() <= last {
            self.take_under(self.levels.len() - 1, 0, last, taken);
        }
    }

    fn take_under(&mut self, level: usize, block: usize, last: Moment, taken: &mut Vec<usize>) {
        let times = self.levels[level][block].iter().enumerate();
        let mut places = times.fold(0_u32, |places, (place, &due)| places | u32::from(due <= last) << place);
        while places != 0 {
            let below = block * FAN_OUT + places.trailing_zeros() as usize;
            places &= places - 1;
            if level == 0 {
                self.set(below, Moment::INFINITY);
                taken.push(below);
            } else {
                self.take_under(level - 1, below, last, taken);
            }
        }
    }
}

/// Four at a time, which the compiler does in vectors.
#[inline(always)]
pub fn least(block: &Block) -> Moment {
    let by_lane = |a: [Moment; 4], b: [Moment; 4]| std::array::from_fn(|lane| smaller(a[lane], b[lane]));
    let lanes = block.as_chunks::<4>().0;
    let [a, b, c, d] = by_lane(by_lane(lanes[0], lanes[1]), by_lane(lanes[2], lanes[3]));
    smaller(smaller(a, c), smaller(b, d))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::random;

    #[test]
    fn a_change_is_not_lost_when_the_tree_gains_a_level() {
        let mut agenda = Agenda::default();
        agenda.set(0, 5.0);
        assert_eq!(agenda.next(), Time::from_picos(5));
        agenda.set(0, 9.0);
        agenda.set(FAN_OUT * FAN_OUT, Moment::INFINITY);
        assert_eq!(agenda.next(), Time::from_picos(9));
    }

    #[test]
    fn items_come_by_their_latest_times_as_the_agenda_grows() {
        let mut random = random::stream(1, "agenda");
        let (mut agenda, mut plain) = (Agenda::default(), vec![Time::NEVER; 5000]);
        for round in 0..3000 {
            let known = plain.len().min(3 + 2 * round);
            if round % 100 == 99 {
                let kept = random.random_range(1..known);
                plain[kept..].fill(Time::NEVER);
                plain[..kept].fill_with(|| Time::from_picos(random.random_range(0..300)));
                agenda.renew(kept).iter_mut().zip(&plain).for_each(|(due, &time)| *due = moment(time));
            }
            for _ in 0..random.random_range(0..4) {
                let item = random.random_range(0..known);
                plain[item] = Time::from_picos(random.random_range(0..300));
                agenda.set(item, moment(plain[item]));
            }
            assert_eq!(agenda.next(), *plain.iter().min().unwrap());
            let (time, mut taken) = (Time::from_picos(random.random_range(0..30)), Vec::new());
            agenda.take_due(time, &mut taken);
            assert_eq!(taken, (0..plain.len()).filter(|&item| plain[item] <= time).collect::<Vec<_>>());
            taken.iter().for_each(|&item| plain[item] = Time::NEVER);
        }
    }
}

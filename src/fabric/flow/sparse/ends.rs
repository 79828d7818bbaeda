//! When each link's first flow ends. Many such times change at every event, and few of them are near.

use crate::fabric::flow::agenda::{Block, FAN_OUT, least};
use crate::fabric::flow::moment::Moment;
use crate::model::numbers::smaller;

/// A tree of lower bounds. A time that moves later leaves them as they are, until they are in the way.
pub struct Ends {
    /// The first level is the times, each later one has a bound for each block below, and the last is one block.
    levels: Vec<Vec<Block>>,
    bound: Moment,
}

impl Ends {
    pub fn new(links: usize) -> Self {
        let blocks = std::iter::successors(Some(links.div_ceil(FAN_OUT)), |&n| (n > 1).then(|| n.div_ceil(FAN_OUT)));
        Self { levels: blocks.map(|blocks| vec![[Moment::INFINITY; _]; blocks]).collect(), bound: Moment::INFINITY }
    }

    #[inline(always)]
    pub fn set(&mut self, mut link: usize, due: Moment) {
        self.levels[0].as_flattened_mut()[link] = due;
        for level in &mut self.levels[1..] {
            link /= FAN_OUT;
            let bound = &mut level.as_flattened_mut()[link];
            if *bound <= due {
                return;
            }
            *bound = due;
        }
        self.bound = smaller(self.bound, due);
    }

    /// The first time and its link, if that is by `limit`.
    #[inline]
    pub fn first_by(&mut self, limit: Moment) -> Option<(Moment, usize)> {
        while self.bound <= smaller(limit, Moment::MAX) {
            let (mut place, mut stale) = (0, None);
            for (height, level) in self.levels.iter().enumerate().rev() {
                let matches =
                    level[place].iter().rev().fold(0_u32, |bits, &due| bits << 1 | u32::from(due == self.bound));
                if matches == 0 {
                    stale = Some(height);
                    break;
                }
                place = place * FAN_OUT + matches.trailing_zeros() as usize;
            }
            let Some(height) = stale else { return Some((self.bound, place)) };
            self.bound = least(&self.levels[height][place]);
            for level in &mut self.levels[height + 1..] {
                level.as_flattened_mut()[place] = self.bound;
                place /= FAN_OUT;
                self.bound = least(&level[place]);
            }
        }
        None
    }
}

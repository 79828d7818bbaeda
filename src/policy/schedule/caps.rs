//! Caps for all the flows of a coflow at once, which on a wide one is far faster than treating each.

use std::ops::Range;

use crate::model::LinkId;
use crate::policy::Coflow;

/// In payload bytes a second, and all in the first class. Zero is a pause.
#[derive(Debug, Default)]
pub struct Caps {
    /// Coflow after coflow. It is never shortened, so that no run has to fill it first.
    rates: Vec<f64>,
    coflows: Vec<Capped>,
}

#[derive(Debug)]
struct Capped {
    slot: u32,
    rates: Range<usize>,
    /// How many are above zero.
    moving: usize,
}

impl Caps {
    pub fn clear(&mut self) {
        self.coflows.clear();
    }

    /// How many coflows have been added.
    pub fn count(&self) -> usize {
        self.coflows.len()
    }

    /// Gives each flow in turn what `cap` gives for its route and the bytes that it has left.
    #[inline(always)]
    pub fn add(&mut self, coflow: &Coflow, mut cap: impl FnMut(&[LinkId], f64) -> f64) {
        let (first, mut moving) = (self.coflows.last().map_or(0, |last| last.rates.end), 0);
        let rates = first..first + coflow.table.left.len();
        self.rates.resize(self.rates.len().max(rates.end), 0.0);
        coflow.table.routes.zip_each(
            self.rates[rates.clone()].iter_mut().zip(&coflow.table.left),
            #[inline(always)]
            |route, (rate, &left)| {
                *rate = cap(route, left);
                moving += usize::from(*rate > 0.0);
            },
        );
        self.coflows.push(Capped { slot: coflow.slot, rates, moving });
    }

    /// Adds to the cap of one flow of the coflow that was added as number `turn`.
    pub fn raise(&mut self, turn: usize, position: usize, by: f64) {
        let Capped { rates, moving, .. } = &mut self.coflows[turn];
        let rate = &mut self.rates[rates.start + position];
        *moving += usize::from(*rate <= 0.0);
        *rate += by;
    }

    /// Each coflow's slot, its caps, and how many of them are above zero.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[f64], usize)> {
        self.coflows.iter().map(|coflow| (coflow.slot, &self.rates[coflow.rates.clone()], coflow.moving))
    }
}

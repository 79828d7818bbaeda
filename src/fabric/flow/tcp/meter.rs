//! The history of a queue.

use crate::fabric::flow::moment::Moment;
use crate::model::numbers::{larger, smaller};

#[derive(Default)]
pub struct Meter {
    pub since: Moment,
    /// The packet on the wire, which does not wait and takes no room.
    pub on_the_wire: f64,
    /// Of what has waited, over time.
    pub integral: f64,
    pub most: f64,
}

impl Meter {
    /// Returns what a backlog that grows at `growth` is by `now`.
    #[inline]
    pub fn follow(&mut self, backlog: f64, growth: f64, now: Moment) -> f64 {
        let span = now - std::mem::replace(&mut self.since, now);
        let later = larger(backlog + growth * span, 0.0);
        let (from, to) = (larger(backlog - self.on_the_wire, 0.0), larger(later - self.on_the_wire, 0.0));
        // Something waits for all of the span, or else for as long as it takes to come or go.
        self.integral += (from + to) / 2.0 * smaller(larger(from, to) / growth.abs(), span);
        self.most = larger(self.most, larger(from, to));
        later
    }
}

//! An event beyond the wheel.

use std::cmp::Ordering;

use crate::fabric::packet::event::Event;

/// Ordered for a max-heap: the earliest is the greatest, and of equal times the first scheduled.
pub struct Distant {
    pub event: Event,
    pub order: u64,
}

impl Ord for Distant {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.event.at, other.order).cmp(&(self.event.at, self.order))
    }
}

impl PartialOrd for Distant {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Distant {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Distant {}

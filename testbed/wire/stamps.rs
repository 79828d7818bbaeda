//! When the wire took each flow's first data and handed over its last, by [`now`](crate::testbed::now).
//!
//! The thread that drives the sockets cannot tell: its first write and its last wake-up take as long as a short flow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::testbed::address::MOST_FLOWS;

#[derive(Clone)]
pub struct Stamps(Arc<[Stamp]>);

/// In nanoseconds; zero for none.
#[derive(Default)]
pub struct Stamp {
    departure: AtomicU64,
    arrival: AtomicU64,
}

impl Stamps {
    pub(super) fn new() -> Self {
        Self((0..MOST_FLOWS).map(|_| Stamp::default()).collect())
    }

    pub fn of(&self, flow: usize) -> &Stamp {
        &self.0[flow]
    }
}

impl Stamp {
    /// Makes the next frame that leaves the sender count as its first.
    pub fn await_departure(&self) {
        self.departure.store(0, Relaxed);
    }

    pub(super) fn note_departure(&self, at: impl FnOnce() -> Duration) {
        if self.departure.load(Relaxed) == 0 {
            self.departure.store(at().as_nanos() as u64, Relaxed);
        }
    }

    pub(super) fn note_arrival(&self, at: Duration) {
        self.arrival.store(at.as_nanos() as u64, Relaxed);
    }

    pub fn first_departure(&self) -> Duration {
        Duration::from_nanos(self.departure.load(Relaxed))
    }

    pub fn last_arrival(&self) -> Duration {
        Duration::from_nanos(self.arrival.load(Relaxed))
    }
}

//! Congestion control: how the window grows after slow start, and how far it falls. Windows are in segments.

mod cubic;
mod dctcp;
mod reno;

use std::ops::Range;

pub use cubic::Cubic;
pub use dctcp::Dctcp;
pub use reno::Reno;

use crate::model::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// cwnd.
    pub size: f64,
    /// ssthresh.
    pub threshold: f64,
}

impl Window {
    /// The threshold is at least two segments (RFC 5681 §3.1).
    pub fn reduce_to(&mut self, size: f64) {
        self.threshold = size.max(2.0);
        self.size = self.size.min(self.threshold);
    }
}

pub trait Congestion: Default + 'static {
    /// Whether ports may mark its segments.
    const USES_ECN: bool = false;

    /// The window after `acked` more segments were acknowledged in congestion avoidance.
    fn avoid(&mut self, window: f64, acked: f64, now: Time, round_trip: Time) -> f64;

    /// The window after a loss.
    fn on_loss(&mut self, window: f64) -> f64;

    fn on_timeout(&mut self) {}

    /// Sees every ACK, with whether it echoes a mark and what it leaves in flight. Returns whether the window may grow.
    #[inline]
    fn on_echo(&mut self, _window: &mut Window, _acked: u64, _marked: bool, _flight: Range<u64>) -> bool {
        true
    }
}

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
    /// Slow start may have doubled the window past what the path holds, so a loss in it at least halves the window.
    /// With CUBIC's gentler cut the retransmissions would be lost too, as RFC 9438 §4.6 warns.
    pub fn on_loss(&mut self, congestion: &mut impl Congestion) {
        let size = congestion.on_loss(self.size);
        self.reduce_to(if self.size < self.threshold { size.min(self.size / 2.0) } else { size });
    }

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

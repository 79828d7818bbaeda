//! A flow as the sharing of links sees it.

use smallvec::SmallVec;

use super::port::{PortId, UNHELD};
use crate::model::Time;

/// Sizes are bytes of payload, and rates bytes of payload a second.
#[derive(Clone, Default)]
pub struct Sender {
    /// Infinite if the flow runs until it is stopped.
    pub size: f64,
    /// What had been sent at `since`; for a held flow, what has been sent less its holder's service.
    pub base: f64,
    pub since: Time,
    /// The scheduler's cap: zero for a pause, infinite for none.
    pub limit: f64,
    /// One full window a round trip.
    pub window_rate: f64,
    pub tier: u8,
    /// The port that sets this flow's rate, or `UNHELD` if its own cap does.
    pub holder: PortId,
    /// Empty unless the flow is sending.
    pub ports: SmallVec<[PortId; 6]>,
}

impl Sender {
    pub fn new(size: f64) -> Self {
        Self { size, holder: UNHELD, ..Self::default() }
    }

    #[inline]
    pub fn cap(&self) -> f64 {
        if self.limit < self.window_rate { self.limit } else { self.window_rate }
    }

    /// What a flow that no port holds has sent.
    #[inline]
    pub fn sent_unheld(&self, now: Time) -> f64 {
        if self.ports.is_empty() { self.base } else { self.base + self.cap() * seconds(self.since, now) }
    }

    /// Its holder's service when a held flow ends. Such numbers are ordered as their bits are.
    #[inline]
    pub fn finish_tag(&self) -> u64 {
        (self.size - self.base).max(0.0).to_bits()
    }
}

#[inline]
pub fn seconds(from: Time, to: Time) -> f64 {
    // A run lasts under 2^63 ps, and a signed conversion is one instruction.
    (to.picos() - from.picos()) as i64 as f64 * 1e-12
}

/// When `left` bytes will have gone at `rate`.
#[inline]
pub fn finish_time(now: Time, left: f64, rate: f64) -> Time {
    let picos = left / rate * 1e12 + 0.5;
    if picos < i64::MAX as f64 && rate > 0.0 {
        now + Time::from_picos((picos as i64).max(0) as u64)
    } else {
        Time::NEVER
    }
}

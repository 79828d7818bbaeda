//! A flow as the sharing of links sees it.

use super::moment::{Moment, left_at};
use super::port::{PortId, UNHELD};
use crate::model::numbers::larger;

/// Datagrams do not back off, so they are served before every class of TCP.
pub const DATAGRAM_TIER: u8 = 0;
/// That of TCP's first class.
pub const PLAIN_TIER: u8 = 1;

/// Sizes are bytes of payload, and rates bytes of payload a second.
#[derive(Clone, Default)]
pub struct Sender {
    /// What was left to send at `since`; for a held flow, its holder's service when it will end.
    pub left: f64,
    pub since: Moment,
    /// Zero for a pause, infinite for none.
    pub cap: f64,
    /// The port that sets this flow's rate, or `UNHELD` if its own cap does.
    pub holder: PortId,
    /// While it is in one, `left`, `since` and `cap` are out of date.
    pub batch: Option<u32>,
    pub tier: u8,
    /// Whether it is on its ports, even if paused.
    pub is_sending: bool,
    /// It runs until it is stopped, and what it has left counts down from zero.
    pub is_endless: bool,
    /// Its last byte has arrived.
    pub has_landed: bool,
}

impl Sender {
    pub fn new(size: Option<f64>, tier: u8) -> Self {
        Self { left: size.unwrap_or(0.0), holder: UNHELD, tier, is_endless: size.is_none(), ..Self::default() }
    }

    /// Whether it is sending a known amount in `tier`, and no port holds it.
    #[inline]
    pub fn runs_at_cap_in(&self, tier: u8) -> bool {
        self.holder == UNHELD && self.tier == tier && self.is_sending && !self.is_endless
    }

    /// What a flow that no port holds has left.
    #[inline]
    pub fn left_unheld(&self, now: Moment) -> f64 {
        if self.is_sending { left_at(now, self.since, self.left, self.cap) } else { self.left }
    }

    /// `left`, if running out of that ends the flow.
    #[inline]
    pub fn goal(&self) -> f64 {
        if self.is_endless { f64::INFINITY } else { larger(self.left, 0.0) }
    }

    /// Orders the held flows of a port by their ends. Such numbers are ordered as their bits are.
    #[inline]
    pub fn finish_tag(&self) -> u64 {
        self.goal().to_bits()
    }
}

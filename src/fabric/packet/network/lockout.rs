//! Keeps a full FIFO queue from locking one flow out (RFC 2309 §2).
//!
//! With exact clocks, a flow that arrives at the link's own rate takes every place as it falls free. It never loses a
//! packet, so it never slows down, and its rival loses them all. Real clocks drift, and spread the losses.

use crate::fabric::packet::event::{Event, Kind};

/// How many drops in a row one flow suffers before another shares them.
const PATIENCE: u32 = 4;

#[derive(Default)]
pub struct Lockout {
    /// The hop of the latest packet dropped, which stands for its flow.
    victim: u32,
    streak: u32,
}

/// How a packet fits a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Easily,
    /// It would take the last place.
    Just,
    Not,
}

impl Lockout {
    /// Whether the port must show `drops` every packet, and not only those that overflow.
    #[inline(always)]
    pub fn is_suspected(&self) -> bool {
        self.streak >= PATIENCE
    }

    /// Whether a packet is dropped: one that does not fit, or a rival's that would take the victim's place again.
    #[inline(always)]
    pub fn drops(&mut self, packet: Event, fit: Fit) -> bool {
        if !matches!(packet.kind, Kind::Data | Kind::Datagram) {
            return fit == Fit::Not;
        }
        let is_rival = packet.hop != self.victim;
        let drops = fit == Fit::Not || (fit == Fit::Just && is_rival && self.is_suspected());
        if drops {
            *self = Self { victim: packet.hop, streak: if is_rival { 1 } else { self.streak.saturating_add(1) } };
        } else if fit == Fit::Easily && self.is_suspected() {
            self.streak = 0;
        }
        drops
    }
}

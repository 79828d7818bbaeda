//! TCP as logic with no I/O and no clock. Sequence numbers count segments from zero, and never wrap.
//!
//! There are two senders, `rfc` and `linux`. They share the `receiver`, and the `controller` that runs an algorithm.

mod config;
mod controller;
mod delivery;
pub mod linux;
mod ranges;
mod receiver;
pub mod rfc;
mod sack;
#[cfg(test)]
mod tests;

pub use config::Config;
pub use controller::{Controller, Fault};
pub use ranges::Ranges;
pub use receiver::Receiver;
pub use sack::Sack;

use super::event::Kind;
use super::network::Backlog;
use crate::model::Time;

/// The sending end of a connection.
pub trait Sender {
    /// What is to be sent now, which then counts as sent. It is asked after every other call, until it has nothing.
    fn transmit(&mut self, now: Time, supply: Supply, config: &Config) -> Option<Transmission>;

    fn on_syn_ack(&mut self, now: Time, config: &Config);

    fn on_ack(&mut self, ack: &Ack, now: Time, config: &Config);

    /// When `on_deadline` is due, or somewhat earlier.
    fn deadline(&self) -> Time;

    fn on_deadline(&mut self, now: Time, backlog: Backlog, config: &Config) -> Expiry;

    /// The smoothed round trip.
    fn round_trip(&self) -> Time;

    fn controller(&self) -> &Controller;
}

/// What a sender has to work with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Supply {
    /// How many new segments the application has ready.
    pub segments: u64,
    /// Whether the last of those ends its transfer.
    pub ends_transfer: bool,
    pub backlog: Backlog,
}

/// A packet of the handshake, or `count` segments from `seq` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transmission {
    pub kind: Kind,
    pub seq: u64,
    pub count: u32,
    /// Bits of [`flag`](super::event::flag).
    pub flags: u8,
}

impl Transmission {
    fn bare(kind: Kind) -> Self {
        Self { kind, seq: 0, count: 0, flags: 0 }
    }
}

/// What came of a sender's deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// Nothing yet: the deadline has moved.
    Later,
    /// A probe, or a loss that needed no timeout.
    Repair,
    /// The timer stays stopped until the sender is next asked to transmit.
    Timeout { is_fully_backed_off: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Segment {
    pub seq: u64,
    /// Bits of [`flag`](super::event::flag).
    pub flags: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ack {
    /// The first segment that is missing.
    pub next: u64,
    pub sack: Sack,
    /// Bits of [`flag`](super::event::flag).
    pub flags: u8,
}

impl Segment {
    #[inline(always)]
    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

impl Ack {
    #[inline(always)]
    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

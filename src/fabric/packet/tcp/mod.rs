//! TCP as logic with no I/O and no clock. Sequence numbers count segments from zero, and never wrap.

mod congestion;
mod ranges;
mod receiver;
mod recovery;
mod rtt;
mod sender;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use congestion::{Congestion, Cubic, Dctcp, Reno};
pub use receiver::Receiver;
pub use sender::{Expiry, Sender, Transmission};

use crate::model::{Time, Transport};

/// The longest that a receiver delays an ACK, as in Linux.
const ACK_DELAY: Time = Time::from_millis(40);

/// The transport settings, with sizes in segments.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub initial_window: f64,
    pub initial_threshold: f64,
    pub max_window: u64,
    pub min_rto: Time,
    pub ack_every: u32,
    pub sack: bool,
    /// Tail-loss probes, and with SACK the loss detection that they rely on (RFC 8985).
    pub probes: bool,
    pub handshake: bool,
}

impl From<&Transport> for Config {
    fn from(transport: &Transport) -> Self {
        let max_window = transport.max_window.count() / transport.mss.count();
        Self {
            initial_window: max_window.min(transport.initial_window.into()) as f64,
            initial_threshold: transport.initial_ssthresh.map_or(f64::INFINITY, f64::from),
            max_window,
            min_rto: transport.min_rto,
            ack_every: transport.ack_every,
            sack: transport.sack,
            probes: transport.tail_loss_probe,
            handshake: transport.handshake,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Segment {
    pub seq: u64,
    /// To be acknowledged at once.
    pub push: bool,
    pub resent: bool,
    /// It met congestion on its way.
    pub marked: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ack {
    /// The first segment that is missing.
    pub next: u64,
    /// The first SACK block (RFC 2018 §4): the run beyond a gap that holds the segment answered. Empty if none.
    pub sack: Range<u64>,
    /// The segments that it covers were marked.
    pub marked: bool,
    /// It answers a retransmission.
    pub resent: bool,
}

//! The transport settings as senders and receivers read them, with windows in segments.

use super::linux::Tick;
use crate::model::{Protocol, Recovery, Stack, Time, Transport};
use crate::transport::Congestion;

/// The longest that a receiver delays an ACK, as in Linux.
const ACK_DELAY: Time = Time::from_millis(40);

/// How a receiver tells of ECN marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Echo {
    /// Segments cannot be marked.
    Off,
    /// In every ACK, until the sender has lowered its window (RFC 3168).
    Latched,
    /// In the ACKs of marked segments alone (RFC 8257).
    Exact,
}

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub stack: Stack,
    pub mss: u16,
    pub header: u16,
    pub initial_window: f64,
    pub initial_threshold: f64,
    pub max_window: u64,
    pub min_rto: Time,
    pub ack_every: u32,
    pub ack_delay: Time,
    pub sack: bool,
    /// Tail-loss probes; under `rfc` with SACK, also the loss detection that they rely on (RFC 8985).
    pub probes: bool,
    pub handshake: bool,
    pub echo: Echo,
    pub manages_recovery: bool,
    pub measures_delivery: bool,
    pub tick: Tick,
    /// `None` under TCP.
    pub roce: Option<Recovery>,
    pub reads_telemetry: bool,
}

impl Config {
    /// `algorithm` is one of those that the connections will have. `seed` decides when the kernel's ticks fall.
    pub fn new(transport: &Transport, algorithm: &dyn Congestion, seed: u64) -> Self {
        let max_window = transport.max_window.count() / transport.mss.count();
        let roce = (transport.protocol == Protocol::Roce).then_some(transport.recovery);
        let tick = Tick::new(
            if transport.stack == Stack::Linux && transport.protocol == Protocol::Tcp {
                transport.tick
            } else {
                Time::ZERO
            },
            seed,
        );
        let min_rto = tick.round_up(transport.min_rto);
        let classic_echo = if transport.ecn { Echo::Latched } else { Echo::Off };
        Self {
            stack: transport.stack,
            mss: transport.mss.count() as u16,
            header: (transport.header + transport.overhead).count() as u16,
            initial_window: max_window.min(transport.initial_window.into()) as f64,
            initial_threshold: transport.initial_ssthresh.map_or(f64::INFINITY, f64::from),
            max_window,
            min_rto,
            ack_every: transport.ack_every,
            // Linux keeps the delay under the timeout.
            ack_delay: if transport.stack == Stack::Linux { ACK_DELAY.min(tick.less(min_rto)) } else { ACK_DELAY },
            sack: transport.sack,
            probes: transport.tail_loss_probe,
            handshake: transport.handshake,
            echo: if algorithm.counts_marks() { Echo::Exact } else { classic_echo },
            manages_recovery: algorithm.manages_recovery(),
            measures_delivery: algorithm.measures_delivery(),
            tick,
            roce,
            reads_telemetry: algorithm.reads_telemetry(),
        }
    }

    /// A full segment on the wire.
    #[inline(always)]
    pub fn packet(&self) -> u16 {
        self.mss + self.header
    }
}

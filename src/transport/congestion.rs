//! What an algorithm is told, and what it decides.

use std::ops::Range;

use crate::model::{Bytes, LinkId, Protocol, Rate, Stack, Time, Transport};

/// One connection's congestion control. Only [`on_ack`](Self::on_ack) must be written.
///
/// A window that is not above zero, or a pacing rate that is not, ends the run with an error that names the algorithm.
pub trait Congestion: Send {
    /// The connection is open and about to send. `round_trip` is what its handshake measured, if anything.
    fn on_open(&mut self, _now: Time, _round_trip: Option<Time>, _control: &mut Control) {}

    /// Sees every ACK, after [`on_congestion`](Self::on_congestion) if the ACK brought that about.
    fn on_ack(&mut self, ack: &Ack, control: &mut Control);

    /// Returns the window to come down to, which becomes the slow-start threshold. It is asked once for each window
    /// of data that meets congestion, and the stack lowers the window itself. The default is half.
    fn on_congestion(&mut self, _signal: Signal, control: &Control) -> f64 {
        control.window / 2.0
    }

    /// The retransmission timer has expired, for the first time or again, and the stack has closed the window.
    fn on_timeout(&mut self, _now: Time) {}

    /// The last loss or timeout was a false alarm, and the stack has restored the window and the threshold.
    fn on_undo(&mut self) {}

    /// The application had nothing to send and nothing is in flight. The sender begins again, `idle` after it last sent.
    fn on_resume(&mut self, _now: Time, _idle: Time, _control: &mut Control) {}

    /// Whether ports may mark its segments whatever `transport.ecn` says, and [`Ack::marked`] tells of each mark
    /// exactly, as DCTCP needs.
    fn counts_marks(&self) -> bool {
        false
    }

    /// Whether it reads [`Ack::delivery`]. Runs are faster without, but the `rfc` stack then measures only one
    /// round trip in each window.
    fn measures_delivery(&self) -> bool {
        true
    }

    /// Whether it sets the window during a recovery and after an idle spell too. The stack then changes the window
    /// only at a timeout.
    fn manages_recovery(&self) -> bool {
        false
    }

    /// The protocol that it is for. Under RoCE it starts at the line rate with the largest window, and nothing but the
    /// algorithm changes either: it is told of losses by [`Ack::lost`] and [`on_timeout`](Self::on_timeout) alone.
    fn protocol(&self) -> Protocol {
        Protocol::Tcp
    }

    /// Under RoCE, a segment is about to leave. Timers of the algorithm's own can catch up here.
    fn on_send(&mut self, _now: Time, _control: &mut Control) {}

    /// What it adds to the header of each packet and each ACK.
    fn overhead(&self) -> Bytes {
        Bytes::ZERO
    }

    /// Whether switches report to [`on_telemetry`](Self::on_telemetry), which they do under RoCE.
    fn reads_telemetry(&self) -> bool {
        false
    }

    /// What the segment that the next [`on_ack`](Self::on_ack) is about met at each switch, in order.
    fn on_telemetry(&mut self, _hops: &[Hop]) {}
}

/// The port by which a segment left a switch, as it was then.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hop {
    /// The port's link.
    pub link: LinkId,
    /// When the segment began to leave.
    pub at: Time,
    /// All that the port had sent before it.
    pub sent: Bytes,
    /// What waited behind it in its class.
    pub queue: Bytes,
    /// The link's wire rate.
    pub rate: Rate,
}

/// What limits a sender: a window, a pacing rate or both.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Control {
    /// How many segments may be in flight. It is cut to `transport.max_window`, so infinity leaves the rate to decide.
    /// A window under one segment lets one be in flight.
    pub window: f64,
    /// The window at which slow start ends, in segments.
    pub threshold: f64,
    /// The payload rate at which segments leave; `None` sends them as soon as the window allows.
    pub pacing_rate: Option<Rate>,
}

impl Default for Control {
    fn default() -> Self {
        Self { window: 10.0, threshold: f64::INFINITY, pacing_rate: None }
    }
}

impl Control {
    /// Grows a window that is below the threshold, as the stack's slow start does. Returns how many of the ACK's
    /// segments are left to grow the window in congestion avoidance: none unless [`Ack::may_grow`].
    #[inline]
    pub fn slow_start(&mut self, ack: &Ack) -> f64 {
        let segments = f64::from(ack.segments);
        if !ack.may_grow {
            0.0
        } else if self.window >= self.threshold {
            segments
        } else if ack.stack == Stack::Rfc {
            // RFC 5681 §3.1, equation 2.
            self.window += 1.0;
            0.0
        } else {
            let room = self.threshold - self.window;
            self.window += segments.min(room);
            (segments - room).max(0.0)
        }
    }
}

/// What a sender knows when an ACK has arrived. To test an algorithm, change the fields of the default.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Ack {
    /// When it arrived.
    pub now: Time,
    /// How many segments it is the first to report as delivered, in order or not.
    pub segments: u32,
    /// The payload of a full segment.
    pub mss: Bytes,
    /// How many segments have been taken for lost since the last ACK.
    pub lost: u32,
    /// Whether it echoes an ECN mark.
    pub marked: bool,
    /// The round trip that it measured, if any.
    pub round_trip: Option<Time>,
    /// The moving average of those; zero before the first.
    pub smoothed_round_trip: Time,
    /// How fast data has been arriving, if this ACK shows it and [`Congestion::measures_delivery`].
    pub delivery: Option<Delivery>,
    /// How many segments are still in the network.
    pub in_flight: u32,
    /// The numbers of the first segment that is not acknowledged and of the next new one. A round trip is over when
    /// the start has passed what was the end.
    pub outstanding: Range<u64>,
    /// What the stack is doing about congestion.
    pub phase: Phase,
    /// Whether the window was what limited the sender, and is not being lowered.
    pub may_grow: bool,
    /// The stack that it runs in.
    pub stack: Stack,
}

impl Ack {
    /// The payload that it is the first to report as delivered, with every segment taken for a full one.
    pub fn bytes(&self) -> Bytes {
        Bytes::new(u64::from(self.segments) * self.mss.count())
    }
}

/// A sample of the delivery rate, over the flight of the newest segment that an ACK covers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Delivery {
    /// The payload rate.
    pub rate: Rate,
    /// How many segments had been delivered when that segment was sent.
    pub delivered_before: u64,
    /// Whether the application held the rate down, so that the path may carry more.
    pub is_application_limited: bool,
}

/// What the stack is doing about congestion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Nothing.
    #[default]
    Open,
    /// It is lowering the window after a mark.
    Reduction,
    /// It is sending lost segments again: fast recovery.
    Recovery,
    /// It is starting over after a timeout.
    Timeout,
}

/// How congestion showed itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// An ACK echoed an ECN mark.
    Mark,
    /// ACKs showed that a segment was lost.
    Loss,
    /// ACKs stopped coming.
    Timeout,
}

/// What an algorithm is told of the connection that it is made for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Connection {
    /// The stack that it runs in.
    pub stack: Stack,
    /// The payload of a full segment.
    pub mss: Bytes,
    /// The payload rate of the sender's own link.
    pub line_rate: Rate,
    /// The rate of that link, headers included.
    pub wire_rate: Rate,
    /// The round trip of a full segment and its ACK through empty queues.
    pub base_round_trip: Time,
    /// Under RoCE, the longest such round trip from the network's first host, or this connection's if that is longer.
    pub longest_round_trip: Time,
    /// For the algorithm's own random choices. It follows the scenario's seed.
    pub seed: u64,
}

impl Connection {
    /// A rate on the wire as a share of the sender's link.
    pub fn share_of_line(&self, wire_rate: Rate) -> f64 {
        wire_rate.bits_per_sec() / self.wire_rate.bits_per_sec()
    }

    /// One that might have these settings.
    pub(crate) fn like(transport: &Transport) -> Self {
        Self { stack: transport.stack, mss: transport.mss, ..Self::default() }
    }
}

impl Default for Connection {
    fn default() -> Self {
        Self {
            stack: Stack::default(),
            mss: Bytes::new(1448),
            line_rate: Rate::from_bits_per_sec(1e10),
            wire_rate: Rate::from_bits_per_sec(1e10),
            base_round_trip: Time::from_micros(50),
            longest_round_trip: Time::from_micros(50),
            seed: 0,
        }
    }
}

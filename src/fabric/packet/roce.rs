//! RoCE's reliable connection as logic with no I/O and no clock: paced from the start, and repaired by go-back-N or
//! selectively. Sequence numbers count segments from zero.

use std::collections::VecDeque;

use super::event::flag;
use super::round_trip::RoundTrip;
use super::tcp::{Config, Fault, Ranges};
use crate::model::{Bytes, Rate, Recovery, Time};
use crate::transport::{Ack, Congestion, Connection, Control, Hop};

/// When a segment left its NIC, by a clock of about a nanosecond that comes round in 19 minutes. Its ACK brings that
/// back, and says how far the segment lies beyond the first that is missing.
#[derive(Clone, Copy)]
pub struct Stamp(pub u64);

impl Stamp {
    const DROPPED_BITS: u32 = 10;
    const DISTANCE_BITS: u32 = 24;
    const SHIFT: u32 = Self::DISTANCE_BITS - Self::DROPPED_BITS;
    const DISTANCE: u64 = (1 << Self::DISTANCE_BITS) - 1;

    #[inline]
    pub fn new(now: Time) -> Self {
        Self(now.picos() << Self::SHIFT & !Self::DISTANCE)
    }

    /// A distance that does not fit is left out.
    #[inline]
    pub fn answered(self, distance: u64) -> Self {
        Self(self.0 | if distance <= Self::DISTANCE { distance } else { 0 })
    }

    fn age(self, now: Time) -> Time {
        Time::from_picos((now.picos() << Self::SHIFT).wrapping_sub(self.0 & !Self::DISTANCE) >> Self::SHIFT)
    }

    fn distance(self) -> u64 {
        self.0 & Self::DISTANCE
    }
}

pub struct Sender {
    algorithm: Box<dyn Congestion>,
    control: Control,
    line_rate: Rate,
    unacknowledged: u64,
    /// Where sending goes on. It falls behind `highest` when the sender goes back.
    next: u64,
    highest: u64,
    /// What has arrived beyond `unacknowledged`, what is on its way and when it left, and what is to be sent again.
    /// Only selective recovery keeps these.
    arrived: Ranges,
    flight: VecDeque<(u64, Time)>,
    lost: VecDeque<u64>,
    /// Pacing counts from here; `None` before the first segment.
    pub last_sent: Option<Time>,
    since_request: u32,
    pub round_trip: RoundTrip,
    pub deadline: Time,
    pub fault: Option<Fault>,
}

impl Sender {
    pub fn new(algorithm: Box<dyn Congestion>, connection: &Connection, now: Time, config: &Config) -> Self {
        let control = Control {
            window: config.max_window as f64,
            threshold: f64::INFINITY,
            pacing_rate: Some(connection.line_rate),
        };
        let mut sender = Self {
            algorithm,
            control,
            line_rate: connection.line_rate,
            unacknowledged: 0,
            next: 0,
            highest: 0,
            arrived: Ranges::default(),
            flight: VecDeque::new(),
            lost: VecDeque::new(),
            last_sent: None,
            since_request: 0,
            round_trip: RoundTrip::new(connection.base_round_trip),
            deadline: Time::NEVER,
            fault: None,
        };
        sender.algorithm.on_open(now, None, &mut sender.control);
        sender.check(config);
        sender
    }

    fn check(&mut self, config: &Config) {
        if let Some(fault) = Fault::of(&self.control) {
            self.fault.get_or_insert(fault);
            (self.control.window, self.control.pacing_rate) = (1.0, None);
        }
        self.control.window = self.control.window.min(config.max_window as f64);
    }

    /// In whole segments.
    pub fn window(&self) -> u64 {
        (self.control.window as u64).max(1)
    }

    fn in_flight(&self) -> u64 {
        if self.arrived.is_empty() {
            self.next - self.unacknowledged
        } else {
            self.arrived.gaps_in(self.unacknowledged..self.next)
        }
    }

    fn has_arrived(&self, seq: u64) -> bool {
        seq < self.unacknowledged || self.arrived.contains(seq)
    }

    /// The segment to send next, if there is one and the window has room, given so many new ones.
    pub fn peek(&mut self, supply: u64) -> Option<u64> {
        while self.lost.front().is_some_and(|&seq| self.has_arrived(seq)) {
            self.lost.pop_front();
        }
        if !self.arrived.is_empty() {
            self.next = self.arrived.next_gap(self.next);
        }
        let has_next = supply > 0 || self.next < self.highest;
        self.lost.front().copied().or_else(|| (has_next && self.in_flight() < self.window()).then_some(self.next))
    }

    /// When pacing lets the next segment go. It follows the rate as that changes.
    pub fn release_at(&self, config: &Config) -> Time {
        let rate = self.control.pacing_rate.filter(|&rate| rate < self.line_rate).unwrap_or(self.line_rate);
        self.last_sent.map_or(Time::ZERO, |sent| sent + rate.time_for(Bytes::new(config.mss.into())))
    }

    /// Counts what `peek` gave as sent, and returns its flags.
    pub fn send(&mut self, seq: u64, supply: u64, now: Time, config: &Config) -> u8 {
        self.algorithm.on_send(now, &mut self.control);
        self.check(config);
        if self.lost.pop_front().is_none() {
            self.next += 1;
        }
        if config.roce == Some(Recovery::Selective) {
            self.flight.push_back((seq, now));
        }
        let is_resent = seq < self.highest;
        (self.highest, self.last_sent) = (self.highest.max(seq + 1), Some(now));
        if self.deadline == Time::NEVER {
            self.restart_timer(now, config);
        }
        self.since_request += 1;
        let wants_ack =
            self.since_request >= config.ack_every || is_resent || supply <= 1 || self.in_flight() >= self.window();
        if wants_ack {
            self.since_request = 0;
        }
        flag::MARKABLE | (u8::from(wants_ack) * flag::PUSH) | (u8::from(is_resent) * flag::RESENT)
    }

    fn restart_timer(&mut self, now: Time, config: &Config) {
        self.deadline =
            if self.unacknowledged < self.highest { now + self.round_trip.timeout(config) } else { Time::NEVER };
    }

    /// `missing` is the first segment that the receiver lacks. `stamp` and `hops` are those of the packet which it answers.
    pub fn on_ack(&mut self, missing: u64, flags: u8, stamp: Stamp, hops: Option<&[Hop]>, now: Time, config: &Config) {
        let (known, sample) = (self.unacknowledged + self.arrived.len(), stamp.age(now));
        self.unacknowledged = self.unacknowledged.max(missing);
        self.next = self.next.max(self.unacknowledged);
        let lost = match config.roce {
            Some(Recovery::Selective) => {
                self.find_losses((stamp.distance() > 0).then(|| missing + stamp.distance()), now - sample)
            }
            _ if flags & flag::NEGATIVE != 0 => self.go_back(),
            _ => 0,
        };
        let segments = self.unacknowledged + self.arrived.len() - known;
        self.round_trip.add_sample(sample);
        if segments > 0 {
            self.round_trip.end_backoff();
            self.restart_timer(now, config);
        }
        if let Some(hops) = hops {
            self.algorithm.on_telemetry(hops);
        }
        let ack = Ack {
            now,
            segments: segments as u32,
            mss: Bytes::new(config.mss.into()),
            lost,
            marked: flags & flag::MARKED != 0,
            round_trip: Some(sample),
            smoothed_round_trip: self.round_trip.smoothed,
            in_flight: self.in_flight() as u32,
            outstanding: self.unacknowledged..self.highest,
            may_grow: true,
            ..Ack::default()
        };
        self.algorithm.on_ack(&ack, &mut self.control);
        self.check(config);
    }

    /// Returns how many segments that gives up.
    fn go_back(&mut self) -> u32 {
        let given_up = self.in_flight() as u32;
        self.next = self.unacknowledged;
        self.flight.clear();
        self.lost.clear();
        given_up
    }

    /// A segment that was sent at `newest` has arrived, perhaps `beyond_gap`. Returns how many losses that shows.
    fn find_losses(&mut self, beyond_gap: Option<u64>, newest: Time) -> u32 {
        if let Some(seq) = beyond_gap {
            self.arrived.insert(seq..seq + 1);
        }
        self.arrived.remove_below(self.unacknowledged);
        let before = self.lost.len();
        while let Some(&(seq, sent_at)) = self.flight.front() {
            if !self.has_arrived(seq) {
                // One that was sent less than a round trip later may only have had shorter queues.
                if sent_at + self.round_trip.smoothed >= newest {
                    break;
                }
                self.lost.push_back(seq);
            }
            self.flight.pop_front();
        }
        (self.lost.len() - before) as u32
    }

    /// Stops the timer until the next segment is sent. Returns whether the timeout can grow no more.
    pub fn on_timeout(&mut self, now: Time, config: &Config) -> bool {
        let is_longest = self.round_trip.is_fully_backed_off(config);
        self.go_back();
        self.algorithm.on_timeout(now);
        self.round_trip.back_off(config);
        self.deadline = Time::NEVER;
        is_longest
    }
}

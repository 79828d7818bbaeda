//! One flow: what it has to send, and what holds it back.

use std::collections::VecDeque;

use super::constants::*;
use super::port;
use super::window::Window;
use crate::fabric::flow::moment::{Moment, moment};
use crate::model::numbers::{larger, smaller};
use crate::model::{Bytes, Limit, Route, Transport, Treatment};
use crate::transport::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Prepared, ended or stopped.
    Idle,
    Connecting,
    Sending,
    /// All of it will have arrived at `landing`.
    Landing,
}

pub struct Flow {
    pub serial: u64,
    pub state: State,
    pub route: Route,
    pub transport: usize,
    pub is_datagrams: bool,
    pub treatment: Treatment,
    /// `None` if it is endless.
    pub size: Option<Bytes>,
    /// Segments that have never been sent, that are to be sent again, and that have not arrived.
    pub unsent: u64,
    pub to_repeat: u64,
    pub missing: u64,
    /// The payload that the sender knows to have arrived.
    pub delivered: u64,
    pub window: Window,
    pub base_round_trip: Moment,
    /// Trains whose ACKs will come.
    pub trains: u32,
    /// Losses that only a later train or a timer can show: the position of their train, or none if any train can;
    /// and how many segments.
    pub unnoticed: Vec<(Option<u64>, u32)>,
    /// How often its timer has expired since the last ACK, and whether it ever timed out.
    pub silences: u32,
    pub has_timed_out: bool,
    /// It has met a queue so long that a later train may yet cost it segments there.
    pub is_at_risk: bool,
    /// The segments of the last train, which a pace must earn before the next.
    pub last_train: f64,
    /// The time between the segments that the last ACKs released.
    pub clock: Moment,
    /// When each train that is in its host's queue will be half gone, and its segments.
    pub in_host: VecDeque<(Moment, u32)>,
    /// Under `transport.reuse`, the trains whose ACKs are on their way.
    pub acks: VecDeque<usize>,
    pub next_ack: Moment,
    pub landing: Moment,
}

/// What a sender does now.
pub enum Step {
    /// A train of this many segments, this far apart.
    Send(u32, Moment),
    WaitUntil(Moment),
    AwaitAcks,
}

impl Flow {
    pub fn is_paused(&self) -> bool {
        self.treatment.limit.bytes_per_sec() == 0.0
    }

    /// A cap allows only what it has earned, so a flow that it lets begin waits for its first segment.
    pub fn begin(&mut self, now: Moment, mss: Bytes) {
        if matches!(self.treatment.limit, Limit::Cap(_)) {
            let first = self.size.map_or(mss, |size| size.min(mss));
            (self.window.last_sent, self.last_train) = (now, first.as_f64() / mss.as_f64());
        }
    }

    pub fn set_treatment(&mut self, treatment: Treatment) {
        self.treatment = if self.is_datagrams { self.treatment } else { treatment };
    }

    /// `line_rate` is that of its host's link.
    #[inline]
    pub fn next_step(&mut self, now: Moment, transport: &Transport, line_rate: f64) -> Step {
        let (pending, room, mss) = (self.unsent + self.to_repeat, self.window.room(), transport.mss.as_f64());
        if pending == 0 || self.is_paused() {
            return Step::AwaitAcks;
        }
        let window = self.window.size();
        let (mut usual, mut gap) = ((window / TRAINS_IN_A_WINDOW).clamp(SHORT_TRAIN, LONG_TRAIN), self.clock);
        let pacing_rate = self.window.control.pacing_rate.map_or(f64::INFINITY, |rate| rate.bytes_per_sec());
        let pace = smaller(self.treatment.limit.bytes_per_sec(), pacing_rate);
        if pace < f64::INFINITY {
            let paced_gap = mss * 1e12 / larger(pace, 1.0);
            let earned = self.window.last_sent + self.last_train * paced_gap;
            if now < earned {
                return Step::WaitUntil(earned);
            }
            let span = larger(self.window.round_trip / TRAINS_IN_A_WINDOW, SHORT_PACED_SPAN);
            (usual, gap) = (smaller(usual, larger(span / paced_gap, 1.0)), larger(gap, paced_gap));
        }
        if let Some(limit) = self.host_queue_limit(mss, line_rate) {
            while self.in_host.front().is_some_and(|&(gone, _)| gone <= now) {
                self.in_host.pop_front();
            }
            usual = smaller(usual, larger(limit / 4.0, 1.0));
            let queued: u32 = self.in_host.iter().map(|&(_, segments)| segments).sum();
            if let Some(&(gone, _)) = self.in_host.front().filter(|_| f64::from(queued) + usual / 2.0 > limit) {
                return Step::WaitUntil(gone);
            }
        }
        // Or trains would crumble as the window goes up and down.
        let gathers = room < pending && (room as f64) < smaller(usual, window) / 2.0 && self.trains > 0;
        if room == 0 || gathers {
            self.window.note_full();
            return Step::AwaitAcks;
        }
        let ready = room.min(pending) as f64;
        let segments = if ready > 1.5 * usual { smaller(ready / 2.0, usual) } else { ready };
        Step::Send((segments as u32).max(1), gap)
    }

    /// How many segments the socket may have in its host's queue; `None` if its window allows no more than that.
    #[inline]
    fn host_queue_limit(&self, mss: f64, line_rate: f64) -> Option<f64> {
        let (window, control) = (self.window.size(), &self.window.control);
        let pace = if window < control.threshold / 2.0 { PACE_IN_SLOW_START } else { PACE_IN_AVOIDANCE };
        let rate =
            control.pacing_rate.map_or(pace * window / self.window.round_trip, |it| it.bytes_per_sec() * 1e-12 / mss);
        let offload = larger(port::offload(line_rate) / mss, 1.0);
        let limit = larger(2.0 * offload, smaller(rate * HOST_QUEUE_TIME, MOST_IN_HOST_QUEUE / mss));
        (limit < window && !self.is_datagrams).then_some(limit)
    }

    pub fn timeout(&self, transport: &Transport) -> Moment {
        self.window.round_trip + larger(moment(transport.min_rto), self.window.round_trip)
    }

    pub fn would_probe(&self, transport: &Transport) -> bool {
        let is_recovering = matches!(self.window.phase, Phase::Recovery | Phase::Timeout);
        transport.tail_loss_probe && transport.sack && self.silences == 0 && !is_recovering
    }

    /// When the sender gives up waiting, if nothing that it has sent will be acknowledged.
    pub fn deadline(&self, transport: &Transport) -> Option<Moment> {
        if self.trains > 0 || self.unnoticed.is_empty() {
            return None;
        }
        let timeout = self.timeout(transport);
        let wait = if self.would_probe(transport) {
            let margin = if self.window.in_flight == 1 { moment(transport.min_rto) } else { PROBE_MARGIN };
            smaller(2.0 * self.window.round_trip + margin, timeout)
        } else {
            smaller(timeout * f64::from(self.silences.saturating_sub(1)).exp2(), LONGEST_TIMEOUT)
        };
        // A timer is rounded up to whole ticks, and starts anywhere in one.
        let tick = moment(transport.tick);
        let wait = if tick > 0.0 { ((wait / tick).ceil() + 0.5) * tick } else { wait };
        Some(larger(self.window.last_sent, self.window.last_ack) + wait)
    }
}

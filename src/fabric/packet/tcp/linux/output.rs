//! What a Linux sender sends: repairs before new data, in bursts that the NIC cuts up, and no more than a little
//! ahead of its host's port.

use std::ops::Range;

use super::timeouts::Probe;
use super::timer::{Purpose, Timer};
use super::{Duty, Sender};
use crate::fabric::packet::event::{Kind, flag};
use crate::fabric::packet::network::Backlog;
use crate::fabric::packet::tcp::{Config, Supply, Transmission};
use crate::model::Time;

/// Bursts, and what may wait in the host, are sized by what the connection sends in this share of a second.
const PACE_SHARE: f64 = 1.0 / 1024.0;
/// What the kernel's records of a packet count for, beside its payload: `SKB_TRUESIZE` of its headers.
const PACKET_OVERHEAD: u64 = 896;
/// `tcp_limit_output_bytes`.
const MOST_HELD: u64 = 4 << 20;
/// A burst may be this much more on a short path. It halves with every `SHORT_PATH` of the least round trip.
const SHORT_PATH_BONUS: u32 = 1 << 16;
const SHORT_PATH: Time = Time::from_micros(512);
/// A burst is put off for more room only this soon after the last, and only for an ACK that is due this soon.
const LONGEST_DEFERRAL: Time = Time::from_millis(1);

/// How much of its window a sender has used in the last round trip. The window grows only if it was needed.
#[derive(Debug, Default)]
pub struct Usage {
    was_full: bool,
    most_outstanding: u64,
    until: u64,
}

impl Sender {
    #[inline(always)]
    pub(super) fn next_transmission(&mut self, now: Time, supply: Supply, config: &Config) -> Option<Transmission> {
        if self.duty != Duty::None || self.scoreboard.lost > self.scoreboard.repairing {
            let urgent = self.urgent_transmission(now, supply, config);
            if urgent.is_some() || self.duty != Duty::None || self.scoreboard.lost > self.scoreboard.repairing {
                return urgent;
            }
        }
        let count = self.new_burst(now, supply, config)?;
        let transmission = self.send_new(count, now, config);
        self.schedule_probe(now, false, config);
        Some(transmission)
    }

    #[inline(never)]
    fn urgent_transmission(&mut self, now: Time, supply: Supply, config: &Config) -> Option<Transmission> {
        match std::mem::replace(&mut self.duty, Duty::None) {
            Duty::None if self.episode.tries_new => {
                let count = self.new_burst(now, supply, config);
                self.episode.tries_new = count.is_some();
                self.episode.may_be_spurious &= count.is_some() || self.scoreboard.next() > self.episode.until;
                count
                    .map(|count| self.send_new(count, now, config))
                    .or_else(|| self.repair(now, supply.backlog, config))
            }
            Duty::None => self.repair(now, supply.backlog, config),
            Duty::Syn => {
                (self.duty, self.timer) = (Duty::AwaitSynAck, Timer::new(Purpose::Timeout, now, self.rtt.timeout));
                Some(Transmission::bare(Kind::Syn))
            }
            Duty::AwaitSynAck => {
                self.duty = Duty::AwaitSynAck;
                None
            }
            Duty::Confirm => Some(Transmission::bare(Kind::Confirm)),
            Duty::Probe => self.send_probe(now, supply, config),
        }
    }

    #[inline(always)]
    fn room(&self) -> u64 {
        self.controller.window().saturating_sub(self.scoreboard.in_flight())
    }

    /// How many new segments go now.
    #[inline(always)]
    fn new_burst(&mut self, now: Time, supply: Supply, config: &Config) -> Option<u64> {
        if supply.segments > 0 && self.scoreboard.outstanding() == 0 {
            self.resume(now, config);
        }
        let (room, window) = (self.room(), self.controller.window());
        if supply.segments == 0 {
            if room > 0 && supply.backlog.packets == 0 {
                self.controller.on_dry(self.scoreboard.in_flight());
            }
            return None;
        } else if room == 0 {
            self.note_usage(true);
            return None;
        } else if now < self.controller.release_at() {
            return None;
        }
        let room = room.min(config.max_window - self.scoreboard.outstanding());
        let wanted = self.burst_goal(config).min(supply.segments);
        if room == 0 || (room < wanted && self.awaits_more_room(room, now)) {
            self.note_usage(room > 0);
            return None;
        }
        // Two bursts at least are kept in flight, so that the loss of one is noticed.
        let count = wanted.min(room).min((window / 2).max(1));
        (!self.fills_host_queue(supply.backlog, count, 1, config)).then_some(count)
    }

    /// What the connection sends in about a millisecond, in bytes. Unless the algorithm paces, Linux reckons with twice
    /// the window each round trip early in slow start, and with 1.2 times after that.
    #[inline(always)]
    fn pace(&self, config: &Config) -> u64 {
        let control = &self.controller.control;
        let by_window = || {
            let ratio = if control.window < control.threshold / 2.0 { 2.0 } else { 1.2 };
            let segments = self.controller.window().max(self.scoreboard.outstanding());
            ratio * (segments * u64::from(config.mss)) as i64 as f64 / self.rtt.smoothed().secs()
        };
        (control.pacing_rate.map_or_else(by_window, |rate| rate.bytes_per_sec()) * PACE_SHARE).min(1e12) as i64 as u64
    }

    /// The segments of a full burst: two at least.
    #[inline(always)]
    fn burst_goal(&self, config: &Config) -> u64 {
        let most = u64::from(self.most_burst);
        if self.rtt.least < SHORT_PATH || most <= 2 {
            return most;
        }
        let halvings = (self.rtt.least.picos() / SHORT_PATH.picos()).min(31);
        ((self.pace(config) + u64::from(SHORT_PATH_BONUS >> halvings)) / u64::from(config.mss)).clamp(2, most)
    }

    /// Whether a small burst is put off, since the next ACK will soon make room for a larger.
    #[inline(always)]
    fn awaits_more_room(&self, room: u64, now: Time) -> bool {
        let Some(head) = self.scoreboard.head() else { return false };
        let round_trip = self.rtt.smoothed();
        room < self.controller.window() / 3
            && !self.is_recovering()
            && now - self.controller.last_sent().max(self.controller.release_at()) <= LONGEST_DEFERRAL
            && head.at() + round_trip - now <= Time::from_picos(round_trip.picos() / 2).min(LONGEST_DEFERRAL)
    }

    /// TCP small queues: two bursts may wait in the host, or else the connection's pace; `factor` times that for repairs.
    #[inline(always)]
    fn fills_host_queue(&self, backlog: Backlog, count: u64, factor: u64, config: &Config) -> bool {
        if backlog.packets < 2 {
            return false;
        }
        let held = backlog.bytes + u64::from(backlog.packets) * (PACKET_OVERHEAD - u64::from(config.header.min(66)));
        let two_bursts = 2 * (count * u64::from(config.mss) + PACKET_OVERHEAD);
        held >= factor * two_bursts.max(self.pace(config)).min(MOST_HELD)
    }

    /// Whether `seq` is taken to be among the segments that have not left the host.
    fn is_in_host(&self, seq: u64, backlog: Backlog, config: &Config) -> bool {
        seq + backlog.bytes.div_ceil(config.packet().into()) >= self.scoreboard.next()
    }

    /// After an idle spell the window is halved for every timeout that has passed, down to the first window (RFC 2861).
    #[inline(never)]
    fn resume(&mut self, now: Time, config: &Config) {
        let idle = self.controller.on_resume(now, config).unwrap_or_default();
        if idle > self.rtt.timeout && !config.manages_recovery {
            let control = &mut self.controller.control;
            let halvings = ((idle.picos() - 1) / self.rtt.timeout.picos()).min(64);
            control.threshold = control.threshold.max(control.window * 0.75);
            control.window =
                (control.window * 0.5f64.powi(halvings as i32)).max(control.window.min(config.initial_window));
        }
    }

    #[inline(always)]
    fn note_usage(&mut self, is_full: bool) {
        let (usage, outstanding) = (&mut self.usage, self.scoreboard.outstanding());
        if is_full
            || self.scoreboard.first() >= usage.until
            || (!usage.was_full && outstanding > usage.most_outstanding)
        {
            *usage = Usage { was_full: is_full, most_outstanding: outstanding, until: self.scoreboard.next() };
        }
    }

    /// Slow start may go on to twice what was used.
    #[inline(always)]
    pub(super) fn needs_window(&self) -> bool {
        let control = &self.controller.control;
        self.usage.was_full
            || (control.window < control.threshold && self.controller.window() < 2 * self.usage.most_outstanding)
    }

    #[inline(always)]
    fn send_new(&mut self, count: u64, now: Time, config: &Config) -> Transmission {
        let seq = self.scoreboard.next();
        self.scoreboard.on_sent(count, now);
        self.episode.sent += count;
        self.note_usage(self.room() == 0);
        if matches!(self.timer.purpose, Purpose::Stopped | Purpose::Probe) {
            self.rearm(now);
        }
        let flags = self.controller.on_sent(seq..seq + count, true, now, config);
        Transmission { kind: Kind::Data, seq, count: count as u32, flags }
    }

    fn send_again(&mut self, segments: Range<u64>, now: Time, config: &Config) -> Transmission {
        segments.clone().for_each(|seq| self.scoreboard.on_resent(seq, now));
        let flags = self.controller.on_sent(segments.clone(), false, now, config) | flag::RESENT;
        Transmission { kind: Kind::Data, seq: segments.start, count: (segments.end - segments.start) as u32, flags }
    }

    fn repair(&mut self, now: Time, backlog: Backlog, config: &Config) -> Option<Transmission> {
        let room = if now < self.controller.release_at() { 0 } else { self.room() };
        let run = (room > 0).then(|| self.scoreboard.next_repair(room.min(self.burst_goal(config)))).flatten();
        let is_held = |run: &Range<u64>| {
            self.is_in_host(run.start, backlog, config)
                || self.fills_host_queue(backlog, run.end - run.start, 2, config)
        };
        let run = run.filter(|run| !is_held(run));
        let resends_first = run.as_ref().is_some_and(|run| run.start == self.scoreboard.first());
        // The host's port wakes a sender that it holds, so that needs no timer.
        let needs_timer = self.timer.purpose == Purpose::Stopped && (run.is_some() || backlog.packets == 0);
        if needs_timer || (resends_first && self.timer.purpose != Purpose::Reordering) {
            self.timer = Timer::new(Purpose::Timeout, now, self.rtt.timeout);
        }
        self.episode.on_resent(run.as_ref().map(|run| run.end - run.start)?, now);
        Some(self.send_again(run?, now, config))
    }

    /// RFC 8985 §7.3: a new segment whatever the window, or else the last one again. One probe is out at a time.
    fn send_probe(&mut self, now: Time, supply: Supply, config: &Config) -> Option<Transmission> {
        let (next, backlog) = (self.scoreboard.next(), supply.backlog);
        let has_new = supply.segments > 0 && self.scoreboard.outstanding() < config.max_window;
        let is_held = if has_new { self.fills_host_queue(backlog, 1, 1, config) } else { backlog.packets > 0 };
        if is_held || self.probe.is_some() {
            self.rearm(now);
            return None;
        }
        let probe = if has_new { self.send_new(1, now, config) } else { self.send_again(next - 1..next, now, config) };
        self.probe = Some(Probe { end: self.scoreboard.next(), is_resent: !has_new });
        self.timer = Timer::new(Purpose::Timeout, now, self.rtt.timeout);
        Some(probe)
    }
}

//! What ACKs, and the lack of them, do to the textbook's sender.

use super::recovery::Stage;
use super::{NOTHING_TIMED, Sender, State};
use crate::fabric::packet::event::flag;
use crate::fabric::packet::network::Backlog;
use crate::fabric::packet::tcp::{Ack, Config, Expiry};
use crate::model::{Bytes, Time};
use crate::transport::{self, Phase, Signal};

impl Sender {
    pub(super) fn end_handshake(&mut self, now: Time, config: &Config) {
        if matches!(self.state, State::AwaitsSynAck | State::OwesSyn) {
            // The SYN is timed unless it was sent again, which leaves `timed` at zero.
            match std::mem::replace(&mut self.timed, NOTHING_TIMED) {
                NOTHING_TIMED => self.rtt.sample(now - self.timed_at, config.min_rto),
                _ => self.rtt.end_back_off(config.min_rto),
            }
            self.may_probe = config.probes && self.rtt.is_known();
            (self.state, self.deadline) = (State::OwesConfirm, Time::NEVER);
            self.controller.on_open(now, self.rtt.is_known().then(|| self.rtt.smoothed()), config);
        }
    }

    #[inline(always)]
    pub(super) fn read_ack(&mut self, ack: &Ack, now: Time, config: &Config) {
        if ack.next < self.acked || self.acked == self.next {
            return;
        }
        let acked = ack.next - self.acked;
        let mut seen = transport::Ack {
            now,
            segments: acked as u32,
            mss: Bytes::new(config.mss.into()),
            lost: 0,
            marked: ack.has(flag::MARKED),
            round_trip: None,
            smoothed_round_trip: self.rtt.smoothed(),
            delivery: None,
            in_flight: (self.next - ack.next) as u32,
            outstanding: ack.next..self.next,
            phase: Phase::Open,
            may_grow: self.acked < self.limited_until,
            stack: config.stack,
        };
        self.acked = ack.next;
        if ack.next > self.timed {
            self.take_sample(&mut seen, config);
        }
        if acked == 0 || ack.flags != 0 || !ack.sack.is_empty() || self.recovery.is_some() {
            self.read_trouble(ack, &mut seen, config);
        }
        self.controller.on_ack(&mut seen, config);
        // RFC 6298 §5.2 and §5.3.
        if acked > 0 || (config.probes && !ack.sack.is_empty()) {
            self.state = State::Open;
            self.may_probe = config.probes && self.rtt.is_known();
            self.restart_timer(now, config);
        }
    }

    #[cold]
    fn take_sample(&mut self, seen: &mut transport::Ack, config: &Config) {
        self.rtt.sample(seen.now - self.timed_at, config.min_rto);
        (seen.round_trip, seen.smoothed_round_trip) = (Some(seen.now - self.timed_at), self.rtt.smoothed());
        self.timed = NOTHING_TIMED;
    }

    #[inline(never)]
    fn read_trouble(&mut self, ack: &Ack, seen: &mut transport::Ack, config: &Config) {
        if seen.segments == 0 || ack.has(flag::RESENT) || !ack.sack.is_empty() || self.recovery.is_some() {
            self.recover(ack, seen, config);
        }
        // RFC 3168 §6.1.2: the window falls once for each window of marks, and an ACK that echoes one does not grow it.
        if seen.marked && self.acked > self.reduced_until {
            self.controller.on_congestion(Signal::Mark, config);
            self.controller.reduce(config);
            self.reduced_until = self.next;
        }
        seen.may_grow &= !seen.marked;
    }

    #[inline(always)]
    fn recover(&mut self, ack: &Ack, seen: &mut transport::Ack, config: &Config) {
        let (acked, block) = (u64::from(seen.segments), ack.sack.blocks(ack.next).next().unwrap_or_default());
        if block.end > self.timed {
            self.take_sample(seen, config);
        }
        if let Some(sampler) = &mut self.controller.sampler {
            block.clone().rev().all(|seq| sampler.on_arrived(seq));
        }
        if acked > 0 && ack.has(flag::RESENT) {
            self.rtt.end_back_off(config.min_rto);
        }
        let recovery = self.recovery.get_or_insert_default();
        // Eifel (RFC 3522, RFC 4015): the original has arrived, so the timeout was spurious.
        if let Some(before) = recovery.undo.take_if(|_| acked > 0).filter(|_| !ack.has(flag::RESENT)) {
            self.controller.undo(before, config);
            recovery.revoke_timeout();
        }
        let (was_fast, arrived) = (recovery.stage == Stage::Fast, recovery.arrived());
        let news = recovery.on_ack(block, ack.has(flag::RESENT), acked, self.acked..self.next, config);
        let stage = recovery.stage;
        (seen.segments, seen.lost) = ((acked + recovery.arrived()).saturating_sub(arrived) as u32, news.lost as u32);
        self.recovery.take_if(|recovery| recovery.is_over());
        if news.begins_recovery {
            self.on_loss(Signal::Loss, config);
        } else if was_fast && stage != Stage::Fast && !config.sack && !config.manages_recovery {
            // RFC 6582 §3.2, step 3: no burst at the end.
            let control = &mut self.controller.control;
            control.window = control.window.min((self.next - self.acked).max(1) as f64 + 1.0);
        }
        seen.in_flight = self.in_flight() as u32;
        seen.may_grow &= acked > 0 && !was_fast && stage != Stage::Fast;
        seen.phase = match stage {
            Stage::Doubt => Phase::Open,
            Stage::Fast => Phase::Recovery,
            Stage::Timeout => Phase::Timeout,
        };
    }

    /// Slow start may have doubled the window past what the path holds, so a loss in it at least halves the window.
    /// With CUBIC's gentler cut the retransmissions would be lost too, as RFC 9438 §4.6 warns.
    fn on_loss(&mut self, signal: Signal, config: &Config) {
        let control = &mut self.controller.control;
        let is_slow_start = control.window < control.threshold;
        if !config.manages_recovery {
            // RFC 5681 §3.1, equation 4: what counts is the flight, and not the window.
            control.window = control.window.floor().min((self.next - self.acked) as f64).max(1.0);
        }
        self.controller.on_congestion(signal, config);
        if is_slow_start && !config.manages_recovery {
            let control = &mut self.controller.control;
            control.threshold = control.threshold.min(control.window / 2.0).max(2.0);
        }
        self.controller.reduce(config);
        self.reduced_until = self.next;
    }

    /// The timer stays stopped until what it calls for is sent.
    pub(super) fn expire(&mut self, now: Time, backlog: Backlog, config: &Config) -> Expiry {
        if self.deadline > now {
            return Expiry::Later;
        }
        if backlog.packets > 0 && self.state == State::Open {
            (self.state, self.deadline) = (State::Held, Time::NEVER);
            return Expiry::Later;
        }
        self.deadline = Time::NEVER;
        if std::mem::take(&mut self.may_probe) {
            self.state = State::OwesProbe;
            return Expiry::Repair;
        }
        self.rtt.back_off();
        if self.state == State::AwaitsSynAck {
            (self.state, self.timed) = (State::OwesSyn, 0);
        } else {
            // RFC 5681 §3.1. The threshold falls once for each window of losses.
            let recovery = self.recovery.get_or_insert_default();
            let is_first = recovery.stage == Stage::Doubt;
            recovery.undo = if is_first { Some(self.controller.control) } else { recovery.undo };
            recovery.on_timeout(self.acked..self.next);
            if is_first {
                self.on_loss(Signal::Timeout, config);
            }
            self.controller.on_timeout(now, 1);
            self.timed = NOTHING_TIMED;
        }
        Expiry::Timeout { is_fully_backed_off: self.rtt.is_fully_backed_off() }
    }
}

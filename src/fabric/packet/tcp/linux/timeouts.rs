//! What a Linux sender does when ACKs stop: a tail-loss probe (RFC 8985 §7), and then a timeout.

use super::input::News;
use super::timer::{Purpose, Timer};
use super::{Duty, Sender};
use crate::fabric::packet::tcp::{Ack, Config, Expiry};
use crate::model::Time;
use crate::transport::{Phase, Signal};

/// Added to the short timers, for delays that the round trip does not show.
pub const TIMER_SLACK: Time = Time::from_millis(2);
/// So many SYNs are sent again at equal intervals before the timeout doubles.
const LINEAR_SYN_TIMEOUTS: u32 = 4;

/// A probe that is not yet answered.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// One past its segment.
    pub end: u64,
    pub is_resent: bool,
}

impl Sender {
    /// Sets the timer for a timeout. One that stood in for that timer does not put the timeout off.
    #[inline(always)]
    pub(super) fn rearm(&mut self, now: Time) {
        self.timer = match (self.scoreboard.head(), self.timer.purpose) {
            (None, _) => Timer::STOPPED,
            (Some(head), Purpose::Probe | Purpose::Reordering) => {
                Timer::new(Purpose::Timeout, now, head.at() + self.rtt.timeout - now)
            }
            _ => Timer::new(Purpose::Timeout, now, self.rtt.timeout),
        };
    }

    /// Sets the timer for a probe, if all has gone well so far. Returns whether it did.
    #[inline(always)]
    pub(super) fn schedule_probe(&mut self, now: Time, has_progress: bool, config: &Config) -> bool {
        if !config.probes || !config.sack || self.is_recovering() {
            return false;
        }
        let is_in_order = self.phase == Phase::Reduction || !self.scoreboard.is_disordered();
        let Some(head) = self.scoreboard.head().filter(|_| is_in_order) else { return false };
        // The ACK of a lone segment may be delayed.
        let slack = if self.scoreboard.outstanding() == 1 { config.min_rto } else { TIMER_SLACK };
        let span = self.rtt.smoothed() + self.rtt.smoothed() + slack;
        let to_timeout = if has_progress { self.rtt.timeout } else { head.at() + self.rtt.timeout - now };
        self.timer = Timer::new(Purpose::Probe, now, if to_timeout > Time::ZERO { span.min(to_timeout) } else { span });
        true
    }

    /// §7.4: a probe that was sent again, and did not come twice, has repaired a loss.
    pub(super) fn judge_probe(&mut self, ack: &Ack, news: &News, config: &Config) {
        let Some(probe) = self.probe.filter(|probe| ack.next >= probe.end) else { return };
        if !probe.is_resent || news.duplicate == Some(probe.end - 1) || (news.acked == 0 && news.delivered == 0) {
            self.probe = None;
        } else if ack.next > probe.end {
            self.begin_reduction(Signal::Loss, config);
            self.controller.reduce(config);
            self.phase = Phase::Open;
        }
    }

    pub(super) fn expire(&mut self, now: Time, config: &Config) -> Expiry {
        if !self.timer.is_due(now, config.tick) {
            return Expiry::Later;
        }
        match self.timer.purpose {
            Purpose::Probe => self.duty = Duty::Probe,
            Purpose::Reordering => self.end_grace(now, config),
            _ => {
                self.time_out(now, config);
                return Expiry::Timeout { is_fully_backed_off: self.rtt.is_fully_backed_off() };
            }
        }
        Expiry::Repair
    }

    fn end_grace(&mut self, now: Time, config: &Config) {
        if self.find_losses(false, now, config).lost > 0 && self.phase != Phase::Recovery {
            self.begin_recovery(false, config);
            self.reduce_in_proportion(1, false, config);
        }
        self.rearm(now);
    }

    fn time_out(&mut self, now: Time, config: &Config) {
        self.timer.stop();
        self.timeouts += 1;
        if self.duty != Duty::AwaitSynAck || self.timeouts > LINEAR_SYN_TIMEOUTS {
            self.rtt.back_off();
        }
        if self.duty == Duty::AwaitSynAck {
            self.duty = Duty::Syn;
            return;
        }
        self.scoreboard.forget_duplicate_acks();
        self.scoreboard.mark_lost_until(now - self.rack.round_trip);
        // The threshold falls once for each window of losses.
        let is_new_window = self.phase == Phase::Open || self.scoreboard.first() >= self.episode.until;
        if is_new_window || (self.phase == Phase::Timeout && self.timeouts == 1) {
            self.prepare_undo(true);
            self.begin_reduction(Signal::Timeout, config);
        }
        self.episode.may_be_spurious = config.sack && (!self.is_recovering() || self.timeouts > 1);
        self.episode.tries_new = false;
        (self.phase, self.episode.until, self.probe) = (Phase::Timeout, self.scoreboard.next(), None);
        self.controller.on_timeout(now, self.scoreboard.in_flight() + 1);
    }
}

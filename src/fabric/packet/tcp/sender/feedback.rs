//! What ACKs, and the lack of them, do to a sender.

use super::{Expiry, NOTHING_TIMED, Sender, State};
use crate::fabric::packet::tcp::recovery::Phase;
use crate::fabric::packet::tcp::{Ack, Config, Congestion};
use crate::model::Time;
use crate::model::numbers::smaller;

impl<C: Congestion> Sender<C> {
    pub fn on_syn_ack(&mut self, now: Time, config: &Config) {
        if matches!(self.state, State::AwaitsSynAck | State::OwesSyn) {
            // The SYN is timed unless it was sent again, which leaves `timed` at zero.
            match std::mem::replace(&mut self.timed, NOTHING_TIMED) {
                NOTHING_TIMED => self.rtt.sample(now - self.timed_at, config.min_rto),
                _ => self.rtt.end_back_off(config.min_rto),
            }
            self.may_probe = config.probes && self.rtt.is_known();
            (self.state, self.deadline) = (State::OwesConfirm, Time::NEVER);
        }
    }

    #[inline(always)]
    pub fn on_ack(&mut self, ack: &Ack, now: Time, config: &Config) {
        // Only a change of path lets an ACK be overtaken.
        if ack.next < self.acked || self.acked == self.next {
            return;
        }
        let (acked, was_limited) = (ack.next - self.acked, self.acked < self.limited_until);
        self.acked = ack.next;
        if ack.next.max(ack.sack.end) > self.timed {
            self.take_sample(now, config);
        }
        let unusual = acked == 0 || ack.resent || !ack.sack.is_empty() || self.recovery.is_some();
        let may_grow = !unusual || self.recover(ack, acked, config);
        let may_grow = self.congestion.on_echo(&mut self.window, acked, ack.marked, self.acked..self.next) && may_grow;
        if may_grow && was_limited {
            self.grow(acked, now, config);
        }
        // RFC 6298 §5.2 and §5.3.
        if acked > 0 || (config.probes && !ack.sack.is_empty()) {
            self.state = State::Open;
            self.may_probe = config.probes && self.rtt.is_known();
            self.restart_timer(now, config);
        }
    }

    #[cold]
    fn take_sample(&mut self, now: Time, config: &Config) {
        self.rtt.sample(now - self.timed_at, config.min_rto);
        self.timed = NOTHING_TIMED;
    }

    #[inline(always)]
    fn grow(&mut self, acked: u64, now: Time, config: &Config) {
        let window = self.window;
        let size = match window.size < window.threshold {
            // RFC 5681 §3.1, equation 2.
            true => window.size + 1.0,
            false => self.congestion.avoid(window.size, acked as i64 as f64, now, self.rtt.smoothed()),
        };
        self.window.size = smaller(size, config.max_window as i64 as f64);
    }

    /// Returns whether this ACK may grow the window.
    #[inline(never)]
    fn recover(&mut self, ack: &Ack, acked: u64, config: &Config) -> bool {
        let recovery = self.recovery.get_or_insert_default();
        if acked > 0 && ack.resent {
            self.rtt.end_back_off(config.min_rto);
        }
        // Eifel (RFC 3522, RFC 4015): the original has arrived, so the timeout was spurious.
        if let Some(window) = recovery.undo.take_if(|_| acked > 0).filter(|_| !ack.resent) {
            self.window = window;
            recovery.revoke_timeout();
        }
        let was_fast = recovery.phase == Phase::Fast;
        if recovery.on_ack(ack, acked, self.acked..self.next, config) {
            self.window.on_loss(&mut self.congestion);
        }
        let is_fast = recovery.phase == Phase::Fast;
        if was_fast && !is_fast && !config.sack {
            // RFC 6582 §3.2, step 3: no burst at the end.
            self.window.size = self.window.size.min((self.next - self.acked).max(1) as f64 + 1.0);
        }
        self.recovery.take_if(|recovery| recovery.is_over());
        acked > 0 && !was_fast && !is_fast
    }

    /// The timer stays stopped until what it calls for is sent, so a paused flow does not back off.
    pub fn on_deadline(&mut self) -> Expiry {
        self.deadline = Time::NEVER;
        if std::mem::take(&mut self.may_probe) {
            self.state = State::OwesProbe;
            return Expiry::Probe;
        }
        self.rtt.back_off();
        if self.state == State::AwaitsSynAck {
            (self.state, self.timed) = (State::OwesSyn, 0);
            return Expiry::Timeout;
        }
        // RFC 5681 §3.1. The threshold falls once for each window of losses.
        let recovery = self.recovery.get_or_insert_default();
        if recovery.phase == Phase::Doubt {
            recovery.undo = Some(self.window);
            self.window.on_loss(&mut self.congestion);
        }
        recovery.on_timeout(self.acked..self.next);
        self.congestion.on_timeout();
        (self.window.size, self.timed) = (1.0, NOTHING_TIMED);
        Expiry::Timeout
    }
}

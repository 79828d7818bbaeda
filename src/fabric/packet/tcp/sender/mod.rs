//! The sending end: what to send next, and when to give up waiting.

mod feedback;

use super::congestion::{Congestion, Window};
use super::recovery::Recovery;
use super::rtt::Rtt;
use super::{ACK_DELAY, Config};
use crate::model::Time;

const NOTHING_TIMED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transmission {
    Syn,
    /// The ACK that ends the handshake.
    Confirm,
    New(u64),
    Again(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Probe,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    OwesProbe,
    OwesSyn,
    AwaitsSynAck,
    OwesConfirm,
}

#[derive(Debug)]
pub struct Sender<C> {
    total: u64,
    /// SND.UNA and SND.NXT.
    acked: u64,
    next: u64,
    /// ACKs of segments below this may grow the window, since it was full when they were out (RFC 7661).
    limited_until: u64,
    window: Window,
    deadline: Time,
    /// One segment at a time measures the round trip (RFC 6298 §3).
    timed: u64,
    timed_at: Time,
    rtt: Rtt,
    recovery: Option<Box<Recovery>>,
    retransmits: u32,
    state: State,
    /// Whether the timer, when next it expires, calls for a probe and not a timeout.
    may_probe: bool,
    congestion: C,
}

impl<C: Congestion> Sender<C> {
    /// A sender of `total` segments.
    pub fn new(total: u64, config: &Config) -> Self {
        Self {
            total,
            acked: 0,
            next: 0,
            limited_until: 0,
            window: Window { size: config.initial_window, threshold: config.initial_threshold },
            deadline: Time::NEVER,
            timed: NOTHING_TIMED,
            timed_at: Time::ZERO,
            rtt: Rtt::new(config.min_rto),
            recovery: None,
            retransmits: 0,
            state: if config.handshake { State::OwesSyn } else { State::Open },
            may_probe: false,
            congestion: C::default(),
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn acked(&self) -> u64 {
        self.acked
    }

    /// The congestion window, in segments.
    pub fn window(&self) -> f64 {
        self.window.size
    }

    pub fn rtt(&self) -> &Rtt {
        &self.rtt
    }

    pub fn retransmits(&self) -> u32 {
        self.retransmits
    }

    /// When `on_deadline` is due.
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// What the windows allow to be sent now. It stays so until `on_sent` is told.
    #[inline(always)]
    pub fn poll(&mut self, config: &Config) -> Option<Transmission> {
        if self.state != State::Open || self.recovery.is_some() {
            return self.poll_unusual(config);
        }
        if self.has_room(self.next - self.acked) { self.new_segment(config) } else { None }
    }

    #[inline(always)]
    fn has_room(&mut self, in_network: u64) -> bool {
        let has_room = (in_network + 1) as i64 as f64 <= self.window.size;
        if !has_room {
            self.limited_until = self.next;
        }
        has_room
    }

    #[inline(always)]
    fn new_segment(&self, config: &Config) -> Option<Transmission> {
        (self.next < self.total && self.next - self.acked < config.max_window).then_some(Transmission::New(self.next))
    }

    #[inline(never)]
    fn poll_unusual(&mut self, config: &Config) -> Option<Transmission> {
        let lost = self.recovery.as_ref().and_then(|recovery| recovery.next_lost());
        let resend = lost.map(|(seq, _)| Transmission::Again(seq));
        match self.state {
            State::OwesSyn => Some(Transmission::Syn),
            State::AwaitsSynAck => None,
            State::OwesConfirm => Some(Transmission::Confirm),
            // RFC 8985 §7.3.
            State::OwesProbe => resend.or(self.new_segment(config)).or(Some(Transmission::Again(self.probe(config)))),
            // RFC 6675 §5, step C.
            State::Open => {
                let departed = self.recovery.as_ref().map_or(0, |recovery| recovery.departed());
                let has_room = self.has_room((self.next - self.acked).saturating_sub(departed));
                resend.or(self.new_segment(config)).filter(|_| has_room || lost.is_some_and(|(_, urgent)| urgent))
            }
        }
    }

    /// Without SACK, only the first missing segment can draw an ACK that tells anything.
    fn probe(&self, config: &Config) -> u64 {
        let last = self.recovery.as_ref().map_or(self.next - 1, |recovery| recovery.last_missing(self.next));
        if config.sack { last } else { self.acked }
    }

    /// Returns whether the receiver is to answer at once.
    #[inline(always)]
    pub fn on_sent(&mut self, sent: Transmission, now: Time, config: &Config) -> bool {
        let Transmission::New(seq) = sent else {
            self.on_sent_unusual(sent, now, config);
            return true;
        };
        self.next += 1;
        if self.timed == NOTHING_TIMED {
            (self.timed, self.timed_at) = (seq, now);
        }
        // RFC 6298 §5.1 and RFC 8985 §7.2.
        if self.may_probe || self.deadline == Time::NEVER {
            self.restart_timer(now, config);
        }
        std::mem::replace(&mut self.state, State::Open) == State::OwesProbe || self.next == self.total
    }

    #[inline(never)]
    fn on_sent_unusual(&mut self, sent: Transmission, now: Time, config: &Config) {
        self.state = State::Open;
        if let Transmission::Again(seq) = sent {
            self.retransmits = self.retransmits.saturating_add(1);
            // Karn's rule.
            self.timed = NOTHING_TIMED;
            if let Some(recovery) = &mut self.recovery {
                recovery.on_resent(seq, self.next, config);
            }
            if seq == self.acked || self.may_probe || self.deadline == Time::NEVER {
                self.restart_timer(now, config);
            }
        } else if sent == Transmission::Syn {
            (self.state, self.timed_at) = (State::AwaitsSynAck, now);
            self.restart_timer(now, config);
        }
    }

    /// Counts the time to the next probe or timeout from `from`.
    #[inline(always)]
    pub fn restart_timer(&mut self, from: Time, config: &Config) {
        let mut span = self.rtt.timeout();
        if self.may_probe {
            // RFC 8985 §7.2: the receiver may be waiting for more before it answers.
            let delayed = self.next - self.acked < config.ack_every.into() && self.next < self.total;
            let probe = self.rtt.smoothed() + self.rtt.smoothed() + if delayed { ACK_DELAY } else { Time::ZERO };
            self.may_probe = probe < span;
            span = span.min(probe);
        }
        let is_waiting = self.acked < self.next || self.state == State::AwaitsSynAck;
        self.deadline = if is_waiting { from + span } else { Time::NEVER };
    }

    /// Stops the timer until the next ACK, transmission or restart.
    pub fn suspend_timer(&mut self) {
        self.deadline = Time::NEVER;
    }
}

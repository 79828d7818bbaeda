//! The textbook's sender: what to send next, and when to give up waiting.

mod feedback;
mod recovery;
mod rtt;

use recovery::Recovery;
use rtt::Rtt;

use super::{Ack, Config, Controller, Expiry, Supply, Transmission};
use crate::fabric::packet::event::{Kind, flag};
use crate::fabric::packet::network::Backlog;
use crate::fabric::packet::prefetch;
use crate::model::Time;

const NOTHING_TIMED: u64 = u64::MAX;
/// How many segments of one connection may wait at a port that holds senders back.
pub const MOST_HELD: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    OwesProbe,
    /// The timer ran out while a segment was still in its own host, and waits for that to move.
    Held,
    OwesSyn,
    AwaitsSynAck,
    OwesConfirm,
}

pub struct Sender {
    /// SND.UNA and SND.NXT.
    acked: u64,
    next: u64,
    /// ACKs of segments below this may grow the window, since it was full when they were out (RFC 7661).
    limited_until: u64,
    /// Marks on segments below this were answered already.
    reduced_until: u64,
    deadline: Time,
    /// One segment at a time measures the round trip (RFC 6298 §3).
    timed: u64,
    timed_at: Time,
    rtt: Rtt,
    recovery: Option<Box<Recovery>>,
    state: State,
    /// Whether the timer, when next it expires, calls for a probe and not a timeout.
    may_probe: bool,
    /// Whether the receiver will answer the latest segment at once.
    is_pushed: bool,
    controller: Controller,
}

impl Sender {
    pub fn new(mut controller: Controller, now: Time, config: &Config) -> Self {
        if !config.handshake {
            controller.on_open(now, None, config);
        }
        Self {
            acked: 0,
            next: 0,
            limited_until: 0,
            reduced_until: 0,
            deadline: Time::NEVER,
            timed: NOTHING_TIMED,
            timed_at: Time::ZERO,
            rtt: Rtt::new(config.min_rto),
            recovery: None,
            state: if config.handshake { State::OwesSyn } else { State::Open },
            may_probe: false,
            is_pushed: false,
            controller,
        }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.controller.prefetch();
        self.recovery.iter().for_each(|recovery| prefetch::value(&**recovery));
    }

    #[inline(always)]
    fn in_flight(&self) -> u64 {
        (self.next - self.acked).saturating_sub(self.recovery.as_ref().map_or(0, |recovery| recovery.departed()))
    }

    #[inline(always)]
    fn has_room(&mut self, in_flight: u64) -> bool {
        let has_room = in_flight < self.controller.window();
        if !has_room {
            self.limited_until = self.next;
        }
        has_room
    }

    #[inline(always)]
    fn has_new(&self, supply: Supply, config: &Config) -> bool {
        supply.segments > 0 && self.next - self.acked < config.max_window
    }

    /// What to send, while the state is not plain or something is missing.
    #[inline(never)]
    fn choose(&mut self, now: Time, supply: Supply, config: &Config) -> Option<Choice> {
        if self.state == State::Held {
            self.state = State::Open;
            self.restart_timer(now, config);
        }
        let lost = self.recovery.as_ref().and_then(|recovery| recovery.next_lost());
        let wanted = lost.map(|(seq, _)| Choice::Again(seq)).or(self.has_new(supply, config).then_some(Choice::New));
        let choice = match self.state {
            State::OwesSyn => Some(Choice::Syn),
            State::AwaitsSynAck => None,
            State::OwesConfirm => Some(Choice::Confirm),
            // RFC 8985 §7.3.
            State::OwesProbe => wanted.or(Some(Choice::Again(self.probe(config)))),
            // RFC 6675 §5, step C.
            _ => {
                let may_send = self.has_room(self.in_flight()) && now >= self.controller.release_at();
                let last_resort = || self.recovery.as_ref()?.last_resort().map(Choice::Again);
                wanted.or_else(last_resort).filter(|_| may_send || lost.is_some_and(|(_, urgent)| urgent))
            }
        };
        choice.filter(|_| supply.backlog.packets < MOST_HELD)
    }

    /// Without SACK, only the first missing segment can draw an ACK that tells anything.
    fn probe(&self, config: &Config) -> u64 {
        let last = self.recovery.as_ref().map_or(self.next - 1, |recovery| recovery.last_missing(self.next));
        if config.sack { last } else { self.acked }
    }

    #[inline(always)]
    fn send_new(&mut self, now: Time, supply: Supply, config: &Config) -> Transmission {
        let seq = self.next;
        if seq == self.acked {
            self.controller.on_resume(now, config);
        }
        self.next += 1;
        if self.timed == NOTHING_TIMED {
            (self.timed, self.timed_at) = (seq, now);
        }
        self.is_pushed = supply.ends_transfer && supply.segments == 1;
        // RFC 6298 §5.1 and RFC 8985 §7.2.
        if self.may_probe || self.deadline == Time::NEVER {
            self.restart_timer(now, config);
        }
        let is_probe = std::mem::replace(&mut self.state, State::Open) == State::OwesProbe;
        let flags = self.controller.on_sent(seq..seq + 1, true, now, config) | (u8::from(is_probe) * flag::PUSH);
        Transmission { kind: Kind::Data, seq, count: 1, flags }
    }

    #[inline(never)]
    fn send_again(&mut self, seq: u64, now: Time, config: &Config) -> Transmission {
        // Karn's rule.
        (self.state, self.timed) = (State::Open, NOTHING_TIMED);
        if let Some(recovery) = &mut self.recovery {
            recovery.on_resent(seq, self.next, config);
        }
        if seq == self.acked || self.may_probe || self.deadline == Time::NEVER {
            self.restart_timer(now, config);
        }
        let flags = self.controller.on_sent(seq..seq + 1, false, now, config) | flag::RESENT | flag::PUSH;
        Transmission { kind: Kind::Data, seq, count: 1, flags }
    }

    /// Counts the time to the next probe or timeout from `from`.
    #[inline(always)]
    fn restart_timer(&mut self, from: Time, config: &Config) {
        let mut span = self.rtt.timeout();
        if self.may_probe {
            // RFC 8985 §7.2: the receiver may be waiting for more before it answers.
            let delayed = self.next - self.acked < config.ack_every.into() && !self.is_pushed;
            let probe = self.rtt.smoothed() + self.rtt.smoothed() + if delayed { config.ack_delay } else { Time::ZERO };
            self.may_probe = probe < span;
            span = span.min(probe);
        }
        let is_waiting = self.acked < self.next || self.state == State::AwaitsSynAck;
        self.deadline = if is_waiting { from + span } else { Time::NEVER };
    }
}

#[derive(Clone, Copy)]
enum Choice {
    Syn,
    /// The ACK that ends the handshake.
    Confirm,
    New,
    Again(u64),
}

impl super::Sender for Sender {
    #[inline(always)]
    fn transmit(&mut self, now: Time, supply: Supply, config: &Config) -> Option<Transmission> {
        if self.state == State::Open && self.recovery.is_none() {
            if !self.has_room(self.next - self.acked) {
                return None;
            } else if supply.segments == 0 {
                self.controller.on_dry(self.next - self.acked);
                return None;
            } else if supply.backlog.packets >= MOST_HELD || now < self.controller.release_at() {
                return None;
            }
        } else {
            match self.choose(now, supply, config)? {
                Choice::New => {}
                Choice::Again(seq) => return Some(self.send_again(seq, now, config)),
                Choice::Syn => {
                    (self.state, self.timed_at) = (State::AwaitsSynAck, now);
                    self.restart_timer(now, config);
                    return Some(Transmission::bare(Kind::Syn));
                }
                Choice::Confirm => {
                    self.state = State::Open;
                    return Some(Transmission::bare(Kind::Confirm));
                }
            }
        }
        Some(self.send_new(now, supply, config))
    }

    fn on_syn_ack(&mut self, now: Time, config: &Config) {
        self.end_handshake(now, config);
    }

    #[inline(always)]
    fn on_ack(&mut self, ack: &Ack, now: Time, config: &Config) {
        self.read_ack(ack, now, config);
    }

    #[inline(always)]
    fn deadline(&self) -> Time {
        self.deadline
    }

    fn on_deadline(&mut self, now: Time, backlog: Backlog, config: &Config) -> Expiry {
        self.expire(now, backlog, config)
    }

    fn round_trip(&self) -> Time {
        self.rtt.smoothed()
    }

    #[inline(always)]
    fn controller(&self) -> &Controller {
        &self.controller
    }
}

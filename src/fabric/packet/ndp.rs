//! NDP's sender (Handley et al., SIGCOMM 2017) as logic with no I/O and no clock. It sends a first window blind, and
//! then one segment for each pull. Sequence numbers count segments from zero.

use std::collections::VecDeque;

use super::event::flag;
use super::round_trip::RoundTrip;
use super::tcp::Config;
use crate::model::Time;

/// What a receiver says in an ACK, a NACK or a pull.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer {
    /// The first segment that it lacks.
    pub missing: u64,
    /// The low bits of how many pulls it has sent. One that is lost or overtaken is made up for by the next.
    pub pulls: u32,
    /// The segment that it answers, and whether only its header came.
    pub about: Option<(u64, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Segment {
    /// After a timeout it may be an earlier copy that is answered, which must not be timed.
    Sent {
        at: Time,
        is_timed: bool,
    },
    Lost {
        by_timeout: bool,
    },
    Arrived,
}

pub struct Sender {
    window: u64,
    /// How many segments it may send.
    credit: u64,
    in_flight: u64,
    pulls: u32,
    unacknowledged: u64,
    /// From `unacknowledged` on.
    segments: VecDeque<Segment>,
    lost: VecDeque<u64>,
    last_heard: Time,
    pub round_trip: RoundTrip,
    pub deadline: Time,
}

/// What came of a sender's deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Nothing,
    /// Even the headers of some segments were lost, and those go again without a pull.
    Timeout,
    /// It has long waited for a pull, and should ask whether that was lost.
    Ask,
}

impl Sender {
    pub fn new(base_round_trip: Time, config: &Config) -> Self {
        let window = config.initial_window as u64;
        Self {
            window,
            credit: window,
            in_flight: 0,
            pulls: 0,
            unacknowledged: 0,
            segments: VecDeque::new(),
            lost: VecDeque::new(),
            last_heard: Time::ZERO,
            round_trip: RoundTrip::new(base_round_trip),
            deadline: Time::NEVER,
        }
    }

    /// In segments.
    pub fn window(&self) -> u64 {
        self.window
    }

    /// Each transfer of a connection has a first window of its own.
    pub fn begin_transfer(&mut self) {
        self.credit = self.window;
    }

    fn segment(&mut self, seq: u64) -> Option<&mut Segment> {
        self.segments.get_mut(seq.checked_sub(self.unacknowledged)? as usize)
    }

    /// The segment to send next, if one may go, given so many new ones.
    #[inline]
    pub fn peek(&mut self, supply: u64, config: &Config) -> Option<u64> {
        if self.credit == 0 || self.in_flight >= self.window {
            return None;
        }
        while let Some(&seq) = self.lost.front() {
            if matches!(self.segment(seq), Some(Segment::Lost { .. })) {
                return Some(seq);
            }
            self.lost.pop_front();
        }
        let sent = self.segments.len() as u64;
        (supply > 0 && sent < config.max_window).then_some(self.unacknowledged + sent)
    }

    /// Counts what `peek` gave as sent, and returns its flags.
    #[inline]
    pub fn send(&mut self, seq: u64, now: Time) -> u8 {
        (self.credit, self.in_flight) = (self.credit - 1, self.in_flight + 1);
        let Some(segment) = self.segment(seq) else {
            self.segments.push_back(Segment::Sent { at: now, is_timed: true });
            return 0;
        };
        *segment = Segment::Sent { at: now, is_timed: *segment != Segment::Lost { by_timeout: true } };
        self.lost.pop_front();
        flag::RESENT
    }

    #[inline]
    pub fn on_answer(&mut self, Answer { missing, pulls, about }: Answer, now: Time) {
        self.last_heard = now;
        if let Ok(new) = u32::try_from(pulls.wrapping_sub(self.pulls) as i32) {
            (self.pulls, self.credit) = (pulls, self.window.min(self.credit + u64::from(new)));
        }
        if let Some((seq, is_trimmed)) = about
            && let Some(segment) = self.segment(seq)
        {
            let before = *segment;
            if !is_trimmed {
                *segment = Segment::Arrived;
            } else if let Segment::Sent { is_timed, .. } = before {
                *segment = Segment::Lost { by_timeout: !is_timed };
                self.lost.push_back(seq);
            }
            if let Segment::Sent { at, is_timed } = before {
                self.in_flight -= 1;
                if is_timed {
                    self.round_trip.add_sample(now - at);
                    self.round_trip.end_backoff();
                }
            }
        }
        while self.unacknowledged < missing {
            self.unacknowledged += 1;
            self.in_flight -= u64::from(matches!(self.segments.pop_front(), Some(Segment::Sent { .. })));
        }
    }

    fn waits_for_pull(&self, has_more: bool) -> bool {
        self.credit == 0 && (has_more || !self.segments.is_empty())
    }

    /// Starts the timer if it has stopped, and an answer is awaited. `has_more` is whether new segments are left.
    #[inline]
    pub fn keep_timer(&mut self, has_more: bool, now: Time, config: &Config) {
        if self.deadline == Time::NEVER && (self.in_flight > 0 || self.waits_for_pull(has_more)) {
            self.deadline = now + self.round_trip.timeout(config);
        }
    }

    pub fn on_deadline(&mut self, has_more: bool, now: Time, config: &Config) -> Expiry {
        let (timeout, known) = (self.round_trip.timeout(config), self.lost.len());
        self.deadline = Time::NEVER;
        for (seq, segment) in (self.unacknowledged..).zip(&mut self.segments) {
            match *segment {
                Segment::Sent { at, .. } if at + timeout <= now => {
                    *segment = Segment::Lost { by_timeout: true };
                    self.lost.push_back(seq);
                }
                Segment::Sent { at, .. } => self.deadline = self.deadline.min(at + timeout),
                _ => {}
            }
        }
        let found = (self.lost.len() - known) as u64;
        (self.in_flight, self.credit) = (self.in_flight - found, self.window.min(self.credit + found));
        let is_starved = self.in_flight == 0 && self.waits_for_pull(has_more) && self.last_heard + timeout <= now;
        if found == 0 && !is_starved {
            return Expiry::Nothing;
        }
        self.round_trip.back_off(config);
        if found > 0 { Expiry::Timeout } else { Expiry::Ask }
    }
}

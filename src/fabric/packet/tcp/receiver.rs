//! The receiving end: puts segments in order, and decides when to acknowledge.

use super::ranges::Ranges;
use super::{ACK_DELAY, Ack, Config, Segment};
use crate::model::Time;

#[derive(Debug)]
pub struct Receiver {
    next: u64,
    /// What has arrived beyond a gap. It is made at the first gap, which most flows never have.
    beyond: Option<Box<Ranges>>,
    /// When the delayed ACK is due.
    deadline: Time,
    unacknowledged: u32,
    /// Whether the latest segment was marked: DCTCP.CE of RFC 8257.
    marked: bool,
}

impl Default for Receiver {
    fn default() -> Self {
        Self { next: 0, beyond: None, deadline: Time::NEVER, unacknowledged: 0, marked: false }
    }
}

impl Receiver {
    /// How many segments were delivered in order.
    #[inline]
    pub fn delivered(&self) -> u64 {
        self.next
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    #[inline]
    pub fn has_seen_loss(&self) -> bool {
        self.beyond.is_some()
    }

    /// The ACK to send before taking `segment`, so that none covers both marked and unmarked data (RFC 8257 §3.2).
    #[inline]
    pub fn before_segment(&mut self, segment: Segment) -> Option<Ack> {
        (segment.marked != self.marked && self.unacknowledged > 0).then(|| self.acknowledge())
    }

    /// RFC 5681 §4.2: only segments that come in order, and fill no gap, may wait for their ACK.
    #[inline]
    pub fn on_segment(&mut self, segment: Segment, now: Time, config: &Config) -> Option<Ack> {
        let marks_changed = std::mem::replace(&mut self.marked, segment.marked) != segment.marked;
        if segment.seq != self.next || self.beyond.as_ref().is_some_and(|beyond| !beyond.is_empty()) {
            return Some(self.on_disorder(segment, config));
        }
        self.next += 1;
        self.unacknowledged += 1;
        if self.unacknowledged >= config.ack_every || segment.push || marks_changed {
            return Some(Ack { resent: segment.resent, ..self.acknowledge() });
        }
        self.deadline = self.deadline.min(now + ACK_DELAY);
        None
    }

    #[inline(never)]
    fn on_disorder(&mut self, segment: Segment, config: &Config) -> Ack {
        let mut sack = 0..0;
        if segment.seq >= self.next {
            let beyond = self.beyond.get_or_insert_default();
            let run = beyond.insert(segment.seq..segment.seq + 1);
            if run.start == self.next {
                self.next = run.end;
                beyond.remove_below(run.end);
            } else if config.sack {
                sack = run;
            }
        }
        Ack { sack, resent: segment.resent, ..self.acknowledge() }
    }

    /// Acknowledges all that has come in order.
    #[inline]
    pub fn acknowledge(&mut self) -> Ack {
        (self.unacknowledged, self.deadline) = (0, Time::NEVER);
        Ack { next: self.next, sack: 0..0, marked: self.marked, resent: false }
    }
}

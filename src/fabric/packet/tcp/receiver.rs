//! The receiving end: puts segments in order, and decides when to acknowledge.

use std::ops::Range;

use super::ranges::Ranges;
use super::{ACK_DELAY, Ack, Config, Segment};
use crate::model::Time;

#[derive(Debug)]
pub struct Receiver {
    next: u64,
    /// The highest run beyond a gap, which nearly every segment out of order extends. Empty if there is no gap.
    highest: Range<u64>,
    /// The other runs beyond gaps. It is made at the first gap, which most flows never have.
    others: Option<Box<Ranges>>,
    /// When the delayed ACK is due.
    deadline: Time,
    unacknowledged: u32,
    /// Whether the latest segment was marked: DCTCP.CE of RFC 8257.
    marked: bool,
    was_ever_marked: bool,
}

impl Default for Receiver {
    fn default() -> Self {
        Self {
            next: 0,
            highest: 0..0,
            others: None,
            deadline: Time::NEVER,
            unacknowledged: 0,
            marked: false,
            was_ever_marked: false,
        }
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
    pub fn has_met_congestion(&self) -> bool {
        self.others.is_some() || self.was_ever_marked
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
        self.was_ever_marked |= segment.marked;
        if segment.seq != self.next || !self.highest.is_empty() {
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
        let run = if segment.seq < self.next { 0..0 } else { self.store(segment.seq) };
        let sack = if config.sack && run.start > self.next { run } else { 0..0 };
        Ack { sack, resent: segment.resent, ..self.acknowledge() }
    }

    /// Delivers what `seq` puts in order, and returns the run that it belongs to.
    fn store(&mut self, seq: u64) -> Range<u64> {
        if seq == self.highest.end && !self.highest.is_empty() {
            self.highest.end += 1;
            return self.highest.clone();
        }
        let runs = self.others.get_or_insert_default();
        if !self.highest.is_empty() {
            runs.insert(self.highest.clone());
        }
        let run = runs.insert(seq..seq + 1);
        if run.start == self.next {
            self.next = run.end;
            runs.remove_below(run.end);
        }
        self.highest = runs.pop_last().unwrap_or_default();
        run
    }

    /// Acknowledges all that has come in order.
    #[inline]
    pub fn acknowledge(&mut self) -> Ack {
        (self.unacknowledged, self.deadline) = (0, Time::NEVER);
        Ack { next: self.next, sack: 0..0, marked: self.marked, resent: false }
    }
}

//! The receiving end: puts segments in order, and decides when to acknowledge.

use std::ops::Range;

use smallvec::SmallVec;

use super::config::Echo;
use super::ranges::Ranges;
use super::{Ack, Config, Sack, Segment};
use crate::fabric::packet::event::flag;
use crate::fabric::packet::prefetch;
use crate::model::{Stack, Time};

/// How many ACKs Linux sends without delay when a connection is new, has been idle, or gets a segment twice.
const QUICK_ACKS: u8 = 16;

#[derive(Debug)]
pub struct Receiver {
    next: u64,
    /// What has come beyond a gap. It is made at the first gap, which most flows never have.
    beyond: Option<Box<Ranges>>,
    has_gap: bool,
    /// When the delayed ACK is due.
    deadline: Time,
    last_arrival: Time,
    unacknowledged: u32,
    quick_acks: u8,
    /// The flags of the next ACK.
    echo: u8,
}

impl Receiver {
    pub fn new(config: &Config) -> Self {
        Self {
            next: 0,
            beyond: None,
            has_gap: false,
            deadline: Time::NEVER,
            last_arrival: Time::ZERO,
            unacknowledged: 0,
            quick_acks: if config.stack == Stack::Linux { QUICK_ACKS } else { 0 },
            echo: 0,
        }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        self.beyond.iter().filter(|_| self.has_gap).for_each(|beyond| prefetch::value(&**beyond));
    }

    /// How many segments were delivered in order.
    #[inline]
    pub fn delivered(&self) -> u64 {
        self.next
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// The ACK to send before taking `segment`, so that none covers both marked and unmarked data (RFC 8257 §3.2).
    #[inline]
    pub fn before_segment(&mut self, segment: Segment, config: &Config) -> Option<Ack> {
        let marks_change = (segment.flags ^ self.echo) & flag::MARKED != 0;
        (marks_change && config.echo == Echo::Exact && self.unacknowledged > 0).then(|| self.acknowledge())
    }

    /// RFC 5681 §4.2: only segments that come in order, and fill no gap, may wait for their ACK.
    #[inline(always)]
    pub fn on_segment(&mut self, segment: Segment, now: Time, config: &Config) -> Option<Ack> {
        let is_linux = config.stack == Stack::Linux;
        if now - std::mem::replace(&mut self.last_arrival, now) >= config.min_rto && is_linux {
            self.quick_acks = QUICK_ACKS;
        }
        let has_news = config.echo != Echo::Off && self.read_marks(segment, config);
        // A timestamp echoes the latest segment that was not beyond a gap (RFC 7323 §4.3).
        if segment.seq <= self.next || !is_linux {
            self.echo = self.echo & !flag::RESENT | segment.flags & flag::RESENT;
        }
        if segment.seq != self.next || self.has_gap {
            return Some(self.on_disorder(segment.seq, config));
        }
        self.next += 1;
        self.unacknowledged += 1;
        if self.unacknowledged >= config.ack_every || segment.has(flag::PUSH) || self.quick_acks > 0 || has_news {
            return Some(self.acknowledge());
        }
        self.deadline = self.deadline.min(now + config.ack_delay);
        None
    }

    /// Takes a segment, and leaves its answer to the caller.
    #[inline]
    pub fn accept(&mut self, seq: u64) {
        if seq == self.next && !self.has_gap {
            self.next += 1;
        } else {
            self.sort_in(seq);
        }
    }

    /// Returns the run of segments that it is in, and whether it had come before.
    fn sort_in(&mut self, seq: u64) -> (Range<u64>, bool) {
        let beyond = self.beyond.get_or_insert_default();
        let known = beyond.len();
        let run = if seq < self.next { 0..0 } else { beyond.insert(seq..seq + 1) };
        let is_duplicate = beyond.len() == known;
        if run.start == self.next && !is_duplicate {
            self.next = run.end;
            beyond.remove_below(run.end);
        }
        self.has_gap = !beyond.is_empty();
        (run, is_duplicate)
    }

    /// Returns whether the sender should hear at once.
    fn read_marks(&mut self, segment: Segment, config: &Config) -> bool {
        let before = self.echo;
        if config.echo == Echo::Exact || segment.has(flag::REDUCED) {
            self.echo &= !flag::MARKED;
        }
        self.echo |= segment.flags & flag::MARKED;
        self.echo != before || segment.has(flag::REDUCED)
    }

    #[inline(never)]
    fn on_disorder(&mut self, seq: u64, config: &Config) -> Ack {
        let (run, is_duplicate) = self.sort_in(seq);
        let tells_duplicate = is_duplicate && config.stack == Stack::Linux;
        if tells_duplicate && seq < self.next {
            self.quick_acks = QUICK_ACKS;
        }
        if !config.sack {
            return self.acknowledge();
        }
        // RFC 2018 §4 and RFC 2883 §4: the block of this segment comes first.
        let mut blocks: SmallVec<[Range<u64>; 2 + Sack::MOST_BLOCKS]> = SmallVec::new();
        blocks.extend(tells_duplicate.then_some(seq..seq + 1));
        blocks.extend((run.start > self.next).then(|| run.clone()));
        if config.stack == Stack::Linux {
            let runs = self.beyond.iter().flat_map(|beyond| beyond.highest_first());
            blocks.extend(runs.filter(|other| *other != run).take(Sack::MOST_BLOCKS));
        }
        let ack = self.acknowledge();
        let sack = Sack::new(ack.next, &blocks);
        Ack { sack, flags: ack.flags | (u8::from(tells_duplicate && !sack.is_empty()) * flag::DUPLICATE), ..ack }
    }

    /// Acknowledges all that has come in order.
    #[inline]
    pub fn acknowledge(&mut self) -> Ack {
        (self.unacknowledged, self.deadline, self.quick_acks) = (0, Time::NEVER, self.quick_acks.saturating_sub(1));
        Ack { next: self.next, sack: Sack::default(), flags: self.echo }
    }
}

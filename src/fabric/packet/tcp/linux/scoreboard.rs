//! Every segment that is not yet acknowledged: when it was last sent, and what is known of its fate.

use std::collections::VecDeque;
use std::ops::Range;

use crate::fabric::packet::prefetch;
use crate::fabric::packet::tcp::ranges::Ranges;
use crate::model::Time;

const SACKED: u64 = 1;
/// It stays set while a retransmission is on its way.
const LOST: u64 = 2;
/// It was lost, and a retransmission is on its way.
const REPAIRING: u64 = 4;
const EVER_RESENT: u64 = 8;
const STATE: u64 = 15;

/// The time of sending, whose last four bits give way to the state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sent(u64);

impl Sent {
    #[inline(always)]
    fn new(now: Time, state: u64) -> Self {
        Self(now.picos() & !STATE | state)
    }

    #[inline(always)]
    pub fn at(self) -> Time {
        Time::from_picos(self.0 & !STATE)
    }

    #[inline(always)]
    pub fn was_resent(self) -> bool {
        self.0 & EVER_RESENT != 0
    }

    fn awaits_repair(self) -> bool {
        self.0 & (LOST | REPAIRING) == LOST
    }

    fn is_in_flight(self) -> bool {
        self.0 & SACKED == 0 && !self.awaits_repair()
    }
}

#[derive(Debug, Default)]
pub struct Scoreboard {
    /// SND.UNA.
    first: u64,
    segments: VecDeque<Sent>,
    /// How many are known to have arrived. Without SACK, each duplicate ACK stands for one.
    pub arrived: u64,
    pub lost: u64,
    pub repairing: u64,
    /// No segment from here on was ever lost or sent again.
    spotless_from: u64,
    /// Made at the first sign of a loss.
    holes: Option<Box<Holes>>,
}

#[derive(Debug, Default)]
struct Holes {
    sacked: Ranges,
    /// Retransmissions in the order in which they were sent. Some have since arrived or been lost.
    resent: VecDeque<(u64, Time)>,
    /// No segment below this is in flight for the first time.
    originals_from: u64,
    /// No segment below this awaits repair.
    repairs_from: u64,
}

impl Scoreboard {
    #[inline(always)]
    pub fn prefetch(&self) {
        self.segments.front().into_iter().chain(self.segments.back()).for_each(prefetch::value);
    }

    #[inline(always)]
    pub fn first(&self) -> u64 {
        self.first
    }

    /// SND.NXT.
    #[inline(always)]
    pub fn next(&self) -> u64 {
        self.first + self.outstanding()
    }

    #[inline(always)]
    pub fn outstanding(&self) -> u64 {
        self.segments.len() as u64
    }

    #[inline(always)]
    pub fn in_flight(&self) -> u64 {
        (self.outstanding() + self.repairing).saturating_sub(self.arrived + self.lost)
    }

    #[inline(always)]
    pub fn head(&self) -> Option<Sent> {
        self.segments.front().copied()
    }

    /// Whether something is missing, or has been sent again.
    #[inline(always)]
    pub fn is_disordered(&self) -> bool {
        self.arrived + self.lost > 0 || self.head().is_some_and(Sent::was_resent)
    }

    /// Whether every segment is in flight for the first time.
    #[inline(always)]
    pub fn is_spotless(&self) -> bool {
        self.first >= self.spotless_from && self.arrived == 0
    }

    /// One past the highest segment that is SACKed; zero if none is.
    pub fn sacked_until(&self) -> u64 {
        self.holes.as_ref().and_then(|holes| holes.sacked.highest_first().next()).map_or(0, |run| run.end)
    }

    #[inline(always)]
    pub fn on_sent(&mut self, count: u64, now: Time) {
        (0..count).for_each(|_| self.segments.push_back(Sent::new(now, 0)));
    }

    pub fn on_resent(&mut self, seq: u64, now: Time) {
        let sent = &mut self.segments[(seq - self.first) as usize];
        let repairs = sent.awaits_repair();
        self.repairing += u64::from(repairs);
        *sent = Sent::new(now, sent.0 & STATE | EVER_RESENT | (u64::from(repairs) * REPAIRING));
        self.holes.get_or_insert_default().resent.push_back((seq, sent.at()));
        self.spotless_from = self.spotless_from.max(seq + 1);
    }

    #[inline(always)]
    fn discount(&mut self, sent: Sent) {
        self.lost -= u64::from(sent.0 & LOST != 0);
        self.repairing -= u64::from(sent.0 & REPAIRING != 0);
    }

    /// Forgets the first `count` segments of a spotless board, and returns when the first and the last were sent.
    #[inline(always)]
    pub fn acknowledge_spotless(&mut self, count: u64) -> [Time; 2] {
        let mut pop = || self.segments.pop_front().map_or(Time::ZERO, Sent::at);
        let oldest = pop();
        let newest = (1..count).fold(oldest, |_, _| pop());
        self.first += count;
        [oldest, newest]
    }

    /// Forgets the segments below `next`, and shows those to `on_arrival` that were not known to have arrived.
    #[inline(always)]
    pub fn acknowledge(&mut self, next: u64, mut on_arrival: impl FnMut(u64, Sent)) {
        while self.first < next
            && let Some(sent) = self.segments.pop_front()
        {
            if sent.0 & SACKED == 0 {
                self.discount(sent);
                on_arrival(self.first, sent);
            } else {
                self.arrived -= 1;
            }
            self.first += 1;
        }
        if let Some(holes) = self.holes.as_mut().filter(|holes| !holes.sacked.is_empty()) {
            holes.sacked.remove_below(next);
        }
    }

    /// As `acknowledge`, for a SACK block.
    pub fn sack(&mut self, block: Range<u64>, mut on_arrival: impl FnMut(u64, Sent)) {
        let block = block.start.max(self.first)..block.end.min(self.next());
        let mut holes = self.holes.take().unwrap_or_default();
        let mut seq = holes.sacked.next_gap(block.start);
        if seq < block.end {
            while seq < block.end {
                let place = &mut self.segments[(seq - self.first) as usize];
                let sent = std::mem::replace(place, Sent(place.0 & !(LOST | REPAIRING) | SACKED));
                self.discount(sent);
                self.arrived += 1;
                on_arrival(seq, sent);
                seq = holes.sacked.next_gap(seq + 1);
            }
            holes.sacked.insert(block);
        }
        self.holes = Some(holes);
    }

    /// Returns whether the segment had been taken to be in flight.
    pub fn mark_lost(&mut self, seq: u64) -> bool {
        let place = &mut self.segments[(seq - self.first) as usize];
        if !place.is_in_flight() {
            return false;
        }
        let sent = std::mem::replace(place, Sent(place.0 & !REPAIRING | LOST));
        self.discount(sent);
        (self.lost, self.spotless_from) = (self.lost + 1, self.spotless_from.max(seq + 1));
        let holes = self.holes.get_or_insert_default();
        holes.repairs_from = holes.repairs_from.min(seq);
        true
    }

    /// Marks the first segment, and every other in flight that was sent by `time`. Returns how many.
    pub fn mark_lost_until(&mut self, time: Time) -> u64 {
        let is_lost = |board: &Self, index: usize| index == 0 || board.segments[index].at() <= time;
        (0..self.segments.len())
            .filter(|&index| is_lost(self, index) && self.mark_lost(self.first + index as u64))
            .count() as u64
    }

    /// Only what is SACKed counts as arrived from now on.
    pub fn forget_duplicate_acks(&mut self) {
        self.arrived = self.holes.as_ref().map_or(0, |holes| holes.sacked.len());
    }

    pub fn unmark_losses(&mut self) {
        self.segments.iter_mut().for_each(|sent| sent.0 &= !(LOST | REPAIRING));
        (self.lost, self.repairing) = (0, 0);
        self.holes.iter_mut().for_each(|holes| holes.originals_from = 0);
    }

    /// The segment that has been in flight for longest, and when it was sent.
    pub fn oldest_in_flight(&mut self) -> Option<(Time, u64)> {
        let (holes, segments, first) = (self.holes.get_or_insert_default(), &self.segments, self.first);
        let at = |seq: u64| segments.get(seq.checked_sub(first)? as usize).copied();
        holes.originals_from = holes.originals_from.max(first);
        while at(holes.originals_from).is_some_and(|sent| sent.0 & STATE != 0) {
            holes.originals_from += 1;
        }
        let is_stale = |&mut (seq, time): &mut _| at(seq).is_none_or(|sent| sent.at() != time || !sent.is_in_flight());
        while holes.resent.pop_front_if(is_stale).is_some() {}
        let original = at(holes.originals_from).map(|sent| (sent.at(), holes.originals_from));
        original.into_iter().chain(holes.resent.front().map(|&(seq, time)| (time, seq))).min()
    }

    /// The lowest run of at most `most` segments that are lost and not yet sent again.
    pub fn next_repair(&mut self, most: u64) -> Option<Range<u64>> {
        let holes = self.holes.as_mut()?;
        let from = holes.repairs_from.max(self.first) - self.first;
        let start = from as usize + self.segments.range(from as usize..).position(|sent| sent.awaits_repair())?;
        let run = self.segments.range(start..).take(most as usize).take_while(|sent| sent.awaits_repair());
        holes.repairs_from = self.first + start as u64;
        Some(holes.repairs_from..holes.repairs_from + run.count() as u64)
    }
}

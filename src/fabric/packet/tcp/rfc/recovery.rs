//! Which segments are lost, and which to send again: SACK (RFC 6675) and NewReno (RFC 6582).
//!
//! Both keep RFC 6675's `pipe`. Without SACK each duplicate ACK stands for one segment that has left the network,
//! which comes to the same as NewReno's window inflation with limited transmit (RFC 3042).

use std::collections::VecDeque;
use std::ops::Range;

use crate::fabric::packet::tcp::Config;
use crate::fabric::packet::tcp::ranges::Ranges;
use crate::transport::Control;

/// RFC 5681 §3.2.
const DUPLICATE_THRESHOLD: u64 = 3;
/// How many later retransmissions are searched for one that has overtaken the oldest.
const LOOK_AHEAD: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// Something is missing, but not yet taken for lost.
    #[default]
    Doubt,
    Fast,
    Timeout,
}

#[derive(Clone, Copy, Debug)]
struct Resent {
    seq: u64,
    /// The first new segment that was sent after it.
    followed_by: u64,
}

/// Exists only from the first sign of a loss until all is mended.
#[derive(Debug, Default)]
pub struct Recovery {
    pub stage: Stage,
    /// The window before a timeout, until the next ACK shows whether that was spurious.
    pub undo: Option<Control>,
    /// The stage lasts until all below this is acknowledged: RecoveryPoint.
    until: u64,
    /// Without SACK: a stage has ended, and nothing beyond it is acknowledged.
    has_just_ended: bool,
    sacked: Ranges,
    duplicates: u64,
    /// What is not SACKed in this span is lost and not yet sent again.
    lost: Range<u64>,
    /// The next retransmission does not wait for the window.
    urgent: bool,
    /// Retransmissions in flight, oldest first.
    resent: VecDeque<Resent>,
    lost_again: VecDeque<u64>,
}

/// What an ACK has shown.
pub struct News {
    pub lost: u64,
    pub begins_recovery: bool,
}

impl Recovery {
    /// Takes an ACK with this SACK `block` that newly covers `acked` segments and leaves `flight` outstanding.
    #[inline]
    pub fn on_ack(
        &mut self,
        block: Range<u64>,
        answers_resent: bool,
        acked: u64,
        flight: Range<u64>,
        config: &Config,
    ) -> News {
        if flight.start >= self.until && self.stage != Stage::Doubt {
            (self.stage, self.duplicates, self.has_just_ended) = (Stage::Doubt, 0, !config.sack);
        }
        self.has_just_ended &= flight.start == self.until;
        let lost_below = match config.sack {
            true => self.read_sack(block, flight.start, config),
            false => self.count_duplicates(answers_resent, acked, &flight),
        };
        let lost = self.sacked.gaps_in(self.lost.end.max(flight.start)..lost_below);
        self.lost = self.sacked.next_gap(self.lost.start.max(flight.start))..self.lost.end.max(lost_below);
        let begins_recovery = self.stage == Stage::Doubt && self.lost.end > flight.start;
        if begins_recovery {
            (self.stage, self.until, self.urgent) = (Stage::Fast, flight.end, true);
        }
        News { lost, begins_recovery }
    }

    /// IsLost of RFC 6675 §4. With probes it is RACK with no reordering window: whatever was sent before a segment
    /// that has arrived is lost (RFC 8985 §6.2).
    fn read_sack(&mut self, block: Range<u64>, first: u64, config: &Config) -> u64 {
        if !block.is_empty() {
            self.sacked.insert(block);
        }
        self.sacked.remove_below(first);
        if !config.probes {
            return self.sacked.nth_highest(DUPLICATE_THRESHOLD as usize - 1).unwrap_or(0);
        }
        let highest = self.sacked.nth_highest(0).unwrap_or(0);
        self.find_lost_retransmissions(first, highest);
        highest
    }

    fn find_lost_retransmissions(&mut self, first: u64, highest_sacked: u64) {
        let arrived = |seq| seq < first || self.sacked.contains(seq);
        self.lost_again.retain(|&seq| !arrived(seq));
        while let Some(&Resent { seq, followed_by }) = self.resent.front() {
            if !arrived(seq) {
                let overtaken = highest_sacked >= followed_by
                    || self.resent.iter().skip(1).take(LOOK_AHEAD).any(|later| arrived(later.seq));
                if !overtaken {
                    break;
                }
                self.lost_again.push_back(seq);
            }
            self.resent.pop_front();
        }
    }

    /// RFC 6582 §3.2. Duplicates tell of no new loss if they cover no more than the last recovery, or answer a
    /// retransmission.
    fn count_duplicates(&mut self, answers_resent: bool, acked: u64, flight: &Range<u64>) -> u64 {
        match (self.stage, acked) {
            (Stage::Timeout, _) => return 0,
            (Stage::Doubt, 0) if self.has_just_ended => {}
            (_, 0) => self.duplicates += u64::from(!answers_resent),
            (Stage::Doubt, _) => self.duplicates = 0,
            (Stage::Fast, _) => {
                self.duplicates = self.duplicates.saturating_sub(acked - 1);
                self.urgent = true;
            }
        }
        self.duplicates = self.duplicates.min((flight.end - flight.start).saturating_sub(1));
        if self.stage == Stage::Fast || self.duplicates >= DUPLICATE_THRESHOLD { flight.start + 1 } else { 0 }
    }

    /// Takes all of `flight` that is not SACKed for lost (RFC 6675 §5.1).
    pub fn on_timeout(&mut self, flight: Range<u64>) {
        let sacked = std::mem::take(&mut self.sacked);
        *self =
            Self { stage: Stage::Timeout, undo: self.undo, until: flight.end, sacked, lost: flight, ..Self::default() };
    }

    /// Nothing was lost after all.
    pub fn revoke_timeout(&mut self) {
        *self = Self { sacked: std::mem::take(&mut self.sacked), ..Self::default() };
    }

    pub fn is_over(&self) -> bool {
        self.stage == Stage::Doubt && self.sacked.is_empty() && self.duplicates == 0 && !self.has_just_ended
    }

    /// How many outstanding segments are known to have arrived.
    pub fn arrived(&self) -> u64 {
        self.sacked.len() + self.duplicates
    }

    /// How many outstanding segments are no longer in the network.
    pub fn departed(&self) -> u64 {
        self.arrived() + self.sacked.gaps_in(self.lost.clone()) + self.lost_again.len() as u64
    }

    /// The segment to send again, and whether it may ignore the window.
    pub fn next_lost(&self) -> Option<(u64, bool)> {
        let seq = self.lost_again.front().copied().or(self.lost.clone().next())?;
        Some((seq, self.urgent))
    }

    /// With nothing else to send, a hole that too few later segments have passed to count as lost (RFC 6675 §4, rule 3).
    pub fn last_resort(&self) -> Option<u64> {
        let highest = self.sacked.nth_highest(0).filter(|_| self.stage == Stage::Fast)?;
        (self.lost.start < highest).then_some(self.lost.start)
    }

    /// The highest segment below `end` that is not known to have arrived.
    pub fn last_missing(&self, end: u64) -> u64 {
        self.sacked.last_gap_below(end)
    }

    pub fn on_resent(&mut self, seq: u64, followed_by: u64, config: &Config) {
        self.urgent = false;
        if self.lost_again.front() == Some(&seq) {
            self.lost_again.pop_front();
        } else if seq == self.lost.start {
            self.lost.start = self.sacked.next_gap(seq + 1);
        }
        if config.sack && config.probes {
            self.resent.push_back(Resent { seq, followed_by });
        }
    }
}

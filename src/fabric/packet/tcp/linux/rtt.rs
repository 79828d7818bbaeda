//! Linux's round-trip estimate. Unlike RFC 6298, `min_rto` bounds the margin and not the whole timeout, and the margin
//! falls only once a round trip.

use std::ops::Range;

use crate::model::Time;

const FIRST_TIMEOUT: Time = Time::from_secs(1);
const LONGEST_TIMEOUT: Time = Time::from_secs(120);

/// Times are in picoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Rtt {
    /// Zero until the first sample.
    smoothed: u64,
    deviation: u64,
    /// Four deviations or `min_rto`: the most in this round trip, and what the timeout uses.
    round_margin: u64,
    margin: u64,
    /// The round trip ends when this segment is acknowledged.
    round_end: u64,
    pub least: Time,
    pub timeout: Time,
}

impl Default for Rtt {
    fn default() -> Self {
        Self {
            smoothed: 0,
            deviation: 0,
            round_margin: 0,
            margin: 0,
            round_end: 0,
            least: Time::NEVER,
            timeout: FIRST_TIMEOUT,
        }
    }
}

impl Rtt {
    #[inline(always)]
    pub fn smoothed(&self) -> Time {
        Time::from_picos(self.smoothed)
    }

    #[inline(always)]
    pub fn sample(&mut self, round_trip: Time, outstanding: Range<u64>, min_rto: Time) {
        let sample = round_trip.picos().max(1);
        let error = self.smoothed.abs_diff(sample);
        if self.smoothed == 0 {
            (self.smoothed, self.deviation, self.round_margin) = (sample, sample / 2, min_rto.picos());
        } else {
            // A round trip that has fallen is no reason to wait longer, so it counts for little.
            let shift = if sample < self.smoothed && error > self.deviation { 5 } else { 2 };
            self.deviation = self.deviation - (self.deviation >> shift) + (error >> shift);
            self.smoothed = self.smoothed - self.smoothed / 8 + sample / 8;
        }
        self.round_margin = self.round_margin.max(self.deviation.saturating_mul(4));
        self.margin = self.margin.max(self.round_margin);
        if outstanding.start > self.round_end {
            self.margin -= (self.margin - self.round_margin) / 4;
            (self.round_end, self.round_margin) = (outstanding.end, min_rto.picos());
        }
        self.end_back_off();
    }

    #[inline(always)]
    pub fn end_back_off(&mut self) {
        self.timeout = Time::from_picos(self.smoothed.saturating_add(self.margin)).min(LONGEST_TIMEOUT);
    }

    pub fn back_off(&mut self) {
        self.timeout = (self.timeout + self.timeout).min(LONGEST_TIMEOUT);
    }

    pub fn is_fully_backed_off(&self) -> bool {
        self.timeout >= LONGEST_TIMEOUT
    }
}

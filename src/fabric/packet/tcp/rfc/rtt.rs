//! Round-trip estimation and the retransmission timeout (RFC 6298).

use crate::model::Time;

/// §2.1.
const FIRST_TIMEOUT: Time = Time::from_secs(1);
/// §2.5.
const LONGEST_TIMEOUT: Time = Time::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct Rtt {
    /// Zero until the first sample.
    smoothed: Time,
    variation: Time,
    timeout: Time,
}

impl Rtt {
    pub fn new(min_rto: Time) -> Self {
        Self { smoothed: Time::ZERO, variation: Time::ZERO, timeout: FIRST_TIMEOUT.max(min_rto) }
    }

    #[inline]
    pub fn is_known(&self) -> bool {
        self.smoothed > Time::ZERO
    }

    #[inline]
    pub fn smoothed(&self) -> Time {
        self.smoothed
    }

    #[inline]
    pub fn timeout(&self) -> Time {
        self.timeout
    }

    /// §2.2 and §2.3.
    pub fn sample(&mut self, round_trip: Time, min_rto: Time) {
        let (sample, smoothed, variation) = (round_trip.picos().max(1), self.smoothed.picos(), self.variation.picos());
        let (smoothed, variation) = match smoothed {
            0 => (sample, sample / 2),
            _ => (smoothed - smoothed / 8 + sample / 8, variation - variation / 4 + smoothed.abs_diff(sample) / 4),
        };
        (self.smoothed, self.variation) = (Time::from_picos(smoothed), Time::from_picos(variation));
        self.end_back_off(min_rto);
    }

    /// §5.5.
    pub fn back_off(&mut self) {
        self.timeout = (self.timeout + self.timeout).min(LONGEST_TIMEOUT.max(self.timeout));
    }

    pub fn is_fully_backed_off(&self) -> bool {
        self.timeout >= LONGEST_TIMEOUT
    }

    /// A steady path has no variation, so an eighth of the round trip stands for the clock granularity G of §2.3.
    pub fn end_back_off(&mut self, min_rto: Time) {
        let margin = Time::from_picos(self.variation.picos().saturating_mul(4).max(self.smoothed.picos() / 8));
        self.timeout = if self.is_known() { self.smoothed + margin } else { FIRST_TIMEOUT }.max(min_rto);
    }
}

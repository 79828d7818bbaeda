//! The round trip and the timeout of a sender in a NIC, which keeps them more simply than TCP does.

use super::tcp::Config;
use crate::model::Time;

/// The timeout doubles up to this.
const LONGEST_TIMEOUT: Time = Time::from_secs(60);
/// The smoothed round trip moves this small a part of the way to a new sample.
const SMOOTHING: u64 = 8;

pub struct RoundTrip {
    pub smoothed: Time,
    backoff: u64,
}

impl RoundTrip {
    pub fn new(base: Time) -> Self {
        Self { smoothed: base, backoff: 1 }
    }

    #[inline]
    pub fn add_sample(&mut self, sample: Time) {
        let smoothed = self.smoothed.picos();
        self.smoothed = Time::from_picos(smoothed - smoothed / SMOOTHING + sample.picos() / SMOOTHING);
    }

    #[inline]
    pub fn timeout(&self, config: &Config) -> Time {
        let first = config.min_rto.max(self.smoothed + self.smoothed);
        Time::from_picos(first.picos().saturating_mul(self.backoff)).min(LONGEST_TIMEOUT.max(config.min_rto))
    }

    pub fn is_fully_backed_off(&self, config: &Config) -> bool {
        self.timeout(config) >= LONGEST_TIMEOUT
    }

    pub fn back_off(&mut self, config: &Config) {
        self.backoff *= if self.is_fully_backed_off(config) { 1 } else { 2 };
    }

    #[inline]
    pub fn end_backoff(&mut self) {
        self.backoff = 1;
    }
}

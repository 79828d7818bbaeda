//! Holds a flow to its cap. Payload is earned before it is sent, and what is earned outlasts a change of cap, so
//! neither a tiny cap nor a thousand changes leave a debt behind.

use crate::model::{Limit, Time};

/// In bytes a second. Smaller caps are rounded up.
const SMALLEST_CAP: f64 = 1.0;
/// How many segments a flow may save up while its window or its host's port holds it back.
const MOST_SAVED: f64 = 32.0;
/// How many of those it keeps when its cap changes.
const MOST_KEPT: f64 = 2.0;

/// In bytes: more than rounding can have taken from what was earned.
const ROUNDING: f64 = 1e-6;

/// Paused by default.
#[derive(Debug, Default)]
pub struct Cap {
    /// Zero is a pause, and infinity no limit.
    bytes_per_pico: f64,
    /// What had been earned at `counted_at`.
    credit: f64,
    counted_at: Time,
}

impl Cap {
    #[inline]
    pub fn is_unlimited(&self) -> bool {
        self.bytes_per_pico == f64::INFINITY
    }

    pub fn set(&mut self, limit: Limit, now: Time, mss: u16) {
        let bytes_per_pico = match limit {
            Limit::Unlimited => f64::INFINITY,
            Limit::Cap(rate) => rate.bytes_per_sec().max(SMALLEST_CAP) / 1e12,
            Limit::Paused => 0.0,
        };
        if bytes_per_pico != self.bytes_per_pico {
            let credit = if self.is_unlimited() { 0.0 } else { self.credit_at(now).min(MOST_KEPT * f64::from(mss)) };
            *self = Self { bytes_per_pico, credit, counted_at: now.max(self.counted_at) };
        }
    }

    fn credit_at(&self, now: Time) -> f64 {
        self.credit + (now - self.counted_at).picos() as f64 * self.bytes_per_pico
    }

    /// The whole bytes that may be sent now, under a cap or in a pause.
    pub fn credit(&self, now: Time, mss: u16) -> u64 {
        if self.bytes_per_pico == 0.0 {
            0
        } else {
            (self.credit_at(now).min(MOST_SAVED * f64::from(mss)) + ROUNDING) as u64
        }
    }

    /// When `payload`, which is more than the credit, will have been earned.
    pub fn ready_at(&self, payload: u64) -> Time {
        let picos = ((payload as f64 - self.credit) / self.bytes_per_pico).ceil();
        if self.bytes_per_pico == 0.0 { Time::NEVER } else { self.counted_at + Time::from_picos(picos as u64) }
    }

    #[inline(always)]
    pub fn spend(&mut self, payload: u64, now: Time, mss: u16) {
        if !self.is_unlimited() {
            self.credit = self.credit_at(now).min(MOST_SAVED * f64::from(mss)) - payload as f64;
            self.counted_at = now.max(self.counted_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Rate;

    fn limit(bytes_per_sec: f64) -> Limit {
        Limit::Cap(Rate::from_bytes_per_sec(bytes_per_sec))
    }

    fn assert_ready(cap: &mut Cap, now: Time, secs: f64) {
        assert!(cap.credit(now, 1000) < 1000);
        let ready = cap.ready_at(1000);
        assert!((ready.secs() - secs).abs() < 1e-9, "{ready}");
        assert_eq!(cap.credit(ready, 1000), 1000);
    }

    #[test]
    fn a_tiny_cap_leaves_no_debt() {
        let mut cap = Cap::default();
        cap.set(limit(1e-30), Time::ZERO, 1000);
        cap.set(limit(1e6), Time::from_secs(1), 1000);
        assert_ready(&mut cap, Time::from_secs(1), 1.000_999);
    }

    #[test]
    fn what_was_earned_outlasts_a_pause() {
        let mut cap = Cap::default();
        cap.set(limit(500.0), Time::ZERO, 1000);
        cap.set(Limit::Paused, Time::from_secs(1), 1000);
        cap.set(limit(250.0), Time::from_secs(5), 1000);
        assert_ready(&mut cap, Time::from_secs(5), 7.0);
    }
}

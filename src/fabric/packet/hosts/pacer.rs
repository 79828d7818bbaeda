//! Holds a flow to its cap. Payload is earned before it is sent, and what is earned outlasts a change of cap, so
//! neither a tiny cap nor a thousand changes leave a debt behind.

use crate::model::{Limit, Time};

/// In bytes a second. Smaller caps are rounded up.
const SMALLEST_CAP: f64 = 1.0;
/// How many segments a flow may save up while its window or its host's port holds it back.
const MOST_SAVED: f64 = 32.0;
/// How many of those it keeps when its cap changes.
const MOST_KEPT: f64 = 2.0;

/// Paused by default.
#[derive(Debug, Default)]
pub struct Pacer {
    /// Zero is a pause, and infinity no limit.
    bytes_per_pico: f64,
    /// What had been earned at `counted_at`.
    credit: f64,
    counted_at: Time,
}

impl Pacer {
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.bytes_per_pico == 0.0
    }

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

    /// Pays for `payload` under a cap, or else says when that will be possible.
    pub fn pay(&mut self, payload: u16, now: Time, mss: u16) -> Result<(), Time> {
        let missing = f64::from(payload) - self.credit;
        let ready = self.counted_at + Time::from_picos((missing / self.bytes_per_pico) as u64);
        if missing > 0.0 && ready > now {
            return Err(ready);
        }
        self.credit = self.credit_at(now).min(MOST_SAVED * f64::from(mss)) - f64::from(payload);
        self.counted_at = now.max(self.counted_at);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Rate;

    fn cap(bytes_per_sec: f64) -> Limit {
        Limit::Cap(Rate::from_bytes_per_sec(bytes_per_sec))
    }

    fn assert_ready(pacer: &mut Pacer, now: Time, secs: f64) {
        let ready = pacer.pay(1000, now, 1000).unwrap_err();
        assert!((ready.secs() - secs).abs() < 1e-9, "{ready}");
        assert_eq!(pacer.pay(1000, ready, 1000), Ok(()));
    }

    #[test]
    fn a_tiny_cap_leaves_no_debt() {
        let mut pacer = Pacer::default();
        pacer.set(cap(1e-30), Time::ZERO, 1000);
        pacer.set(cap(1e6), Time::from_secs(1), 1000);
        assert_ready(&mut pacer, Time::from_secs(1), 1.000_999);
    }

    #[test]
    fn what_was_earned_outlasts_a_pause() {
        let mut pacer = Pacer::default();
        pacer.set(cap(500.0), Time::ZERO, 1000);
        pacer.set(Limit::Paused, Time::from_secs(1), 1000);
        pacer.set(cap(250.0), Time::from_secs(5), 1000);
        assert_ready(&mut pacer, Time::from_secs(5), 7.0);
    }
}

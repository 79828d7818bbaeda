//! Reno (RFC 5681 §3.1): one segment more each round trip, and half after a loss.

use super::Congestion;
use crate::model::Time;

#[derive(Debug, Default)]
pub struct Reno;

impl Congestion for Reno {
    #[inline]
    fn avoid(&mut self, window: f64, acked: f64, _now: Time, _round_trip: Time) -> f64 {
        window + if acked < window { acked / window } else { 1.0 }
    }

    fn on_loss(&mut self, window: f64) -> f64 {
        window / 2.0
    }
}

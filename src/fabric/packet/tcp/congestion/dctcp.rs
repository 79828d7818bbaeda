//! DCTCP (RFC 8257): Reno that falls in proportion to the share of its segments that are marked.

use std::ops::Range;

use super::{Congestion, Reno, Window};
use crate::model::Time;

/// §4.2.
const GAIN: f64 = 1.0 / 16.0;

#[derive(Debug)]
pub struct Dctcp {
    alpha: f64,
    /// The observation window ends when this segment is acknowledged.
    window_end: u64,
    acked: u32,
    marked: u32,
    /// Marks on segments below this were answered already.
    reduced_until: u64,
}

impl Default for Dctcp {
    fn default() -> Self {
        Self { alpha: 1.0, window_end: 0, acked: 0, marked: 0, reduced_until: 0 }
    }
}

impl Congestion for Dctcp {
    const USES_ECN: bool = true;

    #[inline]
    fn avoid(&mut self, window: f64, acked: f64, now: Time, round_trip: Time) -> f64 {
        Reno.avoid(window, acked, now, round_trip)
    }

    /// §3.5.
    fn on_loss(&mut self, window: f64) -> f64 {
        Reno.on_loss(window)
    }

    /// §3.3.
    #[inline]
    fn on_echo(&mut self, window: &mut Window, acked: u64, marked: bool, flight: Range<u64>) -> bool {
        self.acked += acked as u32;
        self.marked += if marked { acked as u32 } else { 0 };
        if flight.start > self.window_end {
            self.alpha += GAIN * (f64::from(self.marked) / f64::from(self.acked) - self.alpha);
            (self.window_end, self.acked, self.marked) = (flight.end, 0, 0);
        }
        if marked && flight.start > self.reduced_until {
            window.reduce_to(window.size * (1.0 - self.alpha / 2.0));
            self.reduced_until = flight.end;
        }
        // RFC 3168 §6.1.2: an ACK that echoes a mark does not grow the window.
        !marked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_falls_once_a_round_by_half_the_marked_share() {
        let mut dctcp = Dctcp::default();
        let mut cuts = Vec::new();
        for seq in 1..20_000 {
            let mut window = Window { size: 100.0, threshold: 100.0 };
            dctcp.on_echo(&mut window, 1, seq % 4 == 0, seq..seq + 99);
            cuts.extend((window.size < 100.0).then_some(window.size));
        }
        assert_eq!(cuts.len(), 200);
        assert!((cuts[199] - 87.5).abs() < 0.1, "{}", cuts[199]);
    }
}

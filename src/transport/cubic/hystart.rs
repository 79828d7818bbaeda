//! HyStart (Ha and Rhee, 2011) with Linux's thresholds: slow start ends when ACKs come in an unbroken train for half
//! a round trip, or when the round trip has grown.

use crate::transport::Ack;
use crate::{Bytes, Time};

const LEAST_WINDOW: f64 = 16.0;
/// ACKs that are further apart break a train.
const LONGEST_GAP: Time = Time::from_millis(2);
/// How many round trips must be measured in a round before their least is believed.
const SAMPLES: u32 = 8;
/// The growth of the round trip that counts is an eighth, within these bounds.
const GROWTH: [Time; 2] = [Time::from_millis(4), Time::from_millis(16)];
/// Offloads delay ACKs by the time that this much takes at the sender's pace, and by a millisecond at most.
const OFFLOADED: f64 = 4.0 * 65_536.0;

#[derive(Debug)]
pub struct HyStart {
    mss: Bytes,
    is_done: bool,
    least_round_trip: Time,
    /// The round ends when this segment is acknowledged.
    round_end: u64,
    round_began: Time,
    train_end: Time,
    least_in_round: Time,
    samples: u32,
}

impl HyStart {
    pub fn new(mss: Bytes) -> Self {
        Self {
            mss,
            is_done: false,
            least_round_trip: Time::NEVER,
            round_end: 0,
            round_began: Time::ZERO,
            train_end: Time::ZERO,
            least_in_round: Time::NEVER,
            samples: 0,
        }
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.mss);
    }

    /// Takes an ACK in slow start.
    pub fn finds_path_full(&mut self, ack: &Ack, window: f64) -> bool {
        let Some(round_trip) = ack.round_trip.filter(|_| !self.is_done) else { return false };
        self.least_round_trip = self.least_round_trip.min(round_trip);
        if ack.outstanding.start > self.round_end {
            (self.round_end, self.round_began, self.train_end) = (ack.outstanding.end, ack.now, ack.now);
            (self.least_in_round, self.samples) = (Time::NEVER, 0);
        }
        self.is_done = window >= LEAST_WINDOW && (self.train_is_long(ack, window) | self.has_queued(round_trip));
        self.is_done
    }

    fn train_is_long(&mut self, ack: &Ack, window: f64) -> bool {
        if ack.now - self.train_end > LONGEST_GAP {
            return false;
        }
        self.train_end = ack.now;
        // Slow start's pace is two windows a round trip.
        let offload_delay = ack.smoothed_round_trip * (OFFLOADED / (2.0 * window * self.mss.as_f64()));
        ack.now - self.round_began > (self.least_round_trip + offload_delay.min(Time::from_millis(1))) * 0.5
    }

    fn has_queued(&mut self, round_trip: Time) -> bool {
        self.least_in_round = self.least_in_round.min(round_trip);
        self.samples += 1;
        let growth = Time::from_picos(self.least_round_trip.picos() / 8).clamp(GROWTH[0], GROWTH[1]);
        self.samples > SAMPLES && self.least_in_round > self.least_round_trip + growth
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which ACK of a second round ends slow start, when they come `gap` µs apart and show a round trip of `millis`.
    fn exit(gap: u64, millis: u64) -> Option<u64> {
        let mut hystart = HyStart::new(Bytes::new(1448));
        let ack = |seq, now, round_trip| Ack {
            now,
            round_trip: Some(round_trip),
            smoothed_round_trip: round_trip,
            outstanding: seq..seq * 1000,
            ..Ack::default()
        };
        assert!(!hystart.finds_path_full(&ack(1, Time::ZERO, Time::from_millis(40)), 10.0));
        let later = |n: u64| ack(1001 + n, Time::from_micros(40_000 + n * gap), Time::from_millis(millis));
        (0..100).find(|&n| hystart.finds_path_full(&later(n), 20.0))
    }

    #[test]
    fn slow_start_ends_on_a_train_of_half_a_round_trip_or_on_a_longer_round_trip() {
        assert_eq!(exit(100, 40), None);
        assert_eq!(exit(1000, 40), Some(21));
        assert_eq!(exit(2001, 45), None);
        assert_eq!(exit(2001, 46), Some(8));
    }
}

//! A token bucket for one sender.
//!
//! The kernel's own pacing sends the first ten segments unpaced, never makes up for a late timer, and takes seconds to
//! recover from a tiny rate. Metering the writes has none of these faults.

use std::time::{Duration, Instant};

use super::Limit;

/// A write carries at least this long at the cap, to keep wake-ups few.
const SHORTEST_TURN_S: f64 = 0.001;
/// A write waits for a full packet, unless that would take longer than this.
const LONGEST_TURN_S: f64 = 0.005;
/// How much lateness is made up for.
const CATCH_UP_S: f64 = 0.01;

#[derive(Debug, PartialEq)]
pub enum Turn {
    Send(u64),
    Wait(Duration),
}

pub struct Allowance {
    segment: u64,
    packet: u64,
    limit: Limit,
    credit: f64,
    counted: Instant,
}

impl Allowance {
    /// Starts paused. `segment` and `packet` are payload sizes.
    pub fn new(segment: u64, packet: u64, now: Instant) -> Self {
        Self { segment, packet, limit: Limit::Cap(0.0), credit: 0.0, counted: now }
    }

    /// Credit survives a change, so a flow that is steered often loses nothing by it.
    pub fn set(&mut self, limit: Limit, now: Instant) {
        self.earn(now);
        self.limit = limit;
    }

    fn portion(&self, rate: f64) -> u64 {
        let bytes = (rate * LONGEST_TURN_S).min(self.packet as f64).max(rate * SHORTEST_TURN_S) as u64;
        (bytes / self.segment).max(1) * self.segment
    }

    fn earn(&mut self, now: Instant) {
        if let Limit::Cap(rate) = self.limit {
            let earned = self.credit + rate * (now - self.counted).as_secs_f64();
            self.credit = earned.min(self.portion(rate) as f64 + rate * CATCH_UP_S).max(self.credit);
        }
        self.counted = now;
    }

    /// What a sender with `left` bytes to go may do. It sends whole segments, but for the last.
    pub fn turn(&mut self, left: u64, now: Instant) -> Turn {
        const IDLE: Duration = Duration::from_secs(3600);
        self.earn(now);
        let Limit::Cap(rate) = self.limit else { return Turn::Send(left) };
        let (wanted, credit) = (self.portion(rate).min(left), self.credit as u64);
        if rate <= 0.0 {
            Turn::Wait(IDLE)
        } else if credit < wanted {
            Turn::Wait(Duration::from_secs_f64(((wanted as f64 - self.credit) / rate).min(IDLE.as_secs_f64())))
        } else {
            Turn::Send(if credit >= left { left } else { credit / self.segment * self.segment })
        }
    }

    pub fn spend(&mut self, bytes: u64) {
        self.credit = (self.credit - bytes as f64).max(0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is sent in a second by a sender that looks every `step`, and is steered each time.
    fn sent_in_a_second(rate: f64, step: Duration) -> f64 {
        let start = Instant::now();
        let mut allowance = Allowance::new(1000, 4000, start);
        let mut sent = 0;
        for now in (0..).map(|n| step * n).take_while(|time| time.as_secs_f64() <= 1.0).map(|time| start + time) {
            allowance.set(Limit::Cap(rate), now);
            if let Turn::Send(bytes) = allowance.turn(u64::MAX, now) {
                allowance.spend(bytes);
                sent += bytes;
            }
        }
        sent as f64
    }

    #[test]
    fn a_cap_is_met_however_often_it_is_set_and_however_late_the_timer() {
        for rate in [2e5, 1e7, 1e9] {
            for step in [100, 1000, 8000].map(Duration::from_micros) {
                let share = sent_in_a_second(rate, step) / rate;
                assert!((0.99..=1.0).contains(&share), "{share} of {rate} at {step:?}");
            }
        }
    }

    #[test]
    fn a_pause_sends_nothing_and_a_tiny_cap_is_lifted_at_once() {
        assert_eq!(sent_in_a_second(0.0, Duration::from_millis(1)), 0.0);
        let now = Instant::now();
        let mut allowance = Allowance::new(1000, 4000, now);
        allowance.set(Limit::Cap(1e-300), now);
        assert!(matches!(allowance.turn(5000, now), Turn::Wait(_)));
        allowance.set(Limit::Unlimited, now);
        assert_eq!(allowance.turn(5000, now), Turn::Send(5000));
    }
}

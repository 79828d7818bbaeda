//! What a host remembers of its own bottlenecks, and so expects of the present one.

use std::collections::VecDeque;

use crate::model::Time;

const MOST_REMEMBERED: usize = 16;

#[derive(Default)]
pub struct Episodes {
    /// The start of the present one.
    since: Option<Time>,
    lengths: VecDeque<Time>,
    /// The length of all that have ended.
    total: Time,
}

impl Episodes {
    pub fn observe(&mut self, now: Time, is_bottleneck: bool) {
        if is_bottleneck {
            self.since.get_or_insert(now);
        } else if let Some(since) = self.since.take() {
            self.total += now - since;
            self.lengths.push_front(now - since);
            self.lengths.truncate(MOST_REMEMBERED);
        }
    }

    /// The share of its time before the present bottleneck that the host had one.
    pub fn usual_share(&self, now: Time) -> f64 {
        if self.total == Time::ZERO { 0.0 } else { self.total.secs() / self.since.unwrap_or(now).secs() }
    }

    /// How many of the next `seconds` the present bottleneck is expected to last. It is as likely to be like any of the
    /// earlier ones that got as old, as to outlast them all.
    pub fn expected_within(&self, now: Time, seconds: f64) -> f64 {
        let age = self.since.map_or(Time::ZERO, |since| now - since);
        let older = self.lengths.iter().filter(|&&length| length > age);
        (seconds + older.clone().map(|&length| (length - age).secs().min(seconds)).sum::<f64>())
            / (1 + older.count()) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bottleneck_is_expected_to_end_as_earlier_ones_did_until_it_outlasts_them() {
        let mut episodes = Episodes::default();
        assert_eq!(episodes.expected_within(Time::ZERO, 20.0), 20.0);
        (0..=30).for_each(|second| episodes.observe(Time::from_secs(second), second % 10 < 5));
        assert_eq!([31, 36].map(|now| episodes.expected_within(Time::from_secs(now), 20.0)), [8.0, 20.0]);
        assert_eq!(episodes.usual_share(Time::from_secs(31)), 0.5);
    }
}

//! How severe a load is, and how well bottlenecks were foreseen.

use serde::Serialize;

use crate::model::text::percent;

/// The severity from which a resource is a bottleneck.
const BOTTLENECK: u8 = 3;

/// Which of `levels` equal ranges of 0…1 holds `share`. A share that rounding left just below a bound is above it.
pub fn level(share: f64, levels: usize) -> usize {
    ((share * levels as f64 + 1e-9) as usize).min(levels - 1)
}

/// From 0 to 4, a step for each 20%.
pub fn severity(share: f64) -> u8 {
    level(share, 5) as u8
}

pub fn is_bottleneck(share: f64) -> bool {
    severity(share) >= BOTTLENECK
}

/// The severities as digits, such as `4201`.
pub fn digits(shares: &[f64]) -> String {
    shares.iter().map(|&share| char::from(b'0' + severity(share))).collect()
}

/// Counts of forecasts against what came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    forecasts: u64,
    alarms: u64,
    bottlenecks: u64,
    hits: u64,
    onsets: u64,
    onsets_foreseen: u64,
}

/// A share is `None` when there was nothing to count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub onset_recall: Option<f64>,
    pub forecasts: u64,
    pub alarms: u64,
    pub bottlenecks: u64,
    pub onsets: u64,
}

impl Tally {
    /// Counts a `forecast` that was made when the load was `then`, of a step at which it was `actual`.
    pub fn count(&mut self, then: f64, forecast: f64, actual: f64) {
        let (alarm, came) = (is_bottleneck(forecast), is_bottleneck(actual));
        let onset = came && !is_bottleneck(then);
        self.forecasts += 1;
        self.alarms += u64::from(alarm);
        self.bottlenecks += u64::from(came);
        self.hits += u64::from(alarm && came);
        self.onsets += u64::from(onset);
        self.onsets_foreseen += u64::from(alarm && onset);
    }

    pub fn add(&mut self, other: &Self) {
        self.forecasts += other.forecasts;
        self.alarms += other.alarms;
        self.bottlenecks += other.bottlenecks;
        self.hits += other.hits;
        self.onsets += other.onsets;
        self.onsets_foreseen += other.onsets_foreseen;
    }

    pub fn score(&self) -> Score {
        let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        let Self { forecasts, alarms, bottlenecks, hits, onsets, onsets_foreseen } = *self;
        let (precision, recall) = (share(hits, alarms), share(hits, bottlenecks));
        Score {
            precision,
            recall,
            onset_recall: share(onsets_foreseen, onsets),
            forecasts,
            alarms,
            bottlenecks,
            onsets,
        }
    }
}

impl Score {
    /// Precision, recall and onset recall, for people.
    pub fn percentages(&self) -> [String; 3] {
        [self.precision, self.recall, self.onset_recall].map(percent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_severity_starts_at_its_bound() {
        assert_eq!(digits(&[1.0, 0.4, -0.1, 0.399, 60.0 / 100.0, 0.599, 7.0]), "4201324");
    }

    #[test]
    fn an_onset_is_a_bottleneck_that_had_not_begun() {
        let mut tally = Tally::default();
        for (then, forecast, actual) in
            [(0.1, 0.7, 0.7), (0.1, 0.1, 0.7), (0.7, 0.7, 0.7), (0.7, 0.7, 0.1), (0.1, 0.9, 0.1)]
        {
            tally.count(then, forecast, actual);
        }
        assert_eq!(tally.score().percentages(), ["50.0%", "66.7%", "50.0%"]);
        assert_eq!(Tally::default().score().precision, None);
    }
}

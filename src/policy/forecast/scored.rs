//! A forecaster whose forecasts are checked against what comes.

use std::collections::VecDeque;

use serde::Serialize;

use super::Forecaster;
use crate::infer::severity::{Score, Tally};
use crate::model::Result;
use crate::model::settings::require;

const MAX_HORIZON: usize = 1000;

pub fn check_horizon(horizon: usize, key: &str) -> Result<()> {
    require((1..=MAX_HORIZON).contains(&horizon), key, format_args!("must be from 1 to {MAX_HORIZON} steps"))
}

/// How a forecaster did, and how the last value would have done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scores {
    model: Tally,
    last: Tally,
}

impl Scores {
    pub fn add(&mut self, other: &Self) {
        self.model.add(&other.model);
        self.last.add(&other.last);
    }

    pub fn model(&self) -> Score {
        self.model.score()
    }

    pub fn last(&self) -> Score {
        self.last.score()
    }
}

impl Serialize for Scores {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Both {
            #[serde(flatten)]
            model: Score,
            last: Score,
        }
        Both { model: self.model(), last: self.last() }.serialize(serializer)
    }
}

pub struct Scored {
    pub forecaster: Box<dyn Forecaster>,
    pub scores: Scores,
    horizon: usize,
    /// For each metric of each forecast that is not yet due, its value then and what was forecast.
    pending: VecDeque<(f64, f64)>,
}

impl Scored {
    pub fn new(forecaster: Box<dyn Forecaster>, horizon: usize) -> Self {
        Self { forecaster, scores: Scores::default(), horizon, pending: VecDeque::new() }
    }

    /// Scores the forecast that is due, learns from `metrics`, and puts the next forecast in `forecast`.
    pub fn step(&mut self, metrics: &[f64], forecast: &mut [f64]) {
        if self.pending.len() == self.horizon * metrics.len() {
            for ((then, forecast), &actual) in self.pending.drain(..metrics.len()).zip(metrics) {
                self.scores.model.count(then, forecast, actual);
                self.scores.last.count(then, then, actual);
            }
        }
        self.forecaster.observe(metrics);
        self.forecast(metrics, self.horizon, forecast);
        self.pending.extend(metrics.iter().copied().zip(forecast.iter().copied()));
    }

    /// The forecast `steps` steps after the last `metrics`, as shares whatever the forecaster says.
    pub fn forecast(&self, metrics: &[f64], steps: usize, into: &mut [f64]) {
        into.copy_from_slice(metrics);
        self.forecaster.forecast(steps, into);
        for (forecast, &last) in into.iter_mut().zip(metrics) {
            *forecast = if forecast.is_nan() { last } else { forecast.clamp(0.0, 1.0) };
        }
    }

    /// Steps are missing here, so no forecast made so far can be scored.
    pub fn gap(&mut self) {
        self.pending.clear();
    }
}

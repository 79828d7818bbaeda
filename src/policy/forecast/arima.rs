//! `arima`: a model of each metric, chosen and fitted again from time to time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Forecaster, Model, Models, check_window};
use crate::infer::arima::{self, Arima};
use crate::infer::linear::dot;
use crate::model::Result;
use crate::model::settings::require;

/// The fewest steps between fits that the errors call for.
const SOONEST_REFIT: usize = 10;
/// Errors smaller than this never call for a fit.
const NEGLIGIBLE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Arima")]
pub struct Settings {
    /// A fit uses this many of the latest steps, from 20 to 100,000.
    window: usize,
    /// The model is fitted again after at most this many steps.
    refit: usize,
    /// An autoregression has at most this many lags, so no longer cycle can be learned.
    max_lag: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { window: 1000, refit: 100, max_lag: 64 }
    }
}

impl Settings {
    pub fn build(self) -> Result<Box<dyn Forecaster>> {
        check_window(self.window)?;
        require(self.refit >= 1, "refit", "must be at least 1")?;
        require((1..=1000).contains(&self.max_lag), "max_lag", "must be from 1 to 1000")?;
        let (series, errors) = (Vec::new(), Vec::new());
        Models::boxed(Online { settings: self, model: Arima::RANDOM_WALK, series, errors, spread: 0.0, age: 0 }, false)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Online {
    settings: Settings,
    model: Arima,
    series: Vec<f64>,
    errors: Vec<f64>,
    /// The root mean square of the errors at the last fit.
    spread: f64,
    /// The steps since then.
    age: usize,
}

impl Online {
    /// A short history doubles soon, and two wild errors in a row mean that the series has changed its ways.
    fn is_stale(&self) -> bool {
        let is_wild = |error: &f64| error.abs() > NEGLIGIBLE.max(4.0 * self.spread);
        let outgrown = 2 * self.age >= self.series.len() || self.errors.iter().rev().take(2).all(is_wild);
        self.age >= self.settings.refit || (self.age >= SOONEST_REFIT && outgrown)
    }

    fn fit(&mut self) {
        self.series.drain(..self.series.len().saturating_sub(self.settings.window));
        self.model = arima::select(&self.series, self.settings.max_lag);
        self.errors = self.model.errors(&self.series);
        self.spread = (dot(&self.errors, &self.errors) / self.errors.len().max(1) as f64).sqrt();
        self.age = 0;
    }
}

impl Model for Online {
    fn observe(&mut self, metrics: &[f64]) {
        if !self.series.is_empty() {
            self.errors.push(metrics[0] - self.model.forecast(&self.series, &self.errors, 1));
        }
        self.series.push(metrics[0]);
        self.age += 1;
        if self.is_stale() {
            self.fit();
        }
    }

    fn forecast(&self, steps: usize, into: &mut [f64]) {
        into[0] = self.model.forecast(&self.series, &self.errors, steps).clamp(0.0, 1.0);
    }
}

//! Forecasters say what a host's load will be.

mod arima;
mod hmm;
mod scored;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use scored::{Scored, Scores, check_horizon};

use super::{NoSettings, Registry, Slot};
use crate::model::settings::require;
use crate::model::{Error, Result};

/// The forecaster that the others are measured against.
pub const LAST: &str = "last";

/// Learns from the metrics of one host as they come. Each is a share, from 0 to 1.
///
/// In a run the metrics are those of [`Resource`](super::Resource), in its order. `rackem forecast` gives one.
pub trait Forecaster {
    /// Takes the next step. Every step has the same metrics in the same order.
    fn observe(&mut self, metrics: &[f64]);

    /// Puts in `into` the metrics `steps` steps after the last that was observed, of which there is at least one.
    ///
    /// A forecast is cut to the range from 0 to 1, and NaN stands for no change.
    fn forecast(&self, steps: usize, into: &mut [f64]);

    /// Whether it fits a model, and so may do better than the last value.
    fn learns(&self) -> bool {
        true
    }

    /// What it has learned, for `rackem forecast --save`.
    fn save(&self) -> Result<Value> {
        Err(Error::input("this forecaster cannot save what it has learned"))
    }

    /// Carries on from what [`Forecaster::save`] returned, settings included.
    fn restore(&mut self, _state: Value) -> Result<()> {
        Err(Error::input("this forecaster cannot carry on from a saved state"))
    }
}

impl Slot for dyn Forecaster {
    const KEY: &str = "forecaster";
    const ROLE: &str = "forecaster of bottlenecks";
}

/// A model of one metric, or of several together.
trait Model: Clone + Serialize + DeserializeOwned + 'static {
    const LEARNS: bool = true;

    fn observe(&mut self, metrics: &[f64]);
    fn forecast(&self, steps: usize, into: &mut [f64]);
}

/// A copy of a model for each metric, or one for them all.
#[derive(Serialize, Deserialize)]
struct Models<M> {
    untrained: M,
    joint: bool,
    models: Vec<M>,
}

impl<M: Model> Models<M> {
    fn boxed(untrained: M, joint: bool) -> Result<Box<dyn Forecaster>> {
        Ok(Box::new(Self { untrained, joint, models: Vec::new() }))
    }

    fn width(&self, metrics: usize) -> usize {
        if self.joint { metrics } else { 1 }
    }
}

impl<M: Model> Forecaster for Models<M> {
    fn observe(&mut self, metrics: &[f64]) {
        let groups = metrics.chunks(self.width(metrics.len()));
        self.models.resize_with(groups.len(), || self.untrained.clone());
        self.models.iter_mut().zip(groups).for_each(|(model, group)| model.observe(group));
    }

    fn forecast(&self, steps: usize, into: &mut [f64]) {
        let groups = into.chunks_mut(self.width(into.len()));
        self.models.iter().zip(groups).for_each(|(model, group)| model.forecast(steps, group));
    }

    fn learns(&self) -> bool {
        M::LEARNS
    }

    fn save(&self) -> Result<Value> {
        serde_json::to_value(self).map_err(Error::failed)
    }

    fn restore(&mut self, state: Value) -> Result<()> {
        *self = serde_json::from_value(state).map_err(Error::input)?;
        Ok(())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Last(f64);

impl Model for Last {
    const LEARNS: bool = false;

    fn observe(&mut self, metrics: &[f64]) {
        self.0 = metrics[0];
    }

    fn forecast(&self, _: usize, into: &mut [f64]) {
        into[0] = self.0;
    }
}

fn check_window(window: usize) -> Result<()> {
    require((20..=100_000).contains(&window), "window", "must be from 20 to 100000 steps")
}

pub fn register(registry: &mut Registry) {
    registry.add(LAST, "the last value", |_: NoSettings, _| Models::boxed(Last::default(), false));
    registry.add("arima", "an ARIMA model of each metric", |settings: arima::Settings, _| settings.build());
    registry.add("hmm", "a hidden Markov model, refitted by Baum-Welch", |settings: hmm::Settings, _| settings.build());
    registry.add("sliding-hmm", "a hidden Markov model, updated at every step", |settings: hmm::SlidingSettings, _| {
        settings.build()
    });
}

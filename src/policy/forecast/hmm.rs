//! `hmm` and `sliding-hmm`: loads as symbols, and a forecast as the median of the symbols to come.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Forecaster, Model, Models, check_window};
use crate::infer::hmm::{Hmm, Sliding};
use crate::infer::severity::level;
use crate::model::Result;
use crate::model::settings::require;

/// The rounds of Baum-Welch in each fit of `hmm`.
const ROUNDS: usize = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Hmm")]
pub struct Settings {
    /// The model learns from this many of the latest steps, from 20 to 100,000.
    window: usize,
    /// The model is fitted again after this many steps.
    refit: usize,
    /// A load is rounded to one of this many levels, and there are as many hidden states. It must be a multiple of 5,
    /// up to 40.
    levels: usize,
}

impl Default for Settings {
    fn default() -> Self {
        let SlidingSettings { window, levels, .. } = SlidingSettings::default();
        Self { window, refit: 100, levels }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "SlidingHmm")]
pub struct SlidingSettings {
    /// The model learns from this many of the latest steps, from 20 to 100,000.
    window: usize,
    /// A load is rounded to one of this many levels, and each resource has as many hidden states. It must be a multiple
    /// of 5, up to 40.
    levels: usize,
    /// If true, one model observes all four resources of a host, so that one resource can foretell another.
    joint: bool,
}

impl Default for SlidingSettings {
    fn default() -> Self {
        Self { window: 1000, levels: 20, joint: false }
    }
}

fn check(window: usize, levels: usize) -> Result<()> {
    check_window(window)?;
    require((5..=40).contains(&levels) && levels.is_multiple_of(5), "levels", "must be a multiple of 5, from 5 to 40")
}

impl Settings {
    pub fn build(self) -> Result<Box<dyn Forecaster>> {
        check(self.window, self.levels)?;
        require(self.refit >= 1, "refit", "must be at least 1")?;
        let model = prior(self.levels, 1).normalized();
        Models::boxed(Refitted { settings: self, model, steps: VecDeque::new(), belief: Vec::new(), age: 0 }, false)
    }
}

impl SlidingSettings {
    pub fn build(self) -> Result<Box<dyn Forecaster>> {
        check(self.window, self.levels)?;
        Models::boxed(Windowed { settings: self, sliding: None }, self.joint)
    }
}

/// Counts that make an untrained model forecast the last value, and that a few observations outweigh.
///
/// Each state stands for one level of one channel, which it says is the highest. Leaving a state is unlikely, but far
/// likelier than a distant symbol, so that a jump in the load is seen at once.
fn prior(levels: usize, channels: usize) -> Hmm {
    let states = levels * channels;
    let near = |a: usize, b: usize, fall: f64, floor: f64| fall.powi(a.abs_diff(b) as i32) + floor;
    let transition = (0..states * states).map(|cell| 0.5 * near(cell / states, cell % states, 0.3, 0.002));
    let emission = (0..states * channels * levels).map(|cell| {
        let (state, channel, symbol) = (cell / (channels * levels), cell / levels % channels, cell % levels);
        let (own_channel, own_level) = (state / levels, state % levels);
        if channel == own_channel {
            4.0 * near(own_level, symbol, 0.05, 1e-9)
        } else {
            0.2 * near(own_level, symbol.max(own_level), 0.05, 1e-9)
        }
    });
    Hmm {
        states,
        channels,
        symbols: levels,
        start: vec![1.0; states],
        transition: transition.collect(),
        emission: emission.collect(),
    }
}

fn symbols(metrics: &[f64], levels: usize) -> Vec<u8> {
    metrics.iter().map(|&share| level(share, levels) as u8).collect()
}

/// The median is a bottleneck just when a bottleneck is likelier than not.
fn medians(model: &Hmm, belief: &[f64], steps: usize, into: &mut [f64]) {
    for (median, chances) in into.iter_mut().zip(model.predict(belief, steps).chunks(model.symbols)) {
        let mut so_far = 0.0;
        let below = chances.iter().take_while(|&chance| {
            so_far += chance;
            so_far < 0.5
        });
        *median = (below.count() as f64 + 0.5) / model.symbols as f64;
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Refitted {
    settings: Settings,
    model: Hmm,
    steps: VecDeque<u8>,
    belief: Vec<f64>,
    /// The steps since the last fit.
    age: usize,
}

impl Model for Refitted {
    fn observe(&mut self, metrics: &[f64]) {
        let step = symbols(metrics, self.settings.levels);
        (self.belief, _) = self.model.filter(&self.belief, &step);
        self.steps.extend(step);
        self.age += 1;
        if self.age >= self.settings.refit {
            self.steps.drain(..self.steps.len().saturating_sub(self.settings.window));
            let (prior, steps) = (prior(self.settings.levels, 1), self.steps.make_contiguous());
            (0..ROUNDS).for_each(|_| self.model = self.model.reestimate(steps, &prior));
            (self.belief, self.age) = (self.model.forward(steps).0.pop().unwrap_or_default(), 0);
        }
    }

    fn forecast(&self, steps: usize, into: &mut [f64]) {
        medians(&self.model, &self.belief, steps, into);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Windowed {
    settings: SlidingSettings,
    /// It is made at the first step, which says how many metrics there are.
    sliding: Option<Sliding>,
}

impl Model for Windowed {
    fn observe(&mut self, metrics: &[f64]) {
        let SlidingSettings { window, levels, .. } = self.settings;
        let sliding = self.sliding.get_or_insert_with(|| Sliding::new(prior(levels, metrics.len()), window));
        sliding.observe(symbols(metrics, levels));
    }

    fn forecast(&self, steps: usize, into: &mut [f64]) {
        self.sliding.iter().for_each(|sliding| medians(sliding.model(), sliding.belief(), steps, into));
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::random;
    use crate::policy::forecast::Scored;

    /// The first metric jumps at random, and the second follows a step later: half the onsets can be foreseen.
    fn onset_recall(joint: bool) -> f64 {
        let mut scored = Scored::new(SlidingSettings { levels: 5, joint, window: 1000 }.build().unwrap(), 1);
        let (mut random, mut leader) = (random::stream(1, "jumps"), 0.1);
        for _ in 0..2000 {
            let follower = std::mem::replace(&mut leader, if random.random_bool(0.05) { 0.9 } else { 0.1 });
            scored.step(&[leader, follower], &mut [0.0; 2]);
        }
        scored.scores.model().onset_recall.unwrap()
    }

    #[test]
    fn a_joint_model_learns_that_one_metric_foretells_another() {
        let [joint, apart] = [true, false].map(onset_recall);
        assert!(joint > 0.4 && apart < 0.05, "{joint} {apart}");
    }
}

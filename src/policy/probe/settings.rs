//! The keys of `[policy]` that steer a tenant's controller.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::settings::{require, require_share};
use crate::model::{Bytes, Result, Time};

/// What a tenant takes the links' capacities to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Capacity {
    /// What its probes and its own traffic show.
    #[default]
    Inferred,
    /// What the topology says.
    Nominal,
    /// The truth, which no real tenant has.
    Oracle,
}

/// How a tenant measures.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeSettings {
    /// Probes a minute in the whole datacenter; a tenant sends its share of the slots of these.
    pub rate: f64,
    /// How long a probe floods its path.
    pub length: Time,
    /// How often the application's throughput and bytes left are sampled.
    pub interval: Time,
    /// The weight of the past in the filtered throughput.
    pub smoothing: f64,
    /// After a probe that is far faster than expected, probe the neighbouring racks next.
    pub follow_up: bool,
    /// A probe floods its path in both directions at once.
    pub both_ways: bool,
}

impl Default for ProbeSettings {
    fn default() -> Self {
        let (length, interval) = (Time::from_secs(1), Time::from_secs(10));
        Self { rate: 16_500.0, length, interval, smoothing: 0.5, follow_up: true, both_ways: true }
    }
}

impl ProbeSettings {
    pub fn validate(&self) -> Result<()> {
        require((0.0..=1e7).contains(&self.rate), "rate", "must be from 0 to 10000000 probes a minute")?;
        require_period(self.length, "length")?;
        require_period(self.interval, "interval")?;
        require((0.0..1.0).contains(&self.smoothing), "smoothing", "must be at least 0 and below 1")
    }
}

/// How a tenant infers the links' shares.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InferSettings {
    /// How often new measurements are taken in.
    pub round: Time,
    /// The c of Beta(cR, c(1 − R)): the larger, the less a share drifts in a round.
    pub concentration: f64,
    /// The chance in each round that a share starts afresh anywhere.
    pub jump: f64,
    /// The standard deviation of a measurement, as a share of it.
    pub noise: f64,
    /// Metropolis-Hastings steps in a round for each link that was measured.
    pub sweeps: u32,
}

impl Default for InferSettings {
    fn default() -> Self {
        Self { round: Time::from_secs(2), concentration: 2000.0, jump: 0.005, noise: 0.05, sweeps: 800 }
    }
}

impl InferSettings {
    pub fn validate(&self) -> Result<()> {
        require_period(self.round, "round")?;
        require((1.0..=1e9).contains(&self.concentration), "concentration", "must be from 1 to 1e9")?;
        require((1e-9..=1.0).contains(&self.jump), "jump", "must be from 1e-9 to 1")?;
        require((0.001..=1.0).contains(&self.noise), "noise", "must be from 0.001 to 1")?;
        require((10..=1_000_000).contains(&self.sweeps), "sweeps", "must be from 10 to 1000000")
    }
}

/// When VMs and containers move, and what that costs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MigrationSettings {
    /// The share by which the cost must fall, the move's own cost included.
    pub min_gain: f64,
    /// A move must also gain that much for the stage as a whole, so that VMs do not chase its last bytes around.
    pub settle: bool,
    /// How long a VM stands still, or a container takes to start, once its state has arrived.
    pub pause: Time,
    /// What is sent from the old host of a VM or a container to its new one.
    pub state: Bytes,
    /// The time from reading which slots are free to claiming them, in which another tenant may be first.
    pub claim_delay: Time,
    /// A move that fails is planned again after a random time up to this.
    pub backoff: Time,
    /// The most moves of containers in one plan.
    pub max_moves: usize,
}

impl Default for MigrationSettings {
    fn default() -> Self {
        Self {
            min_gain: 0.05,
            settle: true,
            pause: Time::from_secs(1),
            state: Bytes::ZERO,
            claim_delay: Time::from_millis(100),
            backoff: Time::from_secs(5),
            max_moves: 10,
        }
    }
}

impl MigrationSettings {
    pub fn validate(&self) -> Result<()> {
        require_share(self.min_gain, "min_gain")?;
        require_period(self.backoff, "backoff")
    }
}

/// Anything that repeats faster would keep a run from getting anywhere.
fn require_period(period: Time, key: &str) -> Result<()> {
    require(period >= Time::from_millis(1), key, "must be at least 1ms")
}

//! The keys of `[policy]` that steer a tenant's controller.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::settings::{require, require_share};
use crate::model::{Bytes, Result, Time};

/// What a tenant takes the links' capacities to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Capacity {
    /// It infers them from its probes and its own traffic.
    #[default]
    Inferred,
    /// It takes the topology's rates.
    Nominal,
    /// It sees the truth, which no real tenant can.
    Oracle,
}

/// These keys set how a tenant of VMs measures the network.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeSettings {
    /// The whole datacenter sends this many probes a minute. A tenant sends its running VMs' share of all slots, at
    /// random times.
    pub rate: f64,
    /// A probe floods its path for this long. The first quarter is not measured.
    pub length: Time,
    /// The application's throughput and remaining bytes are sampled this often.
    pub interval: Time,
    /// The past has this weight in the smoothed throughput of a pair of VMs or of services.
    pub smoothing: f64,
    /// If true, a probe that finds 1.5 times what was expected is followed by probes to up to eight neighbouring racks.
    /// This is not in the paper.
    pub follow_up: bool,
    /// If true, a probe floods its path in both directions at once.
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

/// These keys set how the available share R of each link is inferred from measurements.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InferSettings {
    /// New measurements are taken in this often. A sample of the application also ends a round.
    pub round: Time,
    /// Between rounds R is drawn from Beta(cR, c(1 − R)), and this is c. A larger value means less drift.
    pub concentration: f64,
    /// In each round R starts afresh with this chance, anywhere from 0 to 1. Drift alone cannot follow a sudden fall.
    pub jump: f64,
    /// A measurement has this standard deviation, as a share of its value.
    pub noise: f64,
    /// Each round takes this many Metropolis-Hastings steps for each link that was measured.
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

/// These keys set when VMs and containers move, and what a move costs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MigrationSettings {
    /// A move must lower the cost by this share, counting the time that moved VMs stand still.
    pub min_gain: f64,
    /// If true, a move must gain as much over the whole stage, bytes already sent included. If false, VMs may keep
    /// changing partners, which can finish sooner but takes many moves.
    pub settle: bool,
    /// Once its state has arrived, a VM stands still for this long, and a container takes this long to start.
    pub pause: Time,
    /// A VM or a container sends this much from its old host to its new one, as a real flow.
    pub state: Bytes,
    /// This much time passes between reading which slots are free and claiming them. Another tenant may claim them
    /// first.
    pub claim_delay: Time,
    /// After a failed move, the controller waits a random time up to this and plans again.
    pub backoff: Time,
    /// One plan moves at most this many containers.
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

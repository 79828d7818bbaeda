//! The keys of `[policy.monitor]`: how stale and how wrong the reports are that policies decide by.

use rand::RngExt;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::random::Stream;
use crate::model::settings::{require, require_share};
use crate::model::{Result, Time};

/// Monitors report the hosts' load to the dispatcher, and the services' traffic to the placer of containers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MonitorSettings {
    /// Reports are sent this often.
    pub interval: Time,
    /// A report takes this long to arrive. Until the first one has arrived, every host seems idle.
    pub delay: Time,
    /// Reports have errors with this standard deviation, as a share of a host's resource or of a pair's traffic.
    pub noise: f64,
}

impl Default for MonitorSettings {
    fn default() -> Self {
        Self { interval: Time::from_secs(1), delay: Time::ZERO, noise: 0.0 }
    }
}

impl MonitorSettings {
    pub fn validate(&self) -> Result<()> {
        require(self.interval >= Time::from_millis(10), "interval", "must be at least 10ms")?;
        require(self.delay <= self.interval * 1000.0, "delay", "must be at most 1000 times `interval`")?;
        require_share(self.noise, "noise")
    }

    /// The error of one value in a report.
    pub fn error(&self, random: &mut Stream) -> f64 {
        if self.noise > 0.0 { self.noise * random.sample::<f64, _>(StandardNormal) } else { 0.0 }
    }
}

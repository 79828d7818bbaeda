//! `summary.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::fabric::{Fidelity, PacketCounts};
use crate::model::Mode;

/// The outcome of a run. Fields are named as in `summary.json`, with times in seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the result files' format.
    pub format: u32,
    /// The version of rackem that wrote them.
    pub version: String,
    /// How the bytes were moved.
    pub mode: Mode,
    /// What the random choices followed.
    pub seed: u64,
    /// False if the run was interrupted, or a program failed.
    pub complete: bool,
    /// What this mode approximated or left out.
    pub approximations: Vec<String>,
    /// The time in the scenario at the end.
    pub elapsed_s: f64,
    /// The real time that the run took.
    pub wall_s: f64,
    /// Transfers, without cross traffic.
    pub flows: Times,
    /// Coflows. A flow that belongs to none is one by itself.
    pub coflows: CoflowTimes,
    /// Jobs. A coflow that belongs to none is one by itself.
    pub jobs: Times,
    /// Finished flows by size.
    pub slowdown: Vec<SizeClass>,
    /// The link whose mean utilization was highest, and that utilization.
    pub busiest_link: Option<String>,
    /// See `busiest_link`.
    pub busiest_utilization: Option<f64>,
    /// In packet mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packets: Option<PacketCounts>,
    /// In the testbed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
    /// In the testbed: how many times slower than the scenario the run went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dilation: Option<f64>,
    /// Each workload by itself.
    pub workloads: BTreeMap<String, WorkloadSummary>,
    /// What only some runs report, such as `energy`.
    #[serde(flatten)]
    pub sections: Map<String, Value>,
    /// The sections in words.
    #[serde(skip)]
    pub(crate) section_texts: Vec<String>,
}

impl Summary {
    pub(crate) const FORMAT: u32 = 1;
}

/// One workload's part of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WorkloadSummary {
    /// Its transfers.
    pub flows: Times,
    /// Its coflows.
    pub coflows: CoflowTimes,
    /// Its jobs.
    pub jobs: Times,
    /// What only some kinds of workload report.
    #[serde(flatten)]
    pub sections: Map<String, Value>,
}

/// Completion times. Each statistic is over those that finished, and `None` if none did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Times {
    /// How many there were.
    pub count: u64,
    /// How many finished.
    pub finished: u64,
    /// The mean; of coflows, by weight.
    pub mean_s: Option<f64>,
    /// The median.
    pub p50_s: Option<f64>,
    /// The 95th percentile.
    pub p95_s: Option<f64>,
    /// The 99th percentile.
    pub p99_s: Option<f64>,
    /// The longest.
    pub max_s: Option<f64>,
}

/// Coflows' completion times, beside what they would be alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CoflowTimes {
    /// Their completion times.
    #[serde(flatten)]
    pub times: Times,
    /// The mean of each finished coflow's time alone on the network.
    pub bound_mean_s: Option<f64>,
    /// Finished coflows as `short_narrow`, `long_narrow`, `short_wide` and `long_wide`.
    pub by_shape: BTreeMap<String, CoflowClass>,
}

/// The finished coflows of one shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CoflowClass {
    /// How many.
    pub count: u64,
    /// Their payload in all.
    pub bytes: u64,
    /// Their mean completion time.
    pub mean_s: Option<f64>,
    /// Their mean time alone on the network.
    pub bound_mean_s: Option<f64>,
}

/// The slowdown (completion time over the time alone) of the finished flows in one range of sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SizeClass {
    /// The smallest size in the range.
    pub from_bytes: u64,
    /// The first size beyond it; `None` for the last range.
    pub below_bytes: Option<u64>,
    /// How many flows.
    pub count: u64,
    /// The mean.
    pub mean: f64,
    /// The median.
    pub p50: f64,
    /// The 95th percentile.
    pub p95: f64,
    /// The 99th percentile.
    pub p99: f64,
}

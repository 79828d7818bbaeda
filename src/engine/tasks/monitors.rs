//! What is sampled on every host. Each monitor becomes a column of `severities.csv`.

use crate::workload::jobs::{Resource, Shares};

/// What a monitor may read of one host.
pub struct Observation {
    pub slots: u32,
    /// What everything together uses, the run's own tasks included.
    pub used: Shares,
    pub counts: Counts,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Tasks that hold a slot and do not compute yet.
    pub pending: u32,
    /// These three count from the last sample.
    pub finished: u32,
    pub failed: u32,
    pub retried: u32,
}

pub trait Monitor: Sync {
    fn name(&self) -> &'static str;

    /// From 0 to 1; anything higher is cut to 1.
    fn sample(&self, host: &Observation) -> f64;
}

impl Monitor for Resource {
    fn name(&self) -> &'static str {
        Resource::name(*self)
    }

    fn sample(&self, host: &Observation) -> f64 {
        host.used[*self as usize]
    }
}

/// A number of tasks, as a share of the host's slots.
struct PerSlot(&'static str, fn(&Counts) -> u32);

impl Monitor for PerSlot {
    fn name(&self) -> &'static str {
        self.0
    }

    fn sample(&self, host: &Observation) -> f64 {
        f64::from(self.1(&host.counts)) / f64::from(host.slots)
    }
}

pub static MONITORS: [&dyn Monitor; 8] = [
    &Resource::Network,
    &Resource::Memory,
    &Resource::Disk,
    &Resource::Cpu,
    &PerSlot("pending", |counts| counts.pending),
    &PerSlot("finished", |counts| counts.finished),
    &PerSlot("failed", |counts| counts.failed),
    &PerSlot("retried", |counts| counts.retried),
];

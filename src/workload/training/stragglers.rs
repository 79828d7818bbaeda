//! How much slower than its nominal speed each rank computes in each iteration.

use rand::SeedableRng;

use super::plan::Plan;
use crate::model::Time;
use crate::model::random::{Stream, mix};
use crate::workload::distribution::Sampler;
use crate::workload::graph::Rank;

pub struct Stragglers {
    pub slowdowns: Option<Sampler>,
    pub seed: u64,
}

impl Stragglers {
    /// It follows the rank and the iteration alone, so every policy meets the same.
    pub fn slowdown(&self, iteration: u32, rank: Rank) -> f64 {
        let random = || Stream::seed_from_u64(mix(mix(self.seed, iteration.into()), rank.into()));
        self.slowdowns.as_ref().map_or(1.0, |slowdowns| slowdowns.draw(&mut random()).max(1.0))
    }

    /// How long an iteration would take if sending took no time: that of its slowest pipeline.
    pub fn computing_time(&self, plan: &Plan, iteration: u32) -> Time {
        // The ranks that share a stage of one replica wait for each other at every layer.
        let together = plan.degrees.tensor * plan.degrees.expert;
        let of_replica = |replica: u32| {
            let slowest = |stage: u32| {
                let first = stage * plan.ranks_per_stage() + replica * together;
                (first..first + together).map(|rank| self.slowdown(iteration, rank)).fold(1.0, f64::max)
            };
            let slowdowns: Vec<f64> = (0..plan.degrees.pipeline).map(slowest).collect();
            let nominal = [plan.costs.forward, plan.costs.backward].map(Time::secs);
            plan.pipeline.makespan(|stage, pass| nominal[usize::from(pass.is_backward)] * slowdowns[stage as usize])
        };
        Time::from_secs_f64((0..plan.degrees.data).map(of_replica).fold(0.0, f64::max))
    }
}

//! The `reductions` workload: a batch of coflows that wait at mappers for a reducer to process them.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::index;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Capacity, Input, Job, JobSource, Jobs, MAX_TASKS, Shares, Task, Work, with_slots};
use crate::model::random::Stream;
use crate::model::settings::{require, require_positive};
use crate::model::{Bytes, Error, HostId, Result, Time, limits};
use crate::topology::Selector;
use crate::workload::source::one;
use crate::workload::{Context, Extent};

/// Coflows that all arrive at the start, each to be sent to one reducer and processed there.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Reductions")]
pub struct Settings {
    /// The coflows are dealt in turn to these hosts, and wait there.
    mappers: Selector,
    /// These hosts process the coflows. Each needs `gflops`.
    reducers: Selector,
    /// Each mapper has this many queues.
    #[serde(default = "one::<u32>")]
    queues: u32,
    /// A queue holds this many coflows, or any number if left out. A coflow that finds its mapper full is never sent.
    queue_length: Option<u32>,
    /// The coflows are dealt evenly to this many jobs.
    #[serde(default = "one::<usize>")]
    jobs: usize,
    /// The flows are cut at random into this many coflows.
    coflows: usize,
    /// There are this many flows in all, up to 10 million.
    flows: usize,
    /// Flow sizes are lognormal with σ = 1, and are scaled to exactly this mean.
    mean_flow_size: Bytes,
    /// Each megabyte takes this many GFLOP to process.
    gflop_per_mb: f64,
}

impl JobSource for Settings {
    fn open(&self, context: &mut Context, hosts: &[Capacity]) -> Result<Jobs> {
        self.validate()?;
        let mappers = self.mappers.hosts(context.topology).map_err(|error| error.at_key("mappers"))?;
        let reducers = self.reducers(context, hosts).map_err(|error| error.at_key("reducers"))?;
        let sizes = self.sizes(&mut context.fork());
        let mut cuts = index::sample(&mut context.fork(), self.flows - 1, self.coflows - 1).into_vec();
        cuts.sort_unstable();
        let bounds: Vec<usize> = [0].into_iter().chain(cuts.iter().map(|cut| cut + 1)).chain([self.flows]).collect();

        let room = self.queue_length.map_or(u64::MAX, |length| u64::from(length) * u64::from(self.queues));
        let empty = |job| Job { label: format!("job{job}"), arrival: Time::ZERO, tasks: Vec::new() };
        let mut jobs: Vec<Job> = (0..self.jobs).map(empty).collect();
        for (coflow, bounds) in bounds.windows(2).enumerate() {
            let (mapper, queued) = (mappers[coflow % mappers.len()], ((coflow / mappers.len()) as u64) < room);
            let input = Input::Coflow { mapper, sizes: sizes[bounds[0]..bounds[1]].to_vec(), queued };
            jobs[coflow * self.jobs / self.coflows].tasks.push(self.task(coflow, input, &reducers, hosts));
        }
        let extent = Extent { bytes: self.total_size(), ..Extent::default() };
        Ok(Jobs { stream: Box::new(jobs.into_iter()), extent, failure_rate: 0.0, commands: None })
    }
}

impl Settings {
    fn validate(&self) -> Result<()> {
        require(self.jobs >= 1, "jobs", "must be at least 1")?;
        require(
            self.coflows >= self.jobs,
            "coflows",
            format_args!("must be at least {}, one for each job", self.jobs),
        )?;
        require(
            self.flows >= self.coflows,
            "flows",
            format_args!("must be at least {}, one for each coflow", self.coflows),
        )?;
        limits::check(self.flows as f64, MAX_TASKS, "flows").map_err(|error| error.at_key("flows"))?;
        require(self.queues >= 1, "queues", "must be at least 1")?;
        require(self.queue_length != Some(0), "queue_length", "must be at least 1")?;
        require(self.mean_flow_size > Bytes::ZERO, "mean_flow_size", "must be at least 1B")?;
        let too_much = format_args!("makes more than {:.1} in all", limits::MAX_SIZE);
        require(self.total_size() <= limits::MAX_SIZE.as_f64(), "mean_flow_size", too_much)?;
        require_positive(self.gflop_per_mb, "gflop_per_mb")
    }

    fn total_size(&self) -> f64 {
        self.mean_flow_size.as_f64() * self.flows as f64
    }

    fn reducers(&self, context: &Context, hosts: &[Capacity]) -> Result<Arc<[HostId]>> {
        let reducers = with_slots(self.reducers.hosts(context.topology)?, hosts);
        if let Some(host) = reducers.iter().find(|host| !hosts[host.index()].has_gflops) {
            return Err(Error::input(format!("{} has no `gflops`", context.topology.name(host.node())))
                .with_help("give every reducer `gflops` in a `[hosts.NAME]` table"));
        }
        if reducers.is_empty() {
            return Err(Error::input("the coflows fit nowhere: none of these hosts has a slot"));
        }
        Ok(reducers)
    }

    /// Lognormal sizes of at least a byte. Rounding the running total keeps their mean exact.
    fn sizes(&self, random: &mut Stream) -> Vec<Bytes> {
        let weights: Vec<f64> = (0..self.flows).map(|_| random.sample::<f64, _>(StandardNormal).exp()).collect();
        let (all_weights, spare) = (weights.iter().sum::<f64>(), self.total_size() - self.flows as f64);
        let (mut weight_so_far, mut dealt) = (0.0, 0);
        let size = |weight: &f64| {
            weight_so_far += weight;
            let due = (spare * (weight_so_far / all_weights)).round() as u64;
            Bytes::new(1 + due - std::mem::replace(&mut dealt, due))
        };
        weights.iter().map(size).collect()
    }

    fn task(&self, coflow: usize, input: Input, reducers: &Arc<[HostId]>, hosts: &[Capacity]) -> Task {
        // A coflow keeps one slot's part of the processor busy, and reducers never slow each other.
        let most_slots = reducers.iter().map(|host| hosts[host.index()].slots).max().unwrap_or(1);
        let demand: Shares = [0.0, 0.0, 0.0, 1.0 / f64::from(most_slots)];
        let work = Work::Gflop(input.size().as_f64() / 1e6 * self.gflop_per_mb);
        Task { input, ..Task::new(format!("coflow{coflow}"), work, demand, Some(reducers.clone())) }
    }
}

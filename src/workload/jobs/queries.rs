//! The `queries` workload: analytics jobs of the four shapes in the Lube paper.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::Exp1;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Capacity, Input, Job, JobSource, Jobs, MAX_TASKS, Shares, Task, Work, check_failure_rate, with_slots};
use crate::model::random::Stream;
use crate::model::settings::{require, require_positive};
use crate::model::{Bytes, HostId, Result, Time, limits};
use crate::topology::Selector;
use crate::workload::source::one;
use crate::workload::{Context, Extent};

/// Jobs that arrive at random, scan blocks of data and shuffle them to reducers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Queries")]
pub struct Settings {
    /// This many jobs arrive.
    count: u64,
    /// The jobs bring this many seconds of work for each second of each slot, before any slowing.
    load: f64,
    /// These hosts hold the blocks and run the tasks.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// This many random hosts hold a copy of each block. The default is 3, or every host if there are fewer.
    replicas: Option<usize>,
    /// Each block has this size.
    #[serde(default = "block_size")]
    block_size: Bytes,
    /// Every task's work is multiplied by this.
    #[serde(default = "one::<f64>")]
    work_scale: f64,
    /// An attempt at a task fails with this chance, up to 0.99, and the task is tried again.
    #[serde(default)]
    failure_rate: f64,
    /// The arrivals begin at this time.
    #[serde(default)]
    start: Time,
}

fn block_size() -> Bytes {
    Bytes::new(128_000_000)
}

const BLOCKS: [usize; 3] = [12, 24, 48];

/// A task's seconds of work, and its demand.
type Stage = (f64, Shares);

struct Shape {
    name: &'static str,
    map: Stage,
    /// Shuffled bytes for each byte of input.
    shuffle: f64,
    reducers_per_block: f64,
    reduce: Stage,
}

const SHAPES: [Shape; 4] = [
    Shape {
        name: "scan",
        map: (4.0, [0.0, 0.05, 0.15, 0.08]),
        shuffle: 0.0,
        reducers_per_block: 0.0,
        reduce: (0.0, [0.0; 4]),
    },
    Shape {
        name: "aggregate",
        map: (8.0, [0.0, 0.10, 0.08, 0.125]),
        shuffle: 0.1,
        reducers_per_block: 0.25,
        reduce: (6.0, [0.0, 0.125, 0.05, 0.125]),
    },
    Shape {
        name: "join",
        map: (6.0, [0.0, 0.10, 0.10, 0.125]),
        shuffle: 0.5,
        reducers_per_block: 0.5,
        reduce: (10.0, [0.0, 0.15, 0.10, 0.125]),
    },
    Shape {
        name: "function",
        map: (20.0, [0.0, 0.05, 0.03, 0.15]),
        shuffle: 0.05,
        reducers_per_block: 0.25,
        reduce: (4.0, [0.0, 0.10, 0.05, 0.125]),
    },
];

/// The mean over all jobs of something that grows with the blocks.
fn mean_per_job(per_block: impl Fn(&Shape) -> f64) -> f64 {
    let blocks = BLOCKS.iter().sum::<usize>() as f64 / BLOCKS.len() as f64;
    blocks * SHAPES.iter().map(per_block).sum::<f64>() / SHAPES.len() as f64
}

impl JobSource for Settings {
    fn open(&self, context: &mut Context, hosts: &[Capacity]) -> Result<Jobs> {
        require(self.count > 0, "count", "must be at least 1")?;
        let count = self.count as f64;
        let tasks = count * mean_per_job(|shape| 1.0 + shape.reducers_per_block);
        limits::check(tasks, MAX_TASKS, "tasks").map_err(|error| error.at_key("count"))?;
        require_positive(self.load, "load")?;
        require_positive(self.work_scale, "work_scale")?;
        require(self.work_scale <= 1e5, "work_scale", "must be at most 100000")?;
        check_failure_rate(self.failure_rate)?;
        let holders = self.hosts.hosts(context.topology).map_err(|error| error.at_key("hosts"))?;
        let workers = with_slots(holders.clone(), hosts);
        require(!workers.is_empty(), "hosts", "the tasks fit nowhere: none of these hosts has a slot")?;
        let replicas = self.replicas.unwrap_or(holders.len().min(3));
        let within = format_args!("must be from 1 to {}, the number of hosts", holders.len());
        require((1..=holders.len()).contains(&replicas), "replicas", within)?;

        let slots: f64 = workers.iter().map(|host| f64::from(hosts[host.index()].slots)).sum();
        let work = self.work_scale * mean_per_job(|shape| shape.map.0 + shape.reducers_per_block * shape.reduce.0);
        let mean_gap = work / (self.load * slots);
        let last_arrival = self.start + Time::from_secs_f64(mean_gap * count);
        require(
            last_arrival < limits::MAX_TIME,
            "load",
            "is so low that the jobs would arrive over more than 100 days",
        )?;
        let bytes = count * self.block_size.as_f64() * mean_per_job(|shape| shape.shuffle);

        let allowed = (holders.len() < hosts.len()).then_some(workers);
        let mut maker = Maker { settings: self.clone(), holders, replicas, allowed, random: context.fork() };
        let (mut for_gaps, mut arrival) = (context.fork(), self.start);
        let stream = (0..self.count).map(move |serial| {
            arrival += Time::from_secs_f64(mean_gap * for_gaps.sample::<f64, _>(Exp1));
            maker.job(serial, arrival)
        });
        let extent = Extent { bytes, last_arrival, ..Extent::default() };
        Ok(Jobs { stream: Box::new(stream), extent, failure_rate: self.failure_rate, commands: None })
    }
}

struct Maker {
    settings: Settings,
    holders: Vec<HostId>,
    replicas: usize,
    allowed: Option<Arc<[HostId]>>,
    random: Stream,
}

impl Maker {
    fn job(&mut self, serial: u64, arrival: Time) -> Job {
        let shape = &SHAPES[self.random.random_range(0..SHAPES.len())];
        let blocks = BLOCKS[self.random.random_range(0..BLOCKS.len())];
        let reducers = (blocks as f64 * shape.reducers_per_block) as usize;
        let size = self.settings.block_size;
        let output = Bytes::new((size.as_f64() * shape.shuffle / reducers.max(1) as f64).round() as u64);
        let mut tasks = Vec::with_capacity(blocks + reducers);
        for block in 0..blocks {
            let replicas = self.holders.sample(&mut self.random, self.replicas).copied().collect();
            let map = self.task(format!("map{block}"), shape.map);
            tasks.push(Task { input: Input::Stored { replicas, size }, output, ..map });
        }
        let maps: Arc<[usize]> = (0..blocks).collect();
        for reducer in 0..reducers {
            tasks.push(Task { after: maps.clone(), ..self.task(format!("reduce{reducer}"), shape.reduce) });
        }
        Job { label: format!("{}-{serial}", shape.name), arrival, tasks }
    }

    fn task(&mut self, name: String, (seconds, demand): Stage) -> Task {
        let work = Work::Seconds(seconds * self.settings.work_scale * self.random.random_range(0.8..1.2));
        Task::new(name, work, demand, self.allowed.clone())
    }
}

//! Jobs: graphs of tasks, which the workloads `tasks`, `queries` and `reductions` yield.

mod draft;
pub mod graph;
mod precedence;
pub mod queries;
pub mod reductions;

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::precedence::Precedence;
use super::{Context, Extent};
use crate::model::settings::require;
use crate::model::{Bytes, HostId, Result, Time};

/// The most tasks that one workload may have.
const MAX_TASKS: u64 = 10_000_000;

/// What tasks and other work compete for on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Resource {
    /// This is the host's own link.
    Network,
    /// This is its memory.
    Memory,
    /// These are its disks.
    Disk,
    /// These are its processors.
    Cpu,
}

impl Resource {
    pub(crate) const ALL: [Self; 4] = [Self::Network, Self::Memory, Self::Disk, Self::Cpu];

    pub(crate) const fn name(self) -> &'static str {
        ["network", "memory", "disk", "cpu"][self as usize]
    }
}

/// A share of each resource, in the order of [`Resource::ALL`].
pub type Shares = [f64; Resource::ALL.len()];

pub fn sum<const N: usize>(parts: [Shares; N]) -> Shares {
    std::array::from_fn(|resource| parts.iter().map(|part| part[resource]).sum())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// The same on every host.
    Seconds(f64),
    Gflop(f64),
}

impl Work {
    pub fn amount(self) -> f64 {
        let (Self::Seconds(amount) | Self::Gflop(amount)) = self;
        amount
    }

    pub fn gflop(self) -> Option<f64> {
        matches!(self, Self::Gflop(_)).then_some(self.amount())
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub label: String,
    pub arrival: Time,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub name: String,
    pub work: Work,
    pub demand: Shares,
    /// These two add to its demand, as a share of what its host has.
    pub cores: f64,
    pub memory: Bytes,
    /// The only hosts that may run it, in rising order.
    pub allowed: Option<Arc<[HostId]>>,
    pub input: Input,
    /// The positions in its job of the tasks that must end first.
    pub after: Arc<[usize]>,
    /// What it sends to each task that comes after it.
    pub output: Bytes,
    /// What a shell runs in the testbed, in place of its work.
    pub command: Option<Box<str>>,
}

impl Job {
    /// All that `task` reads.
    pub fn input_of(&self, task: &Task) -> Bytes {
        task.input.size() + task.after.iter().map(|&earlier| self.tasks[earlier].output).sum()
    }
}

impl Task {
    /// One that reads nothing and waits for nothing.
    fn new(name: String, work: Work, demand: Shares, allowed: Option<Arc<[HostId]>>) -> Self {
        let (input, after, none) =
            (Input::Stored { replicas: Vec::new(), size: Bytes::ZERO }, Arc::default(), Bytes::ZERO);
        Self { name, work, demand, cores: 0.0, memory: none, allowed, input, after, output: none, command: None }
    }
}

/// What a task reads besides the output of earlier tasks.
#[derive(Clone, Debug)]
pub enum Input {
    /// Data with a copy on each of these hosts, which the task prefers. There may be none.
    Stored { replicas: Vec<HostId>, size: Bytes },
    /// A coflow that waits at a mapper, unless it found no room there.
    Coflow { mapper: HostId, sizes: Vec<Bytes>, queued: bool },
}

impl Input {
    pub fn preferred(&self) -> &[HostId] {
        match self {
            Self::Stored { replicas, .. } => replicas,
            Self::Coflow { .. } => &[],
        }
    }

    pub fn size(&self) -> Bytes {
        match self {
            Self::Stored { size, .. } => *size,
            Self::Coflow { sizes, .. } => sizes.iter().copied().sum(),
        }
    }
}

/// What a workload may know of a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub slots: u32,
    pub has_gflops: bool,
    /// These two are zero where the scenario does not say.
    pub cores: f64,
    pub memory: Bytes,
}

/// A checked workload.
pub struct Jobs {
    /// In order of arrival.
    pub stream: Box<dyn Iterator<Item = Job>>,
    /// It counts no flows, since their number depends on where the tasks run.
    pub extent: Extent,
    /// The chance that an attempt at a task fails.
    pub failure_rate: f64,
    /// If any task has a command.
    pub commands: Option<CommandFile>,
}

pub struct CommandFile {
    /// Where the commands run.
    pub folder: PathBuf,
    /// A task that has no work to stand in for its command.
    pub untimed: Option<String>,
}

/// The settings of one kind of workload that has tasks.
pub trait JobSource {
    /// Checks the whole input. `hosts` is indexed by [`HostId::index`].
    fn open(&self, context: &mut Context, hosts: &[Capacity]) -> Result<Jobs>;
}

fn check_failure_rate(rate: f64) -> Result<()> {
    require((0.0..=0.99).contains(&rate), "failure_rate", format_args!("must be from 0 to 0.99, not {rate}"))
}

/// Those of `selected` that have a slot, in rising order.
fn with_slots(mut selected: Vec<HostId>, hosts: &[Capacity]) -> Arc<[HostId]> {
    selected.retain(|host| hosts[host.index()].slots > 0);
    selected.sort_unstable();
    selected.dedup();
    selected.into()
}

//! Machines, the services that run on them in containers, and the traffic between those services.
//!
//! Everything is known by its position in the [`Cluster`]'s list of its kind.

mod builder;
mod bytedance;
mod entries;
mod generate;
mod kubernetes;
mod network;
mod placement;
mod resources;
mod settings;
mod traffic;

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use kubernetes::Patches;
pub use placement::Placement;
pub use resources::Resources;
pub use settings::{ClusterFile, Settings, Surroundings};

use crate::model::HostId;

/// How the traffic between two services spreads over their replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Balancing {
    /// Every replica sends equally to every replica
    #[default]
    Even,
    /// Replicas send to the nearest replicas, as long as those stay equally loaded
    LocalFirst,
}

impl Balancing {
    /// The share of a pair's traffic that stays in a place with these shares of the two services' replicas.
    #[inline]
    pub fn kept(self, one: f64, other: f64) -> f64 {
        match self {
            Self::Even => one * other,
            Self::LocalFirst if one < other => one,
            Self::LocalFirst => other,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub machines: Vec<Machine>,
    /// Machine by machine.
    pub nodes: Vec<Node>,
    /// Without `has_racks`, one that holds every machine.
    pub racks: Vec<Rack>,
    pub has_racks: bool,
    pub services: Vec<Service>,
    /// Service by service.
    pub containers: Vec<Container>,
    /// The services of each application.
    pub applications: Vec<Vec<usize>>,
    pub pairs: Vec<Pair>,
    pub balancing: Balancing,
    /// The share of each node that containers may take.
    pub max_use: f64,
    /// Traffic is in Mbit/s and resources are in cores and GiB; otherwise both are relative.
    pub has_units: bool,
    /// The input names its containers; otherwise they are `SERVICE-0`, `SERVICE-1` and so on.
    names_containers: bool,
    pub current: Option<Placement>,
    /// For a cluster that was read from Kubernetes.
    targets: Option<kubernetes::Targets>,
    /// What the input says that is not honoured.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub name: String,
    pub rack: usize,
    pub capacity: Resources,
    pub max_containers: Option<usize>,
    pub nodes: Range<usize>,
    /// The rate of its link, in the unit of the traffic.
    pub rate: Option<f64>,
    /// Where it sits in the topology, if there is one.
    pub host: Option<HostId>,
}

/// What holds containers: a VM, or a whole machine that has no VMs.
#[derive(Clone, Debug)]
pub struct Node {
    pub vm: Option<String>,
    pub machine: usize,
    pub capacity: Resources,
}

#[derive(Clone, Debug, Default)]
pub struct Rack {
    pub name: String,
    pub pod: usize,
    /// The rate of all its uplinks together, in the unit of the traffic.
    pub rate: Option<f64>,
    pub machines: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Service {
    pub name: String,
    pub application: usize,
    /// Of each replica.
    pub demand: Resources,
    pub containers: Range<usize>,
    /// The machines that may hold it, in rising order; `None` for all.
    pub allowed: Option<Vec<usize>>,
    pub max_per_machine: Option<u32>,
    /// At most its number of replicas.
    pub min_racks: u32,
    /// The other services that it may not share a machine or a rack with. Each of them lists it in turn.
    pub apart: Vec<(usize, Level)>,
}

impl Service {
    pub fn replicas(&self) -> usize {
        self.containers.len()
    }

    pub fn allows(&self, machine: usize) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.binary_search(&machine).is_ok())
    }
}

#[derive(Clone, Debug)]
pub struct Container {
    pub name: String,
    pub service: usize,
    /// The nodes that it must stay on: one VM, or all of one machine.
    pub pin: Option<Range<usize>>,
}

/// What one service sends to another, over all their replicas.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub from: usize,
    pub to: usize,
    pub traffic: f64,
}

/// The nested places that traffic may stay within. Leaving one costs two links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Machine,
    Rack,
    Pod,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Machine, Self::Rack, Self::Pod];
}

impl Cluster {
    pub fn service_of(&self, container: usize) -> &Service {
        &self.services[self.containers[container].service]
    }

    pub fn machine_of(&self, node: usize) -> &Machine {
        &self.machines[self.nodes[node].machine]
    }

    /// For a cluster that was built on a topology.
    pub fn host_of(&self, machine: usize) -> HostId {
        self.machines[machine].host.expect("the cluster was built on a topology")
    }

    /// The machine, rack or pod that `machine` is in.
    pub fn place_of(&self, machine: usize, level: Level) -> usize {
        match level {
            Level::Machine => machine,
            Level::Rack => self.machines[machine].rack,
            Level::Pod => self.racks[self.machines[machine].rack].pod,
        }
    }

    /// The rate of the link out of each machine, rack or pod, where it is known.
    pub fn rates(&self, level: Level) -> Vec<Option<f64>> {
        match level {
            Level::Machine => self.machines.iter().map(|machine| machine.rate).collect(),
            Level::Rack => self.racks.iter().map(|rack| rack.rate).collect(),
            Level::Pod => vec![None; self.racks.iter().map(|rack| rack.pod + 1).max().unwrap_or(0)],
        }
    }

    pub fn has_vms(&self) -> bool {
        self.nodes.iter().any(|node| node.vm.is_some())
    }

    /// The name of a VM, or of a machine that has none.
    pub fn node_name(&self, node: usize) -> &str {
        self.nodes[node].vm.as_ref().unwrap_or(&self.machine_of(node).name)
    }

    /// What containers may take of a node.
    pub fn room(&self, node: usize) -> Resources {
        self.nodes[node].capacity * self.max_use
    }

    /// The mean machine, by which CPU and memory are weighed against each other.
    pub fn typical_machine(&self) -> Resources {
        self.machines.iter().map(|machine| machine.capacity).sum::<Resources>() * (1.0 / self.machines.len() as f64)
    }

    /// The share of all the machines' CPU and memory that the containers ask for.
    pub fn mean_use(&self) -> Resources {
        let asked: Resources = self.services.iter().map(|service| service.demand * service.replicas() as f64).sum();
        asked.share_of(self.machines.iter().map(|machine| machine.capacity).sum())
    }

    pub fn total_traffic(&self) -> f64 {
        self.pairs.iter().fold(0.0, |sum, pair| sum + pair.traffic)
    }
}

/// Reads a cluster with inline lists, as `rackem place` would.
#[cfg(test)]
pub(crate) fn from_toml(text: &str) -> crate::model::Result<Cluster> {
    ClusterFile::parse(crate::model::text::Document::new("cluster.toml", text), &[])?.build(Surroundings::seeded(1))
}

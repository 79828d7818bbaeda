//! What a placer of containers from outside this crate sees and does.

use super::ClusterPlacer;
use super::packing::Packing;
use crate::model::{Error, Result};
use crate::workload::cluster::{Cluster, Placement};

/// Chooses a node for each container of a cluster.
///
/// To rebalance, it is asked for a fresh placement, and containers then move towards that one by one.
pub trait ContainerPlacer {
    /// Puts containers on nodes. Any that it leaves out go where they fit most tightly, and may displace others.
    fn place(&mut self, stowage: &mut Stowage) -> Result<()>;
}

/// A placement of containers in the making, which keeps the cluster's constraints. Pinned containers start in place.
///
/// Containers, nodes, machines, racks and services are each numbered from 0. CPU is in cores, memory in GiB and traffic in
/// Mbit/s, unless the cluster's file gives only shares.
pub struct Stowage<'a>(Packing<'a>);

/// One replica of a service.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Container<'a> {
    /// Its name.
    pub name: &'a str,
    /// The service that it is a replica of.
    pub service: usize,
    /// The CPU that it asks for.
    pub cpu: f64,
    /// The memory that it asks for.
    pub memory: f64,
    /// The node that it has been put on.
    pub node: Option<usize>,
    /// The node that it runs on now, if the cluster has a current placement.
    pub current: Option<usize>,
}

/// What holds containers: a VM, or a whole machine that has no VMs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Node<'a> {
    /// Its name.
    pub name: &'a str,
    /// The machine that it is, or runs on.
    pub machine: usize,
    /// The rack of that machine.
    pub rack: usize,
    /// The CPU that more containers may take.
    pub free_cpu: f64,
    /// The memory that more containers may take.
    pub free_memory: f64,
}

/// What one service sends to another, over all their replicas.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ServiceTraffic {
    /// The service that sends.
    pub from: usize,
    /// The service that receives.
    pub to: usize,
    /// Its mean rate.
    pub rate: f64,
}

impl<'a> Stowage<'a> {
    /// How many containers there are.
    pub fn container_count(&self) -> usize {
        self.0.cluster.containers.len()
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.0.cluster.nodes.len()
    }

    /// The container with this number.
    pub fn container(&self, container: usize) -> Container<'a> {
        let (cluster, demand) = (self.0.cluster, self.0.demand(container));
        Container {
            name: &cluster.containers[container].name,
            service: cluster.containers[container].service,
            cpu: demand.cpu,
            memory: demand.memory,
            node: self.0.node_of(container),
            current: cluster.current.as_ref().map(|current| current[container]),
        }
    }

    /// The node with this number.
    pub fn node(&self, node: usize) -> Node<'a> {
        let (cluster, fill) = (self.0.cluster, self.0.node(node));
        let free = fill.room - fill.used;
        Node {
            name: cluster.node_name(node),
            machine: cluster.nodes[node].machine,
            rack: cluster.machine_of(node).rack,
            free_cpu: free.cpu,
            free_memory: free.memory,
        }
    }

    /// The traffic between services.
    pub fn traffic(&self) -> impl Iterator<Item = ServiceTraffic> + use<'a> {
        self.0.cluster.pairs.iter().map(|pair| ServiceTraffic { from: pair.from, to: pair.to, rate: pair.traffic })
    }

    /// The containers that are on no node yet, the largest first.
    pub fn unplaced(&self) -> Vec<usize> {
        self.0.largest_first()
    }

    /// Whether `container` is on no node, and has room on `node` within every constraint.
    pub fn admits(&self, container: usize, node: usize) -> bool {
        let exist = container < self.container_count() && node < self.node_count();
        exist && self.0.node_of(container).is_none() && self.0.admits(container, node)
    }

    /// Puts `container` on `node`, which must [admit](Self::admits) it.
    pub fn put(&mut self, container: usize, node: usize) -> Result<()> {
        if !self.admits(container, node) {
            return Err(Error::failed(format!(
                "the placer put container {container} on node {node}, which does not admit it"
            )));
        }
        self.0.put(container, node);
        Ok(())
    }

    /// Takes `container` off its node, if it is on one.
    pub fn lift(&mut self, container: usize) {
        self.0.lift(container);
    }
}

pub struct Stowing<P>(pub P);

impl<P: ContainerPlacer> ClusterPlacer for Stowing<P> {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let mut stowage = Stowage(Packing::new(cluster)?);
        self.0.place(&mut stowage)?;
        stowage.0.finish()
    }
}

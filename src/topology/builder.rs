//! Collects the nodes and cables of a topology.

use rustc_hash::{FxHashMap, FxHashSet};

use super::link_keys::LinkKeys;
use super::{Link, Topology};
use crate::model::limits::{self, MAX_CABLES, MAX_HOSTS};
use crate::model::{Error, NodeId, Result};

pub(super) struct Builder {
    host_count: usize,
    names: Vec<String>,
    links: Vec<Link>,
    /// The ends of the cables that came from a user's list.
    listed: FxHashSet<(NodeId, NodeId)>,
    has_parallel: bool,
}

/// Nodes with consecutive ids.
#[derive(Clone, Copy)]
pub(super) struct Tier {
    first: usize,
    count: usize,
}

impl Tier {
    pub fn nodes(self) -> impl Iterator<Item = NodeId> {
        (self.first..self.first + self.count).map(NodeId::new)
    }

    pub fn node(self, position: usize) -> NodeId {
        NodeId::new(self.first + position)
    }

    pub fn position(self, node: NodeId) -> usize {
        node.index() - self.first
    }

    /// Part `index` of this tier, cut into parts of `size`.
    pub fn part(self, index: usize, size: usize) -> Self {
        Self { first: self.first + index * size, count: size }
    }
}

impl Builder {
    /// Refuses a network past the limits. The counts are floats so that products of settings cannot overflow.
    pub fn new(hosts: f64, cables: f64) -> Result<Self> {
        limits::check(hosts, MAX_HOSTS, "hosts")?;
        limits::check(cables, MAX_CABLES, "links")?;
        let links = Vec::with_capacity(2 * cables as usize);
        Ok(Self {
            host_count: hosts as usize,
            names: Vec::new(),
            links,
            listed: FxHashSet::default(),
            has_parallel: false,
        })
    }

    /// Adds a node. All hosts come before the first router.
    pub fn node(&mut self, name: String) -> NodeId {
        self.names.push(name);
        NodeId::new(self.names.len() - 1)
    }

    /// Adds `count` nodes, numbered from 0 after `prefix`.
    pub fn tier(&mut self, prefix: &str, count: usize) -> Tier {
        self.named((0..count).map(|number| format!("{prefix}{number}")))
    }

    /// Adds a node for each name.
    pub fn named(&mut self, names: impl Iterator<Item = String>) -> Tier {
        let first = self.names.len();
        self.names.extend(names);
        Tier { first, count: self.names.len() - first }
    }

    /// Adds a cable whose two directions differ, or as many as `parallel` says.
    pub fn join_unevenly(&mut self, a: NodeId, b: NodeId, there: &LinkKeys, back: &LinkKeys) -> Result<()> {
        let count = there.cables(a, b, self.host_count);
        limits::check((self.links.len() / 2) as f64 + f64::from(count), MAX_CABLES, "links")?;
        let cable = [there.link(a, b, self.host_count)?, back.link(b, a, self.host_count)?];
        (0..count).for_each(|_| self.links.extend(cable));
        self.has_parallel |= count > 1;
        Ok(())
    }

    pub fn join(&mut self, a: NodeId, b: NodeId, keys: &LinkKeys) -> Result<()> {
        self.join_unevenly(a, b, keys, keys)
    }

    /// Adds a cable from a user's list. A pair that is listed again gets another.
    pub fn join_listed(&mut self, a: NodeId, b: NodeId, keys: &LinkKeys) -> Result<()> {
        self.join_listed_unevenly(a, b, keys, keys)
    }

    pub fn join_listed_unevenly(&mut self, a: NodeId, b: NodeId, there: &LinkKeys, back: &LinkKeys) -> Result<()> {
        if a == b {
            return Err(Error::input(format!("a link cannot join `{}` to itself", self.names[a.index()])));
        }
        self.has_parallel |= !self.listed.insert((a.min(b), a.max(b)));
        self.join_unevenly(a, b, there, back)
    }

    /// Joins every node of `lower` to every node of `upper`.
    pub fn join_all(&mut self, lower: Tier, upper: Tier, keys: &LinkKeys) -> Result<()> {
        lower.nodes().try_for_each(|a| upper.nodes().try_for_each(|b| self.join(a, b, keys)))
    }

    /// Deals `hosts` out to `tors` in equal runs.
    pub fn fill_racks(&mut self, hosts: Tier, tors: Tier, keys: &LinkKeys) -> Result<()> {
        let per_rack = hosts.count / tors.count;
        hosts.nodes().try_for_each(|host| self.join(host, tors.node(hosts.position(host) / per_rack), keys))
    }

    /// `pod_of` gives the pod of a rack's router.
    pub fn finish(self, pod_of: impl Fn(NodeId) -> usize) -> Topology {
        let parallel = if self.has_parallel { self.number_parallel_cables() } else { FxHashMap::default() };
        let mut topology = Topology::new(self.host_count, self.names, self.links, pod_of);
        topology.directory.parallel = parallel;
        topology
    }

    fn number_parallel_cables(&self) -> FxHashMap<usize, u32> {
        let mut bundles = FxHashMap::<_, Vec<usize>>::default();
        for (cable, link) in self.links.iter().step_by(2).enumerate() {
            bundles.entry((link.from.min(link.to), link.from.max(link.to))).or_default().push(cable);
        }
        bundles.into_values().filter(|cables| cables.len() > 1).flat_map(|cables| cables.into_iter().zip(0..)).collect()
    }
}

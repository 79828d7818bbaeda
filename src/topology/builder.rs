//! Collects the nodes and cables of a topology.

use rustc_hash::FxHashSet;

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
        Ok(Self { host_count: hosts as usize, names: Vec::new(), links, listed: FxHashSet::default() })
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

    /// Adds a cable whose two directions differ.
    pub fn join_unevenly(&mut self, a: NodeId, b: NodeId, there: &LinkKeys, back: &LinkKeys) -> Result<()> {
        self.links.extend([there.link(a, b, self.host_count)?, back.link(b, a, self.host_count)?]);
        Ok(())
    }

    pub fn join(&mut self, a: NodeId, b: NodeId, keys: &LinkKeys) -> Result<()> {
        self.join_unevenly(a, b, keys, keys)
    }

    /// Adds a cable from a user's list. Events and results name a link by its ends, so two cannot share them.
    pub fn join_listed(&mut self, a: NodeId, b: NodeId, keys: &LinkKeys) -> Result<()> {
        let (first, second) = (&self.names[a.index()], &self.names[b.index()]);
        if a == b {
            return Err(Error::input(format!("a link cannot join `{first}` to itself")));
        }
        if !self.listed.insert((a.min(b), a.max(b))) {
            return Err(Error::input(format!("`{first}` and `{second}` are joined already"))
                .with_help("a link carries both directions; for a bundle, give one link the sum of the rates"));
        }
        self.join(a, b, keys)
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
        Topology::new(self.host_count, self.names, self.links, pod_of)
    }
}

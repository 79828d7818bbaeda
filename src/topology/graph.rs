//! Hosts, routers and the links between them.

use std::ops::Range;

use super::Port;
use super::names::Directory;
use crate::model::{Balance, HostId, LinkId, NodeId, RackId, Rate, Time};

/// One direction of a cable.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
// What every flow reads comes first, in one cache line.
#[repr(C)]
pub struct Link {
    /// The sending end.
    pub from: NodeId,
    /// The receiving end.
    pub to: NodeId,
    /// The nominal wire rate.
    pub rate: Rate,
    /// The propagation delay.
    pub delay: Time,
    /// The chance that a packet is lost.
    pub loss: f64,
    /// The most that a packet is delayed further, at random.
    pub jitter: Time,
    /// The chance that a packet is held back, and overtaken.
    pub reorder: f64,
    pub(crate) port: Port,
}

/// A network. It never changes during a run.
#[derive(Debug)]
pub struct Topology {
    host_count: usize,
    names: Vec<String>,
    links: Vec<Link>,
    /// Every link, grouped by its sending node; `out_start` has each group's start.
    out: Vec<LinkId>,
    out_start: Vec<usize>,
    rack_of: Vec<RackId>,
    racks: Vec<Rack>,
    pub(super) directory: Directory,
    pub(super) notes: Vec<String>,
    pub(crate) balance: Balance,
}

#[derive(Debug)]
struct Rack {
    tor: NodeId,
    hosts: Vec<HostId>,
    pod: usize,
}

impl Topology {
    /// `names` has the hosts first. Links come in pairs, so that `links[i ^ 1]` is the reverse of `links[i]`.
    /// Hosts whose first link leads to the same node make a rack, and `pod_of` gives the pod of such a node.
    pub(crate) fn new(
        host_count: usize,
        names: Vec<String>,
        links: Vec<Link>,
        pod_of: impl Fn(NodeId) -> usize,
    ) -> Self {
        let (out, out_start) = group_by_sender(&links, names.len());
        let (rack_of, racks, directory, notes, balance) = Default::default();
        let mut topology = Self { host_count, names, links, out, out_start, rack_of, racks, directory, notes, balance };
        topology.group_racks(pod_of);
        topology
    }

    fn group_racks(&mut self, pod_of: impl Fn(NodeId) -> usize) {
        let mut rack_under = vec![None; self.node_count()];
        for host in self.hosts() {
            let tor = self.links_from(host.node()).first().map_or(host.node(), |&link| self.link(link).to);
            let rack = *rack_under[tor.index()].get_or_insert_with(|| {
                self.racks.push(Rack { tor, hosts: Vec::new(), pod: pod_of(tor) });
                RackId::new(self.racks.len() - 1)
            });
            self.racks[rack.index()].hosts.push(host);
            self.rack_of.push(rack);
        }
    }

    /// What the topology's file says that is not honoured.
    pub(crate) fn notes(&self) -> &[String] {
        &self.notes
    }

    /// How many hosts there are.
    pub fn host_count(&self) -> usize {
        self.host_count
    }

    /// Every host, in order.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = HostId> + Clone + use<> {
        (0..self.host_count).map(HostId::new)
    }

    /// How many hosts and routers there are.
    pub fn node_count(&self) -> usize {
        self.names.len()
    }

    /// Whether `node` is a host and not a router.
    #[inline]
    pub fn is_host(&self, node: NodeId) -> bool {
        node.index() < self.host_count
    }

    /// The name of a host or router.
    pub fn name(&self, node: NodeId) -> &str {
        &self.names[node.index()]
    }

    /// Every link, by [`LinkId::index`].
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// The id of every link, in order.
    pub fn link_ids(&self) -> impl ExactSizeIterator<Item = LinkId> + Clone + use<> {
        (0..self.links.len()).map(LinkId::new)
    }

    /// One link.
    #[inline]
    pub fn link(&self, link: LinkId) -> &Link {
        &self.links[link.index()]
    }

    /// A link as the results name it: `tor0->core0`, or `tor0->core0#1` for the second of several cables.
    pub fn link_name(&self, link: LinkId) -> String {
        let ends = format!("{}->{}", self.name(self.link(link).from), self.name(self.link(link).to));
        self.cable_number(link).into_iter().fold(ends, |ends, number| format!("{ends}#{number}"))
    }

    /// The links that leave `node`.
    #[inline]
    pub fn links_from(&self, node: NodeId) -> &[LinkId] {
        &self.out[self.out_range(node)]
    }

    fn out_range(&self, node: NodeId) -> Range<usize> {
        self.out_start[node.index()]..self.out_start[node.index() + 1]
    }

    /// The propagation delay along `route`, one way.
    pub fn delay(&self, route: &[LinkId]) -> Time {
        route.iter().map(|&link| self.link(link).delay).sum()
    }

    /// Every rack, in order.
    pub fn racks(&self) -> impl ExactSizeIterator<Item = RackId> + Clone + use<> {
        (0..self.racks.len()).map(RackId::new)
    }

    /// The rack that holds `host`.
    #[inline]
    pub fn rack_of(&self, host: HostId) -> RackId {
        self.rack_of[host.index()]
    }

    /// The hosts of `rack`, in order.
    pub fn hosts_in(&self, rack: RackId) -> &[HostId] {
        &self.racks[rack.index()].hosts
    }

    /// The router at the top of `rack`.
    pub fn tor(&self, rack: RackId) -> NodeId {
        self.racks[rack.index()].tor
    }

    /// The pod that holds `rack`, from 0.
    pub fn pod_of(&self, rack: RackId) -> usize {
        self.racks[rack.index()].pod
    }

    /// The links from the top of `rack` to other routers.
    pub fn uplinks(&self, rack: RackId) -> impl Iterator<Item = LinkId> + Clone {
        self.links_from(self.tor(rack)).iter().copied().filter(|&link| !self.is_host(self.link(link).to))
    }
}

/// A counting sort of `links` by their sending node, and where each node's start.
fn group_by_sender(links: &[Link], node_count: usize) -> (Vec<LinkId>, Vec<usize>) {
    let mut starts = vec![0; node_count + 1];
    links.iter().for_each(|link| starts[link.from.index() + 1] += 1);
    (0..node_count).for_each(|node| starts[node + 1] += starts[node]);
    let (mut grouped, mut next) = (vec![LinkId::default(); links.len()], starts.clone());
    for (index, link) in links.iter().enumerate() {
        grouped[next[link.from.index()]] = LinkId::new(index);
        next[link.from.index()] += 1;
    }
    (grouped, starts)
}

//! A placement in the making, and the rule that every built-in placer keeps.

use super::{Endpoint, Placement, Request};
use crate::model::HostId;
use crate::policy::schedule::Outline;
use crate::policy::{Coflow, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Sending,
    Receiving,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Sending, Self::Receiving];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

/// A sender or a receiver, by its position in the request.
pub type End = (Side, usize);

impl Request {
    pub(super) fn side(&self, side: Side) -> &[Endpoint] {
        [&self.senders, &self.receivers][side as usize]
    }

    pub(super) fn ends(&self, side: Side) -> impl Iterator<Item = End> + use<> {
        (0..self.side(side).len()).map(move |position| (side, position))
    }

    pub(super) fn bytes(&self, (side, position): End) -> f64 {
        self.side(side)[position].bytes
    }

    pub(super) fn heaviest_first(&self, ends: impl Iterator<Item = End>) -> Vec<End> {
        let mut ends: Vec<End> = ends.collect();
        ends.sort_by(|&a, &b| self.bytes(b).total_cmp(&self.bytes(a)));
        ends
    }

    /// As the scheduler will first see it, if only its hosts' links hold it back.
    pub(super) fn outline(&self, view: &View) -> Outline {
        let sizes = || self.flows.iter().map(|flow| flow.bytes);
        Outline {
            serial: u64::MAX,
            bottleneck: self.least_bottleneck(view),
            width: self.flows.len(),
            largest_flow: sizes().fold(0.0, f64::max),
            left: sizes().sum(),
            sent: 0.0,
        }
    }

    /// Its time in seconds with every endpoint alone on the fastest of the hosts' links.
    pub(super) fn least_bottleneck(&self, view: &View) -> f64 {
        let topology = view.topology();
        let links = topology.hosts().flat_map(|host| topology.links_from(host.node()));
        let fastest = links.map(|link| view.capacities()[link.index()]).fold(0.0, f64::max);
        self.senders.iter().chain(&self.receivers).map(|endpoint| endpoint.bytes).fold(0.0, f64::max) / fastest
    }
}

/// What a coflow has left to send or receive at each host that it uses.
pub fn host_loads<'a>(view: &'a View, coflow: &'a Coflow) -> impl Iterator<Item = (Side, usize, f64)> + 'a {
    coflow.loads().iter().flat_map(|load| {
        let link = view.topology().link(load.link);
        let at_hosts =
            Side::BOTH.into_iter().zip([link.from, link.to]).filter(|&(_, node)| view.topology().is_host(node));
        at_hosts.map(|(side, node)| (side, node.index(), load.left))
    })
}

/// Senders go on distinct hosts, and so do receivers. The two sets are disjoint too when both fit.
#[derive(Clone)]
pub struct Draft {
    /// By side and position.
    hosts: [Vec<Option<usize>>; 2],
    /// By side and host.
    occupants: [Vec<Option<usize>>; 2],
    disjoint: bool,
}

impl Draft {
    pub fn new(request: &Request, host_count: usize) -> Self {
        Self {
            hosts: Side::BOTH.map(|side| vec![None; request.side(side).len()]),
            occupants: Side::BOTH.map(|_| vec![None; host_count]),
            disjoint: request.senders.len() + request.receivers.len() <= host_count,
        }
    }

    pub fn host_of(&self, (side, position): End) -> Option<usize> {
        self.hosts[side as usize][position]
    }

    /// What keeps another endpoint of `side` off `host`.
    pub fn occupant(&self, side: Side, host: usize) -> Option<End> {
        let on = |side: Side| self.occupants[side as usize][host].map(|position| (side, position));
        on(side).or_else(|| on(side.other()).filter(|_| self.disjoint))
    }

    /// The hosts that an endpoint of `side` may still take, in order.
    pub fn vacant(&self, side: Side) -> impl Iterator<Item = usize> {
        (0..self.occupants[0].len()).filter(move |&host| self.occupant(side, host).is_none())
    }

    /// The vacant host that costs least; ties go to the lowest.
    pub fn cheapest(&self, side: Side, cost: impl Fn(usize) -> f64) -> Option<usize> {
        self.vacant(side).map(|host| (cost(host), host)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, host)| host)
    }

    pub fn put(&mut self, (side, position): End, host: usize) {
        self.hosts[side as usize][position] = Some(host);
        self.occupants[side as usize][host] = Some(position);
    }

    pub fn finish(self) -> Placement {
        let [senders, receivers] = self.hosts.map(|hosts| hosts.into_iter().flatten().map(HostId::new).collect());
        Placement::new(senders, receivers)
    }
}

//! What a controller can observe of the traffic in progress.

use crate::model::{FlowId, HostId, LinkId, Route, Time, Treatment};
use crate::topology::Topology;

/// The network and its coflows at one instant. Amounts are payload bytes.
#[derive(Debug)]
pub struct View<'a> {
    pub(crate) now: Time,
    pub(crate) topology: &'a Topology,
    pub(crate) capacities: &'a [f64],
    pub(crate) coflows: Vec<&'a Coflow>,
}

impl<'a> View<'a> {
    /// The time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The network.
    pub fn topology(&self) -> &'a Topology {
        self.topology
    }

    /// The payload bytes a second that each link can carry now, by [`LinkId::index`].
    pub fn capacities(&self) -> &'a [f64] {
        self.capacities
    }

    /// The coflows that have flows on the network, in order of arrival.
    pub fn coflows(&self) -> &[&'a Coflow] {
        &self.coflows
    }
}

/// A coflow in progress.
#[derive(Clone, Debug, Default)]
pub struct Coflow {
    pub(crate) serial: u64,
    pub(crate) arrival: Time,
    pub(crate) weight: f64,
    pub(crate) flows: Vec<Flow>,
    pub(crate) loads: Vec<LinkLoad>,
    pub(crate) bottleneck: f64,
    pub(crate) sent: f64,
}

impl Coflow {
    /// A number that no other coflow of the run has. It rises in order of arrival.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// When its first flow started.
    pub fn arrival(&self) -> Time {
        self.arrival
    }

    /// How much its completion time counts.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// Its unfinished flows, in input order.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// What it has left on each link that it uses.
    pub fn loads(&self) -> &[LinkLoad] {
        &self.loads
    }

    /// The longest time, in seconds, that any one link needs for what it has left.
    pub fn bottleneck(&self) -> f64 {
        self.bottleneck
    }

    /// The bytes that it has delivered.
    pub fn sent(&self) -> f64 {
        self.sent
    }
}

/// What one coflow has left on one link.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinkLoad {
    /// The link.
    pub link: LinkId,
    /// The bytes not yet delivered.
    pub left: f64,
}

/// A flow in progress.
#[derive(Clone, Debug)]
pub struct Flow {
    pub(crate) id: FlowId,
    pub(crate) src: HostId,
    pub(crate) dst: HostId,
    pub(crate) route: Route,
    pub(crate) left: f64,
    pub(crate) treatment: Treatment,
}

impl Flow {
    /// Its slot, which a later flow may use again.
    pub fn id(&self) -> FlowId {
        self.id
    }

    /// The sender.
    pub fn src(&self) -> HostId {
        self.src
    }

    /// The receiver.
    pub fn dst(&self) -> HostId {
        self.dst
    }

    /// The links that it crosses.
    #[inline]
    pub fn route(&self) -> &[LinkId] {
        &self.route
    }

    /// The bytes not yet delivered.
    #[inline]
    pub fn left(&self) -> f64 {
        self.left
    }
}

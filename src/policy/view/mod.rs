//! What a controller can observe of the traffic in progress.

mod flows;

pub use flows::Flow;
pub(crate) use flows::{FlowTable, NewFlow};

use super::schedule::{Order, Outline};
use crate::model::numbers::whole;
use crate::model::{LinkId, Time};
use crate::topology::Topology;

/// The network and its coflows at one instant. Amounts are payload bytes.
#[derive(Debug)]
pub struct View<'a> {
    pub(crate) now: Time,
    pub(crate) topology: &'a Topology,
    pub(crate) capacities: &'a [f64],
    /// For a scheduler that keeps a backlog, only those that it does not have there as they are.
    pub(crate) coflows: Vec<&'a Coflow>,
    pub(crate) roster: &'a dyn Roster,
    /// The scheduler's.
    pub(crate) order: Order,
}

/// Finds the coflows that have flows on the network by their slots.
pub(crate) trait Roster: std::fmt::Debug + Sync {
    fn coflow(&self, slot: u32) -> Option<&Coflow>;
}

impl<'a> View<'a> {
    /// The coflow that had this slot and serial, unless its flows have gone.
    pub(crate) fn find(&self, slot: u32, serial: u64) -> Option<&'a Coflow> {
        self.roster.coflow(slot).filter(|coflow| coflow.serial == serial)
    }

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
    /// A later coflow may have the same.
    pub(crate) slot: u32,
    pub(crate) arrival: Time,
    pub(crate) weight: f64,
    pub(crate) table: FlowTable,
    pub(crate) loads: Vec<LinkLoad>,
    pub(crate) bottleneck: f64,
    pub(crate) sent: f64,
    pub(crate) left: f64,
    pub(crate) largest_flow: f64,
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
    #[inline]
    pub fn flows(&self) -> impl ExactSizeIterator<Item = Flow<'_>> + Clone {
        self.table.flows()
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

    /// The bytes that its unfinished flows have left.
    pub fn left(&self) -> f64 {
        self.left
    }

    pub(crate) fn outline(&self) -> Outline {
        let Self { serial, bottleneck, largest_flow, left, sent, .. } = *self;
        Outline { serial, bottleneck, width: self.table.ids.len(), largest_flow, left, sent }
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
    /// The sum over its flows. Totals are otherwise whole, so that rounding cannot decide a tie.
    pub(crate) exactly_left: f64,
}

impl LinkLoad {
    pub(crate) fn new(link: LinkId, exactly_left: f64) -> Self {
        Self { link, left: whole(exactly_left), exactly_left }
    }
}

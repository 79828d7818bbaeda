//! Placers of VMs.

mod cost;
mod search;
mod simple;
#[cfg(test)]
mod tests;
mod walk;

use super::probe::{Capacities, Map, MigrationSettings};
use super::{NoSettings, Registry, Slot};
use crate::model::{HostId, Result};
use crate::topology::Topology;
pub use simple::deal;

/// Chooses a host for each VM of a tenant.
///
/// To move running VMs too, under `policy.rebalance`, implement all four methods.
pub trait VmPlacer {
    /// Where the VMs start: a host for each, within the free slots, of which there are enough.
    fn place(&mut self, situation: &Situation) -> Result<Vec<HostId>>;

    /// The best that it finds for VMs that are on `hosts`, with the cost of moving them counted.
    fn improve(&mut self, _situation: &Situation, _hosts: &[HostId]) -> Result<Option<Proposal>> {
        Ok(None)
    }

    /// What it would cost to be on `hosts` already. VMs move only if this falls by `policy.migration.min_gain`.
    fn cost(&self, _situation: &Situation, _hosts: &[HostId]) -> f64 {
        0.0
    }

    /// Whether it looks at the links at all. If not, its tenant neither measures nor moves.
    fn weighs_links(&self) -> bool {
        false
    }
}

impl Slot for dyn VmPlacer {
    const KEY: &str = "placer";
    const ROLE: &str = "placer of VMs";
}

/// What a tenant's controller knows.
pub struct Situation<'a> {
    pub(crate) map: &'a Map,
    pub(crate) capacities: &'a Capacities,
    pub(crate) migration: &'a MigrationSettings,
    pub(crate) vms: usize,
    pub(crate) demands: &'a [Demand],
    pub(crate) free: &'a [u32],
}

impl Situation<'_> {
    /// The network.
    pub fn topology(&self) -> &Topology {
        &self.map.topology
    }

    /// How many VMs there are to place. They are numbered from 0.
    pub fn vms(&self) -> usize {
        self.vms
    }

    /// What they have yet to send to each other.
    pub fn demands(&self) -> &[Demand] {
        self.demands
    }

    /// The slots of `host` that nobody holds, this tenant included.
    pub fn free_slots(&self, host: HostId) -> u32 {
        self.free[host.index()]
    }

    /// The payload bytes a second that the tenant expects for one flow, as `policy.capacity` finds them.
    pub fn capacity(&self, src: HostId, dst: HostId) -> f64 {
        self.capacities.path(self.map, src, dst)
    }
}

/// What one VM has yet to send to another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Demand {
    /// The VM that sends.
    pub src: usize,
    /// The VM that receives.
    pub dst: usize,
    /// The payload that is left.
    pub bytes: f64,
    /// The most bytes a second that the application sends; infinite if the network is its only limit.
    pub top_rate: f64,
    /// Its throughput as a share of its path's capacity; 1 until it is measured.
    pub utilization: f64,
}

/// A better place for running VMs.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub(crate) hosts: Vec<HostId>,
    pub(crate) cost_before: f64,
    pub(crate) cost_after: f64,
}

impl Proposal {
    /// A host for every VM, with the cost of staying and the cost of going there.
    pub fn new(hosts: Vec<HostId>, cost_before: f64, cost_after: f64) -> Self {
        Self { hosts, cost_before, cost_after }
    }

    pub(crate) fn gain(&self) -> f64 {
        gain(self.cost_before, self.cost_after)
    }
}

/// The share by which a cost falls. A linear cost can be negative.
pub fn gain(before: f64, after: f64) -> f64 {
    (before - after) / before.abs().max(f64::MIN_POSITIVE)
}

pub fn register(registry: &mut Registry) {
    registry
        .add::<dyn VmPlacer, NoSettings>("given", "deals VMs out over the racks", |_, _| Ok(Box::new(simple::Given)));
    registry.add::<dyn VmPlacer, NoSettings>("random", "puts VMs in random free slots", |_, context| {
        Ok(Box::new(simple::Random(context.random("slots"))))
    });
    registry.add::<dyn VmPlacer, _>("anneal", "searches for the VMs' cheapest placement", |settings, context| {
        Ok(Box::new(search::Anneal::new(settings, context.random("search"))?))
    });
}

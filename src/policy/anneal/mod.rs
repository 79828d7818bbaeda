//! Placers of VMs.

mod cost;
mod search;
mod simple;
#[cfg(test)]
mod tests;
mod walk;

use super::probe::{Capacities, Map, MigrationSettings};
use super::{NoSettings, Registry, Slot};
use crate::model::HostId;
pub use simple::deal;

/// Chooses a host for each VM of a tenant.
pub trait VmPlacer {
    /// Where the VMs start. There are enough free slots.
    fn place(&mut self, situation: &Situation) -> Vec<HostId>;

    /// The best that it finds for VMs that are on `hosts`, with the cost of moving them counted.
    fn improve(&mut self, _situation: &Situation, _hosts: &[HostId]) -> Option<Proposal> {
        None
    }

    /// What it would cost to be on `hosts` already.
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
    pub map: &'a Map,
    pub capacities: &'a Capacities,
    pub migration: &'a MigrationSettings,
    pub vms: usize,
    pub demands: &'a [Demand],
    /// The slots of each host that nobody holds, this tenant included.
    pub free: &'a [u32],
}

/// What one VM has yet to send to another.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub src: usize,
    pub dst: usize,
    pub bytes: f64,
    /// The most bytes a second that the application sends; infinite if the network is its only limit.
    pub top_rate: f64,
    /// Its throughput as a share of its path's capacity; 1 until it is measured.
    pub utilization: f64,
}

#[derive(Clone, Debug)]
pub struct Proposal {
    pub hosts: Vec<HostId>,
    pub cost_before: f64,
    pub cost_after: f64,
}

impl Proposal {
    pub fn gain(&self) -> f64 {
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

//! Who holds each host's slots: the scenario's own tasks and VMs, or other tenants.

use rand::seq::SliceRandom;

use super::Hosts;
use super::slot_meter::SlotMeter;
use crate::model::random::Stream;
use crate::model::{HostId, RackId};
use crate::topology::Topology;

#[derive(Debug)]
pub struct Slots {
    free: Vec<u32>,
    others: Vec<u32>,
    /// Held for a moment, by the VMs of a probe.
    borrowed: Vec<u32>,
    random: Stream,
    pub meter: SlotMeter,
}

impl Slots {
    pub fn new(topology: &Topology, hosts: &Hosts, random: Stream) -> Self {
        let free: Vec<u32> = topology.hosts().map(|host| hosts.get(host).slots).collect();
        let none = vec![0; free.len()];
        Self { others: none.clone(), borrowed: none, meter: SlotMeter::new(free.len()), free, random }
    }

    pub fn free(&self, host: HostId) -> u32 {
        self.free[host.index()]
    }

    /// Takes a slot of `host`, unless none is free.
    #[must_use]
    pub fn take(&mut self, host: HostId) -> bool {
        let free = &mut self.free[host.index()];
        let had_one = *free > 0;
        *free -= u32::from(had_one);
        self.meter.add(host, had_one.into());
        had_one
    }

    /// Gives back a slot that was taken.
    pub fn release(&mut self, host: HostId) {
        self.free[host.index()] += 1;
        self.meter.add(host, -1);
    }

    /// As [`Slots::take`], for so short a time that others had better wait than give up.
    #[must_use]
    pub fn borrow(&mut self, host: HostId) -> bool {
        let had_one = self.take(host);
        self.borrowed[host.index()] += u32::from(had_one);
        had_one
    }

    pub fn give_back(&mut self, host: HostId) {
        self.borrowed[host.index()] -= 1;
        self.release(host);
    }

    pub fn borrowed(&self, host: HostId) -> u32 {
        self.borrowed[host.index()]
    }

    /// Other tenants come or go until `wanted` slots of `rack` are free, each on a different host where possible.
    pub fn leave_free(&mut self, topology: &Topology, rack: RackId, mut wanted: u32) {
        let mut hosts: Vec<usize> = topology.hosts_in(rack).iter().map(|host| host.index()).collect();
        hosts.shuffle(&mut self.random);
        for &host in &hosts {
            self.others[host] += std::mem::take(&mut self.free[host]);
        }
        // An even share each, with the hosts that have the least to give going first so that others make up for them.
        hosts.sort_by_key(|&host| self.others[host]);
        for (served, &host) in hosts.iter().enumerate() {
            let share = (wanted / (hosts.len() - served) as u32).min(self.others[host]);
            self.others[host] -= share;
            self.free[host] = share;
            wanted -= share;
        }
    }
}

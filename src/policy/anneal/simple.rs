//! Placers that know nothing of the traffic.

use std::cmp::Reverse;

use rand::RngExt;

use super::{Situation, VmPlacer};
use crate::model::random::Stream;
use crate::model::{HostId, Result};
use crate::topology::Topology;

pub struct Given;

impl VmPlacer for Given {
    fn place(&mut self, situation: &Situation) -> Result<Vec<HostId>> {
        Ok(deal(situation.topology(), situation.free, situation.vms))
    }
}

/// Deals `count` VMs out to the racks in turn, each to the emptiest host of its rack, for as long as slots are `free`.
pub fn deal(topology: &Topology, free: &[u32], count: usize) -> Vec<HostId> {
    let (mut free, mut hosts) = (free.to_vec(), Vec::with_capacity(count));
    let mut racks: std::collections::VecDeque<_> = topology.racks().collect();
    while hosts.len() < count
        && let Some(rack) = racks.pop_front()
    {
        let emptiest = topology.hosts_in(rack).iter().min_by_key(|host| Reverse(free[host.index()]));
        if let Some(&host) = emptiest.filter(|host| free[host.index()] > 0) {
            free[host.index()] -= 1;
            hosts.push(host);
            racks.push_back(rack);
        }
    }
    hosts
}

pub struct Random(pub Stream);

impl VmPlacer for Random {
    fn place(&mut self, situation: &Situation) -> Result<Vec<HostId>> {
        Ok(scatter(situation.free, situation.vms, &mut self.0))
    }
}

/// Draws `count` of the `free` slots, each as likely as any other.
pub fn scatter(free: &[u32], count: usize, random: &mut Stream) -> Vec<HostId> {
    let mut free = free.to_vec();
    let total: u64 = free.iter().map(|&slots| u64::from(slots)).sum();
    let draws = (1..=total).rev().take(count).filter_map(|left| {
        let (drawn, mut passed) = (random.random_range(0..left), 0);
        let host = free.iter().position(|&slots| {
            passed += u64::from(slots);
            passed > drawn
        })?;
        free[host] -= 1;
        Some(HostId::new(host))
    });
    draws.collect()
}

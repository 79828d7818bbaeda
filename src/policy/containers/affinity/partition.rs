//! A first placement: services are joined along their heaviest edges into groups the size of a machine, and those
//! into groups the size of a rack.

use std::collections::BTreeMap;

use crate::policy::containers::packing::{Fill, Packing, Piece, emptiest};
use crate::workload::cluster::{Cluster, Resources};

/// A group is at most this share of the mean machine or rack, which leaves the annealer room to move.
const FILL: f64 = 0.9;

/// Disjoint sets of services.
struct Groups {
    parent: Vec<usize>,
    demand: Vec<Resources>,
}

impl Groups {
    fn root(&mut self, mut service: usize) -> usize {
        while self.parent[service] != service {
            self.parent[service] = self.parent[self.parent[service]];
            service = self.parent[service];
        }
        service
    }

    /// Joins groups, those with the most traffic between them first, while they fit in `room`.
    fn coarsen(&mut self, cluster: &Cluster, room: Resources) -> Vec<usize> {
        let mut between = BTreeMap::<_, f64>::new();
        for pair in &cluster.pairs {
            let (from, to) = (self.root(pair.from), self.root(pair.to));
            *between.entry((from.min(to), from.max(to))).or_default() += pair.traffic;
        }
        let mut edges: Vec<_> = between.into_iter().collect();
        edges.sort_by(|a, b| b.1.total_cmp(&a.1));
        for ((one, other), _) in edges {
            let (one, other) = (self.root(one), self.root(other));
            let together = self.demand[one] + self.demand[other];
            if one != other && together.fits_in(room) {
                (self.parent[other], self.demand[one]) = (one, together);
            }
        }
        (0..self.parent.len()).map(|service| self.root(service)).collect()
    }
}

/// What should share a rack.
struct RackGroup {
    containers: Vec<usize>,
    /// The same containers, by what should share a machine.
    parts: Vec<Vec<usize>>,
}

impl AsRef<[usize]> for RackGroup {
    fn as_ref(&self) -> &[usize] {
        &self.containers
    }
}

/// Places the containers of `services`, as far as it finds room for them.
pub fn place(packing: &mut Packing, services: impl Iterator<Item = usize>) {
    let cluster = packing.cluster;
    let mut racks: Vec<Fill> = (0..cluster.racks.len()).map(|rack| rack_fill(packing, rack)).collect();
    let room: Resources = racks.iter().map(|rack| rack.room * FILL).sum();
    let demand = cluster.services.iter().map(|service| service.demand * service.replicas() as f64).collect();
    let mut groups = Groups { parent: (0..cluster.services.len()).collect(), demand };
    let by_machine = groups.coarsen(cluster, room * (1.0 / cluster.machines.len() as f64));
    let by_rack = groups.coarsen(cluster, room * (1.0 / cluster.racks.len() as f64));

    let mut services: Vec<usize> = services.collect();
    services.sort_by_key(|&service| (by_rack[service], by_machine[service]));
    let rack_groups = services.chunk_by(|&a, &b| by_rack[a] == by_rack[b]).map(|services| {
        let parts = services.chunk_by(|&a, &b| by_machine[a] == by_machine[b]).map(|part| packing.unplaced_of(part));
        RackGroup { containers: packing.unplaced_of(services), parts: packing.largest_groups_first(parts.collect()) }
    });
    for group in packing.largest_groups_first(rack_groups.collect()) {
        let mut home = Home { racks: &racks, demand: packing.demand_of(&group.containers), chosen: Vec::new() };
        for part in group.parts {
            packing.put_in_pieces(part, |packing, piece| home.machine_for(packing, piece));
        }
        home.chosen.into_iter().for_each(|rack| racks[rack] = rack_fill(packing, rack));
    }
}

fn rack_fill(packing: &Packing, rack: usize) -> Fill {
    let machines = packing.cluster.racks[rack].machines.iter().map(|&machine| packing.machine(machine));
    Fill { used: machines.clone().map(|fill| fill.used).sum(), room: machines.map(|fill| fill.room).sum() }
}

/// The racks of one group: the emptiest, and more as room or the rules on spreading demand.
struct Home<'a> {
    racks: &'a [Fill],
    demand: Resources,
    chosen: Vec<usize>,
}

impl Home<'_> {
    fn machine_for(&mut self, packing: &Packing, piece: &Piece) -> Option<usize> {
        let machines = |rack: usize| packing.cluster.racks[rack].machines.iter().copied();
        let is_open =
            |rack: usize| machines(rack).any(|machine| packing.node_on(piece.containers[0], machine).is_some());
        let rack = self.chosen.iter().copied().find(|&rack| is_open(rack)).or_else(|| {
            let rack = emptiest(0..self.racks.len(), |rack| self.racks[rack].share_with(self.demand), is_open)?;
            self.chosen.push(rack);
            Some(rack)
        })?;
        let share = |machine: usize| packing.machine(machine).share_with(piece.demand);
        emptiest(machines(rack), share, |machine| packing.suits(piece, machine))
    }
}

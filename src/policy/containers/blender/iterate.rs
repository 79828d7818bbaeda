//! Where Blender's blocks go. The paper leaves that open, and asks for an even load and for room to be kept for the
//! warm blocks. Filling no machine beyond the cluster's mean use gives both.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::policy::containers::packing::{Packing, Piece, emptiest};
use crate::workload::cluster::{Placement, Resources};

pub struct Iterate<'a> {
    pub packing: Packing<'a>,
    /// How full every machine would be under a perfectly even load.
    level: f64,
    /// Where each application's last block went, if its others should follow.
    racks: Option<Vec<Option<usize>>>,
}

fn mean(shares: Resources) -> f64 {
    shares.cpu.midpoint(shares.memory)
}

impl<'a> Iterate<'a> {
    pub fn new(packing: Packing<'a>, same_rack: bool) -> Self {
        let cluster = packing.cluster;
        Self {
            packing,
            level: mean(cluster.mean_use()),
            racks: same_rack.then(|| vec![None; cluster.applications.len()]),
        }
    }

    fn piece(&self, containers: &[usize]) -> Piece {
        Piece { demand: self.packing.demand_of(containers), containers: containers.to_vec() }
    }

    fn use_with(&self, machine: usize, demand: Resources) -> f64 {
        mean((self.packing.machine(machine).used + demand).share_of(self.packing.cluster.machines[machine].capacity))
    }

    fn home_rack(&self, block: &[usize]) -> Option<usize> {
        self.racks.as_ref()?[self.packing.cluster.service_of(block[0]).application]
    }

    /// Returns the containers that a rule keeps off `machine`.
    fn put(&mut self, piece: Piece, machine: usize) -> Vec<usize> {
        let cluster = self.packing.cluster;
        if let Some(racks) = &mut self.racks {
            racks[cluster.service_of(piece.containers[0]).application] = Some(cluster.machines[machine].rack);
        }
        self.packing.put_on(piece, machine)
    }

    /// The `able` machine that would be least full with `demand`, in `rack` if there is one there.
    fn least_used(&self, demand: Resources, rack: Option<usize>, able: impl Fn(usize) -> bool) -> Option<usize> {
        let (cluster, share) = (self.packing.cluster, |machine| self.use_with(machine, demand));
        let near = rack.and_then(|rack| emptiest(cluster.racks[rack].machines.iter().copied(), share, &able));
        near.or_else(|| emptiest(0..cluster.machines.len(), share, &able))
    }

    /// Puts a block on one machine, which it returns; or spreads it, if it fits on none.
    pub fn put_whole(&mut self, block: &[usize]) -> Option<usize> {
        block.first()?;
        let piece = self.piece(block);
        let machine =
            self.least_used(piece.demand, self.home_rack(block), |machine| self.packing.suits(&piece, machine));
        let rest = match machine {
            Some(machine) => self.put(piece, machine),
            None => piece.containers,
        };
        self.spread(&rest, machine);
        machine
    }

    /// Cuts a block along its sequence into pieces that each bring a machine up to the level. It starts on `first`, and
    /// stays in a rack for as long as that has a machine below the level. What fits nowhere stays unplaced.
    pub fn spread(&mut self, block: &[usize], mut first: Option<usize>) {
        let mut rest = block.to_vec();
        let mut rack = rest.first().and_then(|_| self.home_rack(block));
        while let Some(&next) = rest.first() {
            let (cluster, demand) = (self.packing.cluster, self.packing.demand(next));
            let admits = |machine| self.packing.node_on(next, machine).is_some();
            let is_open = |machine| self.is_below_level(machine, Resources::ZERO, demand) && admits(machine);
            let wanted = first.take().filter(|&machine| rack.is_none_or(|rack| cluster.machines[machine].rack == rack));
            let machine =
                wanted.filter(|&machine| is_open(machine)).or_else(|| self.least_used(Resources::ZERO, rack, is_open));
            let Some(machine) = machine.or_else(|| self.least_used(demand, None, admits)) else {
                rest.remove(0);
                continue;
            };
            let mut taken = demand;
            let length = 1 + rest[1..]
                .iter()
                .map(|&container| self.packing.demand(container))
                .take_while(|&demand| {
                    let before = taken;
                    taken += demand;
                    self.is_below_level(machine, before, demand) && self.packing.machine(machine).takes(taken)
                })
                .count();
            let refused = self.put(self.piece(&rest[..length]), machine);
            rest.splice(..length, refused);
            rack = Some(cluster.machines[machine].rack);
        }
    }

    /// Whether `more` would bring a machine that has got `extra` nearer to the level.
    fn is_below_level(&self, machine: usize, extra: Resources, more: Resources) -> bool {
        self.use_with(machine, extra + more * 0.5) <= self.level
    }

    /// Puts a block on the machine that holds most of it in `current`, of those that have room. Returns whether one has.
    pub fn gather(&mut self, block: &[usize], current: &Placement) -> bool {
        let (cluster, piece) = (self.packing.cluster, self.piece(block));
        let mut held = BTreeMap::<usize, usize>::new();
        block.iter().for_each(|&container| *held.entry(cluster.nodes[current[container]].machine).or_default() += 1);
        let able = held.into_iter().filter(|&(machine, _)| self.packing.suits(&piece, machine));
        let Some((machine, _)) = able.min_by_key(|&(_, count)| Reverse(count)) else { return false };
        let is_there = |container: &usize| cluster.nodes[current[*container]].machine == machine;
        self.packing.keep_where_room(block.iter().copied().filter(is_there), current);
        let coming: Vec<usize> =
            block.iter().copied().filter(|&container| self.packing.node_of(container).is_none()).collect();
        let refused = self.packing.put_on(self.piece(&coming), machine);
        self.packing.keep_where_room(refused, current);
        true
    }
}

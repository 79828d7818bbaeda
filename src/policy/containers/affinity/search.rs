//! One step of the search: containers go to a machine where they have traffic, and push others out if it is full.

use rand::RngExt;
use rand::seq::IndexedRandom;
use smallvec::SmallVec;

use crate::model::random::Stream;
use crate::policy::containers::graph::Vertex;
use crate::policy::containers::ledger::Ledger;
use crate::policy::containers::packing::Packing;
use crate::workload::cluster::{Cluster, Placement};

/// The most containers that set out in one step.
const LARGEST_GROUP: usize = 64;
/// What a step and a container's move count as in the ledger's measure of work.
const STEP_WORK: u64 = 40;
const MOVE_WORK: u64 = 20;

/// A limit on how many containers end up away from where they were.
pub struct Leash<'a> {
    pub home: &'a Placement,
    pub most: usize,
    pub away: usize,
    /// What each of them adds to the energy.
    pub toll: f64,
}

pub struct Search<'a> {
    pub packing: Packing<'a>,
    pub ledger: Ledger<'a>,
    pub leash: Option<Leash<'a>>,
    pub random: &'a mut Stream,
    cluster: &'a Cluster,
    graph: &'a [Vertex],
    /// The containers that this step has lifted, each with the node that it was on.
    lifted: Vec<(usize, usize)>,
    group: Vec<usize>,
}

impl<'a> Search<'a> {
    pub fn new(packing: Packing<'a>, ledger: Ledger<'a>, graph: &'a [Vertex], random: &'a mut Stream) -> Self {
        let cluster = packing.cluster;
        Self { packing, ledger, leash: None, random, cluster, graph, lifted: Vec::new(), group: Vec::new() }
    }

    /// Tries a move that starts with `container`, and keeps it if it adds at most `allowance` to the energy.
    pub fn step(&mut self, container: usize, allowance: f64) {
        self.ledger.work += STEP_WORK;
        let (Some(from), Some(to)) = (self.packing.machine_of(container), self.destination(container)) else { return };
        if from == to || !self.cluster.service_of(container).allows(to) {
            return;
        }
        let limit = self.ledger.energy() + allowance;
        self.gather(container, from);
        let cluster = self.cluster;
        for same in self.group.chunk_by(|&a, &b| cluster.containers[a].service == cluster.containers[b].service) {
            self.ledger.shift(cluster.containers[same[0]].service, same.len(), from, to);
        }
        // An exchange keeps the load even where a move alone would not.
        let trades = self.ledger.weighs_balance() && self.random.random();
        // Most steps end here, before the dearer work of making room.
        let is_promising = trades || self.ledger.energy() + self.toll_for_group(from, to) <= limit;
        if is_promising && self.carry_out(from, to, trades, limit).is_some() && self.settle(limit) {
            self.ledger.commit();
        } else {
            self.ledger.roll_back();
            self.lifted.iter().for_each(|&(container, _)| self.packing.lift(container));
            self.lifted.iter().for_each(|&(container, node)| self.packing.put(container, node));
        }
        self.ledger.work += MOVE_WORK * self.lifted.len() as u64;
        self.lifted.clear();
    }

    /// Mostly the machine of a peer, and the heavier peers more often; else one in a peer's rack, that of a fellow
    /// replica, or any.
    fn destination(&mut self, container: usize) -> Option<usize> {
        let service = self.cluster.containers[container].service;
        let (edges, draw) = (&self.graph[service].edges, self.random.random_range(0..16_u32));
        if let Some(leash) = self.leash.as_ref().filter(|_| draw < 3 || self.graph[service].is_silent()) {
            return Some(self.cluster.nodes[leash.home[container]].machine);
        }
        if draw == 15 || (edges.is_empty() && self.ledger.weighs_balance()) {
            return Some(self.random.random_range(0..self.cluster.machines.len()));
        }
        let rank = (self.random.random::<f32>().powi(2) * edges.len() as f32) as usize;
        let peer = edges.get(rank).filter(|_| draw != 14).map_or(service, |edge| edge.peer);
        let replica = self.random.random_range(self.cluster.services[peer].containers.clone());
        let machine = self.packing.machine_of(replica)?;
        match draw {
            11..=13 if self.cluster.racks.len() > 1 => self.in_rack_of(machine),
            _ => Some(machine),
        }
    }

    fn in_rack_of(&mut self, machine: usize) -> Option<usize> {
        self.cluster.racks[self.cluster.machines[machine].rack].machines.choose(self.random).copied()
    }

    /// Chooses who goes: `container` alone, or with its fellow replicas on the machine, or with their peers there too.
    /// Of each of those services it takes all that are there, or the same share of its replicas as of the first.
    fn gather(&mut self, container: usize, machine: usize) {
        self.group.clear();
        let most_services: usize = match self.random.random_range(0..16_u32) {
            0..8 => return self.group.push(container),
            8..10 => 1,
            _ => 2 << self.random.random_range(0..5),
        };
        let replicas = self.cluster.service_of(container).replicas();
        let share = (most_services > 1 && replicas > 1 && self.random.random()).then(|| 1.0 / replicas as f64);
        let mut services = SmallVec::<[usize; LARGEST_GROUP]>::from_elem(self.cluster.containers[container].service, 1);
        let mut next = 0;
        while let Some(&service) = services.get(next).filter(|_| self.group.len() < LARGEST_GROUP) {
            next += 1;
            let before = self.group.len();
            self.gather_replicas(service, machine);
            if let Some(share) = share {
                let wanted = share * self.cluster.services[service].replicas() as f64 + self.random.random::<f64>();
                self.group.truncate(before + wanted as usize);
            }
            for edge in &self.graph[service].edges {
                if services.len() == most_services {
                    break;
                }
                self.ledger.work += 1;
                if self.ledger.holds(edge.peer, machine) && !services.contains(&edge.peer) {
                    services.push(edge.peer);
                }
            }
        }
    }

    fn gather_replicas(&mut self, service: usize, machine: usize) {
        let (cluster, packing) = (self.cluster, &self.packing);
        let (replicas, nodes) = (cluster.services[service].containers.clone(), cluster.machines[machine].nodes.clone());
        let is_free = |container: &usize| cluster.containers[*container].pin.is_none();
        self.ledger.work += replicas.len().min(LARGEST_GROUP) as u64 / 2;
        if replicas.len() <= LARGEST_GROUP {
            let is_here = |container: &usize| packing.node_of(*container).is_some_and(|node| nodes.contains(&node));
            self.group.extend(replicas.filter(is_here).filter(is_free));
        } else {
            let residents = nodes.flat_map(|node| packing.residents(node)).copied();
            self.group.extend(residents.filter(|container| replicas.contains(container)).filter(is_free));
        }
    }

    fn toll_for_group(&self, from: usize, to: usize) -> f64 {
        let Some(leash) = &self.leash else { return 0.0 };
        let homes = self.group.iter().map(|&container| self.cluster.nodes[leash.home[container]].machine);
        homes.map(|home| f64::from(i8::from(home == from) - i8::from(home == to))).sum::<f64>() * leash.toll
    }

    fn lift(&mut self, container: usize) {
        self.lifted.extend(self.packing.node_of(container).map(|node| (container, node)));
        self.packing.lift(container);
    }

    /// A node of `machine` that admits a lifted container: the one that it calls home, if that does.
    fn node_on(&self, container: usize, machine: usize) -> Option<usize> {
        let home = self.leash.as_ref().map(|leash| leash.home[container]);
        home.filter(|&node| self.cluster.nodes[node].machine == machine && self.packing.admits(container, node))
            .or_else(|| self.packing.node_on(container, machine))
    }

    /// Moves the group, and with `trades` one container the other way. Fails where a rule forbids that, or once making
    /// room has cost more than `limit` allows.
    fn carry_out(&mut self, from: usize, to: usize, trades: bool, limit: f64) -> Option<()> {
        (0..self.group.len()).for_each(|position| self.lift(self.group[position]));
        if trades {
            let node = self.random.random_range(self.cluster.machines[to].nodes.clone());
            let partner = self.loosest(node, from)?;
            self.lift(partner);
            self.packing.put(partner, self.node_on(partner, from)?);
            self.ledger.shift(self.cluster.containers[partner].service, 1, to, from);
        }
        for position in 0..self.group.len() {
            let container = self.group[position];
            self.packing.permits(container, to).then_some(())?;
            let node = self.node_on(container, to).or_else(|| self.make_room(container, from, to, limit))?;
            self.packing.put(container, node);
        }
        Some(())
    }

    fn make_room(&mut self, container: usize, from: usize, to: usize, limit: f64) -> Option<usize> {
        const MOST_EVICTED: usize = 6;
        let (demand, node) =
            (self.packing.demand(container), self.random.random_range(self.cluster.machines[to].nodes.clone()));
        for _ in 0..MOST_EVICTED {
            let victim = self.loosest(node, from)?;
            self.lift(victim);
            let refuge = self.refuge(victim, node, from)?;
            self.packing.put(victim, refuge);
            self.ledger.shift(self.cluster.containers[victim].service, 1, to, self.cluster.nodes[refuge].machine);
            (self.ledger.energy() + self.toll_for_group(from, to) <= limit).then_some(())?;
            if self.packing.node(node).takes(demand) {
                return self.packing.admits(container, node).then_some(node);
            }
        }
        None
    }

    /// Of a few residents of `node`, the one that loses least by going to the machine `other`.
    fn loosest(&mut self, node: usize, other: usize) -> Option<usize> {
        const COMPARED: usize = 2;
        let mut best: Option<(f64, usize)> = None;
        for _ in 0..COMPARED {
            let resident = *self.packing.residents(node).choose(self.random)?;
            let container = &self.cluster.containers[resident];
            if container.pin.is_none() && self.lifted.iter().all(|&(moved, _)| moved != resident) {
                let price = self.ledger.price(container.service, self.cluster.nodes[node].machine, other);
                best = best.filter(|best| best.0 <= price).or(Some((price, resident)));
            }
        }
        best.map(|(_, resident)| resident)
    }

    /// Where a container that is pushed off `node` goes: to another VM there, in exchange, nearby, or anywhere.
    fn refuge(&mut self, victim: usize, node: usize, from: usize) -> Option<usize> {
        const GUESSES: usize = 4;
        let machine = self.cluster.nodes[node].machine;
        let mut other_vms = self.cluster.machines[machine].nodes.clone().filter(|&other| other != node);
        let beside = other_vms.find(|&other| self.packing.admits(victim, other));
        beside.or_else(|| self.node_on(victim, from)).or_else(|| {
            (0..GUESSES).find_map(|guess| {
                let anywhere = self.random.random_range(0..self.cluster.machines.len());
                let other = if guess < GUESSES / 2 { self.in_rack_of(machine)? } else { anywhere };
                self.node_on(victim, other).filter(|_| other != machine)
            })
        })
    }

    /// Whether the finished step is kept.
    fn settle(&mut self, limit: f64) -> bool {
        let Some(leash) = &mut self.leash else { return self.ledger.energy() <= limit };
        let change = |&(container, was_on): &(usize, usize)| {
            let home = leash.home[container];
            isize::from(self.packing.node_of(container) != Some(home)) - isize::from(was_on != home)
        };
        let change: isize = self.lifted.iter().map(change).sum();
        let away = leash.away.saturating_add_signed(change);
        let is_kept = (away <= leash.most || change <= 0) && self.ledger.energy() + change as f64 * leash.toll <= limit;
        if is_kept {
            leash.away = away;
        }
        is_kept
    }
}

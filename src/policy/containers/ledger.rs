//! The cost of a placement, kept up to date move by move, with moves that can be taken back.

use super::balance::Balance;
use super::counts::Counts;
use super::graph::Vertex;
use super::packing::Packing;
use crate::workload::cluster::{Balancing, Level};

/// What a unit of traffic above a link's limit counts as, in links crossed. No saving in cost makes up for it.
const OVERLOAD_PENALTY: f64 = 40.0;

#[derive(Clone, Copy)]
struct Link {
    sent: f64,
    received: f64,
    limit: f64,
}

impl Link {
    /// What leaves a place crosses two more links: the one out of it, and one into another.
    #[inline]
    fn energy(self) -> f64 {
        let excess = |load: f64| if load > self.limit { load - self.limit } else { 0.0 };
        self.sent + self.received + OVERLOAD_PENALTY * (excess(self.sent) + excess(self.received))
    }
}

struct Tier {
    /// By machine.
    place_of: Vec<usize>,
    counts: Counts,
    links: Vec<Link>,
}

struct Change {
    tier: usize,
    service: usize,
    place: usize,
    replicas: i32,
    link_before: Link,
    energy_before: f64,
}

pub struct Ledger<'a> {
    graph: &'a [Vertex],
    balancing: Balancing,
    /// Only the levels that have more than one place.
    tiers: Vec<Tier>,
    balance: Option<Balance<'a>>,
    energy: f64,
    journal: Vec<Change>,
    /// A measure of the time spent, which is the same on every machine.
    pub work: u64,
}

impl<'a> Ledger<'a> {
    /// For the containers that `packing` has placed. A link's limit is the share `max_link_use` of its rate.
    pub fn new(packing: &Packing, graph: &'a [Vertex], max_link_use: f64, balance: Option<Balance<'a>>) -> Self {
        let cluster = packing.cluster;
        let tiers = Level::ALL.into_iter().filter_map(|level| {
            let limits = cluster.rates(level).into_iter().map(|rate| rate.unwrap_or(f64::INFINITY) * max_link_use);
            let links: Vec<Link> = limits.map(|limit| Link { sent: 0.0, received: 0.0, limit }).collect();
            let place_of = (0..cluster.machines.len()).map(|machine| cluster.place_of(machine, level)).collect();
            (links.len() > 1).then(|| Tier { place_of, counts: Counts::new(graph.len(), links.len()), links })
        });
        let (tiers, balancing) = (tiers.collect(), cluster.balancing);
        let mut ledger = Self { graph, balancing, tiers, balance, energy: 0.0, journal: Vec::new(), work: 0 };
        for (index, container) in cluster.containers.iter().enumerate() {
            let Some(machine) = packing.machine_of(index) else { continue };
            for tier in 0..ledger.tiers.len() {
                ledger.change(tier, container.service, ledger.tiers[tier].place_of[machine], 1);
            }
            ledger.commit();
        }
        ledger.work = 0;
        ledger
    }

    pub fn weighs_balance(&self) -> bool {
        self.balance.is_some()
    }

    /// The cost, and the penalties for overloaded links and for an uneven load.
    #[inline]
    pub fn energy(&self) -> f64 {
        self.energy
    }

    /// Whether `machine` holds a replica of a service that has traffic. There must be more than one machine.
    #[inline]
    pub fn holds(&self, service: usize, machine: usize) -> bool {
        self.tiers[0].counts.get(service, machine) > 0
    }

    /// Moves replicas of `service` between two machines.
    #[inline]
    pub fn shift(&mut self, service: usize, replicas: usize, from: usize, to: usize) {
        if self.graph[service].is_silent() && self.balance.is_none() {
            return;
        }
        for tier in 0..self.tiers.len() {
            let (from, to) = (self.tiers[tier].place_of[from], self.tiers[tier].place_of[to]);
            if from == to {
                break;
            }
            self.change(tier, service, from, -(replicas as i32));
            self.change(tier, service, to, replicas as i32);
        }
    }

    /// What moving one replica would add to the energy.
    pub fn price(&mut self, service: usize, from: usize, to: usize) -> f64 {
        let (mark, before) = (self.journal.len(), self.energy);
        self.shift(service, 1, from, to);
        let after = self.energy;
        self.roll_back_to(mark);
        after - before
    }

    #[inline]
    fn change(&mut self, tier: usize, service: usize, place: usize, replicas: i32) {
        let (Tier { counts, links, .. }, vertex) = (&mut self.tiers[tier], &self.graph[service]);
        let count = counts.add(service, place, replicas);
        let after = f64::from(count) * vertex.share;
        let before = f64::from(count.wrapping_add_signed(-replicas)) * vertex.share;
        let kept = |own, other| self.balancing.kept(own, other);
        let mut newly_kept = vertex.inner * (kept(after, after) - kept(before, before));
        for edge in &vertex.edges {
            let peer = f64::from(counts.get(edge.peer, place)) * edge.peer_share;
            newly_kept += edge.traffic * (kept(after, peer) - kept(before, peer));
        }
        let link = &mut links[place];
        self.journal.push(Change { tier, service, place, replicas, link_before: *link, energy_before: self.energy });
        let energy_before = link.energy();
        link.sent += vertex.sends * (after - before) - newly_kept;
        link.received += vertex.receives * (after - before) - newly_kept;
        self.energy += link.energy() - energy_before;
        if let Some(balance) = self.balance.as_mut().filter(|_| tier == 0) {
            self.energy += balance.add(service, place, replicas);
        }
        self.work += 10 + vertex.edges.len() as u64;
    }

    /// Makes the shifts so far final.
    #[inline]
    pub fn commit(&mut self) {
        self.journal.clear();
    }

    /// Takes back the shifts since the last commit.
    #[inline]
    pub fn roll_back(&mut self) {
        self.roll_back_to(0);
    }

    fn roll_back_to(&mut self, mark: usize) {
        for change in self.journal.drain(mark..).rev() {
            let tier = &mut self.tiers[change.tier];
            tier.counts.add(change.service, change.place, -change.replicas);
            if let Some(balance) = self.balance.as_mut().filter(|_| change.tier == 0) {
                balance.add(change.service, change.place, -change.replicas);
            }
            (tier.links[change.place], self.energy) = (change.link_before, change.energy_before);
        }
    }
}

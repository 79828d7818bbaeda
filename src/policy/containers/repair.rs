//! Finds room for the containers that a placer left over, by moving others out of the way if need be.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::packing::Packing;
use crate::model::random::{self, Stream};
use crate::model::{Error, Result};
use crate::workload::cluster::{Placement, Resources};

/// How many ways of making room are compared each time.
const CANDIDATES: usize = 24;
/// How many nodes may be looked at, in all, for containers that have no room.
const PATIENCE: usize = 100_000_000;

impl Packing<'_> {
    /// Places every container that is not placed yet, or says which does not fit and why.
    pub fn finish(&mut self) -> Result<Placement> {
        let (mut random, typical) = (random::stream(0, "repair"), self.cluster.typical_machine());
        let mut patience = (PATIENCE / self.cluster.nodes.len()).min(2000 + 20 * self.cluster.containers.len());
        let mut waiting = self.largest_first();
        waiting.reverse();
        let mut first_refusal = None;
        while let Some(container) = waiting.pop() {
            if let Some(node) = self.tightest(container) {
                self.put(container, node);
                continue;
            }
            let refusal = first_refusal.get_or_insert_with(|| self.refusal(container));
            patience = patience.checked_sub(1).ok_or_else(|| refusal.clone())?;
            match self.least_eviction(container, typical, &mut random) {
                Some((node, evicted)) => {
                    evicted.iter().for_each(|&other| self.lift(other));
                    self.put(container, node);
                    waiting.extend(evicted);
                }
                None => {
                    // A rule may keep it off every machine, until a service that it must be apart from makes way.
                    waiting.extend(self.lift_a_rival(container, &mut random));
                    waiting.push(container);
                }
            }
        }
        self.placement().ok_or_else(|| Error::failed("a container was left unplaced"))
    }

    fn lift_a_rival(&mut self, container: usize, random: &mut Stream) -> Option<usize> {
        let &(rival, _) = self.cluster.service_of(container).apart.choose(random)?;
        let replica = random.random_range(self.cluster.services[rival].containers.clone());
        self.node_of(replica).filter(|_| self.cluster.containers[replica].pin.is_none())?;
        self.lift(replica);
        Some(replica)
    }

    fn tightest(&self, container: usize) -> Option<usize> {
        let demand = self.demand(container);
        let admitting = (0..self.cluster.nodes.len()).filter(|&node| self.admits(container, node));
        let fullness = admitting.map(|node| (self.node(node).share_with(demand), node));
        fullness.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, node)| node)
    }

    fn permitted_nodes(&self, container: usize) -> Vec<usize> {
        (0..self.cluster.nodes.len())
            .filter(|&node| self.permits(container, self.cluster.nodes[node].machine))
            .collect()
    }

    /// A node and who must leave it. Small containers are preferred, since they are the easiest to place again.
    fn least_eviction(&self, container: usize, typical: Resources, random: &mut Stream) -> Option<(usize, Vec<usize>)> {
        let (demand, mut nodes) = (self.demand(container), self.permitted_nodes(container));
        nodes.retain(|&node| demand.fits_in(self.node(node).room));
        // Sometimes taking the first way found keeps the search from going round in circles.
        let tries = if random.random_ratio(1, 8) { 1 } else { CANDIDATES };
        let ways = (0..tries).filter_map(|_| {
            let node = *nodes.choose(random)?;
            let evicted = self.make_room(demand, node, random)?;
            let upset: f64 = evicted.iter().map(|&other| self.demand(other).dominant_share(typical).powi(2)).sum();
            Some((upset, node, evicted))
        });
        ways.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, node, evicted)| (node, evicted))
    }

    fn make_room(&self, demand: Resources, node: usize, random: &mut Stream) -> Option<Vec<usize>> {
        let mut movable = self.residents(node).to_vec();
        movable.retain(|&other| self.cluster.containers[other].pin.is_none());
        let (mut fill, mut evicted) = (self.node(node), Vec::new());
        while !fill.takes(demand) || evicted.len() as isize <= -self.vacancies(node) {
            let position = (!movable.is_empty()).then(|| random.random_range(0..movable.len()))?;
            evicted.push(movable.swap_remove(position));
            fill.used -= self.demand(evicted[evicted.len() - 1]);
        }
        Some(evicted)
    }

    fn refusal(&self, container: usize) -> Error {
        let (demand, nodes) = (self.demand(container), self.permitted_nodes(container));
        let name = &self.cluster.containers[container].name;
        if nodes.iter().all(|&node| self.vacancies(node) <= 0) {
            let problem = "the rules on where it may be, and on how many containers a machine takes, leave none";
            return Error::input(format!("no machine was found for `{name}`: {problem}"))
                .with_help("relax the constraints");
        }
        let is_short = |part: Resources| nodes.iter().all(|&node| !self.node(node).takes(part));
        let lacking = match (Resources { memory: 0.0, ..demand }, Resources { cpu: 0.0, ..demand }) {
            (cpu, _) if is_short(cpu) => "the CPU",
            (_, memory) if is_short(memory) => "the memory",
            _ => "both the CPU and the memory",
        };
        Error::input(format!("no room was found for `{name}`: no machine that may hold it has {lacking} left"))
            .with_help("the cluster is too small; add machines, or relax the constraints")
    }
}

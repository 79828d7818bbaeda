//! The moves from one placement to another, in an order in which each fits when it is made.

use std::collections::BTreeMap;

use super::constraints;
use super::graph::{self, Vertex};
use super::ledger::Ledger;
use super::packing::{Packing, emptiest};
use crate::workload::cluster::{Cluster, Placement};

/// One container goes from one node to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub container: usize,
    pub from: usize,
    pub to: usize,
}

/// `goal`, with the replicas of each service exchanged so that they stay on their node, machine or rack if they can.
pub fn align(cluster: &Cluster, current: &Placement, goal: &Placement) -> Placement {
    let places: [&dyn Fn(usize) -> usize; 4] =
        [&|node| node, &|node| cluster.nodes[node].machine, &|node| cluster.machine_of(node).rack, &|_| 0];
    let mut aligned = goal.clone();
    for service in &cluster.services {
        let mut replicas: Vec<usize> =
            service.containers.clone().filter(|&c| cluster.containers[c].pin.is_none()).collect();
        let mut nodes: Vec<usize> = replicas.iter().map(|&container| goal[container]).collect();
        for place_of in places {
            let mut vacant = BTreeMap::<usize, Vec<usize>>::new();
            nodes.into_iter().for_each(|node| vacant.entry(place_of(node)).or_default().push(node));
            replicas.retain(|&container| {
                let node = vacant.get_mut(&place_of(current[container])).and_then(Vec::pop);
                node.inspect(|&node| aligned.0[container] = node).is_none()
            });
            nodes = vacant.into_values().flatten().collect();
        }
    }
    aligned
}

/// How many moves the way from `current` to `goal` takes.
pub fn length(cluster: &Cluster, current: &Placement, goal: &Placement) -> usize {
    Walk::new(cluster, &graph::of(cluster), current, goal).follow(usize::MAX).len()
}

/// The whole way to `goal` if that takes at most `max_moves`; or else the start of it, up to where the cost is lowest.
pub fn plan(cluster: &Cluster, current: &Placement, goal: &Placement, max_moves: usize) -> Vec<Move> {
    let graph = graph::of(cluster);
    let mut walk = Walk::new(cluster, &graph, current, goal);
    let start = walk.ledger.energy();
    let mut steps = walk.follow(max_moves);
    let arrives = steps.len() <= max_moves && walk.pending.is_empty();
    steps.truncate(max_moves);
    // Moves that mend a broken constraint are worth making whatever they cost.
    if !arrives && constraints::violations(cluster, current).is_empty() {
        let energies = std::iter::once(start).chain(steps.iter().map(|&(_, energy)| energy));
        steps.truncate(energies.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(length, _)| length));
    }
    steps.into_iter().map(|(step, _)| step).collect()
}

struct Walk<'a> {
    graph: &'a [Vertex],
    now: Packing<'a>,
    goal: Packing<'a>,
    ledger: Ledger<'a>,
    /// The moves still to make.
    pending: Vec<Move>,
    parked: Vec<bool>,
    /// The moves made, each with the energy after it.
    steps: Vec<(Move, f64)>,
}

impl<'a> Walk<'a> {
    fn new(cluster: &'a Cluster, graph: &'a [Vertex], current: &Placement, goal: &Placement) -> Self {
        let (now, goal) = (Packing::of(cluster, current), align(cluster, current, goal));
        let moves =
            (0..goal.0.len()).map(|container| Move { container, from: current[container], to: goal[container] });
        Self {
            graph,
            ledger: Ledger::new(&now, graph, 1.0, None),
            now,
            pending: moves.filter(|step| step.from != step.to).collect(),
            parked: vec![false; goal.0.len()],
            goal: Packing::of(cluster, &goal),
            steps: Vec::new(),
        }
    }

    /// Moves until it arrives, is stuck, or has made `enough` moves. What mends a constraint goes first, then what
    /// lowers the cost, and then the rest.
    fn follow(&mut self, enough: usize) -> Vec<(Move, f64)> {
        while self.steps.len() < enough && !self.pending.is_empty() {
            let mut priced: Vec<_> =
                std::mem::take(&mut self.pending).into_iter().map(|step| (self.price(step), step)).collect();
            priced.sort_by(|a, b| a.0.total_cmp(&b.0));
            self.pending = priced.into_iter().map(|(_, step)| step).collect();
            let has_moved = self.make_all(|walk, step| !walk.fits(step.container, step.from))
                || self.make_all(|walk, step| walk.price(step) < 0.0)
                || self.make_all(|_, _| true)
                || self.park_some();
            if !has_moved {
                break;
            }
        }
        std::mem::take(&mut self.steps)
    }

    fn price(&mut self, Move { container, from, to }: Move) -> f64 {
        let cluster = self.now.cluster;
        self.ledger.price(cluster.containers[container].service, cluster.nodes[from].machine, cluster.nodes[to].machine)
    }

    /// Whether `container` would be admitted to `node`, once it is off its own.
    fn fits(&mut self, container: usize, node: usize) -> bool {
        let was_on = self.now.node_of(container);
        self.now.lift(container);
        let fits = self.now.admits(container, node);
        was_on.into_iter().for_each(|node| self.now.put(container, node));
        fits
    }

    /// Makes the pending moves that are `wanted` and fit. Returns whether there were any.
    fn make_all(&mut self, wanted: impl Fn(&mut Self, Move) -> bool) -> bool {
        let before = self.steps.len();
        for step in std::mem::take(&mut self.pending) {
            if self.fits(step.container, step.to) && wanted(self, step) {
                self.make(step);
            } else {
                self.pending.push(step);
            }
        }
        self.steps.len() > before
    }

    fn make(&mut self, step @ Move { container, from, to }: Move) {
        let cluster = self.now.cluster;
        self.now.lift(container);
        self.now.put(container, to);
        self.ledger.shift(
            cluster.containers[container].service,
            1,
            cluster.nodes[from].machine,
            cluster.nodes[to].machine,
        );
        self.ledger.commit();
        self.steps.push((step, self.ledger.energy()));
    }

    /// Where every move waits for another, sets aside a few containers from machines that others wait for.
    fn park_some(&mut self) -> bool {
        let cluster = self.now.cluster;
        let mut is_awaited = vec![false; cluster.machines.len()];
        self.pending.iter().for_each(|step| is_awaited[cluster.nodes[step.to].machine] = true);
        let mut pending = std::mem::take(&mut self.pending);
        // The least rewarding move is put off. One with no traffic can stay where it is parked, saving a move.
        pending.reverse();
        pending.sort_by_key(|step| !self.graph[cluster.containers[step.container].service].is_silent());
        let (before, most) = (self.steps.len(), 1 + pending.len() / 100);
        for step in &mut pending {
            let machine = cluster.nodes[step.from].machine;
            if self.steps.len() < before + most && is_awaited[machine] && self.park(step) {
                is_awaited[machine] = false;
            }
        }
        self.pending = pending.into_iter().filter(|step| step.from != step.to).collect();
        self.steps.len() > before
    }

    /// Moves the container of `step` aside, at most once, and leaves in `step` the rest of its way.
    fn park(&mut self, step: &mut Move) -> bool {
        let (cluster, Move { container, from, to }) = (self.now.cluster, *step);
        if std::mem::replace(&mut self.parked[container], true) {
            return false;
        }
        self.now.lift(container);
        self.goal.lift(container);
        let (now, demand) = (&self.now, self.now.demand(container));
        let emptiest_of = |able: &dyn Fn(usize) -> bool| {
            let is_open = |node| node != from && now.admits(container, node) && able(node);
            emptiest(0..cluster.nodes.len(), |node| now.node(node).share_with(demand), is_open)
        };
        let is_silent = self.graph[cluster.containers[container].service].is_silent();
        let for_good = is_silent.then(|| emptiest_of(&|node| self.goal.admits(container, node))).flatten();
        let aside = for_good.or_else(|| emptiest_of(&|_| true));
        *step = Move { container, from: aside.unwrap_or(from), to: for_good.unwrap_or(to) };
        self.goal.put(container, step.to);
        self.now.put(container, from);
        self.parked[container] = aside.is_some();
        aside.inspect(|&to| self.make(Move { container, from, to })).is_some()
    }
}

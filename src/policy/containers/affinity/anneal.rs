//! The annealing schedule: how long the search runs, and how much worse a step may make things at each stage.

use rand::RngExt;
use rand_distr::Exp1;

use super::search::{Leash, Search};
use crate::policy::containers::graph::Vertex;
use crate::policy::containers::packing::Packing;

/// The search's budget in the ledger's measure: for each container that has traffic, and at most.
const WORK_PER_CONTAINER: f64 = 3e5;
const MOST_WORK: f64 = 6e8;
/// How often the temperature falls. It starts at the mean traffic of a container.
const STAGES: u32 = 400;
/// The last temperature, as a share of the first.
const COOLING: f64 = 0.001;
/// After this share of the stages, no step may make things worse.
const QUENCH: f64 = 0.98;

/// Returns the best state that the search was in at the end of a stage.
pub fn anneal<'a>(mut search: Search<'a>, graph: &[Vertex], effort: f64) -> Packing<'a> {
    let cluster = search.packing.cluster;
    let traffic = |container: usize| graph[cluster.containers[container].service].traffic_per_replica();
    let matters = |container: usize| search.ledger.weighs_balance() || traffic(container) > 0.0;
    // Any other is picked only to be sent home.
    let is_movable = |&container: &usize| {
        cluster.containers[container].pin.is_none() && (search.leash.is_some() || matters(container))
    };
    let mut picks: Vec<usize> = (0..cluster.containers.len()).filter(is_movable).collect();
    let talkers = picks.iter().filter(|&&container| matters(container)).count() as f64;
    let budget = (talkers * WORK_PER_CONTAINER).min(MOST_WORK) * effort;
    if budget == 0.0 {
        return search.packing;
    }
    let mean = picks.iter().map(|&container| traffic(container)).sum::<f64>() / talkers;
    let mean = mean.max(f64::MIN_POSITIVE);
    // Busy containers are picked more often.
    for container in picks.clone() {
        picks.extend(std::iter::repeat_n(container, (traffic(container) / mean).sqrt() as usize));
    }
    search.leash.iter_mut().for_each(|leash| leash.toll = mean);
    let mut best = Snapshot::of(&search);
    for stage in 1..=STAGES {
        let progress = f64::from(stage) / f64::from(STAGES);
        let temperature = if progress > QUENCH { 0.0 } else { mean * COOLING.powf(progress) };
        while (search.ledger.work as f64) < budget * progress {
            let container = picks[search.random.random_range(0..picks.len())];
            let allowance = temperature * search.random.sample::<f64, _>(Exp1);
            search.step(container, allowance);
        }
        search.leash.iter_mut().for_each(|leash| adjust_toll(leash, mean * COOLING * 0.01));
        if search.ledger.energy() <= best.energy {
            best = Snapshot::of(&search);
        }
    }
    best.restore(search.packing)
}

/// The toll settles where the moves that are worth it just use up the limit.
fn adjust_toll(leash: &mut Leash, least: f64) {
    let is_taut = leash.away as f64 >= leash.most as f64 * 0.97;
    leash.toll = (leash.toll * if is_taut { 1.1 } else { 0.9 }).max(least);
}

struct Snapshot {
    energy: f64,
    nodes: Vec<Option<usize>>,
}

impl Snapshot {
    fn of(search: &Search) -> Self {
        let containers = 0..search.packing.cluster.containers.len();
        let nodes = containers.map(|container| search.packing.node_of(container)).collect();
        Self { energy: search.ledger.energy(), nodes }
    }

    fn restore(self, mut packing: Packing) -> Packing {
        for (container, node) in self.nodes.into_iter().enumerate() {
            packing.lift(container);
            node.into_iter().for_each(|node| packing.put(container, node));
        }
        packing
    }
}

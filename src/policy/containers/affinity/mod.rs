//! The `affinity` placer: partitions the traffic graph, and refines that by simulated annealing.

mod partition;
mod search;

use rand::RngExt;
use rand_distr::Exp1;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::search::{Leash, Search};
use super::graph::{self, Vertex};
use super::packing::Packing;
use super::{ContainerPlacer, migration};
use crate::model::Result;
use crate::model::random::Stream;
use crate::model::settings::require;
use crate::workload::cluster::{Cluster, Placement};

/// The search's budget in the ledger's measure: for each container that has traffic, and at most.
const WORK_PER_CONTAINER: f64 = 1.5e6;
const MOST_WORK: f64 = 3e9;
/// How often the temperature falls.
const STAGES: u64 = 400;
/// Containers with no traffic are fitted in last if they take at most this share of the mean node.
const FILLER_SIZE: f64 = 0.125;

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(default)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Affinity")]
pub struct Settings {
    /// Scales the number of steps, and so the time; 0 keeps the first partition.
    effort: f64,
    /// The share of each link's rate that traffic should stay under. The default leaves room for headers.
    max_link_use: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { effort: 1.0, max_link_use: 0.95 }
    }
}

pub struct Affinity {
    settings: Settings,
    random: Stream,
}

impl Affinity {
    pub fn new(settings: Settings, random: Stream) -> Result<Self> {
        let Settings { effort, max_link_use } = settings;
        require((0.0..=1000.0).contains(&effort), "effort", "must be from 0 to 1000")?;
        require(max_link_use > 0.0 && max_link_use <= 1.0, "max_link_use", "must be a share above 0 and up to 1")?;
        Ok(Self { settings, random })
    }

    /// Places the services that are not `late`, and then fits the rest into the room that is left.
    fn place_except(&mut self, cluster: &Cluster, graph: &[Vertex], late: &[bool]) -> Result<Placement> {
        let mut packing = Packing::new(cluster)?;
        let early: Vec<usize> = (0..graph.len()).filter(|&service| !late[service]).collect();
        partition::place(&mut packing, early.iter().copied());
        if !packing.unplaced_of(&early).is_empty() {
            packing.finish()?;
        }
        let search = Search::new(packing, graph, self.settings.max_link_use, &mut self.random);
        anneal(search, graph, self.settings.effort).finish()
    }
}

impl ContainerPlacer for Affinity {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let graph = graph::of(cluster);
        let small =
            cluster.typical_machine() * (FILLER_SIZE * cluster.machines.len() as f64 / cluster.nodes.len() as f64);
        let is_filler = |(service, vertex): (&crate::workload::cluster::Service, &Vertex)| {
            vertex.is_silent() && service.allowed.is_none() && service.demand.fits_in(small)
        };
        let fillers: Vec<bool> = cluster.services.iter().zip(&graph).map(is_filler).collect();
        match self.place_except(cluster, &graph, &fillers) {
            Err(_) if fillers.contains(&true) => self.place_except(cluster, &graph, &vec![false; graph.len()]),
            placed => placed,
        }
    }

    fn improve(&mut self, cluster: &Cluster, current: &Placement, max_moves: usize) -> Result<Placement> {
        const ROUNDS: usize = 3;
        let graph = graph::of(cluster);
        let mended = mend(cluster, current)?;
        let (mut most, mut best) = (max_moves, None);
        // An exchange between full machines takes a further move, to park a container, so the plan may be too long.
        for _ in 0..ROUNDS {
            let mut search =
                Search::new(Packing::of(cluster, &mended), &graph, self.settings.max_link_use, &mut self.random);
            let away = current.moves_to(&mended);
            search.leash = Some(Leash { home: current, most, away, toll: 0.0 });
            let goal = anneal(search, &graph, self.settings.effort / 2.0).finish()?;
            let excess = migration::length(cluster, current, &goal).saturating_sub(max_moves);
            best = Some(goal);
            if excess == 0 {
                break;
            }
            most = most.saturating_sub(excess);
        }
        Ok(best.unwrap_or(mended))
    }
}

/// `current`, with those containers moved that break a constraint.
fn mend(cluster: &Cluster, current: &Placement) -> Result<Placement> {
    let mut packing = Packing::new(cluster)?;
    for container in packing.largest_first() {
        if packing.admits(container, current[container]) {
            packing.put(container, current[container]);
        }
    }
    packing.finish()
}

/// Cools from the traffic of a busy container down to a small part of a quiet one's, and returns the best state seen.
fn anneal<'a>(mut search: Search<'a>, graph: &[Vertex], effort: f64) -> Packing<'a> {
    let cluster = search.packing.cluster;
    let traffic = |container: usize| graph[cluster.containers[container].service].traffic_per_replica();
    let is_leashed = search.leash.is_some();
    let movable: Vec<usize> = (0..cluster.containers.len())
        .filter(|&container| cluster.containers[container].pin.is_none() && (is_leashed || traffic(container) > 0.0))
        .collect();
    let talkers = movable.iter().filter(|&&container| traffic(container) > 0.0).count() as f64;
    let budget = (talkers * WORK_PER_CONTAINER).min(MOST_WORK) * effort;
    if budget == 0.0 {
        return search.packing;
    }
    let mean = movable.iter().map(|&container| traffic(container)).sum::<f64>() / talkers;
    let (hottest, coldest) = (mean * knob("HOT", 1.0), mean * knob("COLD", 0.001));
    let mut picks = movable.clone();
    for &container in &movable {
        let extra = ((traffic(container) / mean).powf(knob("POW", 0.5)) * knob("BIAS", 1.0)) as usize;
        picks.extend(std::iter::repeat_n(container, extra));
    }
    let mut best = Snapshot::of(&search);
    for stage in 1..=STAGES {
        let progress = stage as f64 / STAGES as f64;
        let temperature = if progress > 0.98 { 0.0 } else { hottest * (coldest / hottest).powf(progress) };
        if let Some(leash) = &mut search.leash {
            // The toll settles where the moves that are worth it just use up the limit.
            let is_taut = leash.away as f64 >= leash.most as f64 * 0.97;
            leash.toll = if stage == 1 { hottest } else { leash.toll * if is_taut { 1.1 } else { 0.9 } };
            leash.toll = leash.toll.max(coldest * 0.01);
        }
        while (search.ledger.work as f64) < budget * progress {
            let container = picks[search.random.random_range(0..picks.len())];
            let allowance = temperature * search.random.sample::<f64, _>(Exp1);
            search.step(container, allowance);
        }
        if knob("TRACE", 0.0) > 0.0 && stage % 20 == 0 {
            eprintln!(
                "{stage} {:.5} {:.4} {:?}",
                temperature / mean,
                search.ledger.energy() / cluster.total_traffic(),
                search.leash.as_ref().map(|leash| (leash.away, leash.toll / mean))
            );
        }
        if search.ledger.energy() <= best.energy {
            best = Snapshot::of(&search);
        }
    }
    best.restore(search.packing)
}

struct Snapshot {
    energy: f64,
    nodes: Vec<Option<usize>>,
}

impl Snapshot {
    fn of(search: &Search) -> Self {
        let containers = 0..search.packing.cluster.containers.len();
        Self { energy: search.ledger.energy(), nodes: containers.map(|c| search.packing.node_of(c)).collect() }
    }

    fn restore(self, mut packing: Packing) -> Packing {
        for (container, node) in self.nodes.into_iter().enumerate() {
            packing.lift(container);
            node.into_iter().for_each(|node| packing.put(container, node));
        }
        packing
    }
}

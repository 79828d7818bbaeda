//! The `affinity` placer: partitions the traffic graph, and refines that by simulated annealing.

mod anneal;
mod partition;
mod search;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::anneal::anneal;
use self::search::{Leash, Search};
use super::balance::Balance;
use super::graph::{self, Vertex};
use super::ledger::Ledger;
use super::packing::Packing;
use super::{ClusterPlacer, migration};
use crate::model::Result;
use crate::model::random::Stream;
use crate::model::settings::require;
use crate::workload::cluster::{Cluster, Placement, Service};

/// Containers with no traffic are fitted in last if they take at most this share of the mean node.
const FILLER_SIZE: f64 = 0.125;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Affinity")]
pub struct Settings {
    /// This multiplies the number of search steps, and so the running time. 0 keeps the first partition.
    effort: f64,
    /// Traffic should stay under this share of each link's rate. The default leaves room for headers.
    max_link_use: f64,
    /// This sets how much an even load is worth; try 1 to 100. The search minimizes the mean number of links crossed
    /// plus this times the variances of CPU and memory use.
    balance: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { effort: 1.0, max_link_use: 0.95, balance: 0.0 }
    }
}

pub struct Affinity {
    settings: Settings,
    random: Stream,
}

impl Affinity {
    pub fn new(settings: Settings, random: Stream) -> Result<Self> {
        let Settings { effort, max_link_use, balance } = settings;
        require((0.0..=1e6).contains(&balance), "balance", "must be from 0 to 1000000")?;
        require((0.0..=1000.0).contains(&effort), "effort", "must be from 0 to 1000")?;
        require(max_link_use > 0.0 && max_link_use <= 1.0, "max_link_use", "must be a share above 0 and up to 1")?;
        Ok(Self { settings, random })
    }

    fn search<'a>(&'a mut self, packing: Packing<'a>, graph: &'a [Vertex]) -> Search<'a> {
        let Settings { max_link_use, balance, .. } = self.settings;
        let ledger = Ledger::new(&packing, graph, max_link_use, Balance::new(packing.cluster, balance));
        Search::new(packing, ledger, graph, &mut self.random)
    }

    /// Places the services that are not `late`, and then fits the rest into the room that is left.
    fn place_except(&mut self, cluster: &Cluster, graph: &[Vertex], late: &[bool]) -> Result<Placement> {
        let mut packing = Packing::new(cluster)?;
        let early: Vec<usize> = (0..graph.len()).filter(|&service| !late[service]).collect();
        partition::place(&mut packing, early.iter().copied());
        if !packing.unplaced_of(&early).is_empty() {
            packing.finish()?;
        }
        let Settings { effort, balance, .. } = self.settings;
        let mut packing = anneal(self.search(packing, graph), graph, effort);
        if let Some(current) = cluster.current.as_ref().filter(|_| balance == 0.0) {
            leave_silent_in_place(&mut packing, graph, current);
        }
        packing.finish()
    }
}

impl ClusterPlacer for Affinity {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let graph = graph::of(cluster);
        let small =
            cluster.typical_machine() * (FILLER_SIZE * cluster.machines.len() as f64 / cluster.nodes.len() as f64);
        let is_filler = |(service, vertex): (&Service, &Vertex)| {
            vertex.is_silent()
                && self.settings.balance == 0.0
                && service.allowed.is_none()
                && service.demand.fits_in(small)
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
            let effort = self.settings.effort / 2.0;
            let mut search = self.search(Packing::of(cluster, &mended), &graph);
            let away = current.moves_to(&mended);
            search.leash = Some(Leash { home: current, most, away, toll: 0.0 });
            let goal = anneal(search, &graph, effort).finish()?;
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

/// Moving a container that has no traffic gains nothing, so it stays where `current` has it if there is still room.
fn leave_silent_in_place(packing: &mut Packing, graph: &[Vertex], current: &Placement) {
    let containers = packing.cluster.containers.iter().enumerate();
    for (index, _) in containers.filter(|(_, container)| graph[container.service].is_silent()) {
        let placed = packing.node_of(index);
        packing.lift(index);
        let home = Some(current[index]).filter(|&home| packing.admits(index, home));
        home.or(placed).into_iter().for_each(|node| packing.put(index, node));
    }
}

/// `current`, with those containers moved that break a constraint.
fn mend(cluster: &Cluster, current: &Placement) -> Result<Placement> {
    let mut packing = Packing::new(cluster)?;
    packing.keep_where_room(packing.largest_first(), current);
    packing.finish()
}

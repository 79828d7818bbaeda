//! Blender (Wu, Deng, Feng, Zhou and Min). It cuts applications into blocks, and mixes those in two rounds.

mod blocks;
mod iterate;

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::blocks::Refiner;
use self::iterate::Iterate;
use super::packing::Packing;
use super::{ClusterPlacer, graph};
use crate::model::Result;
use crate::workload::cluster::{Cluster, Placement};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Blender {
    /// If true, an application's blocks stay in one rack where there is room. The paper does not do this.
    same_rack: bool,
}

/// The containers of a block, in the order of their sequence.
type Block = Vec<usize>;

impl ClusterPlacer for Blender {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let mut iterate = Iterate::new(Packing::new(cluster)?, self.same_rack);
        let [hot, warm, cold] = blocks(&iterate.packing);
        let second_round = iterate.packing.largest_groups_first(warm);
        for Mix { containers, hot } in mix(&iterate.packing, hot, cold) {
            let (hot, cold) = containers.split_at(hot);
            let machine = iterate.put_whole(hot);
            iterate.spread(cold, machine);
        }
        for block in second_round {
            iterate.put_whole(&block);
        }
        iterate.packing.finish()
    }

    /// Brings each hot and warm block together where some of it is. Cold containers move only to make room.
    fn improve(&mut self, cluster: &Cluster, current: &Placement, _: usize) -> Result<Placement> {
        let mut iterate = Iterate::new(Packing::new(cluster)?, self.same_rack);
        let [hot, warm, cold] = blocks(&iterate.packing);
        let graph = graph::of(cluster);
        let traffic = |container: &usize| graph[cluster.containers[*container].service].traffic_per_replica();
        let mut busy: Vec<Block> = hot.into_iter().chain(warm).collect();
        busy.sort_by_cached_key(|block| Reverse(block.iter().map(traffic).sum::<f64>().to_bits()));
        let is_gathered =
            |block: &Block| block.iter().map(traffic).sum::<f64>() > 0.0 && iterate.gather(block, current);
        let (_, scattered): (Vec<Block>, Vec<Block>) = busy.into_iter().partition(is_gathered);
        let mut rest: Vec<usize> = scattered.into_iter().chain(cold).flatten().collect();
        rest.sort_by_key(|container| Reverse(traffic(container).to_bits()));
        iterate.packing.keep_where_room(rest, current);
        iterate.packing.finish()
    }
}

/// The hot, the warm and the cold block of each application, less the containers that are placed already.
fn blocks(packing: &Packing) -> [Vec<Block>; 3] {
    let graph = graph::of(packing.cluster);
    let (mut refiner, mut all) = (Refiner::new(packing.cluster, &graph), [const { Vec::new() }; 3]);
    for services in &packing.cluster.applications {
        let sequence = refiner.sequence(services);
        for (blocks, block) in all.iter_mut().zip(refiner.split(&sequence)) {
            blocks.push(block.iter().copied().filter(|&container| packing.node_of(container).is_none()).collect());
        }
    }
    all
}

/// Hot and cold blocks that need opposite resources, as one list of containers.
struct Mix {
    containers: Vec<usize>,
    hot: usize,
}

impl AsRef<[usize]> for Mix {
    fn as_ref(&self) -> &[usize] {
        &self.containers
    }
}

/// Gives each hot block a cold one of the other tag: its own application's if that is so, or else the largest left.
fn mix(packing: &Packing, hot: Vec<Block>, cold: Vec<Block>) -> Vec<Mix> {
    let typical = packing.cluster.typical_machine();
    let is_cpu_heavy = |block: &Block| {
        let shares = packing.demand_of(block).share_of(typical);
        shares.cpu > shares.memory
    };
    let join = |hot: Block, cold: Block| Mix { hot: hot.len(), containers: [hot, cold].concat() };
    let (own, apart): (Vec<_>, Vec<_>) =
        hot.into_iter().zip(cold).partition(|(hot, cold)| is_cpu_heavy(hot) != is_cpu_heavy(cold));
    let (hot, cold): (Vec<Block>, Vec<Block>) = apart.into_iter().unzip();
    let (cpu_heavy, memory_heavy): (Vec<_>, Vec<_>) =
        packing.largest_groups_first(cold).into_iter().partition(is_cpu_heavy);
    let (mut cpu_heavy, mut memory_heavy) = (cpu_heavy.into_iter(), memory_heavy.into_iter());
    let mut mixes: Vec<Mix> = own.into_iter().map(|(hot, cold)| join(hot, cold)).collect();
    for hot in packing.largest_groups_first(hot) {
        let partner = if is_cpu_heavy(&hot) { memory_heavy.next() } else { cpu_heavy.next() };
        mixes.push(join(hot, partner.unwrap_or_default()));
    }
    mixes.extend(cpu_heavy.chain(memory_heavy).map(|cold| join(Vec::new(), cold)));
    packing.largest_groups_first(mixes)
}

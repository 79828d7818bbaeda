//! Blender (Wu, Deng, Feng, Zhou and Min). This file is its Iterate step, which places the blocks.

mod blocks;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::blocks::Refiner;
use super::packing::{Fill, Packing, Piece, emptiest};
use super::{ContainerPlacer, graph};
use crate::model::Result;
use crate::workload::cluster::{Cluster, Placement, Resources};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Blender {
    /// Puts a block in the rack of its application's other blocks where there is room, which the paper does not.
    same_rack: bool,
}

/// The containers of a block, in the order of their sequence.
type Block = Vec<usize>;

impl ContainerPlacer for Blender {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let packing = Packing::new(cluster)?;
        let graph = graph::of(cluster);
        let mut refiner = Refiner::new(cluster, &graph);
        let (mut hot, mut warm, mut cold) = (Vec::new(), Vec::new(), Vec::new());
        for services in &cluster.applications {
            let sequence = refiner.sequence(services);
            for (blocks, block) in [&mut hot, &mut warm, &mut cold].into_iter().zip(refiner.split(&sequence)) {
                blocks.push(block.iter().copied().filter(|&container| packing.node_of(container).is_none()).collect());
            }
        }
        let all_room: Resources = (0..cluster.machines.len()).map(|machine| packing.machine(machine).room).sum();
        let reserve = warm.iter().map(|block: &Block| packing.demand_of(block)).sum::<Resources>().share_of(all_room);
        let first_round = mix(&packing, hot, cold);
        let second_round = packing.largest_groups_first(warm);
        let racks = vec![None; cluster.applications.len()];
        let mut iterate = Iterate { packing, reserve, racks, same_rack: self.same_rack };
        first_round.into_iter().for_each(|blocks| iterate.put_together(blocks));
        iterate.reserve = Resources::ZERO;
        second_round.into_iter().for_each(|block| iterate.put(block, None));
        iterate.packing.finish()
    }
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

struct Iterate<'a> {
    packing: Packing<'a>,
    /// The share of every machine that is held back for the warm blocks.
    reserve: Resources,
    /// Where each application's last block went.
    racks: Vec<Option<usize>>,
    same_rack: bool,
}

impl Iterate<'_> {
    fn put_together(&mut self, Mix { containers, hot }: Mix) {
        if containers.is_empty() {
            return;
        }
        let piece = Piece { demand: self.packing.demand_of(&containers), containers };
        let machine = least_used(&self.packing, &piece, self.reserve, self.home_rack(&piece.containers));
        let (hot, cold) = piece.containers.split_at(hot);
        [hot, cold].into_iter().for_each(|block| self.put(block.to_vec(), machine));
    }

    /// Tries `machine` first. The pieces of a block that has to be split stay in one rack where they can.
    fn put(&mut self, block: Block, machine: Option<usize>) {
        let Some(&first) = block.first() else { return };
        let (cluster, reserve, mut rack) = (self.packing.cluster, self.reserve, self.home_rack(&block));
        self.packing.put_in_pieces(block, |packing, piece| {
            let chosen = machine
                .filter(|&machine| packing.suits(piece, machine))
                .or_else(|| least_used(packing, piece, reserve, rack))
                .or_else(|| least_used(packing, piece, Resources::ZERO, rack))?;
            rack = Some(cluster.machines[chosen].rack);
            Some(chosen)
        });
        self.racks[cluster.service_of(first).application] = rack;
    }

    fn home_rack(&self, block: &[usize]) -> Option<usize> {
        self.racks[self.packing.cluster.service_of(block[0]).application].filter(|_| self.same_rack)
    }
}

/// The machine that would be least full with `piece` and keep its `reserve`, in `rack` if one there can take it.
fn least_used(packing: &Packing, piece: &Piece, reserve: Resources, rack: Option<usize>) -> Option<usize> {
    let share = |machine: usize| packing.machine(machine).share_with(piece.demand);
    let able = |machine: usize| {
        let fill @ Fill { room, .. } = packing.machine(machine);
        let held_back = Resources { cpu: room.cpu * reserve.cpu, memory: room.memory * reserve.memory };
        fill.takes(piece.demand + held_back) && packing.suits(piece, machine)
    };
    let near = rack.and_then(|rack| emptiest(packing.cluster.racks[rack].machines.iter().copied(), share, able));
    near.or_else(|| emptiest(0..packing.cluster.machines.len(), share, able))
}

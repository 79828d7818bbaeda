//! The operations, and the algorithms for each.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::flat;
use super::hierarchical::Hierarchy;
use super::schedule::{Blocks, Rounds, Schedule};
use crate::model::settings::require;
use crate::model::{Bytes, Error, RackId, Result, limits};
use crate::workload::source::MAX_WIDTH;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    /// Every rank ends with the sum of all buffers.
    AllReduce,
    /// Each rank ends with one block of the sum.
    ReduceScatter,
    /// Every rank ends with each rank's block.
    AllGather,
    /// Each rank sends a different block to each other rank.
    AllToAll,
    /// Every rank ends with the first rank's buffer.
    Broadcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "CollectiveAlgorithm")]
pub enum Algorithm {
    /// Each rank sends to the next.
    Ring,
    /// Data goes through two binary trees, each with half of the buffer.
    Tree,
    /// The operation takes a logarithmic number of steps.
    HalvingDoubling,
    /// Ranks exchange within their racks first, and then across them.
    Hierarchical,
    /// Each rank sends to all the others at once.
    Direct,
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Op {
    /// The share of its buffer that a rank must send at the least, by which nccl-tests finds the bus bandwidth.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let others = (ranks - 1) as f64 / ranks as f64;
        match self {
            Self::AllReduce => 2.0 * others,
            Self::ReduceScatter | Self::AllGather | Self::AllToAll => others,
            Self::Broadcast => 1.0,
        }
    }
}

/// An operation, and how it is carried out.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub op: Op,
    pub algorithm: Algorithm,
    /// The most that one transfer carries.
    pub chunk: Option<Bytes>,
    pub channels: u16,
}

impl Method {
    pub fn usual(op: Op) -> Self {
        let algorithm = if op == Op::AllToAll { Algorithm::Direct } else { Algorithm::Ring };
        Self { op, algorithm, chunk: None, channels: 1 }
    }

    /// `racks` has the rack of each rank.
    pub fn check(&self, racks: &[RackId]) -> Result<()> {
        require((1..=64).contains(&self.channels), "channels", "must be from 1 to 64")?;
        require(self.chunk != Some(Bytes::ZERO), "chunk", "must be at least 1B")?;
        let n = racks.len() as f64;
        let listed = match (self.op, self.algorithm) {
            (op @ (Op::ReduceScatter | Op::AllGather | Op::AllToAll), Algorithm::Tree) => {
                return Err(Error::input(format!("`tree` is for all-reduce and broadcast, not for {op}"))
                    .with_help("`halving-doubling` also takes a logarithmic number of steps")
                    .at_key("algorithm"));
            }
            (Op::Broadcast, Algorithm::Direct | Algorithm::Hierarchical) => n,
            (Op::AllToAll, _) | (_, Algorithm::Direct) => n * (n - 1.0),
            (_, Algorithm::Hierarchical) => Hierarchy::new(racks).messages(),
            (_, Algorithm::HalvingDoubling) => n * n.log2(),
            (_, Algorithm::Ring | Algorithm::Tree) => n,
        };
        limits::check(listed, MAX_WIDTH, "pairs of ranks that exchange blocks")
            .map_err(|error| error.at_key("algorithm"))
    }

    /// Whether a rank may pass one piece of the buffer on while the next comes in.
    pub fn is_pipelined(&self) -> bool {
        self.algorithm == Algorithm::Tree
            || (self.op == Op::Broadcast && matches!(self.algorithm, Algorithm::Ring | Algorithm::Hierarchical))
    }

    /// Schedules that run side by side, each on an equal part of the buffer. There are at least two ranks.
    pub(super) fn schedules(&self, racks: &[RackId]) -> Vec<Schedule> {
        let n = racks.len() as u32;
        let all = || (0..n).collect::<Vec<_>>();
        let (whole, in_blocks) =
            (|rounds| Schedule::of_rounds(n, 1, rounds), |rounds| Schedule::of_rounds(n, n, rounds));
        let from_reduce_scatter = |rounds: Rounds| match self.op {
            Op::AllReduce => in_blocks(rounds.there_and_back()),
            Op::AllGather => in_blocks(rounds.mirrored()),
            _ => in_blocks(rounds),
        };
        vec![match (self.algorithm, self.op) {
            (Algorithm::Tree, Op::Broadcast) => {
                let fed = |(root, down)| whole(Rounds(vec![vec![(0, root, Blocks::one(0))]]).then(down));
                return flat::double_tree(&all()[1..]).map(fed).into();
            }
            (Algorithm::Tree, _) => {
                return flat::double_tree(&all()).map(|(_, down)| whole(down.mirrored().then(down))).into();
            }
            (Algorithm::Ring, Op::AllReduce) => Schedule::ring(n, 0, 2 * (n - 1)),
            (Algorithm::Ring, Op::ReduceScatter) => Schedule::ring(n, 0, n - 1),
            (Algorithm::Ring, Op::AllGather) => Schedule::ring(n, n - 1, n - 1),
            (Algorithm::Ring, Op::AllToAll) => in_blocks(flat::pairwise_all_to_all(n)),
            (Algorithm::Ring, Op::Broadcast) => whole(flat::chain(&all())),
            (Algorithm::HalvingDoubling, Op::AllToAll) => in_blocks(flat::bruck(n)),
            (Algorithm::HalvingDoubling, Op::Broadcast) => {
                in_blocks(flat::scatter(n).then(flat::halving(n).mirrored()))
            }
            (Algorithm::HalvingDoubling, _) => from_reduce_scatter(flat::halving(n)),
            (Algorithm::Hierarchical, Op::AllToAll) => in_blocks(Hierarchy::new(racks).all_to_all()),
            (Algorithm::Hierarchical, Op::Broadcast) => whole(Hierarchy::new(racks).broadcast()),
            (Algorithm::Hierarchical, _) => from_reduce_scatter(Hierarchy::new(racks).reduce_scatter()),
            (Algorithm::Direct, Op::AllToAll) => in_blocks(flat::at_once(flat::pairwise_all_to_all(n))),
            (Algorithm::Direct, Op::Broadcast) => whole(flat::direct_broadcast(n)),
            (Algorithm::Direct, _) => from_reduce_scatter(flat::direct_reduce_scatter(n)),
        }]
    }
}

//! The algorithms that know nothing of racks, on n ranks. Rank 0 is the root of a broadcast.

use super::schedule::{Blocks, Round, Rounds};
use crate::workload::graph::Rank;

/// Each passes the buffer on to the next.
pub fn chain(order: &[Rank]) -> Rounds {
    Rounds(order.windows(2).map(|pair| vec![(pair[0], pair[1], Blocks::one(0))]).collect())
}

/// In each round, every rank sends to the one that is so many further on. `block` is given the two.
fn shifts(n: u32, block: impl Fn(Rank, Rank) -> u32) -> Rounds {
    let shift =
        |by: u32| (0..n).map(|from| (from, (from + by) % n, Blocks::one(block(from, (from + by) % n)))).collect();
    Rounds((1..n).map(shift).collect())
}

pub fn at_once(rounds: Rounds) -> Rounds {
    Rounds(vec![rounds.0.into_iter().flatten().collect()])
}

pub fn pairwise_all_to_all(n: u32) -> Rounds {
    shifts(n, |from, to| from * n + to)
}

pub fn direct_reduce_scatter(n: u32) -> Rounds {
    at_once(shifts(n, |_, to| to))
}

pub fn direct_broadcast(n: u32) -> Rounds {
    Rounds(vec![(1..n).map(|to| (0, to, Blocks::one(0))).collect()])
}

/// A reduce-scatter in ⌈log₂ n⌉ rounds, in which each rank sends n - 1 blocks in all.
pub fn halving(n: u32) -> Rounds {
    if !n.is_power_of_two() {
        return circulant_halving(n);
    }
    // The nearest ranks exchange the most.
    let round = |distance: u32| {
        let (stride, count) = (2 * distance, n / (2 * distance));
        let half = |to: Rank| Blocks::Spaced { first: to % stride, stride, count, of: n };
        (0..n).map(|from| (from, from ^ distance, half(from ^ distance))).collect()
    };
    Rounds((0..n.ilog2()).map(|power| round(1 << power)).collect())
}

/// A rank answers for the blocks from its own on, and in each round hands the further half of them to the first's rank.
fn circulant_halving(n: u32) -> Rounds {
    let spans = std::iter::successors(Some(n), |span| Some(span.div_ceil(2))).take_while(|&span| span > 1);
    let round = |span: u32| {
        let hand_over = |to: Rank| Blocks::Spaced { first: to, stride: 1, count: span / 2, of: n };
        (0..n).map(|from| (from, (from + span.div_ceil(2)) % n)).map(|(from, to)| (from, to, hand_over(to))).collect()
    };
    Rounds(spans.map(round).collect())
}

/// Gives each rank its block of the root's buffer, by halves.
pub fn scatter(n: u32) -> Rounds {
    let round = |distance: u32| {
        let half = |first: Rank| Blocks::Spaced { first, stride: 1, count: distance.min(n - first), of: n };
        (distance..n).step_by(2 * distance as usize).map(|to| (to - distance, to, half(to))).collect()
    };
    Rounds((0..n.next_power_of_two().ilog2()).rev().map(|power| round(1 << power)).collect())
}

/// Bruck's all-to-all: a block moves on by each power of two in the distance that it has to go.
pub fn bruck(n: u32) -> Rounds {
    let round = |hop: u32| -> Round {
        let held = |at: Rank| {
            let block = |distance: u32| {
                let origin = (at + n - distance % hop) % n;
                origin * n + (origin + distance) % n
            };
            Blocks::Listed((1..n).filter(|distance| distance & hop != 0).map(block).collect())
        };
        (0..n).map(|from| (from, (from + hop) % n, held(from))).collect()
    };
    Rounds((0..n.next_power_of_two().ilog2()).map(|power| round(1 << power)).collect())
}

/// Two binary trees over `ranks`, such that no rank has children in both: each as its root, and the way down from it.
pub fn double_tree(ranks: &[Rank]) -> [(Rank, Rounds); 2] {
    // Counted from 1, the leaves of a tree have the odd positions, so a shift by one makes leaves of all the others.
    [0, 1].map(|shift| {
        let mut down = Rounds::default();
        let root = grow(1, ranks.len(), 0, &|position| ranks[(position - 1 + shift) % ranks.len()], &mut down);
        (root, down)
    })
}

/// Adds the tree over the positions from `first` to `last`, and returns its root.
fn grow(first: usize, last: usize, depth: usize, rank_at: &impl Fn(usize) -> Rank, down: &mut Rounds) -> Rank {
    // The position with the most trailing zeros.
    let below = ((first - 1) ^ last).ilog2();
    let top = last >> below << below;
    for (first, last) in [(first, top - 1), (top + 1, last)].into_iter().filter(|(first, last)| first <= last) {
        let child = grow(first, last, depth + 1, rank_at, down);
        down.add(depth, rank_at(top), child, Blocks::one(0));
    }
    rank_at(top)
}

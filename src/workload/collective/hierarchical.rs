//! The algorithms that work within racks and then across them. Racks may hold different numbers of ranks.

use rustc_hash::FxHashMap;

use super::flat;
use super::schedule::{Blocks, Rounds};
use crate::model::RackId;
use crate::workload::graph::Rank;

pub struct Hierarchy {
    /// The ranks of each rack. Racks come in the order of their first ranks.
    racks: Vec<Vec<Rank>>,
}

impl Hierarchy {
    pub fn new(rack_of: &[RackId]) -> Self {
        let (mut racks, mut positions) = (Vec::<Vec<Rank>>::new(), FxHashMap::default());
        for (rank, rack) in (0..).zip(rack_of) {
            let position = *positions.entry(rack).or_insert(racks.len());
            racks.resize_with(racks.len().max(position + 1), Vec::new);
            racks[position].push(rank);
        }
        Self { racks }
    }

    /// About how many messages a reduce-scatter has.
    pub fn messages(&self) -> f64 {
        self.racks.iter().map(|ranks| ranks.len() as f64 * (ranks.len() + self.racks.len()) as f64).sum()
    }

    /// Each rank with its rack, and its place when all are counted rack by rack.
    fn owners(&self) -> impl Iterator<Item = Owner> {
        let ranks = self.racks.iter().enumerate();
        let ranks =
            ranks.flat_map(|(rack, ranks)| ranks.iter().enumerate().map(move |(seat, &rank)| (rack, seat, rank)));
        ranks.enumerate().map(|(place, (rack, seat, rank))| Owner { rank, rack, seat, place })
    }

    /// The position in `rack` of the rank that collects there what is meant for `owner`.
    fn deputy(&self, rack: usize, owner: Owner) -> usize {
        if rack == owner.rack { owner.seat } else { owner.place % self.racks[rack].len() }
    }

    /// For each rank of `rack`, the owners whose deputy it is.
    fn duties(&self, rack: usize) -> Vec<Vec<Rank>> {
        let mut duties = vec![Vec::new(); self.racks[rack].len()];
        self.owners().for_each(|owner| duties[self.deputy(rack, owner)].push(owner.rank));
        duties
    }

    /// A ring in each rack leaves each block with its deputy, and a ring of its deputies brings it to its owner.
    pub fn reduce_scatter(&self) -> Rounds {
        let (mut within, mut across) = (Rounds::default(), Rounds::default());
        for (rack, ranks) in self.racks.iter().enumerate() {
            for (seat, duty) in self.duties(rack).into_iter().enumerate() {
                let (blocks, at) = (Blocks::Listed(duty.into()), |hops: usize| ranks[(seat + hops) % ranks.len()]);
                (1..ranks.len()).for_each(|hops| within.add(hops - 1, at(hops), at(hops + 1), blocks.clone()));
            }
        }
        for owner in self.owners() {
            let at = |hops: usize| {
                let rack = (owner.rack + hops) % self.racks.len();
                self.racks[rack][self.deputy(rack, owner)]
            };
            (1..self.racks.len())
                .for_each(|hops| across.add(hops - 1, at(hops), at(hops + 1), Blocks::one(owner.rank)));
        }
        within.then(across)
    }

    /// All that a rack has for one rank is gathered at its deputy, and crosses as one message.
    pub fn all_to_all(&self) -> Rounds {
        let (mut rounds, n) = (Rounds::default(), self.racks.iter().map(Vec::len).sum::<usize>() as u32);
        for (rack, ranks) in self.racks.iter().enumerate() {
            for (&deputy, duty) in ranks.iter().zip(self.duties(rack)) {
                for &from in ranks.iter().filter(|&&from| from != deputy) {
                    rounds.add(0, from, deputy, Blocks::Listed(duty.iter().map(|to| from * n + to).collect()));
                }
                for to in duty.into_iter().filter(|&to| to != deputy) {
                    rounds.add(1, deputy, to, Blocks::Listed(ranks.iter().map(|from| from * n + to).collect()));
                }
            }
        }
        rounds
    }

    /// A chain that enters each rack once.
    pub fn broadcast(&self) -> Rounds {
        flat::chain(&self.racks.concat())
    }
}

#[derive(Clone, Copy)]
struct Owner {
    rank: Rank,
    rack: usize,
    /// Its position in its rack.
    seat: usize,
    place: usize,
}

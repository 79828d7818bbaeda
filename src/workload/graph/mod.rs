//! The one way in which one thing waits for another.
//!
//! A graph is never stored. It answers for one node at a time, so memory follows the nodes that are half ready.

mod job;
mod walk;

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

pub use self::job::{Event, JobGraph, Message, Rank, Traffic, Work};
pub use self::walk::{Begun, Due, Walk};

/// Transfers, timers and tasks, and which wait for which.
pub trait Graph {
    type Node: Copy + Eq + Hash;

    /// How many ends `node` waits for.
    fn inputs(&self, node: Self::Node) -> usize;

    /// Adds the nodes that wait for `node`, which has just ended. The answer may depend on what ended before.
    fn followers(&mut self, node: Self::Node, into: &mut Vec<Self::Node>);
}

/// The nodes that have some of their inputs, and how many each still lacks.
pub struct Frontier<N>(FxHashMap<N, usize>);

impl<N> Default for Frontier<N> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<N: Copy + Eq + Hash> Frontier<N> {
    /// Notes that `node` has ended, and adds to `ready` the nodes that waited only for it.
    #[inline]
    pub fn pass(&mut self, graph: &mut impl Graph<Node = N>, node: N, ready: &mut Vec<N>) {
        let first = ready.len();
        graph.followers(node, ready);
        let mut kept = first;
        for position in first..ready.len() {
            let follower = ready[position];
            if self.has_all_with_one_more(follower, graph.inputs(follower)) {
                ready[kept] = follower;
                kept += 1;
            }
        }
        ready.truncate(kept);
    }

    #[inline]
    fn has_all_with_one_more(&mut self, node: N, inputs: usize) -> bool {
        if inputs <= 1 {
            return true;
        }
        match self.0.entry(node) {
            Entry::Occupied(lacking) if *lacking.get() == 1 => lacking.remove() == 1,
            entry => {
                *entry.or_insert(inputs) -= 1;
                false
            }
        }
    }
}

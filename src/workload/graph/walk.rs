//! Takes a job's graph from its root to its end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::Frontier;
use super::job::{Event, JobGraph, Message, Work};
use crate::model::Time;

pub struct Walk<G: JobGraph> {
    pub graph: G,
    frontier: Frontier<G::Node>,
    ready: Vec<G::Node>,
    /// Ties go to the timer that was set first. The last number is its slot in `timed`.
    timers: BinaryHeap<Reverse<(Time, u64, usize)>>,
    timed: Slab<G::Node>,
    timers_set: u64,
    /// By index.
    transfers: FxHashMap<u64, G::Node>,
    transfers_begun: u64,
}

/// What a walk has come to, for its caller to act on and take away.
pub struct Due<N> {
    /// In the order of their indices.
    pub transfers: Vec<Begun<N>>,
    /// None of `transfers` belongs to these.
    pub closed_coflows: Vec<N>,
    pub events: Vec<Event>,
}

pub struct Begun<N> {
    pub index: u64,
    pub node: N,
    pub message: Message<N>,
}

impl<N> Default for Due<N> {
    fn default() -> Self {
        Self { transfers: Vec::new(), closed_coflows: Vec::new(), events: Vec::new() }
    }
}

impl<G: JobGraph> Walk<G> {
    pub fn new(graph: G) -> Self {
        let (frontier, timers, timed, transfers) = Default::default();
        Self { ready: vec![graph.root()], graph, frontier, timers, timed, timers_set: 0, transfers, transfers_begun: 0 }
    }

    /// Does all that follows by `now` from the timers, and from the ends of the transfers with these indices.
    pub fn advance(&mut self, now: Time, ended: &[u64], due: &mut Due<G::Node>) {
        for index in ended {
            let node = self.transfers.remove(index).expect("a transfer ends once");
            self.frontier.pass(&mut self.graph, node, &mut self.ready);
        }
        while self.next_timer() <= now
            && let Some(Reverse((.., slot))) = self.timers.pop()
        {
            self.frontier.pass(&mut self.graph, self.timed.remove(slot), &mut self.ready);
        }
        let mut next = 0;
        while let Some(&node) = self.ready.get(next) {
            self.begin(node, now, due);
            next += 1;
        }
        self.ready.clear();
        due.transfers.sort_unstable_by_key(|begun| begun.index);
    }

    #[inline]
    fn begin(&mut self, node: G::Node, now: Time, due: &mut Due<G::Node>) {
        match self.graph.begin(node, now, &mut due.events) {
            Work::Transfer(message) => {
                let index = message.index.unwrap_or(self.transfers_begun);
                self.transfers_begun += 1;
                self.transfers.insert(index, node);
                return due.transfers.push(Begun { index, node, message });
            }
            Work::Timer(until) if until > now => {
                self.timers_set += 1;
                return self.timers.push(Reverse((until, self.timers_set, self.timed.insert(node))));
            }
            Work::CloseCoflow => due.closed_coflows.push(node),
            Work::Timer(_) | Work::Nothing => {}
        }
        self.frontier.pass(&mut self.graph, node, &mut self.ready);
    }

    pub fn next_timer(&self) -> Time {
        self.timers.peek().map_or(Time::NEVER, |Reverse((until, ..))| *until)
    }

    /// Whether nothing is under way, so that nothing more can begin.
    pub fn is_idle(&self) -> bool {
        self.ready.is_empty() && self.timers.is_empty() && self.transfers.is_empty()
    }

    /// Walks as far as the graph goes if transfers take no time, and shows `visit` what is due at each instant.
    pub fn rehearse(graph: G, mut visit: impl FnMut(&G, Time, Due<G::Node>)) -> G {
        let (mut walk, mut now, mut ended) = (Self::new(graph), Time::ZERO, Vec::new());
        while !walk.is_idle() {
            let mut due = Due::default();
            walk.advance(now, &ended, &mut due);
            ended = due.transfers.iter().map(|begun| begun.index).collect();
            visit(&walk.graph, now, due);
            now = if ended.is_empty() { walk.next_timer() } else { now };
        }
        walk.graph
    }
}

//! The `ring-allreduce` workload: a reduce-scatter and then an all-gather around a ring, each of n - 1 steps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::graph::{Event, Graph, JobGraph, Message, Rank, Traffic, Work};
use super::source::check_flows;
use super::{Context, Extent, GraphSource, Layout};
use crate::model::limits::MAX_TIME;
use crate::model::settings::require;
use crate::model::{Bytes, Result, Time};
use crate::topology::Selector;

/// Steps in which every host sends a chunk to the next. Each is a coflow, and starts when the one before has ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RingAllreduce")]
pub struct Settings {
    /// These hosts form the ring, in this order.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// Each host holds a buffer of this size. In each step it sends this over the number of hosts.
    size: Bytes,
    /// This many all-reduces follow one another.
    #[serde(default = "super::source::one::<u64>")]
    count: u64,
    /// The hosts compute for this long between one all-reduce and the next.
    #[serde(default)]
    gap: Time,
    /// The first step starts at this time.
    #[serde(default)]
    start: Time,
}

pub struct Ring {
    ranks: u64,
    settings: Settings,
}

/// Steps are counted on through all the all-reduces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Step(u64),
    Send(u64, Rank),
    Barrier(u64),
}

impl GraphSource for Settings {
    type Graph = Ring;

    fn open(&self, context: &mut Context) -> Result<(Ring, Layout)> {
        let hosts = context.peers(&self.hosts)?;
        let ring_size = hosts.len() as f64;
        require(self.size.as_f64() >= ring_size, "size", "must be at least 1B for each host")?;
        require(self.count >= 1, "count", "must be at least 1")?;
        check_flows(self.count as f64 * 2.0 * (ring_size - 1.0) * ring_size)?;
        let ring = Ring { ranks: hosts.len() as u64, settings: self.clone() };
        require(ring.extent().last_arrival <= MAX_TIME, "gap", "times `count` is beyond the limit of 100 days")?;
        Ok((ring, Layout::one_on_each(hosts, self.start)))
    }
}

impl Ring {
    fn steps_each(&self) -> u64 {
        2 * (self.ranks - 1)
    }

    fn next(&self, rank: Rank) -> Rank {
        (rank + 1) % self.ranks as Rank
    }

    /// Chunks differ by at most a byte, and each moves one host on with every step.
    fn chunk(&self, step: u64, rank: Rank) -> Bytes {
        let size = self.settings.size.count();
        let chunk = (u64::from(rank) + self.ranks - step % self.steps_each() % self.ranks) % self.ranks;
        Bytes::new(size / self.ranks + u64::from(chunk < size % self.ranks))
    }
}

impl Graph for Ring {
    type Node = Node;

    fn inputs(&self, node: Node) -> usize {
        if let Node::Barrier(_) = node { self.ranks as usize } else { 1 }
    }

    fn followers(&mut self, node: Node, into: &mut Vec<Node>) {
        match node {
            Node::Step(step) => into.extend((0..self.ranks as Rank).map(|rank| Node::Send(step, rank))),
            Node::Send(step, _) => into.push(Node::Barrier(step)),
            Node::Barrier(step) => into.extend((step + 1 < self.extent().coflows).then_some(Node::Step(step + 1))),
        }
    }
}

impl JobGraph for Ring {
    fn root(&self) -> Node {
        Node::Step(0)
    }

    fn begin(&mut self, node: Node, now: Time, _: &mut Vec<Event>) -> Work<Node> {
        match node {
            Node::Step(0) => Work::Timer(self.settings.start),
            Node::Step(step) if step.is_multiple_of(self.steps_each()) => Work::Timer(now + self.settings.gap),
            Node::Step(_) => Work::Nothing,
            Node::Send(step, rank) => Work::Transfer(Message {
                coflow: Some(Node::Barrier(step)),
                index: Some(step * self.ranks + u64::from(rank)),
                ..Message::new(rank, self.next(rank), self.chunk(step, rank))
            }),
            Node::Barrier(_) => Work::CloseCoflow,
        }
    }

    fn label(&self, (Node::Step(step) | Node::Send(step, _) | Node::Barrier(step)): Node) -> String {
        step.to_string()
    }

    fn extent(&self) -> Extent {
        let Settings { size, count, gap, start, .. } = self.settings;
        let (steps, last_arrival) = (count * self.steps_each(), start + gap * (count - 1) as f64);
        let bytes = steps as f64 * size.as_f64();
        Extent { flows: steps * self.ranks, coflows: steps, bytes, last_arrival, ..Extent::default() }
    }

    fn traffic(&self) -> Traffic {
        let bytes = self.settings.size.as_f64() / self.ranks as f64 * self.steps_each() as f64;
        (0..self.ranks as Rank).map(|rank| ((rank, self.next(rank)), bytes)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::graph::{Due, Walk};
    use crate::workload::testing::{in_context, open_graph};

    #[test]
    fn a_step_waits_for_every_flow_of_the_one_before() {
        let ((ring, _), _) = in_context("hosts = 'h0..h2'\nsize = '3kB'", <Settings as GraphSource>::open).unwrap();
        let (mut walk, mut due) = (Walk::new(ring), Due::default());
        for (ended, begun) in [(None, 3), (Some(2), 3), (Some(0), 3), (Some(1), 6)] {
            walk.advance(Time::ZERO, ended.as_slice(), &mut due);
            assert_eq!(due.transfers.len(), begun);
        }
    }

    #[test]
    fn every_step_moves_the_whole_buffer_and_a_gap_parts_the_rounds() {
        let keys = "hosts = ['h4', 'h0', 'h9']\nsize = '10B'\ncount = 2\ngap = '1s'";
        let rows = open_graph::<Settings>(keys).unwrap().rows();
        assert_eq!(rows[..3], [(0, 4, 0, 4.0, 0.0), (1, 0, 9, 3.0, 0.0), (2, 9, 4, 3.0, 0.0)]);
        assert_eq!(rows[3..6], [(3, 4, 0, 3.0, 0.0), (4, 0, 9, 4.0, 0.0), (5, 9, 4, 3.0, 0.0)]);
        assert_eq!((rows.len(), rows.iter().map(|row| row.3).sum::<f64>()), (24, 80.0));
        assert_eq!((rows[11].4, rows[12].4), (0.0, 1.0));
    }
}

//! The `collective` workload: one operation, repeated as nccl-tests repeats it.

mod flat;
mod hierarchical;
mod method;
mod operation;
mod schedule;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::method::{Algorithm, Method, Op};
pub use self::operation::{Operation, Part};
use super::graph::{Event, Graph, JobGraph, Rank, Traffic, Work};
use super::layout::{Seating, usual_local_rate};
use super::source::{check_flows, check_size, one};
use super::{Context, Extent, GraphSource, Layout};
use crate::model::limits::MAX_TIME;
use crate::model::settings::require;
use crate::model::{Bytes, RackId, Rate, Result, Time};
use crate::topology::Selector;

/// A collective operation. Each one is a coflow and a job.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Collective")]
pub struct Settings {
    /// This chooses the operation.
    op: Op,
    /// This chooses the algorithm. The default is `direct` for an all-to-all, and otherwise `ring`.
    algorithm: Option<Algorithm>,
    /// One rank's whole buffer has this size, as nccl-tests counts it.
    size: Bytes,
    /// The ranks may use these hosts, and take them in this order.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// The job has this many ranks, and at least two. The default is as many as the hosts hold.
    ranks: Option<u32>,
    /// This many consecutive ranks share a host.
    #[serde(default = "one::<u32>")]
    ranks_per_host: u32,
    /// Two ranks on one host exchange data at this rate.
    #[serde(default = "usual_local_rate")]
    local_rate: Rate,
    /// This many operations follow one another.
    #[serde(default = "one::<u32>")]
    count: u32,
    /// A rank computes for this long between one operation and the next.
    #[serde(default)]
    gap: Time,
    /// The job is placed and begins at this time.
    #[serde(default)]
    start: Time,
    /// One transfer carries at most this much. If left out there is no limit, except that a pipelined algorithm sends
    /// pieces of 512 KiB, and at most 256 of them.
    chunk: Option<Bytes>,
    /// This many copies of the algorithm run side by side, each with its own connections and its own part of the
    /// buffer.
    #[serde(default = "one::<u16>")]
    channels: u16,
}

impl GraphSource for Settings {
    type Graph = Repeated;

    fn open(&self, context: &mut Context) -> Result<(Repeated, Layout)> {
        let Self { op, size, ranks_per_host, local_rate, count, gap, start, chunk, channels, .. } = *self;
        let seating = Seating { hosts: &self.hosts, ranks_per_host, local_rate, start };
        let layout = match self.ranks {
            Some(ranks) => seating.fit(ranks.into(), "the job has", "ranks", context)?,
            None => seating.fit(seating.fill(context)?.ranks as f64, "the job has", "hosts", context)?,
        };
        require(layout.ranks >= 2, self.ranks.map_or("hosts", |_| "ranks"), "a collective needs at least two ranks")?;
        check_size(size)?;
        require(count >= 1, "count", "must be at least 1")?;
        let method = Method { op, algorithm: self.algorithm.unwrap_or(Method::usual(op).algorithm), chunk, channels };
        let racks = layout.racks(&layout.hosts, context.topology);
        method.check(&racks)?;
        let operation = Operation::new(&method, size, &racks);
        check_flows(operation.transfers() * f64::from(count))?;
        let (starts, ranks) = (VecDeque::new(), layout.ranks);
        let graph = Repeated { operation, method, size, ranks, count, gap, start, starts, ended: 0, last_end: start };
        require(graph.extent().last_arrival <= MAX_TIME, "gap", "times `count` is beyond the limit of 100 days")?;
        Ok((graph, layout))
    }
}

pub struct Repeated {
    operation: Operation,
    method: Method,
    size: Bytes,
    ranks: usize,
    count: u32,
    gap: Time,
    start: Time,
    /// When the first rank entered each operation that is under way.
    starts: VecDeque<Time>,
    ended: u32,
    last_end: Time,
}

/// Operations are counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Start,
    /// A rank computes before an operation.
    Gap(u32, Rank),
    Operation(u32, Part),
}

impl Graph for Repeated {
    type Node = Node;

    #[inline]
    fn inputs(&self, node: Node) -> usize {
        if let Node::Operation(_, part) = node { self.operation.inputs(part) } else { 1 }
    }

    #[inline]
    fn followers(&mut self, node: Node, into: &mut Vec<Node>) {
        match node {
            Node::Start => into.extend((0..self.ranks as Rank).map(|rank| Node::Operation(0, Part::Enter(rank)))),
            Node::Gap(number, rank) => into.push(Node::Operation(number, Part::Enter(rank))),
            Node::Operation(number, part) => {
                self.operation.followers(part, |follower| into.push(Node::Operation(number, follower)));
                if let Part::Leave(rank) = part
                    && number + 1 < self.count
                {
                    into.push(Node::Gap(number + 1, rank));
                }
            }
        }
    }
}

impl JobGraph for Repeated {
    const IS_ONE_JOB: bool = false;

    fn root(&self) -> Node {
        Node::Start
    }

    #[inline]
    fn begin(&mut self, node: Node, now: Time, events: &mut Vec<Event>) -> Work<Node> {
        let (number, part) = match node {
            Node::Start => return Work::Timer(self.start),
            Node::Gap(..) => return Work::Timer(now + self.gap),
            Node::Operation(number, part) => (number, part),
        };
        match part {
            Part::Enter(_) if (number - self.ended) as usize == self.starts.len() => self.starts.push_back(now),
            Part::Over => {
                let start = self.starts.pop_front().unwrap_or(now);
                (self.ended, self.last_end) = (self.ended + 1, now);
                events.push(Event::Job { start, end: Some(now) });
            }
            _ => {}
        }
        self.operation.work(part, Node::Operation(number, Part::Over), |rank| rank)
    }

    fn label(&self, node: Node) -> String {
        if let Node::Operation(number, _) = node { number.to_string() } else { String::new() }
    }

    fn extent(&self) -> Extent {
        let count = f64::from(self.count);
        Extent {
            flows: 0,
            unnumbered_flows: (self.operation.transfers() * count) as u64,
            coflows: self.count.into(),
            bytes: self.operation.bytes() * count,
            last_arrival: self.start + self.gap * (count - 1.0),
            ..Extent::default()
        }
    }

    fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        self.operation.for_each_pair(|from, to, bytes| *traffic.entry((from, to)).or_default() += bytes);
        traffic
    }

    fn seat(&mut self, racks: &[RackId]) {
        if self.method.algorithm == Algorithm::Hierarchical {
            self.operation = Operation::new(&self.method, self.size, racks);
        }
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        events.extend(self.starts.iter().map(|&start| Event::Job { start, end: None }));
        let (op, ranks) = (self.method.op, self.ranks);
        // Operations overlap where ranks end them at different times, so all are timed together.
        let busy = self.last_end - self.start - self.gap * f64::from(self.ended.saturating_sub(1));
        let rate = (busy > Time::ZERO).then(|| self.size.as_f64() * f64::from(self.ended) / busy.secs());
        let [algorithm, bus] =
            [1.0, op.bus_factor(ranks)].map(|by| rate.map(|rate| Rate::from_bytes_per_sec(rate * by)));
        let text = algorithm.zip(bus).map_or_else(String::new, |(algorithm, bus)| {
            format!("The {op} on {ranks} ranks has an algorithm bandwidth of {algorithm:.4}, and a bus bandwidth of {bus:.4}.")
        });
        events.push(Event::Figure { key: "algorithm_bps", value: algorithm.map(Rate::bits_per_sec), text });
        events.push(Event::Figure { key: "bus_bps", value: bus.map(Rate::bits_per_sec), text: String::new() });
    }
}

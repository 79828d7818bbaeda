//! Flows that start at a given time or when other flows have ended.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::model::{Bytes, HostId, Time};
use crate::workload::arrivals::in_order;
use crate::workload::graph::{Event, Graph, JobGraph, Message, Rank, Traffic, Walk, Work};
use crate::workload::{Arrivals, Coflow, Extent, Layout, Transfer};

#[derive(Clone)]
pub struct Connection {
    pub hosts: [HostId; 2],
    pub size: Bytes,
    /// `None` if it waits for a trigger.
    pub start: Option<Time>,
    pub id: Option<u64>,
    /// The positions of the triggers that its end fires.
    pub fires: SmallVec<[usize; 2]>,
    pub line: usize,
}

/// Which of its waiting flows a trigger starts.
#[derive(Clone, Copy)]
pub enum Firing {
    /// All of them, once it has been fired this many times.
    AllAfter(u64),
    /// The next one, whenever it is fired.
    OneEachTime,
}

#[derive(Clone)]
pub struct Trigger {
    pub firing: Firing,
    pub waiting: VecDeque<usize>,
}

#[derive(Clone)]
pub struct Matrix {
    connections: Vec<Connection>,
    triggers: Vec<Trigger>,
    /// Each host that it names is a rank.
    hosts: Vec<HostId>,
    ranks: FxHashMap<HostId, Rank>,
}

/// Flows and triggers are known by their positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Root,
    /// The wait for a flow's given start.
    Timer(usize),
    Flow(usize),
    Trigger(usize),
}

impl Matrix {
    pub fn new(connections: Vec<Connection>, triggers: Vec<Trigger>) -> Self {
        let mut hosts: Vec<HostId> = connections.iter().flat_map(|connection| connection.hosts).collect();
        hosts.sort_unstable();
        hosts.dedup();
        Self { connections, triggers, ranks: hosts.iter().copied().zip(0..).collect(), hosts }
    }

    pub fn has_triggers(&self) -> bool {
        !self.triggers.is_empty()
    }

    pub fn layout(&self) -> Layout {
        let first_start = self.connections.iter().filter_map(|connection| connection.start).min();
        Layout::one_on_each(self.hosts.clone(), first_start.unwrap_or_default())
    }

    /// The first flow that would still be waiting after all the others had ended, in whatever order.
    pub fn first_stranded(&self) -> Option<&Connection> {
        let rehearsed = self.has_triggers().then(|| Walk::rehearse(self.clone(), |_, _, _| {}))?;
        let first = rehearsed.triggers.iter().filter_map(|trigger| trigger.waiting.front()).min()?;
        Some(&self.connections[*first])
    }

    /// The flows of a matrix that has no triggers.
    pub fn into_arrivals(self) -> Box<dyn Arrivals> {
        let (extent, mut order) = (self.extent(), Vec::from_iter(0..self.connections.len()));
        order.sort_by_key(|&position| self.connections[position].start);
        let coflows = order.into_iter().map(move |position| {
            let Connection { hosts: [src, dst], size, start, .. } = self.connections[position];
            let transfer = Transfer::new(position as u64, src, dst, size, start.unwrap_or_default());
            Coflow::new(self.label(Node::Flow(position)), [transfer])
        });
        in_order(extent, coflows)
    }
}

impl Graph for Matrix {
    type Node = Node;

    fn inputs(&self, node: Node) -> usize {
        let Node::Trigger(position) = node else { return 1 };
        if let Firing::AllAfter(count) = self.triggers[position].firing { count as usize } else { 1 }
    }

    fn followers(&mut self, node: Node, into: &mut Vec<Node>) {
        match node {
            Node::Root => {
                into.extend(
                    (0..self.connections.len()).filter(|&flow| self.connections[flow].start.is_some()).map(Node::Timer),
                );
            }
            Node::Timer(flow) => into.push(Node::Flow(flow)),
            Node::Flow(flow) => into.extend(self.connections[flow].fires.iter().copied().map(Node::Trigger)),
            Node::Trigger(position) => {
                let Trigger { firing, waiting } = &mut self.triggers[position];
                let released = if let Firing::OneEachTime = firing { waiting.len().min(1) } else { waiting.len() };
                into.extend(waiting.drain(..released).map(Node::Flow));
            }
        }
    }
}

impl JobGraph for Matrix {
    fn root(&self) -> Node {
        Node::Root
    }

    fn begin(&mut self, node: Node, _: Time, _: &mut Vec<Event>) -> Work<Node> {
        match node {
            Node::Root | Node::Trigger(_) => Work::Nothing,
            Node::Timer(flow) => Work::Timer(self.connections[flow].start.unwrap_or_default()),
            Node::Flow(flow) => {
                let Connection { hosts, size, .. } = self.connections[flow];
                let [from, to] = hosts.map(|host| self.ranks[&host]);
                Work::Transfer(Message { index: Some(flow as u64), ..Message::new(from, to, size) })
            }
        }
    }

    fn label(&self, node: Node) -> String {
        if let Node::Flow(flow) = node {
            self.connections[flow].id.unwrap_or(flow as u64).to_string()
        } else {
            String::new()
        }
    }

    fn extent(&self) -> Extent {
        let mut extent = Extent::default();
        self.connections.iter().for_each(|flow| extent.add(1, flow.size.as_f64(), flow.start.unwrap_or_default()));
        Extent { at_once: 0, ..extent }
    }

    fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        for Connection { hosts, size, .. } in &self.connections {
            *traffic.entry(hosts.map(|host| self.ranks[&host]).into()).or_default() += size.as_f64();
        }
        traffic
    }
}

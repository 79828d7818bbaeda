//! A schedule as a graph. Which send a `recv` waits for is settled as it runs, by MPI's rules.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::fault::{self, Fault, Stage};
use super::matching::Matching;
use super::schedule::{Action, Schedule};
use crate::model::Time;
use crate::workload::Extent;
use crate::workload::graph::{Event, Graph, JobGraph, Message, Rank, Traffic, Work};

pub struct Goal {
    schedule: Rc<Schedule>,
    start: Time,
    /// By step.
    stages: Vec<Stage>,
    matching: Matching,
    /// By send that is under way: its `recv`.
    receivers: FxHashMap<usize, usize>,
    /// By rank and `cpu`: when its last `calc` so far ends.
    busy_until: FxHashMap<(Rank, u64), Time>,
}

/// Steps are known by their positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Root,
    Start(usize),
    Finish(usize),
}

impl Goal {
    pub fn new(schedule: Rc<Schedule>, start: Time) -> Self {
        let (stages, matching) = (vec![Stage::Waiting; schedule.steps.len()], Matching::new(&schedule));
        Self { schedule, start, stages, matching, receivers: FxHashMap::default(), busy_until: FxHashMap::default() }
    }

    /// What is wrong, once nothing is under way.
    pub fn fault(&self) -> Option<Fault> {
        fault::find(&self.schedule.steps, &self.stages, &self.matching.unreceived())
    }

    fn start(&mut self, position: usize, into: &mut Vec<Node>) {
        let steps = &self.schedule.steps;
        match steps[position].action {
            Action::Compute { .. } => into.push(Node::Finish(position)),
            Action::Send { .. } => {
                self.receivers.extend(self.matching.start(steps, position).map(|receive| (position, receive)));
                into.push(Node::Finish(position));
            }
            Action::Receive { .. } => match self.matching.start(steps, position) {
                Some(send) if self.stages[send] == Stage::Finished => into.push(Node::Finish(position)),
                send => self.receivers.extend(send.map(|send| (send, position))),
            },
        }
    }
}

impl Graph for Goal {
    type Node = Node;

    fn inputs(&self, node: Node) -> usize {
        if let Node::Start(step) = node { self.schedule.steps[step].inputs } else { 1 }
    }

    fn followers(&mut self, node: Node, into: &mut Vec<Node>) {
        let (position, stage) = match node {
            Node::Root => {
                let free = self.schedule.steps.iter().enumerate().filter(|(_, step)| step.inputs == 0);
                return into.extend(free.map(|(position, _)| Node::Start(position)));
            }
            Node::Start(position) => (position, Stage::Started),
            Node::Finish(position) => (position, Stage::Finished),
        };
        self.stages[position] = stage;
        match stage {
            Stage::Started => self.start(position, into),
            _ => into.extend(self.receivers.remove(&position).map(Node::Finish)),
        }
        let followers = self.schedule.steps[position].followers.iter();
        let freed = followers.filter(|&&(_, only_for_start)| only_for_start == (stage == Stage::Started));
        into.extend(freed.map(|&(follower, _)| Node::Start(follower as usize)));
    }
}

impl JobGraph for Goal {
    fn root(&self) -> Node {
        Node::Root
    }

    fn begin(&mut self, node: Node, now: Time, _: &mut Vec<Event>) -> Work<Node> {
        let (Node::Start(position) | Node::Finish(position)) = node else { return Work::Timer(self.start) };
        let step = &self.schedule.steps[position];
        match (node, step.action) {
            (Node::Start(_), Action::Compute { span, cpu }) => {
                let busy_until = self.busy_until.entry((step.rank, cpu)).or_default();
                let turn = now.max(*busy_until);
                *busy_until = turn + span;
                Work::Timer(turn)
            }
            (Node::Finish(_), Action::Compute { span, .. }) => Work::Timer(now + span),
            (Node::Finish(_), Action::Send { size, to, .. }) => Work::Transfer(Message::new(step.rank, to, size)),
            _ => Work::Nothing,
        }
    }

    fn label(&self, node: Node) -> String {
        let Node::Finish(position) = node else { return String::new() };
        match &self.schedule.steps[position] {
            step if step.label.is_empty() => format!("rank{}/line{}", step.rank, step.line),
            step => format!("rank{}/{}", step.rank, step.label),
        }
    }

    fn extent(&self) -> Extent {
        let sends = self.schedule.steps.iter().filter(|step| matches!(step.action, Action::Send { .. })).count() as u64;
        let bytes = self.traffic().values().sum();
        Extent { unnumbered_flows: sends, coflows: sends, bytes, last_arrival: self.start, ..Extent::default() }
    }

    fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        for step in &self.schedule.steps {
            if let Action::Send { size, to, .. } = step.action {
                *traffic.entry((step.rank, to)).or_default() += size.as_f64();
            }
        }
        traffic
    }

    fn stuck_on(&self) -> Option<String> {
        self.fault().map(|Fault { line, problem }| format!("with messages in this order, on line {line}, {problem}"))
    }
}

//! A job as a graph of computations and transfers between ranks.

use rustc_hash::FxHashMap;

use super::Graph;
use crate::model::{Bytes, RackId, Time};
use crate::workload::Extent;

pub type Rank = u32;

/// The bytes that each rank sends to each other.
pub type Traffic = FxHashMap<(Rank, Rank), f64>;

pub trait JobGraph: Graph {
    /// Whether the whole graph counts as one job in the results. If not, its events tell of its jobs.
    const IS_ONE_JOB: bool = true;

    /// The one node that waits for nothing. It begins at time zero.
    fn root(&self) -> Self::Node;

    /// What `node` does, now that it has all its inputs.
    fn begin(&mut self, node: Self::Node, now: Time, events: &mut Vec<Event>) -> Work<Self::Node>;

    /// The id in the results of the coflow that `node` stands for.
    fn label(&self, node: Self::Node) -> String;

    fn extent(&self) -> Extent;

    /// That of one round, for a placer to weigh.
    fn traffic(&self) -> Traffic;

    /// Tells it the rack of each rank, before any transfer begins.
    fn seat(&mut self, _racks: &[RackId]) {}

    /// What it still waits for, once nothing is under way.
    fn stuck_on(&self) -> Option<String> {
        None
    }

    /// Adds its figures, and whatever the end of the run leaves open.
    fn finish(&mut self, _events: &mut Vec<Event>) {}
}

pub enum Work<N> {
    Nothing,
    /// It ends at this time.
    Timer(Time),
    /// It ends when the receiver has the last byte.
    Transfer(Message<N>),
    /// The coflow that this node stands for has no more transfers.
    CloseCoflow,
}

#[derive(Clone, Copy, Debug)]
pub struct Message<N> {
    pub from: Rank,
    pub to: Rank,
    pub size: Bytes,
    /// The node that will close its coflow; `None` if it is a coflow by itself.
    pub coflow: Option<N>,
    /// Two ranks have a connection for each channel; this is one of so many.
    pub channel: (u16, u16),
    /// Its position in the workload's input, if the extent counts the flows.
    pub index: Option<u64>,
}

impl<N> Message<N> {
    pub fn new(from: Rank, to: Rank, size: Bytes) -> Self {
        Self { from, to, size, coflow: None, channel: (0, 1), index: None }
    }
}

/// What a job has to say for the results.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Job {
        start: Time,
        end: Option<Time>,
    },
    /// `exposed` is the communication that computing did not hide.
    Iteration {
        number: u32,
        start: Time,
        end: Time,
        exposed: Time,
    },
    /// A stretch of one rank's timeline.
    Phase {
        rank: Rank,
        iteration: u32,
        name: &'static str,
        microbatch: Option<u32>,
        start: Time,
        end: Time,
    },
    /// A number of the summary, and what is printed for it.
    Figure {
        key: &'static str,
        value: Option<f64>,
        text: String,
    },
}

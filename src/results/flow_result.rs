//! A row of `flows.csv` as a value, for programs.

use super::collector::Observer;
use crate::engine::{Experiment, FlowRecord};
use crate::model::{Bytes, HostId, Rate, Time};

/// What became of one flow. It holds what its row of `flows.csv` does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FlowResult {
    /// Its number in the run.
    pub id: u64,
    /// The name of its workload.
    pub workload: String,
    /// The label of its coflow.
    pub coflow: String,
    /// The host that sent it last; `None` if the run ended before it was placed.
    pub src: Option<HostId>,
    /// The host that received it, likewise.
    pub dst: Option<HostId>,
    /// Its payload. For an endless flow, that is what it delivered.
    pub size: Bytes,
    /// The payload that arrived.
    pub delivered: Bytes,
    /// When it started.
    pub start: Time,
    /// When its last byte arrived; `None` if it did not finish.
    pub end: Option<Time>,
    /// From its start to its end; `None` if it did not finish, and for cross traffic.
    pub completion_time: Option<Time>,
    /// Its completion time over its time alone on its path.
    pub slowdown: Option<f64>,
    /// What it delivered over the time that it ran; `None` if that was no time.
    pub throughput: Option<Rate>,
    /// Its smoothed round trip at the end, in the modes that know it.
    pub round_trip: Option<Time>,
    /// How many segments it sent again, in the modes that know it.
    pub retransmits: Option<u32>,
}

/// Hands each flow to a program's closure.
pub struct FlowListener<'a> {
    pub experiment: &'a Experiment,
    pub take: Box<dyn FnMut(FlowResult) + 'a>,
}

impl Observer for FlowListener<'_> {
    fn flow(&mut self, flow: &FlowRecord) {
        let [src, dst] = [flow.src, flow.dst].map(|host| (host != HostId::NOWHERE).then_some(host));
        (self.take)(FlowResult {
            id: flow.id,
            workload: self.experiment.workloads[flow.workload].name.clone(),
            coflow: flow.coflow.to_string(),
            src,
            dst,
            size: if flow.is_endless { flow.delivered } else { flow.size },
            delivered: flow.delivered,
            start: flow.start,
            end: flow.end,
            completion_time: flow.completion_time(),
            slowdown: flow.slowdown(),
            throughput: Some(flow.throughput()).filter(|rate| rate.bits_per_sec().is_finite()),
            round_trip: flow.tcp.map(|tcp| tcp.round_trip),
            retransmits: flow.tcp.map(|tcp| tcp.retransmits),
        });
    }
}

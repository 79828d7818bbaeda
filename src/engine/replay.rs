//! The flows of one run, to be sent again between the same hosts, at the same times and along the same paths.

use std::collections::{BTreeMap, VecDeque};

use super::arrivals::Stream;
use super::{AnyDriver, Engine, Experiment, FlowRecord};
use crate::model::{Result, Time};
use crate::workload::{Arrivals, Coflow, Extent, Payload, Transfer};

/// Each workload's flows have a driver of their own, and so its transport.
pub fn replay<'a>(experiment: &'a Experiment, flows: &[FlowRecord]) -> Result<Engine<'a>> {
    let count = flows.iter().map(|flow| flow.workload + 1).max().unwrap_or(0);
    let drivers = (0..count).map(|index| driver(&Vec::from_iter(flows.iter().filter(|flow| flow.workload == index))));
    let mut engine = Engine::with_drivers(experiment, drivers.collect(), Vec::new())?;
    (engine.workloads, engine.indices_are_ids) = (&experiment.workloads, true);
    Ok(engine)
}

fn driver(flows: &[&FlowRecord]) -> AnyDriver {
    let mut coflows: BTreeMap<u64, Coflow> = BTreeMap::new();
    for flow in flows {
        let payload =
            flow.datagrams.map_or(Payload::Sized(flow.size), |rate| Payload::Datagrams { rate, stop: flow.end });
        let transfer = Transfer {
            index: flow.id,
            src: flow.src,
            dst: flow.dst,
            payload,
            start: flow.start,
            top_rate: flow.top_rate,
            stop: flow.stop,
            is_endless: flow.is_endless,
            connection: flow.connection,
        };
        let fresh = || Coflow { label: flow.coflow.to_string(), weight: flow.weight, transfers: Vec::new() };
        coflows.entry(flow.coflow_serial).or_insert_with(fresh).transfers.push(transfer);
    }
    let mut coflows: Vec<Coflow> = coflows.into_values().collect();
    coflows.sort_by_cached_key(Coflow::arrival);
    stream(coflows)
}

/// Sends transfers that are in order of their starts, each by itself.
pub fn send(transfers: Vec<Transfer>) -> AnyDriver {
    stream(transfers.into_iter().map(Coflow::single).collect())
}

fn stream(coflows: Vec<Coflow>) -> AnyDriver {
    let mut extent = Extent::default();
    coflows.iter().for_each(|coflow| extent.add_coflow(coflow));
    Box::new(Stream::new(Box::new(Recording { extent, coflows: coflows.into() }), None))
}

struct Recording {
    extent: Extent,
    coflows: VecDeque<Coflow>,
}

impl Arrivals for Recording {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn next_arrival(&mut self) -> Option<Time> {
        self.coflows.front().map(Coflow::arrival)
    }

    fn take(&mut self) -> Option<Coflow> {
        self.coflows.pop_front()
    }
}

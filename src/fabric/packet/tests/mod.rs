//! Tests of the whole fabric.

mod balancing;
mod behaviour;
mod ndp;
mod ns3;
mod properties;
mod rdma;
mod threads;

use std::sync::Arc;

use super::{Emulator, Partition, Threads};
use crate::fabric::{Fabric, FlowEnd, Load, Report, Setup};
use crate::model::{Bytes, FlowId, HostId, Route, Time, Treatment};
use crate::topology::{self, Router, Topology};
use crate::transport::Catalog;

/// From the texts of a `[topology]` and a `[transport]` table, in which `;` may end a line.
fn setup(topology: &str, transport: &str) -> Setup {
    let (catalog, mut table) = (Catalog::default(), topology.replace(';', "\n").parse().unwrap());
    let transport = catalog.read(transport.replace(';', "\n").parse().unwrap()).unwrap();
    let (balance, _) = catalog.read_balance(&mut table, transport.protocol).unwrap();
    let mut topology = topology::from_toml(&table.to_string()).unwrap();
    topology.balance = balance;
    Setup::new(topology.into(), transport, 1)
}

fn sized(bytes: u64) -> Load {
    Load::Sized(Bytes::new(bytes))
}

struct Run {
    fabric: Box<dyn Fabric>,
    topology: Arc<Topology>,
    router: Router,
    /// How late a flow's end may be reported.
    window: Time,
    now: Time,
    routes: Vec<Route>,
    ended: Vec<FlowEnd>,
}

impl Run {
    fn new(setup: &Setup) -> Self {
        Self::with(setup, &Partition::of(&setup.topology), Threads { count: 1, insist: false })
    }

    /// However small the network is, and with every round shared among the threads.
    fn in_parts(setup: &Setup, threads: usize) -> Self {
        Self::with(
            setup,
            &Partition::into_at_most(&setup.topology, usize::MAX),
            Threads { count: threads, insist: true },
        )
    }

    fn with(setup: &Setup, partition: &Partition, threads: Threads) -> Self {
        super::review(setup).unwrap();
        let (fabric, topology) = (Box::new(Emulator::new(setup, partition, threads).unwrap()), setup.topology.clone());
        let (router, window) = (Router::new(topology.clone(), setup.seed), partition.window.unwrap_or_default());
        Self { fabric, topology, router, window, now: Time::ZERO, routes: Vec::new(), ended: Vec::new() }
    }

    fn start(&mut self, from: usize, to: usize, load: Load) -> FlowId {
        let flow = FlowId::new(self.routes.len());
        let route = self.router.route(HostId::new(from), HostId::new(to), flow.index() as u64).unwrap();
        self.fabric.prepare(flow, &route, load, 0).unwrap();
        self.fabric.start(flow, Treatment::UNLIMITED).unwrap();
        self.routes.push(route);
        flow
    }

    fn step(&mut self, until: Time) {
        let (before, known) = (self.now, self.ended.len());
        self.now = self.fabric.advance(until, &mut self.ended).unwrap();
        assert!((before..=until).contains(&self.now), "from {before} to {}, for {until}", self.now);
        let is_timely = |end: &FlowEnd| (end.at..=end.at + self.window).contains(&self.now);
        assert!(self.ended[known..].iter().all(is_timely), "{:?} at {}", self.ended, self.now);
    }

    fn run_until(&mut self, until: Time) {
        while self.now < until {
            self.step(until);
        }
    }

    /// When each flow ends, in seconds.
    fn complete(&mut self) -> Vec<f64> {
        while self.ended.len() < self.routes.len() {
            self.step(Time::NEVER);
            assert!(self.now < Time::NEVER, "only {} of {} flows ended", self.ended.len(), self.routes.len());
        }
        let mut ends = self.ended.clone();
        ends.sort_by_key(|end| end.flow);
        ends.iter().map(|end| end.at.secs()).collect()
    }

    fn delivered(&mut self) -> Vec<f64> {
        let flows: Vec<FlowId> = (0..self.routes.len()).map(FlowId::new).collect();
        let mut delivered = vec![Bytes::ZERO; flows.len()];
        self.fabric.delivered(&flows, &mut delivered).unwrap();
        delivered.into_iter().map(Bytes::as_f64).collect()
    }

    fn finish(self) -> Report {
        self.fabric.finish().unwrap()
    }
}

/// Jain's index of fairness.
fn jain(rates: &[f64]) -> f64 {
    rates.iter().sum::<f64>().powi(2) / (rates.len() as f64 * rates.iter().map(|rate| rate * rate).sum::<f64>())
}

#[track_caller]
fn assert_near(measured: f64, expected: f64, tolerance: f64) {
    assert!((measured / expected - 1.0).abs() <= tolerance, "{measured} is not within {tolerance} of {expected}");
}

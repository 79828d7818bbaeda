//! Tests of the whole fabric.

mod behaviour;
mod ns3;
mod properties;
mod rdma;

use std::sync::Arc;

use crate::fabric::{Fabric, FlowEnd, Load, Report, Setup};
use crate::model::{Bytes, FlowId, HostId, Route, Time, Treatment};
use crate::topology::{self, Router};
use crate::transport::Catalog;

/// From the texts of a `[topology]` and a `[transport]` table, in which `;` may end a line.
fn setup(topology: &str, transport: &str) -> Setup {
    let topology = Arc::new(topology::from_toml(&topology.replace(';', "\n")).unwrap());
    let transport = Catalog::default().read(transport.replace(';', "\n").parse().unwrap()).unwrap();
    Setup::new(topology, transport, 1)
}

fn sized(bytes: u64) -> Load {
    Load::Sized(Bytes::new(bytes))
}

struct Run {
    fabric: Box<dyn Fabric>,
    router: Router,
    now: Time,
    routes: Vec<Route>,
    ended: Vec<FlowEnd>,
}

impl Run {
    fn new(setup: &Setup) -> Self {
        let (fabric, router) = (super::open(setup).unwrap(), Router::new(setup.topology.clone(), setup.seed));
        Self { fabric, router, now: Time::ZERO, routes: Vec::new(), ended: Vec::new() }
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
        assert!(self.ended[known..].iter().all(|end| end.at == self.now), "{:?} at {}", self.ended, self.now);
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

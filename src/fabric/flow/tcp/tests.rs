use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::model::{Fluid, HostId, Transport, settings};
use crate::topology::{self, Router, Topology};

const GIGABIT: f64 = 125e6;

struct Trial {
    topology: Arc<Topology>,
    fabric: TcpFluid,
    now: Time,
    starts: Vec<Time>,
    ends: Vec<FlowEnd>,
}

impl Trial {
    /// Eight hosts on a gigabit switch.
    fn new(links: &str, transport: &str, uses_classes: bool) -> Self {
        let topology = topology::from_toml(&format!("kind = 'switch'\nhosts = 8\nrate = '1Gbit/s'\n{links}"));
        let transport: Transport = settings::read(transport.parse::<toml::Table>().unwrap()).unwrap();
        let setup = Setup::new(Arc::new(topology.unwrap()), Transport { fluid: Fluid::Tcp, ..transport }, 1);
        let fabric = TcpFluid::new(&Setup { uses_classes, ..setup.clone() }).unwrap();
        Self { topology: setup.topology, fabric, now: Time::ZERO, starts: Vec::new(), ends: Vec::new() }
    }

    fn start_as(&mut self, src: usize, dst: usize, bytes: u64, treatment: Treatment) -> FlowId {
        let route = Router::new(self.topology.clone(), 1).route(HostId::new(src), HostId::new(dst), 0).unwrap();
        let flow = FlowId::new(self.starts.len());
        self.fabric.prepare(flow, &route, Load::Sized(Bytes::new(bytes)), 0).unwrap();
        self.fabric.start(flow, treatment).unwrap();
        self.starts.push(self.now);
        flow
    }

    fn start(&mut self, src: usize, dst: usize, bytes: u64) -> FlowId {
        self.start_as(src, dst, bytes, Treatment::UNLIMITED)
    }

    fn wait(&mut self, span: Time) {
        let until = self.now + span;
        while self.now < until {
            self.now = self.fabric.advance(until, &mut self.ends).unwrap();
        }
    }

    /// In seconds.
    fn time_of(&mut self, flow: FlowId) -> f64 {
        loop {
            if let Some(end) = self.ends.iter().find(|end| end.flow == flow) {
                return (end.at - self.starts[flow.index()]).secs();
            }
            self.now = self.fabric.advance(Time::NEVER, &mut self.ends).unwrap();
            assert!(self.now < Time::NEVER, "flow {} never ends", flow.index());
        }
    }

    fn send(&mut self, src: usize, dst: usize, bytes: u64) -> f64 {
        let flow = self.start(src, dst, bytes);
        self.time_of(flow)
    }

    /// With that of the link to h0.
    fn finish(self) -> (LinkReport, Report) {
        let link = self.topology.links_from(HostId::new(0).node())[0].reverse();
        let report = Box::new(self.fabric).finish().unwrap();
        (report.links[link.index()], report)
    }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual / expected - 1.0).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}

#[test]
fn a_lone_flow_is_stored_and_forwarded() {
    let mut trial = Trial::new("", "", false);
    assert_near(trial.send(1, 0, 1000), 2.0 * 1066.0 / GIGABIT + 10e-6, 1e-6);
    assert_near(trial.send(1, 0, 4 * 1448 + 100), (5.0 * 1514.0 + 166.0) / GIGABIT + 10e-6, 1e-6);
    assert_near(trial.send(1, 0, 1000 * 1448), 1001.0 * 1514.0 / GIGABIT + 10e-6, 1e-3);
}

#[test]
fn slow_start_doubles_and_a_reused_connection_skips_it() {
    // Flights of 10, 20, 40 and 80 segments, with a round trip of 40 ms.
    let mut trial = Trial::new("delay = '10ms'", "", false);
    assert_near(trial.send(1, 0, 150 * 1448), 0.14, 0.02);
    assert_near(trial.send(1, 0, 151 * 1448), 0.18, 0.02);
    let mut trial = Trial::new("delay = '10ms'", "reuse = true\nhandshake = true", false);
    assert_near(trial.send(1, 0, 150 * 1448), 0.18, 0.02);
    assert_near(trial.send(1, 0, 150 * 1448), 0.022, 0.02);
}

#[test]
fn a_standing_queue_outlasts_the_time_that_is_skipped() {
    let mut trial = Trial::new("buffer = '1MB'\necn_threshold = '100kB'", "congestion = 'dctcp'", false);
    let long = [1, 2].map(|src| trial.start(src, 0, 1_000_000_000_000));
    trial.wait(Time::from_secs(100));
    assert_near(trial.send(3, 0, 1000), 100e3 / GIGABIT, 0.4);
    assert_near(trial.time_of(long[0]).max(trial.time_of(long[1])), 2e12 * 1514.0 / 1448.0 / GIGABIT, 1e-3);
    assert!(trial.fabric.dynamics.counts.trains < 50_000);
    let (link, report) = trial.finish();
    assert_near(link.mean_queue_bytes, 100e3, 0.3);
    assert_near(link.bytes.as_f64(), 2e12 * 1514.0 / 1448.0, 1e-4);
    assert!(link.max_queue.count() < 400_000 && link.drops == 0 && report.warnings.is_empty(), "{link:?}");
}

#[test]
fn a_fair_queue_and_a_higher_class_spare_a_short_flow_the_wait() {
    let time = |links, class| {
        let mut trial = Trial::new(links, "", class > 0);
        for src in [1, 2] {
            trial.start_as(src, 0, 1_000_000_000, Treatment::UNLIMITED.in_class(class));
        }
        trial.wait(Time::from_millis(100));
        trial.send(3, 0, 1000)
    };
    assert!(time("", 0) > 400e-6 && time("queue = 'fair'", 0) < 60e-6 && time("", 1) < 60e-6);
}

#[test]
fn a_collapse_is_named() {
    let mut trial = Trial::new("buffer = '20kB'", "", false);
    let flows: Vec<FlowId> = (0..70).map(|flow| trial.start(1 + flow % 7, 0, 20_000)).collect();
    assert!(flows.into_iter().map(|flow| trial.time_of(flow)).fold(0.0, f64::max) > 0.2);
    let (link, report) = trial.finish();
    assert!(link.drops > 100 && link.max_queue.count() <= 20_000);
    assert!(report.warnings[0].contains("heavy loss") && report.warnings[1].contains("incast collapse"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn every_flow_ends_and_none_outruns_its_link(
        links in prop::sample::subsequence(
            vec!["buffer = '9kB'", "queue = 'fair'", "loss = 0.02", "delay = '0s'", "ecn_threshold = '5kB'", "host_buffer = '30kB'"],
            0..4,
        ),
        transport in prop::sample::subsequence(vec!["reuse = true", "handshake = true", "ecn = true", "tail_loss_probe = false"], 0..3),
        congestion in prop::sample::select(vec!["reno", "cubic", "dctcp", "bbr"]),
        classes in prop::sample::select(vec![1usize, 3]),
        flows in prop::collection::vec((1..8usize, 0.0..7.5f64, 0..3000u64, any::<prop::sample::Index>()), 1..40),
    ) {
        let transport = format!("congestion = '{congestion}'\n{}", transport.join("\n"));
        let (mut trial, mut started) = (Trial::new(&links.join("\n"), &transport, classes > 1), Vec::new());
        for (src, magnitude, pause, pick) in flows {
            let bytes = 10f64.powf(magnitude) as u64;
            started.push((trial.start_as(src, 0, bytes, Treatment::UNLIMITED.in_class(pick.index(classes))), bytes));
            trial.wait(Time::from_micros(pause));
            let (flow, _) = *pick.get(&started);
            if trial.ends.iter().all(|end| end.flow != flow) {
                let cap = Treatment::capped(Rate::from_bytes_per_sec(GIGABIT / (1 + pause % 7) as f64));
                trial.fabric.steer(&[(flow, cap.in_class(pause as usize % classes))]).unwrap();
            }
        }
        for &(flow, bytes) in &started {
            prop_assert!(trial.time_of(flow) * GIGABIT >= 0.98 * bytes as f64);
        }
        let total: u64 = started.iter().map(|(_, bytes)| bytes).sum();
        prop_assert!(trial.ends.len() == started.len() && trial.now.secs() * GIGABIT >= total as f64);
    }
}

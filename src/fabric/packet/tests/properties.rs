//! What holds of any run, under loss, tiny buffers, steering and failures that heal.

use proptest::prelude::*;

use super::*;
use crate::model::{LinkId, Protocol, Rate};

const HOSTS: usize = 6;
/// Every link of two racks of three hosts, with two cores.
const LINKS: usize = 2 * (HOSTS + 4);
const RATE: Rate = Rate::from_bits_per_sec(1e9);

#[derive(Clone, Debug)]
enum Step {
    Start { from: usize, offset: usize, bytes: u64 },
    Steer { flow: usize, treatment: Treatment },
    Reroute { flow: usize, key: u64 },
    Capacity { link: usize, share: f64 },
}

#[derive(Clone, Debug)]
struct Case {
    setup: (String, String),
    uses_classes: bool,
    is_in_parts: bool,
    seed: u64,
    /// Each after a wait in microseconds.
    steps: Vec<(u64, Step)>,
}

fn topologies() -> impl Strategy<Value = String> {
    let buffer = prop::sample::select(vec![
        "buffer='1556B'",
        "buffer='2kB'",
        "buffer='5kB'",
        "buffer='30kB'",
        "shared_buffer='40kB'; ecn={min='0B', max='3kB', probability=0.5}",
        "shared_buffer='70MB'; buffer_alpha=0.0002; pfc=true",
    ]);
    let host_buffer = prop::sample::select(vec!["", "", "host_buffer='1556B'", "host_buffer='20kB'"]);
    let loss = prop_oneof![Just(0.0), 0.0..0.1, Just(0.1)];
    let disorder = prop::sample::select(vec!["", "", "reorder=0.1", "jitter='40us'", "reorder=0.02; jitter='1ms'"]);
    let balance = prop::sample::select(vec!["ecmp", "ecmp", "ecmp", "spray", "flowlet", "adaptive"]);
    (
        buffer,
        host_buffer,
        loss,
        disorder,
        balance,
        prop::sample::select(vec!["fifo", "fair"]),
        prop::sample::select(vec![0, 5, 3000]),
    )
        .prop_map(|(buffer, host_buffer, loss, disorder, balance, queue, delay)| {
            let host_buffer = if buffer.contains("pfc") { "" } else { host_buffer };
            format!(
                "kind='leaf-spine'; racks=2; hosts_per_rack=3; cores=2; rate='{RATE}'; {buffer}; balance='{balance}'
                 {host_buffer}; {disorder}; loss={loss:?}; queue='{queue}'; delay='{delay}us'; ecn_threshold='3kB'"
            )
        })
}

fn transports() -> impl Strategy<Value = String> {
    let catalog = Catalog::default();
    let kinds = |protocol, variants: [&'static str; 2]| {
        let names = catalog.names_for(protocol);
        names.flat_map(move |name| variants.map(|key| format!("protocol='{protocol}'; congestion='{name}'; {key}")))
    };
    let tcp = kinds(Protocol::Tcp, ["stack='linux'", "stack='rfc'"]);
    let roce = kinds(Protocol::Roce, ["recovery='go-back-n'", "recovery='selective'"]);
    let ndp = std::iter::repeat_n("protocol='ndp'".to_owned(), 5);
    let congestion = prop::sample::select(Vec::from_iter(tcp.chain(roce).chain(ndp)));
    let min_rto = prop::sample::select(vec!["1us", "2ms", "200ms"]);
    let max_window = prop::sample::select(vec!["1448B", "10kB", "4MiB", "4MiB"]);
    (congestion, min_rto, max_window, 1..4, 1..40, any::<[bool; 5]>()).prop_map(
        |(congestion, min_rto, max_window, ack_every, initial_window, [sack, probe, handshake, ecn, reuse])| {
            let handshake = handshake && congestion.contains("'tcp'");
            format!(
                "{congestion}; ecn={ecn}; reuse={reuse}; min_rto='{min_rto}'; max_window='{max_window}'; ack_every={ack_every}
                 initial_window={initial_window}; sack={sack}; tail_loss_probe={probe}; handshake={handshake}"
            )
        },
    )
}

fn steps() -> impl Strategy<Value = Step> {
    let cap = prop::sample::select(vec![0.0, 1e-9, 1e5, 3e8, f64::INFINITY]);
    let treatment = (cap, 0..3usize).prop_map(|(cap, class)| {
        let limit =
            if cap.is_finite() { Treatment::capped(Rate::from_bits_per_sec(cap)) } else { Treatment::UNLIMITED };
        limit.in_class(class)
    });
    prop_oneof![
        3 => (0..HOSTS, 1..HOSTS, prop_oneof![1..3000u64, 1..300_000u64])
            .prop_map(|(from, offset, bytes)| Step::Start { from, offset, bytes }),
        2 => (0..8usize, treatment).prop_map(|(flow, treatment)| Step::Steer { flow, treatment }),
        1 => (0..8usize, any::<u64>()).prop_map(|(flow, key)| Step::Reroute { flow, key }),
        2 => (0..LINKS, prop::sample::select(vec![0.0, 0.0, 1e-9, 0.1, 1.0]))
            .prop_map(|(link, share)| Step::Capacity { link, share }),
    ]
}

fn cases() -> impl Strategy<Value = Case> {
    let steps = prop::collection::vec((prop_oneof![Just(0), 0..500u64, 0..400_000u64], steps()), 1..24);
    ((topologies(), transports()), any::<[bool; 2]>(), any::<u64>(), steps).prop_map(
        |(setup, [uses_classes, is_in_parts], seed, steps)| Case { setup, uses_classes, is_in_parts, seed, steps },
    )
}

/// A run that checks itself whenever it waits.
struct Watched {
    run: Run,
    setup: Setup,
    /// Each flow's hosts, size, and what it had delivered when last seen.
    flows: Vec<([HostId; 2], u64, Bytes)>,
    rates: [Rate; LINKS],
    /// Into how many calls each wait is cut.
    slices: u32,
}

impl Watched {
    fn is_running(&self, flow: usize) -> bool {
        flow < self.flows.len() && self.run.ended.iter().all(|end| end.flow.index() != flow)
    }

    fn link_bytes(&mut self) -> [Bytes; LINKS] {
        let mut bytes = [Bytes::ZERO; LINKS];
        self.run.fabric.link_bytes(&mut bytes).unwrap();
        bytes
    }

    fn wait(&mut self, span: Time) {
        let (before, start) = (self.link_bytes(), self.run.now);
        (1..=self.slices)
            .for_each(|slice| self.run.run_until(start + span * (f64::from(slice) / f64::from(self.slices))));
        for (link, (before, after)) in before.into_iter().zip(self.link_bytes()).enumerate() {
            // A packet that comes just after a reading, but in the same tick, blurs it by half a packet.
            let blur = Bytes::new(760);
            assert!(after + blur >= before, "link {link} went back from {before} to {after}");
            assert!(after - before <= self.rates[link].bytes_in(span) + blur, "link {link} exceeded its rate");
        }
        for flow in 0..self.flows.len() {
            if self.is_running(flow) {
                let (mut delivered, (_, size, seen)) = ([Bytes::ZERO], &mut self.flows[flow]);
                self.run.fabric.delivered(&[FlowId::new(flow)], &mut delivered).unwrap();
                assert!((*seen..=Bytes::new(*size)).contains(&delivered[0]));
                *seen = delivered[0];
            }
        }
    }

    fn apply(&mut self, step: &Step) {
        match *step {
            Step::Start { from, offset, bytes } => {
                let to = (from + offset) % HOSTS;
                self.run.start(from, to, sized(bytes));
                self.flows.push(([from, to].map(HostId::new), bytes, Bytes::ZERO));
            }
            Step::Steer { flow, treatment } if self.is_running(flow) => {
                let treatment = if self.setup.uses_classes { treatment } else { treatment.in_class(0) };
                self.run.fabric.steer(&[(FlowId::new(flow), treatment)]).unwrap();
            }
            Step::Reroute { flow, key } if self.is_running(flow) => {
                let ([from, to], ..) = self.flows[flow];
                let route = self.run.router.route(from, to, key).unwrap();
                self.run.fabric.reroute(FlowId::new(flow), &route).unwrap();
            }
            Step::Capacity { link, share } => {
                self.rates[link] = RATE * share;
                self.run.fabric.set_capacity(LinkId::new(link), self.rates[link]).unwrap();
            }
            _ => {}
        }
    }
}

/// Plays the steps, heals and frees everything, and runs to the end.
fn play(case: &Case, slices: u32, threads: usize) -> (Vec<f64>, Report) {
    let setup = Setup { uses_classes: case.uses_classes, seed: case.seed, ..setup(&case.setup.0, &case.setup.1) };
    let run = if case.is_in_parts { Run::in_parts(&setup, threads) } else { Run::new(&setup) };
    let mut watched = Watched { run, setup, flows: Vec::new(), rates: [RATE; LINKS], slices };
    for (micros, step) in &case.steps {
        watched.wait(Time::from_micros(*micros));
        watched.apply(step);
    }
    (0..LINKS).for_each(|link| watched.apply(&Step::Capacity { link, share: 1.0 }));
    (0..watched.flows.len()).for_each(|flow| watched.apply(&Step::Steer { flow, treatment: Treatment::UNLIMITED }));
    let ends = watched.run.complete();
    assert_eq!(ends.len(), watched.flows.len());
    // The network drains, and nothing ends twice.
    watched.run.run_until(Time::NEVER);
    assert_eq!(watched.run.ended.len(), ends.len());

    let report = watched.run.finish();
    let segments: u64 = watched.flows.iter().map(|(_, size, _)| size.div_ceil(1448)).sum();
    assert_eq!(report.packets.unwrap().delivered, segments, "each segment is delivered once");
    // RoCE's ACKs and NDP's headers wait outside the buffer.
    for (link, carried) in
        watched.setup.topology.links().iter().zip(&report.links).filter(|_| watched.setup.has(Protocol::Tcp))
    {
        let classes = if case.uses_classes { 3 } else { 1 };
        assert!(link.port.buffer.is_none_or(|buffer| carried.max_queue.count() <= classes * buffer.count()));
    }
    (ends, report)
}

proptest! {
    #[test]
    fn every_flow_completes_with_each_byte_once_and_no_link_above_its_rate(case in cases()) {
        play(&case, 1, 1);
    }

    #[test]
    fn the_same_seed_gives_the_same_run_however_often_it_is_interrupted(case in cases()) {
        prop_assert_eq!(play(&case, 1, 1), play(&case, 7, 1));
    }

    #[test]
    fn routers_conserve_packets(topology in topologies(), transport in transports(), segments in 1..200u64) {
        // With no payload but full segments, and no handshake, each direction carries packets of one size.
        let transport = transport.replace("handshake=true", "").replace("'ndp'", "'roce'");
        let setup = setup(&["spray", "flowlet", "adaptive"].iter().fold(topology, |text, name| text.replace(name, "ecmp")), &transport);
        let mut run = Run::new(&setup);
        run.start(0, 5, sized(segments * 1448));
        run.complete();
        run.run_until(run.now + Time::from_secs(1));
        let (route, report) = (run.routes[0].clone(), run.finish());
        let (counts, first) = (report.packets.unwrap(), report.links[route[0].index()]);
        let (sent, size) = (segments + counts.retransmits, setup.transport.full_packet().count());
        prop_assert!((first.bytes.count() / size..=first.bytes.count() / size + first.drops).contains(&sent));
        for pair in route.windows(2) {
            let [before, after] = [pair[0], pair[1]].map(|link| report.links[link.index()]);
            let missing = before.bytes.count().checked_sub(after.bytes.count()).unwrap();
            prop_assert!(missing % size == 0 && missing / size <= before.drops + after.drops);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn threads_change_nothing(case in cases()) {
        let case = Case { is_in_parts: true, ..case };
        prop_assert_eq!(play(&case, 1, 1), play(&case, 1, 2));
    }
}

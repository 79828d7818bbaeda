//! Flow mode against plain water-filling, redone from nothing at every event.

use proptest::prelude::*;

use super::*;
use crate::fabric::Load;
use crate::fabric::conformance::TwoRacks;
use crate::model::{Bytes, FlowId, Limit, LinkId, Rate, Route, Time, Transport, Treatment};

const RATE: f64 = 1e9;

#[derive(Clone, Debug)]
struct PlainFlow {
    route: Route,
    /// Its links, each with the share of it that they carry.
    shares: Vec<(LinkId, f64)>,
    size: f64,
    sent: f64,
    /// Datagrams are in tier 0.
    tier: u8,
    cap: f64,
}

struct Plain {
    capacities: Vec<f64>,
    carried: Vec<f64>,
    flows: Vec<Option<PlainFlow>>,
}

impl Plain {
    fn rates(&self) -> Vec<f64> {
        let mut free = self.capacities.clone();
        let mut rates = vec![0.0; self.flows.len()];
        for tier in 0..=Treatment::CLASSES as u8 {
            let flows = self.flows.iter().enumerate().filter_map(|(id, flow)| Some((id, flow.as_ref()?)));
            let mut rising: Vec<_> = flows.filter(|(_, flow)| flow.tier == tier).collect();
            while !rising.is_empty() {
                let mut crossing = vec![0.0; free.len()];
                rising
                    .iter()
                    .flat_map(|(_, flow)| &flow.shares)
                    .for_each(|(link, share)| crossing[link.index()] += share);
                let most = |flow: &PlainFlow| {
                    flow.shares
                        .iter()
                        .map(|(link, _)| free[link.index()] / crossing[link.index()])
                        .fold(flow.cap, f64::min)
                };
                let first = (0..rising.len()).min_by(|&a, &b| most(rising[a].1).total_cmp(&most(rising[b].1))).unwrap();
                let (id, flow) = rising.swap_remove(first);
                rates[id] = most(flow).max(0.0);
                flow.shares.iter().for_each(|(link, share)| free[link.index()] -= rates[id] * share);
            }
        }
        rates
    }

    /// Runs for `span` seconds, and returns each flow that ended and how far into the span.
    fn run(&mut self, span: f64) -> Vec<(usize, f64)> {
        let (mut now, mut ends) = (0.0, Vec::new());
        while now < span {
            let rates = self.rates();
            let needs =
                self.flows.iter().zip(&rates).filter_map(|(f, rate)| f.as_ref().map(|f| (f.size - f.sent) / rate));
            let step = needs.fold(span - now, f64::min);
            now += step;
            for (id, slot) in self.flows.iter_mut().enumerate() {
                let Some(flow) = slot else { continue };
                flow.sent += rates[id] * step;
                flow.shares.iter().for_each(|(link, share)| self.carried[link.index()] += rates[id] * share * step);
                if flow.size - flow.sent < 1e-5 {
                    ends.push((id, now));
                    *slot = None;
                }
            }
        }
        ends
    }
}

#[derive(Clone, Debug)]
enum Action {
    Start {
        from: usize,
        to: usize,
        core: usize,
        load: Load,
        treatment: Treatment,
    },
    Steer(prop::sample::Index, Treatment),
    /// Every TCP flow gets one of these shares of a link, in turn.
    CapAll(Vec<f64>),
    Stop(prop::sample::Index),
    Reroute(prop::sample::Index, usize),
    Capacity(prop::sample::Index, f64),
    Wait,
}

/// Round values, so that ties are common.
fn rate() -> impl Strategy<Value = Rate> {
    prop_oneof![(1..12).prop_map(|tenths| f64::from(tenths) / 10.0), 0.001..0.5]
        .prop_map(|share| Rate::from_bytes_per_sec(share * RATE))
}

fn treatment(classes: usize) -> impl Strategy<Value = Treatment> {
    let limit = prop_oneof![6 => Just(Treatment::UNLIMITED), 3 => rate().prop_map(Treatment::capped), 1 => Just(Treatment::PAUSED)];
    (limit, 0..classes).prop_map(|(treatment, class)| treatment.in_class(class))
}

fn action(classes: usize) -> impl Strategy<Value = Action> {
    let load = prop_oneof![
        20 => (1..30u64).prop_map(|size| Load::Sized(Bytes::new(size * 100_000))),
        2 => Just(Load::Endless),
        1 => rate().prop_map(Load::Datagrams),
    ];
    let start =
        (0..8usize, 1..8usize, 0..2usize, load, treatment(classes)).prop_map(|(from, step, core, load, treatment)| {
            Action::Start { from, to: (from + step) % 8, core, load, treatment }
        });
    let pick = any::<prop::sample::Index>;
    prop_oneof![
        10 => start,
        4 => (pick(), treatment(classes)).prop_map(|(flow, treatment)| Action::Steer(flow, treatment)),
        1 => prop::collection::vec(prop_oneof![Just(0.0), 0.0..0.1, 0.0..1.2], 1..9).prop_map(Action::CapAll),
        1 => pick().prop_map(Action::Stop),
        1 => (pick(), 0..2usize).prop_map(|(flow, core)| Action::Reroute(flow, core)),
        1 => (pick(), 0..5).prop_map(|(link, quarters)| Action::Capacity(link, f64::from(quarters) / 4.0 * RATE)),
        4 => Just(Action::Wait),
    ]
}

/// The fabric and the plain model, kept in step.
struct Pair {
    racks: TwoRacks,
    fabric: Box<dyn Fabric>,
    plain: Plain,
    now: Time,
}

fn setup(racks: &TwoRacks, transport: Transport) -> Setup {
    Setup { transport: Transport { header: Bytes::ZERO, ..transport }, ..racks.setup() }
}

fn apply(flow: &mut PlainFlow, treatment: Treatment) {
    if flow.tier > 0 {
        flow.tier = treatment.class + 1;
        flow.cap = match treatment.limit {
            Limit::Unlimited => f64::INFINITY,
            Limit::Cap(rate) => rate.bytes_per_sec(),
            Limit::Paused => 0.0,
        };
    }
}

impl Pair {
    fn new() -> Self {
        Self::balanced("ecmp")
    }

    fn balanced(balance: &str) -> Self {
        let mut racks = TwoRacks::new(4, Rate::from_bytes_per_sec(RATE), Time::ZERO);
        std::sync::Arc::get_mut(&mut racks.topology).unwrap().balance.name = balance.into();
        let links = racks.topology.links().len();
        let plain = Plain { capacities: vec![RATE; links], carried: vec![0.0; links], flows: Vec::new() };
        Self { fabric: open(&setup(&racks, Transport::default())).unwrap(), racks, plain, now: Time::ZERO }
    }

    fn shares(&self, route: &[LinkId]) -> Vec<(LinkId, f64)> {
        let topology = &self.racks.topology;
        if topology.balance.is_ecmp() || route.len() == 2 {
            return route.iter().map(|&link| (link, 1.0)).collect();
        }
        let (from, to) = (topology.link(route[0]).from.index(), topology.link(route[3]).to.index());
        let halves = (0..2).flat_map(|core| self.racks.route(from, to, core).into_iter().skip(1).take(2));
        halves.map(|link| (link, 0.5)).chain([(route[0], 1.0), (route[3], 1.0)]).collect()
    }

    fn live(&self) -> Vec<FlowId> {
        (0..self.plain.flows.len()).filter(|&id| self.plain.flows[id].is_some()).map(FlowId::new).collect()
    }

    fn start(&mut self, route: Route, load: Load, treatment: Treatment) {
        let id = self.plain.flows.iter().position(Option::is_none).unwrap_or(self.plain.flows.len());
        self.plain.flows.resize(self.plain.flows.len().max(id + 1), None);
        self.fabric.prepare(FlowId::new(id), &route, load, 0).unwrap();
        self.fabric.start(FlowId::new(id), treatment).unwrap();
        let (size, tier, cap) = match load {
            Load::Sized(size) => (size.as_f64(), 1, 0.0),
            Load::Endless => (f64::INFINITY, 1, 0.0),
            Load::Datagrams(rate) => (f64::INFINITY, 0, rate.bytes_per_sec()),
        };
        let shares = self.shares(&route);
        apply(self.plain.flows[id].insert(PlainFlow { route, shares, size, sent: 0.0, tier, cap }), treatment);
    }

    fn act(&mut self, action: Action) {
        let live = self.live();
        match action {
            Action::Start { from, to, core, load, treatment } => {
                self.start(self.racks.route(from, to, core), load, treatment);
            }
            Action::Capacity(link, capacity) => {
                let link = link.index(self.plain.capacities.len());
                self.plain.capacities[link] = capacity;
                self.fabric.set_capacity(LinkId::new(link), Rate::from_bytes_per_sec(capacity)).unwrap();
            }
            Action::Wait => self.wait(Time::from_picos(1_234_567_891)),
            _ if live.is_empty() => {}
            Action::Steer(pick, treatment) => {
                let flow = *pick.get(&live);
                apply(self.plain.flows[flow.index()].as_mut().unwrap(), treatment);
                self.fabric.steer(&[(flow, treatment)]).unwrap();
            }
            Action::CapAll(shares) => {
                let caps: Vec<f64> = shares.iter().cycle().take(live.len()).map(|share| share * RATE).collect();
                let flows = self.plain.flows.iter_mut().flatten().zip(live).zip(caps);
                let (flows, caps): (Vec<FlowId>, Vec<f64>) = flows
                    .filter(|((plain, _), _)| plain.tier > 0)
                    .map(|((plain, flow), cap)| {
                        (plain.tier, plain.cap) = (1, cap);
                        (flow, cap)
                    })
                    .unzip();
                self.fabric.cap(&flows, &caps).unwrap();
            }
            Action::Stop(pick) => {
                let flow = *pick.get(&live);
                let sent = self.plain.flows[flow.index()].take().unwrap().sent;
                assert!((self.fabric.stop(flow).unwrap().as_f64() - sent).abs() < 1.5);
            }
            Action::Reroute(pick, core) => {
                let flow = *pick.get(&live);
                let route = &mut self.plain.flows[flow.index()].as_mut().unwrap().route;
                let link = |link: LinkId| self.racks.topology.link(link);
                *route = self.racks.route(link(route[0]).from.index(), link(route[route.len() - 1]).to.index(), core);
                self.fabric.reroute(flow, route).unwrap();
                let route = route.clone();
                self.plain.flows[flow.index()].as_mut().unwrap().shares = self.shares(&route);
            }
        }
    }

    fn link_bytes(&mut self) -> Vec<Bytes> {
        let mut carried = vec![Bytes::ZERO; self.plain.carried.len()];
        self.fabric.link_bytes(&mut carried).unwrap();
        carried
    }

    /// Reads no flow by itself, and so leaves batches as they are.
    fn run(&mut self, span: Time) {
        let (start, mut ended) = (self.now, Vec::new());
        while self.now < start + span {
            self.now = self.fabric.advance(start + span, &mut ended).unwrap();
        }
        let mut expected = self.plain.run(span.secs());
        expected.sort_by_key(|&(flow, _)| flow);
        ended.sort_by_key(|end| end.flow);
        assert_eq!(ended.len(), expected.len(), "{ended:?} against {expected:?}");
        for (end, (flow, after)) in ended.iter().zip(expected) {
            assert!(end.flow.index() == flow && ((end.at - start).secs() - after).abs() < 1e-8, "{end:?}, {after}");
        }
    }

    fn compare_left(&mut self) {
        let (live, plain) = (self.live(), self.plain.flows.iter().flatten());
        let (sizes, mut left): (Vec<f64>, _) = (plain.clone().map(|flow| flow.size).collect(), vec![0.0; live.len()]);
        self.fabric.left(&live, &sizes, &mut left).unwrap();
        for (left, flow) in left.into_iter().zip(plain).filter(|(_, flow)| flow.size.is_finite()) {
            assert!((left + flow.sent - flow.size).abs() < 1.0, "{left} of {flow:?}");
        }
    }

    fn wait(&mut self, span: Time) {
        let before = self.link_bytes();
        self.run(span);
        self.compare_left();
        let live = self.live();
        let mut delivered = vec![Bytes::ZERO; live.len()];
        self.fabric.delivered(&live, &mut delivered).unwrap();
        for (delivered, flow) in delivered.iter().zip(self.plain.flows.iter().flatten()) {
            assert!((delivered.as_f64() - flow.sent).abs() < 1.5, "{delivered} of {flow:?}");
        }
        for (link, carried) in self.link_bytes().into_iter().enumerate() {
            assert!((carried.as_f64() - self.plain.carried[link]).abs() < 1.5, "bytes are conserved on link {link}");
            assert!((carried - before[link]).as_f64() < self.plain.capacities[link] * span.secs() + 1.5);
        }
    }
}

proptest! {
    #[test]
    fn every_flow_and_link_agrees_with_plain_water_filling(
        actions in prop_oneof![Just(1usize), Just(3), Just(8)].prop_flat_map(|n| prop::collection::vec(action(n), 1..150))
    ) {
        let mut pair = Pair::new();
        actions.into_iter().for_each(|action| pair.act(action));
        pair.wait(Time::from_picos(98_765_432_123));
    }
}

proptest! {
    /// Mostly flows that the sparse solver takes, with now and then something that it must hand over.
    #[test]
    fn plain_flows_agree_with_plain_water_filling(
        actions in prop::collection::vec(prop_oneof![12 => plain_action(), 1 => action(1)], 1..400)
    ) {
        let mut pair = Pair::new();
        actions.into_iter().for_each(|action| pair.act(action));
        pair.wait(Time::from_picos(98_765_432_123));
    }
}

proptest! {
    #[test]
    fn sprayed_flows_agree_with_plain_water_filling(actions in prop::collection::vec(action(3), 1..150)) {
        let mut pair = Pair::balanced("spray");
        // A failure changes the split, which the plain model does not know.
        actions.into_iter().filter(|action| !matches!(action, Action::Capacity(_, 0.0))).for_each(|action| pair.act(action));
        pair.wait(Time::from_picos(98_765_432_123));
    }
}

fn plain_action() -> impl Strategy<Value = Action> {
    let start = (0..8usize, 1..8usize, 0..2usize, 1..30u64).prop_map(|(from, step, core, size)| {
        let load = Load::Sized(Bytes::new(size * 20_000));
        Action::Start { from, to: (from + step) % 8, core, load, treatment: Treatment::UNLIMITED }
    });
    prop_oneof![8 => start, 1 => any::<prop::sample::Index>().prop_map(Action::Stop), 2 => Just(Action::Wait)]
}

#[test]
fn a_crowd_of_tied_flows_agrees_with_plain_water_filling() {
    let mut pair = Pair::new();
    for round in 0..3 {
        for (from, to) in (0..64).map(|pair| (pair / 8, pair % 8)).filter(|(from, to)| from != to) {
            let size = Bytes::new(100_000 * (1 + (to as u64 + round) % 3));
            pair.start(pair.racks.route(from, to, to % 2), Load::Sized(size), Treatment::UNLIMITED);
        }
        pair.wait(Time::from_picos(1_234_567_891));
    }
    pair.wait(Time::from_secs(1));
    assert!(pair.live().is_empty());
}

#[test]
fn a_batch_agrees_with_plain_water_filling_as_flows_end_and_it_is_broken_up() {
    let mut pair = Pair::new();
    for (flow, (from, to)) in (0..64).map(|pair| (pair / 8, pair % 8)).filter(|(from, to)| from != to).enumerate() {
        let size = Bytes::new(5_000 + 3_000 * (flow as u64 * 11 % 56));
        pair.start(pair.racks.route(from, to, to % 2), Load::Sized(size), Treatment::PAUSED);
    }
    let span = Time::from_picos(345_678_912);
    for round in 0..24 {
        // These fit the links, but in every eighth round.
        let scale = if round % 8 == 7 { 30.0 } else { 1.0 + f64::from(round % 3) };
        pair.act(Action::CapAll([0.01, 0.0, 0.007, 0.013, 0.002].map(|share| share * scale).into()));
        pair.run(span);
        pair.compare_left();
        pair.run(span * 0.1);
        if round % 5 == 4 {
            pair.wait(span);
        }
    }
    assert!(pair.live().len() < 16, "{} flows are left", pair.live().len());
}

/// When a megabyte ends across two links of a millisecond each.
fn end_of_a_megabyte(transport: Transport) -> f64 {
    let racks = TwoRacks::new(2, Rate::from_bytes_per_sec(RATE), Time::from_millis(1));
    let mut fabric = open(&setup(&racks, transport)).unwrap();
    fabric.prepare(FlowId::new(0), &racks.route(0, 1, 0), Load::Sized(Bytes::new(1_000_000)), 0).unwrap();
    fabric.start(FlowId::new(0), Treatment::UNLIMITED).unwrap();
    fabric.advance(Time::NEVER, &mut Vec::new()).unwrap().secs()
}

#[test]
fn delay_handshake_and_window_add_their_times() {
    assert_eq!(end_of_a_megabyte(Transport::default()), 0.003);
    assert_eq!(end_of_a_megabyte(Transport { handshake: true, ..Transport::default() }), 0.007);
    assert_eq!(end_of_a_megabyte(Transport { max_window: Bytes::new(100_000), ..Transport::default() }), 0.042);
}

#[test]
fn review_lists_approximations_and_refuses_an_unknown_congestion_control() {
    let racks = TwoRacks::new(2, Rate::from_bytes_per_sec(RATE), Time::ZERO);
    assert!(matches!(&review(&racks.setup()).unwrap()[..], [only] if only.contains("slow start")));
    let vegas = setup(&racks, Transport { congestion: "vegas".into(), ..Transport::default() });
    assert_eq!(review(&vegas).unwrap_err().key(), Some("transport.congestion"));
}

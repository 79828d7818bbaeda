//! TCP's windows and the queues that they fill, followed train by train. It has a clock of its own.

use rustc_hash::FxHashMap;
use slab::Slab;

use super::fifo::Interference;
use super::flow::{Flow, State};
use super::port::{Port, cross};
use super::tournament::Tournament;
use super::train::{Stage, Train};
use super::window::Window;
use crate::fabric::flow::moment::{Moment, rounded};
use crate::fabric::{Load, Setup};
use crate::model::numbers::{larger, smaller};
use crate::model::random::{self, Stream};
use crate::model::{Error, FlowId, LinkId, Rate, Result, Route, Stack, Time, Transport, Treatment};
use crate::transport::{Connection, Control, Factory};

/// One transport's settings.
pub struct Profile {
    pub transport: Transport,
    factory: Factory,
    first_control: Control,
    /// Whether the congestion control has a say before the first ACK.
    acts_at_once: bool,
    pub is_markable: bool,
}

#[derive(Default)]
pub struct Counts {
    pub flows: u64,
    pub timed_out_flows: u64,
    pub trains: u64,
    pub segments: u64,
    pub lost: u64,
}

pub struct Dynamics {
    pub now: Moment,
    pub profiles: Vec<Profile>,
    pub ports: Vec<Port>,
    pub flows: Vec<Flow>,
    pub trains: Slab<Train>,
    /// By train, for its next stage; and by flow, for whatever its sender waits for but ACKs, or for its end.
    pub train_times: Tournament,
    pub timers: Tournament,
    /// Under `transport.reuse`, by the first and last link and the transport.
    idle_connections: FxHashMap<(LinkId, LinkId, usize), Vec<Window>>,
    /// Space.
    pub interferences: Vec<Interference>,
    pub random: Stream,
    seed: u64,
    pub counts: Counts,
    /// The flow whose congestion control has set a window or a rate that is not above zero.
    pub fault: Option<FlowId>,
}

impl Profile {
    fn new(transport: &Transport, setup: &Setup) -> Result<Self> {
        let factory = setup.congestion.factory(transport)?;
        let (window, threshold) =
            (transport.initial_window.into(), transport.initial_ssthresh.map_or(f64::INFINITY, f64::from));
        let first_control = Control { window, threshold, pacing_rate: None };
        let (mut trial, mut control) = (factory(&Connection::default())?, first_control);
        trial.on_open(Time::ZERO, Some(Connection::default().base_round_trip), &mut control);
        let is_markable = transport.ecn || trial.counts_marks();
        Ok(Self {
            transport: transport.clone(),
            factory,
            first_control,
            acts_at_once: control != first_control,
            is_markable,
        })
    }
}

impl Dynamics {
    pub fn new(setup: &Setup) -> Result<Self> {
        let full_packet = (setup.transport.mss + setup.transport.header).as_f64();
        Ok(Self {
            now: 0.0,
            profiles: setup.transports().map(|transport| Profile::new(transport, setup)).collect::<Result<_>>()?,
            ports: setup.topology.links().iter().map(|link| Port::new(link, full_packet, setup.uses_classes)).collect(),
            flows: Vec::new(),
            trains: Slab::default(),
            train_times: Tournament::default(),
            timers: Tournament::default(),
            idle_connections: FxHashMap::default(),
            interferences: Vec::new(),
            random: random::stream(setup.seed, "losses"),
            seed: random::derive(setup.seed, "congestion"),
            counts: Counts::default(),
            fault: None,
        })
    }

    pub fn transport_of(&self, id: FlowId) -> &Transport {
        &self.profiles[self.flows[id.index()].transport].transport
    }

    pub fn prepare(&mut self, id: FlowId, route: &[LinkId], load: Load, transport: usize) {
        let Profile { transport: settings, first_control, .. } = &self.profiles[transport];
        let ports = route.iter().map(|link| &self.ports[link.index()]).filter(|port| port.rate > 0.0);
        let both_ways = (settings.mss + settings.header + settings.header).as_f64();
        let base_round_trip = ports.fold(1.0, |sum, port| sum + 2.0 * port.delay + both_ways / port.rate);
        let size = if let Load::Sized(size) = load { Some(size) } else { None };
        let segments = size.map_or(u64::MAX / 2, |size| size.count().div_ceil(settings.mss.count()));
        let most = (settings.max_window.as_f64() / settings.mss.as_f64()).floor();
        self.counts.flows += 1;
        let flow = |serial| Flow {
            serial,
            state: State::Idle,
            route: Route::from_slice(route),
            transport,
            is_datagrams: matches!(load, Load::Datagrams(_)),
            treatment: if let Load::Datagrams(rate) = load { Treatment::capped(rate) } else { Treatment::PAUSED },
            size,
            unsent: segments,
            to_repeat: 0,
            missing: segments,
            delivered: 0,
            window: Window::new(None, *first_control, most, base_round_trip),
            base_round_trip,
            trains: 0,
            unnoticed: Vec::new(),
            silences: 0,
            has_timed_out: false,
            is_at_risk: false,
            last_train: 0.0,
            clock: 0.0,
            in_host: Default::default(),
            acks: Default::default(),
            next_ack: 0.0,
            landing: 0.0,
        };
        if id.index() >= self.flows.len() {
            self.flows.resize_with(id.index() + 1, || flow(0));
        }
        self.flows[id.index()] = flow(self.counts.flows);
    }

    pub fn start(&mut self, id: FlowId, treatment: Treatment) -> Result<()> {
        let flow = &mut self.flows[id.index()];
        let profile = &self.profiles[flow.transport];
        let Transport { mss, reuse, handshake, .. } = profile.transport;
        flow.state = State::Sending;
        if flow.is_datagrams {
            (flow.window.most, flow.window.control.window) = (u32::MAX.into(), u32::MAX.into());
        } else if reuse && let Some(window) = self.idle_connections.get_mut(&connection_key(flow)).and_then(Vec::pop) {
            (flow.treatment, flow.window) = (treatment, window);
        } else {
            flow.treatment = treatment;
            if reuse || profile.acts_at_once || flow.unsent as f64 > flow.window.size() {
                let wire_rate = Rate::from_bytes_per_sec(self.ports[flow.route[0].index()].rate * 1e12);
                let base_round_trip = rounded(flow.base_round_trip);
                let (line_rate, seed) =
                    (wire_rate * profile.transport.efficiency(), random::mix(self.seed, flow.serial));
                let connection = Connection {
                    stack: Stack::Linux,
                    mss,
                    line_rate,
                    wire_rate,
                    base_round_trip,
                    longest_round_trip: base_round_trip,
                    seed,
                };
                let congestion = flow.window.congestion.insert((profile.factory)(&connection)?);
                congestion.on_open(rounded(self.now), Some(base_round_trip), &mut flow.window.control);
            }
            flow.begin(self.now, mss);
            if handshake {
                flow.state = State::Connecting;
                let links = flow.route.iter().copied().chain(flow.route.iter().map(|link| link.reverse()));
                let opened = self.now + cross(&mut self.ports, links, self.now, 1.0, &profile.transport);
                self.timers.set(id.index(), opened);
                return Ok(());
            }
        }
        self.send(id);
        Ok(())
    }

    pub fn treat(&mut self, id: FlowId, treatment: Treatment) {
        let flow = &mut self.flows[id.index()];
        let is_waiting = flow.is_paused() && flow.window.sent == 0;
        if !flow.is_datagrams && std::mem::replace(&mut flow.treatment, treatment) != treatment {
            if is_waiting {
                flow.begin(self.now, self.profiles[flow.transport].transport.mss);
            }
            self.send(id);
        }
    }

    /// Ends a flow whose receiver has all of it.
    pub fn land(&mut self, id: FlowId) {
        let flow = &mut self.flows[id.index()];
        flow.delivered = flow.size.unwrap_or_default().count();
        let Transport { reuse, mss, .. } = self.profiles[flow.transport].transport;
        if reuse {
            let mut window = std::mem::replace(&mut flow.window, Window::new(None, Control::default(), 1.0, 0.0));
            // The ACKs that are still on their way count for the next flow.
            for slot in flow.acks.drain(..) {
                let train = &self.trains[slot];
                window.acknowledge(
                    larger(train.sent[1], self.now) + flow.base_round_trip / 2.0,
                    train,
                    train.lost.into(),
                    mss,
                );
            }
            window.in_flight = 0;
            self.idle_connections.entry(connection_key(flow)).or_default().push(window);
        }
        self.close(id);
    }

    /// Its trains are dropped when their turns come.
    pub fn close(&mut self, id: FlowId) {
        let flow = &mut self.flows[id.index()];
        (flow.state, flow.serial) = (State::Idle, 0);
        self.timers.set(id.index(), Moment::INFINITY);
    }

    #[inline]
    pub fn next_event(&mut self) -> Moment {
        smaller(self.train_times.first().0, self.timers.first().0)
    }

    /// Does the one thing that is due first. Returns a flow that this ends.
    #[inline]
    pub fn step(&mut self) -> Option<FlowId> {
        let ((train_time, slot), (timer_time, flow)) = (self.train_times.first(), self.timers.first());
        if timer_time < train_time {
            return self.expire(FlowId::new(flow)).then_some(FlowId::new(flow));
        }
        let train = &self.trains[slot];
        match train.stage {
            _ if self.flows[train.flow.index()].serial != train.serial => self.scrap(slot),
            Stage::Arriving => _ = self.arrive(slot),
            Stage::Waiting(turn) => self.look_for_turn(slot, turn),
            Stage::Acknowledged => self.acknowledge(slot),
        }
        None
    }

    #[inline]
    pub fn scrap(&mut self, slot: usize) {
        self.trains.remove(slot);
        self.train_times.set(slot, Moment::INFINITY);
    }

    pub fn check(&self) -> Result<()> {
        self.fault.map_or(Ok(()), |id| {
            let name = &self.transport_of(id).congestion;
            Err(Error::failed(format!("the congestion control `{name}` set a window or a rate that is not above zero")))
        })
    }
}

fn connection_key(flow: &Flow) -> (LinkId, LinkId, usize) {
    (flow.route[0], flow.route[flow.route.len() - 1], flow.transport)
}

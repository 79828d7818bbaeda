//! The life of a connection, as the engine steers it between rounds: made, given transfers, kept idle, and closed.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Hosts;
use super::cap::Cap;
use super::queue_pair::QueuePair;
use super::receiving::ReceivingEnd;
use super::sending::{Protocol, SendingEnd, Socket};
use super::timer::Timer;
use crate::fabric::packet::network::{Path, WholeNetwork};
use crate::fabric::packet::target::{MOST_IN_A_PART, Site};
use crate::fabric::packet::tcp::{Config, Controller, linux, rfc};
use crate::fabric::packet::{ndp, roce};
use crate::fabric::{Load, Setup, TcpFacts};
use crate::model::{self, Bytes, FlowId, Limit, LinkId, NodeId, Rate, Result, Stack, Time, Transport, Treatment};
use crate::model::{limits, random};
use crate::topology::{Router, Topology};
use crate::transport::{self, Factory};

/// The search for slots that no packet needs any more waits until one has closed for so many packets that it must read.
const PACKETS_PER_CLOSED: usize = 8;
const FEWEST_CLOSED: usize = 32;

/// `rfc` is compared with simulators whose clocks are exact, so its default jitter is only this share of a segment's
/// time. It was chosen on the ns-3 table.
const RFC_JITTER: f64 = 0.5;

#[derive(Clone, Copy, Default)]
struct Connection {
    sender: Site,
    receiver: Site,
    path: Path,
    pairing: Pairing,
    /// What balancers know it by.
    hash: u64,
    is_open: bool,
}

/// The two hosts and the position of the transport.
type Pairing = (NodeId, NodeId, usize);

struct Kind {
    settings: Transport,
    config: Config,
    factory: Factory,
    /// From the first host to a rack, which in a regular network is the longest of all. Only RoCE's algorithms are told.
    longest_round_trip: Time,
}

pub struct Connections {
    /// By part.
    pub hosts: Vec<Box<Hosts>>,
    /// By part: the places of senders and of receivers to use again.
    free_ends: Vec<[Vec<usize>; 2]>,
    /// By slot.
    all: Vec<Connection>,
    free: Vec<usize>,
    /// Closed, and perhaps with packets still in the network.
    closed: Vec<usize>,
    search_at: usize,
    /// Open, and with no transfer.
    idle: FxHashMap<Pairing, Vec<usize>>,
    /// The paths that connections have left, where they may still have packets.
    former_paths: BTreeMap<usize, Vec<Path>>,
    /// Where each host that has had an NDP receiver has its puller.
    pullers: FxHashMap<NodeId, u32>,
    /// By position among the run's transports.
    kinds: Vec<Kind>,
    topology: Arc<Topology>,
    last_hash: u64,
}

/// That of a full segment and its ACK through empty queues.
fn base_round_trip(topology: &Topology, route: &[LinkId], transport: &Transport) -> Time {
    let crossing = |link: LinkId, size: Bytes| topology.link(link).delay + topology.link(link).rate.time_for(size);
    let (data, ack) = (transport.full_packet(), transport.header + transport.overhead);
    route.iter().map(|&link| crossing(link, data) + crossing(link.reverse(), ack)).sum()
}

/// Puts `end` at `index`, which is at most one past the last.
fn place<T>(ends: &mut Vec<T>, index: usize, end: T) {
    match ends.get_mut(index) {
        Some(old) => *old = end,
        None => ends.push(end),
    }
}

impl Connections {
    pub fn new(setup: &Setup, parts: usize) -> Result<Self> {
        let (topology, mut routes) = (setup.topology.clone(), Vec::new());
        if let Some(first) = topology.hosts().next().filter(|_| setup.has(model::Protocol::Roce)) {
            let mut router = Router::new(topology.clone(), setup.seed);
            routes.extend(topology.racks().filter_map(|rack| router.route(first, *topology.hosts_in(rack).last()?, 0)));
        }
        let kinds = setup.transports().map(|settings| {
            let factory = setup.congestion.factory(settings)?;
            let algorithm = factory(&transport::Connection::like(settings))?;
            let config = Config::new(settings, &*algorithm, random::derive(setup.seed, "packet.tick"));
            let longest = routes.iter().map(|route| base_round_trip(&topology, route, settings)).max();
            Ok(Kind { settings: settings.clone(), config, factory, longest_round_trip: longest.unwrap_or_default() })
        });
        let kinds = kinds.collect::<Result<Vec<_>>>()?;
        let hosts = || Hosts { configs: kinds.iter().map(|kind| kind.config).collect(), ..Hosts::default() };
        let (all, free, closed, search_at, idle, former_paths, pullers) = Default::default();
        Ok(Self {
            hosts: std::iter::repeat_with(hosts).map(Box::new).take(parts).collect(),
            free_ends: vec![Default::default(); parts],
            all,
            free,
            closed,
            search_at,
            idle,
            former_paths,
            pullers,
            kinds,
            topology,
            last_hash: random::derive(setup.seed, "packet.flows"),
        })
    }

    pub fn has_telemetry(&self) -> bool {
        self.kinds.iter().any(|kind| kind.config.reads_telemetry)
    }

    /// The name of a transport's congestion control.
    pub fn algorithm(&self, transport: u32) -> &str {
        &self.kinds[transport as usize].settings.congestion
    }

    fn kind(&self, slot: usize) -> &Kind {
        &self.kinds[self.all[slot].pairing.2]
    }

    fn sender(&mut self, slot: usize) -> &mut SendingEnd {
        let site = self.all[slot].sender;
        &mut self.hosts[site.part()].senders[site.index()]
    }

    fn receiver(&mut self, slot: usize) -> &mut ReceivingEnd {
        let site = self.all[slot].receiver;
        &mut self.hosts[site.part()].receivers[site.index()]
    }

    /// Gives a paused transfer to an idle connection or a new one. Returns its slot, and whether it is new.
    pub fn open(
        &mut self,
        flow: FlowId,
        route: &[LinkId],
        load: Load,
        transport: usize,
        now: Time,
        network: &mut WholeNetwork,
    ) -> Result<(usize, bool)> {
        let pairing = (self.topology.link(route[0]).from, self.topology.link(route[route.len() - 1]).to, transport);
        let may_reuse = self.kinds[transport].settings.reuse && !matches!(load, Load::Datagrams(_));
        let idle = if may_reuse { self.idle.get_mut(&pairing).and_then(Vec::pop) } else { None };
        let slot = idle.map_or_else(|| self.connect(route, load, pairing, now, network), Ok)?;
        if idle.is_some() && !network.route(self.all[slot].path).eq(route.iter().copied()) {
            self.reroute(slot, route, now, network);
        }
        let (mss, receiver) = (self.kinds[transport].config.mss, self.receiver(slot));
        let span = receiver.span.followed_by(load, mss);
        (receiver.span, receiver.flow) = (span, flow);
        let SendingEnd { socket, protocol } = self.sender(slot);
        (socket.span, socket.cap, socket.retransmits) = (span, Cap::default(), 0);
        if let Protocol::Ndp(ndp) = protocol {
            ndp.begin_transfer();
        }
        Ok((slot, idle.is_none()))
    }

    fn connect(
        &mut self,
        route: &[LinkId],
        load: Load,
        pairing: Pairing,
        now: Time,
        network: &mut WholeNetwork,
    ) -> Result<usize> {
        if self.free.is_empty() && self.closed.len() >= self.search_at.max(FEWEST_CLOSED) {
            self.reclaim(network);
        }
        let (from, to) = (network.part_of(route[0]), network.part_of(route[route.len() - 1].reverse()));
        let sender = self.free_ends[from][0].pop().unwrap_or(self.hosts[from].senders.len());
        let receiver = self.free_ends[to][1].pop().unwrap_or(self.hosts[to].receivers.len());
        limits::check(sender.max(receiver) as f64 + 1.0, MOST_IN_A_PART as u64, "connections at once")?;
        let (slot, ends) =
            (self.free.pop().unwrap_or(self.all.len()), [Site::new(from, sender), Site::new(to, receiver)]);
        self.last_hash = random::mix(self.last_hash, 0);
        let (hash, (_, destination, transport)) = (self.last_hash, pairing);
        let path = network.add_path(route, ends, slot, hash);
        let protocol = match load {
            Load::Datagrams(_) => Protocol::Datagrams,
            _ => self.reliable(route, path, transport, now, network)?,
        };
        let mut receiving = ReceivingEnd::new(transport, &self.kinds[transport].config);
        if self.kinds[transport].settings.protocol == model::Protocol::Ndp {
            let pullers = &mut self.hosts[to].pullers;
            receiving.pulls.puller = *self.pullers.entry(destination).or_insert_with(|| {
                pullers.push(Default::default());
                pullers.len() as u32 - 1
            });
        }
        place(&mut self.hosts[from].senders, sender, SendingEnd { socket: Socket::new(sender, transport), protocol });
        place(&mut self.hosts[to].receivers, receiver, receiving);
        place(
            &mut self.all,
            slot,
            Connection { sender: ends[0], receiver: ends[1], path, pairing, hash, is_open: true },
        );
        self.attach(slot, now, network);
        Ok(slot)
    }

    fn reliable(
        &self,
        route: &[LinkId],
        path: Path,
        transport: usize,
        now: Time,
        network: &mut WholeNetwork,
    ) -> Result<Protocol> {
        let Kind { settings, config, factory, longest_round_trip } = &self.kinds[transport];
        let base_round_trip = base_round_trip(&self.topology, route, settings);
        if settings.protocol == model::Protocol::Ndp {
            return Ok(Protocol::Ndp(ndp::Sender::new(base_round_trip, config)));
        }
        let wire_rate = self.topology.link(route[0]).rate;
        let connection = transport::Connection {
            wire_rate,
            line_rate: wire_rate * (settings.mss.as_f64() / settings.full_packet().as_f64()),
            base_round_trip,
            longest_round_trip: base_round_trip.max(*longest_round_trip),
            seed: network.draw_seed(path),
            ..transport::Connection::like(settings)
        };
        let algorithm = factory(&connection).map_err(|error| settings.blame(&settings.congestion, error))?;
        if config.roce.is_some() {
            return Ok(Protocol::Roce(QueuePair::new(roce::Sender::new(algorithm, &connection, now, config))));
        }
        let controller = Controller::new(algorithm, config);
        Ok(match config.stack {
            Stack::Rfc => Protocol::Rfc(rfc::Sender::new(controller, now, config)),
            Stack::Linux => {
                let handshake = network.round_trip(path, settings.header, now);
                Protocol::Linux(linux::Sender::new(controller, wire_rate, handshake, now, config))
            }
        })
    }

    /// Tells both ends of their path, which is new or has changed.
    fn attach(&mut self, slot: usize, now: Time, network: &mut WholeNetwork) {
        let (Connection { path, receiver, pairing, .. }, transport) = (self.all[slot], &self.kind(slot).settings);
        let share = if transport.stack == Stack::Rfc { RFC_JITTER } else { 1.0 };
        let jitter = match transport.jitter {
            _ if network.is_lossless(path) => Time::ZERO,
            Some(jitter) => jitter,
            None => network.slowest_time(path, transport.mss + transport.header) * share,
        };
        if transport.protocol == model::Protocol::Ndp {
            let (intake, part) = (network.intake(pairing.1), receiver.part());
            self.hosts[part].set_intake(receiver.index(), intake, now, network.enter(part, now));
        }
        self.sender(slot).socket.attach(path, network.holding_lane(path), jitter);
        self.receiver(slot).path = path;
        [self.sender(slot).socket.port, self.receiver(slot).port] = network.first_ports(path);
    }

    fn wake(&mut self, slot: usize, now: Time, network: &mut WholeNetwork) {
        let part = network.enter(self.all[slot].sender.part(), now);
        self.sender(slot).socket.wake(now, part);
    }

    /// Nothing is sent before the run goes on, so of several treatments at one instant only the last counts.
    pub fn treat(&mut self, slot: usize, treatment: Treatment, now: Time, network: &mut WholeNetwork) {
        let (mss, socket) = (self.kind(slot).config.mss, &mut self.sender(slot).socket);
        socket.cap.set(treatment.limit, now, mss);
        if std::mem::replace(&mut socket.class, treatment.class) != treatment.class {
            network.set_class(socket.path, treatment.class, now);
        }
        if treatment.limit != Limit::Paused {
            self.wake(slot, now, network);
        }
    }

    pub fn reroute(&mut self, slot: usize, route: &[LinkId], now: Time, network: &mut WholeNetwork) {
        let Connection { sender, receiver, path, hash, .. } = self.all[slot];
        self.former_paths.entry(slot).or_default().push(path);
        self.wake(slot, now, network);
        self.all[slot].path = network.add_path(route, [sender, receiver], slot, hash);
        network.set_class(self.all[slot].path, self.sender(slot).socket.class, now);
        self.attach(slot, now, network);
    }

    /// Sets the rates of some links, and wakes the senders that may have been waiting on them.
    pub fn set_rates(&mut self, rates: BTreeMap<LinkId, Rate>, now: Time, network: &mut WholeNetwork) {
        let change = network.set_rates(rates, now);
        for slot in 0..self.all.len() {
            if self.all[slot].is_open && network.is_touched(&change, self.all[slot].path) {
                self.attach(slot, now, network);
                self.wake(slot, now, network);
            }
        }
    }

    /// The payload that the present transfer has delivered in order.
    pub fn delivered(&mut self, slot: usize) -> Bytes {
        let mss = self.kind(slot).config.mss;
        self.receiver(slot).delivered(mss)
    }

    pub fn window(&mut self, slot: usize) -> Bytes {
        Bytes::new(self.sender(slot).window() * u64::from(self.kind(slot).config.mss))
    }

    /// A segment number close to those that the connection has in the network.
    pub fn progress(&mut self, slot: usize) -> u64 {
        self.receiver(slot).segments()
    }

    /// Ends a transfer that is complete, and keeps its connection if the transport reuses them.
    pub fn release(&mut self, slot: usize) -> TcpFacts {
        let sender = self.sender(slot);
        let facts = TcpFacts { round_trip: sender.round_trip(), retransmits: sender.socket.retransmits };
        if self.kind(slot).settings.reuse {
            self.idle.entry(self.all[slot].pairing).or_default().push(slot);
        } else {
            self.close(slot);
        }
        facts
    }

    pub fn close(&mut self, slot: usize) {
        self.sender(slot).socket.close();
        let receiver = self.receiver(slot);
        (receiver.is_open, receiver.ack_timer) = (false, Timer::STOPPED);
        let site = self.all[slot].receiver;
        self.hosts[site.part()].cancel_pulls(site.index());
        self.all[slot].is_open = false;
        self.closed.push(slot);
    }

    /// Frees the slots, ends and paths of the closed connections that have no packet left in the network.
    #[cold]
    fn reclaim(&mut self, network: &mut WholeNetwork) {
        let (mut has_packets, mut packets) = (vec![false; self.all.len()], 0);
        network.for_each_packet(|packet| {
            packets += 1;
            has_packets[network.owner(packet)] = true;
        });
        for slot in self.closed.extract_if(.., |&mut slot| !has_packets[slot]) {
            let Connection { sender, receiver, path, .. } = self.all[slot];
            self.former_paths
                .remove(&slot)
                .into_iter()
                .flatten()
                .chain([path])
                .for_each(|path| network.remove_path(path));
            self.free_ends[sender.part()][0].push(sender.index());
            self.free_ends[receiver.part()][1].push(receiver.index());
            self.free.push(slot);
        }
        self.search_at = 2 * self.closed.len() + (packets + self.all.len()) / PACKETS_PER_CLOSED;
    }
}

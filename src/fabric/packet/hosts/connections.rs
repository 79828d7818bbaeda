//! The life of a connection, as the engine steers it from outside: made, given transfers, kept idle, and closed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Hosts;
use super::cap::Cap;
use super::queue_pair::QueuePair;
use super::receiving::ReceivingEnd;
use super::sending::{Protocol, SendingEnd, Socket};
use super::timer::Timer;
use crate::fabric::packet::network::{Network, Path};
use crate::fabric::packet::roce;
use crate::fabric::packet::tcp::{Controller, linux, rfc};
use crate::fabric::{Load, Setup, TcpFacts};
use crate::model::{Bytes, FlowId, Limit, LinkId, NodeId, Rate, Result, Stack, Time, Transport, Treatment};
use crate::topology::{Router, Topology};
use crate::transport::Connection;

/// The search for slots that no packet needs any more waits until one has closed for so many events that it must read.
const EVENTS_PER_CLOSED: usize = 8;
const FEWEST_CLOSED: usize = 32;

/// `rfc` is compared with simulators whose clocks are exact, so its default jitter is only this share of a segment's
/// time. It was chosen on the ns-3 table.
const RFC_JITTER: f64 = 0.5;

/// The two hosts and the position of the transport.
type Pairing = (NodeId, NodeId, u32);

#[derive(Default)]
pub struct Slots {
    free: Vec<usize>,
    /// Closed, and perhaps with packets still in the network.
    closed: Vec<usize>,
    search_at: usize,
    /// Open, and with no transfer.
    idle: FxHashMap<Pairing, Vec<usize>>,
    /// The paths that connections have left, where they may still have packets.
    former_paths: BTreeMap<usize, Vec<Path>>,
}

/// That of a full segment and its ACK through empty queues.
fn base_round_trip(topology: &Topology, route: &[LinkId], transport: &Transport) -> Time {
    let crossing = |link: LinkId, size: Bytes| topology.link(link).delay + topology.link(link).rate.time_for(size);
    let (data, ack) = (transport.full_packet(), transport.header + transport.overhead);
    route.iter().map(|&link| crossing(link, data) + crossing(link.reverse(), ack)).sum()
}

/// For each transport, the longest from the first host to a rack, which in a regular network is the longest of all.
/// Only RoCE's algorithms are told.
pub fn longest_round_trips(setup: &Setup) -> Vec<Time> {
    let (topology, mut routes) = (&setup.topology, Vec::new());
    if let Some(first) = topology.hosts().next().filter(|_| setup.has_roce()) {
        let mut router = Router::new(topology.clone(), setup.seed);
        routes.extend(topology.racks().filter_map(|rack| router.route(first, *topology.hosts_in(rack).last()?, 0)));
    }
    let longest = |transport| routes.iter().map(|route| base_round_trip(topology, route, transport)).max();
    setup.transports().map(|transport| longest(transport).unwrap_or_default()).collect()
}

impl Hosts {
    /// Gives a paused transfer to an idle connection or a new one. Returns its slot, and whether it is new.
    pub fn open(
        &mut self,
        flow: FlowId,
        route: &[LinkId],
        load: Load,
        transport: usize,
        now: Time,
        network: &mut Network,
    ) -> Result<(usize, bool)> {
        let may_reuse = self.transports[transport].0.reuse && !matches!(load, Load::Datagrams(_));
        let pairing = may_reuse.then(|| self.pairing(route[0], route[route.len() - 1], transport as u32));
        let idle = pairing.and_then(|pairing| self.slots.idle.get_mut(&pairing)?.pop());
        let slot = idle.map_or_else(|| self.connect(route, load, transport, now, network), Ok)?;
        let path = self.senders[slot].socket.path;
        if idle.is_some() && !network.paths.route(path).eq(route.iter().copied()) {
            self.reroute(slot, route, now, network);
        }
        let span = self.receivers[slot].span.followed_by(load, self.configs[transport].mss);
        let (socket, receiver) = (&mut self.senders[slot].socket, &mut self.receivers[slot]);
        (socket.span, socket.cap, socket.retransmits) = (span, Cap::default(), 0);
        (receiver.span, receiver.flow) = (span, flow);
        Ok((slot, idle.is_none()))
    }

    fn pairing(&self, first: LinkId, last: LinkId, transport: u32) -> Pairing {
        (self.topology.link(first).from, self.topology.link(last).to, transport)
    }

    fn connect(
        &mut self,
        route: &[LinkId],
        load: Load,
        transport: usize,
        now: Time,
        network: &mut Network,
    ) -> Result<usize> {
        if self.slots.free.is_empty() && self.slots.closed.len() >= self.slots.search_at.max(FEWEST_CLOSED) {
            self.reclaim(network);
        }
        let slot = self.slots.free.pop().unwrap_or(self.senders.len());
        let path = network.add_path(route, slot, 0);
        let protocol = match load {
            Load::Datagrams(_) => Protocol::Datagrams,
            _ => self.reliable(route, path, transport, now, network)?,
        };
        let sender = SendingEnd { socket: Socket::new(slot, transport), protocol };
        let receiver = ReceivingEnd::new(transport, &self.configs[transport]);
        if slot == self.senders.len() {
            self.senders.push(sender);
            self.receivers.push(receiver);
        } else {
            (self.senders[slot], self.receivers[slot]) = (sender, receiver);
        }
        self.attach(slot, path, network);
        Ok(slot)
    }

    fn reliable(
        &self,
        route: &[LinkId],
        path: Path,
        transport: usize,
        now: Time,
        network: &mut Network,
    ) -> Result<Protocol> {
        let ((settings, factory), config) = (&self.transports[transport], &self.configs[transport]);
        let base_round_trip = base_round_trip(&self.topology, route, settings);
        let wire_rate = self.topology.link(route[0]).rate;
        let connection = Connection {
            wire_rate,
            line_rate: wire_rate * (settings.mss.as_f64() / settings.full_packet().as_f64()),
            base_round_trip,
            longest_round_trip: self.longest_round_trips[transport].max(base_round_trip),
            seed: network.draw_seed(path),
            ..Connection::like(settings)
        };
        let algorithm = factory(&connection).map_err(|error| settings.blame(&settings.congestion, error))?;
        if config.roce.is_some() {
            return Ok(Protocol::Roce(QueuePair::new(roce::Sender::new(algorithm, &connection, now, config)).into()));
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

    fn attach(&mut self, slot: usize, path: Path, network: &Network) {
        let (transport, _) = &self.transports[self.receivers[slot].transport as usize];
        let share = if transport.stack == Stack::Rfc { RFC_JITTER } else { 1.0 };
        let jitter =
            transport.jitter.unwrap_or_else(|| network.slowest_time(path, transport.mss + transport.header) * share);
        self.senders[slot].socket.attach(path, jitter, network);
        self.receivers[slot].path = path;
    }

    /// Nothing is sent before the run goes on, so of several treatments at one instant only the last counts.
    pub fn treat(&mut self, slot: usize, treatment: Treatment, now: Time, network: &mut Network) {
        let mss = self.config(slot).mss;
        let socket = &mut self.senders[slot].socket;
        socket.cap.set(treatment.limit, now, mss);
        if std::mem::replace(&mut socket.class, treatment.class) != treatment.class {
            network.set_class(socket.path, treatment.class);
        }
        if treatment.limit != Limit::Paused {
            socket.wake(now, network);
        }
    }

    pub fn reroute(&mut self, slot: usize, route: &[LinkId], now: Time, network: &mut Network) {
        let socket = &mut self.senders[slot].socket;
        self.slots.former_paths.entry(slot).or_default().push(socket.path);
        socket.wake(now, network);
        let path = network.add_path(route, slot, socket.class);
        self.attach(slot, path, network);
    }

    /// Sets the rates of some links, by index, and wakes the senders that may have been waiting on them.
    pub fn set_rates(&mut self, rates: BTreeMap<usize, Rate>, now: Time, network: &mut Network) {
        let change = network.set_rates(rates, now);
        for slot in 0..self.senders.len() {
            let Socket { is_open, path, .. } = self.senders[slot].socket;
            if is_open && network.is_touched(&change, path) {
                self.attach(slot, path, network);
                self.senders[slot].socket.wake(now, network);
            }
        }
    }

    /// Ends a transfer that is complete, and keeps its connection if the transport reuses them.
    pub fn release(&mut self, slot: usize, network: &Network) -> TcpFacts {
        let sender = &self.senders[slot];
        let Socket { path, transport, retransmits, .. } = sender.socket;
        let facts = TcpFacts { round_trip: sender.round_trip(), retransmits };
        let mut route = network.paths.route(path);
        match route.next().filter(|_| self.transports[transport as usize].0.reuse) {
            Some(first) => {
                let pairing = self.pairing(first, route.last().unwrap_or(first), transport);
                self.slots.idle.entry(pairing).or_default().push(slot);
            }
            None => self.close(slot),
        }
        facts
    }

    pub fn close(&mut self, slot: usize) {
        self.senders[slot].socket.close();
        (self.receivers[slot].is_open, self.receivers[slot].ack_timer) = (false, Timer::STOPPED);
        self.slots.closed.push(slot);
    }

    /// Frees the slots and paths of the closed connections that have no packet left in the network.
    #[cold]
    fn reclaim(&mut self, network: &mut Network) {
        let (mut has_packets, mut events) = (vec![false; self.senders.len()], 0);
        network.calendar.for_each(|event| {
            events += 1;
            if event.kind.is_arrival() {
                has_packets[network.paths.owner(event.hop)] = true;
            }
        });
        let Slots { free, closed, search_at, former_paths, .. } = &mut self.slots;
        closed.retain(|&slot| {
            let former = former_paths.get(&slot).into_iter().flatten().copied();
            let mut paths = former.chain([self.senders[slot].socket.path]);
            if has_packets[slot] || paths.clone().any(|path| network.has_queued(path)) {
                return true;
            }
            paths.by_ref().for_each(|path| network.paths.remove(path));
            former_paths.remove(&slot);
            free.push(slot);
            false
        });
        *search_at = 2 * closed.len() + (events + self.senders.len() / EVENTS_PER_CLOSED) / EVENTS_PER_CLOSED;
    }
}

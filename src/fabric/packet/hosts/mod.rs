//! The hosts: connections from their making to their end. `sending` and `receiving` join TCP to the network.

mod connection;
mod pacer;
mod receiving;
mod sending;

use std::collections::BTreeMap;

use connection::{Alarms, Connection, Life};
use pacer::Pacer;
use rand::RngExt;

use super::calendar::CHUNK;
use super::event::{Event, Kind, is_connection, slot_of};
use super::network::{Network, Path};
use super::tcp::{Config, Congestion, Receiver, Sender};
use crate::fabric::{FlowEnd, Load, PacketCounts, Setup};
use crate::model::{Bytes, FlowId, Limit, LinkId, Rate, Time, Treatment, random};

/// What all connections share.
struct Shared {
    config: Config,
    mss: u16,
    header: u16,
    /// Counts up to make the random numbers for which ACKs linger.
    draws: u64,
    /// The time that the first flow takes through empty queues, and whether any other has taken another.
    first_transit: Option<Time>,
    paths_differ: bool,
    counts: PacketCounts,
    /// Events that were not a packet arriving over a link.
    other_events: u64,
}

impl Shared {
    fn note_transit(&mut self, transit: Time) {
        self.paths_differ |= *self.first_transit.get_or_insert(transit) != transit;
    }
}

pub struct Hosts<C> {
    /// By slot. Slots are not flow ids, since a flow's last packets outlive it, and its id is used again at once.
    connections: Vec<Connection<C>>,
    free_slots: Vec<usize>,
    /// The paths that connections have left, where they may still have packets.
    former_paths: BTreeMap<usize, Vec<Path>>,
    shared: Shared,
    /// Flows that are complete and not yet reported.
    pub ends: Vec<FlowEnd>,
}

impl<C: Congestion> Hosts<C> {
    pub fn new(setup: &Setup) -> Self {
        let transport = &setup.transport;
        let shared = Shared {
            config: transport.into(),
            mss: transport.mss.count() as u16,
            header: transport.header.count() as u16,
            draws: random::stream(setup.seed, "packet.phase").random(),
            counts: PacketCounts::default(),
            other_events: 0,
            first_transit: None,
            paths_differ: false,
        };
        Self {
            connections: Vec::new(),
            free_slots: Vec::new(),
            former_paths: BTreeMap::new(),
            shared,
            ends: Vec::new(),
        }
    }

    /// The counts that hosts keep, after `events` events in all.
    pub fn counts(&self, events: u64) -> PacketCounts {
        PacketCounts { hops: events - self.shared.other_events, ..self.shared.counts }
    }

    /// Makes a paused connection, and returns its slot.
    pub fn open(&mut self, flow: FlowId, route: &[LinkId], load: Load, network: &mut Network) -> usize {
        let mss = u64::from(self.shared.mss);
        let (segments, last_payload) = match load {
            Load::Sized(size) => (size.count().div_ceil(mss), size.count().saturating_sub(1) % mss + 1),
            Load::Endless | Load::Datagrams(_) => (u64::MAX, mss),
        };
        let slot = self.free_slots.pop().unwrap_or(self.connections.len());
        let path = network.add_path(route, slot, 0);
        self.shared.note_transit(network.transit(path));
        let connection = Connection {
            sender: Sender::new(segments, &self.shared.config),
            receiver: Receiver::default(),
            pacer: Pacer::default(),
            alarms: Alarms::default(),
            path,
            leaving: [Time::ZERO; 2],
            phase_period: network.phase_period(path),
            last_ack_at: Time::ZERO,
            datagrams: matches!(load, Load::Datagrams(_)).then_some(0),
            flow,
            packets: 0,
            last_payload: last_payload as u16,
            class: 0,
            outlet: network.outlet(path),
            timer_held: false,
            life: Life::Open,
        };
        match self.connections.get_mut(slot) {
            Some(unused) => *unused = connection,
            None => self.connections.push(connection),
        }
        slot
    }

    /// Nothing is sent before the run goes on, so of several treatments at one instant only the last counts.
    pub fn treat(&mut self, slot: usize, treatment: Treatment, now: Time, network: &mut Network) {
        let connection = &mut self.connections[slot];
        connection.pacer.set(treatment.limit, now, self.shared.mss);
        if std::mem::replace(&mut connection.class, treatment.class) != treatment.class {
            network.set_class(connection.path, treatment.class);
        }
        if treatment.limit != Limit::Paused {
            connection.alarms.set(Kind::SendAlarm, now, slot, &mut network.calendar);
        }
    }

    pub fn reroute(&mut self, slot: usize, route: &[LinkId], now: Time, network: &mut Network) {
        let connection = &mut self.connections[slot];
        self.former_paths.entry(slot).or_default().push(connection.path);
        connection.path = network.add_path(route, slot, connection.class);
        self.shared.note_transit(network.transit(connection.path));
        connection.outlet = network.outlet(connection.path);
        connection.phase_period = network.phase_period(connection.path);
        connection.leaving = [Time::ZERO; 2];
        connection.wake(slot, now, &self.shared, network);
    }

    /// Sets the rates of some links, by index, and wakes the senders that may have been waiting on them.
    pub fn set_rates(&mut self, rates: BTreeMap<usize, Rate>, now: Time, network: &mut Network) {
        let change = network.set_rates(rates, now);
        for (slot, connection) in self.connections.iter_mut().enumerate() {
            if connection.life == Life::Open && network.is_touched(&change, connection.path) {
                connection.leaving = connection.leaving.map(|at| network.moved_at_outlet(&change, connection.path, at));
                connection.phase_period = network.phase_period(connection.path);
                connection.wake(slot, now, &self.shared, network);
            }
        }
    }

    pub fn close(&mut self, slot: usize, network: &mut Network) {
        let connection = &mut self.connections[slot];
        (connection.life, connection.alarms) = (Life::Gone, Alarms::default());
        self.free_if_unused(slot, network);
    }

    /// Reads the connections that `events` are for, and returns something of no meaning.
    #[inline]
    pub fn warm(&self, events: &[Event], network: &Network) -> u64 {
        let (mut slots, mut count) = ([0; CHUNK as usize], 0);
        for event in events {
            slots[count % slots.len()] = slot_of(event.target);
            count += usize::from(is_connection(event.target));
        }
        let connections = slots[..count].iter().filter_map(|&slot| self.connections.get(slot));
        connections.fold(0, |sum, found| sum ^ found.warm() ^ u64::from(network.paths.target(found.path.out())))
    }

    #[cold]
    fn free_if_unused(&mut self, slot: usize, network: &mut Network) {
        let connection = &self.connections[slot];
        if connection.life == Life::Gone && connection.packets == 0 {
            let former = self.former_paths.remove(&slot).unwrap_or_default();
            former.into_iter().chain([connection.path]).for_each(|path| network.paths.remove(path));
            self.free_slots.push(slot);
        }
    }

    /// The payload delivered in order.
    pub fn delivered(&self, slot: usize) -> Bytes {
        let (connection, mss) = (&self.connections[slot], u64::from(self.shared.mss));
        let segments = connection.datagrams.unwrap_or(connection.receiver.delivered());
        let short = if segments == connection.sender.total() { mss - u64::from(connection.last_payload) } else { 0 };
        Bytes::new(segments * mss - short)
    }

    pub fn window(&self, slot: usize) -> Bytes {
        let connection = &self.connections[slot];
        let segments = if connection.datagrams.is_some() { 0 } else { connection.sender.window() as u64 };
        Bytes::new(segments * u64::from(self.shared.mss))
    }

    /// A segment number close to those that the connection has in the network.
    pub fn progress(&self, slot: usize) -> u64 {
        self.connections[slot].receiver.delivered()
    }

    /// Whether `event` is an alarm that will be ignored.
    pub fn is_stale(&self, event: &Event) -> bool {
        matches!(event.kind, Kind::SendAlarm | Kind::RetransmitAlarm | Kind::AckAlarm)
            && !self.connections[slot_of(event.target)].alarms.expects(event)
    }
}

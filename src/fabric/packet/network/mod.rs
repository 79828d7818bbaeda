//! Links and their ports: takes packets from hosts, and brings them to hosts.

mod capacity;
mod lockout;
mod paths;
mod port;
mod queues;
mod wire;

use std::hint::select_unpredictable;

pub use paths::Path;
use paths::Paths;
use port::Port;
use queues::Store;
use wire::Wire;

use super::calendar::{CHUNK, Calendar};
use super::event::{Event, is_connection};
use crate::fabric::{LinkReport, Setup};
use crate::model::random::{self, Stream};
use crate::model::{Bytes, LinkId, Time};
use crate::topology::Link;

/// A tick is at most the time that the fastest link takes over an eighth of a full packet, or of 1,500 bytes.
const TICKS_PER_PACKET: f64 = 8.0;
const ORDINARY_PACKET: Bytes = Bytes::new(1500);

pub struct Network {
    pub calendar: Calendar,
    pub paths: Paths,
    wires: Vec<Wire>,
    ports: Vec<Port>,
    store: Store,
    has_queues: bool,
    full_packet: Bytes,
    losses: Stream,
}

impl Network {
    pub fn new(setup: &Setup) -> Self {
        let links = setup.topology.links();
        let full_packet = setup.transport.mss + setup.transport.header;
        let ports: Vec<Port> = links.iter().map(|link| Port::new(link, setup.uses_classes, full_packet)).collect();
        let wire = |(link, port): (&Link, &Port)| port.instruct(Wire::new(link.rate, link.delay), full_packet);
        let wires: Vec<Wire> = links.iter().zip(&ports).map(wire).collect();
        let packet_time = wires.iter().map(|wire| wire.time_for(full_packet.min(ORDINARY_PACKET))).min();
        let transits = wires.iter().zip(&ports).map(|(wire, port)| wire.time_for(port.reach(full_packet)) + wire.delay);
        let resolution = packet_time.unwrap_or_default() * TICKS_PER_PACKET.recip();
        Self {
            calendar: Calendar::new(resolution, transits.max().unwrap_or_default()),
            paths: Paths::default(),
            has_queues: ports.iter().any(|port| port.queue.is_some()),
            wires,
            ports,
            store: Store::default(),
            full_packet,
            losses: random::stream(setup.seed, "packet.loss"),
        }
    }

    /// Gives the event at `position` in the calendar to the link that is its target. `false` if that is not a link.
    #[inline(always)]
    pub fn forward(&mut self, position: usize) -> bool {
        let packet = *self.calendar.event(position);
        if packet.target as usize >= self.wires.len() {
            return false;
        }
        if !self.send_plainly(packet) {
            self.admit(position);
        }
        true
    }

    /// Sends a packet from the host at which its `hop` begins.
    #[inline(always)]
    pub fn launch(&mut self, packet: Event) {
        let packet = Event { target: self.paths.target(packet.hop), ..packet };
        if !self.send_plainly(packet) {
            let position = self.calendar.set_aside(packet);
            self.admit(position);
        }
    }

    #[inline(always)]
    fn send_plainly(&mut self, packet: Event) -> bool {
        let wire = &mut self.wires[packet.target as usize];
        let wait = wire.idle_at - packet.at;
        if wait >= wire.plain_below {
            return false;
        }
        let arrival = wire.send(packet.at, wait, packet.size);
        self.propagate(packet, arrival);
        true
    }

    #[inline(always)]
    fn propagate(&mut self, packet: Event, arrival: Time) {
        let hop = packet.hop + 1;
        self.calendar.schedule(Event { at: arrival, hop, target: self.paths.target(hop), ..packet });
    }

    /// Reads the hops and wires that `events` will use, and returns something of no meaning. A packet that has reached
    /// its host is answered over the cable that it came by.
    #[inline]
    pub fn warm(&self, events: &[Event]) -> u64 {
        let (mut links, mut sum) = ([0; CHUNK as usize], 0);
        for (link, event) in links.iter_mut().zip(events) {
            let at_host = is_connection(event.target);
            let way_back = self.paths.target(event.hop.saturating_sub(1)) ^ 1;
            *link = select_unpredictable(at_host, way_back, event.target);
            sum ^= u64::from(self.paths.target(event.hop + u32::from(!at_host)));
        }
        let wires = links[..events.len()].iter().filter_map(|&link| self.wires.get(link as usize));
        wires.fold(sum, |sum, wire| sum ^ wire.bytes)
    }

    pub fn add_path(&mut self, route: &[LinkId], slot: usize, class: u8) -> Path {
        let path = self.paths.add(route, slot);
        if self.has_queues {
            self.store.cover(self.paths.hop_count());
        }
        self.set_class(path, class);
        path
    }

    /// Sets the class of the data on `path`. ACKs stay in the first.
    pub fn set_class(&mut self, path: Path, class: u8) {
        if !self.has_queues {
            return;
        }
        for hop in path.hops_out() {
            if let Some(queue) = &mut self.ports[self.paths.target(hop) as usize].queue {
                queue.reclassify(&mut self.store, hop, class);
            }
        }
    }

    /// How the first port of `path` treats a sender.
    pub fn outlet(&self, path: Path) -> Outlet {
        let port = &self.ports[self.paths.target(path.out()) as usize];
        match (port.buffer, &port.queue) {
            (Some(_), _) => Outlet::DropTail,
            (None, None) => Outlet::Timed,
            (None, Some(_)) => Outlet::Queued,
        }
    }

    /// When the first link of `path` will have sent what it was given.
    #[inline]
    pub fn idle_at(&self, path: Path) -> Time {
        self.wires[self.paths.target(path.out()) as usize].idle_at
    }

    /// How many packets of `path` are in the queue of its first port.
    #[inline]
    pub fn queued(&self, path: Path) -> u32 {
        self.store.waiting(path.out())
    }

    /// The longest that a FIFO port on `path` takes over a packet. Fair ports have no phases to lock into.
    pub fn phase_period(&self, path: Path) -> Time {
        let links = path.hops_out().map(|hop| self.paths.target(hop) as usize);
        let fifo = links.filter(|&link| !self.ports[link].queue.as_ref().is_some_and(|queue| queue.is_fair()));
        fifo.map(|link| self.wires[link].time_for(self.full_packet)).max().unwrap_or_default()
    }

    /// How long a full packet takes along `path` through empty queues.
    pub fn transit(&self, path: Path) -> Time {
        let wires = path.hops_out().map(|hop| &self.wires[self.paths.target(hop) as usize]);
        wires.map(|wire| wire.time_for(self.full_packet) + wire.delay).sum()
    }

    pub fn is_cut(&self, path: Path) -> bool {
        self.paths.links(path).any(|link| self.wires[link].is_down())
    }

    pub fn carried(&self, link: usize, now: Time) -> Bytes {
        self.wires[link].carried(now)
    }

    /// What waits at `link`, without the packet on the wire. A plain port takes that packet for a full one.
    pub fn backlog(&self, link: usize, now: Time) -> Bytes {
        let (wire, full) = (&self.wires[link], self.full_packet.count());
        match &self.ports[link].queue {
            Some(queue) => queue.bytes(),
            None => Bytes::new(wire.bytes_in(wire.idle_at - now).count().saturating_sub(1) / full * full),
        }
    }

    pub fn finish(mut self, now: Time) -> Vec<LinkReport> {
        self.close_waits(now);
        let reports = self.wires.iter().zip(&self.ports).map(|(wire, port)| LinkReport {
            bytes: wire.carried(now),
            drops: port.drops,
            marks: port.marks,
            mean_queue_bytes: wire.waiting as f64 / now.picos().max(1) as f64,
            max_queue: port.longest_queue(wire),
        });
        reports.collect()
    }
}

/// How a host's own port treats its senders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outlet {
    /// It takes everything, and drops what does not fit.
    #[default]
    DropTail,
    /// It holds them back, and knows in advance when each packet leaves.
    Timed,
    /// It holds them back, and tells them when a packet has left its queue.
    Queued,
}

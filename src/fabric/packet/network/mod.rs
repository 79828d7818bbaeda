//! One part of the network: some ports, and the links that leave them. It takes packets from hosts and brings them
//! to hosts, and shares nothing with other parts but packets on links. `whole` has what needs all the parts at once.

mod balancing;
mod buffer;
mod capacity;
mod deadlock;
mod egress;
mod lanes;
mod layout;
mod mail;
mod managed;
mod offload;
mod partition;
mod paths;
mod pool;
mod port;
mod queue;
mod telemetry;
mod trimming;
mod whole;
mod wire;

use std::sync::Arc;

use balancing::Balancing;
use buffer::NONE;
use layout::Layout;
pub use mail::Mail;
use mail::Outbox;
use managed::{Managed, Pauses};
pub use offload::Offload;
pub use partition::Partition;
pub use paths::Path;
use paths::Paths;
pub use pool::Pool;
use port::{Port, Regime};
use queue::Store;
pub use telemetry::Record;
use telemetry::Records;
pub use whole::WholeNetwork;
use wire::Wire;

use super::calendar::{Calendar, Clock};
use super::event::{Event, Kind};
use super::prefetch;
use super::target::{Role, Site, Target};
use crate::fabric::Setup;
use crate::model::{Bytes, LinkId, Result, Time, Transport, Treatment, random};

const ORDINARY_PACKET: Bytes = Bytes::new(1500);

/// Aligned, so that two threads never write to one cache line.
#[repr(align(128))]
pub struct Network {
    pub calendar: Calendar,
    pub paths: Paths,
    part: usize,
    /// By port. They lie side by side, apart from their ports, since most packets need nothing else.
    wires: Vec<Wire>,
    ports: Vec<Port>,
    /// By port: the ingress at the other end of its cable. Empty unless switches balance.
    far_ends: Vec<Target>,
    /// By port; empty if no port is managed.
    managed: Vec<Managed>,
    pauses: Vec<Pauses>,
    pools: Vec<Pool>,
    store: Store,
    pub balancing: Balancing,
    pub records: Records,
    pub outbox: Outbox,
    layout: Arc<Layout>,
    /// The packets that have crossed a captured link, with that link.
    pub captured: Vec<(Event, LinkId)>,
    /// Whether a `Watchdog` event is pending.
    is_watching: bool,
    pub suspects_deadlock: Option<Time>,
    /// Whether packets on their way need more than wires.
    switches_queue: bool,
    /// The ACKs that may go ahead of a queue: TCP's at a fair port, and NDP's at a managed one.
    kind_ahead: Kind,
    trims: u64,
    full_packet: Bytes,
}

/// What a sender has waiting at its host's port.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// A burst counts as one.
    pub packets: u32,
    pub bytes: u64,
}

pub fn full_packet(setup: &Setup) -> Bytes {
    setup.transports().map(Transport::full_packet).max().unwrap_or_default()
}

/// How many classes may carry packets.
pub fn classes(setup: &Setup) -> u64 {
    if setup.uses_classes { Treatment::CLASSES as u64 } else { 1 }
}

impl Network {
    fn new(setup: &Setup, layout: &Arc<Layout>, part: usize, regime: Regime, clock: Clock) -> Result<Self> {
        let (topology, links, full_packet) = (&setup.topology, &layout.links[part], full_packet(setup));
        let (mut wires, mut ports) = (Vec::with_capacity(links.len()), Vec::with_capacity(links.len()));
        let (mut managed, mut pools) = (Vec::new(), Vec::new());
        let (seed, mut horizon) = (random::derive(setup.seed, "packet.ports"), Time::ZERO);
        for own in links.chunk_by(|&a, &b| topology.link(a).from == topology.link(b).from) {
            let node = topology.link(own[0]).from;
            let pool = Pool::of(topology, node, classes(setup), full_packet).ok().flatten();
            let place = if pool.is_some() { pools.len() as u32 } else { NONE };
            pools.extend(pool.map(|pool| pool.with_first_port(ports.len())));
            for &id in own {
                let (link, position) =
                    (topology.link(id), topology.links_from(node).partition_point(|&other| other < id) as u64);
                let mut wire = Wire::new(link.rate, link.delay);
                let mut port =
                    Port::new(link, regime, full_packet, random::mix(random::mix(seed, node.0.into()), position));
                port.adapt(&mut wire, full_packet);
                horizon = horizon.max(wire.time_for(port.reach(full_packet)) + link.delay + link.jitter);
                managed.extend(regime.is_managed.then(|| Managed::new(link.port.red, place, topology.is_host(node))));
                ports.push(port);
                wires.push(wire);
            }
        }
        let balanced = links.iter().filter(|_| layout.is_balanced());
        Ok(Self {
            calendar: Calendar::new(clock, horizon),
            paths: Paths::default(),
            part,
            switches_queue: links
                .iter()
                .zip(&ports)
                .any(|(&link, port)| port.queue.is_some() && !topology.is_host(topology.link(link).from)),
            wires,
            ports,
            far_ends: balanced.map(|link| Target::new(Role::Ingress, layout.site(link.reverse()))).collect(),
            pauses: vec![Pauses::default(); managed.len()],
            managed,
            pools,
            store: Store::default(),
            balancing: Balancing::new(setup, layout, part)?,
            records: Records::default(),
            outbox: Outbox::new(layout.links.len()),
            layout: layout.clone(),
            captured: Vec::new(),
            is_watching: false,
            suspects_deadlock: None,
            kind_ahead: if regime.is_managed { Kind::NdpAnswer } else { Kind::Ack },
            trims: 0,
            full_packet,
        })
    }

    /// Readies it for work at `tick`, before which it has no events.
    #[inline]
    pub fn resume_at(&mut self, tick: u64) {
        self.calendar.move_to(tick);
        self.outbox.clear_stale();
    }

    pub fn is_alone(&self) -> bool {
        self.layout.links.len() == 1
    }

    /// Ends the run with the tick of `time`, if that holds no other part up. One of several runs to the end of its round.
    pub fn interrupt(&mut self, time: Time) {
        if self.is_alone() {
            self.calendar.set_limit(time);
        }
    }

    /// Passes on the event at `position` in the calendar. `false` if it is no packet, or has reached its host.
    ///
    /// `ALONE` promises that there is no other part.
    #[inline(always)]
    pub fn forward<const ALONE: bool>(&mut self, position: usize) -> bool {
        let &Event { target, hop, .. } = self.calendar.event(position);
        if target.egress() >= self.wires.len() {
            return !self.far_ends.is_empty() && target.is(Role::Ingress) && self.balance(position);
        }
        self.send::<ALONE>(target.egress(), position, hop + 1, self.paths.target(hop + 1));
        true
    }

    /// Gives the packet at `position` in the calendar to a port, beyond which it has this `hop` and `target`.
    #[inline(always)]
    fn send<const ALONE: bool>(&mut self, index: usize, position: usize, hop: u32, target: Target) {
        let (&Event { at, size, kind, .. }, wire) = (self.calendar.event(position), &mut self.wires[index]);
        let wait = wire.idle_at - at;
        if !wire.is_plain(kind == self.kind_ahead, wait) {
            return self.admit(index, position);
        }
        let at = wire.send(at, wait, size);
        if ALONE || target.site().part() == self.part {
            self.calendar.pass_on(position, at, hop, target);
        } else {
            self.outbox.push(Event { at, hop, target, ..*self.calendar.event(position) }, &mut self.records);
        }
    }

    /// Sends a packet from the host at which its `hop` begins.
    #[inline(always)]
    pub fn launch(&mut self, packet: Event) {
        let packet = Event { target: self.paths.target(packet.hop), ..packet };
        let (index, wire) = (packet.target.index(), &mut self.wires[packet.target.index()]);
        let wait = wire.idle_at - packet.at;
        if !wire.is_plain(packet.kind == self.kind_ahead, wait) {
            let position = self.calendar.set_aside(packet);
            return self.admit(index, position);
        }
        let at = wire.send(packet.at, wait, packet.size);
        self.carry(index, packet, at);
    }

    /// As `launch`, for one or more segments of data that follow one another.
    #[inline(always)]
    pub fn launch_burst(&mut self, burst: Event, offload: Offload) {
        let target = self.paths.target(burst.hop);
        let (index, wire) = (target.index(), &mut self.wires[target.index()]);
        let wait = wire.idle_at - burst.at;
        if !wire.is_plain(false, wait) || burst.size > offload.segment {
            let position = self.calendar.set_aside(Event { target, options: offload.pack(), ..burst });
            return self.admit_burst(index, position);
        }
        let at = self.ports[index].make_late(wire.send(burst.at, wait, burst.size), offload.jitter);
        self.carry(index, burst, at);
    }

    /// Has `packet` arrive `at` this time at the far end of a port's link.
    #[inline(always)]
    fn carry(&mut self, index: usize, packet: Event, at: Time) {
        let (hop, target) = match self.far_ends.get(index) {
            Some(&far_end) => (packet.hop, far_end),
            None => (packet.hop + 1, self.paths.target(packet.hop + 1)),
        };
        self.post(Event { at, hop, target, ..packet });
    }

    #[inline(always)]
    fn post(&mut self, event: Event) {
        if event.target.site().part() == self.part {
            self.calendar.schedule(event);
        } else {
            self.outbox.push(event, &mut self.records);
        }
    }

    /// The port that a packet which has just arrived came in by.
    #[inline(always)]
    fn ingress(&self, packet: &Event) -> Site {
        if packet.target.is(Role::Ingress) {
            packet.target.site()
        } else {
            self.layout.opposite(self.port_before(packet))
        }
    }

    /// The port that sent a packet which is on a link.
    #[inline(always)]
    fn port_before(&self, packet: &Event) -> Site {
        match packet.target.is(Role::Ingress) {
            true => self.layout.opposite(packet.target.site()),
            false => self.paths.target(packet.hop - 1).site(),
        }
    }

    /// The link that a packet is on, and whether that is captured.
    pub fn link_of(&self, packet: &Event) -> (LinkId, bool) {
        let link = self.layout.link(self.port_before(packet));
        (link, self.layout.is_watched(link))
    }

    pub fn has_captures(&self) -> bool {
        self.layout.has_watched()
    }

    /// Keeps the event at `position` in the calendar, if it is a packet at the end of a captured link.
    pub fn capture(&mut self, position: usize) {
        let event = *self.calendar.event(position);
        if let Some((link, true)) = event.kind.is_arrival().then(|| self.link_of(&event)) {
            self.captured.push((event, link));
        }
    }

    /// Asks for what `event` will need, which is not for an end of a connection.
    #[inline(always)]
    pub fn prefetch(&self, event: &Event) {
        prefetch::element(&self.wires, event.target.index(), 1);
        self.paths.prefetch(event.hop + 1);
        if self.switches_queue {
            prefetch::element(&self.ports, event.target.index(), size_of::<Port>() / 64);
            self.paths.prefetch_columns(event.hop);
        }
    }

    /// Asks for what it takes to send from `hop`, by the port at `index`.
    #[inline(always)]
    pub fn prefetch_launch(&self, hop: u32, index: u32) {
        prefetch::element(&self.wires, index as usize, 1);
        prefetch::element(&self.ports, index as usize, 1);
        self.paths.prefetch(hop);
    }

    /// What a sender has in its `lane` of its host's port.
    #[inline(always)]
    pub fn host_backlog(&self, lane: u32) -> Backlog {
        let lane = &self.store.lanes[lane];
        Backlog { packets: lane.count, bytes: lane.bytes }
    }

    pub fn is_cut(&self, path: Path) -> bool {
        self.paths.ports(path).any(|port| self.layout.is_down(port))
    }

    /// Shows every packet that is in a queue here, or on a link to here, to `visit`. Those in the mail are left out.
    pub fn for_each_packet(&self, mut visit: impl FnMut(&Event)) {
        self.calendar.for_each(|event| {
            if event.kind.is_arrival() {
                visit(event);
            }
        });
        self.store.buffer.packets().for_each(visit);
    }
}

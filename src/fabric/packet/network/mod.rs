//! Nodes, their ports and the links between them: takes packets from hosts, and brings them to hosts.

mod capacity;
mod deadlock;
mod egress;
mod headers;
mod managed;
mod node;
mod offload;
mod paths;
mod pool;
mod queue;
mod wire;

use std::hint::select_unpredictable;

use egress::Egress;
pub use headers::Header;
use headers::Headers;
use managed::Managed;
use node::{Node, Port};
pub use offload::Offload;
pub use paths::Path;
use paths::Paths;
pub use pool::Pool;
use queue::{FlowQueue, Queue};
use wire::Wire;

use super::calendar::{CHUNK, Calendar};
use super::event::{Event, is_connection};
use crate::fabric::{LinkReport, Setup};
use crate::model::{Bytes, LinkId, NodeId, Time, Transport, Treatment, random};

/// A tick is at most the time that the fastest link takes over half a full packet, or of 1,500 bytes.
const TICKS_PER_PACKET: f64 = 2.0;
const ORDINARY_PACKET: Bytes = Bytes::new(1500);

pub struct Network {
    pub calendar: Calendar,
    pub paths: Paths,
    /// By link. They lie side by side, apart from their ports, since most packets need nothing else.
    wires: Vec<Wire>,
    nodes: Vec<Node>,
    /// By link: its sending node, and which of that node's ports it is on.
    sites: Vec<(u32, u32)>,
    /// By hop; empty if no port has a queue.
    flows: Vec<FlowQueue>,
    /// By link; empty if no port is managed.
    managed: Vec<Managed>,
    pub headers: Headers,
    /// Whether a `Watchdog` event is pending.
    is_watching: bool,
    /// When it was found, and its links in order.
    pub deadlock: Option<(Time, Vec<LinkId>)>,
    has_queues: bool,
    uses_classes: bool,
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
    /// `setup` has passed its review.
    pub fn new(setup: &Setup) -> Self {
        let (topology, full_packet) = (&setup.topology, full_packet(setup));
        let pool =
            |node| Pool::of(topology, NodeId::new(node), classes(setup), full_packet).ok().flatten().map(Box::new);
        let mut nodes: Vec<Node> =
            (0..topology.node_count()).map(|node| Node { pool: pool(node), ..Node::default() }).collect();
        let is_managed = setup.has_roce() || topology.links().iter().any(|link| link.port.is_managed());
        let managed = topology.links().iter().filter(|_| is_managed);
        let managed = managed.map(|link| Managed::new(link.port.red, topology.is_host(link.from))).collect();
        let (mut wires, mut sites) = (Vec::new(), Vec::new());
        let (seed, mut packet_time, mut horizon) =
            (random::derive(setup.seed, "packet.ports"), Time::NEVER, Time::ZERO);
        for link in setup.topology.links() {
            let (node, mut wire) = (&mut nodes[link.from.index()], Wire::new(link.rate, link.delay));
            let seed = random::mix(random::mix(seed, link.from.0.into()), node.ports.len() as u64);
            let mut port = Port::new(link, setup.uses_classes, is_managed, full_packet, seed);
            port.adapt(&mut wire, full_packet);
            packet_time = packet_time.min(wire.time_for(full_packet.min(ORDINARY_PACKET)));
            horizon = horizon.max(wire.time_for(port.reach(full_packet)) + link.delay + link.jitter);
            sites.push((link.from.0, node.ports.len() as u32));
            node.ports.reserve_exact(setup.topology.links_from(link.from).len() - node.ports.len());
            node.ports.push(port);
            wires.push(wire);
        }
        Self {
            calendar: Calendar::new(packet_time * TICKS_PER_PACKET.recip(), horizon),
            paths: Paths::default(),
            has_queues: nodes.iter().flat_map(|node| &node.ports).any(|port| port.queue.is_some()),
            uses_classes: setup.uses_classes,
            wires,
            nodes,
            sites,
            flows: Vec::new(),
            managed,
            headers: Headers::default(),
            is_watching: false,
            deadlock: None,
            full_packet,
        }
    }

    fn port(&self, link: usize) -> &Port {
        let (node, port) = self.sites[link];
        &self.nodes[node as usize].ports[port as usize]
    }

    #[inline(always)]
    fn egress(&mut self, link: usize) -> Egress<'_> {
        let (node, port) = self.sites[link];
        let Node { ports, buffer, .. } = &mut self.nodes[node as usize];
        Egress {
            link,
            wire: &mut self.wires[link],
            port: &mut ports[port as usize],
            buffer,
            flows: &mut self.flows,
            paths: &self.paths,
            calendar: &mut self.calendar,
            full_packet: self.full_packet,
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

    /// As `launch`, for one or more segments of data that follow one another.
    #[inline(always)]
    pub fn launch_burst(&mut self, burst: Event, offload: Offload) {
        let (link, hop) = (self.paths.target(burst.hop), burst.hop + 1);
        let wire = &mut self.wires[link as usize];
        let wait = wire.idle_at - burst.at;
        if !wire.is_plain(&burst, wait) || burst.size > offload.segment {
            let position = self.calendar.set_aside(Event { target: link, options: offload.pack(), ..burst });
            return self.admit_burst(position);
        }
        let (node, port) = self.sites[link as usize];
        let port = &mut self.nodes[node as usize].ports[port as usize];
        let at = port.make_late(wire.send(burst.at, wait, burst.size), offload.jitter);
        self.calendar.schedule(Event { at, hop, target: self.paths.target(hop), ..burst });
    }

    #[inline(never)]
    fn admit_burst(&mut self, position: usize) {
        let mut burst = *self.calendar.event(position);
        if self.managed.is_empty() {
            return self.egress(burst.target as usize).admit_burst(burst);
        }
        // A pause can come between any two segments.
        let offload = Offload::of(&burst);
        while let Some(first) = offload.split_first(&mut burst) {
            self.admit_managed(first);
        }
        self.admit_managed(burst);
    }

    #[inline(always)]
    fn send_plainly(&mut self, packet: Event) -> bool {
        let wire = &mut self.wires[packet.target as usize];
        let wait = wire.idle_at - packet.at;
        if !wire.is_plain(&packet, wait) {
            return false;
        }
        let (at, hop) = (wire.send(packet.at, wait, packet.size), packet.hop + 1);
        self.calendar.schedule(Event { at, hop, target: self.paths.target(hop), ..packet });
        true
    }

    /// Takes the packet at `position` in the calendar, which its link cannot just send.
    #[inline(never)]
    fn admit(&mut self, position: usize) {
        let packet = *self.calendar.event(position);
        if self.managed.is_empty() {
            self.egress(packet.target as usize).admit(packet)
        } else {
            self.admit_managed(packet)
        }
    }

    /// Serves the port of a `PortFree` event. Returns the slot of a connection that was held back, and has room again.
    #[inline(always)]
    pub fn on_port_free(&mut self, link: usize, now: Time) -> Option<usize> {
        let released =
            if self.managed.is_empty() { self.egress(link).serve(now) } else { self.serve_managed(link, now) };
        released.map(|hop| self.paths.owner(hop))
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
            self.flows.resize(self.paths.hop_count(), FlowQueue::default());
        }
        self.set_class(path, class);
        path
    }

    /// Sets the class of the data on `path`. ACKs stay in the first.
    pub fn set_class(&mut self, path: Path, class: u8) {
        if !self.uses_classes {
            return;
        }
        for hop in path.hops_out() {
            let (now, mut egress) = (self.calendar.tick_start(), self.egress(self.paths.target(hop) as usize));
            let Egress { port, buffer, flows, .. } = &mut egress;
            port.queue.iter_mut().for_each(|queue| queue.reclassify(buffer, &mut flows[hop as usize], hop, class));
            // Its packets may have left a class that is paused.
            egress.keep_serving(now);
        }
    }

    /// A seed from the stream of the first port of `path`.
    pub fn draw_seed(&mut self, path: Path) -> u64 {
        self.egress(self.paths.target(path.out()) as usize).port.noise.draw()
    }

    /// Whether the first port of `path` holds senders back, or else drops what does not fit.
    pub fn holds_back(&self, path: Path) -> bool {
        self.port(self.paths.target(path.out()) as usize).limit.is_none()
    }

    /// Whether the first port of `path` can be paused. Its headroom leaves no room for jitter.
    pub fn is_lossless(&self, path: Path) -> bool {
        !self.managed.is_empty() && self.port(self.paths.target(path.out()) as usize ^ 1).pauses_neighbour
    }

    /// How many pauses have reached a port.
    pub fn pauses(&self) -> u64 {
        self.managed.iter().map(|port| port.pauses).sum()
    }

    /// What waits of `path` at its first port, which holds senders back.
    #[inline(always)]
    pub fn host_backlog(&self, path: Path) -> Backlog {
        let flow = &self.flows[path.out() as usize];
        Backlog { packets: flow.count, bytes: flow.bytes }
    }

    /// Whether any queue holds a packet of `path`.
    pub fn has_queued(&self, path: Path) -> bool {
        self.has_queues && path.hops().any(|hop| self.flows[hop as usize].count > 0)
    }

    /// The longest that a link on the way out takes over `size`.
    pub fn slowest_time(&self, path: Path, size: Bytes) -> Time {
        path.hops_out().map(|hop| self.wires[self.paths.target(hop) as usize].time_for(size)).max().unwrap_or_default()
    }

    /// How long a packet of `size` would take out and back, if every queue stayed as it is now.
    pub fn round_trip(&self, path: Path, size: Bytes, now: Time) -> Time {
        let crossing = |link: usize| {
            let wire = &self.wires[link];
            // Looking at the port is the costly part, and an idle wire has no queue.
            let queue = if wire.idle_at > now { self.port(link).queue.as_ref() } else { None };
            let ahead = queue.filter(|queue| !queue.is_fair() && !self.uses_classes).map_or(Bytes::ZERO, Queue::bytes);
            (wire.idle_at - now) + wire.time_for(ahead + size) + wire.delay
        };
        self.paths.links(path).map(crossing).sum()
    }

    pub fn is_cut(&self, path: Path) -> bool {
        self.paths.links(path).any(|link| self.wires[link].is_down())
    }

    pub fn carried(&self, link: usize, now: Time) -> Bytes {
        self.wires[link].carried(now)
    }

    /// What waits at `link`, without the packet on the wire, which is taken for a full one.
    pub fn backlog(&self, link: usize, now: Time) -> Bytes {
        let (wire, full) = (&self.wires[link], self.full_packet.count());
        let given = Bytes::new(wire.bytes_in(wire.idle_at - now).count().saturating_sub(1) / full * full);
        given + self.port(link).queue.as_ref().map_or(Bytes::ZERO, Queue::bytes)
    }

    /// Shows every packet that is on a link or in a queue to `visit`.
    pub fn for_each_packet(&self, mut visit: impl FnMut(&Event)) {
        self.calendar.for_each(|event| {
            if event.kind.is_arrival() {
                visit(event);
            }
        });
        self.nodes.iter().flat_map(|node| node.buffer.packets()).for_each(visit);
    }

    /// The mean queue is exact only once the waits have been closed.
    pub fn report(&self, link: usize, now: Time) -> LinkReport {
        let (wire, port) = (&self.wires[link], self.port(link));
        LinkReport {
            bytes: wire.carried(now),
            drops: port.drops,
            marks: port.marks,
            mean_queue_bytes: wire.waiting / now.picos().max(1) as f64,
            max_queue: port.longest_queue(wire),
            paused: self.managed.get(link).map_or(Time::ZERO, |port| port.paused_time(now)),
        }
    }

    pub fn finish(mut self, now: Time) -> Vec<LinkReport> {
        self.close_waits(now);
        (0..self.wires.len()).map(|link| self.report(link, now)).collect()
    }
}

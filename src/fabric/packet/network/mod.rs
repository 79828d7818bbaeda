//! Nodes, their ports and the links between them: takes packets from hosts, and brings them to hosts.

mod capacity;
mod egress;
mod node;
mod offload;
mod paths;
mod queue;
mod wire;

use std::hint::select_unpredictable;

use egress::Egress;
use node::{Node, Port};
pub use offload::Offload;
pub use paths::Path;
use paths::Paths;
use queue::{FlowQueue, Queue};
use wire::Wire;

use super::calendar::{CHUNK, Calendar};
use super::event::{Event, is_connection};
use crate::fabric::{LinkReport, Setup};
use crate::model::{Bytes, LinkId, Time, random};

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

impl Network {
    pub fn new(setup: &Setup) -> Self {
        let full_packet =
            setup.transports().map(|transport| transport.mss + transport.header).max().unwrap_or_default();
        let mut nodes: Vec<Node> = std::iter::repeat_with(Node::default).take(setup.topology.node_count()).collect();
        let (mut wires, mut sites) = (Vec::new(), Vec::new());
        let (seed, mut packet_time, mut horizon) =
            (random::derive(setup.seed, "packet.ports"), Time::NEVER, Time::ZERO);
        for link in setup.topology.links() {
            let (node, mut wire) = (&mut nodes[link.from.index()], Wire::new(link.rate, link.delay));
            let seed = random::mix(random::mix(seed, link.from.0.into()), node.ports.len() as u64);
            let mut port = Port::new(link, setup.uses_classes, full_packet, seed);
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
        let Node { ports, buffer } = &mut self.nodes[node as usize];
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
        let burst = *self.calendar.event(position);
        self.egress(burst.target as usize).admit_burst(burst);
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
        self.egress(packet.target as usize).admit(packet);
    }

    /// Serves the port of a `PortFree` event. Returns the slot of a connection that was held back, and has room again.
    #[inline(always)]
    pub fn on_port_free(&mut self, link: usize, now: Time) -> Option<usize> {
        self.egress(link).serve(now).map(|hop| self.paths.owner(hop))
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
            let Egress { port, buffer, flows, .. } = self.egress(self.paths.target(hop) as usize);
            port.queue.iter_mut().for_each(|queue| queue.reclassify(buffer, &mut flows[hop as usize], hop, class));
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
        }
    }

    pub fn finish(mut self, now: Time) -> Vec<LinkReport> {
        self.close_waits(now);
        (0..self.wires.len()).map(|link| self.report(link, now)).collect()
    }
}

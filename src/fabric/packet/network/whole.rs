//! All the parts of the network together, as the engine sees them between rounds.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::buffer::NONE;
use super::layout::Layout;
use super::paths::{Goal, PathTable};
use super::port::{Port, Regime};
use super::queue::{Queue, Seat};
use super::wire::Wire;
use super::{Mail, Network, ORDINARY_PACKET, Partition, Path, full_packet};
use crate::fabric::packet::calendar::Clock;
use crate::fabric::packet::event::Event;
use crate::fabric::packet::target::{PartSet, Role, Site, Target};
use crate::fabric::{LinkReport, PacketCounts, Setup};
use crate::model::{Bytes, HostId, LinkId, NodeId, Protocol, Rate, Result, Time};
use crate::topology;

/// A tick is at most the time that the fastest link takes over half a full packet, or of 1,500 bytes.
const TICKS_PER_PACKET: f64 = 2.0;

pub struct WholeNetwork {
    pub parts: Vec<Box<Network>>,
    pub clock: Clock,
    /// How many ticks a window has; `None` if there is one part.
    pub window_ticks: Option<u64>,
    pub mail: Mail,
    /// The parts that the engine has worked on since the last round.
    pub entered: PartSet,
    pub(super) layout: Arc<Layout>,
    pub(super) table: PathTable,
    /// Numbers the nodes that balanced paths lead to.
    gateways: FxHashMap<NodeId, u32>,
    has_fair_ports: bool,
    uses_classes: bool,
}

impl WholeNetwork {
    /// `setup` has passed its review.
    pub fn new(setup: &Setup, partition: &Partition, has_telemetry: bool) -> Result<Self> {
        let (layout, links) = (Arc::new(Layout::new(setup, partition)), setup.topology.links());
        let is_managed = setup.transports().any(|transport| transport.protocol != Protocol::Tcp)
            || links.iter().any(|link| link.port.is_managed());
        let regime = Regime { uses_classes: setup.uses_classes, is_managed, has_telemetry };
        let fastest = links.iter().map(|link| link.rate.bits_per_sec()).fold(0.0, f64::max);
        let packet_time =
            Wire::new(Rate::from_bits_per_sec(fastest), Time::ZERO).time_for(full_packet(setup).min(ORDINARY_PACKET));
        let resolution = packet_time * TICKS_PER_PACKET.recip();
        let windowed = partition.window.map(|window| Clock::dividing(window, resolution));
        let clock = windowed.map_or(Clock::new(resolution), |(clock, _)| clock);
        let parts = (0..partition.count).map(|part| Network::new(setup, &layout, part, regime, clock).map(Box::new));
        Ok(Self {
            parts: parts.collect::<Result<_>>()?,
            clock,
            window_ticks: windowed.map(|(_, ticks)| ticks),
            mail: Mail::new(partition.count),
            entered: PartSet::default(),
            table: PathTable::new(setup.uses_classes, layout.is_balanced()),
            layout,
            gateways: FxHashMap::default(),
            has_fair_ports: links.iter().any(|link| link.port.queue == topology::Queue::Fair),
            uses_classes: setup.uses_classes,
        })
    }

    pub fn has_captures(&self) -> bool {
        self.layout.has_watched()
    }

    /// A part, ready to be given events from `now` on.
    pub fn enter(&mut self, part: usize, now: Time) -> &mut Network {
        self.entered.insert(part);
        self.parts[part].resume_at(self.clock.tick_of(now));
        &mut self.parts[part]
    }

    /// Puts what is in the mail into the calendars, without waiting for the window's end.
    pub(super) fn deliver_mail_at_once(&mut self, now: Time) {
        let mut senders = PartSet::default();
        (0..self.parts.len())
            .filter(|&part| !self.parts[part].outbox.addressees.is_empty())
            .for_each(|part| senders.insert(part));
        self.mail.collect(senders, &mut self.parts);
        for part in self.mail.addressees.iter() {
            self.enter(part, now);
            self.parts[part].receive(&self.mail);
        }
    }

    pub(super) fn wire(&self, site: Site) -> &Wire {
        &self.parts[site.part()].wires[site.index()]
    }

    fn port(&self, site: Site) -> &Port {
        &self.parts[site.part()].ports[site.index()]
    }

    fn first_port(&self, path: Path) -> Site {
        self.table.paths.target(path.out()).site()
    }

    /// The indices of the ports at which the two ways of `path` begin.
    pub fn first_ports(&self, path: Path) -> [u32; 2] {
        [path.out(), path.back()].map(|hop| self.table.paths.target(hop).index() as u32)
    }

    /// The part of the node that `link` leaves.
    pub fn part_of(&self, link: LinkId) -> usize {
        self.layout.site(link).part()
    }

    /// The hops of `path` whose ports are known in advance.
    fn fixed_hops(&self, path: Path) -> impl Iterator<Item = u32> + use<> {
        let is_balanced = self.layout.is_balanced();
        path.hops().filter(move |&hop| !is_balanced || hop == path.out() || hop == path.back())
    }

    /// The hops of `path` that may have a lane.
    fn hops_with_lanes(&self, path: Path) -> impl Iterator<Item = u32> + use<> {
        self.fixed_hops(path).take(if self.has_fair_ports { usize::MAX } else { 1 })
    }

    /// `ends` are the sender and the receiver of the connection in `slot`. Balancers know it by `hash`.
    pub fn add_path(&mut self, route: &[LinkId], ends: [Site; 2], slot: usize, hash: u64) -> Path {
        let ports = route.iter().map(|&link| [link, link.reverse()].map(|link| self.layout.site(link)));
        let (path, has_moved) = self.table.add(ports, ends, slot);
        let paths = &self.table.paths;
        if has_moved {
            self.parts.iter_mut().for_each(|part| part.paths = paths.clone());
        }
        path.hops().for_each(|hop| paths.set_lane(hop, NONE));
        path.hops().filter(|_| self.uses_classes).for_each(|hop| paths.set_class(hop, 0));
        for hop in self.hops_with_lanes(path) {
            let (site, link) = (paths.target(hop).site(), self.layout.link(paths.target(hop).site()));
            let topology::Port { buffer, queue, .. } = self.layout.topology.link(link).port;
            let holds_back = hop == path.out() && buffer.is_none();
            if holds_back || queue == topology::Queue::Fair {
                let held_back = if holds_back { ends[0].index() as u32 } else { NONE };
                paths.set_lane(hop, self.parts[site.part()].store.lanes.add(held_back));
            }
        }
        if self.layout.is_balanced() {
            self.set_goal(path.out(), route[route.len() - 1], ends[1], hash as u32);
            self.set_goal(path.back(), route[0].reverse(), ends[0], (hash >> 32) as u32);
        }
        path
    }

    fn set_goal(&mut self, first_hop: u32, last: LinkId, end: Site, flow_hash: u32) {
        let host = HostId(self.layout.topology.link(last).to.0);
        let ((gateway, _), known) = (self.layout.topology.gateway(host), self.gateways.len() as u32);
        let (gateway_index, end) = (*self.gateways.entry(gateway).or_insert(known), Target::new(Role::End, end));
        let goal = Goal { gateway, gateway_index, last_port: self.layout.site(last), host, flow_hash, end };
        self.table.paths.set_goal(first_hop, goal);
    }

    /// No packet may be left on `path`.
    pub fn remove_path(&mut self, path: Path) {
        let paths = &self.table.paths;
        for hop in self.hops_with_lanes(path).filter(|&hop| paths.lane(hop) != NONE) {
            self.parts[paths.target(hop).site().part()].store.lanes.remove(paths.lane(hop));
        }
        self.table.remove(path);
    }

    /// The slot of the connection that `packet` belongs to.
    pub fn owner(&self, packet: &Event) -> usize {
        self.table.owner(packet.hop)
    }

    /// The links of `path` on the way out.
    pub fn route(&self, path: Path) -> impl Iterator<Item = LinkId> {
        path.hops_out().map(|hop| self.layout.link(self.table.paths.target(hop).site()))
    }

    /// Sets the class of the data on `path`. ACKs stay in the first.
    pub fn set_class(&mut self, path: Path, class: u8, now: Time) {
        if !self.uses_classes {
            return;
        }
        for hop in self.fixed_hops(path).take_while(|&hop| hop < path.back()) {
            let paths = &self.table.paths;
            let (site, seat) = (paths.target(hop).site(), Seat { class: paths.class(hop), lane: paths.lane(hop) });
            paths.set_class(hop, class);
            let part = self.enter(site.part(), now);
            if let Some(queue) = &mut part.ports[site.index()].queue {
                queue.reclassify(&mut part.store, seat, hop, class);
            }
            // Its packets may have left a class that is paused.
            part.keep_serving(site.index(), now);
        }
    }

    /// A seed from the stream of the first port of `path`.
    pub fn draw_seed(&mut self, path: Path) -> u64 {
        let site = self.first_port(path);
        self.parts[site.part()].ports[site.index()].noise.draw()
    }

    /// The sender's lane, if the first port of `path` holds senders back. Otherwise it drops what does not fit.
    pub fn holding_lane(&self, path: Path) -> Option<u32> {
        self.port(self.first_port(path)).limit.is_none().then(|| self.table.paths.lane(path.out()))
    }

    /// Whether the first port of `path` can be paused. Its headroom leaves no room for jitter.
    pub fn is_lossless(&self, path: Path) -> bool {
        self.parts[0].is_managed() && self.port(self.layout.opposite(self.first_port(path))).pauses_neighbour
    }

    /// What all the links into `host` can carry now.
    pub fn intake(&self, host: NodeId) -> Rate {
        let sites = self.layout.topology.links_from(host).iter().map(|link| self.layout.site(link.reverse()));
        let working = sites.filter(|&site| !self.wire(site).is_down());
        Rate::from_bits_per_sec(working.map(|site| self.port(site).rate().bits_per_sec()).sum())
    }

    /// The longest that a link on the way out takes over `size`.
    pub fn slowest_time(&self, path: Path, size: Bytes) -> Time {
        let wires = path.hops_out().map(|hop| self.wire(self.table.paths.target(hop).site()));
        wires.map(|wire| wire.time_for(size)).max().unwrap_or_default()
    }

    /// How long a packet of `size` would take out and back, if every queue stayed as it is now.
    pub fn round_trip(&self, path: Path, size: Bytes, now: Time) -> Time {
        let crossing = |site: Site| {
            let wire = self.wire(site);
            // Looking at the port is the costly part, and an idle wire has no queue.
            let queue = if wire.idle_at > now { self.port(site).queue.as_ref() } else { None };
            let ahead = queue.filter(|queue| !queue.is_fair() && !self.uses_classes).map_or(Bytes::ZERO, Queue::bytes);
            (wire.idle_at - now) + wire.time_for(ahead + size) + wire.delay
        };
        self.table.paths.ports(path).map(crossing).sum()
    }

    pub fn carried(&self, link: LinkId, now: Time) -> Bytes {
        self.wire(self.layout.site(link)).carried(now)
    }

    /// What waits at `link`, without the packet on the wire, which is taken for a full one.
    pub fn backlog(&self, link: LinkId, now: Time) -> Bytes {
        let site = self.layout.site(link);
        let (wire, full) = (self.wire(site), self.parts[0].full_packet.count());
        let given = Bytes::new(wire.bytes_in(wire.idle_at - now).count().saturating_sub(1) / full * full);
        given + self.port(site).queued()
    }

    /// Shows every packet that is on a link or in a queue to `visit`.
    pub fn for_each_packet(&self, mut visit: impl FnMut(&Event)) {
        for part in &self.parts {
            part.for_each_packet(&mut visit);
            part.outbox.events().filter(|event| event.kind.is_arrival()).for_each(&mut visit);
        }
    }

    /// The mean queue is exact only once the waits have been closed.
    pub fn report(&self, link: LinkId, now: Time) -> LinkReport {
        let site = self.layout.site(link);
        let (wire, port) = (self.wire(site), self.port(site));
        LinkReport {
            bytes: wire.carried(now),
            drops: port.drops,
            marks: port.marks,
            mean_queue_bytes: wire.waiting / now.picos().max(1) as f64,
            max_queue: port.longest_queue(wire),
            paused: self.parts[site.part()].paused_time(site.index(), now),
        }
    }

    /// Each link's report, and the counts that ports keep.
    pub fn finish(mut self, now: Time) -> (Vec<LinkReport>, PacketCounts) {
        self.close_waits(now);
        let links = Vec::from_iter(self.layout.topology.link_ids().map(|link| self.report(link, now)));
        let counts = PacketCounts {
            drops: links.iter().map(|link| link.drops).sum(),
            marks: links.iter().map(|link| link.marks).sum(),
            pauses: self.parts.iter().flat_map(|part| &part.pauses).map(|pauses| pauses.count).sum(),
            trims: self.parts.iter().map(|part| part.trims).sum(),
            ..PacketCounts::default()
        };
        (links, counts)
    }
}

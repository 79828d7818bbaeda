//! Ports that choose each packet as the wire falls idle. Shared buffers, pauses, RED and RoCE need them, and a run with
//! any of those has no others.

use super::Network;
use super::egress::{Egress, mark};
use super::pool::Pool;
use crate::fabric::packet::event::{Event, Kind};
use crate::model::{Bytes, LinkId, Time};
use crate::topology::Red;
use crate::transport::Hop;

/// What a managed port has beyond an ordinary one.
#[derive(Clone, Copy, Default)]
pub struct Managed {
    pub red: Option<Red>,
    pub is_at_host: bool,
    /// One bit for each class that the far end has paused.
    paused: u8,
    paused_since: Time,
    paused_before: Time,
    /// When the latest pause or resume that it sent arrives.
    last_frame: Time,
    /// How many times the far end has paused it.
    pub pauses: u64,
}

impl Managed {
    pub fn new(red: Option<Red>, is_at_host: bool) -> Self {
        Self { red, is_at_host, ..Self::default() }
    }

    /// For how long some class has been paused.
    pub fn paused_time(&self, now: Time) -> Time {
        self.paused_before + if self.paused == 0 { Time::ZERO } else { now - self.paused_since }
    }
}

impl Network {
    pub(super) fn admit_managed(&mut self, mut packet: Event) {
        let (link, now) = (packet.target as usize, packet.at);
        let (class, Managed { paused, is_at_host, .. }) = (self.flows[packet.hop as usize].class, self.managed[link]);
        let Egress { wire, port, buffer, flows, .. } = self.egress(link);
        let (Some(queue), flow, false) = (&mut port.queue, &mut flows[packet.hop as usize], wire.is_down()) else {
            return port.drops += 1;
        };
        let wait = wire.idle_at - now;
        if wait == Time::ZERO && queue.is_empty() && paused >> class & 1 == 0 {
            return self.depart(link, packet, now);
        }
        if is_at_host && packet.kind == Kind::RoceAck {
            queue.push_ahead(buffer, flow, packet);
            return self.egress(link).keep_serving(now);
        }
        let (size, length) = (u64::from(packet.size), queue.class_bytes(flow).count());
        if let Some((pool, ports)) = self.pool_of(link, &packet) {
            if !pool.admit(ports, class, size, length + size) {
                return self.egress(link).port.drops += 1;
            }
            self.tell_upstream(link, &packet, class, now);
        }
        // The link is known while it waits. Its flow may change class meanwhile, and its account does not.
        packet.target = class.into();
        self.egress(link).enqueue(packet, wait);
    }

    /// The pool that holds `packet` while it waits for `link`, with the ports that it came in by and will leave by.
    fn pool_of(&mut self, link: usize, packet: &Event) -> Option<(&mut Pool, [usize; 2])> {
        let (node, egress) = self.sites[link];
        let pool = self.nodes[node as usize].pool.as_deref_mut()?;
        Some((pool, [self.sites[self.paths.link_before(packet.hop) ^ 1].1 as usize, egress as usize]))
    }

    /// Pauses or resumes the link that `packet` came by, if its account calls for that.
    fn tell_upstream(&mut self, link: usize, packet: &Event, class: u8, now: Time) {
        let decision =
            self.pool_of(link, packet).and_then(|(pool, [ingress, _])| pool.decide_pause(ingress, class, now));
        let Some(pauses) = decision else { return };
        let upstream = self.paths.link_before(packet.hop);
        // The events of a tick are not in order of time, and a frame must not overtake the one before it.
        let last_frame = &mut self.managed[upstream ^ 1].last_frame;
        *last_frame = (now + self.wires[upstream ^ 1].delay).max(*last_frame);
        let (at, kind) = (*last_frame, if pauses { Kind::Pause } else { Kind::Resume });
        let frame = Event { at, kind, target: u32::MAX, seq: upstream as u32, flags: class, ..Event::default() };
        self.calendar.schedule(frame);
        self.watch_for_deadlock(now);
    }

    /// Takes a `Pause` or a `Resume`.
    pub fn on_pause_frame(&mut self, frame: &Event) {
        let (link, pauses) = (frame.seq as usize, frame.kind == Kind::Pause);
        let port = &mut self.managed[link];
        (port.paused_before, port.paused_since) = (port.paused_time(frame.at), frame.at);
        port.paused = port.paused & !(1 << frame.flags) | u8::from(pauses) << frame.flags;
        port.pauses += u64::from(pauses);
        self.egress(link).keep_serving(frame.at);
    }

    /// Takes the next packet that is not paused off the queue of `link`, and off its account.
    fn dequeue(&mut self, link: usize, paused: u8, now: Time) -> Option<Event> {
        let Egress { port, buffer, flows, .. } = self.egress(link);
        let packet = port.queue.as_mut()?.pop_unpaused(paused, buffer, flows)?;
        if let Some((pool, [ingress, _])) = self.pool_of(link, &packet) {
            pool.release(ingress, packet.target as u8, packet.size.into());
            self.tell_upstream(link, &packet, packet.target as u8, now);
        }
        Some(packet)
    }

    /// As [`Egress::serve`].
    #[inline(never)]
    pub(super) fn serve_managed(&mut self, link: usize, now: Time) -> Option<u32> {
        self.egress(link).port.is_serving = false;
        let packet = self.dequeue(link, self.managed[link].paused, now)?;
        self.depart(link, packet, now);
        let mut egress = self.egress(link);
        egress.keep_serving(now);
        (egress.port.limit.is_none() && !matches!(packet.kind, Kind::Ack | Kind::SynAck | Kind::RoceAck))
            .then_some(packet.hop)
    }

    /// Empties the queue of `link`, and returns how many packets it held.
    pub(super) fn flush(&mut self, link: usize, now: Time) -> u64 {
        let mut count = 0;
        while let Some(packet) = self.dequeue(link, 0, now) {
            self.wires[link].count_wait(now - packet.at, packet.size);
            count += 1;
        }
        count
    }

    fn depart(&mut self, link: usize, mut packet: Event, now: Time) {
        let Managed { red, is_at_host, .. } = self.managed[link];
        let mut egress = self.egress(link);
        let behind = egress
            .port
            .queue
            .as_mut()
            .map_or(Bytes::ZERO, |queue| queue.class_bytes(&egress.flows[packet.hop as usize]));
        if red.is_some_and(|red| egress.port.noise.happens(red.chance(behind))) {
            mark(&mut packet, &mut egress.port.marks);
        }
        // A pause leaves the wire idle while packets wait.
        egress.wire.idle_at = egress.wire.idle_at.max(now);
        let (sent, rate) = (Bytes::new(egress.wire.bytes), egress.port.rate());
        match packet.kind {
            Kind::RoceData | Kind::RoceAck => egress.put_on_wire(packet, None),
            _ => egress.transmit(packet),
        }
        if packet.kind == Kind::RoceData {
            let header = self.headers.get_mut(packet.options);
            if is_at_host {
                header.sent_at = now;
            } else if header.collects_telemetry {
                header.hops.push(Hop { link: LinkId::new(link), at: now, sent, queue: behind, rate });
            }
        }
    }
}

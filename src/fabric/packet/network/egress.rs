//! All that can befall a packet at a port, other than just being sent: queues, marks, drops and a link's faults.

use super::Network;
use super::buffer::NONE;
use super::offload::Offload;
use super::port::{Faults, Port};
use super::queue::Seat;
use crate::fabric::packet::event::{Event, Kind};
use crate::fabric::packet::target::{Role, Target};
use crate::model::{Bytes, Time};

/// A packet that is reordered takes the link's delay twice, and the time of this many full packets.
pub const OVERTAKERS: u64 = 3;

impl Network {
    /// Takes data from a sender at this host. A port that holds senders back keeps a burst whole until its turn, unless
    /// it is managed: a pause can come between any two segments.
    #[inline(never)]
    pub(super) fn admit_burst(&mut self, index: usize, position: usize) {
        let mut burst = *self.calendar.event(position);
        let (offload, splits) = (Offload::of(&burst), self.ports[index].limit.is_some() || self.is_managed());
        loop {
            let first = if splits { offload.split_first(&mut burst) } else { None };
            self.admit_any(index, first.unwrap_or(burst));
            if first.is_none() {
                return;
            }
        }
    }

    /// Takes the packet at `position` in the calendar, which its link cannot just send.
    #[inline(never)]
    pub(super) fn admit(&mut self, index: usize, position: usize) {
        self.admit_any(index, *self.calendar.event(position));
    }

    #[inline(always)]
    fn admit_any(&mut self, index: usize, mut packet: Event) {
        if self.is_managed() {
            return self.admit_managed(index, packet);
        }
        let (wire, port) = (&self.wires[index], &mut self.ports[index]);
        let wait = wire.idle_at - packet.at;
        if wire.is_down() || (port.queue.is_none() && !port.passes_in_order(wire, &mut packet, self.full_packet)) {
            port.drops += 1;
        } else if port.holds(&packet, wait) {
            let seat = self.seat(index, &packet);
            self.enqueue(index, packet, seat, wait);
        } else {
            self.transmit(index, packet);
        }
    }

    #[inline(always)]
    pub(super) fn seat(&mut self, index: usize, packet: &Event) -> Seat {
        let class = self.paths.class(packet.hop);
        let lane = match self.ports[index].has_lanes {
            false => NONE,
            true if packet.target.is(Role::Ingress) => self.store.lanes.passing(packet.hop, index, class),
            true => self.paths.lane(packet.hop),
        };
        Seat { class, lane }
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, index: usize, mut packet: Event, seat: Seat, wait: Time) {
        let port = &mut self.ports[index];
        // What the wire has been given still takes room, but for the packet that is leaving, and NDP's headers.
        let given = if self.managed.is_empty() { port.bytes_in(wait) - self.full_packet } else { Bytes::ZERO };
        let Some(queue) = &mut port.queue else { return };
        let found = given + queue.class_bytes(seat.class);
        let overflows = port.limit.is_some_and(|limit| found + Bytes::new(packet.size.into()) > limit);
        if overflows && !queue.is_fair() {
            return self.overflow(index, packet, seat.class);
        }
        if port.ecn_threshold.is_some_and(|length| found > length) {
            port.marks += packet.mark();
        }
        queue.push(&mut self.store, seat, packet);
        if overflows {
            self.make_room(index, seat.class, given, packet.at);
        } else {
            port.max_queue = port.max_queue.max(given + queue.bytes());
        }
        self.keep_serving(index, packet.at);
    }

    #[cold]
    fn make_room(&mut self, index: usize, class: u8, given: Bytes, now: Time) {
        while let Port { queue: Some(queue), limit: Some(limit), .. } = &mut self.ports[index]
            && given + queue.class_bytes(class) > *limit
            && let Some(victim) = queue.evict(&mut self.store, class)
        {
            self.wires[index].count_wait(now - victim.at, victim.size);
            self.refuse(index, Event { at: now, ..victim });
        }
    }

    #[inline(always)]
    pub(super) fn keep_serving(&mut self, index: usize, now: Time) {
        let (wire, port) = (&mut self.wires[index], &mut self.ports[index]);
        port.instruct(wire);
        if !port.is_serving && port.queued() > Bytes::ZERO {
            port.is_serving = true;
            let (at, target) = (wire.idle_at.max(now), Target::local(Role::Port, index));
            self.calendar.schedule(Event { at, target, kind: Kind::PortFree, ..Event::default() });
        }
    }

    /// Sends the next packets of a port's queue. Returns a sender that was held back, and has room again.
    #[inline(always)]
    pub fn on_port_free(&mut self, index: usize, now: Time) -> Option<usize> {
        if self.is_managed() {
            return self.serve_managed(index, now);
        }
        let mut released = None;
        while let Some((packet, lane)) = self.ports[index].queue.as_mut()?.pop(&mut self.store) {
            self.transmit(index, packet);
            released = self.held_back_in(lane);
            if released.is_some() || self.wires[index].idle_at - now >= self.ports[index].ring {
                break;
            }
        }
        self.ports[index].is_serving = false;
        self.keep_serving(index, now);
        released
    }

    #[inline(always)]
    pub(super) fn held_back_in(&mut self, lane: u32) -> Option<usize> {
        let sender = self.store.lanes.get_mut(lane)?.held_back;
        (sender != NONE).then_some(sender as usize)
    }

    #[inline(always)]
    pub(super) fn transmit(&mut self, index: usize, mut packet: Event) {
        if packet.options == 0 || !matches!(packet.kind, Kind::Data | Kind::Datagram) {
            return self.put_on_wire(index, packet, None);
        }
        let offload = Offload::of(&packet);
        packet.options = 0;
        loop {
            let first = offload.split_first(&mut packet);
            self.put_on_wire(index, first.unwrap_or(packet), Some(offload.jitter));
            if first.is_none() {
                return;
            }
        }
    }

    #[inline(always)]
    fn put_on_wire(&mut self, index: usize, packet: Event, jitter: Option<Time>) {
        let (wire, port) = (&mut self.wires[index], &mut self.ports[index]);
        let mut at = wire.send_after(packet.at, wire.idle_at - packet.at, packet.size);
        if port.faults.is_some() {
            let Some(arrival) = self.suffer(index, at, jitter) else { return self.ports[index].drops += 1 };
            at = arrival;
        } else if let Some(jitter) = jitter {
            at = port.make_late(at, jitter);
        }
        self.carry(index, packet, at);
    }

    /// When a packet that is due `at` really arrives. One that is lost has still taken its time on the wire.
    #[inline(never)]
    fn suffer(&mut self, index: usize, mut at: Time, host_jitter: Option<Time>) -> Option<Time> {
        let (wire, port) = (&self.wires[index], &mut self.ports[index]);
        let Faults { loss, reorder, jitter } = port.faults.as_deref().copied().unwrap_or_default();
        if let Some(most) = host_jitter {
            at += port.noise.up_to(most);
        }
        if port.noise.happens(loss) {
            return None;
        }
        // The order is restored once, after both delays, or each packet's would add to the next one's.
        if jitter > Time::ZERO {
            at = port.make_late(at, jitter);
        } else if host_jitter.is_some() {
            at = port.keep_order(at);
        }
        if port.noise.happens(reorder) {
            at += wire.delay + wire.time_for(Bytes::new(OVERTAKERS * self.full_packet.count()));
        }
        Some(at)
    }
}

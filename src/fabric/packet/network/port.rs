//! All that can befall a packet at a port, other than just being sent: queues, marks, drops and random loss.

use rand::RngExt;

use super::Network;
use super::lockout::{Fit, Lockout};
use super::queues::Queue;
use super::wire::Wire;
use crate::fabric::packet::event::{Event, Kind, connection_target, flag};
use crate::model::{Bytes, Time};
use crate::topology::{self, Link};

/// The part of a port that plain packets never touch.
pub struct Port {
    pub buffer: Option<Bytes>,
    ecn_threshold: Option<Bytes>,
    loss: f64,
    lockout: Lockout,
    /// `None` in a plain FIFO port.
    pub queue: Option<Queue>,
    /// Whether a `LinkFree` event is pending.
    pub serving: bool,
    pub drops: u64,
    pub marks: u64,
    pub max_queue: Bytes,
}

impl Port {
    pub fn new(link: &Link, uses_classes: bool, full_packet: Bytes) -> Self {
        let quantum = (link.port.queue == topology::Queue::Fair).then_some(full_packet.count() as u32);
        Self {
            buffer: link.port.buffer,
            ecn_threshold: link.port.ecn_threshold,
            loss: link.loss,
            lockout: Lockout::default(),
            queue: (uses_classes || quantum.is_some()).then(|| Queue::new(quantum)),
            serving: false,
            drops: 0,
            marks: 0,
            max_queue: Bytes::ZERO,
        }
    }

    /// How many bytes' time ahead this port usually schedules its packets, at most.
    pub fn reach(&self, full_packet: Bytes) -> Bytes {
        const HELD_BACK_PACKETS: u64 = 64;
        let held_back = Bytes::new(HELD_BACK_PACKETS * full_packet.count());
        self.buffer.filter(|_| self.queue.is_none()).unwrap_or(held_back) + full_packet + full_packet
    }

    /// Tells `wire` which packets need not trouble this port: those that find no more than its buffer and threshold.
    pub fn instruct(&self, wire: Wire, full_packet: Bytes) -> Wire {
        let lengths = self.buffer.into_iter().chain(self.ecn_threshold.map(|length| length + full_packet));
        let longest = lengths.min().map_or(Time::NEVER, |length| wire.time_for(length));
        let is_plain = self.queue.is_none() && self.loss == 0.0 && !self.lockout.is_suspected();
        wire.with_plain_waits(is_plain.then_some(longest))
    }

    /// A plain port's is the most that a packet found ahead of it.
    pub fn longest_queue(&self, wire: &Wire) -> Bytes {
        let found = if self.queue.is_none() { wire.bytes_in(wire.longest_wait) } else { Bytes::ZERO };
        self.max_queue.max(self.buffer.map_or(found, |buffer| found.min(buffer)))
    }

    #[inline(always)]
    fn mark(&mut self, packet: &mut Event) {
        if packet.has(flag::MARKABLE) {
            packet.flags |= flag::MARKED;
            self.marks += 1;
        }
    }
}

impl Network {
    /// Takes the packet at `position` in the calendar, which its link cannot just send.
    #[inline(never)]
    pub(super) fn admit(&mut self, position: usize) {
        let packet = *self.calendar.event(position);
        let link = packet.target as usize;
        let wire = &self.wires[link];
        match &self.ports[link].queue {
            _ if wire.is_down() => self.discard(link, packet.hop),
            None => self.admit_in_order(link, packet),
            Some(queue) if queue.is_empty() && wire.idle_at <= packet.at => self.transmit(link, packet),
            Some(_) => self.enqueue(link, packet),
        }
    }

    /// A plain port knows only the time until it falls idle. That includes the rest of the packet on the wire, which
    /// takes no room in the buffer, so one full packet is allowed for.
    #[inline(always)]
    fn admit_in_order(&mut self, link: usize, mut packet: Event) {
        let (wire, port) = (&mut self.wires[link], &mut self.ports[link]);
        let wait = wire.idle_at - packet.at;
        let (size, was_suspected) = (Bytes::new(packet.size.into()), port.lockout.is_suspected());
        let fit = match port.buffer {
            Some(buffer) if wait > wire.time_for(buffer + self.full_packet - size) => Fit::Not,
            Some(buffer) if wait > wire.time_for(buffer - size) => Fit::Just,
            _ => Fit::Easily,
        };
        let is_dropped = port.lockout.drops(packet, fit);
        if port.lockout.is_suspected() != was_suspected {
            *wire = port.instruct(*wire, self.full_packet);
        }
        if is_dropped {
            return self.discard(link, packet.hop);
        }
        if port.ecn_threshold.is_some_and(|length| wait > wire.time_for(length + self.full_packet)) {
            port.mark(&mut packet);
        }
        self.transmit(link, packet);
    }

    #[inline(always)]
    fn enqueue(&mut self, link: usize, mut packet: Event) {
        let port = &mut self.ports[link];
        let Some(queue) = &mut port.queue else { return };
        let (found, fair) = (queue.class_bytes(&self.store, packet.hop), queue.is_fair());
        let length = found + Bytes::new(packet.size.into());
        let fit = match port.buffer {
            Some(buffer) if length > buffer => Fit::Not,
            Some(buffer) if length + self.full_packet > buffer => Fit::Just,
            _ => Fit::Easily,
        };
        if !fair && port.lockout.drops(packet, fit) {
            return self.discard(link, packet.hop);
        }
        if port.ecn_threshold.is_some_and(|length| found > length) {
            port.mark(&mut packet);
        }
        if let Some(queue) = &mut port.queue {
            queue.push(&mut self.store, packet);
        }
        if fit == Fit::Not {
            self.make_room(link, packet.hop, packet.at);
        }
        let port = &mut self.ports[link];
        port.max_queue = port.max_queue.max(port.queue.as_ref().map_or(Bytes::ZERO, Queue::bytes));
        self.keep_serving(link, packet.at);
    }

    #[cold]
    fn make_room(&mut self, link: usize, hop: u32, now: Time) {
        while let Port { queue: Some(queue), buffer: Some(buffer), .. } = &mut self.ports[link]
            && queue.class_bytes(&self.store, hop) > *buffer
            && let Some(victim) = queue.evict(&mut self.store, hop)
        {
            self.wires[link].count_wait(now - victim.at, victim.size);
            self.discard(link, victim.hop);
        }
    }

    #[inline(always)]
    fn keep_serving(&mut self, link: usize, now: Time) {
        let port = &mut self.ports[link];
        if !port.serving && port.queue.as_ref().is_some_and(|queue| !queue.is_empty()) {
            port.serving = true;
            let at = self.wires[link].idle_at.max(now);
            let free = Event { at, target: u32::MAX, seq: link as u32, kind: Kind::LinkFree, ..Event::default() };
            self.calendar.schedule(free);
        }
    }

    /// Sends the next packet of a link's queue. Returns its connection if this port holds senders back.
    #[inline(always)]
    pub fn on_link_free(&mut self, event: Event) -> Option<usize> {
        let link = event.seq as usize;
        let port = &mut self.ports[link];
        port.serving = false;
        let packet = port.queue.as_mut()?.pop(&mut self.store)?;
        let holds_back = port.buffer.is_none() && !matches!(packet.kind, Kind::Ack | Kind::SynAck);
        self.transmit(link, packet);
        self.keep_serving(link, event.at);
        holds_back.then(|| self.paths.owner(packet.hop))
    }

    /// A packet that is lost at random still takes its time on the wire.
    #[inline(always)]
    fn transmit(&mut self, link: usize, packet: Event) {
        let wire = &mut self.wires[link];
        let arrival = wire.send_after(packet.at, wire.idle_at - packet.at, packet.size);
        let loss = self.ports[link].loss;
        if loss > 0.0 && self.losses.random::<f64>() < loss {
            self.discard(link, packet.hop);
        } else {
            self.propagate(packet, arrival);
        }
    }

    #[cold]
    pub(super) fn discard(&mut self, link: usize, hop: u32) {
        self.ports[link].drops += 1;
        let (at, target) = (self.calendar.tick_start(), connection_target(self.paths.owner(hop)));
        self.calendar.schedule(Event { at, target, kind: Kind::Dropped, ..Event::default() });
    }
}

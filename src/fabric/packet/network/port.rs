//! All that can befall a packet at a port, other than just being sent: queues, marks, drops and random loss.

use rand::RngExt;

use super::Network;
use super::queues::Queue;
use super::wire::LONGEST_WAIT;
use crate::fabric::packet::event::{Event, Kind, flag};
use crate::model::{Bytes, Time};
use crate::topology::{self, Link};

/// The part of a port that plain packets never touch.
pub struct Port {
    pub buffer: Option<Bytes>,
    ecn_threshold: Option<Bytes>,
    loss: f64,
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

    fn mark(&mut self, packet: &mut Event) {
        if packet.has(flag::MARKABLE) {
            packet.flags |= flag::MARKED;
            self.marks += 1;
        }
    }
}

impl Network {
    /// Takes a packet that its link cannot just send.
    #[inline(never)]
    pub(super) fn admit(&mut self, packet: Event) {
        let link = packet.target as usize;
        let wire = &self.wires[link];
        match &self.ports[link].queue {
            _ if wire.is_down() => self.discard(link, packet),
            None => self.admit_in_order(link, packet),
            Some(queue) if queue.is_empty() && wire.idle_at <= packet.at => self.transmit(link, packet),
            Some(_) => self.enqueue(link, packet),
        }
    }

    /// A plain port knows only the time until it falls idle. That includes the rest of the packet on the wire, which
    /// takes no room in the buffer, so one full packet is allowed for.
    fn admit_in_order(&mut self, link: usize, mut packet: Event) {
        let (wire, port) = (&mut self.wires[link], &mut self.ports[link]);
        let wait = wire.idle_at - packet.at;
        let room = port.buffer.map(|buffer| buffer + self.full_packet - Bytes::new(packet.size.into()));
        if room.is_some_and(|room| wait > wire.time_for(room)) {
            return self.discard(link, packet);
        }
        let mark_above = port.ecn_threshold.map_or(Time::NEVER, |length| wire.time_for(length + self.full_packet));
        if wait > mark_above {
            port.mark(&mut packet);
        }
        let mut record = wire.time_for(port.max_queue);
        if wait > record && port.buffer != Some(port.max_queue) {
            port.max_queue = wire.bytes_in(wait).min(port.buffer.unwrap_or(Bytes::new(u64::MAX)));
            record = wire.time_for(port.max_queue);
        }
        if port.loss == 0.0 {
            wire.plain_below = record.min(mark_above).min(LONGEST_WAIT) + Time::from_picos(1);
        }
        self.transmit(link, packet);
    }

    fn enqueue(&mut self, link: usize, mut packet: Event) {
        let port = &mut self.ports[link];
        let Some(queue) = &mut port.queue else { return };
        let (found, fair) = (queue.class_bytes(&self.store, packet.hop), queue.is_fair());
        let overflows = port.buffer.is_some_and(|buffer| found + Bytes::new(packet.size.into()) > buffer);
        if overflows && !fair {
            return self.discard(link, packet);
        }
        if port.ecn_threshold.is_some_and(|length| found > length) {
            port.mark(&mut packet);
        }
        if let Some(queue) = &mut port.queue {
            queue.push(&mut self.store, packet);
        }
        if overflows {
            self.make_room(link, packet);
        }
        let port = &mut self.ports[link];
        port.max_queue = port.max_queue.max(port.queue.as_ref().map_or(Bytes::ZERO, Queue::bytes));
        self.keep_serving(link, packet.at);
    }

    #[cold]
    fn make_room(&mut self, link: usize, newcomer: Event) {
        while let Port { queue: Some(queue), buffer: Some(buffer), .. } = &mut self.ports[link]
            && queue.class_bytes(&self.store, newcomer.hop) > *buffer
            && let Some(victim) = queue.evict(&mut self.store, newcomer.hop)
        {
            self.wires[link].count_wait(newcomer.at - victim.at, victim.size);
            self.discard(link, victim);
        }
    }

    #[inline]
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
    #[inline]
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
            self.discard(link, packet);
        } else {
            self.propagate(packet, arrival);
        }
    }

    #[cold]
    pub(super) fn discard(&mut self, link: usize, packet: Event) {
        self.ports[link].drops += 1;
        self.bereaved.push(self.paths.owner(packet.hop));
    }
}

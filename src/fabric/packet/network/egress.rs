//! All that can befall a packet at a port, other than just being sent: queues, marks, drops and a link's faults.

use super::node::{Faults, Port};
use super::offload::Offload;
use super::paths::Paths;
use super::queue::{Buffer, FlowQueue};
use super::wire::Wire;
use crate::fabric::packet::calendar::Calendar;
use crate::fabric::packet::event::{Event, Kind, flag};
use crate::model::{Bytes, Time};

/// A packet that is reordered takes the link's delay twice, and the time of this many full packets.
pub const OVERTAKERS: u64 = 3;

/// One port at work, with what it may touch of its node.
pub struct Egress<'a> {
    pub link: usize,
    pub wire: &'a mut Wire,
    pub port: &'a mut Port,
    pub buffer: &'a mut Buffer,
    pub flows: &'a mut [FlowQueue],
    pub paths: &'a Paths,
    pub calendar: &'a mut Calendar,
    pub full_packet: Bytes,
}

impl Egress<'_> {
    /// Takes data from a sender at this host. A port that holds senders back keeps a burst whole until its turn.
    #[inline(always)]
    pub fn admit_burst(&mut self, mut burst: Event) {
        let offload = Offload::of(&burst);
        loop {
            let first = if self.port.limit.is_some() { offload.split_first(&mut burst) } else { None };
            self.admit(first.unwrap_or(burst));
            if first.is_none() {
                return;
            }
        }
    }

    #[inline(always)]
    pub fn admit(&mut self, mut packet: Event) {
        let wait = self.wire.idle_at - packet.at;
        if self.wire.is_down() || (self.port.queue.is_none() && !self.passes_in_order(&mut packet, wait)) {
            self.port.drops += 1;
        } else if self.port.holds(&packet, wait) {
            self.enqueue(packet, wait);
        } else {
            self.transmit(packet);
        }
    }

    /// A plain port knows only the time until it falls idle. That includes the rest of the packet on the wire, which
    /// takes no room in the buffer, so one full packet is allowed for.
    #[inline(always)]
    fn passes_in_order(&mut self, packet: &mut Event, wait: Time) -> bool {
        if self.wire.is_plain(packet, wait) {
            return true;
        }
        let exceeds = |length: Bytes| wait > self.wire.time_for(length);
        if self.port.limit.is_some_and(|limit| exceeds(limit + self.full_packet - Bytes::new(packet.size.into()))) {
            return false;
        }
        if self.port.ecn_threshold.is_some_and(|length| exceeds(length + self.full_packet)) {
            mark(packet, &mut self.port.marks);
        }
        true
    }

    #[inline(always)]
    pub fn enqueue(&mut self, mut packet: Event, wait: Time) {
        let (port, flow) = (&mut *self.port, &mut self.flows[packet.hop as usize]);
        let Some(queue) = &mut port.queue else { return };
        // What the wire has been given still takes room, but for the packet that is leaving.
        let given = Bytes::new((wait.picos() as i64 as f64 * port.bytes_per_pico) as i64 as u64) - self.full_packet;
        let found = given + queue.class_bytes(flow);
        let overflows = port.limit.is_some_and(|limit| found + Bytes::new(packet.size.into()) > limit);
        if overflows && !queue.is_fair() {
            return port.drops += 1;
        }
        if port.ecn_threshold.is_some_and(|length| found > length) {
            mark(&mut packet, &mut port.marks);
        }
        queue.push(self.buffer, flow, packet);
        if overflows {
            self.make_room(packet.hop, given, packet.at);
        } else {
            port.max_queue = port.max_queue.max(given + queue.bytes());
        }
        self.keep_serving(packet.at);
    }

    #[cold]
    fn make_room(&mut self, hop: u32, given: Bytes, now: Time) {
        while let Port { queue: Some(queue), limit: Some(limit), .. } = self.port
            && given + queue.class_bytes(&self.flows[hop as usize]) > *limit
            && let Some(victim) = queue.evict(self.buffer, self.flows, hop)
        {
            self.wire.count_wait(now - victim.at, victim.size);
            self.port.drops += 1;
        }
    }

    #[inline(always)]
    pub fn keep_serving(&mut self, now: Time) {
        self.port.instruct(self.wire);
        if !self.port.is_serving && self.port.queue.as_ref().is_some_and(|queue| !queue.is_empty()) {
            self.port.is_serving = true;
            let (at, seq) = (self.wire.idle_at.max(now), self.link as u32);
            self.calendar.schedule(Event { at, target: u32::MAX, seq, kind: Kind::PortFree, ..Event::default() });
        }
    }

    /// Sends the next packets of the queue. Returns the hop of a sender that was held back, and has room again.
    #[inline(always)]
    pub fn serve(&mut self, now: Time) -> Option<u32> {
        let mut released = None;
        while let Some(packet) = self.port.queue.as_mut()?.pop(self.buffer, self.flows) {
            self.transmit(packet);
            if self.port.limit.is_none() && !matches!(packet.kind, Kind::Ack | Kind::SynAck) {
                released = Some(packet.hop);
            }
            if released.is_some() || self.wire.idle_at - now >= self.port.ring {
                break;
            }
        }
        self.port.is_serving = false;
        self.keep_serving(now);
        released
    }

    #[inline(always)]
    pub fn transmit(&mut self, mut packet: Event) {
        if packet.options == 0 || packet.kind == Kind::Ack {
            return self.put_on_wire(packet, None);
        }
        let offload = Offload::of(&packet);
        packet.options = 0;
        loop {
            let first = offload.split_first(&mut packet);
            self.put_on_wire(first.unwrap_or(packet), Some(offload.jitter));
            if first.is_none() {
                return;
            }
        }
    }

    #[inline(always)]
    pub fn put_on_wire(&mut self, packet: Event, jitter: Option<Time>) {
        let mut at = self.wire.send_after(packet.at, self.wire.idle_at - packet.at, packet.size);
        if let Some(faults) = self.port.faults {
            let Some(arrival) = self.suffer(faults, at, jitter) else { return self.port.drops += 1 };
            at = arrival;
        } else if let Some(jitter) = jitter {
            at = self.port.make_late(at, jitter);
        }
        let hop = packet.hop + 1;
        self.calendar.schedule(Event { at, hop, target: self.paths.target(hop), ..packet });
    }

    /// When a packet that is due `at` really arrives. One that is lost has still taken its time on the wire.
    #[inline(never)]
    fn suffer(&mut self, faults: Faults, mut at: Time, host_jitter: Option<Time>) -> Option<Time> {
        if let Some(most) = host_jitter {
            at += self.port.noise.up_to(most);
        }
        if self.port.noise.happens(faults.loss) {
            return None;
        }
        // The order is restored once, after both delays, or each packet's would add to the next one's.
        if faults.jitter > Time::ZERO {
            at = self.port.make_late(at, faults.jitter);
        } else if host_jitter.is_some() {
            at = self.port.keep_order(at);
        }
        if self.port.noise.happens(faults.reorder) {
            at += self.wire.delay + self.wire.time_for(Bytes::new(OVERTAKERS * self.full_packet.count()));
        }
        Some(at)
    }
}

#[inline(always)]
pub fn mark(packet: &mut Event, marks: &mut u64) {
    if packet.has(flag::MARKABLE) {
        packet.flags |= flag::MARKED;
        *marks += 1;
    }
}

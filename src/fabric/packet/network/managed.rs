//! Ports that choose each packet as the wire falls idle. Shared buffers, pauses, RED, RoCE and NDP need them, and a run
//! with any of those has no others.

use super::Network;
use super::buffer::NONE;
use crate::fabric::packet::event::{Event, Kind, flag};
use crate::fabric::packet::roce::Stamp;
use crate::fabric::packet::target::{Role, Site, Target};
use crate::model::{Bytes, Time, Treatment};
use crate::topology::Red;
use crate::transport::Hop;

/// What a managed port has beyond an ordinary one.
#[derive(Clone, Copy, Default)]
pub struct Managed {
    red: Option<Red>,
    /// The position of its node's pool, or `NONE`.
    pub pool: u32,
    pub is_at_host: bool,
}

impl Managed {
    pub fn new(red: Option<Red>, pool: u32, is_at_host: bool) -> Self {
        Self { red, pool, is_at_host }
    }
}

/// What priority flow control has done at a port.
#[derive(Clone, Copy, Default)]
pub struct Pauses {
    since: Time,
    before: Time,
    /// When the latest pause or resume that it sent arrives.
    last_frame: Time,
    /// How many times the far end has paused it.
    pub count: u64,
}

/// The port that a packet came in by and the class that it came in, which it counts against in a pool. Its flow may
/// change class while it waits, and its account does not. It stands in the packet's `target`, which is known then.
#[derive(Clone, Copy)]
pub struct Account {
    pub ingress: usize,
    pub class: u8,
}

impl Account {
    fn pack(self) -> Target {
        Target((self.ingress * Treatment::CLASSES) as u32 + u32::from(self.class))
    }

    pub fn of(waiting: &Event) -> Self {
        let packed = waiting.target.0 as usize;
        Self { ingress: packed / Treatment::CLASSES, class: (packed % Treatment::CLASSES) as u8 }
    }
}

impl Network {
    #[inline(always)]
    pub(super) fn is_managed(&self) -> bool {
        !self.managed.is_empty()
    }

    #[inline(always)]
    pub(super) fn admit_managed(&mut self, index: usize, mut packet: Event) {
        let (wire, port, now) = (&self.wires[index], &mut self.ports[index], packet.at);
        if wire.is_down() {
            return port.drops += 1;
        }
        if matches!(packet.kind, Kind::NdpHeader | Kind::NdpAnswer) {
            return self.send_ahead(index, packet);
        }
        let (wait, class) = (wire.idle_at - now, self.paths.class(packet.hop));
        if wait == Time::ZERO && port.queued() == Bytes::ZERO && port.paused >> class & 1 == 0 {
            return self.depart(index, packet, now);
        } else if let Some(queue) =
            port.queue.as_mut().filter(|_| packet.kind == Kind::RoceAck && self.managed[index].is_at_host)
        {
            queue.push_ahead(&mut self.store.buffer, packet);
            return self.keep_serving(index, now);
        }
        let seat = self.seat(index, &packet);
        let pool = self.managed[index].pool;
        if pool != NONE {
            let (account, size) = (Account { ingress: self.ingress(&packet).index(), class }, u64::from(packet.size));
            let length = self.ports[index].queue.as_mut().map_or(0, |queue| queue.class_bytes(class).count());
            if !self.pools[pool as usize].admit([account.ingress, index], class, size, length + size) {
                return self.overflow(index, packet, class);
            }
            self.tell_upstream(pool, account, now);
            packet.target = account.pack();
        }
        self.enqueue(index, packet, seat, wait);
    }

    /// Pauses or resumes the link that comes in at `account`, if that is called for.
    #[inline(always)]
    fn tell_upstream(&mut self, pool: u32, account: Account, now: Time) {
        if let Some(pauses) = self.pools[pool as usize].decide_pause(account.ingress, account.class, now) {
            self.send_pause_frame(if pauses { Kind::Pause } else { Kind::Resume }, account, now);
        }
    }

    #[cold]
    fn send_pause_frame(&mut self, kind: Kind, Account { ingress, class }: Account, now: Time) {
        // The events of a tick are not in order of time, and a frame must not overtake the one before it.
        let at = (now + self.wires[ingress].delay).max(self.pauses[ingress].last_frame);
        self.pauses[ingress].last_frame = at;
        let target = Target::new(Role::Port, self.layout.opposite(Site::new(self.part, ingress)));
        self.post(Event { at, kind, target, flags: class, ..Event::default() });
        self.watch_for_deadlock(now);
    }

    /// Takes a `Pause` or a `Resume`.
    pub fn on_pause_frame(&mut self, frame: &Event) {
        let (index, pauses) = (frame.target.index(), frame.kind == Kind::Pause);
        let before = self.paused_time(index, frame.at);
        let (record, port) = (&mut self.pauses[index], &mut self.ports[index]);
        (record.before, record.since) = (before, frame.at);
        record.count += u64::from(pauses);
        port.paused = port.paused & !(1 << frame.flags) | u8::from(pauses) << frame.flags;
        self.keep_serving(index, frame.at);
    }

    /// For how long some class of a port has been paused.
    pub(super) fn paused_time(&self, index: usize, now: Time) -> Time {
        let Pauses { since, before, .. } = self.pauses.get(index).copied().unwrap_or_default();
        before + if self.ports[index].paused == 0 { Time::ZERO } else { now - since }
    }

    /// Takes the next packet that is not paused off a port's queue, and off its account. Returns it with its lane.
    #[inline(always)]
    fn dequeue(&mut self, index: usize, paused: u8, now: Time) -> Option<(Event, u32)> {
        let queue = self.ports[index].queue.as_mut()?;
        if paused & 1 == 0
            && let Some(packet) = queue.pop_ahead(&mut self.store.buffer)
        {
            return Some((packet, NONE));
        }
        let (packet, lane) = queue.pop_unpaused(paused, &mut self.store)?;
        if let Some(&Managed { pool, .. }) = self.managed.get(index).filter(|port| port.pool != NONE) {
            let account = Account::of(&packet);
            self.pools[pool as usize].release(account.ingress, account.class, packet.size.into());
            self.tell_upstream(pool, account, now);
        }
        Some((packet, lane))
    }

    /// As [`Network::on_port_free`].
    #[inline(never)]
    pub(super) fn serve_managed(&mut self, index: usize, now: Time) -> Option<usize> {
        self.ports[index].is_serving = false;
        // NDP's headers and ACKs may have gone ahead since the event was set.
        let now = now.max(self.wires[index].idle_at);
        if self.calendar.is_later(now) {
            self.keep_serving(index, now);
            return None;
        }
        let (packet, lane) = self.dequeue(index, self.ports[index].paused, now)?;
        self.depart(index, packet, now);
        self.keep_serving(index, now);
        self.held_back_in(lane)
    }

    /// Empties a port's queue, and returns how many packets it held.
    pub(super) fn flush(&mut self, index: usize, now: Time) -> u64 {
        let mut count = 0;
        while let Some((packet, _)) = self.dequeue(index, 0, now) {
            self.wires[index].count_wait(now - packet.at, packet.size);
            count += 1;
        }
        count
    }

    #[inline(always)]
    fn depart(&mut self, index: usize, mut packet: Event, now: Time) {
        let (wire, port, managed) = (&mut self.wires[index], &mut self.ports[index], &self.managed[index]);
        let mut behind = Bytes::ZERO;
        if packet.has(flag::MARKABLE) {
            behind = port.queue.as_mut().map_or(behind, |queue| queue.class_bytes(self.paths.class(packet.hop)));
            if managed.red.is_some_and(|red| port.noise.happens(red.chance(behind))) {
                port.marks += packet.mark();
            }
        }
        // A pause leaves the wire idle while packets wait.
        wire.idle_at = wire.idle_at.max(now);
        if packet.kind == Kind::RoceData && managed.is_at_host {
            *self.records.options_of(&mut packet) = Stamp::new(now).0;
        } else if packet.kind == Kind::RoceData && packet.has(flag::TELEMETRY) {
            let link = self.layout.link(Site::new(self.part, index));
            let hop = Hop { link, at: now, sent: Bytes::new(wire.bytes), queue: behind, rate: port.rate() };
            self.records.get_mut(packet.options).hops.push(hop);
        }
        self.transmit(index, packet);
    }
}

//! The queue of a port that chooses what to send next: strict classes, each FIFO or fair.

use std::collections::VecDeque;

use super::buffer::{Buffer, List, NONE};
use super::lanes::Lanes;
use crate::fabric::packet::event::{Event, Kind};
use crate::model::Bytes;

/// What the queues of one part share.
#[derive(Default)]
pub struct Store {
    pub buffer: Buffer,
    pub lanes: Lanes,
}

/// Where a packet waits at a port.
#[derive(Clone, Copy)]
pub struct Seat {
    pub class: u8,
    /// `NONE` if the port need not tell its flow from others.
    pub lane: u32,
}

#[derive(Default)]
struct Class {
    bytes: u64,
    /// The packets of a FIFO port.
    packets: List,
    /// The lanes of a fair port that have packets, in the order of their turns.
    round: VecDeque<u32>,
}

/// What waits at one port. Each class has a limit of its own, as the bands of Linux's `prio` have.
#[derive(Default)]
#[repr(C)]
pub struct Queue {
    bytes: u64,
    /// What a flow may send in one turn of deficit round robin; zero for FIFO.
    quantum: i32,
    acks: u32,
    /// What goes before every class, and is paused with the first.
    ahead: List,
    /// Class 0 is kept inline, since most runs use no other.
    first: Class,
    others: Vec<Class>,
}

impl Queue {
    pub fn new(quantum: Option<i32>) -> Self {
        Self { quantum: quantum.unwrap_or(0), ..Self::default() }
    }

    #[inline(always)]
    pub fn bytes(&self) -> Bytes {
        Bytes::new(self.bytes)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    #[inline(always)]
    pub fn has_acks(&self) -> bool {
        self.acks > 0
    }

    #[inline(always)]
    pub fn is_fair(&self) -> bool {
        self.quantum > 0
    }

    #[inline(always)]
    fn class(&mut self, class: u8) -> &mut Class {
        let Some(index) = usize::from(class).checked_sub(1) else { return &mut self.first };
        if index >= self.others.len() {
            self.add_classes(index + 1);
        }
        &mut self.others[index]
    }

    #[cold]
    fn add_classes(&mut self, others: usize) {
        self.others.resize_with(others, Class::default);
    }

    #[inline(always)]
    pub fn class_bytes(&mut self, class: u8) -> Bytes {
        Bytes::new(self.class(class).bytes)
    }

    #[inline(always)]
    pub fn push(&mut self, Store { buffer, lanes }: &mut Store, seat: Seat, packet: Event) {
        let (size, quantum) = (u64::from(packet.size), self.quantum);
        self.bytes += size;
        self.acks += u32::from(packet.kind == Kind::Ack);
        let class = self.class(seat.class);
        class.bytes += size;
        let Some(lane) = lanes.get_mut(seat.lane) else { return buffer.push(&mut class.packets, packet, NONE) };
        lane.count += 1;
        lane.bytes += size;
        if quantum > 0 && lane.count == 1 {
            lane.deficit = quantum;
            class.round.push_back(seat.lane);
        }
        buffer.push(if quantum > 0 { &mut lane.packets } else { &mut class.packets }, packet, seat.lane);
    }

    /// Takes the packet whose turn it is, with its lane.
    #[inline(always)]
    pub fn pop(&mut self, store: &mut Store) -> Option<(Event, u32)> {
        let class = match self.first.bytes {
            0 => self.others.iter_mut().find(|class| class.bytes > 0)?,
            _ => &mut self.first,
        };
        let taken = class.pop(self.quantum, store)?;
        Some(self.forget(&mut store.lanes, taken))
    }

    /// Only `pop_ahead` finds such a packet.
    #[inline(always)]
    pub fn push_ahead(&mut self, buffer: &mut Buffer, packet: Event) {
        self.bytes += u64::from(packet.size);
        buffer.push(&mut self.ahead, packet, NONE);
    }

    #[inline(always)]
    pub fn pop_ahead(&mut self, buffer: &mut Buffer) -> Option<Event> {
        let (packet, _) = buffer.pop(&mut self.ahead)?;
        self.bytes -= u64::from(packet.size);
        Some(packet)
    }

    /// As `pop`, but passes over the classes that have a bit in `paused`.
    #[inline(always)]
    pub fn pop_unpaused(&mut self, paused: u8, store: &mut Store) -> Option<(Event, u32)> {
        if paused == 0 {
            return self.pop(store);
        }
        let mut classes = std::iter::once(&mut self.first).chain(&mut self.others).enumerate();
        let (_, class) = classes.find(|(rank, class)| class.bytes > 0 && paused >> rank & 1 == 0)?;
        let taken = class.pop(self.quantum, store)?;
        Some(self.forget(&mut store.lanes, taken))
    }

    /// The newest packet of a class in a FIFO port. Its size must stay as it is.
    pub fn last_mut<'a>(&mut self, buffer: &'a mut Buffer, class: u8) -> Option<&'a mut Event> {
        buffer.last_mut(self.class(class).packets)
    }

    /// Takes the oldest packet of the longest flow in `class`, in a fair port. Its sender learns of the loss sooner than
    /// of the newest, and from the packets behind it rather than from a timeout.
    pub fn evict(&mut self, Store { buffer, lanes }: &mut Store, class: u8) -> Option<Event> {
        let class = self.class(class);
        let (position, &longest) = class.round.iter().enumerate().max_by_key(|&(_, &lane)| lanes[lane].bytes)?;
        let taken = buffer.pop(&mut lanes[longest].packets)?;
        if lanes[longest].count == 1 {
            class.round.remove(position);
        }
        class.bytes -= u64::from(taken.0.size);
        Some(self.forget(lanes, taken).0)
    }

    #[inline(always)]
    fn forget(&mut self, lanes: &mut Lanes, (packet, lane): (Event, u32)) -> (Event, u32) {
        let size = u64::from(packet.size);
        if let Some(lane) = lanes.get_mut(lane) {
            lane.count -= 1;
            lane.bytes -= size;
        }
        self.bytes -= size;
        self.acks -= u32::from(packet.kind == Kind::Ack);
        (packet, lane)
    }

    /// Each packet that waits in a class, with that class.
    pub fn packets<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = (u8, &'a Event)> {
        (0..).zip(std::iter::once(&self.first).chain(&self.others)).flat_map(|(rank, class)| {
            let lists = class.round.iter().map(|&lane| store.lanes[lane].packets).chain([class.packets]);
            lists.flat_map(|list| store.buffer.iter(list)).map(move |packet| (rank, packet))
        })
    }

    /// Moves what the flow at `hop` has waiting at `seat` to another class, so that it is not overtaken by its own
    /// packets, nor held back at its host by a class that it has left.
    pub fn reclassify(&mut self, Store { buffer, lanes }: &mut Store, seat: Seat, hop: u32, class: u8) {
        let bytes = lanes.get_mut(seat.lane).map(|lane| lane.bytes).unwrap_or_else(|| {
            let own = buffer.iter(self.class(seat.class).packets).filter(|packet| packet.hop == hop);
            own.map(|packet| u64::from(packet.size)).sum()
        });
        if bytes == 0 || seat.class == class {
            return;
        }
        self.class(seat.class).bytes -= bytes;
        self.class(class).bytes += bytes;
        if self.is_fair() {
            self.class(seat.class).round.retain(|&other| other != seat.lane);
            return self.class(class).round.push_back(seat.lane);
        }
        let mut rest = std::mem::take(&mut self.class(seat.class).packets);
        while let Some((packet, lane)) = buffer.pop(&mut rest) {
            buffer.push(&mut self.class(if packet.hop == hop { class } else { seat.class }).packets, packet, lane);
        }
    }
}

impl Class {
    #[inline(always)]
    fn pop(&mut self, quantum: i32, store: &mut Store) -> Option<(Event, u32)> {
        let taken = if quantum > 0 { self.pop_in_turn(quantum, store) } else { store.buffer.pop(&mut self.packets) }?;
        self.bytes -= u64::from(taken.0.size);
        Some(taken)
    }

    #[inline(always)]
    fn pop_in_turn(&mut self, quantum: i32, Store { buffer, lanes }: &mut Store) -> Option<(Event, u32)> {
        loop {
            let first = *self.round.front()?;
            let lane = &mut lanes[first];
            let taken = if lane.deficit > 0 { buffer.pop(&mut lane.packets) } else { None };
            lane.deficit -= taken.map_or(0, |(packet, _)| packet.size.into());
            if lane.packets.is_empty() {
                self.round.pop_front();
            } else if lane.deficit <= 0 {
                lane.deficit += quantum;
                self.round.pop_front();
                self.round.push_back(first);
            }
            if taken.is_some() {
                return taken;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Filled(Queue, Store);

    /// A flow's lane has the number of its hop, in a fair port.
    fn seat(queue: &Queue, hop: u32) -> Seat {
        Seat { class: 0, lane: if queue.is_fair() { hop } else { NONE } }
    }

    fn filled(quantum: Option<i32>, packets: &[(u32, u16)]) -> Filled {
        let (mut queue, mut store) = (Queue::new(quantum), Store::default());
        (0..3).for_each(|_| _ = store.lanes.add(NONE));
        for &(hop, size) in packets {
            queue.push(&mut store, seat(&queue, hop), Event { hop, size, ..Event::default() });
        }
        Filled(queue, store)
    }

    fn order(Filled(mut queue, mut store): Filled) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop(&mut store)).map(|(packet, _)| packet.hop).collect()
    }

    #[test]
    fn a_fair_port_shares_bytes_not_packets() {
        let packets = [(0, 100), (0, 100), (0, 100), (1, 50), (1, 50), (1, 50), (1, 50)];
        assert_eq!(order(filled(Some(100), &packets)), [0, 1, 1, 0, 1, 1, 0]);
        assert_eq!(order(filled(None, &packets)), [0, 0, 0, 1, 1, 1, 1]);
        let offloaded = [(0, 300), (0, 300), (1, 100), (1, 100), (1, 100), (1, 100)];
        assert_eq!(order(filled(Some(100), &offloaded)), [0, 1, 1, 1, 0, 1]);
    }

    #[test]
    fn the_longest_flow_pays_for_an_overflow() {
        let mut port = filled(Some(100), &[(0, 100), (1, 100), (1, 100), (2, 100)]);
        assert_eq!(port.0.evict(&mut port.1, 0).map(|packet| packet.hop), Some(1));
        assert_eq!(order(port), [0, 1, 2]);
    }

    #[test]
    fn waiting_packets_follow_their_flow_to_another_class() {
        for quantum in [None, Some(100)] {
            let Filled(mut queue, mut store) = filled(quantum, &[(0, 100), (1, 100), (2, 100), (0, 100), (1, 100)]);
            queue.reclassify(&mut store, seat(&queue, 0), 0, 7);
            queue.reclassify(&mut store, seat(&queue, 1), 1, 3);
            assert_eq!(queue.class_bytes(7), Bytes::new(200));
            assert_eq!(order(Filled(queue, store)), [2, 1, 1, 0, 0]);
        }
    }
}

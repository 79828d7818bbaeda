//! The queues of ports that choose what to send next: strict classes, each FIFO or fair.

use std::collections::VecDeque;

use crate::fabric::packet::event::Event;
use crate::model::Bytes;

const NONE: u32 = u32::MAX;

/// Packets in order, chained through the [`Store`].
#[derive(Clone, Copy)]
struct List {
    head: u32,
    tail: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { head: NONE, tail: NONE }
    }
}

/// One flow at one port. Lanes are numbered like the hops of paths, so finding one takes no hashing.
#[derive(Clone, Copy, Default)]
struct Lane {
    /// Empty in a FIFO port, whose class has the packets.
    packets: List,
    count: u32,
    bytes: u64,
    deficit: u32,
    class: u8,
}

/// What the queues of all ports share.
#[derive(Default)]
pub struct Store {
    /// Each packet with the next of its list.
    packets: Vec<(Event, u32)>,
    unused: Vec<u32>,
    lanes: Vec<Lane>,
}

impl Store {
    /// Makes sure that hops below `hop_count` have lanes.
    pub fn cover(&mut self, hop_count: usize) {
        self.lanes.resize(hop_count, Lane::default());
    }

    /// How many packets wait at `hop`.
    #[inline(always)]
    pub fn waiting(&self, hop: u32) -> u32 {
        self.lanes[hop as usize].count
    }

    #[inline(always)]
    fn push(&mut self, mut list: List, packet: Event) -> List {
        let node = self.unused.pop().unwrap_or_else(|| {
            self.packets.push(Default::default());
            self.packets.len() as u32 - 1
        });
        self.packets[node as usize] = (packet, NONE);
        match list.head {
            NONE => list.head = node,
            _ => self.packets[list.tail as usize].1 = node,
        }
        List { tail: node, ..list }
    }

    #[inline(always)]
    fn pop(&mut self, list: List) -> Option<(Event, List)> {
        let &(packet, next) = self.packets.get(list.head as usize)?;
        self.unused.push(list.head);
        Some((packet, List { head: next, ..list }))
    }
}

#[derive(Default)]
struct Class {
    bytes: u64,
    /// The packets of a FIFO port.
    packets: List,
    /// The lanes of a fair port that have packets. The first has enough deficit to send.
    round: VecDeque<u32>,
}

/// What waits at one port. Each class has a buffer of its own, as the bands of Linux's `prio` have.
pub struct Queue {
    /// What a flow may send in one turn of deficit round robin; `None` for FIFO.
    quantum: Option<u32>,
    bytes: u64,
    /// Class 0 is kept inline, since most runs use no other.
    first: Class,
    others: Vec<Class>,
}

impl Queue {
    pub fn new(quantum: Option<u32>) -> Self {
        Self { quantum, bytes: 0, first: Class::default(), others: Vec::new() }
    }

    #[inline(always)]
    pub fn bytes(&self) -> Bytes {
        Bytes::new(self.bytes)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn is_fair(&self) -> bool {
        self.quantum.is_some()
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

    /// What waits in the class of the flow at `hop`.
    #[inline(always)]
    pub fn class_bytes(&mut self, store: &Store, hop: u32) -> Bytes {
        Bytes::new(self.class(store.lanes[hop as usize].class).bytes)
    }

    #[inline(always)]
    pub fn push(&mut self, store: &mut Store, packet: Event) {
        let (hop, size, quantum) = (packet.hop as usize, u64::from(packet.size), self.quantum);
        let lane = &mut store.lanes[hop];
        lane.count += 1;
        lane.bytes += size;
        self.bytes += size;
        let class = self.class(lane.class);
        class.bytes += size;
        if let Some(quantum) = quantum {
            if lane.count == 1 {
                lane.deficit = quantum;
                class.round.push_back(packet.hop);
            }
            store.lanes[hop].packets = store.push(store.lanes[hop].packets, packet);
        } else {
            class.packets = store.push(class.packets, packet);
        }
    }

    /// Takes the packet whose turn it is.
    #[inline(always)]
    pub fn pop(&mut self, store: &mut Store) -> Option<Event> {
        let class = if self.first.bytes > 0 { 0 } else { self.others.iter().position(|class| class.bytes > 0)? + 1 };
        let Some(quantum) = self.quantum else { return self.take_oldest(store, class as u8) };
        let packet = self.take_from_round(store, class as u8, 0)?;
        let lane = &mut store.lanes[packet.hop as usize];
        lane.deficit = lane.deficit.saturating_sub(packet.size.into());
        if store.packets.get(lane.packets.head as usize).is_some_and(|(next, _)| u32::from(next.size) > lane.deficit) {
            lane.deficit += quantum;
            let round = &mut self.class(class as u8).round;
            round.pop_front();
            round.push_back(packet.hop);
        }
        Some(packet)
    }

    /// Takes the oldest packet of the longest lane in the class of the flow at `hop`, in a fair port. Its sender learns
    /// of the loss sooner than of the newest, and from the packets behind it rather than from a timeout.
    pub fn evict(&mut self, store: &mut Store, hop: u32) -> Option<Event> {
        let class = store.lanes[hop as usize].class;
        let round = self.class(class).round.iter().enumerate();
        let (longest, _) = round.max_by_key(|&(_, &lane)| store.lanes[lane as usize].bytes)?;
        self.take_from_round(store, class, longest)
    }

    #[inline(always)]
    fn take_oldest(&mut self, store: &mut Store, class: u8) -> Option<Event> {
        let packets = &mut self.class(class).packets;
        let packet;
        (packet, *packets) = store.pop(*packets)?;
        Some(self.forget(store, packet))
    }

    #[inline(always)]
    fn take_from_round(&mut self, store: &mut Store, class: u8, position: usize) -> Option<Event> {
        let round = &mut self.class(class).round;
        let lane = *round.get(position)? as usize;
        let (packet, rest) = store.pop(store.lanes[lane].packets)?;
        store.lanes[lane].packets = rest;
        match (rest.head, position) {
            (NONE, 0) => round.pop_front(),
            (NONE, _) => round.remove(position),
            _ => None,
        };
        Some(self.forget(store, packet))
    }

    #[inline(always)]
    fn forget(&mut self, store: &mut Store, packet: Event) -> Event {
        let (lane, size) = (&mut store.lanes[packet.hop as usize], u64::from(packet.size));
        lane.count -= 1;
        lane.bytes -= size;
        self.class(lane.class).bytes -= size;
        self.bytes -= size;
        packet
    }

    /// Puts the flow at `hop` in another class. What it has waiting moves along, so that it is not overtaken by its
    /// own packets, nor held back at its host by a class that it has left.
    pub fn reclassify(&mut self, store: &mut Store, hop: u32, class: u8) {
        let lane = store.lanes[hop as usize];
        store.lanes[hop as usize].class = class;
        if lane.count == 0 || lane.class == class {
            return;
        }
        self.class(lane.class).bytes -= lane.bytes;
        self.class(class).bytes += lane.bytes;
        if self.is_fair() {
            self.class(lane.class).round.retain(|&other| other != hop);
            return self.class(class).round.push_back(hop);
        }
        let mut rest = std::mem::take(&mut self.class(lane.class).packets);
        while let Some((packet, after)) = store.pop(rest) {
            let packets = &mut self.class(if packet.hop == hop { class } else { lane.class }).packets;
            *packets = store.push(*packets, packet);
            rest = after;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(quantum: Option<u32>, packets: &[(u32, u16)]) -> (Queue, Store) {
        let (mut queue, mut store) = (Queue::new(quantum), Store::default());
        store.cover(3);
        packets.iter().for_each(|&(hop, size)| queue.push(&mut store, Event { hop, size, ..Event::default() }));
        (queue, store)
    }

    fn order((mut queue, mut store): (Queue, Store)) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop(&mut store)).map(|packet| packet.hop).collect()
    }

    #[test]
    fn a_fair_port_shares_bytes_not_packets() {
        let packets = [(0, 100), (0, 100), (0, 100), (1, 50), (1, 50), (1, 50), (1, 50)];
        assert_eq!(order(filled(Some(100), &packets)), [0, 1, 1, 0, 1, 1, 0]);
        assert_eq!(order(filled(None, &packets)), [0, 0, 0, 1, 1, 1, 1]);
    }

    #[test]
    fn the_longest_lane_pays_for_an_overflow() {
        let (mut queue, mut store) = filled(Some(100), &[(0, 100), (1, 100), (1, 100), (2, 100)]);
        assert_eq!(queue.evict(&mut store, 2).map(|packet| packet.hop), Some(1));
        assert_eq!(order((queue, store)), [0, 1, 2]);
    }

    #[test]
    fn waiting_packets_follow_their_flow_to_another_class() {
        for quantum in [None, Some(100)] {
            let (mut queue, mut store) = filled(quantum, &[(0, 100), (1, 100), (2, 100), (0, 100), (1, 100)]);
            queue.reclassify(&mut store, 0, 7);
            queue.reclassify(&mut store, 1, 3);
            assert_eq!(queue.class_bytes(&store, 0), Bytes::new(200));
            assert_eq!(order((queue, store)), [2, 1, 1, 0, 0]);
        }
    }
}

//! The queue of a port that chooses what to send next: strict classes, each FIFO or fair.

use std::collections::VecDeque;

use crate::fabric::packet::event::{Event, Kind};
use crate::model::Bytes;

const NONE: u32 = u32::MAX;

/// Packets in order, chained through a [`Buffer`].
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

/// The memory that the queues of one node share.
pub struct Buffer {
    /// Each packet with the next of its list.
    cells: Vec<(Event, u32)>,
    first_free: u32,
}

impl Default for Buffer {
    fn default() -> Self {
        Self { cells: Vec::new(), first_free: NONE }
    }
}

impl Buffer {
    /// Those of all its queues, in no particular order.
    pub fn packets(&self) -> impl Iterator<Item = &Event> {
        let (mut is_used, mut free) = (vec![true; self.cells.len()], self.first_free as usize);
        while let Some(&(_, next)) = self.cells.get(free) {
            (is_used[free], free) = (false, next as usize);
        }
        self.cells.iter().zip(is_used).filter(|&(_, is_used)| is_used).map(|((packet, _), _)| packet)
    }

    #[inline(always)]
    fn push(&mut self, list: &mut List, packet: Event) {
        if self.first_free == NONE {
            self.grow();
        }
        let cell = self.first_free;
        self.first_free = std::mem::replace(&mut self.cells[cell as usize], (packet, NONE)).1;
        match list.head {
            NONE => list.head = cell,
            _ => self.cells[list.tail as usize].1 = cell,
        }
        list.tail = cell;
    }

    #[cold]
    fn grow(&mut self) {
        self.first_free = self.cells.len() as u32;
        self.cells.push((Event::default(), NONE));
    }

    #[inline(always)]
    fn pop(&mut self, list: &mut List) -> Option<Event> {
        let (packet, next) = self.cells.get_mut(list.head as usize)?;
        let next = std::mem::replace(next, self.first_free);
        self.first_free = std::mem::replace(&mut list.head, next);
        Some(*packet)
    }
}

/// One flow at one port. These are numbered like the hops of paths, so finding one takes no hashing.
#[derive(Clone, Copy, Default)]
pub struct FlowQueue {
    /// Empty in a FIFO port, whose class has the packets.
    packets: List,
    pub count: u32,
    pub bytes: u64,
    /// What it may still send in its turn. It may overdraw, and then sits out until that is paid.
    deficit: i32,
    pub class: u8,
}

#[derive(Default)]
struct Class {
    bytes: u64,
    /// The packets of a FIFO port.
    packets: List,
    /// The flows of a fair port that have packets, in the order of their turns.
    round: VecDeque<u32>,
}

/// What waits at one port. Each class has a limit of its own, as the bands of Linux's `prio` have.
pub struct Queue {
    /// What a flow may send in one turn of deficit round robin; `None` for FIFO.
    quantum: Option<i32>,
    bytes: u64,
    acks: u32,
    /// What goes before every class, and is paused with the first.
    ahead: List,
    /// Class 0 is kept inline, since most runs use no other.
    first: Class,
    others: Vec<Class>,
}

impl Queue {
    pub fn new(quantum: Option<i32>) -> Self {
        Self { quantum, bytes: 0, acks: 0, ahead: List::default(), first: Class::default(), others: Vec::new() }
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

    /// What waits in the class of `flow`.
    #[inline(always)]
    pub fn class_bytes(&mut self, flow: &FlowQueue) -> Bytes {
        Bytes::new(self.class(flow.class).bytes)
    }

    #[inline(always)]
    pub fn push(&mut self, buffer: &mut Buffer, flow: &mut FlowQueue, packet: Event) {
        let (size, quantum) = (u64::from(packet.size), self.quantum);
        flow.count += 1;
        flow.bytes += size;
        self.bytes += size;
        self.acks += u32::from(packet.kind == Kind::Ack);
        let class = self.class(flow.class);
        class.bytes += size;
        let Some(quantum) = quantum else { return buffer.push(&mut class.packets, packet) };
        if flow.count == 1 {
            flow.deficit = quantum;
            class.round.push_back(packet.hop);
        }
        buffer.push(&mut flow.packets, packet);
    }

    /// Takes the packet whose turn it is.
    #[inline(always)]
    pub fn pop(&mut self, buffer: &mut Buffer, flows: &mut [FlowQueue]) -> Option<Event> {
        let class = match self.first.bytes {
            0 => self.others.iter_mut().find(|class| class.bytes > 0)?,
            _ => &mut self.first,
        };
        let packet = class.pop(self.quantum, buffer, flows)?;
        Some(self.forget(flows, packet))
    }

    /// Only `pop_unpaused` finds such a packet.
    pub fn push_ahead(&mut self, buffer: &mut Buffer, flow: &mut FlowQueue, packet: Event) {
        flow.count += 1;
        flow.bytes += u64::from(packet.size);
        self.bytes += u64::from(packet.size);
        buffer.push(&mut self.ahead, packet);
    }

    /// As `pop`, but passes over the classes that have a bit in `paused`.
    pub fn pop_unpaused(&mut self, paused: u8, buffer: &mut Buffer, flows: &mut [FlowQueue]) -> Option<Event> {
        let ahead = if paused & 1 == 0 { buffer.pop(&mut self.ahead) } else { None };
        let packet = ahead.or_else(|| {
            let mut classes = std::iter::once(&mut self.first).chain(&mut self.others).enumerate();
            let (_, class) = classes.find(|(rank, class)| class.bytes > 0 && paused >> rank & 1 == 0)?;
            class.pop(self.quantum, buffer, flows)
        })?;
        Some(self.forget(flows, packet))
    }

    /// Takes the oldest packet of the longest flow in the class of the flow at `hop`, in a fair port. Its sender learns
    /// of the loss sooner than of the newest, and from the packets behind it rather than from a timeout.
    pub fn evict(&mut self, buffer: &mut Buffer, flows: &mut [FlowQueue], hop: u32) -> Option<Event> {
        let class = self.class(flows[hop as usize].class);
        let (position, &longest) = class.round.iter().enumerate().max_by_key(|&(_, &hop)| flows[hop as usize].bytes)?;
        let packet = buffer.pop(&mut flows[longest as usize].packets)?;
        if flows[longest as usize].count == 1 {
            class.round.remove(position);
        }
        class.bytes -= u64::from(packet.size);
        Some(self.forget(flows, packet))
    }

    #[inline(always)]
    fn forget(&mut self, flows: &mut [FlowQueue], packet: Event) -> Event {
        let (flow, size) = (&mut flows[packet.hop as usize], u64::from(packet.size));
        flow.count -= 1;
        flow.bytes -= size;
        self.bytes -= size;
        self.acks -= u32::from(packet.kind == Kind::Ack);
        packet
    }

    /// Puts the flow at `hop` in another class. What it has waiting moves along, so that it is not overtaken by its
    /// own packets, nor held back at its host by a class that it has left.
    pub fn reclassify(&mut self, buffer: &mut Buffer, flow: &mut FlowQueue, hop: u32, class: u8) {
        let before = std::mem::replace(&mut flow.class, class);
        if flow.count == 0 || before == class {
            return;
        }
        self.class(before).bytes -= flow.bytes;
        self.class(class).bytes += flow.bytes;
        if self.is_fair() {
            self.class(before).round.retain(|&other| other != hop);
            return self.class(class).round.push_back(hop);
        }
        let mut rest = std::mem::take(&mut self.class(before).packets);
        while let Some(packet) = buffer.pop(&mut rest) {
            buffer.push(&mut self.class(if packet.hop == hop { class } else { before }).packets, packet);
        }
    }
}

impl Class {
    #[inline(always)]
    fn pop(&mut self, quantum: Option<i32>, buffer: &mut Buffer, flows: &mut [FlowQueue]) -> Option<Event> {
        let packet = match quantum {
            Some(quantum) => self.pop_in_turn(quantum, buffer, flows),
            None => buffer.pop(&mut self.packets),
        }?;
        self.bytes -= u64::from(packet.size);
        Some(packet)
    }

    #[inline(always)]
    fn pop_in_turn(&mut self, quantum: i32, buffer: &mut Buffer, flows: &mut [FlowQueue]) -> Option<Event> {
        loop {
            let hop = *self.round.front()?;
            let flow = &mut flows[hop as usize];
            let packet = if flow.deficit > 0 { buffer.pop(&mut flow.packets) } else { None };
            flow.deficit -= packet.map_or(0, |packet| packet.size.into());
            if flow.packets.head == NONE {
                self.round.pop_front();
            } else if flow.deficit <= 0 {
                flow.deficit += quantum;
                self.round.pop_front();
                self.round.push_back(hop);
            }
            if packet.is_some() {
                return packet;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Filled(Queue, Buffer, [FlowQueue; 3]);

    fn filled(quantum: Option<i32>, packets: &[(u32, u16)]) -> Filled {
        let (mut queue, mut buffer, mut flows) = (Queue::new(quantum), Buffer::default(), [FlowQueue::default(); 3]);
        for &(hop, size) in packets {
            queue.push(&mut buffer, &mut flows[hop as usize], Event { hop, size, ..Event::default() });
        }
        Filled(queue, buffer, flows)
    }

    fn order(Filled(mut queue, mut buffer, mut flows): Filled) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop(&mut buffer, &mut flows)).map(|packet| packet.hop).collect()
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
        assert_eq!(port.0.evict(&mut port.1, &mut port.2, 2).map(|packet| packet.hop), Some(1));
        assert_eq!(order(port), [0, 1, 2]);
    }

    #[test]
    fn waiting_packets_follow_their_flow_to_another_class() {
        for quantum in [None, Some(100)] {
            let mut port = filled(quantum, &[(0, 100), (1, 100), (2, 100), (0, 100), (1, 100)]);
            port.0.reclassify(&mut port.1, &mut port.2[0], 0, 7);
            port.0.reclassify(&mut port.1, &mut port.2[1], 1, 3);
            assert_eq!(port.0.class_bytes(&port.2[0]), Bytes::new(200));
            assert_eq!(order(port), [2, 1, 1, 0, 0]);
        }
    }
}

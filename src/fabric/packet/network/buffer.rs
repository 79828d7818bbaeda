//! The memory that holds the waiting packets of one part, in lists.

use crate::fabric::packet::event::Event;

pub const NONE: u32 = u32::MAX;

/// Packets in order, chained through a [`Buffer`].
#[derive(Clone, Copy)]
pub struct List {
    head: u32,
    tail: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { head: NONE, tail: NONE }
    }
}

impl List {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.head == NONE
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    packet: Event,
    lane: u32,
    next: u32,
}

pub struct Buffer {
    cells: Vec<Cell>,
    first_free: u32,
}

impl Default for Buffer {
    fn default() -> Self {
        Self { cells: Vec::new(), first_free: NONE }
    }
}

impl Buffer {
    /// Those of all lists, in no particular order.
    pub fn packets(&self) -> impl Iterator<Item = &Event> {
        // A cell is given a size of zero when it is freed.
        self.cells.iter().map(|cell| &cell.packet).filter(|packet| packet.size > 0)
    }

    pub fn iter(&self, list: List) -> impl Iterator<Item = &Event> {
        let cells =
            std::iter::successors(self.cells.get(list.head as usize), |cell| self.cells.get(cell.next as usize));
        cells.map(|cell| &cell.packet)
    }

    pub fn last_mut(&mut self, list: List) -> Option<&mut Event> {
        (!list.is_empty()).then(|| &mut self.cells[list.tail as usize].packet)
    }

    #[inline(always)]
    pub fn push(&mut self, list: &mut List, packet: Event, lane: u32) {
        if self.first_free == NONE {
            self.grow();
        }
        let cell = self.first_free;
        self.first_free = std::mem::replace(&mut self.cells[cell as usize], Cell { packet, lane, next: NONE }).next;
        match list.head {
            NONE => list.head = cell,
            _ => self.cells[list.tail as usize].next = cell,
        }
        list.tail = cell;
    }

    #[cold]
    fn grow(&mut self) {
        self.first_free = self.cells.len() as u32;
        self.cells.push(Cell { next: NONE, ..Cell::default() });
    }

    /// The first packet, with its lane.
    #[inline(always)]
    pub fn pop(&mut self, list: &mut List) -> Option<(Event, u32)> {
        let cell = self.cells.get_mut(list.head as usize)?;
        let Cell { packet, lane, next } = *cell;
        (cell.packet.size, cell.next) = (0, self.first_free);
        self.first_free = std::mem::replace(&mut list.head, next);
        Some((packet, lane))
    }
}

//! Puts rows that come in order of completion back in order of their ids, in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slab::Slab;

pub struct InOrder<T> {
    next: u64,
    /// Ids, with the slots of their rows.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    rows: Slab<T>,
}

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self { next: 0, waiting: BinaryHeap::new(), rows: Slab::default() }
    }
}

impl<T> InOrder<T> {
    /// A row that keeps more than this many waiting loses its place, and is written when it comes.
    const MOST_WAITING: usize = 750_000;

    pub fn push(&mut self, id: u64, row: T) {
        self.waiting.push(Reverse((id, self.rows.insert(row))));
    }

    /// The next row whose turn has come. With `flushing`, no more will be pushed, so every row's has.
    pub fn pop(&mut self, flushing: bool) -> Option<T> {
        let &Reverse((id, slot)) = self.waiting.peek()?;
        if id > self.next && !flushing && self.waiting.len() <= Self::MOST_WAITING {
            return None;
        }
        self.waiting.pop();
        self.next = self.next.max(id + 1);
        Some(self.rows.remove(slot))
    }
}

//! Storage whose slots are reused, so that memory follows what is in progress.

use std::ops::{Index, IndexMut};

#[derive(Debug)]
pub struct Slab<T> {
    slots: Vec<Option<T>>,
    /// Mostly falling, so what is inserted together lies in order in memory, here and in every table by slot.
    free: Vec<usize>,
    /// How many have been freed since `free` was sorted.
    unsorted: usize,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), unsorted: 0 }
    }
}

impl<T> Slab<T> {
    pub fn insert(&mut self, value: T) -> usize {
        if self.unsorted > 64 + self.free.len() / 16 {
            self.free.sort_by(|a, b| b.cmp(a));
            self.unsorted = 0;
        }
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(value);
        slot
    }

    pub fn remove(&mut self, slot: usize) -> T {
        self.free.push(slot);
        self.unsorted += 1;
        self.slots[slot].take().expect("a slot is removed once")
    }

    pub fn is_empty(&self) -> bool {
        self.slots.len() == self.free.len()
    }

    pub fn get(&self, slot: usize) -> Option<&T> {
        self.slots.get(slot)?.as_ref()
    }

    pub fn get_mut(&mut self, slot: usize) -> Option<&mut T> {
        self.slots.get_mut(slot)?.as_mut()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().flatten()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.slots.iter().enumerate().filter_map(|(slot, value)| Some((slot, value.as_ref()?)))
    }
}

impl<T> Index<usize> for Slab<T> {
    type Output = T;

    fn index(&self, slot: usize) -> &T {
        self.slots[slot].as_ref().expect("a slot is used only while it is filled")
    }
}

impl<T> IndexMut<usize> for Slab<T> {
    fn index_mut(&mut self, slot: usize) -> &mut T {
        self.slots[slot].as_mut().expect("a slot is used only while it is filled")
    }
}

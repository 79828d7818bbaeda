//! Pending events: a wheel of ticks for the near future, and a heap for the rest.
//!
//! Events keep their exact times, but those of one tick are not sorted. They run in the order in which they entered
//! the wheel: first those that waited in the heap, by time, then the others as they were scheduled. So packets on one
//! link never overtake each other, and a port picks the wrong one of two rivals only if they are under a tick apart.
//! The order of two events at a node follows from their own causes alone, never from traffic elsewhere.

mod clock;
mod distant;
#[cfg(test)]
mod tests;

use std::collections::BinaryHeap;
use std::ops::Range;

pub use clock::Clock;
use distant::Distant;

use super::event::Event;
use super::prefetch;
use super::target::Target;
use crate::model::Time;

/// Ticks store their events in chunks of this many, from one pool.
pub const CHUNK: u32 = 32;
/// The first chunk belongs to no tick. An event is put here on its way to code that is not inlined, since passing it by
/// value would make the common path build it on the stack too, and stall when it copies it from there.
const ASIDE: usize = 0;
const NO_CHUNK: u32 = u32::MAX;
const MOST_TICKS: usize = 1 << 16;

/// A chain of chunks. `end` is one past the last event in the pool, or zero if there is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Batch {
    first_chunk: u32,
    end: u32,
}

impl Batch {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.end == 0
    }
}

pub struct Calendar {
    clock: Clock,
    /// The current tick. The wheel covers it and the `mask` after it.
    tick: u64,
    mask: u16,
    /// The last tick to run.
    last: u64,
    /// Up to this tick, neither `last` nor the heap needs a look.
    clear_until: u64,
    /// The wheel has a [`Batch`] for each tick. It is of full size whatever part is used, so that a 16-bit index needs no
    /// check; the rest is never touched, and takes no memory.
    first_chunks: Box<[u32; MOST_TICKS]>,
    ends: Box<[u32; MOST_TICKS]>,
    /// One bit for each tick of the wheel that has events.
    occupied: [u64; MOST_TICKS / 64],
    pool: Vec<Event>,
    /// For each chunk, the next of its batch or of the free list.
    next_chunk: Vec<u32>,
    free_chunk: u32,
    distant: BinaryHeap<Distant>,
    distant_count: u64,
}

impl Calendar {
    /// The wheel spans `horizon`, unless that takes too many ticks.
    pub fn new(clock: Clock, horizon: Time) -> Self {
        let zeros = || vec![0; MOST_TICKS].try_into().expect("the lengths are equal");
        let ticks = clock.tick_of(horizon).clamp(64, MOST_TICKS as u64).next_power_of_two();
        Self {
            clock,
            tick: 0,
            mask: (ticks - 1) as u16,
            last: 0,
            clear_until: 0,
            first_chunks: zeros(),
            ends: zeros(),
            occupied: [0; _],
            pool: vec![Event::default(); CHUNK as usize],
            next_chunk: vec![NO_CHUNK],
            free_chunk: NO_CHUNK,
            distant: BinaryHeap::new(),
            distant_count: 0,
        }
    }

    /// When the current tick began.
    pub fn tick_start(&self) -> Time {
        self.clock.start_of(self.tick)
    }

    /// Whether `time` lies beyond the current tick.
    #[inline(always)]
    pub fn is_later(&self, time: Time) -> bool {
        self.clock.tick_of(time) > self.tick
    }

    /// The next tick that has events.
    pub fn next_tick(&self) -> Option<u64> {
        self.next_occupied().or_else(|| self.first_distant())
    }

    /// Adds an event, which must not lie before the current tick.
    #[inline(always)]
    pub fn schedule(&mut self, event: Event) {
        match self.make_room(event.at) {
            Some(position) => self.pool[position] = event,
            None => {
                self.set_aside(event);
                self.schedule_distant();
            }
        }
    }

    /// Adds a copy of the packet at `position` that is a hop further on. Copying it whole is cheaper than field by field.
    #[inline(always)]
    pub fn pass_on(&mut self, position: usize, at: Time, hop: u32, target: Target) {
        let room = self.make_room(at);
        let packet = self.pool[position];
        let copy = &mut self.pool[room.unwrap_or(ASIDE)];
        *copy = packet;
        (copy.at, copy.hop, copy.target) = (at, hop, target);
        if room.is_none() {
            self.schedule_distant();
        }
    }

    /// The position for one more event `at` this time; `None` if that lies beyond the wheel.
    #[inline(always)]
    fn make_room(&mut self, at: Time) -> Option<usize> {
        let tick = self.clock.tick_of(at);
        debug_assert!(tick >= self.tick, "{at} lies in the past");
        if tick.wrapping_sub(self.tick) > self.mask.into() {
            return None;
        }
        let place = self.place_of(tick);
        let mut end = self.ends[place];
        if end.is_multiple_of(CHUNK) {
            end = self.add_chunk(place);
        }
        self.ends[place] = end + 1;
        // A store asks for its line only when all those before it are done.
        prefetch::element(&self.pool, end as usize, 1);
        Some(end as usize)
    }

    /// Gives `event` a position, until the next call of this or of `schedule`.
    #[inline(always)]
    pub fn set_aside(&mut self, event: Event) -> usize {
        self.pool[ASIDE] = event;
        ASIDE
    }

    #[inline(always)]
    fn place_of(&self, tick: u64) -> usize {
        usize::from(tick as u16 & self.mask)
    }

    #[cold]
    fn schedule_distant(&mut self) {
        self.distant_count += 1;
        self.distant.push(Distant { event: self.pool[ASIDE], order: self.distant_count });
        self.find_clear_ticks();
    }

    /// Lengthens the batch at `place`, and returns the position of the new room.
    #[inline(always)]
    fn add_chunk(&mut self, place: usize) -> u32 {
        if self.free_chunk == NO_CHUNK {
            self.grow_pool();
        }
        let chunk = self.free_chunk;
        self.free_chunk = self.next_chunk[chunk as usize];
        if self.ends[place] == 0 {
            self.first_chunks[place] = chunk;
            self.occupied[place / 64] |= 1 << (place % 64);
        } else {
            self.next_chunk[(self.ends[place] / CHUNK - 1) as usize] = chunk;
        }
        chunk * CHUNK
    }

    #[cold]
    fn grow_pool(&mut self) {
        self.free_chunk = self.next_chunk.len() as u32;
        self.next_chunk.push(NO_CHUNK);
        self.pool.extend([Event::default(); CHUNK as usize]);
    }

    /// Lets `next_batch` go as far as the tick of `limit`.
    pub fn set_limit(&mut self, limit: Time) {
        self.set_last_tick(self.clock.tick_of(limit));
    }

    pub fn set_last_tick(&mut self, last: u64) {
        self.last = self.tick.max(last);
        self.find_clear_ticks();
    }

    /// Moves on to `tick`, before which there are no events.
    #[inline]
    pub fn move_to(&mut self, tick: u64) {
        if tick > self.tick {
            debug_assert!(self.next_tick().is_none_or(|next| next >= tick));
            self.tick = tick;
            self.admit_distant();
        }
    }

    fn find_clear_ticks(&mut self) {
        let uncovered_until = self.first_distant().map_or(u64::MAX, |tick| tick - u64::from(self.mask) - 1);
        self.clear_until = self.last.min(uncovered_until);
    }

    fn first_distant(&self) -> Option<u64> {
        Some(self.clock.tick_of(self.distant.peek()?.event.at))
    }

    /// Moves to the next tick that has events and takes them, or else moves to the limit.
    /// What is scheduled for the same tick meanwhile makes another batch.
    #[inline(always)]
    pub fn next_batch(&mut self) -> Option<Batch> {
        let place = self.place_of(self.tick);
        let ahead = self.occupied[place / 64] >> (place % 64);
        let next = self.tick + u64::from(ahead.trailing_zeros());
        if ahead != 0 && next <= self.clear_until {
            self.tick = next;
        } else if !self.seek() {
            return None;
        }
        Some(self.take(self.place_of(self.tick)))
    }

    /// Moves as `next_batch` does, from anywhere. Returns whether there are events.
    #[inline(never)]
    fn seek(&mut self) -> bool {
        let due = self.next_tick().filter(|&tick| tick <= self.last);
        self.tick = due.unwrap_or(self.last);
        self.admit_distant();
        due.is_some()
    }

    /// Takes the events that the wheel now covers out of the heap.
    fn admit_distant(&mut self) {
        while self.first_distant().is_some_and(|tick| tick - self.tick <= self.mask.into())
            && let Some(Distant { event, .. }) = self.distant.pop()
        {
            self.schedule(event);
        }
        self.find_clear_ticks();
    }

    fn next_occupied(&self) -> Option<u64> {
        let mut tick = self.tick;
        while tick - self.tick <= self.mask.into() {
            let place = self.place_of(tick);
            match self.occupied[place / 64] >> (place % 64) {
                0 => tick = (tick | 63) + 1,
                ahead => return Some(tick + u64::from(ahead.trailing_zeros())),
            }
        }
        None
    }

    #[inline(always)]
    fn take(&mut self, place: usize) -> Batch {
        self.occupied[place / 64] &= !(1 << (place % 64));
        Batch { first_chunk: self.first_chunks[place], end: std::mem::take(&mut self.ends[place]) }
    }

    /// Takes the first chunk off `batch`, and returns the positions of its events.
    #[inline(always)]
    pub fn open_chunk(&self, batch: &mut Batch) -> Range<usize> {
        let start = batch.first_chunk * CHUNK;
        if batch.end.wrapping_sub(start + 1) < CHUNK {
            return start as usize..std::mem::take(&mut batch.end) as usize;
        }
        batch.first_chunk = self.next_chunk[batch.first_chunk as usize];
        start as usize..(start + CHUNK) as usize
    }

    /// Asks for the event at `offset` in the first chunk of `batch`.
    #[inline(always)]
    pub fn prefetch(&self, batch: Batch, offset: usize) {
        prefetch::element(&self.pool, (batch.first_chunk * CHUNK) as usize + offset, 1);
    }

    #[inline(always)]
    pub fn event(&self, position: usize) -> &Event {
        &self.pool[position]
    }

    pub fn event_mut(&mut self, position: usize) -> &mut Event {
        &mut self.pool[position]
    }

    pub fn events(&self, positions: Range<usize>) -> &[Event] {
        &self.pool[positions]
    }

    /// Frees the chunk that begins at `position`.
    #[inline(always)]
    pub fn close_chunk(&mut self, position: usize) {
        let chunk = position / CHUNK as usize;
        self.next_chunk[chunk] = std::mem::replace(&mut self.free_chunk, chunk as u32);
    }

    fn empty_into(&mut self, mut batch: Batch, events: &mut Vec<Event>) {
        while !batch.is_empty() {
            let positions = self.open_chunk(&mut batch);
            events.extend_from_slice(self.events(positions.clone()));
            self.close_chunk(positions.start);
        }
    }

    /// Removes every event, in the order in which they would have run.
    pub fn drain(&mut self) -> Vec<Event> {
        let (mut events, current) = (Vec::new(), self.tick);
        while let Some(tick) = self.next_occupied() {
            self.tick = tick;
            let batch = self.take(self.place_of(tick));
            self.empty_into(batch, &mut events);
        }
        self.tick = current;
        events.extend(std::iter::from_fn(|| self.distant.pop()).map(|distant| distant.event));
        events
    }

    /// Shows every event to `visit`, in no particular order.
    pub fn for_each(&self, mut visit: impl FnMut(&Event)) {
        for (word, &bits) in self.occupied[..=usize::from(self.mask) / 64].iter().enumerate() {
            let rests = std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
            for rest in rests.take_while(|&rest| rest != 0) {
                let place = word * 64 + rest.trailing_zeros() as usize;
                let mut batch = Batch { first_chunk: self.first_chunks[place], end: self.ends[place] };
                while !batch.is_empty() {
                    self.events(self.open_chunk(&mut batch)).iter().for_each(&mut visit);
                }
            }
        }
        self.distant.iter().for_each(|distant| visit(&distant.event));
    }

    /// How many events lie beyond the wheel.
    pub fn distant_len(&self) -> usize {
        self.distant.len()
    }

    /// Forgets the events beyond the wheel that are not `wanted`.
    pub fn retain_distant(&mut self, wanted: impl Fn(&Event) -> bool) {
        self.distant.retain(|distant| wanted(&distant.event));
    }

    pub fn is_empty(&self) -> bool {
        self.distant.is_empty() && self.next_occupied().is_none()
    }
}

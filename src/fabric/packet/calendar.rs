//! Pending events: a wheel of ticks for the near future, and a heap for the rest.
//!
//! Events keep their exact times, but those of one tick are not sorted. They run in the order in which they entered
//! the wheel: first those that waited in the heap, by time, then the others as they were scheduled. So packets on one
//! link never overtake each other, and a port picks the wrong one of two rivals only if they are under a tick apart.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::event::Event;
use crate::model::Time;

/// Ticks store their events in chunks of this many, from one pool.
const CHUNK: u32 = 16;
const NO_CHUNK: u32 = u32::MAX;
const MOST_TICKS: u64 = 1 << 16;

/// A chain of chunks. `end` is one past the last event in the pool, or zero if there is none.
#[derive(Clone, Copy, Default)]
pub struct Batch {
    first_chunk: u32,
    end: u32,
}

struct Distant {
    event: Event,
    order: u64,
}

impl Ord for Distant {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.event.at, other.order).cmp(&(self.event.at, self.order))
    }
}

impl PartialOrd for Distant {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Distant {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Distant {}

pub struct Calendar {
    /// A tick lasts `1 << shift` picoseconds.
    shift: u32,
    /// The current tick. The wheel covers it and the `wheel.len() - 1` after it.
    tick: u64,
    wheel: Vec<Batch>,
    /// One bit for each tick of the wheel that has events.
    occupied: Vec<u64>,
    pool: Vec<Event>,
    /// For each chunk, the next of its batch or of the free list.
    next_chunk: Vec<u32>,
    free_chunk: u32,
    distant: BinaryHeap<Distant>,
    distant_count: u64,
}

impl Calendar {
    /// Ticks last at most `resolution`, and the wheel spans `horizon` unless that takes too many.
    pub fn new(resolution: Time, horizon: Time) -> Self {
        let shift = resolution.picos().max(1).ilog2();
        let ticks = (horizon.picos() >> shift).clamp(64, MOST_TICKS).next_power_of_two() as usize;
        Self {
            shift,
            tick: 0,
            wheel: vec![Batch::default(); ticks],
            occupied: vec![0; ticks / 64],
            pool: Vec::new(),
            next_chunk: Vec::new(),
            free_chunk: NO_CHUNK,
            distant: BinaryHeap::new(),
            distant_count: 0,
        }
    }

    /// When the current tick began.
    pub fn tick_start(&self) -> Time {
        Time::from_picos(self.tick << self.shift)
    }

    /// Adds an event, which must not lie before the current tick.
    #[inline(always)]
    pub fn schedule(&mut self, event: Event) {
        let tick = event.at.picos() >> self.shift;
        debug_assert!(tick >= self.tick, "{event:?} lies in the past");
        if tick.wrapping_sub(self.tick) >= self.wheel.len() as u64 {
            return self.schedule_distant(event);
        }
        let place = self.place_of(tick);
        let mut end = self.wheel[place].end;
        if end.is_multiple_of(CHUNK) {
            end = self.add_chunk(place);
        }
        self.wheel[place].end = end + 1;
        self.pool[end as usize] = event;
    }

    #[inline(always)]
    fn place_of(&self, tick: u64) -> usize {
        tick as usize & (self.wheel.len() - 1)
    }

    #[cold]
    fn schedule_distant(&mut self, event: Event) {
        self.distant_count += 1;
        self.distant.push(Distant { event, order: self.distant_count });
    }

    /// Lengthens the batch at `place`, and returns the position of the new room.
    #[inline(always)]
    fn add_chunk(&mut self, place: usize) -> u32 {
        if self.free_chunk == NO_CHUNK {
            self.grow_pool();
        }
        let chunk = self.free_chunk;
        self.free_chunk = self.next_chunk[chunk as usize];
        let batch = &mut self.wheel[place];
        if batch.end == 0 {
            batch.first_chunk = chunk;
            self.occupied[place / 64] |= 1 << (place % 64);
        } else {
            self.next_chunk[(batch.end / CHUNK - 1) as usize] = chunk;
        }
        chunk * CHUNK
    }

    #[cold]
    fn grow_pool(&mut self) {
        self.free_chunk = self.next_chunk.len() as u32;
        self.next_chunk.push(NO_CHUNK);
        self.pool.extend([Event::default(); CHUNK as usize]);
    }

    /// Moves to the next tick that has events and takes them, or else moves to the tick of `limit`.
    /// What is scheduled for the same tick meanwhile makes another batch.
    #[inline(always)]
    pub fn next_batch(&mut self, limit: Time) -> Option<Batch> {
        let last = limit.picos() >> self.shift;
        let next = self.next_occupied().or_else(|| Some(self.distant.peek()?.event.at.picos() >> self.shift));
        let due = next.filter(|&tick| tick <= last);
        self.tick = due.unwrap_or(last.max(self.tick));
        if self.distant.peek().is_some_and(|first| self.covers(first.event.at)) {
            self.admit_distant();
        }
        due.map(|tick| self.take(self.place_of(tick)))
    }

    #[inline(always)]
    fn covers(&self, at: Time) -> bool {
        (at.picos() >> self.shift) - self.tick < self.wheel.len() as u64
    }

    #[inline(always)]
    fn next_occupied(&self) -> Option<u64> {
        let place = self.place_of(self.tick);
        let ahead = self.occupied[place / 64] >> (place % 64);
        if ahead != 0 {
            return Some(self.tick + u64::from(ahead.trailing_zeros()));
        }
        (1..=self.occupied.len() as u64).map(|words| (self.tick / 64 + words) * 64).find_map(|tick| {
            let word = self.occupied[self.place_of(tick) / 64];
            (word != 0).then(|| tick + u64::from(word.trailing_zeros()))
        })
    }

    #[cold]
    fn admit_distant(&mut self) {
        while let Some(event) = self.distant.peek().map(|first| first.event).filter(|event| self.covers(event.at)) {
            self.distant.pop();
            self.schedule(event);
        }
    }

    #[inline(always)]
    fn take(&mut self, place: usize) -> Batch {
        self.occupied[place / 64] &= !(1 << (place % 64));
        std::mem::take(&mut self.wheel[place])
    }

    /// The positions of the events in the first chunk of `batch`.
    #[inline(always)]
    pub fn first_chunk(&self, batch: Batch) -> Range<usize> {
        let start = batch.first_chunk * CHUNK;
        start as usize..(start + batch.end.wrapping_sub(start + 1).min(CHUNK - 1) + 1) as usize
    }

    #[inline(always)]
    pub fn event(&self, position: usize) -> Event {
        self.pool[position]
    }

    /// Frees the first chunk of `batch`, and returns the others.
    #[inline(always)]
    pub fn free_first_chunk(&mut self, batch: Batch) -> Option<Batch> {
        let next = std::mem::replace(&mut self.next_chunk[batch.first_chunk as usize], self.free_chunk);
        self.free_chunk = batch.first_chunk;
        ((batch.end - 1) / CHUNK != batch.first_chunk).then_some(Batch { first_chunk: next, end: batch.end })
    }

    /// Removes every event, in the order in which they would have run.
    pub fn drain(&mut self) -> Vec<Event> {
        let (mut events, current) = (Vec::new(), self.tick);
        while let Some(tick) = self.next_occupied() {
            self.tick = tick;
            let mut rest = Some(self.take(self.place_of(tick)));
            while let Some(batch) = rest {
                events.extend_from_slice(&self.pool[self.first_chunk(batch)]);
                rest = self.free_first_chunk(batch);
            }
        }
        self.tick = current;
        events.extend(std::iter::from_fn(|| self.distant.pop()).map(|distant| distant.event));
        events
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn run_until(calendar: &mut Calendar, limit: Time, seen: &mut Vec<Event>) {
        while let Some(batch) = calendar.next_batch(limit) {
            let mut rest = Some(batch);
            while let Some(batch) = rest {
                seen.extend(calendar.first_chunk(batch).map(|position| calendar.event(position)));
                rest = calendar.free_first_chunk(batch);
            }
        }
    }

    proptest! {
        #[test]
        fn events_run_once_by_tick_and_equal_times_keep_their_order(
            steps in prop::collection::vec((0..40u64, prop_oneof![0..3u64, 0..3000u64], 1..40u32, any::<bool>()), 1..60),
        ) {
            let mut calendar = Calendar::new(Time::from_picos(4), Time::from_picos(512));
            let (mut now, mut count, mut seen) = (0, 0, Vec::new());
            for (wait, ahead, copies, rebuild) in steps {
                now += wait;
                run_until(&mut calendar, Time::from_picos(now), &mut seen);
                prop_assert!(seen.iter().all(|event| event.at.picos() / 4 <= now / 4));
                for _ in 0..copies {
                    calendar.schedule(Event { at: Time::from_picos(now + ahead), seq: count, ..Event::default() });
                    count += 1;
                }
                if rebuild {
                    calendar.drain().into_iter().for_each(|event| calendar.schedule(event));
                }
            }
            run_until(&mut calendar, Time::from_secs(1), &mut seen);
            prop_assert!(calendar.is_empty());
            prop_assert!(seen.is_sorted_by_key(|event| event.at.picos() / 4));
            seen.sort_by_key(|event| event.at);
            prop_assert!(seen.is_sorted_by(|a, b| (a.at, a.seq) < (b.at, b.seq)));
            prop_assert_eq!(seen.len(), count as usize);
        }
    }
}

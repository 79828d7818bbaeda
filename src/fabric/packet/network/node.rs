//! A switch, or the NIC of a host. It owns its ports and their buffer, and shares nothing with other nodes.

use super::queue::{Buffer, Queue};
use super::wire::Wire;
use crate::model::{Bytes, Time, random};
use crate::topology::{self, Link};

/// A fair port gives its wire this many full packets' time at once, as a real one fills a transmit ring.
const FAIR_BATCH: u64 = 3;

#[derive(Default)]
pub struct Node {
    pub ports: Vec<Port>,
    pub buffer: Buffer,
}

/// The part of a port that plain packets never touch.
pub struct Port {
    /// `None` in a plain FIFO port.
    pub queue: Option<Queue>,
    /// Whether a `PortFree` event is pending.
    pub is_serving: bool,
    /// What may wait; `None` holds senders back and drops nothing.
    pub limit: Option<Bytes>,
    pub ecn_threshold: Option<Bytes>,
    /// A packet need not queue if the queue is empty and the wire is free sooner than this. Nothing could overtake it.
    pub direct_below: Time,
    /// The queue is served until the wire has this much to do.
    pub batch: Time,
    /// What [`Wire::plain_below`] is while the queue is empty.
    pub plain_below: Time,
    pub bytes_per_pico: f64,
    pub faults: Option<Faults>,
    pub noise: Noise,
    /// When the latest packet that was made late arrives. Those behind it keep their order.
    pub last_arrival: Time,
    pub max_queue: Bytes,
    pub drops: u64,
    pub marks: u64,
    uses_classes: bool,
}

/// What a link does to packets at random.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Faults {
    pub loss: f64,
    pub reorder: f64,
    pub jitter: Time,
}

impl Faults {
    pub fn of(link: &Link) -> Option<Self> {
        Some(Self { loss: link.loss, reorder: link.reorder, jitter: link.jitter }).filter(|&own| own != Self::default())
    }
}

impl Port {
    pub fn new(link: &Link, uses_classes: bool, full_packet: Bytes, seed: u64) -> Self {
        let quantum = (link.port.queue == topology::Queue::Fair).then_some(full_packet.count() as i32);
        Self {
            queue: (uses_classes || quantum.is_some() || link.port.buffer.is_none()).then(|| Queue::new(quantum)),
            is_serving: false,
            limit: link.port.buffer,
            ecn_threshold: link.port.ecn_threshold,
            direct_below: Time::ZERO,
            batch: Time::ZERO,
            plain_below: Time::ZERO,
            bytes_per_pico: 0.0,
            faults: Faults::of(link),
            noise: Noise(seed),
            last_arrival: Time::ZERO,
            max_queue: Bytes::ZERO,
            drops: 0,
            marks: 0,
            uses_classes,
        }
    }

    /// How many bytes' time ahead this port usually schedules its packets, at most.
    pub fn reach(&self, full_packet: Bytes) -> Bytes {
        let largest_burst = Bytes::new(u16::MAX.into());
        self.limit.filter(|_| self.queue.is_none()).unwrap_or(largest_burst) + full_packet + full_packet
    }

    /// Follows the rate of `wire`, and tells it which packets need not trouble this port.
    pub fn adapt(&mut self, wire: &mut Wire, full_packet: Bytes) {
        let (instant, packet_time) = (Time::from_picos(1), wire.time_for(full_packet));
        (self.direct_below, self.batch) = match (&self.queue, self.limit) {
            (None, _) => (Time::NEVER, Time::ZERO),
            _ if self.uses_classes => (instant, Time::ZERO),
            (_, None) => (packet_time, packet_time),
            _ => (packet_time, wire.time_for(Bytes::new(FAIR_BATCH * full_packet.count()))),
        };
        let lengths = self.limit.into_iter().chain(self.ecn_threshold.map(|length| length + full_packet));
        let harmless = lengths.min().map_or(Time::NEVER, |length| wire.time_for(length) + instant);
        let wanted = if self.faults.is_some() { Time::ZERO } else { harmless.min(self.direct_below) };
        (self.plain_below, self.bytes_per_pico) = (wire.safely_plain_below(wanted), wire.bytes_per_pico());
        wire.plain_below = if self.queue.as_ref().is_none_or(Queue::is_empty) { self.plain_below } else { Time::ZERO };
    }

    /// A plain port's is the most that a packet found ahead of it.
    pub fn longest_queue(&self, wire: &Wire) -> Bytes {
        let found = if self.queue.is_none() { wire.bytes_in(wire.longest_wait) } else { Bytes::ZERO };
        self.max_queue.max(self.limit.map_or(found, |limit| found.min(limit)))
    }
}

/// A port's own stream of random numbers, so that what happens at one never changes the luck of another.
pub struct Noise(u64);

impl Noise {
    #[inline(always)]
    pub fn draw(&mut self) -> u64 {
        // SplitMix64's step.
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        random::mix(0, self.0)
    }

    #[inline(always)]
    pub fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && (self.draw() as f64) < chance * u64::MAX as f64
    }

    #[inline(always)]
    pub fn up_to(&mut self, longest: Time) -> Time {
        Time::from_picos(((u128::from(self.draw()) * u128::from(longest.picos())) >> u64::BITS) as u64)
    }
}

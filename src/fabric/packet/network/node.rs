//! A switch, or the NIC of a host. It owns its ports and their buffer, and shares nothing with other nodes.

use super::pool::Pool;
use super::queue::{Buffer, Queue};
use super::wire::Wire;
use crate::fabric::packet::event::{Event, Kind};
use crate::model::{Bytes, Rate, Time, random};
use crate::topology::{self, Link};

/// The transmit ring of a switch's fair port holds this many full packets, or this small a share of its buffer.
const RING_PACKETS: u64 = 4;
const RINGS_IN_BUFFER: u64 = 4;

#[derive(Default)]
pub struct Node {
    pub ports: Vec<Port>,
    pub buffer: Buffer,
    pub pool: Option<Box<Pool>>,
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
    /// The queue is served until the wire has this much to do, as a real port fills its transmit ring.
    pub ring: Time,
    /// At a fair port, an ACK goes ahead of the queue if the wire has less than this to do.
    ack_ring: Time,
    /// The most that [`Wire::plain_below`] can be, for any packet and for an ACK that goes ahead.
    plain_below: [Time; 2],
    pub bytes_per_pico: f64,
    pub faults: Option<Faults>,
    pub noise: Noise,
    /// When the latest packet that was made late arrives. Those behind it keep their order.
    pub last_arrival: Time,
    pub max_queue: Bytes,
    pub drops: u64,
    pub marks: u64,
    pub pauses_neighbour: bool,
    uses_classes: bool,
    is_managed: bool,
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
    pub fn new(link: &Link, uses_classes: bool, is_managed: bool, full_packet: Bytes, seed: u64) -> Self {
        let quantum = (link.port.queue == topology::Queue::Fair).then_some(full_packet.count() as i32);
        Self {
            queue: (uses_classes || is_managed || quantum.is_some() || link.port.buffer.is_none())
                .then(|| Queue::new(quantum)),
            is_serving: false,
            limit: link.port.buffer,
            ecn_threshold: link.port.ecn_threshold,
            ring: Time::ZERO,
            ack_ring: Time::ZERO,
            plain_below: [Time::ZERO; 2],
            bytes_per_pico: 0.0,
            faults: Faults::of(link),
            noise: Noise(seed),
            last_arrival: Time::ZERO,
            max_queue: Bytes::ZERO,
            drops: 0,
            marks: 0,
            pauses_neighbour: link.port.sharing.is_some_and(|sharing| sharing.pfc),
            uses_classes,
            is_managed,
        }
    }

    /// How many bytes' time ahead this port usually schedules its packets, at most.
    pub fn reach(&self, full_packet: Bytes) -> Bytes {
        let largest_burst = Bytes::new(u16::MAX.into());
        self.limit.filter(|_| self.queue.is_none()).unwrap_or(largest_burst) + full_packet + full_packet
    }

    /// Follows the rate of `wire`.
    pub fn adapt(&mut self, wire: &mut Wire, full_packet: Bytes) {
        let (instant, packet_time) = (Time::from_picos(1), wire.time_for(full_packet));
        let room = self.limit.into_iter().chain(self.ecn_threshold.map(|length| length + full_packet)).min();
        let harmless = room.map_or(Time::NEVER, |length| wire.time_for(length) + instant);
        self.ring = match (&self.queue, room) {
            (None, _) => Time::NEVER,
            _ if self.uses_classes => instant,
            (_, None) => packet_time,
            (_, Some(room)) => {
                let ring = (RING_PACKETS * full_packet.count()).min(room.count() / RINGS_IN_BUFFER);
                wire.time_for(Bytes::new(ring)).max(packet_time)
            }
        };
        let acks_go_ahead = self.queue.as_ref().is_some_and(Queue::is_fair) && !self.uses_classes;
        self.ack_ring = if acks_go_ahead { harmless.min(self.ring + self.ring) } else { Time::ZERO };
        let plain = |below: Time| {
            if self.faults.is_some() || self.is_managed {
                Time::ZERO
            } else {
                wire.safely_plain_below(below.min(harmless))
            }
        };
        (self.plain_below, self.bytes_per_pico) = ([plain(self.ring), plain(self.ack_ring)], wire.bytes_per_pico());
        self.instruct(wire);
    }

    pub fn rate(&self) -> Rate {
        Rate::from_bytes_per_sec(self.bytes_per_pico * 1e12)
    }

    /// Tells `wire` which packets need not trouble this port, as its queue now stands.
    #[inline(always)]
    pub fn instruct(&self, wire: &mut Wire) {
        let [any, acks] = self.plain_below;
        wire.plain_below = match &self.queue {
            Some(queue) if !queue.is_empty() => [Time::ZERO, if queue.has_acks() { Time::ZERO } else { acks }],
            _ => [any, any.max(acks)],
        };
    }

    /// Whether `packet` must queue, when the wire has enough to do for `wait`.
    #[inline(always)]
    pub fn holds(&self, packet: &Event, wait: Time) -> bool {
        let goes_ahead = |queue: &Queue| packet.kind == Kind::Ack && wait < self.ack_ring && !queue.has_acks();
        self.queue.as_ref().is_some_and(|queue| (!queue.is_empty() || wait >= self.ring) && !goes_ahead(queue))
    }

    /// When a packet that is due `at` arrives, if it is up to `most` late and keeps its order.
    #[inline(always)]
    pub fn make_late(&mut self, at: Time, most: Time) -> Time {
        let late = at + self.noise.up_to(most);
        self.keep_order(late)
    }

    #[inline(always)]
    pub fn keep_order(&mut self, at: Time) -> Time {
        self.last_arrival = self.last_arrival.max(at);
        self.last_arrival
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

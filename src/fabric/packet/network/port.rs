//! A port of a switch, or of the NIC of a host.

use super::queue::Queue;
use super::wire::Wire;
use crate::fabric::packet::event::{Event, Kind};
use crate::model::{Bytes, Rate, Time, random};
use crate::topology::{self, Link};

/// The transmit ring of a switch's fair port holds this many full packets, or this small a share of its buffer.
const RING_PACKETS: u64 = 4;
const RINGS_IN_BUFFER: u64 = 4;
/// NDP's headers, ACKs and pulls have room for this many times the port's buffer, as in htsim.
const HEADER_BUFFERS: u64 = 2;

/// What a run asks of all its ports.
#[derive(Clone, Copy)]
pub struct Regime {
    pub uses_classes: bool,
    pub is_managed: bool,
    /// Switches write into packets, so none is just sent.
    pub has_telemetry: bool,
}

/// The part of a port that plain packets never touch. What most others need comes first.
#[repr(C, align(64))]
pub struct Port {
    pub noise: Noise,
    /// When the latest packet that was made late arrives. Those behind it keep their order.
    pub last_arrival: Time,
    /// The most that [`Wire::plain_below`] can be, for any packet and for an ACK that goes ahead.
    plain_below: [Time; 2],
    bytes_per_pico: f64,
    pub faults: Option<Box<Faults>>,
    pub max_queue: Bytes,
    /// Whether a `PortFree` event is pending.
    pub is_serving: bool,
    /// One bit for each class that the far end has paused.
    pub paused: u8,
    pub has_lanes: bool,
    pub pauses_neighbour: bool,
    regime: Regime,
    /// `None` in a plain FIFO port.
    pub queue: Option<Queue>,
    /// What may wait; `None` holds senders back and drops nothing.
    pub limit: Option<Bytes>,
    pub ecn_threshold: Option<Bytes>,
    /// The queue is served until the wire has this much to do, as a real port fills its transmit ring.
    pub ring: Time,
    /// An ACK that may go ahead of the queue does if the wire has less than this to do.
    pub ack_ring: Time,
    pub drops: u64,
    pub marks: u64,
}

/// What a link does to packets at random.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Faults {
    pub loss: f64,
    pub reorder: f64,
    pub jitter: Time,
}

impl Faults {
    pub fn of(link: &Link) -> Option<Box<Self>> {
        let own = Self { loss: link.loss, reorder: link.reorder, jitter: link.jitter };
        (own != Self::default()).then(|| own.into())
    }
}

impl Port {
    pub fn new(link: &Link, regime: Regime, full_packet: Bytes, seed: u64) -> Self {
        let quantum = (link.port.queue == topology::Queue::Fair).then_some(full_packet.count() as i32);
        let has_lanes = quantum.is_some() || link.port.buffer.is_none();
        Self {
            queue: (regime.uses_classes || regime.is_managed || has_lanes).then(|| Queue::new(quantum)),
            is_serving: false,
            paused: 0,
            has_lanes,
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
            regime,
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
            _ if self.regime.uses_classes || self.regime.is_managed => instant,
            (_, None) => packet_time,
            (_, Some(room)) => {
                let ring = (RING_PACKETS * full_packet.count()).min(room.count() / RINGS_IN_BUFFER);
                wire.time_for(Bytes::new(ring)).max(packet_time)
            }
        };
        self.ack_ring = match self.limit.filter(|_| !self.pauses_neighbour) {
            Some(limit) if self.regime.is_managed => {
                wire.time_for(Bytes::new(limit.count().saturating_mul(HEADER_BUFFERS)) + full_packet)
            }
            None if self.regime.is_managed => Time::NEVER,
            _ if self.queue.as_ref().is_some_and(Queue::is_fair) && !self.regime.uses_classes => {
                harmless.min(self.ring + self.ring)
            }
            _ => Time::ZERO,
        };
        let is_plain = self.faults.is_none() && !self.regime.has_telemetry;
        self.plain_below = [self.ring.min(harmless), self.ack_ring]
            .map(|below| if is_plain { wire.safely_plain_below(below) } else { Time::ZERO });
        self.bytes_per_pico = wire.bytes_per_pico();
        self.instruct(wire);
    }

    pub fn rate(&self) -> Rate {
        Rate::from_bytes_per_sec(self.bytes_per_pico * 1e12)
    }

    /// Roughly what it sends in `span`.
    #[inline(always)]
    pub fn bytes_in(&self, span: Time) -> Bytes {
        Bytes::new((span.picos() as i64 as f64 * self.bytes_per_pico) as i64 as u64)
    }

    #[inline(always)]
    pub fn queued(&self) -> Bytes {
        self.queue.as_ref().map_or(Bytes::ZERO, Queue::bytes)
    }

    /// A plain port knows only the time until it falls idle. That includes the rest of the packet on the wire, which
    /// takes no room in the buffer, so one full packet is allowed for.
    #[inline(always)]
    pub fn passes_in_order(&mut self, wire: &Wire, packet: &mut Event, full_packet: Bytes) -> bool {
        let wait = wire.idle_at - packet.at;
        if wire.is_plain(false, wait) {
            return true;
        }
        let exceeds = |length: Bytes| wait > wire.time_for(length);
        if self.limit.is_some_and(|limit| exceeds(limit + full_packet - Bytes::new(packet.size.into()))) {
            return false;
        }
        if self.ecn_threshold.is_some_and(|length| exceeds(length + full_packet)) {
            self.marks += packet.mark();
        }
        true
    }

    /// Tells `wire` which packets need not trouble this port, as its queue now stands.
    #[inline(always)]
    pub fn instruct(&self, wire: &mut Wire) {
        let [any, acks] = self.plain_below;
        wire.plain_below = match &self.queue {
            Some(queue) if !queue.is_empty() || self.paused != 0 => {
                [Time::ZERO, if queue.has_acks() && !self.regime.is_managed { Time::ZERO } else { acks }]
            }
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

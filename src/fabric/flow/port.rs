//! One priority tier of one link.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::numbers::larger;
use crate::model::{FlowId, Time};

pub type PortId = u32;

/// The holder of a flow that runs at its own cap.
pub const UNHELD: PortId = PortId::MAX;

/// Rates that differ by less than this share are the same rate; the rest is rounding.
pub const TIE: f64 = 1e-9;

/// A finish tag and its flow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
pub struct Finish(pub u64, pub FlowId);

/// A port *holds* the flows whose bottleneck it is. They all run at its `level`, so one clock, `service`, measures
/// the progress of them all, and a new level costs the same however many they are.
#[derive(Default)]
pub struct Port {
    pub tier: u8,
    /// The next tier in use on the same link.
    pub below: Option<PortId>,
    /// The link's payload rate.
    pub capacity: f64,
    /// What the tiers above leave.
    pub room: f64,
    /// The sum of the rates through here.
    pub load: f64,
    /// No flow through here that is held elsewhere, or not at all, is faster.
    pub fastest_other: f64,
    pub flow_count: u32,
    pub held_count: u32,
    /// Those counts, with each flow weighed by the share of it that comes this way, and the least such share yet.
    pub weight: f64,
    pub held_weight: f64,
    pub least_share: f64,
    pub level: f64,
    /// No held flow has a lower cap.
    pub lowest_cap: f64,
    /// Held flows by finish tag, among entries for flows that have left.
    pub finishes: BinaryHeap<Reverse<Finish>>,
    /// Whether its link has other tiers.
    pub shares_link: bool,
    /// While it is, `load` is zero and `carried` lacks what its flows' holders have served.
    pub is_dormant: bool,
    /// A higher level might overload a dormant port that its flows cross.
    pub wakes_above: f64,
    pub levels_since_look: u8,
    pub is_touched: bool,
    pub is_queued: bool,
    since: Time,
    service: f64,
    carried: f64,
}

/// What the holders of a port's flows say of it.
#[derive(Default)]
pub struct ByHolders {
    pub load: f64,
    pub fastest: f64,
    /// The sum of its flows' clocks, which rises by what passes.
    pub served: f64,
}

impl Port {
    pub fn new(tier: u8, capacity: f64, below: Option<PortId>) -> Self {
        let (lowest_cap, wakes_above) = (f64::INFINITY, f64::INFINITY);
        Self { tier, below, capacity, room: capacity, least_share: 1.0, lowest_cap, wakes_above, ..Self::default() }
    }

    /// What a flow held here all along would have sent.
    #[inline]
    pub fn service(&self, now: Time) -> f64 {
        self.service + self.level * seconds(self.since, now)
    }

    /// The payload that has passed.
    #[inline]
    pub fn carried(&self, now: Time) -> f64 {
        self.carried + self.load * seconds(self.since, now)
    }

    /// Must come before any change to `load` or `level`.
    #[inline]
    pub fn catch_up(&mut self, now: Time) {
        if self.since != now {
            (self.service, self.carried, self.since) = (self.service(now), self.carried(now), now);
        }
    }

    /// `served` is the sum of its flows' clocks now.
    pub fn lull(&mut self, now: Time, served: f64) {
        self.catch_up(now);
        (self.carried, self.load, self.is_dormant) = (self.carried - served, 0.0, true);
    }

    pub fn wake(&mut self, now: Time, served: f64) {
        (self.carried, self.since, self.is_dormant) = (self.carried + served, now, false);
    }

    /// Starts afresh once the last held flow has left, so that rounding cannot build up.
    pub fn hold_nothing(&mut self) {
        (self.level, self.service, self.lowest_cap) = (0.0, 0.0, f64::INFINITY);
        self.finishes.clear();
        self.finishes.shrink_to(64);
    }

    #[inline]
    pub fn note_other(&mut self, rate: f64) {
        self.fastest_other = larger(rate, self.fastest_other);
    }

    #[inline]
    pub fn is_overloaded(&self) -> bool {
        self.load > self.room * (1.0 + TIE)
    }

    /// What this tier leaves for the next.
    pub fn leftover(&self) -> f64 {
        let left = self.room - self.load;
        if left > self.capacity * TIE { left.min(self.room) } else { 0.0 }
    }

    /// A guess at the rate that this port would allow one more flow.
    pub fn likely_share(&self) -> f64 {
        let equal_share = self.room / (self.weight + 1.0);
        if self.held_count == 0 {
            return equal_share.max(self.room - self.load);
        }
        // Of two ports that the same flows cross, the one that holds them must win, or all would be handed over.
        equal_share.max(self.level * self.held_weight / (self.held_weight + 1.0)) * (1.0 - 1e3 * TIE)
    }
}

#[inline]
fn seconds(from: Time, to: Time) -> f64 {
    // A run lasts under 2^63 ps, and a signed conversion is one instruction.
    (to.picos() - from.picos()) as i64 as f64 * 1e-12
}

//! One direction of a connection: its bursts of data, and when each began and ended.
//!
//! A flow runs from its sender's first byte to its receiver's last, and a capture is taken at one point between the
//! two. The least round trip from that point to each end says how much earlier and later those moments were.

use std::time::Duration;

use super::Segment;

/// An ACK this late was held back by its sender's timer, which in Linux is about 40 ms at the least.
const DELAYED_ACK: Duration = Duration::from_millis(30);
/// No window is larger (RFC 7323), so a longer jump is another connection.
const LARGEST_WINDOW: u64 = 1 << 30;

/// Data with no idle gap in it. Positions are sequence numbers that do not wrap.
#[derive(Clone, Copy)]
pub struct Burst {
    first: i64,
    /// The payload of its segments, with repeats.
    pub seen: u64,
    pub first_seen: Duration,
    /// The last segment that the receiver may have lacked.
    last_needed: Duration,
    /// The last ACK of new data that came without waiting for a timer or an application.
    last_prompt_ack: Duration,
    all_acknowledged: Option<Duration>,
}

#[derive(Clone, Copy, Default)]
pub struct Direction {
    /// The position after the highest byte; `None` until something has been seen.
    next: Option<i64>,
    acknowledged: i64,
    initial_sequence: Option<u32>,
    /// Whether a burst has ended. Bytes below the present one then belong to that.
    has_history: bool,
    burst: Option<Burst>,
    /// The end of a segment whose ACK is awaited, and when it was last seen.
    timed: Option<(i64, Duration)>,
    /// The least from the capture to the receiver and back.
    round_trip: Option<Duration>,
}

/// A burst that is over.
pub struct Ended {
    pub bytes: u64,
    pub burst: Burst,
    pub arrived: Duration,
}

impl Direction {
    pub fn round_trip(&self) -> Duration {
        self.round_trip.unwrap_or_default()
    }

    /// Whether `segment` can only be of a later connection between the same ports.
    pub fn is_stranger(&self, segment: &Segment) -> bool {
        let Some(next) = self.next else { return false };
        if segment.syn {
            self.initial_sequence != Some(segment.sequence)
        } else {
            segment.length > 0 && position(segment.sequence, next).abs_diff(next) > LARGEST_WINDOW
        }
    }

    /// Takes a segment of this direction. It ends a burst that arrived more than `longest_pause` before it.
    pub fn send(&mut self, segment: &Segment, longest_pause: Duration) -> Option<Ended> {
        if segment.length == 0 && !segment.syn {
            return None;
        }
        let sequence = segment.sequence.wrapping_add(segment.syn.into());
        let next = *self.next.get_or_insert(sequence.into());
        let (from, at) = (position(sequence, next), segment.at);
        let to = from + i64::from(segment.length);
        if segment.syn {
            self.initial_sequence = Some(segment.sequence);
        }
        if self.timed.map_or(to > next || segment.syn && self.round_trip.is_none(), |(end, _)| end == to) {
            self.timed = Some((to, at));
        }
        if segment.length == 0 {
            return None;
        }
        // After a timeout comes old data, or data beyond a hole: neither is an application that has woken.
        let idled = from == next && self.arrived().is_some_and(|end| at >= end + self.round_trip() / 2 + longest_pause);
        let ended = if idled { self.end() } else { None };
        let burst = self.burst.get_or_insert(Burst {
            first: next,
            seen: 0,
            first_seen: at,
            last_needed: at,
            last_prompt_ack: Duration::ZERO,
            all_acknowledged: None,
        });
        if !self.has_history && self.initial_sequence.is_none() {
            burst.first = burst.first.min(from);
        }
        burst.seen += u64::from(segment.length);
        if to > next || (to > self.acknowledged && burst.all_acknowledged.is_none()) {
            (burst.last_needed, burst.all_acknowledged) = (at.max(burst.last_needed), None);
        }
        self.next = Some(next.max(to));
        ended
    }

    /// Takes a segment of the other direction.
    pub fn acknowledge(&mut self, segment: &Segment) {
        let Some((next, acknowledged)) = self.next.zip(segment.acknowledged) else { return };
        let (acknowledged, at) = (position(acknowledged, next).min(next), segment.at);
        let is_bare = segment.length == 0 && !segment.fin;
        if let Some((_, sent)) = self.timed.take_if(|&mut (end, _)| acknowledged >= end)
            && is_bare
        {
            let sample = at.saturating_sub(sent);
            self.round_trip = Some(self.round_trip.map_or(sample, |least| least.min(sample)));
        }
        let round_trip = self.round_trip();
        if let Some(burst) = &mut self.burst
            && acknowledged > self.acknowledged.max(burst.first)
        {
            if is_bare && at < burst.last_prompt_ack.max(burst.last_needed + round_trip) + DELAYED_ACK {
                burst.last_prompt_ack = at;
            }
            burst.all_acknowledged = (acknowledged == next).then_some(at);
        }
        self.acknowledged = self.acknowledged.max(acknowledged);
    }

    /// When the receiver had all of the present burst.
    fn arrived(&self) -> Option<Duration> {
        let (burst, one_way) = (self.burst.as_ref()?, self.round_trip() / 2);
        let earliest = (burst.last_needed + one_way).max(burst.last_prompt_ack.saturating_sub(one_way));
        Some(burst.all_acknowledged.map_or(earliest, |at| earliest.min(at.saturating_sub(one_way))))
    }

    pub fn end(&mut self) -> Option<Ended> {
        let (arrived, burst) = (self.arrived()?, self.burst.take()?);
        self.has_history = true;
        let bytes = (self.next? - burst.first) as u64;
        (bytes > 0).then_some(Ended { bytes, burst, arrived })
    }
}

/// The position nearest to `near` that has this sequence number.
fn position(sequence: u32, near: i64) -> i64 {
    near + i64::from(sequence.wrapping_sub(near as u32) as i32)
}

//! What a sender leaves to its NIC: cutting a burst into segments, and the noise in their timing.

use crate::fabric::packet::event::{Event, flag};
use crate::model::Time;

/// Travels in the [`Event::options`] of data, as far as its host's port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offload {
    /// A full segment on the wire.
    pub segment: u16,
    pub jitter: Jitter,
}

/// How late segments leave their host.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Jitter(u64);

impl Jitter {
    const LONGEST: u64 = u64::MAX >> (u16::BITS + 1);

    /// Each segment is up to `most` late; or else only those that `follow_others` back to back.
    pub fn new(most: Time, follow_others: bool) -> Self {
        Self(most.picos().min(Self::LONGEST) << 1 | u64::from(follow_others))
    }

    /// The most for a segment that has had to `wait` for the wire.
    #[inline(always)]
    pub fn most(self, wait: Time) -> Time {
        if self.0 & 1 == 1 && wait == Time::ZERO { Time::ZERO } else { Time::from_picos(self.0 >> 1) }
    }
}

impl Offload {
    #[inline(always)]
    pub fn pack(self) -> u64 {
        self.jitter.0 << u16::BITS | u64::from(self.segment)
    }

    #[inline(always)]
    pub fn of(burst: &Event) -> Self {
        Self { segment: burst.options as u16, jitter: Jitter(burst.options >> u16::BITS) }
    }

    /// Takes the first segment off `burst`, unless that is all of it.
    #[inline(always)]
    pub fn split_first(self, burst: &mut Event) -> Option<Event> {
        (burst.size > self.segment).then(|| {
            let first = Event { size: self.segment, flags: burst.flags & !flag::PUSH, ..*burst };
            (burst.seq, burst.size) = (burst.seq.wrapping_add(1), burst.size - self.segment);
            burst.flags &= !flag::REDUCED;
            first
        })
    }
}

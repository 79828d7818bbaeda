//! What a sender leaves to its NIC: cutting a burst into segments, and the noise in their timing.

use crate::fabric::packet::event::{Event, flag};
use crate::model::Time;

/// Travels in the [`Event::options`] of data, as far as its host's port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offload {
    /// A full segment on the wire.
    pub segment: u16,
    /// The most that each segment is late.
    pub jitter: Time,
}

impl Offload {
    pub const LONGEST_JITTER: Time = Time::from_picos(u64::MAX >> u16::BITS);

    #[inline(always)]
    pub fn pack(self) -> u64 {
        self.jitter.picos() << u16::BITS | u64::from(self.segment)
    }

    #[inline(always)]
    pub fn of(burst: &Event) -> Self {
        Self { segment: burst.options as u16, jitter: Time::from_picos(burst.options >> u16::BITS) }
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

//! Where a transfer lies among the segments of its connection, which may carry several, one after another.

use crate::fabric::Load;

/// The segments of one transfer, of which the last may be short.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub last_payload: u16,
}

impl Span {
    /// The transfer that comes after this one.
    pub fn followed_by(self, load: Load, mss: u16) -> Self {
        let Load::Sized(size) = load else { return Self { start: self.end, end: u64::MAX, last_payload: mss } };
        let (size, mss) = (size.count(), u64::from(mss));
        Self {
            start: self.end,
            end: self.end + size.div_ceil(mss),
            last_payload: (size.saturating_sub(1) % mss + 1) as u16,
        }
    }

    /// The payload of the `count` segments that come before number `end`.
    #[inline(always)]
    pub fn payload(self, count: u64, end: u64, mss: u16) -> u64 {
        count * u64::from(mss) - if end == self.end { u64::from(mss - self.last_payload) } else { 0 }
    }
}

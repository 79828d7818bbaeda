//! How much a flow writes, and reads, at a time.
//!
//! Large batches save CPU time and outlast a late timer. But a paused flow still sends the batch that is in its socket,
//! and a thousand large ones would exhaust TCP's memory. So a batch is a few milliseconds at the flow's present rate.

use std::cell::Cell;
use std::time::Duration;

pub const LARGEST: u64 = 1 << 19;
const SPAN_S: f64 = 0.006;

#[derive(Clone)]
pub struct Batch {
    segment: u64,
    smallest: u64,
    size: Cell<u64>,
}

impl Batch {
    /// `segment` and `packet` are payload sizes.
    pub fn new(segment: u64, packet: u64) -> Self {
        let smallest = (3 * packet).max(4 * segment);
        Self { segment, smallest, size: smallest.into() }
    }

    /// Always whole segments.
    pub fn size(&self) -> u64 {
        self.size.get()
    }

    /// Follows a flow that took `span` to deliver `bytes`. It grows faster than it shrinks: too small costs throughput.
    pub fn observe(&self, bytes: u64, span: Duration) {
        let (old, wanted) = (self.size(), (bytes as f64 * SPAN_S / span.as_secs_f64()) as u64);
        let new = wanted.clamp(old * 3 / 4, old * 4).clamp(self.smallest, LARGEST);
        self.size.set(new / self.segment * self.segment);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_follows_the_rate_within_bounds() {
        let batch = Batch::new(1000, 4000);
        for (rate, expected) in [(1e7, 60_000), (1e10, 524_000), (5e6, 30_000), (1e3, 12_000)] {
            (0..20).for_each(|_| batch.observe(batch.size(), Duration::from_secs_f64(batch.size() as f64 / rate)));
            assert!(batch.size().abs_diff(expected) <= 1000, "{} at {rate}", batch.size());
        }
    }
}

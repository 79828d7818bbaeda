//! The sending side of a link, as far as every packet needs it: one cache line.
//!
//! A plain FIFO port needs no queue. It is the time at which it falls idle, so a packet's departure is known as soon
//! as it arrives, and its arrival at the next node is the only event.

use crate::model::{Bytes, Rate, Time};

/// Bits after the point in `picos_per_byte`.
const FRACTION: u32 = 16;

/// Slower links that still work run at this rate, which keeps a packet's time on the wire below 2^59 ps.
const SLOWEST: Rate = Rate::from_bits_per_sec(1.0);

/// With these bounds, and the limit on times, [`Wire::send`] cannot overflow.
const LONGEST_PLAIN_WAIT: Time = Time::from_picos(1 << 58);
const MOST_PLAIN_PICOS_PER_BYTE: u64 = 1 << 47;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Wire {
    pub idle_at: Time,
    /// A packet that would wait less than this is just sent: it is not queued, marked, dropped or lost.
    /// Zero sends every packet the long way. The second is for ACKs that go ahead of queues.
    pub plain_below: [Time; 2],
    /// Zero while the link has failed.
    picos_per_byte: u64,
    pub delay: Time,
    /// What was given to the wire, including what will leave by `idle_at`.
    pub bytes: u64,
    /// Each packet's size times its wait in picoseconds: the queue's length integrated over time.
    pub waiting: f64,
    /// Since the rate last changed.
    pub longest_wait: Time,
}

impl Wire {
    pub fn new(rate: Rate, delay: Time) -> Self {
        Self { delay, ..Self::default() }.with_rate(rate)
    }

    /// Times are rounded up, so that a link never exceeds its rate.
    pub fn with_rate(self, rate: Rate) -> Self {
        let picos = 1e12 / rate.bytes_per_sec().max(SLOWEST.bytes_per_sec());
        let picos_per_byte = if rate > Rate::ZERO { (picos * f64::from(1 << FRACTION)).ceil() as u64 } else { 0 };
        Self { picos_per_byte, longest_wait: Time::ZERO, ..self }
    }

    /// The `plain_below` that is nearest to `wanted` and safe.
    pub fn safely_plain_below(&self, wanted: Time) -> Time {
        let is_safe = (1..MOST_PLAIN_PICOS_PER_BYTE).contains(&self.picos_per_byte);
        if is_safe { wanted.min(LONGEST_PLAIN_WAIT) } else { Time::ZERO }
    }

    /// Whether a packet is just sent, if it has to `wait` so long.
    #[inline(always)]
    pub fn is_plain(&self, goes_ahead: bool, wait: Time) -> bool {
        wait < self.plain_below[usize::from(goes_ahead)]
    }

    #[inline]
    pub fn is_down(&self) -> bool {
        self.picos_per_byte == 0
    }

    #[inline]
    pub fn time_for(&self, size: Bytes) -> Time {
        let picos = (u128::from(size.count()) * u128::from(self.picos_per_byte)).div_ceil(1 << FRACTION);
        Time::from_picos(picos.try_into().unwrap_or(u64::MAX))
    }

    /// Roughly what it carries in a picosecond.
    pub fn bytes_per_pico(&self) -> f64 {
        f64::from(1 << FRACTION) / self.picos_per_byte as f64
    }

    /// What the wire carries in `span`.
    pub fn bytes_in(&self, span: Time) -> Bytes {
        let bytes = (u128::from(span.picos()) << FRACTION).checked_div(self.picos_per_byte.into());
        Bytes::new(bytes.unwrap_or(0) as u64)
    }

    /// How long this wire takes over what `other`, which works, carries in `span`.
    pub fn time_like(&self, other: &Self, span: Time) -> Time {
        let picos = u128::from(span.picos()) * u128::from(self.picos_per_byte);
        Time::from_picos(picos.div_ceil(other.picos_per_byte.into()).try_into().unwrap_or(u64::MAX))
    }

    /// Sends a packet that came `at` and must `wait`, and returns when it reaches the other end.
    #[inline(always)]
    pub fn send(&mut self, at: Time, wait: Time, size: u16) -> Time {
        let on_wire = (u64::from(size) * self.picos_per_byte + ((1 << FRACTION) - 1)) >> FRACTION;
        let idle_at = at.picos() + wait.picos() + on_wire;
        self.idle_at = Time::from_picos(idle_at);
        self.bytes += u64::from(size);
        self.longest_wait = self.longest_wait.max(wait);
        self.count_wait(wait, size);
        Time::from_picos(idle_at + self.delay.picos())
    }

    /// As `send`, for a wait of any length.
    #[inline]
    pub fn send_after(&mut self, at: Time, wait: Time, size: u16) -> Time {
        self.idle_at = at + wait + self.time_for(Bytes::new(size.into()));
        self.bytes += u64::from(size);
        self.longest_wait = self.longest_wait.max(wait);
        self.count_wait(wait, size);
        self.idle_at + self.delay
    }

    #[inline(always)]
    pub fn count_wait(&mut self, wait: Time, size: u16) {
        self.waiting += wait.picos() as i64 as f64 * f64::from(size);
    }

    /// Takes back a wait that was counted in advance and will not happen.
    pub fn cancel_wait(&mut self, wait: Time, size: u16) {
        self.waiting = (self.waiting - wait.picos() as f64 * f64::from(size)).max(0.0);
    }

    /// What has left by `now`.
    pub fn carried(&self, now: Time) -> Bytes {
        Bytes::new(self.bytes) - self.bytes_in(self.idle_at - now)
    }
}

//! The kernel's timers, which count in ticks (jiffies), and a connection's one timer for retransmissions.

use crate::model::Time;

/// The timer wheel has levels of this many slots, and each level's slots are eight times as long as the last's.
const SLOTS: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    /// In picoseconds; zero makes timers exact.
    length: u64,
    /// How long before the start of the run the count of ticks was zero. All hosts tick together, as in the testbed.
    offset: u64,
}

impl Tick {
    pub fn new(length: Time, seed: u64) -> Self {
        Self { length: length.picos(), offset: seed % (length.picos() * SLOTS).max(1) }
    }

    pub fn round_up(self, span: Time) -> Time {
        span.picos().checked_next_multiple_of(self.length).map_or(span, Time::from_picos)
    }

    /// A tick less than `span` and one at least, or half of it where timers are exact.
    pub fn less(self, span: Time) -> Time {
        let tick = Time::from_picos(self.length);
        if self.length == 0 { span * 0.5 } else { (span - tick).max(tick) }
    }

    /// When a timer fires that was set at `from` for `span`: at the end of its slot in the wheel, so never early.
    pub fn expiry(self, from: Time, span: Time) -> Time {
        let Some(present) = (from.picos() + self.offset).checked_div(self.length) else { return from + span };
        let ticks = span.picos().div_ceil(self.length).max(1);
        let mut slot = 1;
        while ticks / slot >= SLOTS - 1 {
            slot *= 8;
        }
        Time::from_picos((((present + ticks) / slot + 1) * slot).saturating_mul(self.length) - self.offset)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Stopped,
    Timeout,
    Probe,
    /// The end of the time that RACK allows a segment to be overtaken.
    Reordering,
}

/// It is set again by nearly every ACK, so the rounding to ticks waits until the deadline has come.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    pub purpose: Purpose,
    from: Time,
    pub deadline: Time,
    is_rounded: bool,
}

impl Timer {
    pub const STOPPED: Self =
        Self { purpose: Purpose::Stopped, from: Time::ZERO, deadline: Time::NEVER, is_rounded: true };

    #[inline(always)]
    pub fn new(purpose: Purpose, from: Time, span: Time) -> Self {
        Self { purpose, from, deadline: from + span, is_rounded: false }
    }

    pub fn set_at(&self) -> Time {
        self.from
    }

    pub fn stop(&mut self) {
        *self = Self { from: self.from, ..Self::STOPPED };
    }

    pub fn is_due(&mut self, now: Time, tick: Tick) -> bool {
        if self.deadline <= now && !std::mem::replace(&mut self.is_rounded, true) {
            self.deadline = tick.expiry(self.from, self.deadline - self.from);
        }
        self.deadline <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_fires_after_the_tick_that_it_rounds_up_to_and_long_ones_are_coarser() {
        let tick = Tick::new(Time::from_millis(4), 0);
        for (from, micros, millis) in [(0, 2100, 8), (3, 2100, 8), (4, 2100, 12), (1, 200_100, 208), (1, 400_200, 416)]
        {
            assert_eq!(tick.expiry(Time::from_millis(from), Time::from_micros(micros)), Time::from_millis(millis));
        }
        let (from, span) = (Time::from_millis(3), Time::from_micros(2100));
        assert_eq!(Tick::new(Time::ZERO, 9).expiry(from, span), from + span);
    }
}

//! Times as floating-point picoseconds, since rounding one would cost more than working it out.

use crate::model::Time;
use crate::model::numbers::larger;

/// Exact for the first two hours, and to a nanosecond after a hundred days. Infinity is never.
pub type Moment = f64;

#[inline]
pub fn moment(time: Time) -> Moment {
    time.picos() as f64
}

/// A run lasts under 2^63 ps, so whatever is later never comes.
#[inline]
pub fn rounded(moment: Moment) -> Time {
    if moment < i64::MAX as f64 { Time::from_picos((moment + 0.5) as i64 as u64) } else { Time::NEVER }
}

/// When `left` bytes will have gone at `rate`; never at a zero of either sign, even if nothing is left.
#[inline]
pub fn finish_time(now: Moment, left: f64, rate: f64) -> Moment {
    now + larger(left, f64::MIN_POSITIVE) * (1e12 / rate.abs())
}

/// What is left `now` of what was `left` at `since`.
#[inline]
pub fn left_at(now: Moment, since: Moment, left: f64, rate: f64) -> f64 {
    left - rate * (1e-12 * (now - since))
}

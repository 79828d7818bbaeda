//! The largest run that is accepted. Sizes are checked against these before memory is taken.

use super::{Bytes, Error, Result, Time};

pub const MAX_HOSTS: u64 = 1_000_000;
pub const MAX_CABLES: u64 = 4_000_000;
pub const MAX_FLOWS: u64 = 100_000_000;
/// Leaves room to add two times without overflow.
pub const MAX_TIME: Time = Time::from_secs(100 * 24 * 3600);
/// Sizes up to here are exact as `f64`.
pub const MAX_SIZE: Bytes = Bytes::new(1 << 53);
/// A policy that asks to be woken at the present again and again must not stop the clock.
pub const SHORTEST_SLEEP: Time = Time::from_micros(1);

/// Refuses `count` things when at most `limit` are allowed. A count is a float so that products cannot overflow.
pub fn check(count: f64, limit: u64, things: &str) -> Result<()> {
    if count <= limit as f64 {
        return Ok(());
    }
    Err(Error::input(format!("this makes {count:.0} {things}; the limit is {limit}")))
}

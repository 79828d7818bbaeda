//! Cuts time into ticks.

use crate::model::Time;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// With 64 bits after the point.
    ticks_per_pico: u64,
}

impl Clock {
    /// Ticks last the largest power of two of picoseconds that is at most `resolution`.
    pub fn new(resolution: Time) -> Self {
        Self { ticks_per_pico: 1 << (u64::BITS - resolution.picos().max(2).ilog2()) }
    }

    /// Ticks last at most `resolution`, and times that are `window` apart are at least the returned number of ticks apart.
    pub fn dividing(window: Time, resolution: Time) -> (Self, u64) {
        let ticks = window.picos().div_ceil(resolution.picos().max(2));
        (Self { ticks_per_pico: (u128::from(ticks) << u64::BITS).div_ceil(window.picos().into()) as u64 }, ticks)
    }

    #[inline(always)]
    pub fn tick_of(self, time: Time) -> u64 {
        ((u128::from(time.picos()) * u128::from(self.ticks_per_pico)) >> u64::BITS) as u64
    }

    pub fn start_of(self, tick: u64) -> Time {
        let picos = (u128::from(tick) << u64::BITS).div_ceil(self.ticks_per_pico.into());
        picos.try_into().map_or(Time::NEVER, Time::from_picos)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_window_s_delay_never_lands_inside_the_window(window in 1000..5_000_000u64, resolution in 0..9_000_000u64, time in 0..1u64 << 63) {
            let [window, resolution, time] = [window, resolution, time].map(Time::from_picos);
            let (clock, ticks) = Clock::dividing(window, resolution);
            let tick = clock.tick_of(time);
            let start = clock.start_of(tick);
            prop_assert!(start <= time && clock.tick_of(start) == tick && time < clock.start_of(tick + 1));
            prop_assert!(clock.tick_of(start + window) >= tick + ticks);
        }
    }
}

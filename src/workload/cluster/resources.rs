//! CPU and memory, as one value.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

/// Lets ten demands of 0.1 fill a capacity of 1, whatever their rounding.
const TOLERANCE: f64 = 1.0 + 1e-10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    pub cpu: f64,
    pub memory: f64,
}

impl Resources {
    pub const ZERO: Self = Self { cpu: 0.0, memory: 0.0 };

    #[inline]
    pub fn fits_in(self, room: Self) -> bool {
        self.cpu <= room.cpu * TOLERANCE && self.memory <= room.memory * TOLERANCE
    }

    /// The larger amount of each resource.
    pub fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), memory: self.memory.max(other.memory) }
    }

    /// Each resource as a share of that of `whole`.
    #[inline]
    pub fn share_of(self, whole: Self) -> Self {
        Self { cpu: self.cpu / whole.cpu, memory: self.memory / whole.memory }
    }

    /// The larger of its two shares of `whole`.
    #[inline]
    pub fn dominant_share(self, whole: Self) -> f64 {
        let shares = self.share_of(whole);
        shares.cpu.max(shares.memory)
    }

    /// The name of a resource of which this needs more than `room` has, with both amounts in words.
    pub fn shortage(self, room: Self, has_units: bool) -> Option<(&'static str, String, String)> {
        let (name, unit, needed, offered) = match self {
            _ if self.fits_in(room) => return None,
            Self { cpu, .. } if cpu > room.cpu * TOLERANCE => ("CPU", " cores", cpu, room.cpu),
            Self { memory, .. } => ("memory", " GiB", memory, room.memory),
        };
        let in_words = |amount: f64| format!("{}{}", amount as f32, if has_units { unit } else { "" });
        Some((name, in_words(needed), in_words(offered)))
    }
}

impl Add for Resources {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory }
    }
}

impl Sub for Resources {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self { cpu: self.cpu - other.cpu, memory: self.memory - other.memory }
    }
}

impl Mul<f64> for Resources {
    type Output = Self;

    #[inline]
    fn mul(self, factor: f64) -> Self {
        Self { cpu: self.cpu * factor, memory: self.memory * factor }
    }
}

impl AddAssign for Resources {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, Add::add)
    }
}

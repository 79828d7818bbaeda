//! Time, size, rate and power as distinct types. Their text forms are in `quantity`.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

/// An instant since the start of a run, or a span, in whole picoseconds: a byte at 400 Gbit/s lasts 20.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// The start of a run.
    pub const ZERO: Self = Self(0);
    /// Later than anything that happens. Sums saturate here.
    pub const NEVER: Self = Self(u64::MAX);

    /// From picoseconds.
    #[inline]
    pub const fn from_picos(picos: u64) -> Self {
        Self(picos)
    }

    /// From microseconds.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros.saturating_mul(1_000_000))
    }

    /// From milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000_000))
    }

    /// From whole seconds.
    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000_000_000))
    }

    /// The nearest time; negative values give zero and huge ones [`Time::NEVER`].
    #[inline]
    pub fn from_secs_f64(secs: f64) -> Self {
        Self((secs * 1e12 + 0.5) as u64)
    }

    /// In picoseconds.
    #[inline]
    pub const fn picos(self) -> u64 {
        self.0
    }

    /// In seconds.
    #[inline]
    pub fn secs(self) -> f64 {
        self.0 as f64 / 1e12
    }

    /// The first multiple of `interval` after this time.
    pub(crate) fn next_multiple_of(self, interval: Self) -> Self {
        Self((self.0 / interval.0 + 1).saturating_mul(interval.0))
    }
}

impl From<std::time::Duration> for Time {
    fn from(span: std::time::Duration) -> Self {
        Self(u64::try_from(span.as_nanos() * 1000).unwrap_or(u64::MAX))
    }
}

impl From<Time> for std::time::Duration {
    fn from(span: Time) -> Self {
        Self::from_nanos(span.0.div_ceil(1000))
    }
}

impl Mul<f64> for Time {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor + 0.5) as u64)
    }
}

/// An amount of data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(u64);

impl Bytes {
    /// No data.
    pub const ZERO: Self = Self(0);

    /// From a number of bytes.
    #[inline]
    pub const fn new(count: u64) -> Self {
        Self(count)
    }

    /// The number of bytes.
    #[inline]
    pub const fn count(self) -> u64 {
        self.0
    }

    /// The number of bytes, for arithmetic.
    #[inline]
    pub const fn as_f64(self) -> f64 {
        self.0 as f64
    }
}

/// Sums and differences saturate, so `NEVER` stays the latest time and nothing is ever negative.
macro_rules! saturating_arithmetic {
    ($($name:ident),*) => {$(
        impl Add for $name {
            type Output = Self;

            #[inline]
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl Sub for $name {
            type Output = Self;

            #[inline]
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl AddAssign for $name {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl SubAssign for $name {
            #[inline]
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold(Self::ZERO, Add::add)
            }
        }
    )*};
}
saturating_arithmetic!(Time, Bytes);

/// A data rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Rate {
    bytes_per_sec: f64,
}

impl Rate {
    /// Nothing moves.
    pub const ZERO: Self = Self { bytes_per_sec: 0.0 };

    /// From bits a second.
    #[inline]
    pub const fn from_bits_per_sec(bits: f64) -> Self {
        Self { bytes_per_sec: bits / 8.0 }
    }

    /// From bytes a second.
    #[inline]
    pub const fn from_bytes_per_sec(bytes_per_sec: f64) -> Self {
        Self { bytes_per_sec }
    }

    /// In bits a second.
    #[inline]
    pub const fn bits_per_sec(self) -> f64 {
        self.bytes_per_sec * 8.0
    }

    /// In bytes a second.
    #[inline]
    pub const fn bytes_per_sec(self) -> f64 {
        self.bytes_per_sec
    }

    /// How long `size` takes at this rate.
    pub fn time_for(self, size: Bytes) -> Time {
        Time::from_secs_f64(size.as_f64() / self.bytes_per_sec)
    }

    /// The whole bytes that move in `span` at this rate.
    pub fn bytes_in(self, span: Time) -> Bytes {
        Bytes((self.bytes_per_sec * span.secs()).round() as u64)
    }
}

impl Mul<f64> for Rate {
    type Output = Self;

    #[inline]
    fn mul(self, factor: f64) -> Self {
        Self { bytes_per_sec: self.bytes_per_sec * factor }
    }
}

/// Electrical power.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Power(f64);

impl Power {
    /// From watts.
    pub const fn from_watts(watts: f64) -> Self {
        Self(watts)
    }

    /// In watts.
    pub const fn watts(self) -> f64 {
        self.0
    }
}

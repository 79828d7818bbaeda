//! Between a scenario's units and real ones.

use std::time::Duration;

use crate::testbed::{Plan, Tcp};

use crate::model::{Bytes, Rate, Time};

/// In bytes a second. Below the first a flow would look paused, and the second is beyond any machine.
pub const SLOWEST: f64 = 1000.0;
pub const FASTEST: f64 = 1e12;

/// Real frames have a header of 66 bytes: for another size, links run at the rate that gives the same payload rate.
/// And dilation makes all rates lower and all times longer.
#[derive(Clone, Copy)]
pub struct Scale {
    frame: f64,
    dilation: f64,
}

impl Scale {
    pub fn new(tcp: &Tcp, dilation: f64) -> Self {
        Self { frame: f64::from(tcp.frame()) / f64::from(tcp.mss + tcp.nominal_header), dilation }
    }

    pub fn of(plan: &Plan) -> Self {
        Self::new(&plan.tcp, plan.dilation)
    }

    /// The real bytes a second of payload that stand for `rate`.
    pub fn payload_rate(self, rate: Rate) -> f64 {
        (rate.bytes_per_sec() / self.dilation).min(FASTEST)
    }

    /// The bytes a second of real frames that stand for `rate`.
    pub fn frame_rate(self, rate: Rate) -> f64 {
        self.payload_rate(rate * self.frame)
    }

    /// The rate that so many bytes a second of real frames stand for.
    pub fn rate(self, frame_rate: f64) -> Rate {
        Rate::from_bytes_per_sec(frame_rate / self.frame * self.dilation)
    }

    pub fn frame_bytes_per_byte(self) -> f64 {
        self.frame
    }

    /// The bytes of real frames that stand for `size`.
    pub fn frame_bytes(self, size: Bytes) -> u64 {
        (size.as_f64() * self.frame).round() as u64
    }

    /// The size that so many bytes of real frames stand for.
    pub fn size(self, frame_bytes: u64) -> Bytes {
        Bytes::new((frame_bytes as f64 / self.frame).round() as u64)
    }

    pub fn real_time(self, time: Time) -> Duration {
        Duration::from_secs_f64(time.secs() * self.dilation)
    }

    pub fn time(self, real: Duration) -> Time {
        Time::from_secs_f64(real.as_secs_f64() / self.dilation)
    }
}

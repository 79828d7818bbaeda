//! A probe: an endless flow, measured at its receiver once it has warmed up.

use super::access::Moving;
use super::keys::TransferKey;
use crate::model::{Bytes, HostId, Rate, Result, Time};

/// The share of a probe's window that is discarded, while TCP finds its rate.
pub const WARM_UP: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct ProbePath {
    pub src: HostId,
    pub dst: HostId,
    /// Chooses among equal paths; any of them if `None`.
    pub key: Option<u64>,
}

#[derive(Debug)]
pub struct Flood {
    flow: TransferKey,
    warm_at: Time,
    measured_for: Time,
    /// When the warm-up ended, and what had been delivered by then.
    warm: Option<(Time, Bytes)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The payload rate after the warm-up.
    pub rate: Rate,
    /// All that it delivered, the warm-up included.
    pub delivered: Bytes,
}

impl Flood {
    pub fn start(world: &mut impl Moving, path: ProbePath, window: Time) -> Result<Self> {
        let warm_up = window * WARM_UP;
        Ok(Self {
            flow: world.start_probe(path.src, path.dst, path.key)?,
            warm_at: world.now() + warm_up,
            measured_for: window - warm_up,
            warm: None,
        })
    }

    pub fn flow(&self) -> TransferKey {
        self.flow
    }

    /// When to call [`Flood::poll`].
    pub fn due(&self) -> Time {
        self.warm.map_or(self.warm_at, |(since, _)| since + self.measured_for)
    }

    /// Once its window is over, stops the flow and returns what it found.
    pub fn poll(&mut self, world: &mut impl Moving) -> Result<Option<Reading>> {
        if world.now() < self.due() {
            return Ok(None);
        }
        let so_far = world.delivered(&[self.flow])?[0];
        let Some((since, before)) = self.warm else {
            self.warm = Some((world.now(), so_far));
            return Ok(None);
        };
        let rate = Rate::from_bytes_per_sec((so_far - before).as_f64() / (world.now() - since).secs());
        Ok(Some(Reading { rate, delivered: world.stop_transfer(self.flow)? }))
    }
}

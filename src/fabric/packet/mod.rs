//! Packet mode: every segment and every ACK crosses every link of its path, in virtual time.
//!
//! `emulator` takes events from the `calendar`, and gives each to the `network` or to the `hosts`, which run `tcp`
//! and `roce`.

mod calendar;
mod capture;
mod emulator;
mod event;
mod hosts;
#[cfg(target_os = "linux")]
mod live;
mod network;
mod review;
mod roce;
mod tcp;
#[cfg(test)]
mod tests;

use emulator::Emulator;
#[cfg(target_os = "linux")]
pub use live::{LiveEvent, LiveNetwork, LivePacket, PathId};
pub use review::{review, review_ports};

use super::{Fabric, Setup};
use crate::model::Result;

pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
    review(setup)?;
    Emulator::open(setup)
}

//! Packet mode: every segment and every ACK crosses every link of its path, in virtual time.
//!
//! The network is cut into parts, which `rounds` runs. A part takes events from its `calendar`, and gives each to its
//! `network` or to its `hosts`, which run `tcp`, `roce` and `ndp`. `emulator` is what the engine sees.

#![expect(clippy::vec_box, reason = "parts are handed from thread to thread in every round")]

mod calendar;
mod capture;
mod emulator;
mod event;
mod hosts;
#[cfg(target_os = "linux")]
mod live;
mod ndp;
mod network;
mod prefetch;
mod review;
mod roce;
mod round_trip;
mod rounds;
mod target;
mod tcp;
#[cfg(test)]
mod tests;

use emulator::Emulator;
#[cfg(target_os = "linux")]
pub use live::{LiveEvent, LiveNetwork, LivePacket, PathId};
use network::Partition;
pub use review::{review, review_ports};
use rounds::Threads;

use super::{Fabric, Setup};
use crate::model::Result;

pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
    review(setup)?;
    let threads = Threads { count: setup.threads, insist: false };
    Ok(Box::new(Emulator::new(setup, &Partition::of(&setup.topology), threads)?))
}

//! The memory that a run takes, which follows the flows and coflows that are in progress at once.

use super::Engine;
use crate::model::{Bytes, Error, Fluid, Mode, Result, memory};

/// Bytes, fitted to the peak memory of all-to-alls on a switch and on a leaf-spine in flow mode.
const PROGRAM: f64 = 12e6;
const PER_LINK: f64 = 500.0;
const PER_IDEAL_FLOW: f64 = 185.0;
const PER_HOP: f64 = 48.0;
const PER_VIEWED_FLOW: f64 = 20.0;
/// Fitted to a backlog of Poisson flows, each of which is a coflow. An all-to-all's connections take a quarter less.
const PER_COFLOW: f64 = 240.0;
const PER_VIEWED_COFLOW: f64 = 880.0;
const PER_FLOW_OF_TRAINS: f64 = 1100.0;
const PER_FLOW_OF_PACKETS: f64 = 2000.0;
/// Any machine has this much, so a smaller run need not ask.
const SURELY_THERE: f64 = 20e6;

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    mode: Mode,
    fixed: f64,
    per_flow: f64,
    per_coflow: f64,
}

impl Engine<'_> {
    pub fn footprint(&self, mode: Mode) -> Footprint {
        let carried = match (mode, self.setup.transport.fluid) {
            (Mode::Flow, Fluid::Ideal) => PER_IDEAL_FLOW,
            (Mode::Flow, Fluid::Tcp) => PER_FLOW_OF_TRAINS,
            _ => PER_FLOW_OF_PACKETS,
        };
        let hops = if self.setup.topology.racks().len() == 1 { 2.0 } else { 4.0 };
        Footprint {
            mode,
            fixed: PROGRAM + PER_LINK * self.setup.topology.links().len() as f64,
            per_flow: carried + PER_HOP * hops + if self.is_viewed() { PER_VIEWED_FLOW } else { 0.0 },
            per_coflow: PER_COFLOW + if self.is_viewed() { PER_VIEWED_COFLOW } else { 0.0 },
        }
    }

    /// Fails if the flows that are sure to be in progress together cannot fit.
    pub(super) fn require_room(&self, mode: Mode) -> Result<()> {
        let footprint = self.footprint(mode);
        let extents = self.drivers.iter().map(|driver| driver.extent());
        extents.filter(|extent| extent.last_arrival <= self.setup.duration).try_for_each(|extent| {
            footprint.require_room(extent.at_once, (extent.at_once as f64 / extent.width()) as u64)
        })
    }
}

impl Footprint {
    /// With so many of each in progress.
    pub fn bytes(&self, flows: f64, coflows: f64) -> f64 {
        self.fixed + self.per_flow * flows + self.per_coflow * coflows
    }

    pub(super) fn require_room(&self, flows: u64, coflows: u64) -> Result<()> {
        let needed = self.bytes(flows as f64, coflows as f64);
        if needed - self.fixed <= SURELY_THERE || needed <= memory::LIMIT.as_f64() {
            return Ok(());
        }
        let (needed, limit, mode) = (Bytes::new(needed as u64), *memory::LIMIT, self.mode);
        let problem =
            format!("{flows} flows at once need about {needed:.2} of memory in {mode} mode, and there is {limit:.2}");
        Err(Error::input(problem).with_help("use fewer hosts or a lower load, or a machine with more memory"))
    }
}

//! The memory that a run takes, which follows the flows that are in progress at once.

use super::Engine;
use crate::model::{Bytes, Error, Fluid, Mode, Result, memory};

/// Bytes, fitted to the peak memory of all-to-alls on a switch, in each mode, and on a leaf-spine in flow mode.
const PROGRAM: f64 = 12e6;
const PER_LINK: f64 = 500.0;
const PER_IDEAL_FLOW: f64 = 185.0;
const PER_FLOW_OF_TRAINS: f64 = 820.0;
const PER_FLOW_OF_PACKETS: f64 = 1500.0;
const PER_HOP: f64 = 48.0;
const PER_VIEWED_FLOW: f64 = 20.0;
/// Any machine has this much, so a smaller run need not ask.
const SURELY_THERE: f64 = 50e6;

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    mode: Mode,
    fixed: f64,
    per_flow: f64,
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
        }
    }

    /// How many flows are sure to be in progress together, unless the run ends before all have arrived.
    pub(super) fn flows_at_once(&self) -> u64 {
        let extents = self.drivers.iter().map(|driver| driver.extent());
        extents.filter(|extent| extent.last_arrival <= self.setup.duration).map(|it| it.at_once).max().unwrap_or(0)
    }
}

impl Footprint {
    /// With so many flows in progress.
    pub fn bytes(&self, flows: f64) -> f64 {
        self.fixed + self.per_flow * flows
    }

    pub(super) fn require_room(&self, flows: u64) -> Result<()> {
        let needed = self.bytes(flows as f64);
        if self.per_flow * flows as f64 <= SURELY_THERE || needed <= memory::LIMIT.as_f64() {
            return Ok(());
        }
        let (needed, limit, mode) = (Bytes::new(needed as u64), *memory::LIMIT, self.mode);
        let problem =
            format!("{flows} flows at once need about {needed:.2} of memory in {mode} mode, and there is {limit:.2}");
        Err(Error::input(problem).with_help("use fewer hosts or a lower load, or a machine with more memory"))
    }
}

//! A fabric under test, with the means to measure it.

use super::two_racks::TwoRacks;
use crate::fabric::{self, Fabric, FlowEnd, Load, NetworkKind};
use crate::model::{Bytes, Error, FlowId, Fluid, LinkId, Mode, Rate, Result, Route, Time, Transport, Treatment};

pub const WIRE_RATE: Rate = Rate::from_bits_per_sec(100e6);
/// How long TCP gets to adapt to a change, and then how long it is measured.
const SETTLING: Time = Time::from_millis(150);
const WINDOW: Time = Time::from_millis(350);
/// Several timeouts with their back-off.
const PATIENCE: Time = Time::from_secs(10);

/// Hosts 0 to 2 are in one rack and 3 to 5 in the other.
pub struct Rig {
    pub fabric: Box<dyn Fabric>,
    pub now: Time,
    pub ended: Vec<FlowEnd>,
    racks: TwoRacks,
    tolerance: f64,
}

/// This share of a link's payload rate.
pub fn share(share: f64) -> Rate {
    WIRE_RATE * (Transport::default().efficiency() * share)
}

/// What a whole link carries in this many seconds.
pub fn worth(secs: f64) -> Bytes {
    share(1.0).bytes_in(Time::from_secs_f64(secs))
}

pub fn require(holds: bool, promise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::failed(format!("expected that {promise}"))) }
}

impl Rig {
    pub fn open(mode: Mode, network: NetworkKind, fluid: Fluid) -> Result<Self> {
        let racks = TwoRacks::new(3, WIRE_RATE, Time::from_micros(5));
        let tolerance = match mode {
            Mode::Flow if fluid == Fluid::Ideal => 0.001,
            Mode::Flow | Mode::Packet => 0.05,
            Mode::Testbed => 0.25,
        };
        let mut setup = racks.setup();
        (setup.testbed.network, setup.transport.fluid) = (network, fluid);
        Ok(Self { fabric: fabric::open(mode, &setup)?, now: Time::ZERO, ended: Vec::new(), racks, tolerance })
    }

    pub fn route(&self, from: usize, to: usize, core: usize) -> Route {
        self.racks.route(from, to, core)
    }

    pub fn prepare(&mut self, id: usize, (from, to): (usize, usize), load: Load) -> Result<FlowId> {
        self.fabric.prepare(FlowId::new(id), &self.route(from, to, 0), load, 0)?;
        Ok(FlowId::new(id))
    }

    pub fn start(&mut self, id: usize, hosts: (usize, usize), load: Load, treatment: Treatment) -> Result<FlowId> {
        let flow = self.prepare(id, hosts, load)?;
        self.fabric.start(flow, treatment)?;
        Ok(flow)
    }

    pub fn wait(&mut self, span: Time) -> Result<()> {
        // A real clock has moved on since it was last read.
        self.now = self.fabric.advance(self.now, &mut self.ended)?;
        let until = self.now + span;
        while self.now < until {
            self.now = self.fabric.advance(until, &mut self.ended)?;
        }
        Ok(())
    }

    /// Waits for `flow` to end, takes its report, and returns its time in seconds.
    pub fn end_of(&mut self, flow: FlowId) -> Result<f64> {
        let until = self.now + PATIENCE;
        loop {
            if let Some(place) = self.ended.iter().position(|end| end.flow == flow) {
                return Ok(self.ended.remove(place).at.secs());
            }
            require(self.now < until, &format!("flow {} ends", flow.index()))?;
            self.now = self.fabric.advance(until, &mut self.ended)?;
        }
    }

    pub fn delivered(&mut self, flow: FlowId) -> Result<Bytes> {
        let mut delivered = [Bytes::ZERO];
        self.fabric.delivered(&[flow], &mut delivered)?;
        Ok(delivered[0])
    }

    pub fn link_bytes(&mut self, link: LinkId) -> Result<Bytes> {
        let mut carried = vec![Bytes::ZERO; self.racks.topology.links().len()];
        self.fabric.link_bytes(&mut carried)?;
        Ok(carried[link.index()])
    }

    /// Waits until `flow` delivers again, as TCP does only after a timeout.
    pub fn await_progress(&mut self, flow: FlowId) -> Result<()> {
        let (before, until) = (self.delivered(flow)?, self.now + PATIENCE);
        while self.delivered(flow)? < before + worth(0.02) {
            require(self.now < until, &format!("flow {} moves again", flow.index()))?;
            self.wait(Time::from_millis(20))?;
        }
        Ok(())
    }

    /// Lets things settle, then checks that each flow gets its share of a link.
    pub fn expect_shares(&mut self, expected: &[(FlowId, f64)]) -> Result<()> {
        let flows: Vec<FlowId> = expected.iter().map(|&(flow, _)| flow).collect();
        let (mut before, mut after) = (vec![Bytes::ZERO; flows.len()], vec![Bytes::ZERO; flows.len()]);
        self.wait(SETTLING)?;
        let start = self.now;
        self.fabric.delivered(&flows, &mut before)?;
        self.wait(WINDOW)?;
        self.fabric.delivered(&flows, &mut after)?;
        let whole_link = worth((self.now - start).secs()).as_f64();
        for (place, &(flow, share)) in expected.iter().enumerate() {
            let measured = (after[place] - before[place]).as_f64() / whole_link;
            self.expect(&format!("the share of flow {} at {:.3}", flow.index(), self.now), measured, share)?;
        }
        Ok(())
    }

    /// Values under a quarter get the tolerance of a quarter, so that zero can be expected.
    pub fn expect(&self, what: &str, measured: f64, expected: f64) -> Result<()> {
        let allowed = self.tolerance * expected.max(0.25);
        require(
            (measured - expected).abs() <= allowed,
            &format!("{what} is {expected:.4} within {allowed:.4}, but it is {measured:.4}"),
        )
    }
}

//! The three ways to move bytes, behind one trait.

pub mod conformance;
mod flow;
mod packet;
mod programs;
mod report;
#[cfg_attr(not(target_os = "linux"), path = "no_testbed.rs")]
pub mod testbed;
mod testbed_settings;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

pub use programs::{Ending, Launch, ProgramFlow, ProgramStatus, ProgramUsage, Programs};
pub use report::{Fidelity, LinkReport, PacketCounts, Report, TcpFacts};
pub use testbed_settings::{Dilation, NetworkKind, TestbedSettings};

use crate::model::{Bytes, Error, FlowId, Fluid, LinkId, Mode, Protocol, Rate, Result, Time, Transport, Treatment};
use crate::topology::Topology;
use crate::transport::Catalog;

/// How long [`Fabric::advance`] works or waits before it lets its caller look up.
const LONGEST_TURN: Duration = Duration::from_millis(50);

/// What `mode` would approximate in `setup`, for the summary; an error if that would change the experiment.
pub fn review(mode: Mode, setup: &Setup) -> Result<Vec<String>> {
    let mut notes = match mode {
        Mode::Flow => flow::review(setup),
        Mode::Packet => packet::review(setup),
        Mode::Testbed => testbed::review(setup),
    }?;
    // Several transports may draw the same note.
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    Ok(notes)
}

/// Whether `mode` moves whole segments, and no fluid.
pub fn has_segments(mode: Mode, setup: &Setup) -> bool {
    mode != Mode::Flow || setup.transport.fluid == Fluid::Tcp
}

pub fn open(mode: Mode, setup: &Setup) -> Result<Box<dyn Fabric>> {
    match mode {
        Mode::Flow => flow::open(setup),
        Mode::Packet => packet::open(setup),
        Mode::Testbed => testbed::open(setup),
    }
}

/// What a fabric is built from.
#[derive(Clone, Debug)]
pub struct Setup {
    pub topology: Arc<Topology>,
    pub transport: Transport,
    /// Those of the workloads that have their own.
    pub workload_transports: Vec<Transport>,
    pub congestion: Catalog,
    pub seed: u64,
    /// Whether any flow may be put in a class other than the first. Plain ports are faster.
    pub uses_classes: bool,
    /// Links whose packets, both ways, are written to a capture file each.
    pub captures: Vec<(LinkId, std::path::PathBuf)>,
    pub testbed: TestbedSettings,
    /// Whether users' programs send too.
    pub runs_programs: bool,
    /// The lab whose network the testbed uses, in place of building one.
    pub lab: Option<String>,
    /// How many threads packet mode may use. No result depends on it.
    pub threads: usize,
    /// How long the run may last.
    pub duration: Time,
}

impl Setup {
    /// With one transport, the built-in congestion controls, one class and no captures.
    pub fn new(topology: Arc<Topology>, transport: Transport, seed: u64) -> Self {
        let (workload_transports, congestion, captures, testbed, runs_programs, lab) = Default::default();
        Self {
            topology,
            transport,
            workload_transports,
            congestion,
            seed,
            uses_classes: false,
            captures,
            testbed,
            runs_programs,
            lab,
            threads: 1,
            duration: Time::NEVER,
        }
    }

    /// Refuses RoCE, NDP, balancers, RED and shared buffers on behalf of `what`, which cannot run them.
    fn require_plain_tcp(&self, what: &str, help: &str) -> Result<()> {
        let refusal = |feature: &str| Error::input(format!("{what} cannot run {feature}")).with_help(help);
        if let Some(transport) = self.transports().find(|transport| transport.protocol != Protocol::Tcp) {
            let name = if transport.protocol == Protocol::Roce { "RoCE" } else { "NDP" };
            return Err(transport.blame("protocol", refusal(name)));
        }
        if !self.topology.balance.is_ecmp() {
            return Err(refusal("a balancer other than `ecmp`").at_key("topology.balance"));
        }
        match self.topology.links().iter().find(|link| link.port.is_managed()) {
            Some(link) if link.port.red.is_some() => Err(refusal("RED marking").at_key("topology.ecn")),
            Some(_) => Err(refusal("a shared buffer").at_key("topology.shared_buffer")),
            None => Ok(()),
        }
    }

    pub fn has(&self, protocol: Protocol) -> bool {
        self.transports().any(|transport| transport.protocol == protocol)
    }

    /// The scenario's transport and then the workloads' own. [`Fabric::prepare`] numbers them in this order.
    pub fn transports(&self) -> impl Iterator<Item = &Transport> {
        std::iter::once(&self.transport).chain(&self.workload_transports)
    }
}

/// What a flow carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    /// This much payload over TCP; at least one byte.
    Sized(Bytes),
    /// TCP until it is stopped.
    Endless,
    /// Datagrams at this payload rate, whatever is lost, until it is stopped. It is never steered.
    Datagrams(Rate),
}

/// A flow whose receiver has its last byte.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FlowEnd {
    pub flow: FlowId,
    pub at: Time,
    pub tcp: Option<TcpFacts>,
}

/// Moves bytes, and knows nothing of coflows, tasks or policies.
///
/// Sizes, caps and deliveries count payload; capacities and link counters count what is on the wire. Flow ids are
/// small, and an id may be prepared again as soon as its flow has been reported ended, or stopped. In real time a flow
/// can end before `advance` has said so: every call on it is then harmless, and `stop` withdraws the report.
pub trait Fabric {
    /// How long before its start a flow is best prepared.
    fn lead_time(&self) -> Time {
        Time::ZERO
    }

    /// Readies a flow along `route`, which has at least one link, and sends no payload. `transport` is a position
    /// in [`Setup::transports`].
    fn prepare(&mut self, flow: FlowId, route: &[LinkId], load: Load, transport: usize) -> Result<()>;

    /// Starts a prepared flow. A real clock runs from the first call to this or to `advance`.
    fn start(&mut self, flow: FlowId, treatment: Treatment) -> Result<()>;

    /// Changes how started flows are treated.
    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()>;

    /// Steers each of `flows` to the first class and its cap in bytes a second, of which zero is a pause.
    fn cap(&mut self, flows: &[FlowId], caps: &[f64]) -> Result<()> {
        self.steer(&capped(flows, caps).collect::<Vec<_>>())
    }

    /// Abandons a prepared or started flow, and returns what was delivered.
    fn stop(&mut self, flow: FlowId) -> Result<Bytes>;

    /// Ends all sending at once, where time passes by itself. Flows can then only be read and stopped.
    fn halt(&mut self) -> Result<()> {
        Ok(())
    }

    /// Moves a prepared or started flow to another path between the same hosts. TCP's state survives.
    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()>;

    /// Sets the wire rate of one direction of a cable. Zero is a failure.
    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()>;

    /// Runs until flows end or until `until`, adds those flows to `ended`, and returns the time reached. In packet mode
    /// a large network runs on to the end of its window, so the ends may lie a little before that time.
    ///
    /// It returns early, with nothing ended, after about [`LONGEST_TURN`], so that the caller can notice Ctrl-C;
    /// that must not change a simulated result. When nothing can ever happen it returns `until`, even `NEVER`.
    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time>;

    /// Adds more of the flows that the last `advance` ended, if they were too many to hand over at once. It is called
    /// until it adds none, before anything else is.
    fn more_ends(&mut self, _ended: &mut Vec<FlowEnd>) {}

    /// What each of `flows` has delivered in order so far.
    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()>;

    /// What each of `flows`, which have these sizes, has yet to deliver. A fluid has parts of bytes left, and flows
    /// paced by them end exactly together.
    fn left(&mut self, flows: &[FlowId], sizes: &[f64], into: &mut [f64]) -> Result<()> {
        let mut delivered = vec![Bytes::ZERO; flows.len()];
        self.delivered(flows, &mut delivered)?;
        into.iter_mut().zip(sizes).zip(delivered).for_each(|((left, size), done)| *left = size - done.as_f64());
        Ok(())
    }

    /// What each link has carried so far.
    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()>;

    /// What one link has carried so far; `None` if this fabric cannot tell at next to no cost.
    fn bytes_on(&mut self, _link: LinkId) -> Option<Bytes> {
        None
    }

    /// What waits at each link now; `false` if this fabric has no queues to read.
    fn queue_bytes(&mut self, _into: &mut [Bytes]) -> Result<bool> {
        Ok(false)
    }

    /// The congestion window of each of `flows`; `false` if this fabric has none to read.
    fn windows(&mut self, _flows: &[FlowId], _into: &mut [Bytes]) -> Result<bool> {
        Ok(false)
    }

    /// `None` if this fabric has no real hosts.
    fn programs(&mut self) -> Option<&mut dyn Programs> {
        None
    }

    fn finish(self: Box<Self>) -> Result<Report>;
}

/// What [`Fabric::cap`] asks for, flow by flow.
fn capped(flows: &[FlowId], caps: &[f64]) -> impl Iterator<Item = (FlowId, Treatment)> + Clone {
    flows.iter().zip(caps).map(|(&flow, &cap)| (flow, Treatment::capped(Rate::from_bytes_per_sec(cap))))
}

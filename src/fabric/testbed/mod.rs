//! Kernel TCP between network namespaces, in real time: the adapter to `testbed`.

mod checkup;
mod connections;
mod dilation;
mod fidelity;
mod plan;
mod programs;
mod review;
mod scale;
mod switches;

use std::time::{Duration, Instant};

use crate::testbed::{self, Counters, Lab, Order, Plan, Run, Tcp};
pub use checkup::{Capacity, Check, capacity, checks};
pub use dilation::least_dilation;
pub use fidelity::of_lab as lab_fidelity;
pub use plan::plan;
pub use review::{check_rate, review};
pub use scale::Scale;

use super::{Fabric, FlowEnd, LONGEST_TURN, LinkReport, Load, Programs, Report, Setup, TcpFacts};
use crate::model::{Bytes, Error, FlowId, Limit, LinkId, Rate, Result, Route, Time, Treatment};

/// What the machine may need to set up paths and sockets.
const SETTING_UP: Duration = Duration::from_millis(500);
/// What a handshake may spend in queues. It counts only under dilation.
const QUEUEING: Time = Time::from_millis(10);

/// Lets this program act as the testbed's worker. Call it on the first line of `main`, before any thread starts.
///
/// The testbed runs the current program again to hold its namespaces. In that process this function never returns;
/// in any other it returns at once.
pub fn serve_if_worker() {
    testbed::serve_if_worker(switches::make);
}

pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
    review(setup)?;
    open_as(setup, plan(setup))
}

fn open_as(setup: &Setup, own: Plan) -> Result<Box<dyn Fabric>> {
    let mut tcps: Vec<Option<Tcp>> = own.tcps().cloned().map(Some).collect();
    let (run, plan) = match &setup.lab {
        Some(name) => join(name, setup)?,
        None => {
            tcps[0] = None;
            (Run::start(&own)?, own)
        }
    };
    let scale = Scale::of(&plan);
    Ok(Box::new(Testbed {
        programs: programs::ProgramState::default(),
        run,
        plan,
        scale,
        tcps,
        lead_time: scale.time(SETTING_UP) + plan::longest_round_trip(&setup.topology) + QUEUEING,
        failed: vec![false; setup.topology.links().len()],
        setup: setup.clone(),
        flows: Vec::new(),
        connections: Default::default(),
        epoch: None,
        connecting_since: None,
        waiting: Vec::new(),
        reached: Time::ZERO,
        lag: fidelity::Lag::default(),
    }))
}

fn join(name: &str, setup: &Setup) -> Result<(Run, Plan)> {
    let lab = Lab::all()?.0.into_iter().find(|lab| lab.name == name);
    let lab = lab.ok_or_else(|| Error::failed(format!("the lab `{name}` is no longer up")))?;
    let plan = lab.describe()?.plan;
    review::check_against_lab(setup, &plan)?;
    Ok((lab.play()?, plan))
}

impl From<testbed::Error> for Error {
    fn from(error: testbed::Error) -> Self {
        let converted = match error.kind {
            testbed::ErrorKind::Input => Self::input(error.message),
            testbed::ErrorKind::Congestion => Self::input(error.message).at_key("transport.congestion"),
            testbed::ErrorKind::Refused | testbed::ErrorKind::Failed => Self::failed(error.message),
        };
        error.help.into_iter().fold(converted, Self::with_help)
    }
}

#[derive(Clone, Default)]
struct Flow {
    /// What the worker knows it by.
    connection: usize,
    route: Route,
    /// Started, and neither paused nor over.
    sending: bool,
    start: Time,
}

struct Testbed {
    /// Before `run`, so that programs end before their network does.
    programs: programs::ProgramState,
    run: Run,
    setup: Setup,
    plan: Plan,
    scale: Scale,
    /// For each transport; `None` if it is the plan's.
    tcps: Vec<Option<Tcp>>,
    lead_time: Time,
    flows: Vec<Flow>,
    connections: connections::Connections,
    failed: Vec<bool>,
    /// When the run's clock began, by the worker's.
    epoch: Option<Duration>,
    connecting_since: Option<Instant>,
    /// Treatments given before the clock began.
    waiting: Vec<Order>,
    reached: Time,
    lag: fidelity::Lag,
}

impl Testbed {
    /// The clock, and the first flows, wait until all of those have their connections, which are not timed.
    /// `None` if one turn of waiting was not enough.
    fn epoch(&mut self) -> Result<Option<Duration>> {
        if self.epoch.is_some() {
            return Ok(self.epoch);
        }
        if !self.run.settle(LONGEST_TURN)? {
            // Connecting does not outlast the run itself. The fidelity then tells of the flows that were not ready.
            let patience = self.scale.real_time(self.lead_time.min(self.setup.duration)).max(SETTING_UP);
            if self.connecting_since.get_or_insert_with(Instant::now).elapsed() < patience {
                return Ok(None);
            }
        }
        self.waiting.drain(..).try_for_each(|order| self.run.order(order))?;
        Ok(Some(*self.epoch.insert(testbed::now())))
    }

    fn treat(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        let limit = match treatment.limit {
            Limit::Unlimited => testbed::Limit::Unlimited,
            Limit::Cap(rate) => testbed::Limit::Cap(self.scale.payload_rate(rate).max(scale::SLOWEST)),
            Limit::Paused => testbed::Limit::Cap(0.0),
        };
        let state = &mut self.flows[flow.index()];
        state.sending = treatment.limit != Limit::Paused && !state.route.is_empty();
        let treatment = testbed::Treatment { class: treatment.class, limit };
        let order = Order::Treat { flow: state.connection, treatment };
        if self.epoch.is_none() {
            self.waiting.push(order);
            return Ok(());
        }
        Ok(self.run.order(order)?)
    }

    fn anything_moves(&self) -> bool {
        let works = |link: &LinkId| !self.failed[link.index()] && !self.failed[link.reverse().index()];
        self.flows.iter().any(|flow| flow.sending && flow.route.iter().all(works))
    }

    /// Moves to `ended` the flows that ended by `time`. The others stay for a later call.
    fn collect(&mut self, epoch: Duration, time: Time, ended: &mut Vec<FlowEnd>) {
        let scale = self.scale;
        let at = |end: &testbed::Ended| scale.time(end.at.saturating_sub(epoch));
        for end in self.run.ended.extract_if(.., |end| at(end) <= time) {
            let id = self.connections.flow_of(end.flow);
            let flow = std::mem::take(&mut self.flows[id.index()]);
            self.connections.release(end.flow, flow.route);
            let tcp = TcpFacts { round_trip: scale.time(end.round_trip), retransmits: end.retransmits };
            let at = match self.plan.is_emulated() {
                // The order to start takes as long to reach the sender as a short flow takes in all.
                true => flow.start + scale.time(end.at.saturating_sub(end.began)),
                // The news may have been on its way when the last call returned.
                false => at(&end).max(self.reached),
            };
            ended.push(FlowEnd { flow: id, at: at.min(time), tcp: Some(tcp) });
        }
    }

    fn connections_of(&self, flows: &[FlowId]) -> Vec<usize> {
        flows.iter().map(|flow| self.flows[flow.index()].connection).collect()
    }

    fn read_links(&mut self, into: &mut [Bytes], counter: fn(&Counters) -> u64) -> Result<()> {
        into.fill(Bytes::ZERO);
        for (link, counters) in self.run.counters()? {
            into[link] = self.scale.size(counter(&counters));
        }
        Ok(())
    }
}

fn links(route: &[LinkId]) -> Vec<usize> {
    route.iter().map(|link| link.index()).collect()
}

fn fill(into: &mut [Bytes], sizes: Vec<u64>) {
    into.iter_mut().zip(sizes).for_each(|(place, size)| *place = Bytes::new(size));
}

impl Fabric for Testbed {
    fn lead_time(&self) -> Time {
        self.lead_time
    }

    fn prepare(&mut self, flow: FlowId, route: &[LinkId], load: Load, transport: usize) -> Result<()> {
        if self.flows.len() <= flow.index() {
            self.flows.resize(flow.index() + 1, Flow::default());
        }
        let route = Route::from(route);
        if let Load::Sized(size) = load
            && let Some(connection) = self.connections.resume(flow, &route, transport)
        {
            self.flows[flow.index()] = Flow { connection, route, ..Flow::default() };
            return Ok(self.run.order(Order::Resume { flow: connection, size: size.count() })?);
        }
        let should_last = self.setup.transports().nth(transport).is_some_and(|transport| transport.reuse);
        let (connection, lasts) = self.connections.open(flow, transport, should_last && matches!(load, Load::Sized(_)));
        let load = match load {
            Load::Sized(size) => testbed::Load::Stream(size.count()),
            Load::Endless => testbed::Load::Stream(u64::MAX),
            Load::Datagrams(rate) => testbed::Load::Datagrams(self.scale.payload_rate(rate)),
        };
        let order =
            Order::Prepare { flow: connection, route: links(&route), load, tcp: self.tcps[transport].clone(), lasts };
        self.flows[flow.index()] = Flow { connection, route, ..Flow::default() };
        Ok(self.run.order(order)?)
    }

    fn start(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        self.flows[flow.index()].start = self.reached;
        self.treat(flow, treatment)
    }

    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()> {
        changes.iter().try_for_each(|&(flow, treatment)| self.treat(flow, treatment))
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        let connection = std::mem::take(&mut self.flows[flow.index()]).connection;
        self.connections.close(connection);
        self.waiting.retain(|order| !matches!(*order, Order::Treat { flow: other, .. } if other == connection));
        Ok(Bytes::new(self.run.stop(connection)?))
    }

    fn halt(&mut self) -> Result<()> {
        Ok(self.run.halt()?)
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        self.flows[flow.index()].route = route.into();
        Ok(self.run.order(Order::Reroute { flow: self.flows[flow.index()].connection, route: links(route) })?)
    }

    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()> {
        self.failed[link.index()] = rate <= Rate::ZERO;
        let share = rate.bytes_per_sec() / self.setup.topology.link(link).rate.bytes_per_sec();
        Ok(self.run.order(Order::SetShare { link: link.index(), share })?)
    }

    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        let (Some(epoch), scale) = (self.epoch()?, self.scale) else { return Ok(Time::ZERO) };
        let elapsed = || scale.time(testbed::now() - epoch);
        let (called, known) = (elapsed(), ended.len());
        let patience =
            if self.run.ended.is_empty() { LONGEST_TURN.min(scale.real_time(until - called)) } else { Duration::ZERO };
        self.run.wait(patience)?;
        let time = elapsed().min(until).max(self.reached);
        self.collect(epoch, time, ended);
        self.lag.record(scale.real_time(called - self.reached), scale.real_time(time - self.reached));
        self.reached = time;
        let is_over = until == Time::NEVER && ended.len() == known && !self.anything_moves();
        Ok(if is_over { until } else { time })
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        fill(into, self.run.delivered(self.connections_of(flows))?);
        Ok(())
    }

    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()> {
        self.read_links(into, |counters| counters.bytes)
    }

    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool> {
        self.read_links(into, |counters| counters.queued).map(|()| true)
    }

    fn windows(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<bool> {
        fill(into, self.run.windows(self.connections_of(flows))?);
        Ok(true)
    }

    fn programs(&mut self) -> Option<&mut dyn Programs> {
        Some(self)
    }

    fn finish(self: Box<Self>) -> Result<Report> {
        let elapsed_s = self.epoch.map_or(0.0, |epoch| (testbed::now() - epoch).as_secs_f64());
        let mut findings = self.run.finish()?;
        findings.capture_missed += self.programs.missed;
        let report = |link: &testbed::LinkFindings| LinkReport {
            bytes: self.scale.size(link.counters.bytes),
            drops: link.counters.drops,
            marks: link.counters.marks,
            mean_queue_bytes: self.scale.size((link.counters.queued_byte_seconds / elapsed_s) as u64).as_f64(),
            max_queue: self.scale.size(link.counters.most_queued),
            paused: Time::ZERO,
        };
        let fidelity = fidelity::judge(&findings, &self.lag, &self.setup);
        Ok(Report { links: findings.links.iter().map(report).collect(), fidelity: Some(fidelity), ..Report::default() })
    }
}

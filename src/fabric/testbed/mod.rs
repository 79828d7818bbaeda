//! Kernel TCP between network namespaces, in real time: the adapter to the `rackem-testbed` crate.

mod checkup;
mod fidelity;
mod plan;

use std::time::Duration;

pub use checkup::{Capacity, Check, capacity, checks};
pub use plan::review;
pub use plan::{Scale, Use, check_rate, plan, review_for};
use rackem_testbed::{self as testbed, Counters, Order, Run};

use super::{Fabric, FlowEnd, LONGEST_TURN, LinkReport, Load, Report, Setup, TcpFacts};
use crate::model::{Bytes, Error, FlowId, Limit, LinkId, Rate, Result, Route, Time, Treatment};

/// Lets this program act as the testbed's worker. Call it on the first line of `main`, before any thread starts.
///
/// The testbed runs the current program again to hold its namespaces. In that process this function never returns;
/// in any other it returns at once.
pub fn serve_if_worker() {
    testbed::serve_if_worker();
}

pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
    review(setup)?;
    let plan = plan(setup);
    let run = Run::start(&plan).map_err(plan::explain)?;
    Ok(Box::new(Testbed {
        run,
        scale: Scale::of(&plan.tcp),
        lead_time: Time::from_millis(500) + plan::longest_round_trip(&setup.topology),
        failed: vec![false; setup.topology.links().len()],
        setup: setup.clone(),
        flows: Vec::new(),
        epoch: None,
        waiting: Vec::new(),
        reached: Time::ZERO,
        lag: fidelity::Lag::default(),
    }))
}

impl From<testbed::Error> for Error {
    fn from(error: testbed::Error) -> Self {
        let converted = match error.kind {
            testbed::ErrorKind::Input => Self::input(error.message),
            testbed::ErrorKind::Refused | testbed::ErrorKind::Failed => Self::failed(error.message),
        };
        error.help.into_iter().fold(converted, Self::with_help)
    }
}

#[derive(Clone, Default)]
struct Flow {
    route: Route,
    /// Started, and neither paused nor over.
    sending: bool,
}

struct Testbed {
    run: Run,
    setup: Setup,
    scale: Scale,
    lead_time: Time,
    flows: Vec<Flow>,
    failed: Vec<bool>,
    /// When the run's clock began, by the worker's.
    epoch: Option<Duration>,
    /// Treatments given before then.
    waiting: Vec<Order>,
    reached: Time,
    lag: fidelity::Lag,
}

impl Testbed {
    /// The clock, and the first flows, wait until all of those have their connections, which are not timed.
    fn epoch(&mut self) -> Result<Duration> {
        if let Some(epoch) = self.epoch {
            return Ok(epoch);
        }
        self.run.settle(self.lead_time.into())?;
        self.waiting.drain(..).try_for_each(|order| self.run.order(order))?;
        Ok(*self.epoch.insert(testbed::now()))
    }

    fn treat(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        let limit = match treatment.limit {
            Limit::Unlimited => testbed::Limit::Unlimited,
            Limit::Cap(rate) => testbed::Limit::Cap(rate.bytes_per_sec().clamp(plan::SMALLEST_CAP, plan::FASTEST)),
            Limit::Paused => testbed::Limit::Cap(0.0),
        };
        let state = &mut self.flows[flow.index()];
        state.sending = treatment.limit != Limit::Paused && !state.route.is_empty();
        let treatment = testbed::Treatment { class: treatment.class, limit };
        let order = Order::Treat { flow: flow.index(), treatment };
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
        let at = |end: &testbed::Ended| Time::from(end.at.saturating_sub(epoch));
        for end in self.run.ended.extract_if(.., |end| at(end) <= time) {
            self.flows[end.flow] = Flow::default();
            let tcp = TcpFacts { round_trip: end.round_trip.into(), retransmits: end.retransmits };
            // The news may have been on its way when the last call returned, and time must not run backwards.
            ended.push(FlowEnd { flow: FlowId::new(end.flow), at: at(&end).max(self.reached), tcp: Some(tcp) });
        }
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

fn slots(flows: &[FlowId]) -> Vec<usize> {
    flows.iter().map(|flow| flow.index()).collect()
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
        self.flows[flow.index()] = Flow { route: route.into(), sending: false };
        let load = match load {
            Load::Sized(size) => testbed::Load::Stream(size.count()),
            Load::Endless => testbed::Load::Stream(u64::MAX),
            Load::Datagrams(rate) => testbed::Load::Datagrams(rate.bytes_per_sec().min(plan::FASTEST)),
        };
        Ok(self.run.order(Order::Prepare { flow: flow.index(), route: links(route), load, tcp: transport })?)
    }

    fn start(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        self.treat(flow, treatment)
    }

    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()> {
        changes.iter().try_for_each(|&(flow, treatment)| self.treat(flow, treatment))
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        self.flows[flow.index()] = Flow::default();
        self.waiting.retain(|order| !matches!(*order, Order::Treat { flow: other, .. } if other == flow.index()));
        Ok(Bytes::new(self.run.stop(flow.index())?))
    }

    fn halt(&mut self) -> Result<()> {
        Ok(self.run.halt()?)
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        self.flows[flow.index()].route = route.into();
        Ok(self.run.order(Order::Reroute { flow: flow.index(), route: links(route) })?)
    }

    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()> {
        self.failed[link.index()] = rate <= Rate::ZERO;
        Ok(self.run.order(Order::SetRate { link: link.index(), rate: self.scale.frame_rate(rate) })?)
    }

    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        let epoch = self.epoch()?;
        let elapsed = || Time::from(testbed::now() - epoch);
        let (called, known) = (elapsed(), ended.len());
        let patience =
            if self.run.ended.is_empty() { LONGEST_TURN.min((until - called).into()) } else { Duration::ZERO };
        self.run.wait(patience)?;
        let time = elapsed().min(until).max(self.reached);
        self.collect(epoch, time, ended);
        self.lag.record(called - self.reached, time - self.reached);
        self.reached = time;
        let is_over = until == Time::NEVER && ended.len() == known && !self.anything_moves();
        Ok(if is_over { until } else { time })
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        fill(into, self.run.delivered(slots(flows))?);
        Ok(())
    }

    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()> {
        self.read_links(into, |counters| counters.bytes)
    }

    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool> {
        self.read_links(into, |counters| counters.queued).map(|()| true)
    }

    fn windows(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<bool> {
        fill(into, self.run.windows(slots(flows))?);
        Ok(true)
    }

    fn finish(self: Box<Self>) -> Result<Report> {
        let elapsed_s = self.epoch.map_or(0.0, |epoch| (testbed::now() - epoch).as_secs_f64());
        let findings = self.run.finish()?;
        let report = |link: &testbed::LinkFindings| LinkReport {
            bytes: self.scale.size(link.counters.bytes),
            drops: link.counters.drops,
            marks: 0,
            mean_queue_bytes: self.scale.size((link.queued_byte_seconds / elapsed_s) as u64).as_f64(),
            max_queue: self.scale.size(link.most_queued),
        };
        let fidelity = fidelity::judge(&findings, &self.lag, &self.setup.topology);
        Ok(Report { links: findings.links.iter().map(report).collect(), packets: None, fidelity: Some(fidelity) })
    }
}

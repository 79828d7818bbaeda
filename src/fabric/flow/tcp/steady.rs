//! Skips the times in which TCP has settled, by lending the flows to the ideal fluid.

use super::constants::{CALM_ROUND_TRIPS, CALM_TRAINS, CALM_TRAINS_OF_A_FLOW, YOUNG_FLOW};
use super::dynamics::Dynamics;
use super::flow::{Flow, State};
use crate::fabric::flow::fluid::IdealFluid;
use crate::fabric::flow::moment::Moment;
use crate::fabric::{Fabric, FlowEnd, Load, Setup};
use crate::model::numbers::larger;
use crate::model::{Bytes, FlowId, LinkId, Rate, Result, Time, Treatment};

/// A link's counters at some moment.
#[derive(Clone, Copy)]
struct Reading {
    bytes: f64,
    queue_integral: f64,
}

/// How a link's queue stood while TCP settled. It is taken to go on so, for as long as the link is as busy.
#[derive(Clone, Copy)]
struct Standing {
    integral_for_a_byte: f64,
    mean: f64,
    /// What the ideal fluid had carried on it before.
    carried: Bytes,
}

pub struct Steady {
    pub fluid: IdealFluid,
    /// For how long the trains have been frozen in all, which their clock is behind.
    pub skipped: Time,
    /// Since when they are frozen.
    since: Option<Time>,
    /// The count of trains and their time at the last disturbance, and the count at which to look again.
    disturbed: (u64, Moment),
    next_look: u64,
    /// From part of the way into the calm.
    readings: Option<(Moment, Vec<Reading>)>,
    standing: Vec<Standing>,
}

fn sending(flows: &[Flow]) -> impl Iterator<Item = (FlowId, &Flow)> {
    flows.iter().enumerate().filter(|(_, flow)| flow.state != State::Idle).map(|(id, flow)| (FlowId::new(id), flow))
}

impl Steady {
    pub fn new(setup: &Setup) -> Self {
        let mut setup = setup.clone();
        std::iter::once(&mut setup.transport)
            .chain(&mut setup.workload_transports)
            .for_each(|own| own.handshake = false);
        Self {
            fluid: IdealFluid::new(&setup),
            skipped: Time::ZERO,
            since: None,
            disturbed: (0, 0.0),
            next_look: CALM_TRAINS / 2,
            readings: None,
            standing: Vec::new(),
        }
    }

    pub fn is_on(&self) -> bool {
        self.since.is_some()
    }

    #[inline]
    pub fn is_due(&self, dynamics: &Dynamics) -> bool {
        dynamics.counts.trains >= self.next_look
    }

    /// Returns whether it has begun.
    pub fn begin_if_calm(&mut self, dynamics: &mut Dynamics, now: Time) -> Result<bool> {
        let (trains, time) = (dynamics.counts.trains - self.disturbed.0, dynamics.now - self.disturbed.1);
        // A look costs as much as there are flows and links.
        self.next_look =
            dynamics.counts.trains + (CALM_TRAINS / 2).max((dynamics.flows.len() + dynamics.ports.len()) as u64);
        let read = |dynamics: &mut Dynamics| {
            let (now, ports) = (dynamics.now, dynamics.ports.iter_mut());
            ports
                .map(|port| Reading { bytes: port.carried(now), queue_integral: port.meter.integral })
                .collect::<Vec<_>>()
        };
        let Some((then, before)) = &self.readings else {
            self.readings = Some((dynamics.now, read(dynamics)));
            return Ok(false);
        };
        let moving = || sending(&dynamics.flows).map(|(_, flow)| flow).filter(|flow| !flow.is_paused());
        // What random loss costs a flow, the ideal fluid does not know.
        let is_lossy = |flow: &Flow| flow.route.iter().any(|link| dynamics.ports[link.index()].loss > 0.0);
        let is_unsettled = |flow: &Flow| time < CALM_ROUND_TRIPS * flow.base_round_trip || is_lossy(flow);
        let young = moving().filter(|flow| flow.window.sent < YOUNG_FLOW).count() as u64;
        if trains < CALM_TRAINS_OF_A_FLOW * young || moving().any(is_unsettled) {
            return Ok(false);
        }
        let span = larger(dynamics.now - then, 1.0);
        let standing = read(dynamics).into_iter().zip(before).enumerate().map(|(link, (after, before))| {
            let integral = after.queue_integral - before.queue_integral;
            let integral_for_a_byte = integral / larger(after.bytes - before.bytes, 1.0);
            (link, integral_for_a_byte, integral / span)
        });
        let standing: Vec<_> = standing.collect();
        while self.fluid.advance(now, &mut Vec::new())? < now {}
        self.standing = (standing.into_iter())
            .map(|(link, integral_for_a_byte, mean)| Standing {
                integral_for_a_byte,
                mean,
                carried: self.carried(LinkId::new(link)),
            })
            .collect();
        for (id, flow) in sending(&dynamics.flows) {
            let load = match flow.size {
                Some(size) => Load::Sized(Bytes::new(size.count().saturating_sub(flow.delivered).max(1))),
                None if flow.is_datagrams => {
                    Load::Datagrams(Rate::from_bytes_per_sec(flow.treatment.limit.bytes_per_sec()))
                }
                None => Load::Endless,
            };
            self.fluid.prepare(id, &flow.route, load, flow.transport)?;
            self.fluid.start(id, flow.treatment)?;
        }
        self.since = Some(now);
        Ok(true)
    }

    /// Gives the flows back, if they are lent, and begins to wait for a calm anew.
    #[inline]
    pub fn end(&mut self, dynamics: &mut Dynamics, now: Time) -> Result<()> {
        (self.disturbed, self.readings) = ((dynamics.counts.trains, dynamics.now), None);
        self.next_look = dynamics.counts.trains + (CALM_TRAINS / 2).max(dynamics.ports.len() as u64);
        self.since.take().map_or(Ok(()), |since| self.thaw(dynamics, now - since))
    }

    #[cold]
    fn thaw(&mut self, dynamics: &mut Dynamics, skipped: Time) -> Result<()> {
        self.skipped += skipped;
        for (link, port) in dynamics.ports.iter_mut().enumerate() {
            let Standing { integral_for_a_byte, carried, .. } = self.standing[link];
            port.meter.integral += integral_for_a_byte * (self.carried(LinkId::new(link)) - carried).as_f64();
        }
        for id in sending(&dynamics.flows).map(|(id, _)| id).collect::<Vec<_>>() {
            let (mss, bytes) = (dynamics.transport_of(id).mss.count(), self.fluid.stop(id)?.count());
            let flow = &mut dynamics.flows[id.index()];
            let segments = (flow.delivered + bytes) / mss - flow.delivered / mss;
            (flow.unsent, flow.missing) = (flow.unsent.saturating_sub(segments), flow.missing.saturating_sub(segments));
            flow.delivered += bytes;
            if flow.missing == 0 && flow.state == State::Sending {
                flow.state = State::Landing;
                dynamics.timers.set(id.index(), larger(flow.landing, dynamics.now));
            }
            dynamics.send(id);
        }
        Ok(())
    }

    /// Whether the ideal fluid is to make these changes. A flow that they let begin is a disturbance.
    pub fn takes(
        &mut self,
        dynamics: &mut Dynamics,
        now: Time,
        changes: impl Iterator<Item = (FlowId, Treatment)> + Clone,
    ) -> Result<bool> {
        let begins = |(id, treatment): (FlowId, Treatment)| {
            let flow = &dynamics.flows[id.index()];
            treatment.limit.bytes_per_sec() > 0.0 && flow.is_paused() && flow.window.sent == 0
        };
        if changes.clone().any(begins) {
            self.end(dynamics, now)?;
        }
        if self.is_on() {
            changes.for_each(|(id, treatment)| dynamics.flows[id.index()].set_treatment(treatment));
        }
        Ok(self.is_on())
    }

    pub fn advance(&mut self, dynamics: &mut Dynamics, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        let first = ended.len();
        let now = self.fluid.advance(until, ended)?;
        self.fluid.report_ends(usize::MAX, ended);
        ended[first..].iter().for_each(|end| dynamics.land(end.flow));
        Ok(now)
    }

    /// What a flow has delivered since it was lent.
    pub fn delivered(&mut self, dynamics: &Dynamics, id: FlowId) -> Result<Bytes> {
        let mut delivered = [Bytes::ZERO];
        if self.is_on() && dynamics.flows[id.index()].state != State::Idle {
            self.fluid.delivered(&[id], &mut delivered)?;
        }
        Ok(delivered[0])
    }

    pub fn carried(&self, link: LinkId) -> Bytes {
        self.fluid.wire_bytes(link)
    }

    /// What waits at a link, while the flows are lent.
    pub fn queue(&self, link: LinkId) -> Option<f64> {
        self.since.map(|_| if self.fluid.is_busy(link) { self.standing[link.index()].mean } else { 0.0 })
    }
}

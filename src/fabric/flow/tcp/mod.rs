//! `transport.fluid = "tcp"`: a fluid that is sent in windows, and that queues.
//!
//! While flows begin, each window crosses the network as one or two *trains* of fluid, and the congestion controls of
//! packet mode are told what those met. Once nothing has begun for long, TCP has settled: the trains are frozen, and
//! the ideal fluid carries the flows on, at a cost that does not grow with their size, until another begins.

mod classes;
mod constants;
mod dynamics;
mod fifo;
mod flow;
mod losses;
mod meter;
mod port;
mod sending;
mod steady;
#[cfg(test)]
mod tests;
mod tournament;
mod train;
mod travel;
mod window;

use std::time::Instant;

use constants::{HEAVY_LOSS, MANY_TIMEOUTS};
use dynamics::Dynamics;
use flow::State;
use steady::Steady;

use super::moment::{moment, rounded};
use crate::fabric::{Fabric, FlowEnd, LONGEST_TURN, LinkReport, Load, Report, Setup, capped};
use crate::model::numbers::larger;
use crate::model::text::percent;
use crate::model::{Bytes, FlowId, LinkId, Rate, Result, Time, Treatment};

const EVENTS_BETWEEN_CLOCK_READINGS: u32 = 4096;

pub struct TcpFluid {
    now: Time,
    dynamics: Dynamics,
    steady: Steady,
}

impl TcpFluid {
    pub fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { now: Time::ZERO, dynamics: Dynamics::new(setup)?, steady: Steady::new(setup) })
    }

    /// Something has happened that TCP takes time to follow.
    fn disturb(&mut self) -> Result<()> {
        self.steady.end(&mut self.dynamics, self.now)
    }

    /// Runs the trains until flows end, TCP settles, the turn is over or it is `until`.
    fn follow_trains(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<()> {
        let (last, mut turn_start) = (until - self.steady.skipped, None);
        let mut last_moment = if until == Time::NEVER { f64::MAX } else { moment(last) };
        let ended_before = ended.len();
        loop {
            for _ in 0..EVENTS_BETWEEN_CLOCK_READINGS {
                let next = self.dynamics.next_event();
                if next > last_moment {
                    if ended.len() == ended_before {
                        self.now = until;
                        self.dynamics.now = if until == Time::NEVER {
                            self.dynamics.now
                        } else {
                            larger(last_moment, self.dynamics.now)
                        };
                    }
                    return self.dynamics.check();
                }
                self.dynamics.now = larger(next, self.dynamics.now);
                if let Some(flow) = self.dynamics.step() {
                    self.now = (rounded(next) + self.steady.skipped).clamp(self.now, until);
                    ended.push(FlowEnd { flow, at: self.now, tcp: None });
                    last_moment = next;
                } else if self.steady.is_due(&self.dynamics) && ended.len() == ended_before {
                    self.now = (rounded(next) + self.steady.skipped).clamp(self.now, until);
                    if self.steady.begin_if_calm(&mut self.dynamics, self.now)? {
                        return Ok(());
                    }
                }
            }
            self.dynamics.check()?;
            if ended.len() == ended_before && turn_start.get_or_insert_with(Instant::now).elapsed() > LONGEST_TURN {
                self.now = (rounded(self.dynamics.now) + self.steady.skipped).clamp(self.now, until);
                return Ok(());
            }
        }
    }

    fn delivered_by(&mut self, id: FlowId) -> Result<Bytes> {
        let (lately, flow) = (self.steady.delivered(&self.dynamics, id)?, &self.dynamics.flows[id.index()]);
        // The last byte counts when the flow ends.
        let most = flow.size.map_or(u64::MAX, |size| size.count() - u64::from(flow.state != State::Idle));
        Ok(Bytes::new((flow.delivered + lately.count()).min(most)))
    }

    fn carried(&mut self, link: LinkId) -> Bytes {
        Bytes::new((self.dynamics.ports[link.index()].carried(self.dynamics.now) + 0.5) as u64)
            + self.steady.carried(link)
    }

    /// What makes this run one that the model does not know.
    fn warnings(&self) -> Vec<String> {
        let counts = &self.dynamics.counts;
        let (lost, timed_out) =
            (counts.lost as f64 / counts.segments as f64, counts.timed_out_flows as f64 / counts.flows as f64);
        let causes = [
            (lost > HEAVY_LOSS).then(|| format!("heavy loss ({} of the segments)", percent(lost))),
            (timed_out > MANY_TIMEOUTS)
                .then(|| format!("timeouts, as in an incast collapse ({} of the flows)", percent(timed_out))),
        ];
        let warning =
            |cause| format!("this run is outside what `fluid = \"tcp\"` knows: it has {cause}; use packet mode");
        causes.into_iter().flatten().map(warning).collect()
    }
}

impl Fabric for TcpFluid {
    fn prepare(&mut self, flow: FlowId, route: &[LinkId], load: Load, transport: usize) -> Result<()> {
        self.dynamics.prepare(flow, route, load, transport);
        Ok(())
    }

    fn start(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        self.disturb()?;
        self.dynamics.start(flow, treatment)
    }

    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()> {
        if self.steady.takes(&mut self.dynamics, self.now, changes.iter().copied())? {
            return self.steady.fluid.steer(changes);
        }
        changes.iter().for_each(|&(flow, treatment)| self.dynamics.treat(flow, treatment));
        Ok(())
    }

    fn cap(&mut self, flows: &[FlowId], caps: &[f64]) -> Result<()> {
        if self.steady.takes(&mut self.dynamics, self.now, capped(flows, caps))? {
            return self.steady.fluid.cap(flows, caps);
        }
        capped(flows, caps).for_each(|(flow, treatment)| self.dynamics.treat(flow, treatment));
        Ok(())
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        self.disturb()?;
        let delivered = self.delivered_by(flow);
        self.dynamics.close(flow);
        delivered
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        self.disturb()?;
        self.dynamics.flows[flow.index()].route = route.into();
        Ok(())
    }

    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()> {
        self.disturb()?;
        self.dynamics.ports[link.index()].set_rate(self.dynamics.now, rate.bytes_per_sec() * 1e-12);
        self.steady.fluid.set_capacity(link, rate)
    }

    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        let until = until.max(self.now);
        if !self.steady.is_on() {
            self.follow_trains(until, ended)?;
        }
        if self.steady.is_on() {
            self.now = self.steady.advance(&mut self.dynamics, until, ended)?;
        }
        Ok(self.now)
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        into.iter_mut().zip(flows).try_for_each(|(into, &flow)| self.delivered_by(flow).map(|bytes| *into = bytes))
    }

    fn left(&mut self, flows: &[FlowId], sizes: &[f64], into: &mut [f64]) -> Result<()> {
        if self.steady.is_on() {
            return self.steady.fluid.left(flows, sizes, into);
        }
        let mut cells = into.iter_mut().zip(flows).zip(sizes);
        cells.try_for_each(|((into, &flow), size)| self.delivered_by(flow).map(|bytes| *into = size - bytes.as_f64()))
    }

    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()> {
        into.iter_mut().enumerate().for_each(|(link, into)| *into = self.carried(LinkId::new(link)));
        Ok(())
    }

    fn bytes_on(&mut self, link: LinkId) -> Option<Bytes> {
        Some(self.carried(link))
    }

    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool> {
        for (link, (into, port)) in into.iter_mut().zip(&mut self.dynamics.ports).enumerate() {
            port.catch_up(self.dynamics.now);
            let waiting = self.steady.queue(LinkId::new(link)).unwrap_or(port.waiting());
            *into = Bytes::new(waiting as u64);
        }
        Ok(true)
    }

    fn windows(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<bool> {
        for (into, &id) in into.iter_mut().zip(flows) {
            let segments = self.dynamics.flows[id.index()].window.size() as u64;
            *into = Bytes::new(segments * self.dynamics.transport_of(id).mss.count());
        }
        Ok(true)
    }

    fn finish(mut self: Box<Self>) -> Result<Report> {
        self.disturb()?;
        let links = (0..self.dynamics.ports.len()).map(|link| {
            let (bytes, port) = (self.carried(LinkId::new(link)), &self.dynamics.ports[link]);
            // A port with classes has a buffer for each.
            let most = if port.classes.is_none() { port.meter.most.min(port.buffer) } else { port.meter.most };
            LinkReport {
                bytes,
                drops: port.drops,
                marks: port.marks.round() as u64,
                mean_queue_bytes: (port.meter.integral / moment(self.now).max(1.0)).min(most),
                max_queue: Bytes::new(most.ceil() as u64),
                paused: Time::ZERO,
            }
        });
        Ok(Report { links: links.collect(), warnings: self.warnings(), ..Report::default() })
    }
}

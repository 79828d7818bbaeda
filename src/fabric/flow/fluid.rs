//! The life of a flow: prepared, connecting, sending, and in flight to its receiver.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::agenda::Agenda;
use super::network::Network;
use super::sender::Sender;
use crate::fabric::{Fabric, FlowEnd, LinkReport, Load, Report, Setup};
use crate::model::{Bytes, FlowId, Limit, LinkId, Rate, Result, Route, Time, Transport, Treatment};
use crate::topology::Topology;

/// Datagrams do not back off, so they are served before every class of TCP.
const DATAGRAM_TIER: u8 = 0;
const LONGEST_TURN: Duration = Duration::from_millis(50);
const EVENTS_BETWEEN_CLOCK_READINGS: u32 = 64;

pub struct Fluid {
    topology: Arc<Topology>,
    transport: Transport,
    network: Network,
    routes: Vec<Route>,
    /// By flow: when its connection opens.
    openings: Agenda,
    /// By flow: when its last byte, already sent, arrives.
    landings: Agenda,
    finished: Vec<FlowId>,
}

impl Fluid {
    pub fn new(setup: &Setup) -> Self {
        let efficiency = setup.transport.efficiency();
        Self {
            network: Network::new(setup.topology.links().iter().map(|link| link.rate.bytes_per_sec() * efficiency)),
            topology: Arc::clone(&setup.topology),
            transport: setup.transport.clone(),
            routes: Vec::new(),
            openings: Agenda::default(),
            landings: Agenda::default(),
            finished: Vec::new(),
        }
    }

    fn round_trip(&self, route: &[LinkId]) -> Time {
        route.iter().map(|&link| self.topology.link(link).delay + self.topology.link(link.reverse()).delay).sum()
    }

    fn set_route(&mut self, flow: FlowId, route: &[LinkId]) {
        let window_rate = self.transport.max_window.as_f64() / self.round_trip(route).secs();
        let sender = &mut self.network.senders[flow.index()];
        sender.window_rate = if sender.tier == DATAGRAM_TIER { f64::INFINITY } else { window_rate };
        self.routes[flow.index()] = Route::from_slice(route);
    }

    fn treat(&mut self, flow: FlowId, treatment: Treatment) {
        let (tier, limit) = (tier_of(treatment), limit_of(treatment));
        match self.network.senders[flow.index()].tier {
            old if old == tier => self.network.set_limit(flow, limit),
            DATAGRAM_TIER => {}
            _ => self.change_tier(flow, tier, limit),
        }
    }

    fn change_tier(&mut self, flow: FlowId, tier: u8, limit: f64) {
        let was_sending = self.network.leave(flow);
        let sender = &mut self.network.senders[flow.index()];
        (sender.tier, sender.limit) = (tier, limit);
        if was_sending {
            self.network.enter(flow, &self.routes[flow.index()]);
        }
    }

    /// Bytes count as delivered when they are sent, but for the last, which counts when the flow ends.
    #[inline]
    fn delivered_by(&self, flow: FlowId) -> Bytes {
        let sender = &self.network.senders[flow.index()];
        let (sent, most) = (self.network.sent(sender) + 0.5, sender.size - 1.0);
        Bytes::new(if sent < most { sent } else { most } as i64 as u64)
    }

    /// Does all that is due by `time`, which is now but for rounding.
    fn fire(&mut self, time: Time, ended: &mut Vec<FlowEnd>) {
        let now = self.network.now;
        let mut end = |network: &mut Network, flow: FlowId| {
            // Its last byte is no longer held back.
            network.senders[flow.index()].size += 1.0;
            ended.push(FlowEnd { flow, at: now, tcp: None });
        };
        self.network.take_ends(time, &mut self.finished);
        for flow in self.finished.drain(..) {
            match self.topology.delay(&self.routes[flow.index()]) {
                Time::ZERO => end(&mut self.network, flow),
                delay => self.landings.set(flow.index(), now + delay),
            }
        }
        while let Some(flow) = self.landings.pop_due(now) {
            end(&mut self.network, FlowId::new(flow));
        }
        while let Some(flow) = self.openings.pop_due(now) {
            self.network.enter(FlowId::new(flow), &self.routes[flow]);
        }
    }

    fn wire_bytes(&self, link: LinkId) -> Bytes {
        Bytes::new((self.network.carried(link) / self.transport.efficiency() + 0.5) as u64)
    }
}

#[inline]
fn limit_of(treatment: Treatment) -> f64 {
    match treatment.limit {
        Limit::Unlimited => f64::INFINITY,
        Limit::Cap(rate) => rate.bytes_per_sec(),
        Limit::Paused => 0.0,
    }
}

#[inline]
fn tier_of(treatment: Treatment) -> u8 {
    treatment.class.saturating_add(DATAGRAM_TIER + 1)
}

/// The latest time that only rounding tells from `time`. Flows that should end together then do.
fn blurred(time: Time) -> Time {
    time + Time::from_picos(1 + (time.picos() >> 44))
}

impl Fabric for Fluid {
    fn prepare(&mut self, flow: FlowId, route: &[LinkId], load: Load) -> Result<()> {
        if flow.index() >= self.routes.len() {
            self.routes.resize(flow.index() + 1, Route::new());
            self.network.senders.resize(flow.index() + 1, Sender::new(f64::INFINITY));
        }
        let tier = tier_of(Treatment::UNLIMITED);
        self.network.senders[flow.index()] = match load {
            Load::Sized(size) => Sender { tier, ..Sender::new(size.as_f64()) },
            Load::Endless => Sender { tier, ..Sender::new(f64::INFINITY) },
            Load::Datagrams(rate) => {
                Sender { tier: DATAGRAM_TIER, limit: rate.bytes_per_sec(), ..Sender::new(f64::INFINITY) }
            }
        };
        self.set_route(flow, route);
        Ok(())
    }

    fn start(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        self.treat(flow, treatment);
        let route = &self.routes[flow.index()];
        if self.transport.handshake && self.network.senders[flow.index()].tier != DATAGRAM_TIER {
            self.openings.set(flow.index(), self.network.now + self.round_trip(route));
        } else {
            self.network.enter(flow, route);
        }
        Ok(())
    }

    fn steer(&mut self, mut changes: &[(FlowId, Treatment)]) -> Result<()> {
        self.network.expect_limits(changes.len());
        loop {
            let made = self.network.recap(changes.iter().map(|&(flow, to)| (flow, tier_of(to), limit_of(to))));
            let [(flow, treatment), rest @ ..] = &changes[made..] else { return Ok(()) };
            self.treat(*flow, *treatment);
            changes = rest;
        }
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        self.network.leave(flow);
        self.openings.set(flow.index(), Time::NEVER);
        self.landings.set(flow.index(), Time::NEVER);
        Ok(self.delivered_by(flow))
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        let was_sending = self.network.leave(flow);
        self.set_route(flow, route);
        if was_sending {
            self.network.enter(flow, route);
        }
        Ok(())
    }

    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()> {
        self.network.set_capacity(link, rate.bytes_per_sec() * self.transport.efficiency());
        Ok(())
    }

    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        let (until, ended_before) = (until.max(self.network.now), ended.len());
        let mut turn_start = None;
        loop {
            for _ in 0..EVENTS_BETWEEN_CLOCK_READINGS {
                let next = self.network.next_end().min(self.openings.next()).min(self.landings.next()).min(until);
                if next == Time::NEVER {
                    return Ok(next);
                }
                self.network.now = next;
                self.fire(blurred(next), ended);
                if next == until || ended.len() > ended_before {
                    return Ok(next);
                }
            }
            if turn_start.get_or_insert_with(Instant::now).elapsed() > LONGEST_TURN {
                return Ok(self.network.now);
            }
        }
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        for (delivered, &flow) in into.iter_mut().zip(flows) {
            *delivered = self.delivered_by(flow);
        }
        Ok(())
    }

    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()> {
        into.iter_mut().zip(self.topology.link_ids()).for_each(|(count, link)| *count = self.wire_bytes(link));
        Ok(())
    }

    fn bytes_on(&mut self, link: LinkId) -> Option<Bytes> {
        Some(self.wire_bytes(link))
    }

    fn finish(self: Box<Self>) -> Result<Report> {
        let links = self
            .topology
            .link_ids()
            .map(|link| LinkReport { bytes: self.wire_bytes(link), ..LinkReport::default() })
            .collect();
        Ok(Report { links, ..Report::default() })
    }
}

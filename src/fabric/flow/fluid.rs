//! The life of a flow: prepared, connecting, sending, and in flight to its receiver.

use std::sync::Arc;
use std::time::Instant;

use super::agenda::Agenda;
use super::moment::{Moment, moment};
use super::sender::{DATAGRAM_TIER, PLAIN_TIER, Sender};
use super::sharing::Sharing;
use super::split::Splitter;
use crate::fabric::{Fabric, FlowEnd, LONGEST_TURN, LinkReport, Load, Report, Setup, capped};
use crate::model::rows::lengthen;
use crate::model::{Bytes, FlowId, LinkId, Rate, Result, Time, Transport, Treatment};
use crate::topology::Topology;

/// Below this, or below what its link sends in a round trip, slow start and queues decide a flow's time.
const SHORT_FLOW: f64 = 100e3;
const MOST_ENDS_AT_ONCE: usize = 4096;
const EVENTS_BETWEEN_CLOCK_READINGS: u32 = 64;

/// What the sharing of links need not know of a flow.
#[derive(Clone, Default)]
struct Flow {
    /// Zero if it is endless.
    size: f64,
    /// One full window a round trip.
    window_rate: f64,
    /// The scheduler's limit, while the window is what caps the flow.
    limit: f64,
    transport: usize,
}

/// What every flow reads of its links, which the topology holds too far apart to stay in the cache.
#[derive(Clone, Copy)]
struct Hop {
    rate: Rate,
    delay: Time,
    round_trip: Time,
}

pub struct IdealFluid {
    /// By link.
    hops: Vec<Hop>,
    topology: Arc<Topology>,
    /// The share of a wire rate that is payload.
    efficiency: f64,
    transports: Vec<Transport>,
    sharing: Sharing,
    has_delays: bool,
    flows: Vec<Flow>,
    /// The lowest `window_rate` that any flow has had.
    least_window_rate: f64,
    /// By flow: when its connection opens.
    openings: Agenda,
    /// By flow: when its last byte, already sent, arrives.
    landings: Agenda,
    due_flows: Vec<usize>,
    /// The flows that have just ended and have not been reported, the first last.
    landed: Vec<usize>,
    /// How many more of the flows so far are short than are not.
    short_majority: i64,
}

impl IdealFluid {
    pub fn new(setup: &Setup) -> Self {
        let efficiency = setup.transport.efficiency();
        let hop = |id: LinkId| {
            let [there, back] = [id, id.reverse()].map(|link| setup.topology.link(link));
            Hop { rate: there.rate, delay: there.delay, round_trip: there.delay + back.delay }
        };
        Self {
            hops: setup.topology.link_ids().map(hop).collect(),
            sharing: Sharing::new(
                setup.topology.links().iter().map(|link| link.rate.bytes_per_sec() * efficiency),
                Splitter::new(&setup.topology),
            ),
            topology: Arc::clone(&setup.topology),
            efficiency,
            transports: setup.transports().cloned().collect(),
            has_delays: setup.topology.links().iter().any(|link| link.delay > Time::ZERO),
            flows: Vec::new(),
            least_window_rate: f64::INFINITY,
            openings: Agenda::default(),
            landings: Agenda::default(),
            due_flows: Vec::new(),
            landed: Vec::new(),
            short_majority: 0,
        }
    }

    fn transport_of(&self, flow: FlowId) -> &Transport {
        &self.transports[self.flows[flow.index()].transport]
    }

    fn round_trip(&self, route: &[LinkId]) -> Time {
        route.iter().map(|link| self.hops[link.index()].round_trip).sum()
    }

    /// For a flow that is off the network.
    fn set_route(&mut self, flow: FlowId, route: &[LinkId], limit: f64) {
        let window_rate = self.transport_of(flow).max_window.as_f64() / self.round_trip(route).secs();
        let (state, sender) = (&mut self.flows[flow.index()], &mut self.sharing.network.senders[flow.index()]);
        state.window_rate = if sender.tier == DATAGRAM_TIER { f64::INFINITY } else { window_rate };
        (state.limit, sender.cap) = (limit, limit.min(state.window_rate));
        self.least_window_rate = self.least_window_rate.min(state.window_rate);
        self.sharing.set_route(flow, route);
    }

    fn treat(&mut self, flow: FlowId, treatment: Treatment) {
        let (tier, limit) = (tier_of(treatment), treatment.limit.bytes_per_sec());
        let (state, old_tier) = (&mut self.flows[flow.index()], self.sharing.network.senders[flow.index()].tier);
        if old_tier == DATAGRAM_TIER {
            return;
        }
        state.limit = limit;
        if self.sharing.is_sending(flow) {
            self.sharing.general();
        }
        let changes_ports = old_tier != tier && self.sharing.leave(flow);
        self.sharing.network.senders[flow.index()].tier = tier;
        self.sharing.network.set_cap(flow, limit.min(state.window_rate));
        if changes_ports {
            self.sharing.enter(flow);
        }
    }

    /// Bytes count as delivered when they are sent, but for the last, which counts when the flow ends.
    fn delivered_by(&mut self, flow: FlowId) -> Bytes {
        let (left, sender) = (self.sharing.left(flow), &self.sharing.network.senders[flow.index()]);
        let left = if sender.has_landed || sender.is_endless { left } else { left.max(1.0) };
        Bytes::new((self.flows[flow.index()].size - left + 0.5) as u64)
    }

    /// Does all that is due by `time`, which is now but for rounding.
    fn fire(&mut self, time: Time) {
        let now = self.sharing.network.now;
        self.sharing.take_ends(time, &mut self.landed);
        if self.has_delays {
            for flow in self.landed.drain(..) {
                let delays = self.sharing.route(FlowId::new(flow)).iter().map(|link| self.hops[link.index()].delay);
                self.landings.set(flow, moment(now + delays.sum()));
            }
        }
        self.landings.take_due(now, &mut self.landed);
        self.landed.reverse();
        self.openings.take_due(now, &mut self.due_flows);
        for flow in self.due_flows.drain(..) {
            self.sharing.enter(FlowId::new(flow));
        }
    }

    pub fn report_ends(&mut self, most: usize, ended: &mut Vec<FlowEnd>) {
        let network = &mut self.sharing.network;
        for flow in self.landed.drain(self.landed.len().saturating_sub(most)..).rev() {
            network.senders[flow].has_landed = true;
            ended.push(FlowEnd { flow: FlowId::new(flow), at: network.now, tcp: None });
        }
    }

    pub fn is_busy(&self, link: LinkId) -> bool {
        self.sharing.has_flows(link)
    }

    pub fn wire_bytes(&self, link: LinkId) -> Bytes {
        Bytes::new((self.sharing.carried(link) / self.efficiency + 0.5) as u64)
    }
}

#[inline]
fn tier_of(treatment: Treatment) -> u8 {
    treatment.class.saturating_add(PLAIN_TIER)
}

/// The latest time that only rounding tells from `time`. Flows that should end together then do.
fn blurred(time: Time) -> Time {
    time + Time::from_picos(1 + (time.picos() >> 44))
}

impl Fabric for IdealFluid {
    fn prepare(&mut self, flow: FlowId, route: &[LinkId], load: Load, transport: usize) -> Result<()> {
        lengthen(&mut self.flows, flow.index() + 1, Flow::default());
        let (size, tier, limit) = match load {
            Load::Sized(size) => (Some(size.as_f64()), PLAIN_TIER, 0.0),
            Load::Endless => (None, PLAIN_TIER, 0.0),
            Load::Datagrams(rate) => (None, DATAGRAM_TIER, rate.bytes_per_sec()),
        };
        self.flows[flow.index()] = Flow { size: size.unwrap_or(0.0), transport, ..Flow::default() };
        self.sharing.prepare(flow, Sender::new(size, tier));
        self.set_route(flow, route, limit);
        if let Some(size) = size {
            let round_trip = self.transports[transport].max_window.as_f64() / self.flows[flow.index()].window_rate;
            let in_a_round_trip = self.hops[route[0].index()].rate.bytes_per_sec() * round_trip;
            self.short_majority += if size < SHORT_FLOW.max(in_a_round_trip) { 1 } else { -1 };
        }
        Ok(())
    }

    fn start(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        self.treat(flow, treatment);
        if self.transport_of(flow).handshake && self.sharing.network.senders[flow.index()].tier != DATAGRAM_TIER {
            let round_trip = self.round_trip(self.sharing.route(flow));
            self.openings.set(flow.index(), moment(self.sharing.network.now + round_trip));
        } else {
            self.sharing.enter(flow);
        }
        Ok(())
    }

    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()> {
        changes.iter().for_each(|&(flow, treatment)| self.treat(flow, treatment));
        Ok(())
    }

    fn cap(&mut self, flows: &[FlowId], caps: &[f64]) -> Result<()> {
        if !self.sharing.general().cap_batch(flows, caps, PLAIN_TIER, self.least_window_rate) {
            capped(flows, caps).for_each(|(flow, treatment)| self.treat(flow, treatment));
        }
        Ok(())
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        self.sharing.leave(flow);
        self.openings.set(flow.index(), Moment::INFINITY);
        self.landings.set(flow.index(), Moment::INFINITY);
        Ok(self.delivered_by(flow))
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        let was_sending = self.sharing.leave(flow);
        let (state, cap) = (&self.flows[flow.index()], self.sharing.network.senders[flow.index()].cap);
        self.set_route(flow, route, if cap < state.window_rate { cap } else { state.limit });
        if was_sending {
            self.sharing.enter(flow);
        }
        Ok(())
    }

    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()> {
        self.sharing.set_capacity(link, rate.bytes_per_sec() * self.efficiency);
        Ok(())
    }

    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        let (until, mut turn_start) = (until.max(self.sharing.network.now), None);
        loop {
            for _ in 0..EVENTS_BETWEEN_CLOCK_READINGS {
                let next = self.openings.next().min(self.landings.next()).min(until);
                let next = self.sharing.next_end(next).min(next);
                if next == Time::NEVER {
                    return Ok(next);
                }
                // After some hours the agendas round times by a few picoseconds, perhaps into the past.
                let next = next.max(self.sharing.network.now);
                self.sharing.set_time(next);
                self.fire(blurred(next));
                if next == until || !self.landed.is_empty() {
                    self.more_ends(ended);
                    return Ok(next);
                }
            }
            if turn_start.get_or_insert_with(Instant::now).elapsed() > LONGEST_TURN {
                return Ok(self.sharing.network.now);
            }
        }
    }

    fn more_ends(&mut self, ended: &mut Vec<FlowEnd>) {
        self.report_ends(MOST_ENDS_AT_ONCE, ended);
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        for (delivered, &flow) in into.iter_mut().zip(flows) {
            *delivered = self.delivered_by(flow);
        }
        Ok(())
    }

    fn left(&mut self, flows: &[FlowId], _sizes: &[f64], into: &mut [f64]) -> Result<()> {
        if !self.sharing.network.left_of_batch(flows, into) {
            into.iter_mut().zip(flows).for_each(|(left, &flow)| *left = self.sharing.left(flow));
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
        let advice =
            "most flows here are short, and end too early: `transport.fluid = \"tcp\"` adds slow start and queues";
        let warnings = Vec::from_iter((self.short_majority > 0).then(|| advice.into()));
        Ok(Report { links, warnings, ..Report::default() })
    }
}

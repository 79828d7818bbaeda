//! The event loop, behind the `Fabric` trait.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use super::capture::Captures;
use super::hosts::Hosts;
use super::network::Network;
use crate::fabric::{Fabric, FlowEnd, LONGEST_TURN, Load, PacketCounts, Report, Setup};
use crate::model::limits::MAX_TIME;
use crate::model::{Bytes, Error, FlowId, Limit, LinkId, Rate, Result, Route, Time, Treatment};

/// How many events pass between looks at the clock.
const EVENTS_PER_LOOK: usize = 1 << 16;
/// The events of stale timers are swept out when the distant events have doubled, and are at least this many.
const FEWEST_SWEPT: usize = 4096;
/// With more links than this, their state and that of their packets outgrows a core's own cache.
const CACHED_LINKS: usize = 4096;

#[derive(Clone)]
struct Flow {
    route: Route,
    load: Load,
    transport: usize,
    /// Its connection, which it gets when it starts.
    slot: Option<usize>,
}

pub struct Emulator {
    network: Network,
    hosts: Hosts,
    captures: Option<Captures>,
    /// By flow id.
    flows: Vec<Option<Flow>>,
    /// The capacities set at this instant, by link index. They are applied together, at the cost of one.
    new_rates: BTreeMap<usize, Rate>,
    now: Time,
    events: u64,
    outgrows_cache: bool,
    sweep_at: usize,
}

impl Emulator {
    pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
        Ok(Box::new(Self {
            network: Network::new(setup),
            hosts: Hosts::new(setup)?,
            captures: Captures::create(setup)?,
            flows: Vec::new(),
            new_rates: BTreeMap::new(),
            now: Time::ZERO,
            events: 0,
            outgrows_cache: setup.topology.links().len() > CACHED_LINKS,
            sweep_at: FEWEST_SWEPT,
        }))
    }

    /// Runs ticks up to the calendar's limit, or to that of a flow's end. Returns `false` if it stopped for a look at the clock.
    #[inline(never)]
    fn run<const CAPTURING: bool>(&mut self) -> bool {
        let mut events = 0;
        let is_done = loop {
            let Some(mut batch) = self.network.calendar.next_batch() else { break true };
            loop {
                let positions = self.network.calendar.open_chunk(&mut batch);
                events += positions.end - positions.start;
                if self.outgrows_cache {
                    self.warm(positions.clone());
                }
                positions.clone().for_each(|position| self.run_event::<CAPTURING>(position));
                self.network.calendar.close_chunk(positions.start);
                if batch.is_empty() {
                    break;
                }
            }
            if events >= EVENTS_PER_LOOK && self.hosts.ends.is_empty() {
                break false;
            }
        };
        self.events += events as u64;
        is_done
    }

    #[inline(always)]
    fn run_event<const CAPTURING: bool>(&mut self, position: usize) {
        if CAPTURING && let Some(captures) = &mut self.captures {
            captures.observe(*self.network.calendar.event(position), &self.network, |slot| self.hosts.progress(slot));
        }
        if !self.network.forward(position) {
            self.hosts.on_event(position, &mut self.network);
        }
    }

    /// Reads what some events will need. With no branches between them, the cache misses overlap.
    #[inline(never)]
    fn warm(&self, positions: Range<usize>) {
        let events = self.network.calendar.events(positions);
        std::hint::black_box(self.network.warm(events) ^ self.hosts.warm(events, &self.network));
    }

    fn sweep_stale_timers(&mut self) {
        self.network.calendar.retain_distant(|event| !self.hosts.is_stale(event));
        self.sweep_at = FEWEST_SWEPT.max(2 * self.network.calendar.distant_len());
    }

    /// Reports the earliest flow ends, unless they lie after `until`: a tick is run whole, so it may find some early.
    fn report_ends(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Time {
        self.now = self.hosts.ends.iter().map(|&(_, at)| at).fold(until, Time::min).max(self.now);
        let mut ends = std::mem::take(&mut self.hosts.ends);
        for (flow, at) in ends.extract_if(.., |&mut (_, at)| at <= self.now) {
            let slot = self.flows[flow.index()].take().and_then(|flow| flow.slot);
            ended.push(FlowEnd { flow, at, tcp: slot.map(|slot| self.hosts.release(slot, &self.network)) });
        }
        self.hosts.ends = ends;
        self.now
    }

    /// All up to the limit of time has been run, and the caller asked for more.
    fn run_out(&mut self, until: Time) -> Result<Time> {
        self.sweep_stale_timers();
        if self.network.calendar.is_empty() {
            return Ok(until);
        }
        Err(Error::input("the flows would take longer than the limit of 100 days")
            .with_help("raise the rates, lower the loss, or set `duration`"))
    }
}

fn find(flows: &mut [Option<Flow>], flow: FlowId) -> Result<&mut Flow> {
    let found = flows.get_mut(flow.index()).and_then(Option::as_mut);
    found.ok_or_else(|| Error::failed(format!("flow {} is not in the packet fabric", flow.index())))
}

impl Fabric for Emulator {
    fn prepare(&mut self, flow: FlowId, route: &[LinkId], load: Load, transport: usize) -> Result<()> {
        self.flows.resize(self.flows.len().max(flow.index() + 1), None);
        self.flows[flow.index()] = Some(Flow { route: route.into(), load, transport, slot: None });
        Ok(())
    }

    fn start(&mut self, id: FlowId, treatment: Treatment) -> Result<()> {
        let Flow { route, load, transport, slot } = find(&mut self.flows, id)?;
        let slot = match *slot {
            Some(slot) => slot,
            None => {
                let (opened, is_new) = self.hosts.open(id, route, *load, *transport, self.now, &mut self.network)?;
                if let Some(captures) = &mut self.captures {
                    captures.open(opened, is_new, route, *load, *transport);
                }
                *slot.insert(opened)
            }
        };
        // No treatment changes the rate of datagrams.
        let limit = if let Load::Datagrams(rate) = *load { Limit::Cap(rate) } else { treatment.limit };
        self.hosts.treat(slot, Treatment { limit, ..treatment }, self.now, &mut self.network);
        Ok(())
    }

    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()> {
        changes.iter().try_for_each(|&(flow, treatment)| self.start(flow, treatment))
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        let slot = find(&mut self.flows, flow)?.slot;
        self.flows[flow.index()] = None;
        let Some(slot) = slot else { return Ok(Bytes::ZERO) };
        self.hosts.ends.retain(|&(ended, _)| ended != flow);
        self.hosts.close(slot);
        Ok(self.hosts.delivered(slot))
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        let flow = find(&mut self.flows, flow)?;
        match flow.slot {
            Some(slot) => self.hosts.reroute(slot, route, self.now, &mut self.network),
            None => flow.route = route.into(),
        }
        Ok(())
    }

    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()> {
        self.new_rates.insert(link.index(), rate);
        Ok(())
    }

    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        if !self.new_rates.is_empty() {
            self.hosts.set_rates(std::mem::take(&mut self.new_rates), self.now, &mut self.network);
        }
        self.network.calendar.set_limit(if self.hosts.ends.is_empty() { until.min(MAX_TIME) } else { self.now });
        let mut began = None;
        loop {
            if self.network.calendar.distant_len() >= self.sweep_at {
                self.sweep_stale_timers();
            }
            let is_done = if self.captures.is_some() { self.run::<true>() } else { self.run::<false>() };
            self.hosts.check(&self.network)?;
            self.network.sweep_headers();
            if let Some(captures) = &mut self.captures {
                captures.write_before(self.network.calendar.tick_start())?;
            }
            if is_done && until > MAX_TIME && self.hosts.ends.is_empty() {
                return self.run_out(until);
            } else if is_done {
                return Ok(self.report_ends(until, ended));
            } else if began.get_or_insert_with(Instant::now).elapsed() >= LONGEST_TURN {
                return Ok(self.report_ends(self.network.calendar.tick_start(), ended));
            }
        }
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        for (&flow, bytes) in flows.iter().zip(into) {
            *bytes = find(&mut self.flows, flow)?.slot.map_or(Bytes::ZERO, |slot| self.hosts.delivered(slot));
        }
        Ok(())
    }

    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()> {
        into.iter_mut().enumerate().for_each(|(link, bytes)| *bytes = self.network.carried(link, self.now));
        Ok(())
    }

    fn bytes_on(&mut self, link: LinkId) -> Option<Bytes> {
        Some(self.network.carried(link.index(), self.now))
    }

    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool> {
        into.iter_mut().enumerate().for_each(|(link, bytes)| *bytes = self.network.backlog(link, self.now));
        Ok(true)
    }

    fn windows(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<bool> {
        for (&flow, bytes) in flows.iter().zip(into) {
            *bytes = find(&mut self.flows, flow)?.slot.map_or(Bytes::ZERO, |slot| self.hosts.window(slot));
        }
        Ok(true)
    }

    fn finish(self: Box<Self>) -> Result<Report> {
        self.captures.map(Captures::finish).transpose()?;
        let (pauses, links) = (self.network.pauses(), self.network.finish(self.now));
        let packets = PacketCounts {
            drops: links.iter().map(|link| link.drops).sum(),
            marks: links.iter().map(|link| link.marks).sum(),
            pauses,
            ..self.hosts.counts(self.events)
        };
        Ok(Report { links, packets: Some(packets), ..Report::default() })
    }
}

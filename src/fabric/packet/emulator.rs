//! The event loop, behind the `Fabric` trait.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::calendar::Batch;
use super::capture::Captures;
use super::hosts::Hosts;
use super::network::Network;
use super::tcp::Congestion;
use crate::fabric::{Fabric, FlowEnd, Load, PacketCounts, Report, Setup};
use crate::model::limits::MAX_TIME;
use crate::model::{Bytes, Error, FlowId, Limit, LinkId, Rate, Result, Time, Treatment};

/// How long `advance` works before it lets its caller look up, and how many events pass between looks at the clock.
const TURN: Duration = Duration::from_millis(50);
const EVENTS_PER_LOOK: u64 = 1 << 16;
/// Stale alarms are swept out when the distant events have doubled, and are at least this many.
const FEWEST_SWEPT: usize = 4096;

#[derive(Clone, Copy)]
struct Handle {
    slot: usize,
    /// The rate of a flow of datagrams, which no treatment changes.
    fixed_rate: Option<Rate>,
}

pub struct Emulator<C> {
    network: Network,
    hosts: Hosts<C>,
    captures: Option<Captures>,
    /// By flow id.
    handles: Vec<Option<Handle>>,
    /// The capacities set at this instant, by link index. They are applied together, at the cost of one.
    new_rates: BTreeMap<usize, Rate>,
    now: Time,
    events: u64,
    sweep_at: usize,
}

impl<C: Congestion> Emulator<C> {
    pub fn open(setup: &Setup) -> Result<Box<dyn Fabric>> {
        Ok(Box::new(Self {
            network: Network::new(setup),
            hosts: Hosts::new(setup),
            captures: Captures::create(setup)?,
            handles: Vec::new(),
            new_rates: BTreeMap::new(),
            now: Time::ZERO,
            events: 0,
            sweep_at: FEWEST_SWEPT,
        }))
    }

    fn handle(&self, flow: FlowId) -> Result<Handle> {
        let handle = self.handles.get(flow.index()).copied().flatten();
        handle.ok_or_else(|| Error::failed(format!("flow {} is not in the packet fabric", flow.index())))
    }

    fn close(&mut self, flow: FlowId) -> Result<()> {
        self.hosts.close(self.handle(flow)?.slot, &mut self.network);
        self.handles[flow.index()] = None;
        Ok(())
    }

    /// Runs ticks up to that of `limit` or of the first flow end. Returns `false` if it stopped for a look at the clock.
    #[inline(never)]
    fn run<const CAPTURING: bool>(&mut self, mut limit: Time) -> bool {
        let look_at = self.events + EVENTS_PER_LOOK;
        loop {
            if !self.hosts.ends.is_empty() {
                limit = self.network.calendar.tick_start();
            } else if self.events >= look_at {
                return false;
            }
            let Some(batch) = self.network.calendar.next_batch(limit) else { return true };
            self.run_batch::<CAPTURING>(batch);
            self.hosts.count_losses(&mut self.network);
        }
    }

    #[inline(always)]
    fn run_batch<const CAPTURING: bool>(&mut self, batch: Batch) {
        let mut rest = Some(batch);
        while let Some(batch) = rest {
            let positions = self.network.calendar.first_chunk(batch);
            self.events += positions.len() as u64;
            for position in positions {
                let event = self.network.calendar.event(position);
                if CAPTURING && let Some(captures) = &mut self.captures {
                    captures.observe(event, &self.network, |slot| self.hosts.progress(slot));
                }
                if !self.network.forward(event) {
                    self.hosts.on_event(event, &mut self.network);
                }
            }
            rest = self.network.calendar.free_first_chunk(batch);
        }
    }

    fn sweep_stale_alarms(&mut self) {
        self.network.calendar.retain_distant(|event| !self.hosts.is_stale(event));
        self.sweep_at = FEWEST_SWEPT.max(2 * self.network.calendar.distant_len());
    }

    /// Reports the earliest flow ends, unless they lie after `until`: a tick is run whole, so it may find some early.
    fn report_ends(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        self.now = self.hosts.ends.iter().map(|end| end.at).fold(until, Time::min).max(self.now);
        let first = ended.len();
        ended.extend(self.hosts.ends.extract_if(.., |end| end.at <= self.now));
        ended[first..].iter().try_for_each(|end| self.close(end.flow))?;
        Ok(self.now)
    }

    /// All up to the limit of time has been run, and the caller asked for more.
    fn run_out(&mut self, until: Time) -> Result<Time> {
        self.sweep_stale_alarms();
        if self.network.calendar.is_empty() {
            return Ok(until);
        }
        Err(Error::input("the flows would take longer than the limit of 100 days")
            .with_help("raise the rates, lower the loss, or set `duration`"))
    }
}

impl<C: Congestion> Fabric for Emulator<C> {
    fn prepare(&mut self, flow: FlowId, route: &[LinkId], load: Load) -> Result<()> {
        let slot = self.hosts.open(flow, route, load, &mut self.network);
        if let Some(captures) = &mut self.captures {
            captures.open(slot, route, load);
        }
        self.handles.resize(self.handles.len().max(flow.index() + 1), None);
        let fixed_rate = if let Load::Datagrams(rate) = load { Some(rate) } else { None };
        self.handles[flow.index()] = Some(Handle { slot, fixed_rate });
        Ok(())
    }

    fn start(&mut self, flow: FlowId, treatment: Treatment) -> Result<()> {
        let Handle { slot, fixed_rate } = self.handle(flow)?;
        let limit = fixed_rate.map_or(treatment.limit, Limit::Cap);
        self.hosts.treat(slot, Treatment { limit, ..treatment }, self.now, &mut self.network);
        Ok(())
    }

    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()> {
        changes.iter().try_for_each(|&(flow, treatment)| self.start(flow, treatment))
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        let delivered = self.hosts.delivered(self.handle(flow)?.slot);
        self.hosts.ends.retain(|end| end.flow != flow);
        self.close(flow)?;
        Ok(delivered)
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        self.hosts.reroute(self.handle(flow)?.slot, route, self.now, &mut self.network);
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
        let (limit, mut began) = (until.min(MAX_TIME), None);
        loop {
            if self.network.calendar.distant_len() >= self.sweep_at {
                self.sweep_stale_alarms();
            }
            let is_done = if self.captures.is_some() { self.run::<true>(limit) } else { self.run::<false>(limit) };
            if let Some(captures) = &mut self.captures {
                captures.write_before(self.network.calendar.tick_start())?;
            }
            if is_done && until > MAX_TIME && self.hosts.ends.is_empty() {
                return self.run_out(until);
            } else if is_done {
                return self.report_ends(until, ended);
            } else if began.get_or_insert_with(Instant::now).elapsed() >= TURN {
                return self.report_ends(self.network.calendar.tick_start(), ended);
            }
        }
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        for (&flow, bytes) in flows.iter().zip(into) {
            *bytes = self.hosts.delivered(self.handle(flow)?.slot);
        }
        Ok(())
    }

    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()> {
        into.iter_mut().enumerate().for_each(|(link, bytes)| *bytes = self.network.carried(link, self.now));
        Ok(())
    }

    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool> {
        into.iter_mut().enumerate().for_each(|(link, bytes)| *bytes = self.network.backlog(link, self.now));
        Ok(true)
    }

    fn windows(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<bool> {
        for (&flow, bytes) in flows.iter().zip(into) {
            *bytes = self.hosts.window(self.handle(flow)?.slot);
        }
        Ok(true)
    }

    fn finish(self: Box<Self>) -> Result<Report> {
        self.captures.map(Captures::finish).transpose()?;
        let links = self.network.finish(self.now);
        let packets = PacketCounts {
            drops: links.iter().map(|link| link.drops).sum(),
            marks: links.iter().map(|link| link.marks).sum(),
            ..self.hosts.counts(self.events)
        };
        Ok(Report { links, packets: Some(packets), fidelity: None })
    }
}

//! Packet mode behind the `Fabric` trait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::capture::Captures;
use super::hosts::{Connections, Hosts};
use super::network::{Partition, WholeNetwork};
use super::rounds::{Rounds, Threads};
use crate::fabric::{Fabric, FlowEnd, LONGEST_TURN, Load, PacketCounts, Report, Setup};
use crate::model::limits::MAX_TIME;
use crate::model::{Bytes, Error, FlowId, Limit, LinkId, Rate, Result, Route, Time, Treatment};
use crate::topology::Topology;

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
    topology: Arc<Topology>,
    network: WholeNetwork,
    connections: Connections,
    rounds: Rounds,
    captures: Option<Captures>,
    /// By flow id.
    flows: Vec<Option<Flow>>,
    /// Flows that are complete and not yet reported, and when their last byte came.
    ends: Vec<(FlowId, Time)>,
    /// When the first of those is reported.
    answer_at: Time,
    /// The capacities set at this instant. They are applied together, at the cost of one.
    new_rates: BTreeMap<LinkId, Rate>,
    now: Time,
}

impl Emulator {
    pub fn new(setup: &Setup, partition: &Partition, threads: Threads) -> Result<Self> {
        let connections = Connections::new(setup, partition.count)?;
        let network = WholeNetwork::new(setup, partition, connections.has_telemetry())?;
        Ok(Self {
            topology: setup.topology.clone(),
            rounds: Rounds::new(&network, setup.topology.links().len() > CACHED_LINKS, threads),
            network,
            connections,
            captures: Captures::create(setup)?,
            flows: Vec::new(),
            ends: Vec::new(),
            answer_at: Time::NEVER,
            new_rates: BTreeMap::new(),
            now: Time::ZERO,
        })
    }

    /// Takes what the parts have to tell.
    fn hear_parts(&mut self) -> Result<()> {
        for part in std::mem::take(&mut self.rounds.to_hear).iter() {
            self.check(part)?;
            let ends = &mut self.connections.hosts[part].tally.ends;
            if let Some(first) = ends.iter().map(|&(_, at)| at).min() {
                self.answer_at = self.answer_at.min(Rounds::answer_time(&self.network, first));
                self.ends.append(ends);
            }
            let Some(captures) = &mut self.captures else { continue };
            for (packet, link) in std::mem::take(&mut self.network.parts[part].captured) {
                let slot = self.network.owner(&packet);
                captures.record(packet, link, slot, self.connections.progress(slot));
            }
        }
        self.captures.iter_mut().try_for_each(|captures| captures.write_before(self.rounds.reached(&self.network)))
    }

    /// Fails if nothing can move for a deadlock, or an algorithm or a balancer has given what cannot be followed.
    fn check(&mut self, part: usize) -> Result<()> {
        if let Some(at) = self.network.parts[part].suspects_deadlock.take()
            && let Some(cycle) = self.network.find_deadlock(at)
        {
            let links = Vec::from_iter(cycle.into_iter().map(|link| self.topology.link_name(link))).join(", ");
            let help =
                "flows on these links form a cycle; change their paths, or use a congestion control that pauses less";
            return Err(Error::failed(format!("a PFC deadlock, found at {at}: each of {links} waits for the next"))
                .with_help(help));
        }
        if let Some((position, count, at)) = self.network.parts[part].balancing.fault {
            let name = &self.topology.balance.name;
            return Err(Error::failed(format!("the balancer `{name}` chose next hop {position} of {count}, at {at}"))
                .with_help("next hops are numbered from 0"));
        }
        let Some((transport, fault, at)) = self.connections.hosts[part].tally.fault else { return Ok(()) };
        let name = self.connections.algorithm(transport);
        Err(Error::failed(format!("the congestion control `{name}` gave {fault}, at {at}"))
            .with_help("a window and a pacing rate must each be a number above zero"))
    }

    /// Reports the flow ends that are due. A tick is run whole, so some may have been found early.
    fn report_ends(&mut self, ended: &mut Vec<FlowEnd>) {
        if self.now < self.answer_at {
            return;
        }
        if self.network.window_ticks.is_some() {
            self.ends.sort_unstable_by_key(|&(flow, at)| (at, flow));
        }
        for (flow, at) in self.ends.extract_if(.., |&mut (_, at)| at <= self.now) {
            let slot = self.flows[flow.index()].take().and_then(|flow| flow.slot);
            ended.push(FlowEnd { flow, at, tcp: slot.map(|slot| self.connections.release(slot)) });
        }
        self.find_answer_time();
    }

    fn find_answer_time(&mut self) {
        let first = self.ends.iter().map(|&(_, at)| at).min();
        self.answer_at = first.map_or(Time::NEVER, |at| Rounds::answer_time(&self.network, at));
    }

    /// All up to the limit of time has been run, and the caller asked for more.
    fn run_out(&mut self, until: Time) -> Result<Time> {
        if !self.rounds.has_events(&mut self.network, &mut self.connections.hosts) {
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
                let (opened, is_new) =
                    self.connections.open(id, route, *load, *transport, self.now, &mut self.network)?;
                if let Some(captures) = &mut self.captures {
                    captures.open(opened, is_new, route, *load, *transport);
                }
                *slot.insert(opened)
            }
        };
        // No treatment changes the rate of datagrams.
        let limit = if let Load::Datagrams(rate) = *load { Limit::Cap(rate) } else { treatment.limit };
        self.connections.treat(slot, Treatment { limit, ..treatment }, self.now, &mut self.network);
        Ok(())
    }

    fn steer(&mut self, changes: &[(FlowId, Treatment)]) -> Result<()> {
        changes.iter().try_for_each(|&(flow, treatment)| self.start(flow, treatment))
    }

    fn stop(&mut self, flow: FlowId) -> Result<Bytes> {
        let slot = find(&mut self.flows, flow)?.slot;
        self.flows[flow.index()] = None;
        let Some(slot) = slot else { return Ok(Bytes::ZERO) };
        self.ends.retain(|&(ended, _)| ended != flow);
        self.find_answer_time();
        self.connections.close(slot);
        Ok(self.connections.delivered(slot))
    }

    fn reroute(&mut self, flow: FlowId, route: &[LinkId]) -> Result<()> {
        let flow = find(&mut self.flows, flow)?;
        match flow.slot {
            Some(slot) => self.connections.reroute(slot, route, self.now, &mut self.network),
            None => flow.route = route.into(),
        }
        Ok(())
    }

    fn set_capacity(&mut self, link: LinkId, rate: Rate) -> Result<()> {
        self.new_rates.insert(link, rate);
        Ok(())
    }

    fn advance(&mut self, until: Time, ended: &mut Vec<FlowEnd>) -> Result<Time> {
        if !self.new_rates.is_empty() {
            self.connections.set_rates(std::mem::take(&mut self.new_rates), self.now, &mut self.network);
        }
        let mut began = None;
        loop {
            let limit = until.min(self.answer_at).min(MAX_TIME).max(self.now);
            let is_done = self.rounds.run(limit, &mut self.network, &mut self.connections.hosts)?;
            self.hear_parts()?;
            if is_done && until > MAX_TIME && limit == MAX_TIME && self.ends.is_empty() {
                return self.run_out(until);
            } else if is_done {
                self.now = limit;
                self.report_ends(ended);
                return Ok(limit);
            } else if self.ends.is_empty() && began.get_or_insert_with(Instant::now).elapsed() >= LONGEST_TURN {
                // At the limit the engine would act, which must not depend on the clock.
                let reached = self.rounds.reached(&self.network).max(self.now);
                if reached < limit {
                    self.now = reached;
                    return Ok(reached);
                }
            }
        }
    }

    fn delivered(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<()> {
        for (&flow, bytes) in flows.iter().zip(into) {
            *bytes = find(&mut self.flows, flow)?.slot.map_or(Bytes::ZERO, |slot| self.connections.delivered(slot));
        }
        Ok(())
    }

    fn link_bytes(&mut self, into: &mut [Bytes]) -> Result<()> {
        into.iter_mut()
            .zip(self.topology.link_ids())
            .for_each(|(bytes, link)| *bytes = self.network.carried(link, self.now));
        Ok(())
    }

    fn bytes_on(&mut self, link: LinkId) -> Option<Bytes> {
        Some(self.network.carried(link, self.now))
    }

    fn queue_bytes(&mut self, into: &mut [Bytes]) -> Result<bool> {
        into.iter_mut()
            .zip(self.topology.link_ids())
            .for_each(|(bytes, link)| *bytes = self.network.backlog(link, self.now));
        Ok(true)
    }

    fn windows(&mut self, flows: &[FlowId], into: &mut [Bytes]) -> Result<bool> {
        for (&flow, bytes) in flows.iter().zip(into) {
            *bytes = find(&mut self.flows, flow)?.slot.map_or(Bytes::ZERO, |slot| self.connections.window(slot));
        }
        Ok(true)
    }

    fn finish(self: Box<Self>) -> Result<Report> {
        self.captures.map(Captures::finish).transpose()?;
        let (links, of_ports) = self.network.finish(self.now);
        let sum = |count: fn(&Hosts) -> u64| self.connections.hosts.iter().map(|hosts| count(hosts)).sum::<u64>();
        let packets = PacketCounts {
            hops: self.rounds.finish() - sum(|hosts| hosts.tally.other_events),
            delivered: sum(|hosts| hosts.tally.counts.delivered),
            retransmits: sum(|hosts| hosts.tally.counts.retransmits),
            timeouts: sum(|hosts| hosts.tally.counts.timeouts),
            reordered: sum(|hosts| hosts.tally.counts.reordered),
            ..of_ports
        };
        Ok(Report { links, packets: Some(packets), ..Report::default() })
    }
}

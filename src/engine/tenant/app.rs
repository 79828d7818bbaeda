//! A tenant's workers, and the transfers between them.

use std::collections::BTreeMap;

use super::meter::Meter;
use super::tables::{LOCATIONS, whereabouts};
use crate::engine::access::{Hosting, Moving, Reporting, Sending};
use crate::engine::keys::TransferKey;
use crate::model::{Bytes, HostId, Result, Time};
use crate::workload::vms::{Matrix, Pair};
use crate::workload::{Coflow, Transfer};

#[derive(Clone, Debug, Default)]
pub struct Vm {
    /// Where it is, or was last.
    pub host: HostId,
    /// When it came there; `None` before it is placed and once it has shut down.
    since: Option<Time>,
    /// A probe or a move has stopped its application.
    pub paused: bool,
    /// The positions of the pairs that it is part of.
    pairs: Vec<usize>,
    unfinished: usize,
}

impl Vm {
    pub fn is_running(&self) -> bool {
        self.since.is_some()
    }
}

#[derive(Debug)]
pub struct Exchange {
    pub pair: Pair,
    /// While it is sending.
    pub flow: Option<TransferKey>,
    pub done: bool,
    /// When it last started or went on after a pause; `NEVER` while it is not free to send.
    pub running_since: Time,
}

pub struct App {
    pub name: String,
    pub vms: Vec<Vm>,
    pub exchanges: Vec<Exchange>,
    pub meter: Meter,
    /// The stage that started last.
    pub stage: u64,
    /// The positions of the pairs of each stage that has not started.
    stages: BTreeMap<u64, Vec<usize>>,
    sending: usize,
    has_booted: bool,
    /// The time that VMs spent on hosts that they have left.
    pub worker_seconds: f64,
}

impl App {
    pub fn new(name: String, matrix: Matrix, links: usize) -> Self {
        let (mut vms, mut stages) = (vec![Vm::default(); matrix.vms], BTreeMap::<u64, Vec<usize>>::new());
        for (index, pair) in matrix.pairs.iter().enumerate() {
            stages.entry(pair.stage).or_default().push(index);
            for vm in [pair.src, pair.dst] {
                vms[vm].pairs.push(index);
                vms[vm].unfinished += 1;
            }
        }
        let exchange = |pair| Exchange { pair, flow: None, done: false, running_since: Time::NEVER };
        let exchanges = matrix.pairs.into_iter().map(exchange).collect();
        let meter = Meter::new(links);
        Self { name, vms, exchanges, meter, stage: 0, stages, sending: 0, has_booted: false, worker_seconds: 0.0 }
    }

    pub fn is_done(&self) -> bool {
        self.sending == 0 && self.stages.is_empty()
    }

    pub fn stages_left(&self) -> usize {
        self.stages.len()
    }

    pub fn hosts_of(&self, pair: &Pair) -> (HostId, HostId) {
        (self.vms[pair.src].host, self.vms[pair.dst].host)
    }

    /// What a pair had yet to send when the meter was last read.
    pub fn left(&self, exchange: &Exchange) -> Bytes {
        match exchange.flow {
            Some(flow) => exchange.pair.size - self.meter.delivered(flow),
            None if exchange.done => Bytes::ZERO,
            None => exchange.pair.size,
        }
    }

    /// Boots each VM on its host, whose slot has been taken.
    pub fn boot(&mut self, hosts: &[HostId], now: Time) {
        self.has_booted = true;
        self.vms.iter_mut().zip(hosts).for_each(|(vm, &host)| (vm.host, vm.since) = (host, Some(now)));
    }

    pub fn exchange_ended(&mut self, index: usize) {
        let exchange = &mut self.exchanges[index];
        if let Some(flow) = exchange.flow.take() {
            exchange.done = true;
            self.meter.close(flow, exchange.pair.size);
            self.sending -= 1;
            self.vms[exchange.pair.src].unfinished -= 1;
            self.vms[exchange.pair.dst].unfinished -= 1;
        }
    }

    /// Starts the next stage, as a coflow, if the last has ended.
    pub fn start_stage(&mut self, world: &mut impl Moving) -> Result<()> {
        if self.sending > 0 {
            return Ok(());
        }
        let Some((stage, pairs)) = self.stages.pop_first() else { return Ok(()) };
        (self.stage, self.sending) = (stage, pairs.len());
        let coflow = world.open_coflow(stage.to_string(), 1.0);
        for index in pairs {
            let flow = world.add_transfer(coflow, self.transfer(index, world.now()))?;
            self.meter.watch(world, flow);
            self.exchanges[index].flow = Some(flow);
            self.hold_if_paused(world, index)?;
        }
        world.close_coflow(coflow)
    }

    fn transfer(&self, index: usize, start: Time) -> Transfer {
        let pair = &self.exchanges[index].pair;
        let (src, dst) = self.hosts_of(pair);
        Transfer { top_rate: pair.top_rate, ..Transfer::new(index as u64, src, dst, pair.size, start) }
    }

    pub fn set_paused(&mut self, world: &mut impl Moving, vm: usize, paused: bool) -> Result<()> {
        self.vms[vm].paused = paused;
        self.vms[vm].pairs.clone().into_iter().try_for_each(|index| self.hold_if_paused(world, index))
    }

    fn hold_if_paused(&mut self, world: &mut impl Moving, index: usize) -> Result<()> {
        let exchange = &mut self.exchanges[index];
        let Some(flow) = exchange.flow else { return Ok(()) };
        let held = self.vms[exchange.pair.src].paused || self.vms[exchange.pair.dst].paused;
        exchange.running_since = if held { Time::NEVER } else { world.now() };
        world.hold_transfer(flow, held)
    }

    /// Puts VMs on other hosts, and sends what they have not delivered from there. The slots are the caller's.
    pub fn relocate(
        &mut self,
        world: &mut (impl Moving + Reporting),
        moves: impl Iterator<Item = (usize, HostId)>,
    ) -> Result<()> {
        let mut affected = Vec::new();
        for (vm, host) in moves {
            self.leave_host(world, vm)?;
            (self.vms[vm].host, self.vms[vm].since) = (host, Some(world.now()));
            affected.extend(&self.vms[vm].pairs);
        }
        affected.sort_unstable();
        affected.dedup();
        for exchange in affected.into_iter().map(|index: usize| &self.exchanges[index]) {
            let (src, dst) = self.hosts_of(&exchange.pair);
            exchange.flow.map_or(Ok(()), |flow| world.move_transfer(flow, src, dst))?;
        }
        Ok(())
    }

    /// Shuts down the VMs that have nothing left to send or receive, and no probe or move under way.
    pub fn retire_idle(&mut self, world: &mut (impl Hosting + Reporting)) -> Result<()> {
        for vm in 0..self.vms.len() {
            if self.vms[vm].is_running() && self.vms[vm].unfinished == 0 && !self.vms[vm].paused {
                self.leave_host(world, vm)?;
                world.slots_mut().release(self.vms[vm].host);
            }
        }
        Ok(())
    }

    fn leave_host(&mut self, world: &mut impl Reporting, vm: usize) -> Result<()> {
        let Some(since) = self.vms[vm].since.take() else { return Ok(()) };
        self.worker_seconds += (world.now() - since).secs();
        let (host, rack) = whereabouts(world.topology(), self.vms[vm].host);
        let cells =
            [(&*self.name).into(), vm.into(), (&*host).into(), (&*rack).into(), since.into(), world.now().into()];
        world.record_row(&LOCATIONS, &cells)
    }

    /// Writes the rows that the end of the run leaves open.
    pub fn finish(&mut self, world: &mut (impl Sending + Reporting)) -> Result<()> {
        (0..self.vms.len()).try_for_each(|vm| self.leave_host(world, vm))?;
        if !self.has_booted {
            self.vms.iter_mut().for_each(|vm| vm.host = HostId::NOWHERE);
        }
        for (stage, pairs) in &self.stages {
            let transfers = pairs.iter().map(|&index| self.transfer(index, world.now()));
            world.record_unstarted(Coflow::new(stage, transfers), false)?;
        }
        Ok(())
    }
}

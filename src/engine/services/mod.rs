//! Drives the `services` workload: places a cluster's containers, and sends the calls between them.

mod balancer;
mod monitor;
mod mover;
mod report;

use std::iter::Peekable;

use slab::Slab;

use self::balancer::Balancer;
use self::monitor::Monitor;
use self::mover::{COPY, Mover};
use self::report::PairTally;
use super::{Acts, Driver, Opening};
use crate::engine::access::{Reporting, Sending, Tracking};
use crate::engine::keys::TransferKey;
use crate::model::random::Stream;
use crate::model::{Bytes, HostId, Result, Time};
use crate::policy::containers::{self, Assessment, ClusterPlacer, Scores};
use crate::workload::cluster::{Cluster, Level, Placement};
use crate::workload::services::{Call, Calls, Settings};
use crate::workload::{Extent, Transfer};

pub fn open(settings: &Settings, opening: &mut Opening) -> Result<Services> {
    let (experiment, mut placer) = (opening.experiment, opening.placer::<dyn ClusterPlacer>()?);
    let (placer_name, random) = (opening.placer_choice().0.to_owned(), opening.random("replicas"));
    let mut context = opening.context("arrivals");
    let cluster = settings.cluster(experiment.seed, &mut context)?;
    let calls = settings.calls(&cluster, &mut context)?;
    let placement = placer.propose(&cluster)?;
    let scores = Assessment::new(&cluster, &placement).scores();
    if let Some(first) = scores.violations.first() {
        opening.notes.push(format!("the given placement is run as it is, though it breaks a constraint: {first}"));
    }
    let policy = &experiment.policies.settings;
    if policy.rebalance && placer.is_passive() {
        let name = &opening.workload.name;
        opening
            .notes
            .push(format!("the containers of `{name}` never move: `rebalance` needs a placer other than `given`"));
    }
    let monitor =
        (policy.rebalance && !placer.is_passive()).then(|| Monitor::new(placer, &cluster, settings.start, opening));
    let bytes = calls.bytes * (1.0 - scores.on_machine.unwrap_or(0.0));
    Ok(Services {
        name: opening.workload.name.clone(),
        placer: placer_name,
        balancers: balancers(&cluster, &placement),
        monitor,
        mover: Mover::new(&policy.migration),
        tallies: vec![PairTally::default(); cluster.pairs.len()],
        extent: Extent { bytes, last_arrival: calls.end, ..Extent::default() },
        calls: calls.peekable(),
        exhausted: false,
        open_calls: Slab::default(),
        cluster,
        placement,
        scores,
        random,
    })
}

/// By pair.
fn balancers(cluster: &Cluster, placement: &Placement) -> Vec<Balancer> {
    let shares = containers::shares(cluster, placement, Level::Machine);
    cluster
        .pairs
        .iter()
        .map(|pair| Balancer::new(cluster, [shares[pair.from].clone(), shares[pair.to].clone()]))
        .collect()
}

pub struct Services {
    name: String,
    placer: String,
    cluster: Cluster,
    placement: Placement,
    /// Of the first placement.
    scores: Scores,
    /// If containers may move.
    monitor: Option<Monitor>,
    mover: Mover,
    /// By pair.
    balancers: Vec<Balancer>,
    tallies: Vec<PairTally>,
    extent: Extent,
    calls: Peekable<Calls>,
    exhausted: bool,
    /// A call's slot is the index of its transfer, which is first its request and then its response.
    open_calls: Slab<OpenCall>,
    random: Stream,
}

struct OpenCall {
    /// Its `response` is taken when that is sent.
    call: Call,
    caller: HostId,
    callee: HostId,
    /// The transfer that is under way, its size, and how much of that the monitor has counted.
    transfer: TransferKey,
    size: Bytes,
    counted: Bytes,
}

impl Services {
    fn begin(&mut self, call: Call, world: &mut impl Sending) -> Result<()> {
        let [caller, callee] =
            self.balancers[call.pair].draw(&mut self.random).map(|machine| self.cluster.host_of(machine));
        self.tallies[call.pair].calls += 1;
        self.tallies[call.pair].local += u64::from(caller == callee);
        let (transfer, size, counted) = Default::default();
        let slot = self.open_calls.insert(OpenCall { call, caller, callee, transfer, size, counted });
        self.send(slot, [caller, callee], call.request, call.arrival, world)
    }

    fn send(
        &mut self,
        slot: usize,
        [src, dst]: [HostId; 2],
        size: Bytes,
        start: Time,
        world: &mut impl Sending,
    ) -> Result<()> {
        let pair = self.cluster.pairs[self.open_calls[slot].call.pair];
        let label = format!("{}>{}", self.cluster.services[pair.from].name, self.cluster.services[pair.to].name);
        let coflow = world.open_coflow(label, 1.0);
        let (open, transfer) = (
            &mut self.open_calls[slot],
            world.add_transfer(coflow, Transfer::new(slot as u64, src, dst, size, start))?,
        );
        (open.transfer, open.size, open.counted) = (transfer, size, Bytes::ZERO);
        world.close_coflow(coflow)
    }

    /// Tells the monitor that the transfer of the call in `slot` has `delivered` this much.
    fn count(&mut self, slot: usize, delivered: Bytes) {
        let open = &mut self.open_calls[slot];
        let fresh = delivered - std::mem::replace(&mut open.counted, delivered);
        self.monitor.iter_mut().for_each(|monitor| monitor.count(open.call.pair, fresh));
    }

    /// Measures, plans and moves, as far as each is due. Returns when something next is.
    fn rebalance(&mut self, world: &mut (impl Sending + Tracking + Reporting)) -> Result<Time> {
        let now = world.now();
        if self.monitor.as_ref().is_some_and(|monitor| monitor.next_report() <= now) {
            let (slots, transfers): (Vec<usize>, Vec<_>) =
                self.open_calls.iter().map(|(slot, open)| (slot, open.transfer)).unzip();
            slots
                .into_iter()
                .zip(world.delivered(&transfers)?)
                .for_each(|(slot, delivered)| self.count(slot, delivered));
            self.monitor.iter_mut().for_each(|monitor| monitor.send_report(now));
        }
        self.move_containers(world)?;
        let Some(monitor) = self.monitor.as_mut().filter(|_| !self.exhausted) else {
            return Ok(self.mover.next_wake());
        };
        if monitor.take_reports(now) {
            report::record_cost(world, &self.name, monitor.cost(&self.placement))?;
            if self.mover.is_idle() {
                monitor.plan(&self.placement)?.into_iter().for_each(|plan| self.mover.begin(plan));
            }
        }
        let next = monitor.next_wake();
        self.move_containers(world)?;
        Ok(next.min(self.mover.next_wake()))
    }

    fn move_containers(&mut self, world: &mut (impl Sending + Reporting)) -> Result<()> {
        if self.mover.advance(world, &self.name, &self.cluster, &mut self.placement)? {
            self.balancers = balancers(&self.cluster, &self.placement);
        }
        Ok(())
    }

    fn transfer_ended(&mut self, slot: usize, world: &mut (impl Sending + Reporting)) -> Result<()> {
        self.count(slot, self.open_calls[slot].size);
        let (OpenCall { call, caller, callee, .. }, now) = (&mut self.open_calls[slot], world.now());
        if let Some(size) = call.response.take() {
            let back = [*callee, *caller];
            return self.send(slot, back, size, now, world);
        }
        let Call { pair, arrival, .. } = self.open_calls.remove(slot).call;
        self.tallies[pair].times.push((now - arrival).secs());
        world.record_job(arrival, Some(now))
    }
}

impl Driver for Services {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn is_done(&self) -> bool {
        self.exhausted && self.open_calls.iter().next().is_none()
    }
}

impl<W: Sending + Tracking + Reporting> Acts<W> for Services {
    fn wake(&mut self, world: &mut W, ended: &[u64]) -> Result<Time> {
        for &index in ended {
            match index {
                COPY => self.mover.copy_ended(world.now()),
                slot => self.transfer_ended(slot as usize, world)?,
            }
        }
        let rebalance_at = self.rebalance(world)?;
        let lead = world.lead_time();
        while let Some(call) = self.calls.next_if(|call| call.arrival <= world.now() + lead) {
            self.begin(call, world)?;
        }
        let next = self.calls.peek().map(|call| call.arrival - lead);
        self.exhausted = next.is_none();
        Ok(next.unwrap_or(Time::NEVER).min(rebalance_at))
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        self.open_calls.iter().try_for_each(|(_, open)| world.record_job(open.call.arrival, None))?;
        self.report(world)
    }
}

//! Drives the `services` workload: places a cluster's containers, and sends the calls between them.

mod balancer;
mod report;

use std::iter::Peekable;

use self::balancer::Balancer;
use self::report::PairTally;
use super::{Acts, Driver, Opening};
use crate::engine::access::{Reporting, Sending};
use crate::model::random::Stream;
use crate::model::slab::Slab;
use crate::model::{Bytes, HostId, Result, Time};
use crate::policy::containers::{self, Assessment, ContainerPlacer, Scores};
use crate::workload::cluster::{Cluster, Level, Placement};
use crate::workload::services::{Call, Calls, Settings};
use crate::workload::{Extent, Transfer};

pub fn open(settings: &Settings, opening: &mut Opening) -> Result<Services> {
    let (experiment, mut placer) = (opening.experiment, opening.placer::<dyn ContainerPlacer>()?);
    let (placer_name, random) = (opening.placer_choice().0.to_owned(), opening.random("replicas"));
    let mut context = opening.context("arrivals");
    let cluster = settings.cluster(experiment.seed, &mut context)?;
    let calls = settings.calls(&cluster, &mut context)?;
    let placement = placer.propose(&cluster)?;
    let scores = Assessment::new(&cluster, &placement).scores();
    if let Some(first) = scores.violations.first() {
        opening.notes.push(format!("the given placement is run as it is, though it breaks a constraint: {first}"));
    }
    let shares = containers::shares(&cluster, &placement, Level::Machine);
    let ends = cluster.pairs.iter().map(|pair| [shares[pair.from].clone(), shares[pair.to].clone()]);
    let bytes = calls.bytes * (1.0 - scores.on_machine.unwrap_or(0.0));
    Ok(Services {
        name: opening.workload.name.clone(),
        placer: placer_name,
        balancers: ends.map(|ends| Balancer::new(&cluster, ends)).collect(),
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

pub struct Services {
    name: String,
    placer: String,
    cluster: Cluster,
    placement: Placement,
    scores: Scores,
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
}

impl Services {
    fn host(&self, machine: usize) -> HostId {
        self.cluster.machines[machine].host.expect("the cluster was built on the scenario's topology")
    }

    fn begin(&mut self, call: Call, world: &mut impl Sending) -> Result<()> {
        let [caller, callee] = self.balancers[call.pair].draw(&mut self.random).map(|machine| self.host(machine));
        self.tallies[call.pair].calls += 1;
        self.tallies[call.pair].local += u64::from(caller == callee);
        let slot = self.open_calls.insert(OpenCall { call, caller, callee });
        self.send(slot, [caller, callee], call.request, call.arrival, world)
    }

    fn send(
        &self,
        slot: usize,
        [src, dst]: [HostId; 2],
        size: Bytes,
        start: Time,
        world: &mut impl Sending,
    ) -> Result<()> {
        let pair = self.cluster.pairs[self.open_calls[slot].call.pair];
        let label = format!("{}>{}", self.cluster.services[pair.from].name, self.cluster.services[pair.to].name);
        let coflow = world.open_coflow(label, 1.0);
        world.add_transfer(coflow, Transfer::new(slot as u64, src, dst, size, start))?;
        world.close_coflow(coflow)
    }

    fn transfer_ended(&mut self, slot: usize, world: &mut (impl Sending + Reporting)) -> Result<()> {
        let (OpenCall { call, caller, callee }, now) = (&mut self.open_calls[slot], world.now());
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

impl<W: Sending + Reporting> Acts<W> for Services {
    fn wake(&mut self, world: &mut W, ended: &[u64]) -> Result<Time> {
        ended.iter().try_for_each(|&slot| self.transfer_ended(slot as usize, world))?;
        let lead = world.lead_time();
        while let Some(call) = self.calls.next_if(|call| call.arrival <= world.now() + lead) {
            self.begin(call, world)?;
        }
        let next = self.calls.peek().map(|call| call.arrival - lead);
        self.exhausted = next.is_none();
        Ok(next.unwrap_or(Time::NEVER))
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        self.open_calls.iter().try_for_each(|(_, open)| world.record_job(open.call.arrival, None))?;
        self.report(world)
    }
}

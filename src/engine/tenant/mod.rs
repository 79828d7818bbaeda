//! A tenant of VMs and its controller, which measures, infers, plans and moves (VrooM).

mod app;
mod bill;
mod controller;
mod meter;
mod migration;
mod planner;
mod probes;
mod room;
mod sampler;
mod survey;
mod tables;
mod truth;

use std::sync::Arc;

use super::{Acts, Driver, Opening};
use crate::engine::access::{Hosting, Measuring, Moving, Reporting};
use crate::model::random::Stream;
use crate::model::{Bytes, Result, Time};
use crate::policy::anneal::VmPlacer;
use crate::policy::probe::{Capacity, Map, ProbeSettings};
use crate::workload::{Extent, vms};
use app::App;
use bill::Bill;
use migration::Migration;
use planner::Planner;
use room::Room;
use sampler::Sampler;
use survey::Survey;
use truth::Truth;

enum Phase {
    /// The VMs are placed at this time.
    Arriving(Time),
    Running,
    /// A move is planned, and claims its slots at this time.
    Claiming(Migration, Time),
    /// This many copies of its VMs' state are under way.
    Copying(Migration, usize),
    /// Its VMs go on at this time.
    Pausing(Migration, Time),
    /// A move failed, and none is planned until this time.
    BackingOff(Time),
    /// The last pair ended at this time.
    Done(Time),
}

pub struct Tenant {
    app: App,
    phase: Phase,
    start: Time,
    room: Room,
    planner: Planner,
    sampler: Sampler,
    truth: Truth,
    capacity: Capacity,
    probe: ProbeSettings,
    /// Whether the controller stays on once the VMs are placed.
    rebalances: bool,
    /// For as long as it infers capacities.
    survey: Option<Survey>,
    /// The times, last first, at which an oracle learns that the network has changed.
    changes: Vec<Time>,
    backoffs: Stream,
    bill: Bill,
}

pub fn open(settings: &vms::Settings, opening: &mut Opening) -> Result<Tenant> {
    let experiment = opening.experiment;
    let (topology, policy) = (&experiment.topology, &experiment.policies.settings);
    let matrix = settings.matrix(&mut opening.context("matrix"))?;
    let placer = opening.placer::<dyn VmPlacer>()?;
    let rebalances = policy.rebalance && placer.weighs_links();
    if policy.rebalance && !rebalances {
        let (name, placer) = (&opening.workload.name, opening.placer_choice().0);
        let note = format!("the VMs of `{name}` never move: `rebalance` needs the placer `anneal`, not `{placer}`");
        opening.notes.push(note);
    }
    let infers = placer.weighs_links() && policy.capacity == Capacity::Inferred;
    let placed_at = if infers { settings.start + settings.explore_first } else { settings.start };
    let map = Arc::new(Map::new(topology.clone(), experiment.transport.efficiency())?);
    let changes = experiment.events.iter().rev().filter(|_| policy.capacity == Capacity::Oracle);
    Ok(Tenant {
        room: Room::new(settings, matrix.vms, placed_at, experiment)?,
        app: App::new(opening.workload.name.clone(), matrix, topology.links().len()),
        phase: Phase::Arriving(placed_at),
        start: settings.start,
        survey: infers.then(|| Survey::new(&map, opening, settings.start)),
        planner: Planner { map, placer, migration: policy.migration.clone() },
        sampler: Sampler::default(),
        truth: Truth::new(topology.links().len(), experiment.transport.efficiency()),
        capacity: policy.capacity,
        probe: policy.probe.clone(),
        rebalances,
        changes: changes.map(|event| event.at).collect(),
        backoffs: opening.random("backoff"),
        bill: Bill::default(),
    })
}

impl Driver for Tenant {
    fn extent(&self) -> Extent {
        // Only the run can tell how many copies of state there will be.
        let is_counted = !self.rebalances || self.planner.migration.state == Bytes::ZERO;
        Extent {
            flows: if is_counted { self.app.exchanges.len() as u64 } else { 0 },
            coflows: self.app.stages_left() as u64,
            bytes: self.app.exchanges.iter().map(|exchange| exchange.pair.size.as_f64()).sum(),
            last_arrival: self.start,
            ..Extent::default()
        }
    }

    fn is_work(&self) -> bool {
        true
    }

    fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done(_))
    }
}

impl<W: Moving + Hosting + Measuring + Reporting> Acts<W> for Tenant {
    fn wake(&mut self, world: &mut W, ended: &[u64]) -> Result<Time> {
        if world.now() < self.start {
            return Ok(self.start);
        }
        for &index in ended {
            match &mut self.phase {
                Phase::Copying(_, copies) if index == self.app.exchanges.len() as u64 => *copies -= 1,
                _ => self.app.exchange_ended(index as usize),
            }
        }
        if !self.is_done() {
            self.act(world)?;
        }
        Ok(self.next_wake())
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        let end = if let Phase::Done(end) = self.phase { Some(end) } else { None };
        self.end_survey(world)?;
        if self.rebalances {
            self.bill.master_vm_s = (end.unwrap_or(world.now()) - self.start).secs();
        }
        self.app.finish(world)?;
        world.record_job(self.start, end)?;
        (self.bill.count, self.bill.worker_vm_s) = (self.app.vms.len(), self.app.worker_seconds);
        std::mem::take(&mut self.bill).report(world)
    }
}

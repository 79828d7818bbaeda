//! What a tenant does when it is woken.

use rand::RngExt;

use super::migration::Migration;
use super::{Phase, Tenant};
use crate::engine::access::{Hosting, Measuring, Moving, Reporting, Tracking};
use crate::model::{Error, Result, Time};
use crate::policy::anneal::deal;
use crate::policy::probe::{Capacities, Capacity};

impl Tenant {
    pub(super) fn act(&mut self, world: &mut (impl Moving + Hosting + Reporting + Measuring)) -> Result<()> {
        let has_news = self.measure(world)?;
        self.phase = match std::mem::replace(&mut self.phase, Phase::Running) {
            Phase::Arriving(at) if at <= world.now() => self.place(world)?,
            Phase::Running if has_news => self.plan(world)?,
            Phase::BackingOff(until) if until <= world.now() => self.plan(world)?,
            Phase::Claiming(migration, at) if at <= world.now() => self.claim(world, migration)?,
            Phase::Copying(migration, 0) => Phase::Pausing(migration, world.now() + self.planner.migration.pause),
            Phase::Pausing(migration, until) if until <= world.now() => {
                migration.complete(world, &mut self.app)?;
                self.sampler.restart(world, &mut self.app)?;
                self.truth.restart(world, &mut self.app.meter)?;
                Phase::Running
            }
            waiting => waiting,
        };
        if !matches!(self.phase, Phase::Arriving(_)) {
            self.app.start_stage(world)?;
        }
        if self.app.is_done() && !self.is_moving() {
            self.end_survey(world)?;
            self.phase = Phase::Done(world.now());
        }
        self.app.retire_idle(world)?;
        self.send_probe(world)
    }

    pub(super) fn next_wake(&self) -> Time {
        let phase_ends = match self.phase {
            Phase::Done(_) => return Time::NEVER,
            Phase::Arriving(at) | Phase::Claiming(_, at) | Phase::Pausing(_, at) | Phase::BackingOff(at) => at,
            Phase::Copying(_, 0) => Time::ZERO,
            Phase::Running | Phase::Copying(..) => Time::NEVER,
        };
        phase_ends.min(self.next_sample()).min(self.survey.as_ref().map_or(Time::NEVER, |survey| survey.next_wake()))
    }

    fn is_moving(&self) -> bool {
        matches!(self.phase, Phase::Copying(..) | Phase::Pausing(..))
    }

    fn next_sample(&self) -> Time {
        let samples = self.rebalances && !self.is_moving() && !matches!(self.phase, Phase::Arriving(_));
        if samples { self.sampler.since() + self.probe.interval } else { Time::NEVER }
    }

    /// Reads what is due. Returns whether there is reason to plan again.
    fn measure(&mut self, world: &mut (impl Moving + Hosting + Reporting + Measuring)) -> Result<bool> {
        let now = world.now();
        let is_sample_due = self.next_sample() <= now;
        let sightings =
            if is_sample_due { self.sampler.sample(world, &mut self.app, self.probe.smoothing)? } else { Vec::new() };
        let must_place = matches!(self.phase, Phase::Arriving(at) if at <= now);
        if is_sample_due || must_place || !self.truth.has_looked() {
            self.truth.look(world, &mut self.app.meter)?;
        }
        let Some(survey) = &mut self.survey else {
            let mut has_changed = false;
            while matches!(self.phase, Phase::Running) && self.changes.pop_if(|at| *at <= now).is_some() {
                has_changed = true;
            }
            return Ok(self.rebalances && (is_sample_due || has_changed));
        };
        survey.collect(world, &mut self.app)?;
        survey.note_traffic(sightings, now);
        let is_new = survey.infer(now, is_sample_due || must_place);
        if is_sample_due || must_place {
            survey.record(world, &self.app.name, &self.truth)?;
        }
        // Until the VMs have been sampled where they are, it cannot know that anywhere else is better.
        Ok(is_new && self.sampler.has_sampled())
    }

    fn send_probe(&mut self, world: &mut (impl Moving + Hosting + Reporting)) -> Result<()> {
        let is_paid_for = |vm: &&super::app::Vm| vm.is_running() || matches!(self.phase, Phase::Arriving(_));
        let (vms, allowed) = (self.app.vms.iter().filter(is_paid_for).count(), !self.is_moving());
        self.survey.as_mut().map_or(Ok(()), |survey| survey.probe(world, &mut self.app, vms, allowed))
    }

    fn cancel_probes(&mut self, world: &mut (impl Moving + Hosting + Reporting)) -> Result<()> {
        self.survey.as_mut().map_or(Ok(()), |survey| survey.probes.cancel(world, &mut self.app))
    }

    pub(super) fn end_survey(&mut self, world: &mut (impl Moving + Hosting + Reporting)) -> Result<()> {
        self.cancel_probes(world)?;
        if let Some(survey) = self.survey.take() {
            let (bill, probes) = (&mut self.bill, survey.probes);
            (bill.probes, bill.probe_bytes, bill.probe_vm_s) = (probes.count, probes.bytes.count(), probes.vm_seconds);
            (bill.inference_steps, bill.master_vm_s) = (survey.estimator.steps, (world.now() - self.start).secs());
        }
        Ok(())
    }

    fn capacities(&self, world: &impl Measuring) -> Capacities {
        let map = &self.planner.map;
        match (&self.survey, self.capacity) {
            (Some(survey), _) => survey.estimator.expected(),
            (None, Capacity::Oracle) => Capacities::new(map, |link| self.truth.available(world, link)),
            (None, _) => Capacities::new(map, |link| map.nominal(link)),
        }
    }

    fn place(&mut self, world: &mut (impl Moving + Hosting + Reporting + Measuring)) -> Result<Phase> {
        self.cancel_probes(world)?;
        let free = self.room.free_now(world).map_err(|error| error.at_key(&self.app.name).at_key("workload"))?;
        let Some(free) = free else { return Ok(Phase::Arriving(world.now() + self.probe.length * 0.1)) };
        let hosts = match self.room.only {
            Some(_) => deal(world.topology(), &free, self.app.vms.len()),
            None => self.planner.place(&self.app, &self.capacities(world), &free)?,
        };
        if hosts.len() != self.app.vms.len() || !hosts.iter().all(|&host| world.slots_mut().take(host)) {
            return Err(Error::failed("the placer did not give each VM a free slot"));
        }
        self.app.boot(&hosts, world.now());
        self.changes.retain(|&at| at > world.now());
        self.sampler.restart(world, &mut self.app)?;
        if !self.rebalances {
            self.end_survey(world)?;
        }
        Ok(Phase::Running)
    }

    fn plan(&mut self, world: &mut (impl Tracking + Hosting + Measuring)) -> Result<Phase> {
        self.app.meter.read(world)?;
        let mut free: Vec<u32> = world.topology().hosts().map(|host| world.slots().free(host)).collect();
        // Its own probes give way to a move.
        self.survey.iter().flat_map(|survey| survey.probes.borrowed()).for_each(|host| free[host.index()] += 1);
        let sending = self.app.exchanges.iter().filter(|exchange| exchange.flow.is_some());
        let views = match &self.survey {
            Some(survey) => survey.estimator.cautious(sending.map(|exchange| self.app.hosts_of(&exchange.pair))).into(),
            None => vec![self.capacities(world)],
        };
        let migration = self.planner.improve(&self.app, &self.sampler, &views, &free)?;
        let claim_at = world.now() + self.planner.migration.claim_delay;
        Ok(migration.map_or(Phase::Running, |migration| Phase::Claiming(migration, claim_at)))
    }

    fn claim(&mut self, world: &mut (impl Moving + Hosting + Reporting), mut migration: Migration) -> Result<Phase> {
        migration.steps.retain(|step| self.app.vms[step.vm].is_running());
        if migration.steps.is_empty() || self.app.is_done() {
            return Ok(Phase::Running);
        }
        self.cancel_probes(world)?;
        let (number, full) = (self.bill.moves + self.bill.failed_moves, migration.claim(world).err());
        migration.record(world, &self.app.name, number, full)?;
        let settings = &self.planner.migration;
        if full.is_some() {
            self.bill.failed_moves += 1;
            return Ok(Phase::BackingOff(world.now() + settings.backoff * self.backoffs.random::<f64>()));
        }
        let copies = migration.begin(world, &mut self.app, settings, number)?;
        self.bill.tell(world, &migration);
        self.bill.moves += 1;
        self.bill.moved_vms += migration.steps.len() as u64;
        self.bill.state_bytes =
            self.bill.state_bytes.saturating_add(settings.state.count().saturating_mul(copies as u64));
        Ok(Phase::Copying(migration, copies))
    }
}

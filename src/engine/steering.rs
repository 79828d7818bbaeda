//! When the scheduler runs, and how its decisions reach the fabric.

use super::World;
use super::keys::{CoflowKey, TransferKey};
use super::traffic::{Shown, Traffic};
use crate::model::limits::SHORTEST_SLEEP;
use crate::model::{Error, Result, Time, Treatment};
use crate::policy::{Coflow, Plan, Reschedule, Scheduler, Settings, View};

pub struct Steering {
    scheduler: Box<dyn Scheduler>,
    settings: Settings,
    plan: Plan,
    last_run: Time,
    tick: Time,
    /// The earliest that a coflow can pass one of the plan's marks.
    next_look: Time,
}

impl Steering {
    pub fn new(scheduler: Box<dyn Scheduler>, settings: &Settings) -> Self {
        let (settings, plan) = (settings.clone(), Plan::default());
        Self { scheduler, settings, plan, last_run: Time::ZERO, tick: Time::NEVER, next_look: Time::NEVER }
    }

    pub fn is_passive(&self) -> bool {
        self.scheduler.is_passive()
    }

    pub fn scheduler(&self) -> &dyn Scheduler {
        self.scheduler.as_ref()
    }

    pub fn uses_classes(&self) -> bool {
        self.scheduler.uses_classes()
    }

    /// No coflows yet, shown as this run's policies are to see them.
    pub fn traffic(&self, seed: u64) -> Traffic {
        Traffic::new(self.scheduler.order(), self.settings.size_error, seed)
    }

    /// How a flow is treated until the scheduler has seen it.
    pub fn first_treatment(&self) -> Treatment {
        if self.scheduler.is_passive() { Treatment::UNLIMITED } else { Treatment::PAUSED }
    }

    /// When the scheduler itself asked to run.
    pub fn asked_for(&self) -> Time {
        self.plan.wake.unwrap_or(Time::NEVER)
    }

    pub fn next_run(&self) -> Time {
        self.asked_for().min(self.tick).min(self.next_look)
    }

    pub fn run_if_due(&mut self, world: &mut World) -> Result<()> {
        let (changes, now) = (std::mem::take(&mut world.changes), world.now);
        if self.scheduler.is_passive() {
            return Ok(());
        }
        let freed = changes.flow_ended && (self.settings.reschedule == Reschedule::Flow || world.traffic.is_idling());
        let is_due = changes.major || freed || self.asked_for().min(self.tick) <= now;
        if !is_due && self.next_look > now {
            return Ok(());
        }
        world.traffic.refresh(&mut world.network)?;
        let shown = if self.plan.keeps_backlog { Shown::Restless } else { Shown::All };
        let view = world.traffic.view(&world.network, now, shown);
        if !is_due && self.marked(&view).all(|(_, to_go)| to_go >= 0.0) {
            self.next_look = self.earliest_passing(&view);
            return Ok(());
        }
        self.run(&view, world.traffic.has_flows())?;
        self.apply(world)?;
        self.next_look = match self.plan.marks[..] {
            [] => Time::NEVER,
            _ => self.earliest_passing(&world.traffic.view(&world.network, now, Shown::Restless)),
        };
        Ok(())
    }

    fn run(&mut self, view: &View, has_flows: bool) -> Result<()> {
        let now = view.now();
        self.plan.treatments.clear();
        self.plan.caps.clear();
        self.plan.marks.clear();
        self.plan.wake = None;
        self.scheduler.schedule(view, &mut self.plan)?;
        self.plan.wake = self.plan.wake.map(|wake| wake.max(now + SHORTEST_SLEEP));
        self.tick = self.settings.interval.filter(|_| has_flows).map_or(Time::NEVER, |span| now + span);
        self.last_run = now;
        self.check()
    }

    /// Each coflow that has a mark, and the bytes that it has to go.
    fn marked<'a>(&self, view: &View<'a>) -> impl Iterator<Item = (&'a Coflow, f64)> {
        self.plan.marks.iter().filter_map(|&(slot, serial, mark)| {
            let coflow = view.find(slot, serial)?;
            Some((coflow, mark - coflow.sent()))
        })
    }

    fn earliest_passing(&self, view: &View) -> Time {
        let soonest = |(coflow, to_go): (&Coflow, f64)| {
            let first_links = coflow.table.routes.iter().map(|route| view.capacities()[route[0].index()]);
            let top_speeds = first_links.zip(coflow.table.limits()).map(|(capacity, limit)| limit.min(capacity));
            // Each flow's count may be rounded to a whole byte.
            (to_go + coflow.flows().len() as f64) / top_speeds.sum::<f64>()
        };
        let soonest = self.marked(view).map(soonest).fold(f64::INFINITY, f64::min);
        // Flows far below their caps must not be looked at without end.
        let patience = SHORTEST_SLEEP.max((view.now() - self.last_run) * 1e-3);
        view.now() + Time::from_secs_f64(soonest).max(patience)
    }

    fn check(&self) -> Result<()> {
        if self.plan.uses_classes && !self.uses_classes() {
            return Err(Error::failed("the scheduler set a class, but its `uses_classes` says that it sets none"));
        }
        let bad_cap = self.plan.bad_cap.map(|cap| format!("the scheduler set a cap of {} bit/s", cap.bits_per_sec()));
        bad_cap.map_or(Ok(()), |message| Err(Error::failed(message)))
    }

    fn apply(&mut self, world: &mut World) -> Result<()> {
        let World { traffic, transfers, network, .. } = world;
        let (Plan { treatments, caps, .. }, any_restricted) = (&mut self.plan, traffic.any_restricted);
        traffic.forget_still();
        treatments.retain(|&(flow, treatment)| traffic.treat(flow, treatment));
        for (slot, new, moving) in caps.iter() {
            let Some(table) = traffic.table_mut(CoflowKey(slot)).filter(|table| moving + table.moving() > 0) else {
                continue;
            };
            table.set_caps(new, moving);
            if any_restricted {
                treatments.extend(table.flows().map(|flow| (flow.id(), table.treatment(flow.position))));
            } else {
                network.fabric.cap(&table.ids, new)?;
            }
        }
        traffic.note_plan();
        if any_restricted {
            for (flow, treatment) in treatments.iter_mut() {
                *treatment = transfers[TransferKey::of(*flow).slot()].restrict(*treatment);
            }
        }
        network.fabric.steer(treatments)
    }
}

//! When the scheduler runs, and how its decisions reach the fabric.

use super::World;
use crate::model::{Error, Limit, Result, Time, Treatment};
use crate::policy::{Plan, Reschedule, Scheduler, Settings};

/// What has happened since the scheduler last ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    /// A coflow arrived or ended, a flow started or moved, or a capacity changed.
    pub major: bool,
    pub flow_ended: bool,
}

pub struct Steering {
    scheduler: Box<dyn Scheduler>,
    interval: Option<Time>,
    at_flow_ends: bool,
    plan: Plan,
    tick: Time,
}

impl Steering {
    pub fn new(scheduler: Box<dyn Scheduler>, settings: &Settings) -> Self {
        let at_flow_ends = settings.reschedule == Reschedule::Flow;
        Self { scheduler, interval: settings.interval, at_flow_ends, plan: Plan::default(), tick: Time::NEVER }
    }

    pub fn uses_classes(&self) -> bool {
        self.scheduler.uses_classes()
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
        self.asked_for().min(self.tick)
    }

    pub fn run_if_due(&mut self, world: &mut World) -> Result<()> {
        let changes = std::mem::take(&mut world.changes);
        let freed = changes.flow_ended && (self.at_flow_ends || world.traffic.all_paused());
        if self.scheduler.is_passive() || !(changes.major || freed || self.next_run() <= world.now()) {
            return Ok(());
        }
        self.plan.changes.clear();
        self.plan.wake = None;
        let view = world.view()?;
        let (now, idle) = (view.now(), view.coflows().is_empty());
        self.scheduler.schedule(&view, &mut self.plan)?;
        self.tick = self.interval.filter(|_| !idle).map_or(Time::NEVER, |interval| now + interval);
        // A scheduler that asks for the present again and again must not stop the clock.
        self.plan.wake = self.plan.wake.map(|wake| wake.max(now + Time::from_micros(1)));
        self.apply(world)
    }

    fn apply(&mut self, world: &mut World) -> Result<()> {
        let uses_classes = self.uses_classes();
        for (flow, treatment) in &mut self.plan.changes {
            check(*treatment, uses_classes)?;
            world.traffic.treat(*flow, *treatment);
            *treatment = world.transfers[flow.index()].restrict(*treatment);
        }
        world.network.fabric.steer(&self.plan.changes)
    }
}

fn check(treatment: Treatment, uses_classes: bool) -> Result<()> {
    if treatment.class > 0 && !uses_classes {
        return Err(Error::failed("the scheduler set a class, but its `uses_classes` says that it sets none"));
    }
    match treatment.limit {
        Limit::Cap(cap) if !(cap.bytes_per_sec() > 0.0 && cap.bytes_per_sec().is_finite()) => {
            Err(Error::failed(format!("the scheduler set a cap of {} bit/s", cap.bits_per_sec())))
        }
        _ => Ok(()),
    }
}

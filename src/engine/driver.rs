//! The active side of a workload: whatever starts transfers and reacts when they end.

use super::{Experiment, Workload, World, tasks};
use crate::model::random::{self, Stream};
use crate::model::{Result, Time};
use crate::policy::Slot;
use crate::workload::{Context, Extent};

pub trait Driver {
    /// How much it will send. If it counts its flows, their indices must run from 0 without gaps.
    fn extent(&self) -> Extent {
        Extent::default()
    }

    /// Whether it needs real hosts.
    fn runs_programs(&self) -> bool {
        false
    }

    /// Acts, and returns when it next wants to; `NEVER` to wait for its transfers.
    ///
    /// It is called at the start, at that time, after each `[[event]]`, and when transfers of its own have ended.
    /// `ended` has their indices; their flow ids may already belong to others. On a real clock it may be called late.
    fn wake(&mut self, world: &mut World, ended: &[u64]) -> Result<Time>;

    /// Whether the run may end once the transfers that it has started have. One that only watches always is.
    fn is_done(&self) -> bool;

    /// Whether it calls [`World::view`]. Runs in which nothing does are spared keeping the view.
    fn views_traffic(&self) -> bool {
        false
    }

    /// What it is waiting for, when the run can never finish.
    fn stuck_on(&self) -> String {
        "it waits for something that can never happen".into()
    }

    /// Reports its results, and whatever it left unfinished.
    fn finish(&mut self, _world: &mut World) -> Result<()> {
        Ok(())
    }
}

/// Does nothing but keep a run going until this time.
pub struct Linger(pub Option<Time>);

impl Driver for Linger {
    fn wake(&mut self, world: &mut World, _: &[u64]) -> Result<Time> {
        self.0.take_if(|until| *until <= world.now());
        Ok(self.0.unwrap_or(Time::NEVER))
    }

    fn is_done(&self) -> bool {
        self.0.is_none()
    }
}

/// What a workload's driver is made from.
pub struct Opening<'a> {
    pub experiment: &'a Experiment,
    pub workload: &'a Workload,
    /// What the run will approximate or leave out, for the summary.
    pub notes: &'a mut Vec<String>,
    /// What the workloads that have tasks share.
    pub tasks: &'a mut tasks::Shared,
}

impl Opening<'_> {
    /// This workload's own stream for one use.
    pub fn random(&self, name: &str) -> Stream {
        random::stream(self.experiment.seed, &format!("workload.{}.{name}", self.workload.name))
    }

    /// What the workload's settings need to make its input, with its stream for the use `name`.
    pub fn context(&mut self, name: &str) -> Context<'_> {
        let Experiment { topology, duration, .. } = self.experiment;
        let (_, transport) = self.experiment.transport_of(self.workload);
        Context { topology, transport, random: self.random(name), duration: *duration, notes: self.notes }
    }

    /// The name of this workload's placer, and the key that chose it.
    pub fn placer_choice(&self) -> (&str, String) {
        match &self.workload.placer {
            Some(name) => (name, format!("workload.{}.placer", self.workload.name)),
            None => (&self.experiment.policies.settings.placer, "policy.placer".into()),
        }
    }

    /// This workload's own instance of its placer.
    pub fn placer<P: Slot + ?Sized>(&self) -> Result<Box<P>> {
        let (name, chosen_at) = self.placer_choice();
        self.policy(name, &chosen_at)
    }

    /// This workload's own instance of the policy `name`, which the scenario key `chosen_at` chose.
    pub fn policy<P: Slot + ?Sized>(&self, name: &str, chosen_at: &str) -> Result<Box<P>> {
        let context = self.experiment.policy_context(format!("{}.{}", P::KEY, self.workload.name));
        self.experiment.policies.build(name, chosen_at, &context)
    }
}

//! What a workload's driver is made from.

use super::{Experiment, Workload};
use crate::model::Result;
use crate::model::random::{self, Stream};
use crate::policy::Slot;
use crate::workload::Context;

pub struct Opening<'a> {
    pub experiment: &'a Experiment,
    pub workload: &'a Workload,
    /// What the run will approximate or leave out, for the summary.
    pub notes: &'a mut Vec<String>,
    /// Whether the scheduler may hold flows back.
    pub is_scheduled: bool,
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
            None if self.is_placer_for_others() => ("given", "policy.placer".into()),
            None => (&self.experiment.policies.settings.placer, "policy.placer".into()),
        }
    }

    /// Whether `policy.placer` cannot place this workload, and is there for another, of VMs for example.
    fn is_placer_for_others(&self) -> bool {
        let Experiment { policies, workloads, .. } = self.experiment;
        let takes_it = |workload: &Workload| {
            workload.placer.is_none() && workload.kind.takes_placer(&policies.settings.placer, policies)
        };
        !takes_it(self.workload) && workloads.iter().any(takes_it)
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

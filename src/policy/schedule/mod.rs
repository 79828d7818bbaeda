//! Schedulers decide each flow's treatment.

mod varys;

use super::{Flow, NoSettings, Registry, Slot, View};
use crate::model::{FlowId, Result, Time, Treatment};

/// Decides how fast each flow may go. It runs whenever a coflow arrives or ends, or the network changes.
pub trait Scheduler {
    /// A new flow is paused until a plan says otherwise; any other keeps its treatment.
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()>;

    /// Whether it ever puts a flow in a class other than the first. Ports without classes are faster.
    fn uses_classes(&self) -> bool {
        false
    }

    /// Whether it leaves every flow unlimited, so that it need never run.
    fn is_passive(&self) -> bool {
        false
    }
}

impl Slot for dyn Scheduler {
    const KEY: &str = "scheduler";
    const ROLE: &str = "scheduler";
}

/// The decisions of one run of a scheduler.
#[derive(Debug, Default)]
pub struct Plan {
    pub(crate) changes: Vec<(FlowId, Treatment)>,
    pub(crate) wake: Option<Time>,
}

impl Plan {
    /// Sets how `flow` is treated from now on. Call it at most once for each flow in a run.
    #[inline]
    pub fn treat(&mut self, flow: &Flow, treatment: Treatment) {
        if flow.treatment != treatment {
            self.changes.push((flow.id, treatment));
        }
    }

    /// Asks to run again at `time`, unless something makes it run sooner.
    pub fn wake_at(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }
}

struct Fair;

impl Scheduler for Fair {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        view.coflows().iter().flat_map(|coflow| coflow.flows()).for_each(|flow| plan.treat(flow, Treatment::UNLIMITED));
        Ok(())
    }

    fn is_passive(&self) -> bool {
        true
    }
}

pub fn register(registry: &mut Registry) {
    registry.add_scheduler("fair", "no control: flows share links", |_: NoSettings, _| Ok(Fair));
    registry.add_scheduler("varys", "smallest bottleneck first", |_: NoSettings, _| Ok(varys::Varys::default()));
}

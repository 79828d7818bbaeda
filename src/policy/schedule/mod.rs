//! Schedulers decide each flow's treatment.

mod aalo;
mod backlog;
mod caps;
mod free;
mod max_min;
mod order;
pub(super) mod paced;
mod sincronia;

pub use order::{Order, Outline};

use super::{Coflow, Flow, NoSettings, Registry, Slot, View};
use crate::model::{FlowId, Limit, Rate, Result, Time, Treatment};

/// Decides how fast each flow may go. It runs whenever a coflow arrives or ends, or the network changes.
pub trait Scheduler {
    /// A new flow is paused until a plan says otherwise; any other keeps its treatment.
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()>;

    /// Whether it ever puts a flow in a class other than the first. Ports without classes are faster.
    fn uses_classes(&self) -> bool {
        false
    }

    /// Which coflows it serves first, for placers that look ahead.
    fn order(&self) -> Order {
        Order::Bottleneck
    }

    /// Whether it leaves every flow unlimited, so that it need never run.
    fn is_passive(&self) -> bool {
        false
    }

    /// About how many times one run looks at a flow, for the estimate of `rackem check`.
    #[doc(hidden)]
    fn looks(&self, crowd: Crowd) -> f64 {
        crowd.flows
    }
}

/// The traffic that a scheduler is likely to meet.
#[derive(Clone, Copy, Debug)]
pub struct Crowd {
    pub flows: f64,
    /// How many flows a coflow has.
    pub width: f64,
    /// How many hosts share the work.
    pub hosts: f64,
}

impl Slot for dyn Scheduler {
    const KEY: &str = "scheduler";
    const ROLE: &str = "scheduler";
}

/// The decisions of one run of a scheduler.
#[derive(Debug, Default)]
pub struct Plan {
    pub(crate) treatments: Vec<(FlowId, Treatment)>,
    pub(crate) caps: caps::Caps,
    pub(crate) uses_classes: bool,
    /// A cap that is no positive rate.
    pub(crate) bad_cap: Option<Rate>,
    pub(crate) wake: Option<Time>,
    /// Coflows by slot and serial, each with the sent bytes that it must not pass unnoticed.
    pub(crate) marks: Vec<(u32, u64, f64)>,
    /// The scheduler remembers the coflows that it gives no caps, so they need not be shown again until they change.
    pub(crate) keeps_backlog: bool,
}

impl Plan {
    /// Sets how `flow` is treated from now on. Call it at most once for each flow in a run.
    #[inline]
    pub fn treat(&mut self, flow: Flow, treatment: Treatment) {
        self.uses_classes |= treatment.class > 0;
        if let Limit::Cap(cap) = treatment.limit
            && !(cap.bytes_per_sec() > 0.0 && cap.bytes_per_sec() < f64::INFINITY)
        {
            self.bad_cap = Some(cap);
        }
        self.treatments.push((flow.id(), treatment));
    }

    /// Asks to run again at `time`, unless something makes it run sooner.
    pub fn wake_at(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    /// Asks to run again once `coflow` has sent more than `bytes`.
    pub(crate) fn wake_when_sent(&mut self, coflow: &Coflow, bytes: f64) {
        self.marks.push((coflow.slot, coflow.serial, bytes));
    }
}

struct Fair;

impl Scheduler for Fair {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        view.coflows().iter().flat_map(|coflow| coflow.flows()).for_each(|flow| plan.treat(flow, Treatment::UNLIMITED));
        Ok(())
    }

    fn order(&self) -> Order {
        Order::Shared
    }

    fn is_passive(&self) -> bool {
        true
    }
}

pub fn register(registry: &mut Registry) {
    registry.add_scheduler("fair", "no control: flows share links", |_: NoSettings, _| Ok(Fair));
    for (name, summary, order) in [
        ("varys", "smallest bottleneck first", Order::Bottleneck),
        ("fifo", "earliest arrival first", Order::Arrival),
        ("scf", "shortest coflow first, by its largest flow", Order::LargestFlow),
        ("ncf", "narrowest coflow first", Order::Width),
        ("lcf", "lightest coflow first, by its remaining bytes", Order::Remaining),
    ] {
        registry.add_scheduler(name, summary, move |settings, _| Ok(paced::Paced::new(order, settings)));
    }
    registry.add_scheduler("aalo", "least sent first; knows no sizes", |settings, _| Ok(aalo::Aalo::new(settings)));
    registry.add_scheduler("sincronia", "a weighted order, kept by priority classes", |_: NoSettings, _| {
        Ok(sincronia::Sincronia)
    });
}

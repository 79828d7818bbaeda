//! Aalo: coflows that have sent less go first, so it needs no sizes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::free::Free;
use super::max_min::MaxMin;
use super::{Crowd, Order, Plan, Scheduler};
use crate::model::Result;
use crate::policy::View;

/// A coflow's queue is how many of these its sent bytes exceed.
const THRESHOLDS: [f64; 9] = [1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

pub fn queue(sent: f64) -> usize {
    THRESHOLDS.partition_point(|&threshold| sent > threshold)
}

/// The most that a coflow in `queue` can have sent.
pub fn ceiling(queue: usize) -> f64 {
    THRESHOLDS.get(queue).copied().unwrap_or(f64::INFINITY)
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Aalo")]
pub struct Settings {
    /// This chooses when a coflow that has crossed a threshold moves to the next queue.
    pub demote: Demote,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Demote {
    /// It moves at once, and the scheduler runs.
    #[default]
    AtThreshold,
    /// It moves when the scheduler next runs for another reason, as in the published simulators.
    AtReschedule,
}

pub struct Aalo {
    demote: Demote,
    backlog: Backlog,
    free: Free,
    max_min: MaxMin,
}

impl Aalo {
    pub fn new(settings: Settings) -> Self {
        Self { demote: settings.demote, backlog: Backlog::default(), free: Free::default(), max_min: MaxMin::default() }
    }
}

impl Scheduler for Aalo {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        self.backlog.serve(view, Order::LeastSent, &mut self.free, plan, |coflow, free, plan| {
            let mut rates = self.max_min.share(coflow, free).iter().copied();
            plan.caps.add(coflow, |_, _| rates.next().unwrap_or_default());
            if self.demote == Demote::AtThreshold {
                plan.wake_when_sent(coflow, ceiling(queue(coflow.sent())));
            }
        });
        Ok(())
    }

    fn looks(&self, crowd: Crowd) -> f64 {
        Backlog::looks(crowd)
    }

    fn order(&self) -> Order {
        Order::LeastSent
    }
}

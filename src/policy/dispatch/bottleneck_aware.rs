//! `bottleneck-aware`: Algorithm 1 of the Lube paper. It never leaves a slot idle while a task waits.

use std::cmp::Reverse;

use super::{Dispatcher, Locality, Round, Task, Worker};
use crate::model::{HostId, Result};

pub struct BottleneckAware;

impl Dispatcher for BottleneckAware {
    fn dispatch(&mut self, round: &mut Round) -> Result<()> {
        round.serve(round.waiting(), |round, task| {
            Ok(nearest(round, task, |host| !host.is_bottleneck()).or_else(|| nearest(round, task, |_| true)))
        })
    }

    fn uses_forecasts(&self) -> bool {
        true
    }
}

/// The emptiest host at the best level that has a `suitable` one.
fn nearest(round: &Round, task: &Task, suitable: impl Fn(&Worker) -> bool) -> Option<HostId> {
    let emptiest =
        |level| round.free_for(task, level).filter(|host| suitable(host)).min_by_key(|host| Reverse(host.free_slots()));
    Locality::LEVELS.into_iter().find_map(emptiest).map(Worker::id)
}

//! A job that has arrived and not ended, and what has become of its tasks.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::keys::CoflowKey;
use crate::model::{Bytes, HostId, Time};
use crate::policy;
use crate::workload::graph::Frontier;
use crate::workload::jobs::{Input, Job, Precedence, Task};

pub struct Live {
    pub job: Job,
    pub source: usize,
    /// Its tasks have the ids from here on.
    pub first_id: u64,
    pub states: Vec<State>,
    /// The tasks that wait for the same others share a coflow.
    pub shuffles: FxHashMap<Arc<[usize]>, Shuffle>,
    precedence: Precedence,
    frontier: Frontier<usize>,
    serial: u64,
    work: f64,
    /// Those that are still to end; a coflow that found no room never will.
    unfinished: usize,
}

#[derive(Default)]
pub struct Shuffle {
    pub coflow: Option<CoflowKey>,
    /// How many of its tasks have not yet started.
    pub unstarted: usize,
}

/// What has become of a task. The host and the times are those of its last attempt.
#[derive(Clone, Default)]
pub struct State {
    pub host: Option<HostId>,
    /// When it first became ready.
    pub ready: Option<Time>,
    pub start: Option<Time>,
    pub compute_start: Option<Time>,
    pub end: Option<Time>,
    pub fetches_left: usize,
    pub fetched: Bytes,
    pub retries: u32,
    pub put_back: u32,
    /// How many of those times came after a watch, and so cost time.
    pub watches_lost: u32,
    /// The share of its work after which this attempt fails.
    pub fails_at: Option<f64>,
}

impl Live {
    pub fn new(job: Job, source: usize, serial: u64, first_id: u64) -> Self {
        let states = vec![State::default(); job.tasks.len()];
        let mut shuffles: FxHashMap<_, Shuffle> = FxHashMap::default();
        for task in job.tasks.iter().filter(|task| !task.after.is_empty()) {
            shuffles.entry(task.after.clone()).or_default().unstarted += 1;
        }
        let work = job.tasks.iter().map(|task| task.work.amount()).sum();
        let unfinished = job.tasks.iter().filter(|task| can_run(task)).count();
        let (precedence, frontier) = (Precedence::of(&job), Frontier::default());
        Self { job, source, first_id, states, shuffles, precedence, frontier, serial, work, unfinished }
    }

    /// The positions of the tasks that wait for none.
    pub fn first_tasks(&self) -> Vec<usize> {
        let tasks = self.job.tasks.iter().enumerate();
        tasks.filter(|(_, task)| task.after.is_empty() && can_run(task)).map(|(position, _)| position).collect()
    }

    /// Notes that a task has ended well, and returns the positions of those that waited only for it.
    pub fn end_task(&mut self, position: usize, now: Time) -> Vec<usize> {
        self.states[position].end = Some(now);
        self.unfinished -= 1;
        let mut ready = Vec::new();
        self.frontier.pass(&mut self.precedence, position, &mut ready);
        ready
    }

    pub fn is_over(&self) -> bool {
        self.unfinished == 0
    }

    /// Whether a task would read anything over the network on `host`.
    pub fn fetches_to(&self, position: usize, host: HostId) -> bool {
        let task = &self.job.tasks[position];
        let is_remote =
            |&earlier: &usize| self.job.tasks[earlier].output > Bytes::ZERO && self.states[earlier].host != Some(host);
        (task.input.size() > Bytes::ZERO && !task.input.preferred().contains(&host)) || task.after.iter().any(is_remote)
    }

    pub fn coflow_label(&self, position: usize) -> String {
        format!("{}/{}", self.job.label, self.job.tasks[position].name)
    }

    pub fn describe(&self, position: usize) -> String {
        format!("the task `{}` of `{}`", self.job.tasks[position].name, self.job.label)
    }

    pub fn for_dispatcher(&self, position: usize, ready: Time) -> policy::Task {
        let task = &self.job.tasks[position];
        let mut preferred = task.input.preferred().to_vec();
        preferred.sort_unstable();
        preferred.dedup();
        policy::Task {
            id: self.first_id + position as u64,
            job: self.serial,
            ready,
            work: task.work,
            job_work: self.work,
            demand: task.demand,
            input: self.job.input_of(task),
            preferred,
            allowed: task.allowed.clone(),
        }
    }
}

fn can_run(task: &Task) -> bool {
    !matches!(task.input, Input::Coflow { queued: false, .. })
}

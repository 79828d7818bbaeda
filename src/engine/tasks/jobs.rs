//! The life of a job: its arrival, and its tasks becoming ready, computing, failing and ending.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cluster::Cluster;
use crate::engine::World;
use crate::engine::traffic::CoflowKey;
use crate::model::{Bytes, Error, HostId, Result, Time, limits, random};
use crate::policy;
use crate::workload::jobs::{Input, Job, Resource, Task};

/// A job that has arrived and not ended.
pub struct Live {
    pub job: Job,
    pub source: usize,
    /// Its tasks have the ids from here on.
    pub first_id: u64,
    pub states: Vec<State>,
    /// The tasks that wait for the same others share a coflow.
    pub shuffles: FxHashMap<Arc<[usize]>, Shuffle>,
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
    /// How many tasks it still waits for.
    blockers: usize,
    followers: Vec<usize>,
    /// The share of its work after which this attempt fails.
    fails_at: Option<f64>,
}

impl Live {
    pub fn new(job: Job, source: usize, serial: u64, first_id: u64) -> Self {
        let mut states = vec![State::default(); job.tasks.len()];
        let mut shuffles: FxHashMap<_, Shuffle> = FxHashMap::default();
        for (position, task) in job.tasks.iter().enumerate().filter(|(_, task)| !task.after.is_empty()) {
            states[position].blockers = task.after.len();
            task.after.iter().for_each(|&earlier| states[earlier].followers.push(position));
            shuffles.entry(task.after.clone()).or_default().unstarted += 1;
        }
        let work = job.tasks.iter().map(|task| task.work.amount()).sum();
        let unfinished = job.tasks.iter().filter(|task| can_run(task)).count();
        Self { job, source, first_id, states, shuffles, serial, work, unfinished }
    }

    pub fn describe(&self, position: usize) -> String {
        format!("the task `{}` of `{}`", self.job.tasks[position].name, self.job.label)
    }

    fn for_dispatcher(&self, position: usize, ready: Time) -> policy::Task {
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

impl Cluster {
    /// The job of a task that has not ended, and the task's position in it.
    pub fn find(&self, id: u64) -> (&Live, usize) {
        let (first, live) = self.jobs.range(..=id).next_back().expect("a task's job lives as long as the task");
        (live, (id - first) as usize)
    }

    pub fn find_mut(&mut self, id: u64) -> (&mut Live, usize) {
        let (first, live) = self.jobs.range_mut(..=id).next_back().expect("a task's job lives as long as the task");
        (live, (id - first) as usize)
    }

    pub fn state(&mut self, id: u64) -> &mut State {
        let (live, position) = self.find_mut(id);
        &mut live.states[position]
    }

    pub fn admit_jobs(&mut self, world: &mut World) -> Result<()> {
        while let Some(source) = (0..self.sources.len()).min_by_key(|&source| self.sources[source].next_arrival)
            && self.sources[source].next_arrival <= world.now()
            && let Some(job) = self.sources[source].take()
        {
            let (serial, first_id) = self.totals.count_in(&job);
            let live = Live::new(job, source, serial, first_id);
            let tasks = (first_id..).zip(&live.job.tasks);
            let ready: Vec<u64> =
                tasks.filter(|(_, task)| task.after.is_empty() && can_run(task)).map(|(id, _)| id).collect();
            self.sources[source].live_jobs += 1;
            self.jobs.insert(first_id, live);
            ready.into_iter().for_each(|id| self.make_wait(id, world.now()));
            self.retire_if_over(world, first_id)?;
        }
        Ok(())
    }

    pub fn make_wait(&mut self, id: u64, now: Time) {
        let (live, position) = self.find_mut(id);
        live.states[position].ready.get_or_insert(now);
        let task = live.for_dispatcher(position, now);
        self.waiting.add(task);
    }

    /// Starts the computation of a task that has all its input.
    pub fn compute(&mut self, world: &mut World, id: u64, host: HostId) -> Result<()> {
        let (live, position) = self.find(id);
        let (task, source, size) = (&live.job.tasks[position], &self.sources[live.source], self.hosts.get(host));
        let seconds = task.work.amount() / task.work.gflop().map_or(1.0, |_| self.workers[host.index()].slot_gflops());
        if seconds > limits::MAX_TIME.secs() && !self.has_duration {
            let (task, host) = (live.describe(position), world.topology().name(host.node()));
            let error = Error::input(format!("{task} would compute on {host} for more than 100 days, the longest run"));
            return Err(error
                .with_help("give it less work, or set `duration`")
                .at_root_key(format_args!("workload.{}", source.name)));
        }
        let mut demand = task.demand;
        demand[Resource::Cpu as usize] += size.cores.map_or(0.0, |cores| task.cores / cores);
        demand[Resource::Memory as usize] += size.memory.map_or(0.0, |memory| task.memory.as_f64() / memory.as_f64());
        // The draw follows the task and the attempt, so that every dispatcher meets the same failures.
        let bits = random::mix(random::mix(source.failure_seed, id), live.states[position].retries.into());
        let draw = bits as f64 / u64::MAX as f64;
        let fails_at = (draw < source.failure_rate).then(|| draw / source.failure_rate);
        let state = self.state(id);
        (state.compute_start, state.fails_at) = (Some(world.now()), fails_at);
        self.watch.counts(host).pending -= 1;
        self.processors.start(host, id, seconds * fails_at.unwrap_or(1.0), demand, world.now(), self.loads.of(host));
        Ok(())
    }

    /// An attempt has ended, well or not.
    pub fn computed(&mut self, world: &mut World, host: HostId, id: u64) -> Result<()> {
        self.release(world, host);
        let now = world.now();
        let (live, position) = self.find_mut(id);
        let (first_id, state) = (live.first_id, &mut live.states[position]);
        let gflop = live.job.tasks[position].work.gflop().unwrap_or_default() * state.fails_at.unwrap_or(1.0);
        if state.fails_at.is_some() {
            state.retries += 1;
            self.totals.gflop[host.index()] += gflop;
            self.watch.counts(host).failed += 1;
            self.make_wait(id, now);
            return Ok(());
        }
        state.end = Some(now);
        live.unfinished -= 1;
        let mut ready = std::mem::take(&mut state.followers);
        ready.retain(|&follower| {
            live.states[follower].blockers -= 1;
            live.states[follower].blockers == 0
        });
        ready.into_iter().for_each(|follower| self.make_wait(first_id + follower as u64, now));
        self.totals.gflop[host.index()] += gflop;
        self.watch.counts(host).finished += 1;
        self.retire_if_over(world, first_id)
    }

    fn retire_if_over(&mut self, world: &mut World, first_id: u64) -> Result<()> {
        let Some(live) = (self.jobs[&first_id].unfinished == 0).then(|| self.jobs.remove(&first_id)).flatten() else {
            return Ok(());
        };
        self.sources[live.source].live_jobs -= 1;
        self.record(world, &live)
    }
}

//! The life of a job: its arrival, and its tasks becoming ready, computing, failing and ending.

use super::cluster::{Cluster, Site};
use super::live::Live;
use crate::engine::access::Clock;
use crate::model::{Error, HostId, Result, Time, limits, random};
use crate::workload::jobs::Resource;

impl Cluster {
    pub fn admit_jobs(&mut self, world: &mut impl Site) -> Result<()> {
        while let Some(source) = (0..self.sources.len()).min_by_key(|&source| self.sources[source].next_arrival)
            && self.sources[source].next_arrival <= world.now()
            && let Some(job) = self.sources[source].take()
        {
            let (serial, first_id) = self.totals.count_in(&job);
            let live = Live::new(job, source, serial, first_id);
            let ready = live.first_tasks();
            self.sources[source].live_jobs += 1;
            self.jobs.insert(first_id, live);
            ready.into_iter().for_each(|position| self.make_wait(first_id + position as u64, world.now()));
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
    pub fn compute(&mut self, world: &mut impl Clock, id: u64, host: HostId) -> Result<()> {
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
    pub fn computed(&mut self, world: &mut impl Site, host: HostId, id: u64) -> Result<()> {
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
        let ready = live.end_task(position, now);
        ready.into_iter().for_each(|follower| self.make_wait(first_id + follower as u64, now));
        self.totals.gflop[host.index()] += gflop;
        self.watch.counts(host).finished += 1;
        self.retire_if_over(world, first_id)
    }

    fn retire_if_over(&mut self, world: &mut impl Site, first_id: u64) -> Result<()> {
        let Some(live) = self.jobs[&first_id].is_over().then(|| self.jobs.remove(&first_id)).flatten() else {
            return Ok(());
        };
        self.sources[live.source].live_jobs -= 1;
        self.record(world, &live)
    }
}

//! The life of a job: its arrival, and its tasks becoming ready, computing, failing and ending.

use super::cluster::{Cluster, Site};
use super::commands;
use super::live::Live;
use crate::model::{Error, HostId, Result, Time, limits, random};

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
    pub fn compute(&mut self, world: &mut impl Site, id: u64, host: HostId) -> Result<()> {
        let (live, position) = self.find(id);
        let (source, seconds) = (&self.sources[live.source], self.seconds_of(id, host));
        if seconds > limits::MAX_TIME.secs() && !self.has_duration {
            let (task, host) = (live.describe(position), world.topology().name(host.node()));
            let error = Error::input(format!("{task} would compute on {host} for more than 100 days, the longest run"));
            return Err(error
                .with_help("give it less work, or set `duration`")
                .at_root_key(format_args!("workload.{}", source.name)));
        }
        // The draw follows the task and the attempt, so that every dispatcher meets the same failures.
        let bits = random::mix(random::mix(source.failure_seed, id), live.states[position].retries.into());
        let draw = bits as f64 / u64::MAX as f64;
        let fails_at = (draw < source.failure_rate).then(|| draw / source.failure_rate);
        let state = self.state(id);
        (state.compute_start, state.fails_at) = (Some(world.now()), fails_at);
        self.stop_pending(id, host);
        if self.runs_command(id) {
            return self.start_command(world, id, host);
        }
        let demand = self.demand_of(id, host);
        self.processors.start(host, id, seconds * fails_at.unwrap_or(1.0), demand, world.now(), self.loads.of(host));
        Ok(())
    }

    fn start_command(&mut self, world: &mut impl Site, id: u64, host: HostId) -> Result<()> {
        let (live, position) = self.find(id);
        let source = &self.sources[live.source];
        let launch = source
            .commands
            .as_ref()
            .map(|file| commands::launch(world, (live, position), host, &source.name, &file.folder));
        launch.map_or(Ok(()), |launch| self.commands.start(world, id, launch))
    }

    /// A command that fails ends the run.
    pub fn follow_commands(&mut self, world: &mut impl Site) -> Result<()> {
        for (id, host, problem) in self.commands.take_ended(world)? {
            let Some(problem) = problem else {
                self.computed(world, host, id)?;
                continue;
            };
            let (live, position) = self.find(id);
            let message = format!("{} on {} {problem}", live.describe(position), world.topology().name(host.node()));
            world.fail(Error::failed(message).at_key(&self.sources[live.source].name).at_key("workload"));
        }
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

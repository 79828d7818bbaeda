//! The order in which things happen to a cluster, and when it next has something to do.

use super::cluster::{Cluster, Site, Source};
use super::watch::Sources;
use crate::engine::access::{Hosting, Measuring};
use crate::model::{Result, Time};

/// How long tasks may wait with nothing happening before they are called stuck.
const PATIENCE: Time = Time::from_secs(3);
/// The same while other workloads hold slots, which they may yet give back.
const LONG_PATIENCE: Time = Time::from_secs(3600);

impl Cluster {
    /// The order of ties is: fetches, other work, ends of tasks, arrivals, monitors, reservations, the dispatcher.
    pub fn wake(&mut self, world: &mut impl Site, ended: &[u64]) -> Result<Time> {
        let now = world.now();
        self.commands.prepare(world, &self.hosts)?;
        // The monitors must not ask about a flow that has ended, so no workload's may wait for its own turn.
        let others = self.sources.iter().flat_map(|source| world.take_ended(source.driver));
        for fetch in ended.iter().copied().chain(others).collect::<Vec<u64>>() {
            self.fetched(world, fetch)?;
        }
        if now >= self.next_wake || ended.is_empty() {
            while let Some(host) = self.loads.change(now) {
                self.processors.reschedule(host, now, self.loads.of(host));
            }
            while let Some((host, task)) = self.processors.take_finished(now, &self.loads) {
                self.computed(world, host, task)?;
            }
            self.follow_commands(world)?;
            self.admit_jobs(world)?;
            if now >= self.watch.next_sample {
                let (programs, for_tasks) =
                    (&self.commands.real_use(world, &self.hosts)?, self.fetches.carried(world)?);
                let sources = Sources { for_tasks, programs, loads: &self.loads, processors: &self.processors };
                self.watch.sample(world, &mut self.workers, sources)?;
            }
            self.watch.reports.deliver(now, &mut self.workers);
            self.decide_reservations(world)?;
            self.dispatch(world)?;
        }
        self.next_wake = self.next_time(world);
        Ok(self.next_wake)
    }

    fn next_time(&mut self, world: &(impl Hosting + Measuring)) -> Time {
        let arrivals = self.sources.iter().map(|source| source.next_arrival);
        let reservation = self.reservations.front().map(|reservation| reservation.until);
        let next_end = self.processors.next_end().min(self.commands.next_look(world.now()));
        let planned = arrivals.chain(reservation).fold(self.dispatcher_wake.min(next_end), Time::min);
        if planned < Time::NEVER || world.anything_sends() || self.has_duration {
            self.last_activity = world.now();
        }
        let patience = if world.slots().meter.held() > self.bound as u64 { LONG_PATIENCE } else { PATIENCE };
        let is_stuck = world.now() >= self.last_activity + patience && !world.anything_is_timed();
        if is_stuck || self.sources.iter().all(Source::is_done) {
            return Time::NEVER;
        }
        planned.min(self.watch.next_sample).min(self.watch.reports.next_arrival()).min(self.loads.next_change())
    }

    pub fn stuck_on(&self, source: usize) -> String {
        let mut tasks = self.waiting.tasks.keys().map(|&id| self.find(id)).filter(|(live, _)| live.source == source);
        let Some((live, position)) = tasks.next() else {
            return "its tasks have not ended after 100 days, the longest run".into();
        };
        let task = self.waiting.tasks.get(&(live.first_id + position as u64));
        let has_room =
            self.workers.iter().any(|host| host.free_slots > 0 && task.is_some_and(|task| task.may_run_on(host.id)));
        let why = if has_room {
            "the dispatcher gives it no slot"
        } else {
            "it fits nowhere: no host that may run it has a free slot"
        };
        format!("{} waits, and {why}", live.describe(position))
    }
}

//! The state that a run's tasks share, and the order in which things happen to it.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Peekable;
use std::sync::Arc;

use super::binding::Reservation;
use super::fetching::Fetches;
use super::jobs::Live;
use super::processors::Processors;
use super::results::Totals;
use super::waiting::Waiting;
use super::watch::Watch;
use crate::engine::hosts::Loads;
use crate::engine::{Experiment, Hosts, Opening, World};
use crate::model::{Result, Time, random};
use crate::policy::dispatch::LateBinding;
use crate::policy::{Dispatcher, Worker};
use crate::workload::jobs::{Job, Jobs};

/// How long tasks may wait with nothing happening before they are called stuck.
const PATIENCE: Time = Time::from_secs(3);
/// The same while other workloads hold slots, which they may yet give back.
const LONG_PATIENCE: Time = Time::from_secs(3600);

/// One workload.
pub struct Source {
    pub name: String,
    /// Its position in the scenario.
    pub driver: usize,
    pub stream: Peekable<Box<dyn Iterator<Item = Job>>>,
    pub next_arrival: Time,
    pub live_jobs: usize,
    pub failure_rate: f64,
    pub failure_seed: u64,
}

impl Source {
    pub fn is_done(&self) -> bool {
        self.live_jobs == 0 && self.next_arrival == Time::NEVER
    }

    pub fn take(&mut self) -> Option<Job> {
        let job = self.stream.next();
        self.look_ahead();
        job
    }

    fn look_ahead(&mut self) {
        self.next_arrival = self.stream.peek().map_or(Time::NEVER, |job| job.arrival);
    }
}

pub struct Cluster {
    pub sources: Vec<Source>,
    pub hosts: Arc<Hosts>,
    /// By the id of their first task.
    pub jobs: BTreeMap<u64, Live>,
    pub waiting: Waiting,
    pub dispatcher: Box<dyn Dispatcher>,
    pub dispatcher_wake: Time,
    pub late_binding: LateBinding,
    pub workers: Vec<Worker>,
    /// In the order in which they are due.
    pub reservations: VecDeque<Reservation>,
    /// How many slots tasks hold.
    pub bound: usize,
    pub fetches: Fetches,
    pub processors: Processors,
    pub loads: Loads,
    pub watch: Watch,
    pub totals: Totals,
    pub has_duration: bool,
    last_activity: Time,
    next_wake: Time,
}

impl Cluster {
    pub fn new(experiment: &Experiment, notes: &mut Vec<String>) -> Result<Self> {
        let Experiment { policies, hosts, topology, .. } = experiment;
        let context = experiment.policy_context("dispatcher".into());
        let dispatcher: Box<dyn Dispatcher> =
            policies.build(&policies.settings.dispatcher, "policy.dispatcher", &context)?;
        let workers = hosts.iter().map(|(id, host)| Worker {
            id,
            slots: host.slots,
            gflops: host.gflops,
            busy_watts: host.busy_watts,
            idle_watts: host.idle_watts,
            ..Worker::default()
        });
        let uses_forecasts = dispatcher.uses_forecasts();
        if !uses_forecasts && policies.settings.late_binding != LateBinding::Flagged(false) {
            notes.push(format!(
                "`late_binding` is left out, since `{}` uses no forecasts.",
                policies.settings.dispatcher
            ));
        }
        Ok(Self {
            sources: Vec::new(),
            hosts: hosts.clone(),
            jobs: BTreeMap::new(),
            waiting: Waiting::new(topology.host_count()),
            dispatcher,
            dispatcher_wake: Time::NEVER,
            late_binding: if uses_forecasts { policies.settings.late_binding } else { LateBinding::Flagged(false) },
            workers: workers.collect(),
            reservations: VecDeque::new(),
            bound: 0,
            fetches: Fetches::new(topology.host_count(), experiment.transport.efficiency()),
            processors: Processors::new(topology.host_count()),
            loads: Loads::new(experiment),
            watch: Watch::new(experiment, uses_forecasts)?,
            totals: Totals::new(topology.host_count()),
            has_duration: experiment.duration.is_some(),
            last_activity: Time::ZERO,
            next_wake: Time::ZERO,
        })
    }

    /// Returns its position among the sources.
    pub fn add_source(&mut self, jobs: Jobs, opening: &Opening) -> usize {
        let (experiment, name) = (opening.experiment, opening.workload.name.clone());
        let mut source = Source {
            driver: experiment.workloads.iter().take_while(|workload| workload.name != name).count(),
            stream: jobs.stream.peekable(),
            next_arrival: Time::NEVER,
            live_jobs: 0,
            failure_rate: jobs.failure_rate,
            failure_seed: random::derive(experiment.seed, &format!("workload.{name}.failures")),
            name,
        };
        source.look_ahead();
        self.sources.push(source);
        self.sources.len() - 1
    }

    /// The order of ties is: fetches, other work, ends of tasks, arrivals, monitors, reservations, the dispatcher.
    pub fn wake(&mut self, world: &mut World, ended: &[u64]) -> Result<Time> {
        let now = world.now();
        // The monitors must not ask about a flow that has ended, so no workload's may wait for its own turn.
        let others = self.sources.iter().flat_map(|source| std::mem::take(&mut world.ledgers[source.driver].ended));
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
            self.admit_jobs(world)?;
            self.sample(world)?;
            self.decide_reservations(world)?;
            self.dispatch(world)?;
        }
        self.next_wake = self.next_time(world);
        Ok(self.next_wake)
    }

    fn next_time(&mut self, world: &World) -> Time {
        let arrivals = self.sources.iter().map(|source| source.next_arrival);
        let reservation = self.reservations.front().map(|reservation| reservation.until);
        let planned = arrivals.chain(reservation).fold(self.dispatcher_wake.min(self.processors.next_end()), Time::min);
        let others_send = world.tally.unfinished > 0 && !world.traffic.all_paused();
        if planned < Time::NEVER || others_send || self.has_duration {
            self.last_activity = world.now();
        }
        let patience = if world.slots.meter.held() > self.bound as u64 { LONG_PATIENCE } else { PATIENCE };
        let is_stuck = world.now() >= self.last_activity + patience && world.next_timer() == Time::NEVER;
        if is_stuck || self.sources.iter().all(Source::is_done) {
            return Time::NEVER;
        }
        planned.min(self.watch.next_sample).min(self.loads.next_change())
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

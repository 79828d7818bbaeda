//! The state that a run's tasks share.

use std::collections::{BTreeMap, VecDeque};
use std::iter::Peekable;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::commands::Commands;
use super::fetches::Fetches;
use super::live::{Live, State};
use super::processors::Processors;
use super::reports::Reports;
use super::totals::Totals;
use super::waiting::Waiting;
use super::watch::Watch;
use crate::engine::access::{Halting, Hosting, Launching, Measuring, Moving, Pooling, Reporting};
use crate::engine::hosts::Loads;
use crate::engine::{Experiment, Hosts, Opening};
use crate::model::{HostId, Result, Time, random};
use crate::policy::dispatch::LateBinding;
use crate::policy::{Dispatcher, Worker};
use crate::workload::jobs::{CommandFile, Job, Jobs, Resource, Shares};

/// All that running tasks takes.
pub trait Site: Moving + Hosting + Measuring + Reporting + Pooling + Launching + Halting {}

impl<W: Moving + Hosting + Measuring + Reporting + Pooling + Launching + Halting> Site for W {}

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
    /// If its tasks' commands are run.
    pub commands: Option<CommandFile>,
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

/// A slot that is held for a task while its host is watched.
pub struct Reservation {
    pub until: Time,
    pub task: u64,
    pub host: HostId,
    pub load_before: Shares,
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
    /// The tasks whose fetch is being watched, and until when.
    pub watched_fetches: FxHashMap<u64, Time>,
    /// By host, what the tasks that hold a slot and do not compute yet will ask for.
    pub incoming: Vec<Shares>,
    /// How many slots tasks hold.
    pub bound: usize,
    pub fetches: Fetches,
    pub processors: Processors,
    pub commands: Commands,
    pub loads: Loads,
    pub watch: Watch,
    pub totals: Totals,
    pub has_duration: bool,
    pub last_activity: Time,
    pub next_wake: Time,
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
            watched_fetches: FxHashMap::default(),
            incoming: vec![Shares::default(); topology.host_count()],
            bound: 0,
            fetches: Fetches::new(topology.host_count(), experiment.transport.efficiency()),
            processors: Processors::new(topology.host_count()),
            commands: Commands::new(experiment),
            loads: Loads::new(experiment),
            watch: Watch::new(topology.host_count(), Reports::new(experiment, uses_forecasts)?),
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
            commands: jobs.commands,
            name,
        };
        self.commands.are_run |= source.commands.is_some();
        source.look_ahead();
        self.sources.push(source);
        self.sources.len() - 1
    }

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

    pub fn runs_command(&self, id: u64) -> bool {
        let (live, position) = self.find(id);
        self.sources[live.source].commands.is_some() && live.job.tasks[position].command.is_some()
    }

    /// How long a task computes on `host` if nothing slows it.
    pub fn seconds_of(&self, id: u64, host: HostId) -> f64 {
        let (live, position) = self.find(id);
        let work = live.job.tasks[position].work;
        work.amount() / work.gflop().map_or(1.0, |_| self.workers[host.index()].slot_gflops())
    }

    /// The shares of `host` that a task asks for.
    pub fn demand_of(&self, id: u64, host: HostId) -> Shares {
        let ((live, position), size) = (self.find(id), self.hosts.get(host));
        let (task, mut demand) = (&live.job.tasks[position], live.job.tasks[position].demand);
        demand[Resource::Cpu as usize] += size.cores.map_or(0.0, |cores| task.cores / cores);
        demand[Resource::Memory as usize] += size.memory.map_or(0.0, |memory| task.memory.as_f64() / memory.as_f64());
        demand
    }

    /// A task holds a slot of `host`, and does not compute yet.
    pub fn start_pending(&mut self, id: u64, host: HostId) {
        let demand = self.demand_of(id, host);
        self.incoming[host.index()].iter_mut().zip(demand).for_each(|(sum, share)| *sum += share);
        self.watch.counts(host).pending += 1;
    }

    pub fn stop_pending(&mut self, id: u64, host: HostId) {
        let demand = self.demand_of(id, host);
        self.incoming[host.index()].iter_mut().zip(demand).for_each(|(sum, share)| *sum -= share);
        self.watch.counts(host).pending -= 1;
        self.watched_fetches.remove(&id);
    }

    pub fn release(&mut self, world: &mut impl Hosting, host: HostId) {
        world.slots_mut().release(host);
        self.bound -= 1;
    }
}

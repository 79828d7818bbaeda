//! Makes an experiment ready to run: opens its workloads and makes its policies.

use std::path::PathBuf;

use super::driver::Linger;
use super::hosts::Surroundings;
use super::steering::Steering;
use super::{AnyDriver, Experiment, Opening, Workload, tasks};
use crate::fabric::{self, Dilation, Setup};
use crate::model::{Error, LinkId, Mode, Result, Time, Transport, limits};
use crate::workload::Extent;

/// An experiment whose inputs have all been read and checked. Nothing has been started.
pub struct Engine<'a> {
    pub(super) experiment: &'a Experiment,
    pub(super) setup: Setup,
    pub(super) steering: Steering,
    /// The workloads' drivers in the scenario's order, then any others.
    pub(super) drivers: Vec<AnyDriver>,
    /// The workloads that the first drivers run.
    pub(super) workloads: &'a [Workload],
    /// In a replay, drivers number their transfers as the recorded run did, since a path follows from the id.
    pub(super) indices_are_ids: bool,
    /// The folder for programs' output.
    pub(super) logs: PathBuf,
    notes: Vec<String>,
}

impl<'a> Engine<'a> {
    pub fn new(experiment: &'a Experiment) -> Result<Self> {
        let mut notes = [experiment.topology.notes(), &experiment.hosts.notes].concat();
        let mut drivers = Vec::new();
        let (mut tasks, steering) = (tasks::Shared::default(), steering(experiment)?);
        for workload in &experiment.workloads {
            let mut opening = Opening { experiment, workload, notes: &mut notes, is_scheduled: !steering.is_passive() };
            let driver = workload.kind.open(&mut opening, &mut tasks);
            drivers.push(driver.map_err(|error| error.at_key(&workload.name).at_key("workload"))?);
        }
        if let Some(report) = tasks.energy_report(experiment).filter(|_| !drivers.is_empty()) {
            drivers.push(Box::new(report));
        }
        Ok(Self { workloads: &experiment.workloads, ..Self::assemble(experiment, steering, drivers, notes)? })
    }

    /// With other traffic in place of the experiment's workloads.
    pub fn with_drivers(experiment: &'a Experiment, drivers: Vec<AnyDriver>, notes: Vec<String>) -> Result<Self> {
        Self::assemble(experiment, steering(experiment)?, drivers, notes)
    }

    fn assemble(
        experiment: &'a Experiment,
        steering: Steering,
        mut drivers: Vec<AnyDriver>,
        notes: Vec<String>,
    ) -> Result<Self> {
        if let Some(surroundings) = Surroundings::new(experiment).filter(|_| !drivers.is_empty()) {
            drivers.push(Box::new(surroundings));
        }
        let plain = Setup::new(experiment.topology.clone(), experiment.transport.clone(), experiment.seed);
        let as_run = |own: &Transport| Transport {
            reuse: own.reuse || (own.keeps_connections && experiment.mode != Mode::Flow),
            ..own.clone()
        };
        let setup = Setup {
            workload_transports: experiment.workload_transports.iter().map(as_run).collect(),
            congestion: experiment.congestion.clone(),
            uses_classes: steering.uses_classes(),
            testbed: experiment.testbed,
            runs_programs: drivers.iter().any(|driver| driver.runs_programs()),
            duration: experiment.duration.unwrap_or(Time::NEVER),
            ..plain
        };
        let engine = Self {
            experiment,
            setup,
            steering,
            drivers,
            workloads: &[],
            indices_are_ids: false,
            logs: PathBuf::new(),
            notes,
        };
        limits::check(engine.extent().all_flows() as f64, limits::MAX_FLOWS, "flows")
            .map_err(|error| error.at_key("workload"))?;
        Ok(engine)
    }

    /// Adds a driver that is none of the workloads, such as a probe or a sampler.
    pub fn add_driver(&mut self, driver: AnyDriver) {
        self.drivers.push(driver);
    }

    pub fn has_drivers(&self) -> bool {
        !self.drivers.is_empty()
    }

    pub fn capture(&mut self, link: LinkId, file: PathBuf) {
        self.setup.captures.push((link, file));
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn use_threads(&mut self, threads: usize) {
        self.setup.threads = threads;
    }

    pub fn dilate(&mut self, factor: f64) {
        self.setup.testbed.dilation = Dilation::Factor(factor);
    }

    /// `folder` exists, and its path is absolute.
    pub fn keep_logs_in(&mut self, folder: PathBuf) {
        self.logs = folder;
    }

    /// Uses the network of a lab that is up, which must be the experiment's.
    pub fn play_in_lab(&mut self, name: String) {
        (self.setup.lab, self.setup.runs_programs) = (Some(name), true);
    }

    /// Keeps the run going until `time`, even with nothing to send.
    pub fn last_until(&mut self, time: Time) {
        self.add_driver(Box::new(Linger(Some(time))));
    }

    /// The first workload that runs programs.
    pub fn programs(&self) -> Option<&Workload> {
        self.workloads
            .iter()
            .zip(&self.drivers)
            .find(|(_, driver)| driver.runs_programs())
            .map(|(workload, _)| workload)
    }

    /// The size of all the workloads together.
    pub fn extent(&self) -> Extent {
        self.drivers.iter().map(|driver| driver.extent()).fold(Extent::default(), Extent::beside)
    }

    /// What `mode` would approximate or leave out; an error if it cannot honour the experiment.
    pub fn approximations(&self, mode: Mode) -> Result<Vec<String>> {
        let real = self.workloads.iter().zip(&self.drivers).find(|(_, driver)| !driver.can_be_simulated());
        if let Some((workload, _)) = real.filter(|_| mode != Mode::Testbed) {
            let help = "use `--mode testbed`; the program-flows.csv of such a run can then be replayed here";
            let error = Error::input(format!("programs need real sockets, and {mode} mode has none")).with_help(help);
            return Err(error.at_key("kind").at_key(&workload.name).at_key("workload"));
        }
        let notes = fabric::review(mode, &self.setup)?;
        self.require_room(mode).map_err(|error| error.at_key("workload"))?;
        Ok([notes, self.notes.clone()].concat())
    }
}

fn steering(experiment: &Experiment) -> Result<Steering> {
    let (settings, context) = (&experiment.policies.settings, experiment.policy_context("scheduler".into()));
    Ok(Steering::new(experiment.policies.build(&settings.scheduler, "policy.scheduler", &context)?, settings))
}

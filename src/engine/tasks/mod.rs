//! Tasks on hosts. All the workloads that have tasks share one [`Cluster`]: its slots, resources and monitors.

mod binding;
mod cluster;
mod commands;
mod energy;
mod episodes;
mod fetches;
mod fetching;
mod jobs;
mod late_binding;
mod live;
mod monitors;
mod processors;
mod reports;
mod results;
mod totals;
mod turn;
mod waiting;
mod watch;

use std::cell::RefCell;
use std::rc::Rc;

use self::cluster::Cluster;
use self::cluster::Site;
use super::{Acts, Driver, Experiment, Opening};
use crate::model::{Bytes, Error, Result, Time};
use crate::workload::Extent;
use crate::workload::jobs::{Capacity, JobSource};

/// The cluster of a run, once a workload has needed it.
#[derive(Default)]
pub struct Shared(Option<Rc<RefCell<Cluster>>>);

impl Shared {
    /// What reports the run's energy, if any host has a power. It must come after the workloads' drivers.
    pub fn energy_report(self, experiment: &Experiment) -> Option<energy::Report> {
        energy::Report::new(experiment, self.0)
    }
}

pub fn open(source: &impl JobSource, opening: &mut Opening, shared: &mut Shared) -> Result<Handle> {
    let experiment = opening.experiment;
    let capacities = experiment.hosts.iter().map(|(_, host)| Capacity {
        slots: host.slots,
        has_gflops: host.gflops.is_some(),
        cores: host.cores.unwrap_or_default(),
        memory: host.memory.unwrap_or(Bytes::ZERO),
    });
    let mut context = opening.context("arrivals");
    let mut jobs = source.open(&mut context, &capacities.collect::<Vec<_>>())?;
    if opening.workload.placer.is_some() {
        let error = Error::input("tasks are not placed by a placer").with_help("set `policy.dispatcher`");
        return Err(error.at_key("placer"));
    }
    if let Some(file) = &jobs.commands {
        let are_run = commands::are_run(experiment, file.untimed.as_deref(), opening.notes);
        if !are_run.map_err(|error| error.at_key("path"))? {
            jobs.commands = None;
        }
    }
    let cluster = match &shared.0 {
        Some(cluster) => cluster.clone(),
        None => {
            let note = "Computation and energy are modelled with timers; only the transfers use the network.";
            opening.notes.extend(jobs.commands.is_none().then(|| note.into()));
            shared.0.insert(Rc::new(RefCell::new(Cluster::new(experiment, opening.notes)?))).clone()
        }
    };
    let extent = jobs.extent;
    let source = cluster.borrow_mut().add_source(jobs, opening);
    Ok(Handle { cluster, source, extent })
}

/// One workload's driver. Whichever is woken moves the whole cluster on.
pub struct Handle {
    cluster: Rc<RefCell<Cluster>>,
    source: usize,
    extent: Extent,
}

impl Driver for Handle {
    fn extent(&self) -> Extent {
        self.extent
    }

    fn runs_programs(&self) -> bool {
        self.cluster.borrow().sources[self.source].commands.is_some()
    }

    fn can_be_simulated(&self) -> bool {
        self.cluster.borrow().sources[self.source].commands.as_ref().is_none_or(|file| file.untimed.is_none())
    }

    fn is_done(&self) -> bool {
        self.cluster.borrow().sources[self.source].is_done()
    }

    fn stuck_on(&self) -> String {
        self.cluster.borrow().stuck_on(self.source)
    }
}

impl<W: Site> Acts<W> for Handle {
    fn wake(&mut self, world: &mut W, ended: &[u64]) -> Result<Time> {
        self.cluster.borrow_mut().wake(world, ended)
    }

    fn finish(&mut self, world: &mut W) -> Result<()> {
        if self.source == 0 { self.cluster.borrow_mut().finish(world) } else { Ok(()) }
    }
}

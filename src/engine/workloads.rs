//! Every kind of `[workload.NAME]`, and the driver that runs it.

use toml::Table;

use super::{AnyDriver, Opening, arrivals, job, tasks, tenant};
use crate::model::settings::{self, kinds};
use crate::model::{Result, Transport};
use crate::policy::anneal::VmPlacer;
use crate::policy::containers::ClusterPlacer;
use crate::policy::place::RankPlacer;
use crate::policy::{Placer, Policies};
use crate::transport::Catalog;
use crate::workload::flows::Flows;
use crate::workload::jobs::{graph, queries, reductions};
use crate::workload::{
    all_to_all, coflows, collective, constant_rate, flows, goal, incast, permutation, poisson, ring_allreduce, trace,
    training, vms,
};

kinds! {
    /// A workload describes some traffic or work. Its `kind` chooses which.
    pub enum WorkloadKind {
        /// Coflows come from a file in the format of the Coflow-Benchmark.
        "coflow-trace" => CoflowTrace(trace::Settings),
        /// Flows come from a file or a list.
        "flows" => Flows(flows::Settings),
        /// Many hosts send to one receiver at once. Each burst is a coflow.
        "incast" => Incast(incast::Settings),
        /// Every host sends one flow to a random other host, and receives one.
        "permutation" => Permutation(permutation::Settings),
        /// Every host sends a flow to every other, and together they are one coflow.
        "all-to-all" => AllToAll(all_to_all::Settings),
        /// Hosts run an all-reduce around a ring, with a barrier after each step.
        "ring-allreduce" => RingAllreduce(ring_allreduce::Settings),
        /// Ranks run a collective operation, by one of several algorithms.
        "collective" => Collective(collective::Settings),
        /// A training job runs with data, tensor, pipeline and expert parallelism.
        "training" => Training(training::Settings),
        /// Ranks follow a schedule of LogGOPSim or ATLAHS.
        "goal" => Goal(goal::Settings),
        /// Flows arrive at random times between random hosts, at a given load.
        "poisson" => Poisson(poisson::Settings),
        /// Random coflows arrive at random times, at a given load.
        "coflows" => Coflows(coflows::Settings),
        /// UDP streams send at a fixed rate and never back off. No scheduler or placer sees them.
        "constant-rate" => ConstantRate(constant_rate::Settings),
        /// Services call each other, from containers that are placed by their traffic.
        "services" => Services(crate::workload::services::Settings),
        /// A graph of tasks comes from a file.
        "tasks" => Tasks(graph::Settings),
        /// Analytics jobs arrive at random, and each maps, shuffles and reduces.
        "queries" => Queries(queries::Settings),
        /// A batch of coflows arrives at the start, and each is sent to one reducer and processed there.
        "reductions" => Reductions(reductions::Settings),
        /// A tenant's VMs exchange data, and may move.
        "vms" => Vms(vms::Settings),
        /// Your own programs run in the testbed. This needs `--allow-exec`.
        "programs" => Programs(crate::workload::programs::Settings),
    }
}

impl WorkloadKind {
    /// Whether the placer `name` is of the kind that this workload needs.
    pub fn takes_placer(&self, name: &str, policies: &Policies) -> bool {
        match self {
            Self::Vms(_) => policies.offers::<dyn VmPlacer>(name),
            Self::Services(_) => policies.offers::<dyn ClusterPlacer>(name),
            Self::Tasks(_) | Self::Queries(_) | Self::Reductions(_) => false,
            Self::RingAllreduce(_) | Self::Collective(_) | Self::Training(_) | Self::Goal(_) => {
                policies.offers::<dyn RankPlacer>(name)
            }
            _ => policies.offers::<dyn Placer>(name),
        }
    }

    pub fn open(&self, opening: &mut Opening, shared: &mut tasks::Shared) -> Result<AnyDriver> {
        Ok(match self {
            Self::CoflowTrace(source) => Box::new(arrivals::open(source, opening)?),
            Self::Flows(settings) => match settings.read(&mut opening.context("arrivals"))? {
                Flows::Timed(arrivals) => Box::new(arrivals::stream(arrivals, opening)?),
                Flows::Triggered(matrix) => Box::new(job::Job::new(matrix.layout(), matrix, opening)?),
            },
            Self::Services(settings) => Box::new(super::services::open(settings, opening)?),
            Self::Incast(source) => Box::new(arrivals::open(source, opening)?),
            Self::Permutation(source) => Box::new(arrivals::open(source, opening)?),
            Self::AllToAll(source) => Box::new(arrivals::open(source, opening)?),
            Self::RingAllreduce(source) => Box::new(job::open(source, opening)?),
            Self::Collective(source) => Box::new(job::open(source, opening)?),
            Self::Training(source) => Box::new(job::open(source, opening)?),
            Self::Goal(source) => Box::new(job::open(source, opening)?),

            Self::Poisson(source) => Box::new(arrivals::open(source, opening)?),
            Self::Coflows(source) => Box::new(arrivals::open(source, opening)?),
            Self::ConstantRate(source) => Box::new(arrivals::open(source, opening)?),
            Self::Tasks(source) => Box::new(tasks::open(source, opening, shared)?),
            Self::Queries(source) => Box::new(tasks::open(source, opening, shared)?),
            Self::Reductions(source) => Box::new(tasks::open(source, opening, shared)?),
            Self::Vms(settings) => Box::new(tenant::open(settings, opening)?),
            Self::Programs(settings) => Box::new(super::programs::open(settings, opening)?),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    /// Used in place of `policy.placer`.
    pub placer: Option<String>,
    /// The keys that it sets in place of those of `[transport]`.
    pub transport: Option<Table>,
    pub kind: WorkloadKind,
}

impl Workload {
    pub fn read(name: &str, mut table: Table) -> Result<Self> {
        let placer = table.remove("placer").map(settings::read).transpose().map_err(|error| error.at_key("placer"))?;
        let transport = table.remove("transport").map(settings::read).transpose();
        let transport = transport.map_err(|error| error.at_key("transport"))?;
        Ok(Self { name: name.into(), placer, transport, kind: settings::read_beside(table, &["placer", "transport"])? })
    }

    /// The transport that it has to itself, if any. `common` is the scenario's.
    pub fn own_transport(&self, common: &Table, catalog: &Catalog) -> Result<Option<Transport>> {
        let mut own = self.transport.clone().unwrap_or_default();
        let keeps_connections = match self.kind {
            _ if own.contains_key("reuse") => false,
            WorkloadKind::Collective(_) | WorkloadKind::Training(_) | WorkloadKind::Goal(_) => {
                own.insert("reuse".into(), true.into());
                true
            }
            WorkloadKind::RingAllreduce(_) => true,
            _ => false,
        };
        if self.transport.is_none() && !keeps_connections {
            return Ok(None);
        }
        let read = catalog.read(settings::overlay(common.clone(), own)).map_err(|error| error.at_key("transport"))?;
        Ok(Some(Transport { workload: Some(self.name.clone()), keeps_connections, ..read }))
    }

    /// The table with every default filled in.
    pub fn resolved(&self) -> Result<Table> {
        let mut table = settings::to_table(&self.kind)?;
        table.extend(self.placer.clone().map(|placer| ("placer".into(), placer.into())));
        table.extend(self.transport.clone().map(|transport| ("transport".into(), transport.into())));
        Ok(table)
    }
}

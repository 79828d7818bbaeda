//! Everything that defines a run, already checked.

use std::sync::Arc;

use super::{Event, Hosts, Workload};
use crate::fabric::TestbedSettings;
use crate::model::{Mode, Time, Transport};
use crate::policy::{self, Policies};
use crate::topology::Topology;
use crate::transport::Catalog;

#[derive(Clone, Debug)]
pub struct Experiment {
    pub mode: Mode,
    pub seed: u64,
    /// Whether the user lets it start programs.
    pub allows_exec: bool,
    pub duration: Option<Time>,
    pub topology: Arc<Topology>,
    /// How far the rates of links between routers wander, as a share of each.
    pub variation: f64,
    pub transport: Transport,
    /// Those of the workloads that have their own.
    pub workload_transports: Vec<Transport>,
    pub congestion: Catalog,
    pub testbed: TestbedSettings,
    pub workloads: Vec<Workload>,
    pub hosts: Arc<Hosts>,
    /// In order of time, and of the file within one time.
    pub events: Vec<Event>,
    pub policies: Policies,
}

impl Experiment {
    /// The number that a fabric knows the transport of `workload` by, and its settings.
    pub fn transport_of(&self, workload: &Workload) -> (usize, &Transport) {
        let mut own = (1..).zip(&self.workload_transports);
        own.find(|(_, own)| own.workload.as_ref() == Some(&workload.name)).unwrap_or((0, &self.transport))
    }

    /// What a policy is made from. `scope` keeps its random choices apart from those of other policies.
    pub fn policy_context(&self, scope: String) -> policy::Context {
        policy::Context { topology: self.topology.clone(), seed: self.seed, scope }
    }
}

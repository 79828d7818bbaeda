//! Communication-aware worst fit decreasing (Lv, Zhang and others, JSAC 2019), rebuilt from a short description.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ClusterPlacer;
use super::counts::Counts;
use super::packing::Packing;
use crate::model::Result;
use crate::model::settings::require;
use crate::workload::cluster::{Cluster, Placement, Resources};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CaWfd {
    /// A container chooses between this many of the emptiest machines. More of them lower the cost and make the load
    /// less even. The default is half of all machines, from 2 to 200.
    candidates: Option<usize>,
}

impl CaWfd {
    pub fn new(settings: Self) -> Result<Self> {
        require(settings.candidates != Some(0), "candidates", "must be at least 1").map(|()| settings)
    }
}

impl ClusterPlacer for CaWfd {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let mut packing = Packing::new(cluster)?;
        let candidates = self.candidates.unwrap_or((cluster.machines.len() / 2).clamp(2, 200));
        let application_of = |container: usize| cluster.service_of(container).application;
        let mut held = Counts::new(cluster.applications.len(), cluster.machines.len());
        for container in 0..cluster.containers.len() {
            if let Some(machine) = packing.machine_of(container) {
                held.add(application_of(container), machine, 1);
            }
        }
        let rank = |packing: &Packing, machine: usize| {
            (packing.machine(machine).share_with(Resources::ZERO).to_bits(), machine)
        };
        let mut emptiest: BTreeSet<_> = (0..cluster.machines.len()).map(|machine| rank(&packing, machine)).collect();
        for container in packing.largest_first() {
            let application = application_of(container);
            let fitting =
                emptiest.iter().filter_map(|&(_, machine)| Some((machine, packing.node_on(container, machine)?)));
            let chosen = fitting.take(candidates).min_by_key(|&(machine, _)| u32::MAX - held.get(application, machine));
            if let Some((machine, node)) = chosen {
                emptiest.remove(&rank(&packing, machine));
                packing.put(container, node);
                emptiest.insert(rank(&packing, machine));
                held.add(application, machine, 1);
            }
        }
        packing.finish()
    }
}

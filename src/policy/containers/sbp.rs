//! SBP (Li, Wu and others, INFOCOM 2014), rebuilt from the Blender paper's description of it.

use super::ContainerPlacer;
use super::packing::Packing;
use crate::model::Result;
use crate::workload::cluster::{Cluster, Placement};

pub struct Sbp;

impl ContainerPlacer for Sbp {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let mut packing = Packing::new(cluster)?;
        let applications = cluster.applications.iter().map(|services| packing.unplaced_of(services)).collect();
        // Rack by rack, so that the pieces of an application land side by side however the machines are listed.
        let machines: Vec<usize> = cluster.racks.iter().flat_map(|rack| rack.machines.iter().copied()).collect();
        for containers in packing.largest_groups_first(applications) {
            packing.put_in_pieces(containers, |packing, piece| {
                machines.iter().copied().find(|&machine| packing.suits(piece, machine))
            });
        }
        packing.finish()
    }
}

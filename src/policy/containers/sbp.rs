//! SBP (Li, Wu and others, INFOCOM 2014), rebuilt from the Blender paper's description of it.

use super::packing::Packing;
use super::{Assessment, ClusterPlacer};
use crate::model::Result;
use crate::workload::cluster::{Cluster, Placement};

pub struct Sbp;

impl ClusterPlacer for Sbp {
    /// The description does not say how replicas are divided, so it gets the better of the two plain ways.
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let by_service = first_fit(cluster, |_| ())?;
        if cluster.containers.len() == cluster.services.len() {
            return Ok(by_service);
        }
        let position = |container: usize| {
            let replicas = &cluster.service_of(container).containers;
            ((container - replicas.start) as f64 + 0.5) / replicas.len() as f64
        };
        let in_proportion =
            first_fit(cluster, |containers| containers.sort_by(|&a, &b| position(a).total_cmp(&position(b))));
        let cost = |placement: &Placement| Assessment::new(cluster, placement).scores().cost;
        Ok(in_proportion.ok().filter(|other| cost(other) < cost(&by_service)).unwrap_or(by_service))
    }
}

/// `arrange` gives an application's containers the order along which they are halved.
fn first_fit(cluster: &Cluster, arrange: impl Fn(&mut [usize])) -> Result<Placement> {
    let mut packing = Packing::new(cluster)?;
    let applications = cluster.applications.iter().map(|services| packing.unplaced_of(services)).collect();
    // Rack by rack, so that the pieces of an application land side by side however the machines are listed.
    let machines: Vec<usize> = cluster.racks.iter().flat_map(|rack| rack.machines.iter().copied()).collect();
    for mut containers in packing.largest_groups_first::<Vec<usize>>(applications) {
        arrange(&mut containers);
        packing.put_in_pieces(containers, |packing, piece| {
            machines.iter().copied().find(|&machine| packing.suits(piece, machine))
        });
    }
    packing.finish()
}

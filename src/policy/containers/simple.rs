//! The placers that take no notice of traffic or applications.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::ClusterPlacer;
use super::packing::Packing;
use crate::model::Result;
use crate::model::random::Stream;
use crate::workload::cluster::{Cluster, Placement};

pub struct Given;

impl ClusterPlacer for Given {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        super::current(cluster).cloned()
    }

    fn is_passive(&self) -> bool {
        true
    }
}

pub struct Random(pub Stream);

impl Packing<'_> {
    /// A node drawn uniformly from those that admit an unplaced container.
    fn any_node(&self, container: usize, random: &mut Stream) -> Option<usize> {
        const GUESSES: usize = 32;
        let (nodes, admits) = (0..self.cluster.nodes.len(), |node: &usize| self.admits(container, *node));
        let guess = std::iter::repeat_with(|| random.random_range(nodes.clone())).take(GUESSES).find(admits);
        guess.or_else(|| nodes.filter(admits).collect::<Vec<_>>().choose(random).copied())
    }
}

impl ClusterPlacer for Random {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement> {
        let mut packing = Packing::new(cluster)?;
        for container in packing.largest_first() {
            if let Some(node) = packing.any_node(container, &mut self.0) {
                packing.put(container, node);
            }
        }
        packing.finish()
    }
}

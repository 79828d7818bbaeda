//! What an uneven load costs, kept up to date as containers come and go.

use crate::workload::cluster::{Cluster, Resources};

pub struct Balance<'a> {
    cluster: &'a Cluster,
    /// In the unit of the cost, for each machine's squared distance from the mean use.
    price: f64,
    /// By machine, how far its use is above the mean.
    excess: Vec<Resources>,
}

impl<'a> Balance<'a> {
    /// For machines that are still empty. A variance of 1 costs as much as `weight` more links for all traffic.
    pub fn new(cluster: &'a Cluster, weight: f64) -> Option<Self> {
        let traffic = Some(cluster.total_traffic()).filter(|&traffic| traffic > 0.0).unwrap_or(1.0);
        let (machines, empty) = (cluster.machines.len(), Resources::ZERO - cluster.mean_use());
        (weight > 0.0).then(|| Self {
            cluster,
            price: weight * traffic / machines as f64,
            excess: vec![empty; machines],
        })
    }

    /// Returns what that adds to the cost.
    #[inline]
    pub fn add(&mut self, service: usize, machine: usize, replicas: i32) -> f64 {
        let squared = |excess: Resources| excess.cpu * excess.cpu + excess.memory * excess.memory;
        let share = self.cluster.services[service].demand.share_of(self.cluster.machines[machine].capacity);
        let before = squared(self.excess[machine]);
        self.excess[machine] += share * f64::from(replicas);
        self.price * (squared(self.excess[machine]) - before)
    }
}

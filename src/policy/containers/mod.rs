//! Placers choose a machine for each container of a cluster; scores judge the result, and plans lead to it.

mod affinity;
mod balance;
mod blender;
mod ca_wfd;
mod constraints;
mod counts;
mod graph;
mod ledger;
mod migration;
mod packing;
mod repair;
mod sbp;
mod score;
mod simple;
mod stowage;
#[cfg(test)]
mod tests;

pub use migration::Move;
pub use score::{Assessment, LinkUse, Load, Scores, Spread, shares};
pub use stowage::{Container, ContainerPlacer, Node, ServiceTraffic, Stowage, Stowing};

use super::{NoSettings, Registry, Slot};
use crate::model::{Error, Result};
use crate::workload::cluster::{Cluster, Placement};

/// Chooses a node for every container, within the cluster's constraints.
pub trait ClusterPlacer {
    fn place(&mut self, cluster: &Cluster) -> Result<Placement>;

    /// A placement to move towards from `current`. A plan follows it for as long as `max_moves` last.
    fn improve(&mut self, cluster: &Cluster, _current: &Placement, _max_moves: usize) -> Result<Placement> {
        self.place(cluster)
    }

    /// Whether it keeps the current placement, which is a fact even where it breaks a constraint.
    fn is_passive(&self) -> bool {
        false
    }
}

impl Slot for dyn ClusterPlacer {
    const KEY: &str = "placer";
    const ROLE: &str = "placer of containers";
}

pub fn register(registry: &mut Registry) {
    registry.add::<dyn ClusterPlacer, _>("given", "Keeps the current placement", |_: NoSettings, _| {
        Ok(Box::new(simple::Given))
    });
    registry.add::<dyn ClusterPlacer, _>("random", "Any machine that has room", |_: NoSettings, context| {
        Ok(Box::new(simple::Random(context.random("random"))))
    });
    let summary = "Hot, warm and cold blocks of each application, mixed by what they need";
    registry.add::<dyn ClusterPlacer, _>("blender", summary, |placer: blender::Blender, _| Ok(Box::new(placer)));
    let summary = "Whole applications, first fit, halved where they do not fit";
    registry.add::<dyn ClusterPlacer, _>("sbp", summary, |_: NoSettings, _| Ok(Box::new(sbp::Sbp)));
    let summary = "Of the emptiest machines, the one with the most of the same application";
    registry.add::<dyn ClusterPlacer, _>("ca-wfd", summary, |settings, _| Ok(Box::new(ca_wfd::CaWfd::new(settings)?)));
    let summary = "Partitions the traffic graph and anneals it, keeping links under their rates";
    registry.add::<dyn ClusterPlacer, _>("affinity", summary, |settings, context| {
        Ok(Box::new(affinity::Affinity::new(settings, context.random("affinity"))?))
    });
}

impl dyn ClusterPlacer {
    /// A checked placement, which leaves as many replicas where they are as their being alike allows.
    pub fn propose(&mut self, cluster: &Cluster) -> Result<Placement> {
        if self.is_passive() {
            return self.place(cluster);
        }
        constraints::refuse_impossible(cluster)?;
        let mut placement = self.place(cluster)?;
        if let Some(current) = &cluster.current {
            placement = migration::align(cluster, current, &placement);
        }
        match constraints::violations(cluster, &placement).first() {
            Some(broken) => Err(Error::failed(format!("the placer broke a constraint: {broken}"))),
            None => Ok(placement),
        }
    }

    /// At most `max_moves` moves from the current placement, each of which fits, and where they lead.
    pub fn migrate(&mut self, cluster: &Cluster, max_moves: usize) -> Result<(Placement, Vec<Move>)> {
        let current = current(cluster)?;
        constraints::refuse_impossible(cluster)?;
        let moves = migration::plan(cluster, current, &self.improve(cluster, current, max_moves)?, max_moves);
        let mut placement = current.clone();
        moves.iter().for_each(|step| placement.0[step.container] = step.to);
        match constraints::violations(cluster, &placement).first() {
            Some(broken) => Err(Error::input(format!(
                "the current placement breaks constraints, and no plan of {max_moves} moves was found to mend them: \
                 {broken}"
            ))
            .with_help("allow more moves, or relax the constraints")),
            None => Ok((placement, moves)),
        }
    }
}

fn current(cluster: &Cluster) -> Result<&Placement> {
    cluster.current.as_ref().ok_or_else(|| {
        Error::input("the cluster has no current placement to keep or to move from")
            .with_help("give it one as `current`, or place it afresh with a placer such as `affinity`")
    })
}

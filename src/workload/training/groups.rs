//! The groups of ranks that carry out each exchange of a training job.

use std::rc::Rc;

use super::plan::{Exchange, Plan};
use crate::model::{RackId, Result, Time};
use crate::workload::Layout;
use crate::workload::collective::{Algorithm, Operation};
use crate::workload::graph::Rank;

#[derive(Clone)]
pub enum Group {
    /// Its ranks share a host, where nothing else can delay them: once all have come, it takes this long.
    Local(Time),
    Networked(Rc<Operation>),
}

/// By exchange, and by the first rank of each group.
pub struct Groups(Vec<Vec<Option<Group>>>);

impl Groups {
    /// `racks` has the rack of each rank.
    pub fn new(plan: &Plan, layout: &Layout, racks: &[RackId]) -> Self {
        let of_exchange = |exchange: &Exchange| {
            let mut alike = None;
            let mut group = |first: Rank| {
                let is_local = layout.seat_of(first) == layout.seat_of(exchange.member(first, exchange.count - 1));
                if let Some(rate) = layout.local_rate.filter(|_| is_local) {
                    let factor = exchange.method.op.bus_factor(exchange.count as usize);
                    return Group::Local(rate.time_for(exchange.size) * factor);
                }
                alike.take_if(|_| exchange.method.algorithm == Algorithm::Hierarchical);
                let build =
                    || Rc::new(Operation::new(&exchange.method, exchange.size, &racks_of(exchange, first, racks)));
                Group::Networked(alike.get_or_insert_with(build).clone())
            };
            (0..plan.ranks()).map(|rank| (exchange.locate(rank).0 == rank).then(|| group(rank))).collect()
        };
        Self(plan.exchanges.iter().map(of_exchange).collect())
    }

    /// Refuses exchanges that are too large to list.
    pub fn check(plan: &Plan, racks: &[RackId]) -> Result<()> {
        plan.exchanges.iter().try_for_each(|exchange| exchange.method.check(&racks_of(exchange, 0, racks)))
    }

    #[inline]
    pub fn get(&self, exchange: usize, first: Rank) -> &Group {
        self.0[exchange][first as usize].as_ref().expect("a group is known by its first rank")
    }

    /// The groups of an exchange that use the network, each with its first rank.
    pub fn networked(&self, exchange: usize) -> impl Iterator<Item = (Rank, &Operation)> {
        (0..).zip(&self.0[exchange]).filter_map(|(first, group)| match group {
            Some(Group::Networked(operation)) => Some((first, &**operation)),
            _ => None,
        })
    }
}

fn racks_of(exchange: &Exchange, first: Rank, racks: &[RackId]) -> Vec<RackId> {
    (0..exchange.count).map(|position| racks[exchange.member(first, position) as usize]).collect()
}

//! Sincronia: find a good order, and leave the rest to priority classes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::{Crowd, Plan, Scheduler};
use crate::model::statistics::unit_of;
use crate::model::{LinkId, Result, Treatment};
use crate::policy::View;

pub struct Sincronia;

impl Scheduler for Sincronia {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        for (rank, position) in last_to_first(view).into_iter().rev().enumerate() {
            let treatment = Treatment::UNLIMITED.in_class(rank);
            view.coflows()[position].flows().for_each(|flow| plan.treat(flow, treatment));
        }
        Ok(())
    }

    fn uses_classes(&self) -> bool {
        true
    }

    /// The order is found from the last place up, and each place changes the weight of every coflow on one link. So
    /// no part of it outlasts an arrival.
    fn looks(&self, crowd: Crowd) -> f64 {
        crowd.flows * (10.0 + crowd.flows / crowd.width / crowd.hosts / 3.0)
    }
}

/// The positions of the view's coflows, the one to serve last first.
fn last_to_first(view: &View) -> Vec<usize> {
    let mut on_link: FxHashMap<LinkId, Vec<(usize, f64)>> = FxHashMap::default();
    for (position, coflow) in view.coflows().iter().enumerate() {
        coflow.loads().iter().for_each(|load| on_link.entry(load.link).or_default().push((position, load.left)));
    }
    // A coflow has a weight until it has a place.
    let unit = unit_of(view.coflows().iter().map(|coflow| coflow.weight()).fold(0.0, f64::max));
    let mut weights: Vec<Option<f64>> = view.coflows().iter().map(|coflow| Some(coflow.weight() / unit)).collect();
    // Links by the bits of their load in seconds when last looked at. A load only ever falls.
    let mut fullest: BinaryHeap<_> = on_link.keys().map(|&link| (u64::MAX, Reverse(link))).collect();
    let mut order = Vec::with_capacity(weights.len());
    while let Some((seen, Reverse(link))) = fullest.pop() {
        let Some(loads) = on_link.get_mut(&link) else { continue };
        loads.retain(|&(position, _)| weights[position].is_some());
        if loads.is_empty() {
            continue;
        }
        let seconds = loads.iter().map(|&(_, left)| left).sum::<f64>() / view.capacities()[link.index()];
        if seconds.to_bits() >= seen {
            order.extend(put_last(loads, &mut weights));
        }
        fullest.push((seconds.to_bits(), Reverse(link)));
    }
    order
}

/// Picks the coflow with the least weight per byte of `loads`, the latest of equals, and charges the others for it.
fn put_last(loads: &[(usize, f64)], weights: &mut [Option<f64>]) -> Option<usize> {
    let per_byte = loads.iter().rev().filter_map(|&(position, left)| Some((position, weights[position]? / left)));
    let (last, price) = per_byte.min_by(|a, b| a.1.total_cmp(&b.1))?;
    weights[last] = None;
    for &(position, left) in loads {
        weights[position] = weights[position].map(|weight| (weight - price * left).max(0.0));
    }
    Some(last)
}

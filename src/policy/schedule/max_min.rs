//! Max-min shares of what is free, among the flows of one coflow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::free::Free;
use crate::model::LinkId;
use crate::policy::Coflow;

#[derive(Default)]
pub struct MaxMin {
    rates: Vec<f64>,
    /// By link: the positions of the flows that cross it, and how many of those have no rate yet.
    crossing: Vec<Vec<u32>>,
    rising: Vec<u32>,
    /// Links by the bits of their equal share when last looked at. A share only ever rises.
    tightest: BinaryHeap<Reverse<(u64, LinkId)>>,
}

impl MaxMin {
    /// Takes a rate for each flow out of `free`.
    pub fn share(&mut self, coflow: &Coflow, free: &mut Free) -> &[f64] {
        self.index(coflow, free);
        let used = coflow.loads().iter().filter(|load| self.rising[load.link.index()] > 0);
        self.tightest.extend(used.map(|load| Reverse((0, load.link))));
        while let Some(Reverse((seen, link))) = self.tightest.pop() {
            if self.rising[link.index()] == 0 {
                continue;
            }
            let share = free.on(link) / f64::from(self.rising[link.index()]);
            if share.to_bits() > seen {
                self.tightest.push(Reverse((share.to_bits(), link)));
            } else {
                self.fill(link, share, coflow, free);
            }
        }
        &self.rates
    }

    /// Lists on its links each flow that can get anything, and marks its rate as open.
    fn index(&mut self, coflow: &Coflow, free: &Free) {
        let links = coflow.loads().iter().map(|load| load.link.index() + 1).fold(self.rising.len(), usize::max);
        self.rising.resize(links, 0);
        self.crossing.resize(links, Vec::new());
        coflow.loads().iter().for_each(|load| self.crossing[load.link.index()].clear());
        self.rates.clear();
        for (flow, position) in coflow.flows().zip(0..) {
            let can_rise = free.has_room_along(flow.route());
            self.rates.push(if can_rise { f64::NAN } else { 0.0 });
            for link in flow.route().iter().filter(|_| can_rise) {
                self.crossing[link.index()].push(position);
                self.rising[link.index()] += 1;
            }
        }
    }

    fn fill(&mut self, link: LinkId, share: f64, coflow: &Coflow, free: &mut Free) {
        for &position in &self.crossing[link.index()] {
            let rate = &mut self.rates[position as usize];
            if rate.is_nan() {
                *rate = share;
                for &crossed in coflow.table.routes.get(position as usize) {
                    free.take(crossed, share);
                    self.rising[crossed.index()] -= 1;
                }
            }
        }
    }
}

//! Varys: serve coflows in order of their bottlenecks, then hand out what is left.

use super::{Plan, Scheduler};
use crate::model::{Rate, Result, Treatment};
use crate::policy::{Flow, View};

/// A link with less than this share of it free is full; what remains is rounding.
const FULL: f64 = 1e-9;

#[derive(Default)]
pub struct Varys {
    free: Vec<f64>,
    rates: Vec<f64>,
}

impl Scheduler for Varys {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        let capacities = view.capacities();
        let mut order = view.coflows().to_vec();
        order.sort_by(|a, b| a.bottleneck().total_cmp(&b.bottleneck()));
        capacities.clone_into(&mut self.free);
        self.rates.clear();

        for coflow in &order {
            let first = self.rates.len();
            self.rates.extend(coflow.flows().iter().map(|flow| {
                let free_share = least_on(flow, |link| self.free[link] / capacities[link]);
                if free_share > FULL { free_share * flow.left() / coflow.bottleneck() } else { 0.0 }
            }));
            for (flow, &rate) in coflow.flows().iter().zip(&self.rates[first..]) {
                take(&mut self.free, flow, rate);
            }
        }
        for (flow, rate) in order.iter().flat_map(|coflow| coflow.flows()).zip(&self.rates) {
            let spare =
                least_on(flow, |link| if self.free[link] > FULL * capacities[link] { self.free[link] } else { 0.0 });
            take(&mut self.free, flow, spare);
            plan.treat(flow, Treatment::capped(Rate::from_bytes_per_sec(rate + spare)));
        }
        Ok(())
    }
}

fn least_on(flow: &Flow, amount: impl Fn(usize) -> f64) -> f64 {
    flow.route().iter().map(|link| amount(link.index())).fold(f64::INFINITY, f64::min)
}

fn take(free: &mut [f64], flow: &Flow, rate: f64) {
    for link in flow.route() {
        free[link.index()] -= rate;
    }
}

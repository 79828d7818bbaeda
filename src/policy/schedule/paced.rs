//! Varys and its kin: pace each coflow in turn on what is free, then hand out what is left.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::free::{Free, least};
use super::{Order, Plan, Scheduler};
use crate::model::{Rate, Result, Treatment};
use crate::policy::{Coflow, View};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Pacing")]
pub struct Settings {
    /// How a coflow's flows are paced on what earlier coflows leave.
    pub allocation: Allocation,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Allocation {
    /// Each flow by what is free on its own path, so a full link holds up only the flows that cross it.
    #[default]
    PerPath,
    /// All to end together, so a full link holds up the whole coflow.
    Madd,
}

pub struct Paced {
    order: Order,
    allocation: Allocation,
    free: Free,
    /// By link, for the coflow in hand: the share of its remaining bytes that a flow may send in a second.
    pace: Vec<f64>,
    /// The paced rate of every flow, coflow by coflow.
    rates: Vec<f64>,
}

impl Paced {
    pub fn new(order: Order, settings: Settings) -> Self {
        Self { order, allocation: settings.allocation, free: Free::default(), pace: Vec::new(), rates: Vec::new() }
    }

    /// Gives rates to the flows of `coflows`, which are served in that order.
    pub fn serve(&mut self, coflows: &[&Coflow], view: &View, plan: &mut Plan) {
        self.free.reset(view);
        self.pace.resize(view.capacities().len(), 0.0);
        self.rates.clear();
        for coflow in coflows {
            self.set_paces(coflow, view.capacities());
            self.rates.extend(coflow.flows().map(|flow| {
                let rate = least(flow.route(), |link| self.pace[link.index()]) * flow.left();
                self.free.take_along(flow.route(), rate);
                rate
            }));
        }
        let mut rates = self.rates.iter();
        for coflow in coflows {
            for (flow, rate) in coflow.flows().zip(&mut rates) {
                let spare = self.free.along(flow.route());
                if spare > 0.0 {
                    self.free.take_along(flow.route(), spare);
                }
                plan.treat(flow, Treatment::capped(Rate::from_bytes_per_sec(rate + spare)));
            }
        }
    }

    fn set_paces(&mut self, coflow: &Coflow, capacities: &[f64]) {
        let loads = coflow.loads();
        match self.allocation {
            Allocation::PerPath => {
                for load in loads {
                    let (free, link) = (self.free.on(load.link), load.link.index());
                    self.pace[link] = if free > 0.0 { free / capacities[link] / coflow.bottleneck() } else { 0.0 };
                }
            }
            Allocation::Madd => {
                let pace = loads.iter().map(|load| self.free.on(load.link) / load.left).fold(f64::INFINITY, f64::min);
                loads.iter().for_each(|load| self.pace[load.link.index()] = pace);
            }
        }
    }
}

impl Scheduler for Paced {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        let mut coflows = view.coflows().to_vec();
        // Such numbers are ordered as their bits are, and the sort keeps ties in order of arrival.
        coflows.sort_by_cached_key(|coflow| self.order.key(&coflow.outline()).to_bits());
        self.serve(&coflows, view, plan);
        Ok(())
    }

    fn order(&self) -> Order {
        self.order
    }
}

//! Varys and its kin: pace each coflow in turn on what is free, then hand out what is left.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::free::{Free, least};
use super::{Order, Plan, Scheduler};
use crate::model::Result;
use crate::model::rows::Sums;
use crate::policy::{Coflow, View};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Pacing")]
pub struct Settings {
    /// This chooses how a coflow's flows share what earlier coflows leave.
    pub allocation: Allocation,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Allocation {
    /// Each flow is paced by what is free on its own path, as in the 2D-Placement paper.
    #[default]
    PerPath,
    /// All flows are paced to end together, as in the Varys paper, so one full link holds up the whole coflow.
    Madd,
}

pub struct Paced {
    order: Order,
    allocation: Allocation,
    free: Free,
    /// By link, for the coflow in hand: the share of its remaining bytes that a flow may send in a second.
    pace: Vec<f64>,
}

impl Paced {
    pub fn new(order: Order, settings: Settings) -> Self {
        Self { order, allocation: settings.allocation, free: Free::default(), pace: Vec::new() }
    }

    /// Gives rates to the flows of `coflows`, which are served in that order.
    pub fn serve(&mut self, coflows: &[&Coflow], view: &View, plan: &mut Plan) {
        self.free.reset(view);
        self.pace.resize(view.capacities().len(), 0.0);
        coflows.iter().for_each(|coflow| self.pace_flows(coflow, view.capacities(), plan));
        coflows.iter().enumerate().for_each(|(turn, coflow)| self.hand_out_spare(turn, coflow, plan));
    }

    #[inline(never)]
    fn pace_flows(&mut self, coflow: &Coflow, capacities: &[f64], plan: &mut Plan) {
        self.set_paces(coflow, capacities);
        let (pace, mut free) = (&self.pace[..], Sums::new(self.free.amounts()));
        plan.caps.add(
            coflow,
            #[inline(always)]
            |route, left| {
                let rate = least(route, pace) * left;
                free.add(route.iter().map(|link| link.index()), -rate);
                rate
            },
        );
        free.finish();
        coflow.loads().iter().for_each(|load| self.free.round_off(load.link));
    }

    #[inline(never)]
    fn hand_out_spare(&mut self, turn: usize, coflow: &Coflow, plan: &mut Plan) {
        let (routes, mut next) = (&coflow.table.routes, 0);
        while let Some(position) = routes.find(next, |route| self.free.has_room_along(route)) {
            let spare = self.free.along(routes.get(position));
            routes.get(position).iter().for_each(|&link| self.free.take(link, spare));
            plan.caps.raise(turn, position, spare);
            next = position + 1;
        }
    }

    fn set_paces(&mut self, coflow: &Coflow, capacities: &[f64]) {
        let loads = coflow.loads();
        match self.allocation {
            Allocation::PerPath => {
                let times = loads.iter().map(|load| load.exactly_left / capacities[load.link.index()]);
                let bottleneck = times.fold(0.0, f64::max);
                for load in loads {
                    let (free, link) = (self.free.on(load.link), load.link.index());
                    self.pace[link] = if free > 0.0 { free / capacities[link] / bottleneck } else { 0.0 };
                }
            }
            Allocation::Madd => {
                let pace =
                    loads.iter().map(|load| self.free.on(load.link) / load.exactly_left).fold(f64::INFINITY, f64::min);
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

//! Varys and its kin: pace each coflow in turn on what is free, then hand out what is left.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::free::{Free, least};
use super::{Crowd, Order, Plan, Scheduler};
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
    backlog: Backlog,
    free: Free,
    pacer: Pacer,
}

struct Pacer {
    allocation: Allocation,
    /// By link, for the coflow in hand: the share of its remaining bytes that a flow may send in a second.
    pace: Vec<f64>,
}

impl Paced {
    pub fn new(order: Order, settings: Settings) -> Self {
        let pacer = Pacer { allocation: settings.allocation, pace: Vec::new() };
        Self { order, backlog: Backlog::default(), free: Free::default(), pacer }
    }

    /// Gives rates to the flows of `coflows`, which are served in that order.
    pub fn serve(&mut self, coflows: &[&Coflow], view: &View, plan: &mut Plan) {
        self.free.reset(view);
        for coflow in coflows {
            self.free.open_links_of(coflow, view);
            self.pacer.pace_flows(coflow, view.capacities(), &mut self.free, plan);
        }
        coflows.iter().enumerate().for_each(|(turn, coflow)| self.hand_out_spare(turn, coflow, plan));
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
}

impl Pacer {
    #[inline(never)]
    fn pace_flows(&mut self, coflow: &Coflow, capacities: &[f64], free: &mut Free, plan: &mut Plan) {
        self.set_paces(coflow, capacities, free);
        let (pace, mut amounts) = (&self.pace[..], Sums::new(free.amounts()));
        plan.caps.add(
            coflow,
            #[inline(always)]
            |route, left| {
                let rate = least(route, pace) * left;
                amounts.add(route.iter().map(|link| link.index()), -rate);
                rate
            },
        );
        amounts.finish();
        coflow.loads().iter().for_each(|load| free.round_off(load.link));
    }

    fn set_paces(&mut self, coflow: &Coflow, capacities: &[f64], free: &Free) {
        self.pace.resize(capacities.len(), 0.0);
        let loads = coflow.loads();
        match self.allocation {
            Allocation::PerPath => {
                let times = loads.iter().map(|load| load.exactly_left / capacities[load.link.index()]);
                let bottleneck = times.fold(0.0, f64::max);
                for load in loads {
                    let (free, link) = (free.on(load.link), load.link.index());
                    self.pace[link] = if free > 0.0 { free / capacities[link] / bottleneck } else { 0.0 };
                }
            }
            Allocation::Madd => {
                let pace =
                    loads.iter().map(|load| free.on(load.link) / load.exactly_left).fold(f64::INFINITY, f64::min);
                loads.iter().for_each(|load| self.pace[load.link.index()] = pace);
            }
        }
    }
}

impl Scheduler for Paced {
    fn schedule(&mut self, view: &View, plan: &mut Plan) -> Result<()> {
        let mut served = Vec::new();
        self.backlog.serve(view, self.order, &mut self.free, plan, |coflow, free, plan| {
            served.push((plan.caps.count(), coflow));
            self.pacer.pace_flows(coflow, view.capacities(), free, plan);
        });
        served.into_iter().for_each(|(turn, coflow)| self.hand_out_spare(turn, coflow, plan));
        Ok(())
    }

    fn looks(&self, crowd: Crowd) -> f64 {
        Backlog::looks(crowd)
    }

    fn order(&self) -> Order {
        self.order
    }
}

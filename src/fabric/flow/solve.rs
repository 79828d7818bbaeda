//! Restores max-min fairness after changes, visiting only the ports that they reach.
//!
//! Rates are max-min fair when no port is overloaded and every flow is either at its cap or held by a full port on
//! which no flow is faster. A port is settled alone, taking the rates of flows held elsewhere as given: it shares
//! what they leave among its own, takes over those that are faster than that, and lets go of those whose cap is lower.
//! A new level unsettles the ports that its flows cross. A level depends only on lower ones, so when the lowest goes
//! first most ports are settled once. Where caps fit the links no port holds anything, and there is nothing to do.

use std::cmp::Reverse;

use super::moment::rounded;
use super::network::Network;
use super::port::{PortId, TIE, UNHELD};
use super::unsettled::{Rival, RivalFlows};
use crate::model::{FlowId, Time};

/// A change of load below this share of a link is rounding, and is not passed on.
pub const NOISE: f64 = 1e-13;

impl Network {
    /// When a flow will next send its last byte, if nothing changes.
    pub fn next_end(&mut self) -> Time {
        self.solve();
        rounded(self.unheld_ends.earliest().min(self.batches.ends.earliest()).min(self.held_ends.earliest()))
    }

    pub fn solve(&mut self) {
        loop {
            while let Some(id) = self.unsettled.touched.pop() {
                let port = &mut self.ports[id as usize];
                port.is_touched = false;
                self.unsettled.queue_if_affected(port, id);
                self.unsettled.pass_down(&mut self.ports, id);
            }
            let Some(Reverse((_, _, id))) = self.unsettled.queue.pop() else { return };
            self.ports[id as usize].is_queued = false;
            self.settle(id);
        }
    }

    fn settle(&mut self, id: PortId) {
        let port = &self.ports[id as usize];
        if port.held_count == 0 && !port.is_overloaded() {
            return;
        }
        let mut level = port.level + (port.room - port.load) / port.held_weight;
        self.unsettled.rivals.clear();
        if port.held_count == 0 || port.fastest_other > level.max(0.0) * (1.0 + TIE) {
            level = self.contest(id);
        }
        let port = &self.ports[id as usize];
        level = level.clamp(0.0, port.room / port.least_share);
        if level > port.lowest_cap && self.release_capped(id, level) {
            return;
        }
        self.set_level(id, level);
        self.take_over_rivals(id);
        self.foresee_held_end(id);
    }

    /// The port's fair level. Leaves in `rivals` the flows that are faster than it.
    fn contest(&mut self, id: PortId) -> f64 {
        self.batches.break_up_all(&mut self.senders, &mut self.unheld_ends);
        self.bundle_unheld();
        let rivals = &mut self.unsettled.rivals;
        for bundle in self.bundles.at(id).filter(|bundle| bundle.holder != id) {
            if bundle.holder == UNHELD {
                let rival = |&flow: &FlowId| Rival {
                    rate: self.senders[flow.index()].cap,
                    weight: self.shares.at(flow, self.crossed.get(flow.index()), id),
                    flows: RivalFlows::AtCap(flow),
                };
                rivals.extend(self.bundles.flows_of(bundle).iter().map(rival));
            } else {
                let rate = self.ports[bundle.holder as usize].level;
                rivals.push(Rival {
                    rate,
                    weight: self.bundles.weight(bundle),
                    flows: RivalFlows::HeldBy(bundle.holder),
                });
            }
        }
        let port = &mut self.ports[id as usize];
        let others: f64 = rivals.iter().map(|rival| rival.rate * rival.weight).sum();
        let (mut pool, mut sharers) = (port.room - others, port.held_weight);
        port.catch_up(self.now);
        port.load = others + port.level * sharers;
        port.fastest_other = 0.0;
        let least_level = (pool / sharers.max(port.least_share)).max(port.room / port.weight.max(port.least_share));
        rivals.retain(|rival| {
            if rival.rate <= least_level {
                port.note_other(rival.rate);
            }
            rival.rate > least_level
        });
        rivals.sort_unstable_by(|a, b| b.rate.total_cmp(&a.rate));
        let mut faster = 0;
        while let Some(rival) = rivals.get(faster)
            && rival.rate * sharers > pool * (1.0 + TIE)
        {
            pool += rival.rate * rival.weight;
            sharers += rival.weight;
            faster += 1;
        }
        port.note_other(rivals.get(faster).map_or(0.0, |rival| rival.rate));
        rivals.truncate(faster);
        if sharers > 0.0 { pool / sharers } else { 0.0 }
    }

    /// Lets go of the held flows whose cap is under `level`, and says whether there were any.
    fn release_capped(&mut self, id: PortId, level: f64) -> bool {
        let mut lowest_cap = f64::INFINITY;
        for &flow in self.bundles.flows(id, id) {
            match self.senders[flow.index()].cap {
                cap if cap < level => self.unsettled.moving.push(flow),
                cap => lowest_cap = lowest_cap.min(cap),
            }
        }
        let port = &mut self.ports[id as usize];
        port.lowest_cap = lowest_cap;
        let any = !self.unsettled.moving.is_empty();
        if any {
            // They leave more for the rest, so the contest must be held again.
            port.note_other(self.unsettled.rivals.first().map_or(0.0, |rival| rival.rate));
            self.move_to(UNHELD);
        }
        any
    }

    fn set_level(&mut self, id: PortId, level: f64) {
        let holder = &self.ports[id as usize];
        let change = level - holder.level;
        if holder.held_count == 0 && self.unsettled.rivals.is_empty() || change == 0.0 {
            return;
        }
        let is_noise = change.abs() * holder.held_weight <= holder.capacity * NOISE;
        if is_noise && level > 0.0 && self.unsettled.rivals.is_empty() {
            return;
        }
        self.foresee_level(id, level);
        let holder = &mut self.ports[id as usize];
        holder.catch_up(self.now);
        holder.level = level;
        for reach in self.bundles.reach(id) {
            let port = &mut self.ports[reach.port as usize];
            port.catch_up(self.now);
            port.load += change * reach.weight;
            if reach.port != id {
                port.note_other(level);
                self.unsettled.queue_if_affected(port, reach.port);
            }
            self.unsettled.pass_down(&mut self.ports, reach.port);
        }
    }

    fn take_over_rivals(&mut self, id: PortId) {
        for rival in &self.unsettled.rivals {
            match rival.flows {
                RivalFlows::HeldBy(holder) => self.unsettled.moving.extend(self.bundles.flows(holder, id)),
                RivalFlows::AtCap(flow) => self.unsettled.moving.push(flow),
            }
        }
        self.move_to(id);
    }

    fn move_to(&mut self, holder: PortId) {
        while let Some(flow) = self.unsettled.moving.pop() {
            self.hand_over(flow, holder);
        }
    }
}

//! Flows that are given caps together, as a scheduler does to a wide coflow at every run.
//!
//! While they all run at their caps, their progress is kept here, side by side and in the scheduler's order, where
//! reading and recapping them is several times as fast. Anything that concerns one of them alone breaks the batch up.

use super::agenda::Agenda;
use super::moment::{Moment, finish_time, left_at, moment};
use super::network::Network;
use super::port::PortId;
use crate::model::rows::{Rows, Sums, keep, runs_between};
use crate::model::slab::Slab;
use crate::model::{FlowId, Time};

/// Fewer flows are faster one by one.
const FEWEST_FLOWS: usize = 16;

#[derive(Default)]
struct Batch {
    flows: Vec<FlowId>,
    crossed: Rows<PortId>,
    /// Each port in `crossed`, once.
    ports: Vec<PortId>,
    /// What each had left at `since`.
    left: Vec<f64>,
    since: Moment,
    caps: Vec<f64>,
    /// By position, unless `has_shifted`.
    ends: Agenda,
    has_shifted: bool,
    /// The positions of flows that have ended.
    gaps: Vec<usize>,
}

impl Batch {
    fn close_gaps(&mut self) {
        if !self.gaps.is_empty() {
            self.gaps.sort();
            let runs = runs_between(&self.gaps, self.flows.len());
            keep(&mut self.flows, runs.iter().cloned());
            keep(&mut self.left, runs.iter().cloned());
            keep(&mut self.caps, runs.iter().cloned());
            self.crossed.keep(&runs);
            self.gaps.clear();
            self.has_shifted = true;
        }
    }

    /// Adds each port's change of load to `rises`. There must be no gaps.
    fn recap(&mut self, caps: &[f64], now: Moment, rises: &mut [f64]) {
        let mut rises = Sums::new(rises);
        self.crossed.zip_each(
            caps.iter().zip(&self.caps),
            #[inline(always)]
            |ports, (new, old)| rises.add(ports.iter().map(|&port| port as usize), new - old),
        );
        rises.finish();
        let since = std::mem::replace(&mut self.since, now);
        for ((left, cap), &new) in self.left.iter_mut().zip(&mut self.caps).zip(caps) {
            (*left, *cap) = (left_at(now, since, *left, *cap), new);
        }
        self.foresee_ends();
    }

    fn foresee_ends(&mut self) {
        let (since, progress) = (self.since, self.left.iter().zip(&self.caps));
        for (end, (&left, &cap)) in self.ends.renew(self.flows.len()).iter_mut().zip(progress) {
            *end = finish_time(since, left, cap);
        }
        self.has_shifted = false;
    }
}

#[derive(Default)]
pub struct Batches {
    all: Slab<Batch>,
    /// By batch, for the first of its flows.
    pub ends: Agenda,
    /// Space: each port's change of load, and what an agenda finds due.
    rises: Vec<f64>,
    due: [Vec<usize>; 2],
}

impl Network {
    /// Gives new caps to flows of `tier`, unless they cannot go as a batch. Every cap must be under `most`.
    pub fn cap_batch(&mut self, flows: &[FlowId], caps: &[f64], tier: u8, most: f64) -> bool {
        let most = most.min(self.highest_cap());
        // With no early way out, the compiler does this in vectors.
        if caps.iter().fold(false, |any, &cap| any | (cap >= most)) {
            return false;
        }
        let Some(slot) = self.batch_of(flows).or_else(|| self.form_batch(flows, tier)) else { return false };
        let Batches { all, ends, rises, .. } = &mut self.batches;
        let batch = &mut all[slot];
        rises.resize(self.ports.len(), 0.0);
        batch.recap(caps, moment(self.now), rises);
        ends.set(slot, batch.ends.earliest());
        for &id in &batch.ports {
            let port = self.unsettled.touch(&mut self.ports, id, self.now);
            port.load += std::mem::take(&mut rises[id as usize]);
            port.note_other(most);
        }
        true
    }

    /// Reads what each of `flows` has left, unless they are not a batch.
    pub fn left_of_batch(&mut self, flows: &[FlowId], into: &mut [f64]) -> bool {
        let Some(slot) = self.batch_of(flows) else { return false };
        let (&Batch { ref left, ref caps, since, .. }, now) = (&self.batches.all[slot], moment(self.now));
        into.iter_mut().zip(left).zip(caps).for_each(|((into, &left), &cap)| *into = left_at(now, since, left, cap));
        true
    }

    /// The batch whose unfinished flows are exactly `flows`.
    fn batch_of(&mut self, flows: &[FlowId]) -> Option<usize> {
        let slot = self.senders[flows.first()?.index()].batch? as usize;
        let batch = &mut self.batches.all[slot];
        batch.close_gaps();
        // As above.
        let difference = batch.flows.iter().zip(flows).fold(0, |bits, (own, other)| bits | (own.0 ^ other.0));
        (difference == 0 && batch.flows.len() == flows.len()).then_some(slot)
    }

    fn form_batch(&mut self, flows: &[FlowId], tier: u8) -> Option<usize> {
        if flows.len() < FEWEST_FLOWS || !flows.iter().all(|flow| self.senders[flow.index()].runs_at_cap_in(tier)) {
            return None;
        }
        flows.iter().for_each(|&flow| self.single_out(flow));
        let since = moment(self.now);
        let slot = self.batches.all.insert(Batch { flows: flows.into(), since, ..Batch::default() });
        let batch = &mut self.batches.all[slot];
        let mut is_listed = vec![false; self.ports.len()];
        for (position, flow) in flows.iter().map(|flow| flow.index()).enumerate() {
            let (sender, ports) = (&mut self.senders[flow], self.crossed.get(flow));
            sender.batch = Some(slot as u32);
            batch.left.push(sender.left_unheld(since));
            batch.caps.push(sender.cap);
            batch.crossed.renew(position, ports.len()).copy_from_slice(ports);
            batch.ports.extend(ports.iter().filter(|&&id| !std::mem::replace(&mut is_listed[id as usize], true)));
            self.unheld_ends.set(flow, Moment::INFINITY);
        }
        Some(slot)
    }

    /// Makes a flow's sender tell the truth again, by breaking up any batch that it is in.
    #[inline]
    pub fn single_out(&mut self, flow: FlowId) {
        if let Some(slot) = self.senders[flow.index()].batch {
            self.break_up(slot as usize);
        }
    }

    pub fn break_up_batches(&mut self) {
        if !self.batches.all.is_empty() {
            let slots: Vec<usize> = self.batches.all.iter().map(|(slot, _)| slot).collect();
            slots.into_iter().for_each(|slot| self.break_up(slot));
        }
    }

    fn break_up(&mut self, slot: usize) {
        let mut batch = self.batches.all.remove(slot);
        self.batches.ends.set(slot, Moment::INFINITY);
        batch.close_gaps();
        for ((flow, left), cap) in batch.flows.iter().map(|flow| flow.index()).zip(batch.left).zip(batch.caps) {
            let sender = &mut self.senders[flow];
            (sender.left, sender.since, sender.cap, sender.batch) = (left, batch.since, cap, None);
            self.unheld_ends.set(flow, finish_time(batch.since, left, cap));
        }
    }

    /// Takes out of their batches the flows that send their last byte by `time`. They are still on their ports.
    pub fn take_batch_ends(&mut self, time: Time, finished: &mut Vec<usize>) {
        let Batches { all, ends, due: [slots, positions], .. } = &mut self.batches;
        ends.take_due(time, slots);
        for slot in slots.drain(..) {
            let batch = &mut all[slot];
            if batch.has_shifted {
                batch.foresee_ends();
            }
            batch.ends.take_due(time, positions);
            for &position in positions.iter() {
                let flow = batch.flows[position].index();
                (self.senders[flow].cap, self.senders[flow].batch) = (batch.caps[position], None);
                finished.push(flow);
            }
            batch.gaps.append(positions);
            ends.set(slot, batch.ends.earliest());
            if batch.gaps.len() == batch.flows.len() {
                all.remove(slot);
            }
        }
    }
}

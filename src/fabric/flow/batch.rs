//! Flows that are given caps together, as a scheduler does to a wide coflow at every run.
//!
//! While they all run at their caps, their progress is kept here, side by side and in the scheduler's order, where
//! reading and recapping them is several times as fast. Anything that concerns one of them alone breaks the batch up.

use slab::Slab;

use super::agenda::Agenda;
use super::moment::{Moment, finish_time, left_at};
use super::port::PortId;
use super::sender::Sender;
use crate::model::rows::{Rows, Sums, keep, runs_between};
use crate::model::{FlowId, Time};

#[derive(Default)]
pub struct Batch {
    pub flows: Vec<FlowId>,
    pub crossed: Rows<PortId>,
    /// Each port in `crossed`, once.
    pub ports: Vec<PortId>,
    /// What each had left at `since`.
    pub left: Vec<f64>,
    pub since: Moment,
    pub caps: Vec<f64>,
    /// By position, unless `has_shifted`.
    pub ends: Agenda,
    pub has_shifted: bool,
    /// The positions of flows that have ended.
    pub gaps: Vec<usize>,
}

impl Batch {
    pub fn close_gaps(&mut self) {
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
    pub fn recap(&mut self, caps: &[f64], now: Moment, rises: &mut [f64]) {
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
    pub all: Slab<Batch>,
    /// By batch, for the first of its flows.
    pub ends: Agenda,
    /// Space: each port's change of load, and what an agenda finds due.
    pub rises: Vec<f64>,
    due: [Vec<usize>; 2],
}

impl Batches {
    pub fn break_up_all(&mut self, senders: &mut [Sender], unheld_ends: &mut Agenda) {
        if !self.all.is_empty() {
            let slots: Vec<usize> = self.all.iter().map(|(slot, _)| slot).collect();
            slots.into_iter().for_each(|slot| self.break_up(slot, senders, unheld_ends));
        }
    }

    pub fn break_up(&mut self, slot: usize, senders: &mut [Sender], unheld_ends: &mut Agenda) {
        let mut batch = self.all.remove(slot);
        self.ends.set(slot, Moment::INFINITY);
        batch.close_gaps();
        for ((flow, left), cap) in batch.flows.iter().map(|flow| flow.index()).zip(batch.left).zip(batch.caps) {
            let sender = &mut senders[flow];
            (sender.left, sender.since, sender.cap, sender.batch) = (left, batch.since, cap, None);
            unheld_ends.set(flow, finish_time(batch.since, left, cap));
        }
    }

    /// Takes out of their batches the flows that send their last byte by `time`. They are still on their ports.
    pub fn take_ends(&mut self, time: Time, senders: &mut [Sender], finished: &mut Vec<usize>) {
        let Self { all, ends, due: [slots, positions], .. } = self;
        ends.take_due(time, slots);
        for slot in slots.drain(..) {
            let batch = &mut all[slot];
            if batch.has_shifted {
                batch.foresee_ends();
            }
            batch.ends.take_due(time, positions);
            for &position in positions.iter() {
                let flow = batch.flows[position].index();
                (senders[flow].cap, senders[flow].batch) = (batch.caps[position], None);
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

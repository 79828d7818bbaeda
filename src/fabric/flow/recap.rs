//! Gives caps to many flows at once, and reads their progress, where they can go as a batch.

use super::batch::{Batch, Batches};
use super::moment::{Moment, left_at, moment};
use super::network::Network;
use crate::model::FlowId;

/// Fewer flows are faster one by one.
const FEWEST_FLOWS: usize = 16;

impl Network {
    /// Gives new caps to flows of `tier`, unless they cannot go as a batch. Every cap must be under `most`.
    pub fn cap_batch(&mut self, flows: &[FlowId], caps: &[f64], tier: u8, most: f64) -> bool {
        let most = most.min(self.highest_cap());
        // With no early way out, the compiler does this in vectors.
        if !self.shares.is_empty() || caps.iter().fold(false, |any, &cap| any | (cap >= most)) {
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
}

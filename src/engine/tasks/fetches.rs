//! The transfers of tasks, and what they have put on each host's links.

use slab::Slab;

use crate::engine::access::{Moving, Sending, Tracking};
use crate::engine::keys::{CoflowKey, TransferKey};
use crate::model::{Bytes, HostId, Result};
use crate::workload::Transfer;

/// By the index that each was given.
pub struct Fetches {
    running: Slab<Fetch>,
    /// The wire bytes that each host has sent and received for tasks.
    carried: Vec<[f64; 2]>,
    efficiency: f64,
}

struct Fetch {
    task: u64,
    transfer: TransferKey,
    src: HostId,
    dst: HostId,
    size: Bytes,
    /// What is in `carried` already.
    counted: Bytes,
}

impl Fetches {
    pub fn new(hosts: usize, efficiency: f64) -> Self {
        Self { running: Slab::default(), carried: vec![[0.0; 2]; hosts], efficiency }
    }

    /// The wire bytes that each host has sent and received for tasks so far.
    pub fn carried(&mut self, world: &mut impl Tracking) -> Result<&[[f64; 2]]> {
        let (indices, transfers): (Vec<usize>, Vec<TransferKey>) =
            self.running.iter().map(|(index, fetch)| (index, fetch.transfer)).unzip();
        indices
            .into_iter()
            .zip(world.delivered(&transfers)?)
            .for_each(|(index, delivered)| self.count(index, delivered));
        Ok(&self.carried)
    }

    fn count(&mut self, index: usize, delivered: Bytes) {
        let fetch = &mut self.running[index];
        let fresh = (delivered - std::mem::replace(&mut fetch.counted, delivered)).as_f64() / self.efficiency;
        if fetch.src != fetch.dst {
            self.carried[fetch.src.index()][0] += fresh;
            self.carried[fetch.dst.index()][1] += fresh;
        }
    }

    /// Forgets a transfer that has ended, and returns its task, that task's host and its size.
    pub fn end(&mut self, index: usize) -> (u64, HostId, Bytes) {
        self.count(index, self.running[index].size);
        let Fetch { task, dst, size, .. } = self.running.remove(index);
        (task, dst, size)
    }

    /// Gives up the transfers of `task`, and returns what they had delivered.
    pub fn abandon(&mut self, world: &mut impl Moving, task: u64) -> Result<Bytes> {
        let own: Vec<usize> =
            self.running.iter().filter(|(_, fetch)| fetch.task == task).map(|(index, _)| index).collect();
        let stop = |index: usize| {
            let delivered = world.stop_transfer(self.running[index].transfer)?;
            self.count(index, delivered);
            self.running.remove(index);
            Ok(delivered)
        };
        own.into_iter().map(stop).sum()
    }

    pub fn start(
        &mut self,
        world: &mut impl Sending,
        coflow: CoflowKey,
        task: u64,
        dst: HostId,
        parts: &[(HostId, Bytes)],
    ) -> Result<()> {
        for &(src, size) in parts {
            let index = self.running.insert(Fetch {
                task,
                transfer: TransferKey::default(),
                src,
                dst,
                size,
                counted: Bytes::ZERO,
            });
            self.running[index].transfer =
                world.add_transfer(coflow, Transfer::new(index as u64, src, dst, size, world.now()))?;
        }
        Ok(())
    }
}

//! How the engine's own records are known while they last. A later one may have the same key.

use crate::model::FlowId;

/// A coflow that has been opened and has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CoflowKey(pub(super) u32);

/// A transfer that has been added and has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TransferKey(u32);

impl TransferKey {
    pub(super) fn new(slot: usize) -> Self {
        Self(slot as u32)
    }

    pub(super) fn slot(self) -> usize {
        self.0 as usize
    }

    /// One flow carries a transfer at a time, so each can go by the transfer's number.
    pub(super) fn flow(self) -> FlowId {
        FlowId(self.0)
    }

    pub(super) fn of(flow: FlowId) -> Self {
        Self(flow.0)
    }
}

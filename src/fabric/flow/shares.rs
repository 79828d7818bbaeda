//! How much of each flow crosses each of its ports. That is all of it, unless switches balance.

use super::port::PortId;
use crate::model::FlowId;

/// By flow; empty under ECMP.
#[derive(Default)]
pub struct Shares(Vec<Vec<f64>>);

/// Those of one flow, by hop.
#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [f64]);

impl Row<'_> {
    #[inline]
    pub fn get(self, hop: usize) -> f64 {
        self.0.get(hop).copied().unwrap_or(1.0)
    }
}

impl Shares {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, flow: FlowId, shares: Vec<f64>) {
        self.0.resize(self.0.len().max(flow.index() + 1), Vec::new());
        self.0[flow.index()] = shares;
    }

    #[inline]
    pub fn of(&self, flow: FlowId) -> Row<'_> {
        Row(self.0.get(flow.index()).map_or(&[], Vec::as_slice))
    }

    /// At `port`, which is among those that the flow has `crossed`.
    #[inline]
    pub fn at(&self, flow: FlowId, crossed: &[PortId], port: PortId) -> f64 {
        self.of(flow).0.iter().zip(crossed).find(|&(_, &own)| own == port).map_or(1.0, |(&share, _)| share)
    }
}

//! The `permutation` workload: every host sends to one other, and receives from one.

use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::exchange::Exchange;
use super::source::check_size;
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::Result;

/// One flow from each host to a random other, such that each host also receives one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Settings(Exchange);

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        let Exchange { ref hosts, size, start } = self.0;
        check_size(size)?;
        let senders = context.peers(hosts)?;
        let mut receivers = senders.clone();
        // At least one shuffle in three leaves no host with itself.
        while senders.iter().zip(&receivers).any(|(sender, receiver)| sender == receiver) {
            receivers.shuffle(&mut context.random);
        }
        let extent = Extent::uniform(senders.len() as u64, senders.len() as u64, size, start);
        let pairs = senders.into_iter().zip(receivers).zip(0..);
        Ok(in_order(
            extent,
            pairs.map(move |((src, dst), index)| Coflow::single(Transfer::new(index, src, dst, size, start))),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::{open, refusal};

    #[test]
    fn every_host_receives_one_flow_and_none_its_own() {
        let rows = open::<Settings>("hosts = 'rack1..rack3'\nsize = '1MB'").unwrap().rows();
        let mut receivers: Vec<usize> = rows.iter().map(|row| row.2).collect();
        receivers.sort_unstable();
        assert!(receivers.into_iter().eq(4..16) && rows.iter().map(|row| row.1).eq(4..16));
        assert!(rows.iter().all(|row| row.1 != row.2));
        assert!(refusal(open::<Settings>("hosts = 'h1'\nsize = '1MB'")).contains("at least two"));
    }
}

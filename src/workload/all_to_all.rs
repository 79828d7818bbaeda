//! The `all-to-all` workload: every host sends to every other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::exchange::Exchange;
use super::source::{check_flows, check_size, check_width};
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::Result;

/// One coflow with a flow from each host to each other.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Settings(Exchange);

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        let Exchange { ref hosts, size, start } = self.0;
        check_size(size)?;
        let hosts = context.peers(hosts)?;
        let flows = hosts.len() as u64 * (hosts.len() as u64 - 1);
        check_flows(flows as f64).and(check_width(flows as f64)).map_err(|error| error.at_key("hosts"))?;
        let extent = Extent { hosts: hosts.len() as u64, ..Extent::uniform(flows, 1, size, start) };
        let coflow = std::iter::once_with(move || {
            let pairs = hosts.iter().flat_map(|&src| hosts.iter().map(move |&dst| (src, dst)));
            let pairs = pairs.filter(|(src, dst)| src != dst).zip(0..);
            Coflow::new(0, pairs.map(|((src, dst), index)| Transfer::new(index, src, dst, size, start)))
        });
        Ok(in_order(extent, coflow))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::open;

    #[test]
    fn has_a_flow_for_each_ordered_pair() {
        let rows = open::<Settings>("hosts = ['h1', 'h5', 'h9']\nsize = '1kB'").unwrap().rows();
        let pairs: Vec<_> = rows.iter().map(|row| (row.1, row.2)).collect();
        assert_eq!(pairs, [(1, 5), (1, 9), (5, 1), (5, 9), (9, 1), (9, 5)]);
    }
}

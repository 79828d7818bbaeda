//! The `incast` workload: many senders, one receiver.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::source::check_size;
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::settings::require;
use crate::model::{Bytes, HostId, Result, Time};
use crate::topology::{Name, Selector, Topology};

/// One coflow in which every sender sends the same amount to one receiver.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Incast")]
pub struct Settings {
    /// The host that receives; the first host if left out.
    receiver: Option<Name>,
    /// How many hosts send (the first ones other than the receiver), or which; all the others if left out.
    senders: Option<Senders>,
    /// What each sender sends.
    size: Bytes,
    /// When the senders start.
    #[serde(default)]
    start: Time,
    /// Each sender starts later by a uniformly random time up to this.
    #[serde(default)]
    jitter: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a count, or hosts such as \"h1..h8\"")]
enum Senders {
    Count(usize),
    Named(Selector),
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        check_size(self.size)?;
        let receiver = self.receiver.as_ref().map_or(Ok(HostId::new(0)), |name| context.topology.find_host(name));
        let receiver = receiver.map_err(|error| error.at_key("receiver"))?;
        let transfers = self.senders(receiver, context.topology)?.into_iter().zip(0..).map(|(sender, index)| {
            let start = self.start + self.jitter * context.random.random::<f64>();
            Transfer::new(index, sender, receiver, self.size, start)
        });
        let coflow = Coflow::new(0, transfers);
        let extent = Extent::uniform(coflow.transfers.len() as u64, 1, self.size, coflow.arrival());
        Ok(in_order(extent, std::iter::once(coflow)))
    }
}

impl Settings {
    fn senders(&self, receiver: HostId, topology: &Topology) -> Result<Vec<HostId>> {
        let mut senders = match &self.senders {
            Some(Senders::Named(selector)) => selector.hosts(topology).map_err(|error| error.at_key("senders"))?,
            _ => topology.hosts().collect(),
        };
        senders.retain(|&host| host != receiver);
        if let Some(Senders::Count(count)) = self.senders {
            let others = senders.len();
            let message = format_args!("is {count}, but the topology has {others} hosts besides the receiver");
            require(count <= others, "senders", message)?;
            senders.truncate(count);
        }
        require(!senders.is_empty(), "senders", "must be at least one host other than the receiver")?;
        Ok(senders)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::{open, refusal};

    #[test]
    fn senders_skip_the_receiver() {
        for senders in ["3", "'rack0'"] {
            let rows = open::<Settings>(&format!("receiver = 'h1'\nsenders = {senders}\nsize = '1kB'")).unwrap().rows();
            assert_eq!(rows, [(0, 0, 1, 1e3, 0.0), (1, 2, 1, 1e3, 0.0), (2, 3, 1, 1e3, 0.0)]);
        }
        assert!(refusal(open::<Settings>("senders = 16\nsize = '1kB'")).contains("15 hosts besides"));
    }

    #[test]
    fn jitter_spreads_the_starts_within_its_bound() {
        let rows = open::<Settings>("size = '1kB'\nstart = '1s'\njitter = '1ms'").unwrap().rows();
        assert!(rows.len() == 15 && rows.iter().all(|row| (1.0..=1.001).contains(&row.4)));
        assert!(rows.windows(2).all(|pair| pair[0].4 != pair[1].4));
    }
}

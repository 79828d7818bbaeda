//! The `incast` workload: many senders, one receiver.

use rand::RngExt;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::source::{check_flows, check_size};
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::limits::MAX_TIME;
use crate::model::settings::require;
use crate::model::{Bytes, Error, HostId, Result, Time};
use crate::topology::{Name, Selector, Topology};

/// Bursts in which every sender sends the same amount to one receiver. Each is a coflow.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Incast")]
pub struct Settings {
    /// This host receives, and `random` picks a new one for each burst. The default is the first host.
    receiver: Option<Name>,
    /// These hosts send, and the default is all but the receiver. A number takes the first so many, or random ones if
    /// the receiver is random.
    senders: Option<Senders>,
    /// Each sender sends this much.
    size: Bytes,
    /// The first burst starts at this time.
    #[serde(default)]
    start: Time,
    /// Each sender starts late by a random time up to this, and up to the `period`.
    #[serde(default)]
    jitter: Time,
    /// A new burst starts this often, whether or not the last one has ended. If left out, there is one burst.
    period: Option<Time>,
    /// There are this many bursts. With a `period` and no `count`, they go on until the scenario's `duration`.
    count: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a count, or hosts such as \"h1..h8\"")]
enum Senders {
    Count(usize),
    Named(Selector),
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        let Self { size, start, jitter, .. } = *self;
        check_size(size)?;
        let (receiver, hosts) = (self.receiver(context.topology)?, context.topology.host_count());
        let (mut pool, width) = self.senders(receiver, context.topology)?;
        let (count, period) = self.bursts(context.duration)?;
        check_flows(count as f64 * width as f64)?;
        let last = start + period * (count - 1) as f64;
        require(last <= MAX_TIME, "period", "times `count` is beyond the limit of 100 days")?;
        let (mut random, mut indices) = (context.random.clone(), 0..);
        let bursts = (0..count).map(move |number| {
            let dst = receiver.unwrap_or_else(|| HostId::new(random.random_range(0..hosts)));
            if receiver.is_none() && width < pool.len() {
                pool.shuffle(&mut random);
            }
            let senders = pool.iter().filter(|&&src| src != dst).take(width);
            let burst_start = start + Time::from_picos(period.picos() * number);
            let transfers = senders.zip(&mut indices).map(|(&src, index)| {
                Transfer::new(index, src, dst, size, burst_start + jitter * random.random::<f64>())
            });
            Coflow::new(number, transfers)
        });
        // A lone sender may have been drawn as the receiver.
        let bursts = bursts.filter(|burst| !burst.transfers.is_empty());
        let mut extent = Extent { hosts: receiver.map_or(count.min(hosts as u64), |_| 1), ..Extent::default() };
        bursts.clone().for_each(|burst| extent.add_coflow(&burst));
        Ok(in_order(extent, bursts))
    }
}

impl Settings {
    /// `None` if it is random.
    fn receiver(&self, topology: &Topology) -> Result<Option<HostId>> {
        let Some(name) = &self.receiver else { return Ok(Some(HostId::new(0))) };
        match topology.find_host(name) {
            Err(_) if &**name == "random" => Ok(None),
            found => found.map(Some).map_err(|error| error.at_key("receiver")),
        }
    }

    /// The hosts that may send, and how many of them do at most.
    fn senders(&self, receiver: Option<HostId>, topology: &Topology) -> Result<(Vec<HostId>, usize)> {
        let mut pool = match &self.senders {
            Some(Senders::Named(selector)) => selector.hosts(topology).map_err(|error| error.at_key("senders"))?,
            _ => topology.hosts().collect(),
        };
        pool.retain(|&host| Some(host) != receiver);
        let others = topology.host_count() - 1;
        let width = if let Some(Senders::Count(count)) = self.senders { count } else { pool.len().min(others) };
        let message = format_args!("is {width}, but the topology has {others} hosts besides the receiver");
        require(width <= others, "senders", message)?;
        require(width >= 1, "senders", "must be at least one host other than the receiver")?;
        Ok((pool, width))
    }

    /// How many there are, and their period.
    fn bursts(&self, duration: Option<Time>) -> Result<(u64, Time)> {
        require(self.count != Some(0), "count", "must be at least 1")?;
        let Some(period) = self.period else {
            return require(self.count.is_none_or(|count| count == 1), "count", "needs a `period`")
                .map(|()| (1, Time::ZERO));
        };
        require(period > Time::ZERO, "period", "must be above zero")?;
        require(self.jitter <= period, "jitter", "must be at most the `period`")?;
        let in_time = duration.map(|end| (end - self.start).picos().div_ceil(period.picos()).max(1));
        let endless = || {
            Error::input("this workload would never end").with_help("give it a `count`, or the scenario a `duration`")
        };
        Ok((self.count.or(in_time).ok_or_else(endless)?, period))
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
    fn bursts_keep_their_period_and_a_random_receiver_never_sends() {
        let keys = "receiver = 'random'\nsenders = 5\nsize = '1kB'\nstart = '1s'\nperiod = '2s'";
        let bursts = open::<Settings>(&format!("{keys}\ncount = 200")).unwrap().coflows();
        for (number, burst) in (0..).zip(&bursts) {
            assert_eq!((burst.arrival(), burst.transfers.len()), (Time::from_secs(1 + 2 * number), 5));
            assert!(burst.transfers.iter().all(|flow| flow.dst == burst.transfers[0].dst && flow.src != flow.dst));
        }
        let ends = bursts.iter().flat_map(|burst| &burst.transfers).map(|flow| (flow.src, flow.dst));
        assert!(bursts.len() == 200 && ends.collect::<std::collections::BTreeSet<_>>().len() > 200);
        assert!(refusal(open::<Settings>(keys)).contains("would never end"));
        assert!(refusal(open::<Settings>("size = '1kB'\ncount = 2")).contains("needs a `period`"));
    }

    #[test]
    fn jitter_spreads_the_starts_within_its_bound() {
        let rows = open::<Settings>("size = '1kB'\nstart = '1s'\njitter = '1ms'").unwrap().rows();
        assert!(rows.len() == 15 && rows.iter().all(|row| (1.0..=1.001).contains(&row.4)));
        assert!(rows.windows(2).all(|pair| pair[0].4 != pair[1].4));
    }
}

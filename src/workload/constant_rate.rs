//! The `constant-rate` workload: cross traffic that does not back off.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::{Arrivals, Coflow, Context, Extent, Payload, Source, Transfer};
use crate::model::settings::require;
use crate::model::{Bytes, HostId, Rate, Result, Time};
use crate::topology::{Selector, Topology};

/// Streams of UDP datagrams.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ConstantRate")]
pub struct Settings {
    /// These hosts send. Give one, or as many as `dst` has, which are then paired in order.
    #[serde(alias = "from")]
    src: Selector,
    /// These hosts receive. Give one, or as many as `src` has.
    #[serde(alias = "to")]
    dst: Selector,
    /// Each stream has this payload rate, up to what its sender's link carries.
    rate: Rate,
    /// The streams start at this time.
    #[serde(default)]
    start: Time,
    /// The streams last this long. If left out, they last as long as the other traffic.
    duration: Option<Time>,
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        require(self.rate.bits_per_sec() >= 1.0, "rate", "must be at least 1bit/s")?;
        require(self.duration != Some(Time::ZERO), "duration", "must be above zero")?;
        let (start, stop) = (self.start, self.duration.map(|duration| self.start + duration));
        let span = stop.or(context.duration).unwrap_or_default() - start;
        let (mut streams, mut extent, mut slowed) = (Vec::new(), Extent::default(), false);
        for ((src, dst), index) in self.pairs(context.topology)?.into_iter().zip(0..) {
            let capacity = context.capacity(&[src]);
            let rate = if Rate::ZERO < capacity && capacity < self.rate { capacity } else { self.rate };
            slowed |= rate != self.rate;
            extent.add(1, rate.bytes_in(span).as_f64(), start);
            streams.push(Transfer {
                payload: Payload::Datagrams { rate, stop },
                ..Transfer::new(index, src, dst, Bytes::ZERO, start)
            });
        }
        if slowed {
            let rate = self.rate;
            context
                .notes
                .push(format!("a stream of {rate} is more than its sender's link carries, and fills it instead"));
        }
        Ok(in_order(extent, streams.into_iter().map(Coflow::single)))
    }
}

impl Settings {
    fn pairs(&self, topology: &Topology) -> Result<Vec<(HostId, HostId)>> {
        let src = self.src.hosts(topology).map_err(|error| error.at_key("src"))?;
        let dst = self.dst.hosts(topology).map_err(|error| error.at_key("dst"))?;
        let (senders, receivers) = (src.len(), dst.len());
        let message = format_args!("selects {receivers} hosts; select one, or {senders} as `src` does");
        require(senders == receivers || senders.min(receivers) == 1, "dst", message)?;
        let pairs = src.into_iter().cycle().zip(dst.into_iter().cycle());
        let pairs: Vec<_> = pairs.take(senders.max(receivers)).collect();
        require(pairs.iter().all(|(src, dst)| src != dst), "dst", "pairs a host with itself")?;
        Ok(pairs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::{open, refusal};

    #[test]
    fn pairs_hosts_in_order_and_stops_after_its_duration() {
        let keys = "src = 'rack0'\ndst = 'rack1'\nrate = '8Mbit/s'\nstart = '1s'\nduration = '2s'";
        let streams = open::<Settings>(keys).unwrap().transfers();
        let payload = Payload::Datagrams { rate: Rate::from_bytes_per_sec(1e6), stop: Some(Time::from_secs(3)) };
        assert!(
            streams.len() == 4 && streams.iter().all(|s| s.dst.index() == s.src.index() + 4 && s.payload == payload)
        );
        assert!(refusal(open::<Settings>(&keys.replace("rack1", "h8..h9"))).contains("select one, or 4"));
        assert!(refusal(open::<Settings>(&keys.replace("rack1", "h2"))).contains("with itself"));
    }

    #[test]
    fn a_stream_is_no_faster_than_its_senders_link() {
        let opened = open::<Settings>("src = 'h0'\ndst = 'h1'\nrate = '9Tbit/s'").unwrap();
        assert_eq!(opened.notes.len(), 1);
        let rate = Rate::from_bits_per_sec(1e9) * (1448.0 / 1514.0);
        assert_eq!(opened.transfers()[0].payload, Payload::Datagrams { rate, stop: None });
    }
}

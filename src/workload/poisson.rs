//! The `poisson` workload: flows between random hosts at a given load.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::distribution::{Distribution, Sampler, whole_bytes};
use super::pattern::{Named, Pairs, Pattern};
use super::process::{Arrival, Pace};
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::{Bytes, Error, Result, Time};
use crate::topology::Selector;

/// Flows that arrive at random, each between two random hosts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Poisson")]
pub struct Settings {
    /// These hosts take part, and there must be at least two.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// The flows fill this share of the hosts' links on average, headers included. A value above 1, up to 10, is
    /// overload.
    load: f64,
    /// A flow has this size, which may be a distribution.
    size: Option<Distribution<Bytes>>,
    /// This names a file with a distribution of sizes, in place of `size`.
    path: Option<PathBuf>,
    /// A size in that file counts this much. The default is 1B; pFabric's files count packets of 1460B.
    size_unit: Option<Bytes>,
    /// This chooses who sends to whom, and is `uniform` if left out. It may also be a square matrix of weights, with a
    /// row for each sending host or each sending rack.
    pattern: Option<Pattern>,
    /// This names a table with the columns `src`, `dst` and `weight`, in place of `pattern`. Its cells may be
    /// selectors.
    pattern_path: Option<PathBuf>,
    /// If set, the gaps between arrivals are lognormal, and this is the standard deviation of their logarithm, up to 4.
    /// 1 is mild and 2 is bursty.
    burstiness: Option<f64>,
    /// At most this many flows arrive.
    count: Option<u64>,
    /// Flows arrive for this long. With no `count` either, they arrive until the scenario's `duration`.
    duration: Option<Time>,
    /// The arrivals begin at this time.
    #[serde(default)]
    start: Time,
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        let Self { load, start, count, duration, burstiness, .. } = *self;
        let hosts = context.peers(&self.hosts)?;
        let sizes = Sampler::of_sizes(self.size.as_ref(), self.path.as_deref(), self.size_unit, context.notes)?;
        let sizes = sizes.ok_or_else(|| Error::input("the key `size` or `path` is missing"))?;
        let pairs = match (&self.pattern, &self.pattern_path) {
            (Some(_), Some(_)) => {
                Err(Error::input("give either `pattern` or `pattern_path`, not both").at_key("pattern"))
            }
            (None, Some(path)) => Pairs::read(path, context).map_err(|error| error.at_key("pattern_path")),
            (pattern, None) => {
                let pattern = pattern.as_ref().unwrap_or(&Pattern::Named(Named::Uniform));
                Pairs::new(pattern, &hosts, context.topology).map_err(|error| error.at_key("pattern"))
            }
        }?;
        let mean_size = sizes.mean();
        let mean = Arrival::new(mean_size, 1.0, context.transport, |random| vec![whole_bytes(sizes.draw(random))]);
        let times = Pace { load, start, count, duration, burstiness }.process(&hosts, mean, context)?;
        let mut extent = Extent { hosts: hosts.len() as u64, ..Extent::default() };
        times.clone().for_each(|time| extent.add(1, mean_size, time));
        let (mut for_sizes, mut for_hosts) = (context.fork(), context.fork());
        let flows = times.zip(0..).map(move |(start, index)| {
            let [src, dst] = pairs.draw(&mut for_hosts);
            Transfer::new(index, src, dst, whole_bytes(sizes.draw(&mut for_sizes)), start)
        });
        Ok(in_order(extent, flows.map(Coflow::single)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::{open, open_file, refusal, with_file};

    #[test]
    fn offers_the_load_with_exponential_gaps() {
        let keys = "load = 0.4\nhosts = 'rack0..rack1'\nstart = '1s'\nduration = '2s'";
        let rows = open_file::<Settings>("d.txt", "0 0\n10000 90\n200000 100\n", keys).unwrap().rows();
        let load = rows.iter().map(|row| row.3).sum::<f64>() * (1514.0 / 1448.0) / (8.0 * 125e6 * 2.0);
        assert!((load - 0.4).abs() < 0.015, "{load}");
        assert!(rows.iter().all(|row| row.1 != row.2 && row.1.max(row.2) < 8 && (1.0..3.0).contains(&row.4)));
        let long_gaps = rows.windows(2).filter(|pair| pair[1].4 - pair[0].4 > 2.0 / rows.len() as f64).count();
        assert!((long_gaps as f64 / rows.len() as f64 - (-1f64).exp()).abs() < 0.01);
    }

    #[test]
    fn the_load_counts_a_whole_header_for_every_segment() {
        for size in ["'200B'", "'1449B'", "'2896B'", "{ kind = 'exponential', mean = '500B' }"] {
            let rows = open::<Settings>(&format!("load = 0.5\ncount = 50000\nsize = {size}")).unwrap().rows();
            let on_the_wire: f64 = rows.iter().map(|row| row.3 + 66.0 * (row.3 / 1448.0).ceil()).sum();
            let load = on_the_wire / (16.0 * 125e6 * rows[49_999].4);
            assert!((load - 0.5).abs() < 0.007, "{size}: {load}");
        }
    }

    #[test]
    fn another_load_moves_the_same_flows_in_time() {
        let rows = |load| {
            let keys = format!("load = {load}\ncount = 50\nsize = {{ kind = 'exponential', mean = '1MB' }}");
            open::<Settings>(&keys).unwrap().rows()
        };
        let (light, heavy) = (rows(0.3), rows(0.6));
        assert_eq!((light.len(), heavy.len()), (50, 50));
        assert!(
            light.iter().zip(&heavy).all(|(a, b)| (a.1, a.2, a.3) == (b.1, b.2, b.3) && (a.4 - 2.0 * b.4).abs() < 1e-9)
        );
    }

    const PLAIN: &str = "load = 0.5\ncount = 20000\nsize = '1kB'";

    /// The share of flows from each rack to each.
    fn between_racks(keys: &str) -> [[f64; 4]; 4] {
        let mut shares = [[0.0; 4]; 4];
        for (_, src, dst, ..) in open::<Settings>(&format!("{PLAIN}\n{keys}")).unwrap().rows() {
            assert_ne!(src, dst);
            shares[src / 4][dst / 4] += 1.0 / 20_000.0;
        }
        shares.map(|row| row.map(|share: f64| (share * 12.0).round()))
    }

    #[test]
    fn a_pattern_weighs_the_pairs() {
        let crossing: [[f64; 4]; 4] = std::array::from_fn(|from| std::array::from_fn(|to| f64::from(from != to)));
        assert_eq!(between_racks("pattern = 'cross-rack'"), crossing);
        let skewed = [[3.0, 0.0, 0.0, 0.0], [0.0; 4], [0.0, 9.0, 0.0, 0.0], [0.0; 4]];
        assert_eq!(between_racks(&format!("pattern = {skewed:?}")), skewed);
        assert_eq!(
            between_racks("hosts = 'h0,h1,h4,h8'\npattern = [[7,1,0,0], [0,0,0,0], [0,0,0,0], [0,0,3,0]]"),
            skewed
        );
        let from_file = |keys: &str| between_racks(&format!("pattern_{keys}"));
        assert_eq!(with_file("p.csv", "src,dst,weight\nrack0,rack0,1\nh9,5,3\n", "", from_file), skewed);
    }

    #[test]
    fn bursts_keep_the_load_and_spread_the_gaps() {
        let gaps = |keys: &str| {
            let rows = open::<Settings>(&format!("{PLAIN}\n{keys}")).unwrap().rows();
            let mean = rows[19_999].4 / 2e4;
            (mean, rows.windows(2).filter(|pair| pair[1].4 - pair[0].4 < mean / 10.0).count() as f64 / 2e4)
        };
        let (smooth, bursty) = (gaps(""), gaps("burstiness = 2"));
        assert!((bursty.0 / smooth.0 - 1.0).abs() < 0.15 && smooth.1 < 0.11 && bursty.1 > 0.4, "{smooth:?} {bursty:?}");
    }

    #[test]
    fn refuses_what_would_not_end_or_fit() {
        for (keys, message) in [
            ("load = 0.5", "would never end"),
            ("load = 50\ncount = 1", "such as 0.5"),
            ("load = 0.5\nduration = '1000h'", "flows; the limit is"),
            ("load = 0.5\ncount = 1000000000000", "flows; the limit is"),
            ("load = 1\ncount = 1\npattern = [[0, 1], [1, 0]]", "one for each of the 16 hosts or of their 4 racks"),
            ("load = 1\ncount = 1\nhosts = 'h0,h1'\npattern = [[1, 0], [0, 1]]", "no two different hosts"),
            ("load = 1\ncount = 1\nhosts = 'h0,h1'\npattern = [[1, -1], [0, 1]]", "pattern.0.1: must be a number"),
            ("load = 1\ncount = 1\nhosts = 'rack1'\npattern = 'cross-rack'", "at least two racks"),
            ("load = 1e-300\ncount = 1", "100 days"),
        ] {
            assert!(refusal(open::<Settings>(&format!("size = '1kB'\n{keys}"))).contains(message), "{keys}");
        }
    }
}

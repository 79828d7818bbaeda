//! The `coflows` workload: random shuffles at a given load.

use std::path::PathBuf;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrivals::in_order;
use super::distribution::{Distribution, Sampler, whole_bytes};
use super::process::{Arrival, Pace};
use super::source::{MAX_WIDTH, check_flows};
use super::{Arrivals, Coflow, Context, Extent, Source, Transfer};
use crate::model::random::Stream;
use crate::model::settings::require;
use crate::model::{Bytes, HostId, Result, Time};
use crate::topology::Selector;

const DEFAULT_SIZES: Sampler = Sampler::LogUniform { min: 1e6, max: 1e9 };

/// Coflows that arrive at random, each from some hosts to some others.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Coflows")]
pub struct Settings {
    /// These hosts take part.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// The coflows fill this share of the hosts' links on average.
    load: f64,
    /// A coflow has this many flows. The default is log-uniform from 1 to one less than the number of hosts.
    width: Option<Distribution<f64>>,
    /// A whole coflow has this many bytes. The default is log-uniform from 1 MB to 1 GB.
    size: Option<Distribution<Bytes>>,
    /// This names a file with a distribution of sizes, in place of `size`.
    path: Option<PathBuf>,
    /// A size in that file counts this much. The default is 1B; pFabric's files count packets of 1460B.
    size_unit: Option<Bytes>,
    /// The sizes of a coflow's flows are lognormal with this coefficient of variation. For w flows it cannot pass √(w −
    /// 1).
    #[serde(default = "no_skew")]
    skew: Distribution<f64>,
    /// A coflow has this weight.
    #[serde(default = "equal_weights")]
    weight: Distribution<f64>,
    /// At most this many coflows arrive.
    count: Option<u64>,
    /// Coflows arrive for this long. With no `count` either, they arrive until the scenario's `duration`.
    duration: Option<Time>,
    /// The arrivals begin at this time.
    #[serde(default)]
    start: Time,
}

fn no_skew() -> Distribution<f64> {
    Distribution::Fixed(0.0)
}

fn equal_weights() -> Distribution<f64> {
    Distribution::Fixed(1.0)
}

/// One property of successive coflows, on a stream of its own.
#[derive(Clone)]
struct Draws(Sampler, Stream);

impl Draws {
    fn next(&mut self) -> f64 {
        self.0.draw(&mut self.1)
    }
}

struct Generator {
    hosts: Vec<HostId>,
    sizes: Draws,
    skews: Draws,
    weights: Draws,
    for_hosts: Stream,
    for_shares: Stream,
    flows: u64,
}

impl Source for Settings {
    fn open(&self, context: &mut Context) -> Result<Box<dyn Arrivals>> {
        let Self { load, start, count, duration, .. } = *self;
        let hosts = context.peers(&self.hosts)?;
        let (widths, widest) = self.widths(hosts.len())?;
        let sizes = Sampler::of_sizes(self.size.as_ref(), self.path.as_deref(), self.size_unit, context.notes)?
            .unwrap_or(DEFAULT_SIZES);
        let (skews, weights) = (sampler(&self.skew, 0.0, "skew")?, sampler(&self.weight, f64::MIN_POSITIVE, "weight")?);
        let mean_size = sizes.mean();
        let mean = Arrival::new(mean_size, widths.mean(), context.transport, |random| {
            let width = (widths.draw(random).round() as u64).clamp(1, widest);
            let (size, skew) = (sizes.draw(random), skews.draw(random));
            shares(width as usize, skew, random).into_iter().map(|share| whole_bytes(size * share)).collect()
        });
        let times = Pace { load, start, count, duration, burstiness: None }.process(&hosts, mean, context)?;
        let [mut widths, sizes, skews, weights] = [widths, sizes, skews, weights].map(|of| Draws(of, context.fork()));
        let outlines = times.map(move |time| (time, (widths.next().round() as u64).max(1)));

        let (mut extent, mut narrowed) = (Extent { hosts: hosts.len() as u64, ..Extent::default() }, 0);
        for (time, width) in outlines.clone() {
            extent.add(width.min(widest), mean_size, time);
            narrowed += u64::from(width > widest);
        }
        check_flows(extent.flows as f64)?;
        if narrowed > 0 {
            context
                .notes
                .push(format!("{narrowed} coflows are narrowed to {widest} flows, the most that fit the hosts"));
        }
        let (for_hosts, for_shares) = (context.fork(), context.fork());
        let mut generator = Generator { hosts, sizes, skews, weights, for_hosts, for_shares, flows: 0 };
        let coflows = outlines.zip(0..).map(move |((time, width), id)| generator.coflow(id, time, width.min(widest)));
        Ok(in_order(extent, coflows))
    }
}

impl Settings {
    /// The distribution of widths, and the widest coflow whose senders and receivers are all different hosts.
    fn widths(&self, hosts: usize) -> Result<(Sampler, u64)> {
        let widest = ((hosts as u64).pow(2) / 4).min(MAX_WIDTH);
        let widths = match &self.width {
            Some(width) => sampler(width, 1.0, "width")?,
            None => Sampler::LogUniform { min: 1.0, max: (hosts - 1) as f64 },
        };
        let message = format_args!("is too large: a coflow on {hosts} hosts has at most {widest} flows");
        require(widths.mean() <= widest as f64, "width", message)?;
        Ok((widths, widest))
    }
}

fn sampler(setting: &Distribution<f64>, least: f64, key: &str) -> Result<Sampler> {
    setting.sampler(std::convert::identity, least).map_err(|error| error.at_key(key))
}

impl Generator {
    fn coflow(&mut self, id: u64, start: Time, width: u64) -> Coflow {
        let (width, size) = (width as usize, self.sizes.next());
        let sender_count = self.sender_count(width);
        let (ends, _) = self.hosts.partial_shuffle(&mut self.for_hosts, sender_count + width.div_ceil(sender_count));
        let (senders, receivers) = ends.split_at(sender_count);
        let pairs = receivers.iter().flat_map(|&dst| senders.iter().map(move |&src| (src, dst)));
        let shares = shares(width, self.skews.next(), &mut self.for_shares);
        let transfers = pairs
            .zip(shares)
            .zip(self.flows..)
            .map(|(((src, dst), share), index)| Transfer::new(index, src, dst, whole_bytes(size * share), start));
        self.flows += width as u64;
        Coflow { weight: self.weights.next().clamp(f64::MIN_POSITIVE, f64::MAX), ..Coflow::new(id, transfers) }
    }

    /// Anything from a broadcast to an incast: log-uniform among the counts that leave enough hosts to receive.
    fn sender_count(&mut self, width: usize) -> usize {
        let hosts = self.hosts.len();
        let fewest = (hosts - (hosts * hosts - 4 * width).isqrt()).div_ceil(2).max(1);
        let most = width.min(hosts - fewest).max(fewest);
        let drawn = Sampler::LogUniform { min: fewest as f64, max: most as f64 }.draw(&mut self.for_hosts);
        (drawn.round() as usize).clamp(fewest, most)
    }
}

/// Lognormal shares that sum to 1, spread until their coefficient of variation is `skew` or as near as `width` allows.
fn shares(width: usize, skew: f64, random: &mut Stream) -> Vec<f64> {
    const BISECTIONS: usize = 30;
    if skew == 0.0 {
        return vec![1.0 / width as f64; width];
    }
    let normals: Vec<f64> = (0..width).map(|_| random.sample(StandardNormal)).collect();
    let largest = normals.iter().copied().fold(f64::MIN, f64::max);
    let spread = |sigma: f64| normals.iter().map(move |normal| (sigma * (normal - largest)).exp());
    let (mut low, mut high) = (0.0_f64, 1000.0);
    for _ in 0..BISECTIONS {
        let sigma = low.midpoint(high);
        let (sum, squares) = spread(sigma).fold((0.0, 0.0), |(sum, squares), x| (sum + x, squares + x * x));
        if width as f64 * squares / (sum * sum) - 1.0 < skew * skew { low = sigma } else { high = sigma }
    }
    let sum: f64 = spread(high).sum();
    spread(high).map(|amount| amount / sum).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::workload::testing::{open, refusal};

    #[test]
    fn a_coflow_has_the_width_size_skew_and_weight_that_were_asked_for() {
        let keys = "load = 0.5\ncount = 50\nwidth = 23\nsize = '10MB'\nskew = 1.5\nweight = 2";
        for coflow in open::<Settings>(keys).unwrap().coflows() {
            let sizes: Vec<f64> = coflow.transfers.iter().map(Transfer::bytes).collect();
            let mean = sizes.iter().sum::<f64>() / 23.0;
            let skew = (sizes.iter().map(|size| (size - mean).powi(2)).sum::<f64>() / 23.0).sqrt() / mean;
            assert!(sizes.len() == 23 && (mean * 23.0 - 1e7).abs() < 23.0 && coflow.weight == 2.0);
            assert!((skew - 1.5).abs() < 1e-3, "{skew}");
        }
    }

    #[test]
    fn every_width_fits_on_distinct_senders_and_receivers() {
        for hosts in 2..=9 {
            let (last, widest) = (hosts - 1, hosts * hosts / 4);
            let width = format!("width = {{ kind = 'uniform', min = 1, max = {widest} }}");
            let keys = format!("hosts = 'h0..h{last}'\nload = 0.5\ncount = 500\n{width}");
            for Coflow { transfers, .. } in open::<Settings>(&keys).unwrap().coflows() {
                let pairs: BTreeSet<_> = transfers.iter().map(|transfer| (transfer.src, transfer.dst)).collect();
                assert_eq!(pairs.len(), transfers.len());
                assert!(pairs.iter().all(|(src, _)| pairs.iter().all(|(_, dst)| src != dst)));
            }
        }
    }

    #[test]
    fn offers_the_load() {
        let rows = open::<Settings>("load = 0.7\nduration = '1000s'").unwrap().rows();
        let load = rows.iter().map(|row| row.3).sum::<f64>() * (1514.0 / 1448.0) / (16.0 * 125e6 * 1000.0);
        assert!((load - 0.7).abs() < 0.04, "{load}");
    }

    #[test]
    fn says_when_the_hosts_are_too_few_for_the_width() {
        assert!(refusal(open::<Settings>("load = 0.5\ncount = 9\nwidth = 65")).contains("at most 64 flows"));
        let opened = open::<Settings>("load = 0.5\ncount = 99\nwidth = { kind = 'exponential', mean = 50 }").unwrap();
        assert!(opened.notes[0].contains("narrowed to 64 flows"));
        assert!(opened.coflows().iter().all(|coflow| coflow.transfers.len() <= 64));
    }
}

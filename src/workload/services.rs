//! The `services` workload: a cluster's traffic as calls, each a request and its response.

use std::path::PathBuf;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand_distr::Exp1;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Context;
use super::cluster::{self, Balancing, Cluster, ClusterFile, Surroundings};
use super::distribution::{Distribution, Sampler, whole_bytes};
use super::drift::{self, Drift};
use super::source::check_flows;
use crate::model::limits::MAX_TIME;
use crate::model::random::Stream;
use crate::model::settings::require;
use crate::model::{Bytes, Error, Rate, Result, Time};

/// Services in containers that call each other at random times.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Services")]
pub struct Settings {
    /// This names a cluster file, as for `rackem place`.
    path: Option<PathBuf>,
    /// This describes the cluster, in place of `path`.
    cluster: Option<Box<cluster::Settings>>,
    /// The placer `given` uses the placement in this file, in place of the cluster's current one.
    placement_path: Option<PathBuf>,
    /// This chooses how the calls between two services spread over their replicas.
    #[serde(default)]
    traffic: Balancing,
    /// The cluster's traffic is scaled to this sum. A JSON cluster needs it.
    total_rate: Option<Rate>,
    drift: Option<drift::Settings>,
    /// A request has this size, which may be a distribution.
    #[serde(default = "default_request")]
    request_size: Distribution<Bytes>,
    /// A response has this size, which may be a distribution. `0B` means that there is no response.
    #[serde(default = "default_response")]
    response_size: Distribution<Bytes>,
    /// Calls arrive for this long. If left out, they arrive until the scenario's `duration`.
    duration: Option<Time>,
    /// The calls begin at this time.
    #[serde(default)]
    pub start: Time,
}

fn default_request() -> Distribution<Bytes> {
    Distribution::Fixed(Bytes::new(100_000))
}

fn default_response() -> Distribution<Bytes> {
    Distribution::Fixed(Bytes::new(1_000))
}

impl Settings {
    /// The cluster, on the hosts of the scenario's topology.
    pub fn cluster(&self, seed: u64, context: &mut Context) -> Result<Cluster> {
        require(self.total_rate != Some(Rate::ZERO), "total_rate", "must be above zero")?;
        let surroundings = Surroundings { seed, topology: Some(context.topology), total_rate: self.total_rate };
        let mut cluster = match (&self.path, &self.cluster) {
            (Some(path), None) => {
                let file = ClusterFile::read(path, &[]).map_err(|error| error.at_key("path"))?;
                if file.has_own_setup() {
                    context.notes.push("the scenario's topology and policies are used, not the cluster file's".into());
                }
                file.build(surroundings)?
            }
            (None, Some(settings)) => settings.build(surroundings).map_err(|error| error.at_key("cluster"))?,
            (Some(_), Some(_)) => return Err(Error::input("give either `cluster` or `path`, not both").at_key("path")),
            (None, None) => return Err(Error::input("the key `path` or `cluster` is missing")),
        };
        if !cluster.has_units {
            return Err(Error::input("the key `total_rate` is missing")
                .with_help("this cluster's traffic has no unit; say what it adds up to, such as \"10Gbit/s\""));
        }
        if let Some(path) = &self.placement_path {
            cluster.read_current(path).map_err(|error| error.at_key("placement_path"))?;
        }
        cluster.balancing = self.traffic;
        context.notes.append(&mut cluster.notes);
        Ok(cluster)
    }

    /// The requests and responses of each pair together carry its traffic.
    pub fn calls(&self, cluster: &Cluster, context: &mut Context) -> Result<Calls> {
        let requests = self.request_size.sampler(Bytes::as_f64, 1.0).map_err(|error| error.at_key("request_size"))?;
        let responses =
            self.response_size.sampler(Bytes::as_f64, 0.0).map_err(|error| error.at_key("response_size"))?;
        let pairs = WeightedIndex::new(cluster.pairs.iter().map(|pair| pair.traffic))
            .map_err(|_| Error::input("the cluster has no traffic to send"))?;
        let end = self.duration.map(|duration| self.start + duration).or(context.duration);
        let end = end.ok_or_else(|| Error::input("this workload would never end").with_help("give it a `duration`"))?;
        let key = if self.duration.is_some() { "duration" } else { "start" };
        require(end > self.start, key, "leaves no time for calls")?;
        require(end <= MAX_TIME, key, "ends beyond the limit of 100 days")?;
        let rate = Rate::from_bits_per_sec(cluster.total_traffic() * 1e6);
        let mean_gap = (requests.mean() + responses.mean()) / rate.bytes_per_sec();
        let span = (end - self.start).secs();
        check_flows(2.0 * span / mean_gap)?;
        let (bytes, elapsed) = (rate.bytes_per_sec() * span, self.start.secs());
        let (for_times, for_sizes) = (context.fork(), context.fork());
        let rates = cluster.pairs.iter().map(|pair| pair.traffic);
        let drift = self.drift.map(|settings| Drift::new(settings, rates, self.start, context.fork())).transpose();
        let drift = drift.map_err(|error| error.at_key("drift"))?;
        Ok(Calls { pairs, drift, requests, responses, mean_gap, elapsed, end, bytes, for_times, for_sizes })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub arrival: Time,
    pub pair: usize,
    pub request: Bytes,
    pub response: Option<Bytes>,
}

/// The calls of all pairs in order of arrival: one Poisson process, split by the pairs' traffic.
pub struct Calls {
    pairs: WeightedIndex<f64>,
    drift: Option<Drift>,
    requests: Sampler,
    responses: Sampler,
    mean_gap: f64,
    elapsed: f64,
    pub end: Time,
    /// How much they are expected to carry.
    pub bytes: f64,
    for_times: Stream,
    for_sizes: Stream,
}

impl Iterator for Calls {
    type Item = Call;

    fn next(&mut self) -> Option<Call> {
        self.elapsed += self.mean_gap * self.for_times.sample::<f64, _>(Exp1);
        let arrival = Some(Time::from_secs_f64(self.elapsed)).filter(|&arrival| arrival < self.end)?;
        if let Some(weights) = self.drift.as_mut().and_then(|drift| drift.advance(self.elapsed)) {
            self.pairs = WeightedIndex::new(weights).expect("a factor is finite and above zero");
        }
        let request = whole_bytes(self.requests.draw(&mut self.for_sizes));
        let response = Some(self.responses.draw(&mut self.for_sizes)).filter(|&size| size > 0.0).map(whole_bytes);
        Some(Call { arrival, pair: self.for_times.sample(&self.pairs), request, response })
    }
}

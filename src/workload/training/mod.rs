//! The `training` workload: iterations of a model that is spread over ranks.

mod graph;
mod groups;
mod model;
mod pipeline;
mod plan;
mod stragglers;

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::graph::Training;
use self::groups::Groups;
use self::model::Model;
use self::plan::{Costs, Degrees, Plan};
use self::stragglers::Stragglers;
use super::collective::{Algorithm, Method, Op};
use super::distribution::Distribution;
use super::graph::JobGraph;
use super::layout::{Seating, usual_local_rate};
use super::source::{check_flows, one};
use super::{Context, GraphSource, Layout};
use crate::model::limits::{self, MAX_TIME};
use crate::model::settings::require;
use crate::model::{Bytes, Error, RackId, Rate, Result, Time};
use crate::topology::Selector;

/// Of layers in a stage, and of buckets.
const MOST_PARTS: u32 = 10_000;
/// Of all ranks in all iterations.
const MOST_ACTIONS: u64 = 2_000_000_000;

/// A training job. Its ranks number the product of the four degrees.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Training")]
pub struct Settings {
    /// There are this many replicas of the model.
    #[serde(default = "one::<u32>")]
    data: u32,
    /// Each layer is split over this many ranks.
    #[serde(default = "one::<u32>")]
    tensor: u32,
    /// The pipeline has this many stages.
    #[serde(default = "one::<u32>")]
    pipeline: u32,
    /// A layer's experts are spread over this many ranks.
    #[serde(default = "one::<u32>")]
    expert: u32,
    /// An iteration has this many microbatches.
    #[serde(default = "one::<u32>")]
    microbatches: u32,
    /// The job runs this many iterations.
    #[serde(default = "one::<u32>")]
    iterations: u32,
    /// The forward pass of one microbatch on one stage takes this long. It is required unless `model.tflops` is given.
    forward: Option<Time>,
    /// The backward pass takes this long. The default is twice `forward`.
    backward: Option<Time>,
    /// One rank's gradients have this size.
    gradients: Option<Bytes>,
    /// One microbatch's activations have this size, at the edge of a layer.
    activations: Option<Bytes>,
    /// One stage has this many layers, or one if left out.
    layers: Option<u32>,
    /// This gives a transformer's shape. Those of the five keys above that are left out follow from it.
    model: Option<Model>,
    /// The gradients are reduced in this many parts, while the last backward pass goes on.
    #[serde(default = "one::<u32>")]
    buckets: u32,
    /// The gradients are reduced by this algorithm. The default is `ring`.
    algorithm: Option<Algorithm>,
    /// One transfer of gradients carries at most this much.
    chunk: Option<Bytes>,
    /// This many copies of the algorithm run side by side.
    #[serde(default = "one::<u16>")]
    channels: u16,
    /// A rank's computing times are multiplied by this, drawn for each rank in each iteration. A draw under 1 counts as
    /// 1.
    straggler: Option<Distribution<f64>>,
    /// The ranks may use these hosts, and take them in this order.
    #[serde(default = "Selector::all")]
    hosts: Selector,
    /// This many consecutive ranks share a host.
    #[serde(default = "one::<u32>")]
    ranks_per_host: u32,
    /// Two ranks on one host exchange data at this rate.
    #[serde(default = "usual_local_rate")]
    local_rate: Rate,
    /// The job is placed and begins at this time.
    #[serde(default)]
    start: Time,
}

impl GraphSource for Settings {
    type Graph = Training;

    fn open(&self, context: &mut Context) -> Result<(Training, Layout)> {
        let Self { data, tensor, pipeline, expert, microbatches, iterations, buckets, chunk, channels, .. } = *self;
        let layout = self.layout(context)?;
        require(microbatches >= 1, "microbatches", "must be at least 1")?;
        require(iterations >= 1, "iterations", "must be at least 1")?;
        require((1..=MOST_PARTS).contains(&buckets), "buckets", format_args!("must be from 1 to {MOST_PARTS}"))?;
        let reduction =
            Method { op: Op::AllReduce, algorithm: self.algorithm.unwrap_or(Algorithm::Ring), chunk, channels };
        reduction.check(&[RackId::default(); 2])?;
        let degrees = Degrees { tensor, expert, data, pipeline };
        let plan = Plan::new(degrees, self.costs(degrees)?, microbatches, buckets, reduction);
        let actions = plan.count(|_| true) * f64::from(iterations) * layout.ranks as f64;
        limits::check(actions, MOST_ACTIONS, "steps of computing and waiting")?;
        let racks = layout.racks(&layout.hosts, context.topology);
        Groups::check(&plan, &racks)?;
        let slowdowns = self.straggler.as_ref().map(|slowdown| slowdown.sampler(|factor| factor, 1.0)).transpose();
        let slowdowns = slowdowns.map_err(|error| error.at_key("straggler"))?;
        let stragglers = Stragglers { slowdowns, seed: context.random.random() };
        let graph = Training::new(plan, layout.clone(), &racks, stragglers, iterations);
        let extent = graph.extent();
        check_flows(extent.unnumbered_flows as f64)?;
        let ends_in_time = extent.last_arrival <= MAX_TIME || context.duration.is_some();
        require(ends_in_time, "iterations", "would compute for more than 100 days, the longest run")?;
        Ok((graph, layout))
    }
}

impl Settings {
    fn layout(&self, context: &Context) -> Result<Layout> {
        let Self { data, tensor, pipeline, expert, ranks_per_host, local_rate, start, .. } = *self;
        let degrees = [("expert", expert), ("pipeline", pipeline), ("tensor", tensor), ("data", data)];
        degrees.into_iter().try_for_each(|(key, degree)| require(degree >= 1, key, "must be at least 1"))?;
        let ranks = degrees.iter().map(|&(_, degree)| f64::from(degree)).product();
        let origin = format_args!("data {data} × tensor {tensor} × pipeline {pipeline} × expert {expert} makes");
        let largest = degrees.iter().max_by_key(|(_, degree)| degree).map_or("data", |(key, _)| key);
        Seating { hosts: &self.hosts, ranks_per_host, local_rate, start }.fit(ranks, origin, largest, context)
    }

    fn costs(&self, degrees: Degrees) -> Result<Costs> {
        if self.forward.is_none() && self.model.as_ref().is_none_or(|model| model.tflops.is_none()) {
            return Err(Error::input("the key `forward` is missing")
                .with_help("give the time of one microbatch on one stage, or a `model` with `tflops`"));
        }
        let derived = self.model.as_ref().map(|model| model.costs(degrees)).transpose();
        let plain = Costs { layers: 1, top_k: 1.0, ..Costs::default() };
        let mut costs = derived.map_err(|error| error.at_key("model"))?.unwrap_or(plain);
        costs.layers = self.layers.unwrap_or(costs.layers);
        let key = self.layers.map_or("model.layers", |_| "layers");
        require((1..=MOST_PARTS).contains(&costs.layers), key, format_args!("must be from 1 to {MOST_PARTS} a stage"))?;
        costs.forward = self.forward.unwrap_or(costs.forward);
        costs.backward = self.backward.unwrap_or(costs.forward * 2.0);
        costs.activations = self.activations.unwrap_or(costs.activations);
        if let Some(gradients) = self.gradients {
            (costs.gradients, costs.shared_gradients) = (gradients, Bytes::ZERO);
        }
        Ok(costs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::testing::{open_graph, refusal};

    /// The bytes of the coflows whose labels have `name` in their last part.
    fn bytes_of(keys: &str, name: &str) -> f64 {
        let coflows = open_graph::<Settings>(&format!("forward = '1ms'\n{keys}")).unwrap().coflows();
        let named = coflows.iter().filter(|coflow| coflow.label.rsplit('/').next().unwrap().contains(name));
        named.flat_map(|coflow| &coflow.transfers).map(|transfer| transfer.bytes()).sum()
    }

    #[test]
    fn each_kind_of_parallelism_sends_what_it_must() {
        let keys = "data = 2\ntensor = 2\npipeline = 2\nexpert = 2\nmicrobatches = 3\nlayers = 5\niterations = 2\n\
            buckets = 4\nactivations = '8kB'\ngradients = '1MB'";
        // Each of 16 ranks makes 6 passes twice, with two exchanges of each kind in each layer.
        assert_eq!(bytes_of(keys, "tensor"), 16.0 * 12.0 * 10.0 * 8e3);
        assert_eq!(bytes_of(keys, "expert"), 16.0 * 12.0 * 10.0 * 2e3);
        assert_eq!(bytes_of(keys, "pipeline"), 8.0 * 12.0 * 4e3);
        assert_eq!(bytes_of(keys, "gradients"), 16.0 * 2.0 * 1e6);
        assert_eq!(bytes_of(&format!("{keys}\nranks_per_host = 2"), "tensor"), 0.0);
    }

    #[test]
    fn a_model_gives_the_sizes() {
        let model = "model = { layers = 4, hidden = 100, sequence = 10, vocabulary = 1000 }";
        let parameters = 4.0 * 12.0 * 100.0 * 100.0 + 1000.0 * 100.0;
        let dense = format!("data = 2\ntensor = 2\npipeline = 2\n{model}");
        assert_eq!(bytes_of(&dense, "gradients"), 2.0 * 2.0 * parameters);
        assert_eq!(bytes_of(&dense, "pipeline"), 2.0 * 2.0 * 2.0 * 10.0 * 100.0);
        let sparse = format!("data = 2\nexpert = 2\n{model}");
        assert_eq!(bytes_of(&sparse, "gradients"), 4.0 * 2.0 * 4.0 * 8.0 * 100.0 * 100.0);
        assert_eq!(bytes_of(&sparse, "shared"), 4.0 * 1.5 * 2.0 * (4.0 * 4.0 * 100.0 * 100.0 + 1000.0 * 100.0));
    }

    #[test]
    fn refuses_what_cannot_run() {
        for (keys, message) in [
            (
                "data = 2\ntensor = 16",
                "tensor: data 2 × tensor 16 × pipeline 1 × expert 1 makes 32 ranks, which need 32",
            ),
            ("data = 4000000000\ntensor = 4000000000", "but the topology has 16"),
            ("pipeline = 0", "pipeline: must be at least 1"),
            ("straggler = { kind = 'uniform', min = 0, max = 0.2 }", "straggler.min: must be at least 1"),
            ("pipeline = 4\nmodel = { layers = 2, hidden = 8 }", "model.layers: must be at least one for each of 4"),
            ("iterations = 4000000000", "steps of computing and waiting; the limit is"),
            ("backward = '2000h'\niterations = 2", "iterations: would compute for more than 100 days"),
        ] {
            let error = refusal(open_graph::<Settings>(&format!("forward = '1ms'\n{keys}")));
            assert!(error.contains(message), "{error}");
        }
        assert!(refusal(open_graph::<Settings>("data = 2")).contains("`forward` is missing"));
    }
}

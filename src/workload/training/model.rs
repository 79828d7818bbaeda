//! What a transformer's shape implies for the sizes and times of a training job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plan::{Costs, Degrees};
use crate::model::limits::MAX_SIZE;
use crate::model::settings::{require, require_positive};
use crate::model::{Bytes, Error, Result, Time};
use crate::workload::source::one;

/// The model is a decoder-only transformer, which is cut evenly over the stages.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Transformer")]
pub struct Model {
    /// The model has this many layers in all.
    layers: u32,
    /// A layer is this wide.
    hidden: u32,
    /// One sequence has this many tokens.
    #[serde(default = "usual_sequence")]
    sequence: u32,
    /// One microbatch has this many sequences.
    #[serde(default = "one::<u32>")]
    batch: u32,
    /// A feed-forward block of two matrices has this inner width. The default is four times `hidden`.
    feed_forward: Option<u32>,
    /// The embedding has this many rows, which are spread over the stages.
    #[serde(default)]
    vocabulary: u32,
    /// Each layer has this many feed-forward blocks. The default is the degree `expert`.
    experts: Option<u32>,
    /// A token goes to this many experts, which multiplies the all-to-all traffic.
    #[serde(default = "one::<u32>")]
    top_k: u32,
    /// One activation or gradient has this size.
    #[serde(default = "usual_value_size")]
    value_size: Bytes,
    /// One rank sustains this many TFLOP a second. The times of the passes follow from it.
    pub tflops: Option<f64>,
}

fn usual_sequence() -> u32 {
    2048
}

fn usual_value_size() -> Bytes {
    Bytes::new(2)
}

impl Model {
    pub fn costs(&self, degrees: Degrees) -> Result<Costs> {
        let experts = self.experts.unwrap_or(degrees.expert);
        self.check(degrees, experts)?;
        let layers = self.layers.div_ceil(degrees.pipeline);
        let [hidden, sequence, batch, top_k, tensor] =
            [self.hidden, self.sequence, self.batch, self.top_k, degrees.tensor].map(f64::from);
        // The parameters of one rank: of attention and the embedding, and of one expert in each layer.
        let embedding = f64::from(self.vocabulary) * hidden / f64::from(degrees.pipeline);
        let shared = (f64::from(layers) * 4.0 * hidden * hidden + embedding) / tensor;
        let of_expert = f64::from(layers) * 2.0 * hidden * self.feed_forward.map_or(4.0 * hidden, f64::from) / tensor;
        // A token multiplies and adds once for each parameter that it meets, and twice for each token's channel.
        let attention = f64::from(layers) * 4.0 * sequence * hidden / tensor;
        let flop = batch * sequence * (2.0 * (shared + top_k * of_expert) + attention);
        let forward = self.tflops.map_or(Time::ZERO, |tflops| Time::from_secs_f64(flop / (tflops * 1e12)));
        let size = |values: f64| match values * self.value_size.as_f64() {
            bytes if bytes <= MAX_SIZE.as_f64() => Ok(Bytes::new(bytes.round() as u64)),
            bytes => Err(Error::input(format!("makes a buffer of {bytes:e} bytes; the limit is {MAX_SIZE:.1}"))),
        };
        Ok(Costs {
            layers,
            forward,
            backward: forward * 2.0,
            gradients: size(of_expert * f64::from(experts / degrees.expert))?,
            shared_gradients: size(shared)?,
            activations: size(batch * sequence * hidden)?,
            top_k,
        })
    }

    fn check(&self, degrees: Degrees, experts: u32) -> Result<()> {
        let counts =
            [("hidden", self.hidden), ("sequence", self.sequence), ("batch", self.batch), ("experts", experts)];
        counts.into_iter().try_for_each(|(key, count)| require(count >= 1, key, "must be at least 1"))?;
        let Degrees { pipeline, expert, .. } = degrees;
        require(self.layers >= pipeline, "layers", format_args!("must be at least one for each of {pipeline} stages"))?;
        let uneven = format_args!("must be a multiple of the degree `expert`, which is {expert}");
        require(experts.is_multiple_of(expert), "experts", uneven)?;
        require((1..=experts).contains(&self.top_k), "top_k", format_args!("must be from 1 to the {experts} experts"))?;
        require(self.value_size > Bytes::ZERO, "value_size", "must be at least 1B")?;
        self.tflops.map_or(Ok(()), |tflops| require_positive(tflops, "tflops"))
    }
}

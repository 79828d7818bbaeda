//! What a transformer's shape implies for the sizes and times of a training job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plan::{Costs, Degrees};
use crate::model::limits::MAX_SIZE;
use crate::model::settings::{require, require_positive};
use crate::model::{Bytes, Error, Result, Time};
use crate::workload::source::one;

/// A decoder-only transformer, cut evenly over the stages.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Transformer")]
pub struct Model {
    /// How many layers it has in all.
    layers: u32,
    /// The width of a layer.
    hidden: u32,
    /// The tokens of one sequence.
    #[serde(default = "usual_sequence")]
    sequence: u32,
    /// The sequences of one microbatch.
    #[serde(default = "one::<u32>")]
    batch: u32,
    /// The inner width of a feed-forward block of two matrices; four times `hidden` if left out.
    feed_forward: Option<u32>,
    /// The rows of the embedding.
    #[serde(default)]
    vocabulary: u32,
    /// The feed-forward blocks of each layer; if left out, as many as the degree `expert`.
    experts: Option<u32>,
    /// To how many of those a token goes.
    #[serde(default = "one::<u32>")]
    top_k: u32,
    /// The size of an activation or a gradient.
    #[serde(default = "usual_value_size")]
    value_size: Bytes,
    /// What one rank sustains, from which the times of the passes follow.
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

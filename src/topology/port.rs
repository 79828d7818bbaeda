//! What a link has at its sending end: a queue, and the rules by which that marks, drops and pauses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::Bytes;

/// How a port orders the packets of one priority class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Queue {
    /// Packets leave in order of arrival.
    #[default]
    Fifo,
    /// Flows take turns.
    Fair,
}

/// The queue in front of a link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// What may wait here. `None` is a host's own port, which holds senders back and drops nothing.
    pub buffer: Option<Bytes>,
    pub queue: Queue,
    /// Packets that arrive to find more than this waiting are marked.
    pub ecn_threshold: Option<Bytes>,
    pub red: Option<Red>,
    pub sharing: Option<Sharing>,
}

impl Port {
    /// Whether it has RED or a shared buffer, which only packet mode runs.
    pub fn is_managed(&self) -> bool {
        self.red.is_some() || self.sharing.is_some()
    }
}

/// Random early detection marks a packet as it leaves, by the length of the queue behind it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Red {
    /// Nothing is marked while the queue is at most this long.
    pub min: Bytes,
    /// Everything is marked while the queue is longer than this.
    pub max: Bytes,
    /// The chance of a mark rises evenly from zero at `min` to this at `max`.
    pub probability: f64,
}

impl Red {
    pub fn chance(self, queue: Bytes) -> f64 {
        match queue {
            _ if queue <= self.min => 0.0,
            _ if queue > self.max => 1.0,
            _ => self.probability * (queue - self.min).as_f64() / (self.max - self.min).as_f64(),
        }
    }
}

/// A port's part in the shared buffer of its switch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    pub size: Bytes,
    pub alpha: f32,
    /// Whether it pauses its neighbour, and so loses nothing that comes from there.
    pub pfc: bool,
}

//! What policies and fabrics both say about a flow.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{LinkId, Rate};

/// How the bytes are moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// Traffic is a fluid, and flows share the links
    Flow,
    /// Every packet is simulated, in virtual time
    #[default]
    Packet,
    /// The kernel's TCP runs between network namespaces, in real time
    Testbed,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Flow => "flow",
            Self::Packet => "packet",
            Self::Testbed => "testbed",
        })
    }
}

/// The links from a sender to its receiver. ACKs take the same cables back.
pub type Route = SmallVec<[LinkId; 6]>;

/// How fast a flow may send.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Limit {
    /// As fast as it can.
    #[default]
    Unlimited,
    /// At most this much payload. A fabric rounds a tiny cap up, never to a pause.
    Cap(Rate),
    /// Not at all.
    Paused,
}

impl Limit {
    /// Zero is a pause, and infinity no limit.
    #[inline]
    pub(crate) fn bytes_per_sec(self) -> f64 {
        match self {
            Self::Unlimited => f64::INFINITY,
            Self::Cap(rate) => rate.bytes_per_sec(),
            Self::Paused => 0.0,
        }
    }
}

/// A scheduler's decision for one flow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Treatment {
    /// The strict priority class; 0 is served first.
    pub class: u8,
    /// How fast the flow may send.
    pub limit: Limit,
}

impl Treatment {
    /// How many priority classes a port has.
    pub const CLASSES: usize = 8;
    /// The first class, with no limit.
    pub const UNLIMITED: Self = Self { class: 0, limit: Limit::Unlimited };
    /// Sends nothing.
    pub const PAUSED: Self = Self { class: 0, limit: Limit::Paused };

    /// At most `payload` a second; no rate at all is a pause.
    #[inline]
    pub fn capped(payload: Rate) -> Self {
        if payload > Rate::ZERO { Self { class: 0, limit: Limit::Cap(payload) } } else { Self::PAUSED }
    }

    /// The same limit in another class. The last class takes every rank beyond it.
    #[must_use]
    pub fn in_class(self, rank: usize) -> Self {
        Self { class: rank.min(Self::CLASSES - 1) as u8, ..self }
    }
}

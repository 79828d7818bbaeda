//! The keys of the workloads in which some hosts all send equal flows at once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Time};
use crate::topology::Selector;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Exchange {
    /// The hosts that take part.
    #[serde(default = "Selector::all")]
    pub hosts: Selector,
    /// The size of each flow.
    pub size: Bytes,
    /// When the flows start.
    #[serde(default)]
    pub start: Time,
}

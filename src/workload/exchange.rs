//! The keys of the workloads in which some hosts all send equal flows at once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Time};
use crate::topology::Selector;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Exchange {
    /// These hosts take part, and there must be at least two.
    #[serde(default = "Selector::all")]
    pub hosts: Selector,
    /// Each flow has this size.
    pub size: Bytes,
    /// The flows start at this time.
    #[serde(default)]
    pub start: Time,
}

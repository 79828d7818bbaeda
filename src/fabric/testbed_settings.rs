//! The `[testbed]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::Result;
use crate::model::settings::require;

/// These keys set how the testbed runs a scenario. The other modes ignore them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Testbed")]
pub struct TestbedSettings {
    /// This chooses what joins the hosts.
    pub network: NetworkKind,
    /// The run goes this many times slower than the scenario, from 1 to 100,000. `"auto"` picks the smallest factor at
    /// which this machine keeps up.
    pub dilation: Dilation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkKind {
    /// Routers are namespaces, and the kernel's shapers limit the rates.
    #[default]
    Kernel,
    /// Packets cross packet mode's switches, by the real clock.
    Emulated,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a factor such as 100, or \"auto\"")]
pub enum Dilation {
    Factor(f64),
    Auto(Auto),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Auto {
    Auto,
}

impl Default for Dilation {
    fn default() -> Self {
        Self::Factor(1.0)
    }
}

impl Dilation {
    pub const MOST: f64 = 100_000.0;

    /// 1 while it is still to be chosen.
    pub fn factor(self) -> f64 {
        match self {
            Self::Factor(factor) => factor,
            Self::Auto(_) => 1.0,
        }
    }
}

impl TestbedSettings {
    pub fn validate(&self) -> Result<()> {
        let (factor, most) = (self.dilation.factor(), Dilation::MOST);
        require((1.0..=most).contains(&factor), "dilation", format_args!("must be from 1 to {most}, not {factor}"))
    }
}

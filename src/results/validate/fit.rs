//! The settings with which a simulation is most like the measurements.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::errors::Comparison;
use crate::model::Mode;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    /// The mode that was fitted.
    pub mode: Mode,
    pub settings: BTreeMap<String, Fitted>,
    /// How many measured flows it was fitted to, and how many runs that took.
    pub fitted_flows: usize,
    pub runs: usize,
    /// The errors on the other measured flows.
    pub before: Comparison,
    pub after: Comparison,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    pub before: String,
    pub after: String,
    /// False if halving and doubling it changed nothing, so that the measurements cannot tell its value.
    pub matters: bool,
}

//! A scenario's flows, and what became of them in each mode.

use std::collections::BTreeMap;

use crate::engine::FlowRecord;
use crate::model::Time;
use crate::results::Summary;
use crate::scenario::Scenario;

/// The flows of a run in flow mode, in order of their ids, with the hosts that its policies chose.
pub struct Script {
    pub scenario: Scenario,
    pub flows: Vec<FlowRecord>,
    pub interval: Time,
}

/// One mode's playing of a script.
pub struct Take {
    pub summary: Summary,
    /// In seconds, for each flow of the script; `None` if it did not finish.
    pub times: Vec<Option<f64>>,
    /// For each link, by its two ends: the end of each interval in seconds, and the bits a second in it.
    pub throughput: BTreeMap<(String, String), Vec<(f64, f64)>>,
}

/// The runs of each mode.
pub fn by_mode(takes: &[Take]) -> impl Iterator<Item = &[Take]> {
    takes.chunk_by(|a, b| a.summary.mode == b.summary.mode)
}

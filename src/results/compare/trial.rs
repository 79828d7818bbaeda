//! What a comparison needs of one run.

use serde::{Deserialize, Serialize};

use crate::engine::CoflowRecord;
use crate::model::random;
use crate::results::Summary;
use crate::results::collector::Observer;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub summary: Summary,
    /// The finished coflows, in order of their keys.
    pub coflows: Vec<Finished>,
}

/// A key that is the same in every run, a completion time, and the time alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished(pub u64, pub f64, pub f64);

impl Observer for Vec<Finished> {
    fn coflow(&mut self, coflow: &CoflowRecord) {
        let key = random::derive(coflow.workload as u64, &coflow.label);
        self.extend(coflow.completion_time().map(|time| Finished(key, time.secs(), coflow.bound.secs())));
    }
}

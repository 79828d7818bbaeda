//! What a comparison needs of one run.

use serde::{Deserialize, Serialize};

use crate::engine::{CoflowRecord, Workload};
use crate::model::random;
use crate::results::Summary;
use crate::results::collector::Observer;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub summary: Summary,
    /// The finished coflows, in order of their keys.
    pub coflows: Vec<Finished>,
    /// The kinds of file that were kept, and their folder within the sweep's.
    #[serde(default)]
    pub kept: Vec<Kept>,
    #[serde(default)]
    pub folder: Option<String>,
}

/// The result files that a sweep can keep of each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kept {
    Flows,
    Coflows,
    Links,
    /// The samples of --trace
    Trace,
    /// Any other table, such as iterations.csv
    Others,
}

impl Kept {
    /// Of the table `name`.
    pub fn of(name: &str) -> Self {
        match name {
            "flows" => Self::Flows,
            "coflows" => Self::Coflows,
            "links" => Self::Links,
            _ if name.starts_with("trace-") => Self::Trace,
            _ => Self::Others,
        }
    }
}

/// A key that is the same in every run that has this very coflow, a completion time, and the time alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished(pub u64, pub f64, pub f64);

/// Gathers the coflows that another run may have too.
pub struct Pairing {
    /// By workload: a hash of all that decides its traffic.
    workloads: Vec<u64>,
    finished: Vec<Finished>,
}

impl Pairing {
    pub fn new(workloads: &[Workload]) -> Self {
        let hash = |workload: &Workload| random::derive(0, &format!("{} {:?}", workload.name, workload.kind));
        Self { workloads: workloads.iter().map(hash).collect(), finished: Vec::new() }
    }

    /// In order of their keys. Those that share one, as the calls between two services may, cannot be told apart.
    pub fn into_unique(mut self) -> Vec<Finished> {
        self.finished.sort_by_key(|coflow| coflow.0);
        self.finished.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() == 1).flatten().copied().collect()
    }
}

impl Observer for Pairing {
    fn coflow(&mut self, coflow: &CoflowRecord) {
        let key = random::derive(self.workloads[coflow.workload], &coflow.label);
        self.finished.extend(coflow.completion_time().map(|time| Finished(key, time.secs(), coflow.bound.secs())));
    }
}

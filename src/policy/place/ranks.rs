//! Placers of ranks choose a job's hosts once, when it starts.

use rustc_hash::FxHashSet;

use super::{Endpoint, Placer, Request, RequestFlow};
use crate::model::{HostId, Result};
use crate::policy::{Slot, View};

/// A job that is about to start. Ranks that share a host count as one.
pub struct Job {
    pub ranks: usize,
    /// What one rank sends to another in a round of the job. The positions in each are ranks.
    pub flows: Vec<RequestFlow>,
    /// The hosts to choose from, of which there are enough. Without a placer, the ranks would have the first.
    pub hosts: Vec<HostId>,
}

pub trait RankPlacer {
    /// A different one of the job's hosts for each rank.
    fn place_ranks(&mut self, view: &View, job: &Job) -> Result<Vec<HostId>>;

    /// Whether it keeps the workload's hosts, so that it need never run.
    fn is_passive(&self) -> bool {
        false
    }
}

impl Slot for dyn RankPlacer {
    const KEY: &str = "placer";
    const ROLE: &str = "placer of a job's ranks";
}

impl Job {
    /// What each rank sends, and what each receives.
    pub(super) fn bytes(&self) -> [Vec<f64>; 2] {
        let [mut sent, mut received] = [vec![0.0; self.ranks], vec![0.0; self.ranks]];
        for flow in &self.flows {
            sent[flow.sender] += flow.bytes;
            received[flow.receiver] += flow.bytes;
        }
        [sent, received]
    }

    /// One round, as a coflow in which every rank is a sender and a receiver.
    pub(super) fn as_coflow(&self) -> Request {
        let endpoints =
            |bytes: Vec<f64>| self.hosts.iter().zip(bytes).map(|(&given, bytes)| Endpoint { given, bytes }).collect();
        let [senders, receivers] = self.bytes().map(endpoints);
        Request { senders, receivers, flows: self.flows.clone(), weight: 1.0 }
    }
}

/// Asks a placer that knows only coflows, and puts each rank where that puts its sender.
pub struct AsCoflow<P>(pub P);

impl<P: Placer> RankPlacer for AsCoflow<P> {
    fn place_ranks(&mut self, view: &View, job: &Job) -> Result<Vec<HostId>> {
        let (request, topology) = (job.as_coflow(), view.topology());
        let placement = self.0.place(view, &request)?;
        placement.check(&request, topology.host_count(), "the job")?;
        // It cannot know which hosts the job may have, so a rank that it puts elsewhere takes the first that is left.
        let (allowed, chosen) = (FxHashSet::from_iter(&job.hosts), FxHashSet::from_iter(&placement.senders));
        let mut left = job.hosts.iter().filter(|host| !chosen.contains(host));
        let hosts =
            placement.senders.iter().filter_map(|host| if allowed.contains(host) { Some(host) } else { left.next() });
        Ok(hosts.copied().collect())
    }

    fn is_passive(&self) -> bool {
        self.0.is_passive()
    }
}

//! What other work takes of every host as a run goes on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::background::{Background, Cursor};
use crate::engine::Experiment;
use crate::model::{HostId, Time, random};
use crate::workload::jobs::Shares;

/// What is left of a resource of which other work takes `share`. It never takes quite all, so that runs end.
pub fn left_by(share: f64) -> f64 {
    (1.0 - share).max(0.01)
}

/// It follows the seed alone, so every copy sees the same loads.
pub struct Loads {
    shares: Vec<Shares>,
    sources: Vec<(HostId, Arc<Background>, Cursor)>,
    /// When each source next changes.
    changes: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Loads {
    pub fn new(experiment: &Experiment) -> Self {
        let sources = experiment.hosts.iter().filter_map(|(id, host)| {
            let random = || random::stream(experiment.seed, &format!("background.{}", id.index()));
            Some((id, host.background.clone()?, Cursor::new(id.index(), random())))
        });
        let sources: Vec<_> = sources.collect();
        let changes = (0..sources.len()).map(|source| Reverse((Time::ZERO, source))).collect();
        let hosts = if sources.is_empty() { 0 } else { experiment.topology.host_count() };
        Self { shares: vec![Shares::default(); hosts], sources, changes }
    }

    pub fn of(&self, host: HostId) -> Shares {
        self.shares.get(host.index()).copied().unwrap_or_default()
    }

    pub fn next_change(&self) -> Time {
        self.changes.peek().map_or(Time::NEVER, |Reverse((time, _))| *time)
    }

    /// Makes the first change that is due by `now`, and returns its host.
    pub fn change(&mut self, now: Time) -> Option<HostId> {
        let mut first = self.changes.peek_mut().filter(|first| first.0.0 <= now)?;
        let Reverse((time, source)) = &mut *first;
        let (host, background, cursor) = &mut self.sources[*source];
        let (shares, span) = background.next(cursor);
        *time += span;
        self.shares[host.index()] = shares;
        Some(*host)
    }
}
